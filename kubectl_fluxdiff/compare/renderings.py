"""One rendering of an object against another, with no server to ask."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.compare.ignored_fields import pointers_ignored_by, without_pointers
from kubectl_fluxdiff.compare.normalise import add_protocols, without_undeclared
from kubectl_fluxdiff.compare.unknowns import desired_state, fill
from kubectl_fluxdiff.compare.zero_values import with_zeros_defaulted, without_added_zeros
from kubectl_fluxdiff.engine.outcome import Outcome, created_view, drift_view
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import Action, Caveat
from kubectl_fluxdiff.support.documents import FieldPath, Json, clone, leaves, map_leaves, same
from kubectl_fluxdiff.support.unknown import Cause, Unknown, as_written


def compare_rendered(
    id: ObjectId, old: RenderedObject | None, new: RenderedObject, since: str, owner: Owner, *, from_git: bool = False
) -> Outcome:
    """`since` names where `old` comes from."""
    if reason := new.skip_reason or owner.reason_to_skip(new.content, old.content if old else None):
        return Outcome.of(new, id, Action.SKIPPED, reason)
    if new.refusal:
        return Outcome.of(new, id, Action.FAILED, new.refusal)
    if old is None or old.skip_reason:
        notes = [f"it could not be compared: at {since}, {old.skip_reason}"] if old else []
        outcome = Outcome.of(new, id, Action.CONFIGURED if old else Action.CREATED, *notes)
        sent, warnings = _as_sent(new, owner)
        return replace(
            outcome, after=created_view(sent), warnings=warnings, caveats=frozenset(fill(sent, None, None).caveats)
        )
    if not new.has_unknowns and (old is new or same(old.content, new.content)):
        return Outcome.of(new, id, Action.UNCHANGED)
    (was_sent, _), (sent, warnings) = _as_sent(old, owner), _as_sent(new, owner)
    current = desired_state(was_sent)
    filled = fill(sent, current, was_sent if old.has_unknowns or owner.normalises else None, from_git=from_git)
    before, after = as_written(current), filled.manifest
    filled.mark_changes(after)
    # A side that does not fit its Go type gets no defaults, which would show as changes that nobody made.
    after = clone(after)
    for side in (before, after):
        add_protocols(side)
    pointers = pointers_ignored_by(owner.ignore_rules, after)

    def view(side: Json) -> Json:
        return without_pointers(drift_view(_placed(side, id)), pointers)

    unchanged = same(view(with_zeros_defaulted(before)), view(with_zeros_defaulted(after)))
    return replace(
        Outcome.of(new, id, Action.UNCHANGED if unchanged else Action.CONFIGURED, *filled.note(since)),
        warnings=() if unchanged and same(old.content, new.content) else warnings,
        before=None if unchanged else view(without_added_zeros(before, old.content)),
        after=None if unchanged else view(without_added_zeros(after, new.content)),
        secret_places=frozenset(filled.secret_places),
        reencrypted_keys=frozenset(str(path[-1]) for path in filled.reencrypted),
        caveats=frozenset(filled.caveats),
    )


def _as_sent(rendered: RenderedObject, owner: Owner) -> tuple[RenderedObject, tuple[str, ...]]:
    """Helm has no Go types to drop an unknown field."""
    return without_undeclared(rendered) if owner.normalises else (rendered, ())


def _placed(manifest: Json, id: ObjectId) -> Json:
    return manifest | {"metadata": manifest["metadata"] | {"namespace": id.namespace}}


def with_generated_as_text(old: RenderedObject | None, new: RenderedObject, compare: Callable[..., Outcome]) -> Outcome:
    """Both renderings use the same placeholder for a generated value, so comparing them as text shows other edits."""
    uncertain = (side for side in (old, new) if side and side.has_unknowns)
    if old is new or not any(_is_generated(leaf) for side in uncertain for _, leaf in leaves(side.content)):
        return compare(old, new)
    outcome = compare(old and _generated_as_text(old), _generated_as_text(new))
    return replace(outcome, caveats=outcome.caveats | {Caveat.GENERATED_VALUE})


def _generated_as_text(rendered: RenderedObject) -> RenderedObject:
    def as_text(_: FieldPath, leaf: Any) -> Any:
        return leaf.text if _is_generated(leaf) else leaf

    return replace(rendered, content=map_leaves(rendered.content, as_text), masked=map_leaves(rendered.masked, as_text))


def _is_generated(leaf: Any) -> bool:
    return isinstance(leaf, Unknown) and leaf.cause is Cause.GENERATED

"""One rendering of an object against another, with no server to ask."""

from dataclasses import replace

from kubectl_fluxdiff.compare.ignored_fields import ignored_pointers, without_pointers
from kubectl_fluxdiff.compare.outcome import Outcome, created_view, drift_view, skip_reason
from kubectl_fluxdiff.compare.unknowns import desired_state, fill
from kubectl_fluxdiff.compare.zero_values import with_zeros_defaulted, without_added_zeros
from kubectl_fluxdiff.documents import Json, same
from kubectl_fluxdiff.model.objects import ObjectId, labelled_owner
from kubectl_fluxdiff.model.rendering import RenderedObject, as_written
from kubectl_fluxdiff.render.normalise import without_undeclared
from kubectl_fluxdiff.report import Action


def compare_renderings(
    id: ObjectId, old: RenderedObject | None, new: RenderedObject, since: str, spec: Json | None
) -> Outcome:
    """`spec` is that of the Kustomization which applies the object; None means that Helm does."""
    if reason := skip_reason(new, old.content if old else None) if spec is not None else new.skip_reason:
        return Outcome.of(new, id, Action.SKIPPED, reason)
    if new.refusal:
        return Outcome.of(new, id, Action.FAILED, new.refusal)
    if old is None or old.skip_reason:
        notes = [f"it could not be compared: at {since}, {old.skip_reason}"] if old else []
        outcome = Outcome.of(new, id, Action.CONFIGURED if old else Action.CREATED, *notes)
        sent, warnings = _as_sent(new, spec)
        return replace(
            outcome, after=created_view(sent), warnings=warnings, caveats=frozenset(fill(sent, None, None).caveats)
        )
    if not new.has_unknowns and same(old.content, new.content):
        return replace(Outcome.of(new, id, Action.UNCHANGED), earlier=old, owner=labelled_owner(old.content))
    (was_sent, _), (sent, warnings) = _as_sent(old, spec), _as_sent(new, spec)
    current = desired_state(was_sent)
    filled = fill(sent, current, was_sent if old.has_unknowns or spec is not None else None)
    before, after = as_written(current), filled.manifest
    filled.mark_changes(after)
    pointers = ignored_pointers(spec or {}, after)

    def view(side: Json) -> Json:
        return without_pointers(drift_view(_placed(side, id)), pointers)

    unchanged = same(view(with_zeros_defaulted(before)), view(with_zeros_defaulted(after)))
    return replace(
        Outcome.of(new, id, Action.UNCHANGED if unchanged else Action.CONFIGURED, *filled.note(since)),
        warnings=() if unchanged and same(old.content, new.content) else warnings,
        before=None if unchanged else view(without_added_zeros(before, old.content)),
        after=None if unchanged else view(without_added_zeros(after, new.content)),
        earlier=old,
        owner=labelled_owner(old.content),
        secret_places=frozenset(filled.secret_places),
        reencrypted_keys=frozenset(str(path[-1]) for path in filled.reencrypted),
        caveats=frozenset(filled.caveats),
    )


def _as_sent(rendered: RenderedObject, spec: Json | None) -> tuple[RenderedObject, tuple[str, ...]]:
    """Helm has no Go types to drop an unknown field."""
    return (rendered, ()) if spec is None else without_undeclared(rendered)


def _placed(manifest: Json, id: ObjectId) -> Json:
    return manifest | {"metadata": manifest["metadata"] | {"namespace": id.namespace}}

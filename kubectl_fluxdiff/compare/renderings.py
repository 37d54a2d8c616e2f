"""One rendering of an object against another, with no server to ask."""

from dataclasses import replace

from kubectl_fluxdiff.compare.ignored_fields import ignored_pointers, without_pointers
from kubectl_fluxdiff.compare.outcome import Outcome, created_view, drift_view, skip_reason
from kubectl_fluxdiff.compare.unknowns import desired_state, fill
from kubectl_fluxdiff.documents import Json, keys_of, leaves, same
from kubectl_fluxdiff.model.objects import ObjectId, labelled_owner
from kubectl_fluxdiff.model.rendering import RenderedObject, as_written
from kubectl_fluxdiff.render.normalise import drop_undeclared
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
        warnings = drop_undeclared(desired_state(new)) if spec is not None else ()
        return replace(
            outcome, after=created_view(new), warnings=warnings, caveats=frozenset(fill(new, None, None).caveats)
        )
    if not new.has_unknowns and same(old.content, new.content):
        return replace(Outcome.of(new, id, Action.UNCHANGED), earlier=old, owner=labelled_owner(old.content))
    current = desired_state(old)
    filled = fill(new, current, old if old.has_unknowns or spec is not None else None)
    before, after = as_written(current), filled.manifest
    warnings = ()
    if spec is not None and not _fields(after) <= _fields(before):
        warnings = drop_undeclared(after)
        drop_undeclared(before)
    filled.mark_changes(after)
    pointers = ignored_pointers(spec or {}, after)
    before, after = (without_pointers(drift_view(_placed(side, id)), pointers) for side in (before, after))
    unchanged = same(before, after)
    return replace(
        Outcome.of(new, id, Action.UNCHANGED if unchanged else Action.CONFIGURED, *filled.note(since)),
        warnings=warnings,
        before=None if unchanged else before,
        after=None if unchanged else after,
        earlier=old,
        owner=labelled_owner(old.content),
        secret_places=frozenset(filled.secret_places),
        reencrypted_keys=frozenset(str(path[-1]) for path in filled.reencrypted),
        caveats=frozenset(filled.caveats),
    )


def _placed(manifest: Json, id: ObjectId) -> Json:
    return manifest | {"metadata": manifest["metadata"] | {"namespace": id.namespace}}


def _fields(manifest: Json) -> set[tuple[str, ...]]:
    """Only a field that is new can be a new typo, and looking for those is slow."""
    return {
        keys_of(path)
        for path, _ in leaves(manifest)
        if path[0] != "data" and "labels" not in path and "annotations" not in path
    }

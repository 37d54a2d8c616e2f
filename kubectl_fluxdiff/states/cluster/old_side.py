"""Which lines of a live object a controller wrote, and whether anything proves them public."""

from collections.abc import Iterable, Iterator
from typing import Any

from kubectl_fluxdiff.compare.ignored_fields import pointers_ignored_by, without_pointers
from kubectl_fluxdiff.compare.unknowns import desired_state
from kubectl_fluxdiff.engine.outcome import OldSide, Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.kinds.helm.owner import is_from_crds_folder
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.objects import HELM_RELEASE, ObjectId, labelled_owner, labelled_owners
from kubectl_fluxdiff.sanitizer.content import Line, Place, lines_of, step_to
from kubectl_fluxdiff.states.cluster.provenance import Provenance
from kubectl_fluxdiff.support.documents import Json, text_at
from kubectl_fluxdiff.support.unknown import as_written

# `before-first-apply` stands for whoever wrote an object before the server recorded managers.
_CONTROLLERS = ("kustomize-controller", "flux-operator", "helm", "before-first-apply")


def old_side_of(
    outcome: Outcome, evaluation: Evaluation, releases: Iterable[ObjectId], provenance: Provenance
) -> OldSide:
    """`releases` have the object in Helm's record."""
    live = outcome.current
    owners = list(dict.fromkeys([*(labelled_owners(live or {}) or [evaluation.id]), *releases]))
    if evaluation.applied.rendering and evaluation.id not in owners:
        owners.append(evaluation.id)
    earlier = tuple(rendered for owner in owners for rendered in provenance.earlier(outcome.id, [owner]).values())
    if outcome.before is None or live is None:
        return OldSide(earlier)
    written = _written_by(live, _CONTROLLERS)
    if provenance.vouches_for(live):
        # Fields that `helm install` wrote stay when another owner takes over, and that owner cannot vouch for them.
        is_release = labelled_owner(live, HELM_RELEASE) is not None
        proven = written if is_release else _written_by(live, tuple(name for name in _CONTROLLERS if name != "helm"))
        return OldSide(earlier, frozenset(proven), frozenset(written - proven))
    if is_from_crds_folder(live):
        written -= _written_by(live, ("helm",))
    # A line that the owner's controller will write again needs no proof: the new rendering has it, or it is a default.
    own = evaluation.owner.field_manager
    others = [entry for entry in managed_fields.entries(live) if entry.get("manager") != own]
    rewritten = outcome.after and without_pointers(
        outcome.after, pointers_ignored_by(evaluation.owner.ignore_rules, live)
    )
    written -= set(lines_of(rewritten)) - set(_owned(live, managed_fields.union(others), ()))
    respelled = frozenset(line for rendered in earlier for line in lines_of(as_written(desired_state(rendered))))
    doubt = next((past.doubt for owner in owners if (past := provenance.pasts.get(owner)) and past.doubt), "")
    return OldSide(earlier, respelled, frozenset(written), doubt)


def _written_by(live: Json, managers: tuple[str, ...]) -> set[Line]:
    entries = managed_fields.entries(live)
    if not entries:
        return set(lines_of(live)) if labelled_owners(live) else set()
    chosen: Iterable[Json] = (entry for entry in entries if text_at(entry, "manager").startswith(managers))
    return set(_owned(live, managed_fields.union(chosen), ()))


def _owned(value: Any, tree: Json | None, place: Place) -> Iterator[Line]:
    """Where a `fieldsV1` tree ends, its manager owns all that is below."""
    if tree is None or (not tree and not place):
        return
    if not tree:
        yield from lines_of(value, place)
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from _owned(child, tree.get(f"f:{key}"), (*place, key))
    elif isinstance(value, list):
        steps = managed_fields.ItemSteps(tree)
        for item in value:
            yield from _owned(item, steps.subtree(item), (*place, step_to(item)))

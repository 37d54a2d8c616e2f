"""Two states in, outcomes out: apply, prune, and what follows from those, once for every kind of owner."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from kubectl_fluxdiff.compare.claims import Claims
from kubectl_fluxdiff.compare.consequences import pruned_on_the_way, recreated_after_prune, taken_along
from kubectl_fluxdiff.compare.helm.sequence import with_helms_order
from kubectl_fluxdiff.compare.holding_up import HoldUps
from kubectl_fluxdiff.compare.moves import Moves
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.stale import StaleObjects
from kubectl_fluxdiff.compare.state import State
from kubectl_fluxdiff.concurrency import parallel_map
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot, by_cluster
from kubectl_fluxdiff.model.objects import CRD, NAMESPACE, Kind, ObjectId, defined_kind
from kubectl_fluxdiff.report import Action

Outcomes = dict[ObjectId, list[Outcome]]
"""The outcomes of each selected owner's objects, by the id of the owner."""


def compare(merge: Snapshot, state: State, stalled: Mapping[ObjectId, str] | None = None) -> Outcomes:
    """Predict what happens to each object. This renders nothing: it reads the snapshot, and asks the state."""
    claims = Claims(merge, state.identify)
    moves = Moves(merge, state, claims)
    outcomes = _apply_and_prune(merge, state, moves, StaleObjects(state, claims, moves))
    _free_by_pruning(outcomes, merge, claims, moves, partial(HoldUps, merge, state, stalled or {}))
    hold_ups = HoldUps(merge, state, stalled or {})
    hold_ups.mark(outcomes)
    for member in merge.selected:
        outcomes[member.id] = list(_after_failed_moves(member, outcomes[member.id], hold_ups.stopped, claims, moves))
    for member in merge.selected:
        if own := _own_outcome(member, merge, state, moves, claims):
            outcomes[member.id].insert(0, own)
    for owners in by_cluster(merge.selected).values():
        outcomes |= _take_along({member.id: outcomes[member.id] for member in owners})
    return outcomes


def _own_outcome(member: Evaluation, merge: Snapshot, state: State, moves: Moves, claims: Claims) -> Outcome | None:
    """A release that is selected without its parent still shows the change to the HelmRelease itself."""
    parent = next(merge.ancestors(member), None)
    if not (parent and member.producer.reported_with_parent) or parent.id in claims.selected:
        return None
    if member.id in parent.placed:
        return state.predict(parent, member.id, parent.placed[member.id])
    version = parent.applied.inventory.get(member.id)
    return StaleObjects(state, claims, moves).judge(parent, member.id, version) if member.removed and version else None


def _apply_and_prune(merge: Snapshot, state: State, moves: Moves, stale: StaleObjects) -> Outcomes:
    def apply(member: Evaluation, id: ObjectId) -> tuple[Evaluation, Outcome]:
        return member, state.predict(member, state.identify(id), member.placed[id])

    def prune(member: Evaluation, id: ObjectId, version: str) -> tuple[Evaluation, Outcome | None]:
        return member, stale.judge(member, id, version)

    to_apply = [(member, id) for member in merge.selected for id in member.placed]
    to_prune = [(member, *entry) for member in merge.selected for entry in stale.of(member).items()]
    applied = moves.attribute(parallel_map(lambda task: apply(*task), to_apply, state.concurrency))
    outcomes: Outcomes = {member.id: [] for member in merge.selected}
    for member, outcome in (*applied, *parallel_map(lambda task: prune(*task), to_prune, state.concurrency)):
        if outcome:
            outcomes[member.id].append(outcome)
    return {member.id: with_helms_order(member, outcomes[member.id]) for member in merge.selected}


def _free_by_pruning(
    outcomes: Outcomes, merge: Snapshot, claims: Claims, moves: Moves, new_hold_ups: Callable[[], HoldUps]
) -> None:
    """A refused update stops no owner for good if the object moves to it, and the old owner gets as far as pruning."""
    waiting = {
        (member.id, index): old
        for member in merge.selected
        for index, outcome in enumerate(outcomes[member.id])
        if outcome.action is Action.FAILED and outcome.once_pruned and (old := outcome.owner)
        if old not in claims.on(outcome.id, member.owner.cluster) and moves.is_pruned_by(old, outcome.id)
    }
    while waiting:
        trial = new_hold_ups()
        trial.mark(dict(outcomes))
        freed = [place for place, old in waiting.items() if old not in trial.stopped]
        if not freed:
            return
        for new, index in freed:
            names = moves.name(waiting.pop((new, index))), moves.name(new)
            outcomes[new][index] = recreated_after_prune(outcomes[new][index], *names)


def _after_failed_moves(
    member: Evaluation, outcomes: list[Outcome], stopped: set[ObjectId], claims: Claims, moves: Moves
) -> Iterator[Outcome]:
    """If `member` does not get to apply an object that moves to it, the old owner may still prune that object."""
    for outcome in outcomes:
        old, rendered = outcome.owner, outcome.rendered
        untouched = outcome.held_up or outcome.action in (Action.SKIPPED, Action.FAILED)
        if not (untouched and rendered and old) or old in stopped or old in claims.on(outcome.id, member.owner.cluster):
            yield outcome
        elif moves.is_pruned_by(old, outcome.id):
            comes_back = member.id not in stopped and not member.owner.reason_to_skip(rendered.content, None)
            yield pruned_on_the_way(outcome, moves.name(old), moves.name(member.id), comes_back=comes_back)
        else:
            yield outcome


def _take_along(outcomes: Outcomes) -> Outcomes:
    """Deleting a Namespace or a CRD also deletes the objects in it, or of its kind."""
    deleted = [o for own in outcomes.values() for o in own if o.action is Action.DELETED and not o.held_up]
    namespaces = {outcome.id.name: outcome.id for outcome in deleted if outcome.id.type == NAMESPACE}
    kinds: Mapping[Kind, ObjectId] = {defined_kind(o.current): o.id for o in deleted if o.id.type == CRD}
    if not (namespaces or kinds):
        return outcomes
    return {owner: [taken_along(outcome, namespaces, kinds) for outcome in own] for owner, own in outcomes.items()}

"""Two states in, outcomes out: apply, prune, and what follows from those, once for every kind of owner."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from kubectl_fluxdiff.compare.applier import applier_of
from kubectl_fluxdiff.compare.holding_up import HoldUps, pruned_on_the_way, recreated_after_prune, taken_along
from kubectl_fluxdiff.compare.moves import Claims, Moves
from kubectl_fluxdiff.compare.stale import StaleObjects
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot, by_cluster
from kubectl_fluxdiff.engine.state import Predictor
from kubectl_fluxdiff.model.objects import CRD, NAMESPACE, Kind, ObjectId, defined_kind
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.support.concurrency import parallel_map

Outcomes = dict[ObjectId, list[Outcome]]
"""The outcomes of each selected owner's objects, by the id of the owner."""


def compare(merge: Snapshot, predictor: Predictor, stalled: Mapping[ObjectId, str] | None = None) -> Outcomes:
    """Predict what happens to each object. This renders nothing: it reads the snapshot, and asks the predictor."""
    claims = Claims(merge, predictor.identify)
    moves = Moves(merge, predictor, claims)
    outcomes = _apply_and_prune(merge, predictor, moves, StaleObjects(predictor, claims, moves))
    _free_by_pruning(outcomes, merge, claims, moves, partial(HoldUps, merge, predictor, stalled or {}))
    hold_ups = HoldUps(merge, predictor, stalled or {})
    hold_ups.mark(outcomes)
    for evaluation in merge.selected:
        outcomes[evaluation.id] = list(
            _after_failed_moves(evaluation, outcomes[evaluation.id], hold_ups.stopped, claims, moves)
        )
    for evaluation in merge.selected:
        if own := _own_outcome(evaluation, merge, predictor, moves, claims):
            outcomes[evaluation.id].insert(0, own)
    for owners in by_cluster(merge.selected).values():
        outcomes |= _take_along({evaluation.id: outcomes[evaluation.id] for evaluation in owners})
    return outcomes


def _own_outcome(
    evaluation: Evaluation, merge: Snapshot, predictor: Predictor, moves: Moves, claims: Claims
) -> Outcome | None:
    """A release that is selected without its parent still shows the change to the HelmRelease itself."""
    parent = next(merge.ancestors(evaluation), None)
    if parent is None or evaluation.heads_section or parent.id in claims.selected:
        return None
    if evaluation.id in parent.placed:
        return predictor.predict(parent, evaluation.id, parent.placed[evaluation.id])
    version = parent.applied.inventory.get(evaluation.id)
    return (
        StaleObjects(predictor, claims, moves).judge(parent, evaluation.id, version)
        if evaluation.removed and version
        else None
    )


def _apply_and_prune(merge: Snapshot, predictor: Predictor, moves: Moves, stale: StaleObjects) -> Outcomes:
    def apply(evaluation: Evaluation, id: ObjectId) -> tuple[Evaluation, Outcome]:
        return evaluation, predictor.predict(evaluation, predictor.identify(id), evaluation.placed[id])

    def prune(evaluation: Evaluation, id: ObjectId, version: str) -> tuple[Evaluation, Outcome | None]:
        return evaluation, stale.judge(evaluation, id, version)

    to_apply = [(evaluation, id) for evaluation in merge.selected for id in evaluation.placed]
    to_prune = [(evaluation, *entry) for evaluation in merge.selected for entry in stale.of(evaluation).items()]
    applied = moves.attribute(parallel_map(lambda task: apply(*task), to_apply, predictor.concurrency))
    outcomes: Outcomes = {evaluation.id: [] for evaluation in merge.selected}
    for evaluation, outcome in (*applied, *parallel_map(lambda task: prune(*task), to_prune, predictor.concurrency)):
        if outcome:
            outcomes[evaluation.id].append(outcome)
    return {
        evaluation.id: applier_of(evaluation).in_order(evaluation, outcomes[evaluation.id])
        for evaluation in merge.selected
    }


def _free_by_pruning(
    outcomes: Outcomes, merge: Snapshot, claims: Claims, moves: Moves, new_hold_ups: Callable[[], HoldUps]
) -> None:
    """A refused update stops no owner for good if the object moves to it, and the old owner gets as far as pruning."""
    waiting = {
        (evaluation.id, index): old
        for evaluation in merge.selected
        for index, outcome in enumerate(outcomes[evaluation.id])
        if outcome.action is Action.FAILED and outcome.once_pruned and (old := outcome.owner)
        if old not in claims.on(outcome.id, evaluation.owner.cluster) and moves.is_pruned_by(old, outcome.id)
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
    evaluation: Evaluation, outcomes: list[Outcome], stopped: set[ObjectId], claims: Claims, moves: Moves
) -> Iterator[Outcome]:
    """If `evaluation` does not get to apply an object that moves to it, the old owner may still prune that object."""
    for outcome in outcomes:
        old, rendered = outcome.owner, outcome.rendered
        untouched = outcome.held_up or outcome.action in (Action.SKIPPED, Action.FAILED)
        if (
            not (untouched and rendered and old)
            or old in stopped
            or old in claims.on(outcome.id, evaluation.owner.cluster)
        ):
            yield outcome
        elif moves.is_pruned_by(old, outcome.id):
            comes_back = evaluation.id not in stopped and not evaluation.owner.reason_to_skip(rendered.content, None)
            yield pruned_on_the_way(outcome, moves.name(old), moves.name(evaluation.id), comes_back=comes_back)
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

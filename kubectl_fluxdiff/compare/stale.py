"""What becomes of the objects that an owner has applied, once it no longer renders them or is itself removed."""

from dataclasses import replace

from kubectl_fluxdiff.compare.moves import Claims, Moves
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.engine.state import Predictor
from kubectl_fluxdiff.model.objects import CRD, NAMESPACE, VOLUME_CLAIM, ObjectId, api_version, labelled_owners
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.support.errors import ApiError

_TAKES_ALONG = {
    NAMESPACE: "deleting it deletes everything in it, whoever manages that",
    CRD: "deleting it deletes every resource of its kind, in all namespaces",
    VOLUME_CLAIM: "deleting it deletes the volume's data, unless the reclaim policy is Retain",
}
_UNKNOWN_NAME = "it may have left the checkout, but an object whose name depends on an unknown variable may be this one"


class StaleObjects:
    def __init__(self, predictor: Predictor, claims: Claims, moves: Moves) -> None:
        self._predictor = predictor
        self._claims = claims
        self._moves = moves

    def of(self, evaluation: Evaluation) -> dict[ObjectId, str]:
        """The stale objects with their versions, except those that a selected owner now claims and so reports."""
        if not (evaluation.removed or (evaluation.rendering and not evaluation.failed)):
            return {}
        applied = {
            self._predictor.identify(id): v
            for id, v in evaluation.applied.inventory.items()
            if id not in evaluation.placed
        }
        cluster = evaluation.owner.cluster
        return {
            id: applied[id] for id in sorted(applied) if self._claims.selected.isdisjoint(self._claims.on(id, cluster))
        }

    def judge(self, evaluation: Evaluation, id: ObjectId, version: str) -> Outcome | None:
        outcome = Outcome(id, api_version(id.group, version), Action.DELETED, owner=evaluation.id)
        try:
            current = self._predictor.current(evaluation, id)
        except ApiError as error:
            return outcome.noted("it left the checkout").uncompared(error)
        if current is None:
            return None
        outcome = replace(outcome, current=current)
        if claimants := self._claims.on(id, evaluation.owner.cluster):
            if self._moves.has_applied(claimants[0], id) and self._moves.may_prune_shared(evaluation, id):
                return self._moves.with_shared_race(outcome, evaluation.id, claimants[0])
            moved = replace(outcome, action=Action.MOVED, notes=(f"to {self._moves.name(claimants[0])}",))
            if evaluation.id not in labelled_owners(current):
                return None
            return self._moves.with_race(moved, evaluation.id, claimants[0])
        if reason := evaluation.reason_to_keep(current):
            return replace(outcome, action=Action.SKIPPED, notes=(reason,))
        if self._claims.may_be_renamed(id, evaluation.owner.cluster):
            return replace(outcome, action=Action.SKIPPED, notes=(_UNKNOWN_NAME,))
        if (generator := self._claims.generator_of(id, evaluation.owner.cluster)) and generator != evaluation.id:
            note = (
                f"it moves to {self._moves.name(generator)} if its content stays, and is deleted if not; "
                "only --decrypt shows its hashed name there"
            )
            return replace(outcome, action=Action.SKIPPED, notes=(note,))
        if (other := self._claims.possible(id)) and other.id != evaluation.id:
            if not other.fails_in_flux:
                note = f"it may have moved to {self._moves.name(other.id)}, which was not rendered"
                return replace(outcome, action=Action.SKIPPED, notes=(note,))
            note = (
                f"it left this {evaluation.id.kind}, maybe for {self._moves.name(other.id)}, which could not be "
                "rendered: until that is mended, Flux will delete it and then not create it again"
            )
            return replace(outcome, action=Action.FAILED, notes=(note,), is_lost=True)
        if refusal := self._predictor.refusal_to_delete(evaluation, id):
            note = "it left the checkout, but Flux cannot delete it"
            if evaluation.owner.forgets_refused_prunes and not evaluation.removed:
                warning = f"{note}, and a Flux before 2.9 then forgets it; delete it by hand"
                return replace(outcome, action=Action.SKIPPED, warnings=(warning,), said_by_server=refusal)
            return replace(outcome, action=Action.FAILED, notes=(note,), said_by_server=refusal)
        return replace(outcome, warnings=(_TAKES_ALONG[id.type],) if id.type in _TAKES_ALONG else ())

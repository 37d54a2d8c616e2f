"""What a report says of the base."""

from collections.abc import Set
from dataclasses import replace

from kubectl_fluxdiff.engine.outcome import OldSide, Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot, differs
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.states.commit.predictor import RenderingPredictor


class CommitBaseline:
    name = "base"

    def __init__(self, predictor: RenderingPredictor, merge: Snapshot) -> None:
        self._predictor = predictor
        self._base = predictor.base
        self._merge = merge
        self._revision = predictor.revision

    def is_affected(self, evaluation: Evaluation) -> bool:
        old = self._base.evaluations.get(evaluation.id)
        if (
            old is None
            or differs(old, evaluation)
            or evaluation.is_upgraded
            or evaluation.skip_reason
            or (evaluation.rendering and evaluation.rendering.gap)
        ):
            return True
        return old.objects != evaluation.objects

    def has_new_inputs(self, evaluation: Evaluation) -> bool:
        old = self._base.evaluations.get(evaluation.id)
        if old is None or differs(old, replace(evaluation, skip_reason=None) if old.failed else evaluation):
            return True
        if evaluation.is_upgraded and not old.failed:
            return True
        return any(self._base.declared.get(id) != self._merge.declared.get(id) for id in evaluation.owner.dependencies)

    def is_news(self, problem: Problem, evaluation: Evaluation, changed: Set[ObjectId]) -> bool:
        old = self._base.evaluations.get(evaluation.id)
        if old is None or problem.is_error or not changed.isdisjoint(problem.objects):
            return True
        # A rendering that has a gap cannot show a deletion, so its reason matters whenever its inputs change.
        if evaluation.rendering and evaluation.rendering.gap and differs(old, evaluation):
            return True
        return not any((problem.message, problem.file) == (other.message, other.file) for other in old.problems)

    def problems(self, evaluation: Evaluation) -> list[Problem]:
        problems = []
        old = self._base.evaluations.get(evaluation.id)
        if evaluation.rendering and evaluation.rendering.unread_files:
            problems.append(Problem.warning(f"some of it was not compared: {evaluation.rendering.unread_files}"))
        if old and old.rendering and old.failed and evaluation.rendering and not evaluation.failed:
            prefix = f"broken at {self._revision}, so not compared"
            errors = (problem for problem in old.problems if problem.is_error)
            problems += [replace(e, severity="warning", message=f"{prefix}: {e.message}", is_ours=True) for e in errors]
        if old and evaluation.removed and not old.is_complete:
            why = f"it could not be rendered in full at {self._revision}"
            id = old.owner.shown_id
            name = id.key if id.type == KUSTOMIZATION else id
            problems.append(Problem.warning(f"{name} leaves the checkout, and its objects are not shown: {why}"))
        return problems

    def old_side(self, outcome: Outcome, evaluation: Evaluation) -> OldSide:
        _, old = self._predictor.held(evaluation, outcome.id)
        return OldSide((old,) if old else ())

    def cause(self, outcome: Outcome, evaluation: Evaluation, changed: Set[ObjectId]) -> tuple[None, str]:
        return None, ""

"""A `Baseline` of the caller's own, as a state that the engine can compare with."""

from collections.abc import Set
from dataclasses import replace

from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.state import Origin, State
from kubectl_fluxdiff.discover.snapshot import Evaluation
from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.released.baseline import Baseline, Evaluated, evaluation_of
from kubectl_fluxdiff.released.exposure import origin_by_rendering
from kubectl_fluxdiff.released.fleet import Fleet, Member
from kubectl_fluxdiff.released.masking import Explained


def evaluate_custom(
    fleet: Fleet, selected: list[Member], baseline: Baseline, with_releases: Evaluated | None
) -> Evaluated:
    members = {**fleet.members, **{member.id: member for member in selected}}
    evaluations = {id: evaluation_of(member, fleet, baseline) for id, member in members.items()}
    # The fleet may not have known of this baseline, and so not of the children that its Kustomizations delete.
    pending = list(evaluations.values())
    for parent in pending:
        for id in parent.applied.inventory:
            left = id.type == KUSTOMIZATION and id not in members and id not in fleet.catalog.declared
            if left and (old := baseline.applier_of(id)) and not parent.reason_to_keep(old.manifest):
                members[id] = Member(old, parent=parent.id, removed=True)
                evaluations[id] = evaluation_of(members[id], fleet, baseline)
                pending.append(evaluations[id])
    # Owners of other kinds stay for the sake of their claims, so that what moves to them is not called deleted.
    others = (with_releases.merge if with_releases else fleet.snapshot).members
    evaluations |= {id: member for id, member in others.items() if id.type != KUSTOMIZATION}
    if not with_releases:
        # Nothing can compare their own objects, so they hang on no parent whose selection would include them.
        evaluations = {id: m if id in members else replace(m, parent=None) for id, m in evaluations.items()}
    merge = replace(fleet.snapshot, members=evaluations, selected=tuple(evaluations[member.id] for member in selected))
    return Evaluated(merge, _CustomState(baseline, members, with_releases.state if with_releases else None))


class _CustomState:
    """A baseline knows only Kustomizations, so the engine's own state answers for the other kinds."""

    def __init__(self, baseline: Baseline, members: dict[ObjectId, Member], releases: State | None) -> None:
        self.name = baseline.name
        self.concurrency = baseline.concurrency
        self._baseline = baseline
        self._members = members
        self._releases = releases

    def identify(self, id: ObjectId) -> ObjectId:
        return self._baseline.identify(id)

    def current(self, member: Evaluation, id: ObjectId) -> Json | None:
        if state := self._engine(member):
            return state.current(member, id)
        return self._baseline.current(id, member.applied.inventory.get(id, ""))

    def predict(self, member: Evaluation, id: ObjectId, rendered: RenderedObject) -> Outcome:
        if state := self._engine(member):
            return state.predict(member, id, rendered)
        return self._baseline.predict(self._members[member.id], rendered)

    def refusal_to_delete(self, member: Evaluation, id: ObjectId) -> str | None:
        state = self._engine(member)
        return state.refusal_to_delete(member, id) if state else None

    def is_suspended(self, member: Evaluation) -> bool:
        return member.owner.is_suspended

    def is_not_ready(self, id: ObjectId) -> bool:
        return False

    def is_news(self, problem: Problem, member: Evaluation, changed: Set[ObjectId]) -> bool:
        return True

    def is_untouched(self, member: Evaluation) -> bool:
        return False

    def is_affected(self, member: Evaluation) -> bool:
        state = self._engine(member)
        return state.is_affected(member) if state else self._baseline.is_affected(self._members[member.id])

    def origin(self, outcome: Outcome, member: Evaluation) -> Origin:
        if state := self._engine(member):
            return state.origin(outcome, member)
        if isinstance(outcome, Explained):
            return outcome.origin
        return origin_by_rendering(outcome, self._members[member.id], self._baseline)

    def problems(self, member: Evaluation) -> list[Problem]:
        state = self._engine(member)
        return state.problems(member) if state else self._baseline.problems(self._members[member.id])

    def _engine(self, member: Evaluation) -> State | None:
        return None if member.id in self._members else self._releases

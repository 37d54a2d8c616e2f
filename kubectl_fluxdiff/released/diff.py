"""`Diff`, `Ownership` and `Pruner`, on top of the engine's comparison."""

from dataclasses import replace
from typing import TYPE_CHECKING

from kubectl_fluxdiff.compare.base_state import BaseState
from kubectl_fluxdiff.compare.claims import Claims
from kubectl_fluxdiff.compare.comparison import compare
from kubectl_fluxdiff.compare.diff_report import diff_report
from kubectl_fluxdiff.compare.live.state import LiveState
from kubectl_fluxdiff.compare.moves import Moves
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.stale import StaleObjects
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.forecast.provision import AtBase
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.pipeline import live
from kubectl_fluxdiff.pipeline.outcomes import forecast_outcomes
from kubectl_fluxdiff.released.baseline import (
    Baseline,
    ClusterBaseline,
    EngineBaseline,
    Evaluated,
    RevisionBaseline,
    as_deleted,
    evaluate_diff,
    evaluation_of,
)
from kubectl_fluxdiff.released.custom_baseline import evaluate_custom
from kubectl_fluxdiff.released.fleet import Fleet, Member
from kubectl_fluxdiff.report import DiffReport

if TYPE_CHECKING:
    from kubectl_fluxdiff.released.releases import ReleaseComparer


class Diff:
    def __init__(
        self, fleet: Fleet, selected: list[Member], baseline: Baseline, releases: "ReleaseComparer | None"
    ) -> None:
        self._fleet = fleet
        self._evaluated = _evaluate(fleet, selected, baseline, releases)

    def report(self, problems: list[Problem]) -> DiffReport:
        merge = replace(self._evaluated.merge, problems=tuple(problems))
        setup, state = self._fleet.setup(for_diff=True), self._evaluated.state
        if isinstance(state, LiveState):
            return live.report(setup, merge, state)
        if isinstance(state, BaseState):
            merge, outcomes = forecast_outcomes(setup, merge, state, AtBase(merge, state.base))
        else:
            outcomes = compare(merge, state)
        return diff_report(merge, state, outcomes, setup.secrets, "")


class Ownership:
    """Objects that two Kustomizations claim, or that pass from one to another."""

    def __init__(self, fleet: Fleet, selected: list[Member], baseline: Baseline) -> None:
        self.fleet = fleet
        self._baseline = baseline
        self._selected = {member.id for member in selected}
        evaluated = _evaluate(fleet, selected, baseline, None)
        self._state = evaluated.state
        self._use(evaluated.merge)

    def claimants(self, id: ObjectId, member: Member | None) -> list[ObjectId]:
        return self._claims.on(id, member and member.kustomization.cluster)

    def withdraw(self, owner: ObjectId) -> None:
        """A Kustomization that is deleted claims nothing."""
        if member := self._merge.members.get(owner):
            members = {**self._merge.members, owner: as_deleted(member, self._baseline)}
            selected = tuple(members.get(member.id, member) for member in self._merge.selected)
            self._use(replace(self._merge, members=members, selected=selected))

    def possible_claimant(self, id: ObjectId) -> ObjectId | None:
        found = self._claims.possible(id)
        return found.id if found else None

    def shown(self, owner: ObjectId) -> ObjectId:
        member = self._merge.members.get(owner)
        return self.fleet.gate.name(member.owner.shown_id if member else owner)

    def is_selected(self, owner: ObjectId) -> bool:
        return owner in self._selected

    def attribute(self, outcome: Outcome, member: Member) -> Outcome | None:
        return self._moves.attribute(outcome, evaluation_of(member, self.fleet, self._baseline))

    def moved(self, outcome: Outcome, source: ObjectId, destination: ObjectId) -> Outcome:
        return self._moves.with_race(outcome, source, destination)

    def _use(self, merge: Snapshot) -> None:
        self._merge = merge
        self._claims = Claims(merge=merge, identify=self._state.identify)
        self._moves = Moves(merge=merge, state=self._state, claims=self._claims)
        self.stale = StaleObjects(state=self._state, claims=self._claims, moves=self._moves)


class Pruner:
    """What Flux deletes: objects that left a Kustomization, and those of a Kustomization that goes."""

    def __init__(self, baseline: Baseline, ownership: Ownership) -> None:
        self._baseline = baseline
        self._ownership = ownership

    def prune(self, member: Member) -> list[Outcome]:
        evaluation, stale = evaluation_of(member, self._ownership.fleet, self._baseline), self._ownership.stale
        return list(filter(None, (stale.judge(evaluation, *entry) for entry in stale.of(evaluation).items())))

    def cascade(self, kustomization: Kustomization) -> list[Outcome]:
        return self.prune(Member(kustomization, removed=True))


def _evaluate(
    fleet: Fleet, selected: list[Member], baseline: Baseline, releases: "ReleaseComparer | None"
) -> Evaluated:
    # A subclass may override any method, and so is asked like a baseline of the caller's own.
    if not isinstance(baseline, EngineBaseline) or type(baseline) not in (ClusterBaseline, RevisionBaseline):
        evaluated = evaluate_custom(fleet, selected, baseline, releases.evaluated if releases else None)
    elif releases:
        evaluated = evaluate_diff(fleet, baseline.commit, releases.producer, exhaustive=baseline.exhaustive)
    else:
        evaluated = baseline.evaluated
    return replace(evaluated, merge=_narrowed(evaluated.merge, {member.id for member in selected}))


def _narrowed(merge: Snapshot, ids: set[ObjectId]) -> Snapshot:
    """Select the Kustomizations in `ids`, with the children that they delete and the owners of other kinds."""
    selected = {member.id for member in merge.selected}

    def is_selected(member: Evaluation) -> bool:
        for link in (member, *merge.ancestors(member)):
            if link.id in ids:
                return link is member or member.id in selected or member.removed or member.producer.reported_with_parent
            if link.id.type == KUSTOMIZATION and not link.removed:
                return False
        return member.id in selected and member.id.type != KUSTOMIZATION

    in_order = {member.id: member for member in (*merge.selected, *merge.members.values())}
    return replace(merge, selected=tuple(filter(is_selected, in_order.values())))

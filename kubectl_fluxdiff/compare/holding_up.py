"""Finds the owners that Flux will not finish reconciling, and marks the changes that it will not reach as held up."""

from collections.abc import Mapping

from kubectl_fluxdiff.compare.consequences import held_up, stopping_stage
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.state import State
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.references import flux_references
from kubectl_fluxdiff.model.stages import Stage
from kubectl_fluxdiff.report import CHANGES, Action


class HoldUps:
    def __init__(self, merge: Snapshot, state: State, stalled: Mapping[ObjectId, str]) -> None:
        """`stalled` are the owners that cannot begin, each with what must happen first."""
        self._merge = merge
        self._state = state
        self._stalled = stalled
        self._seen: set[ObjectId] = set()
        self._waiting: set[ObjectId] = set()
        self._not_ready: set[ObjectId] = set(stalled)
        self._edited: set[ObjectId] = set()
        self.stopped: set[ObjectId] = set()

    def mark(self, outcomes: dict[ObjectId, list[Outcome]]) -> None:
        for member in self._merge.selected:
            self._visit(member, outcomes)

    def _visit(self, member: Evaluation, outcomes: dict[ObjectId, list[Outcome]]) -> None:
        """Visit the owner's parent and dependencies first, because it may have to wait for them."""
        if member.id in self._seen:
            return
        self._seen.add(member.id)
        references = [] if member.removed else flux_references(member.owner.manifest, member.id)
        needed = [reference.target for reference in references if reference.is_dependency]
        for other in filter(None, map(self._merge.members.get, [member.parent or member.id, *needed])):
            self._visit(other, outcomes)
        own = outcomes.get(member.id, [])
        until = self._why_not_begun(member, needed)
        stage = Stage.DEFINITIONS if until else stopping_stage(own)
        if stage:
            self.stopped.add(member.id)
            own = held_up(own, stage, until or f"the failure in its {member.id.kind} is mended")
        elif any(outcome.action in CHANGES for outcome in own) and (doubt := self._doubt(member, needed)):
            own = [outcome.noted(doubt) if outcome.action in CHANGES else outcome for outcome in own]
        if member.id in outcomes:
            outcomes[member.id] = own
        if member.fails_in_flux or (stage and not self._state.is_suspended(member)):
            self._not_ready.add(member.id)
        self._edited |= {outcome.id for outcome in own if outcome.action in CHANGES}
        # An owner that is only edited goes on with its old spec, so it does not wait.
        blocked = (o for o in own if o.held_up or (o.action is Action.FAILED and o.stops_at and not o.is_lost))
        self._waiting |= {o.id for o in blocked if not (o.rendered and o.owner)}

    def _why_not_begun(self, member: Evaluation, needed: list[ObjectId]) -> str | None:
        """What must happen before Flux reconciles the owner at all, worded to follow "held up until"."""
        kind = member.id.kind
        if member.id in self._waiting:
            return f"the change to its {kind} goes ahead"
        if member.removed:
            return None
        if self._state.is_suspended(member):
            return f"its suspended {kind} is resumed"
        if member.recipe and any(obstacle.is_error for obstacle in member.recipe.obstacles):
            return f"the failure in its {kind} is mended"
        # A suspended source does not hold up a new spec, which Flux applies to the files that the source already has.
        keeps_spec = member.before is not None and member.id not in self._edited
        if member.recipe and (source := member.recipe.suspended_source) and keeps_spec:
            return f"the suspended {source} is resumed"
        for id in needed:
            other = self._merge.members.get(id)
            if other and self._state.is_suspended(other) and _shares_source(member, other):
                return f"the suspended {id.kind} {id.key}, on which it depends, is resumed"
            if id in self._not_ready and member.id not in self._stalled:
                return f"the {id.kind} {id.key}, on which it depends, is Ready"
        return self._stalled.get(member.id)

    def _doubt(self, member: Evaluation, needed: list[ObjectId]) -> str | None:
        """The change may well mend a dependency that is not Ready now, so that is only a note."""
        id = next((id for id in needed if self._state.is_not_ready(id)), None)
        return id and f"it waits on the {id.kind} {id.key}, which is not Ready"


def _shares_source(member: Evaluation, other: Evaluation) -> bool:
    """A dependency with the same source must have applied the same revision. Any other need only be Ready."""
    own, others = member.owner, other.owner
    return isinstance(own, Kustomization) and isinstance(others, Kustomization) and own.source == others.source

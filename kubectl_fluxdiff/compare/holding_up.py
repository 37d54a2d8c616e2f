"""Finds the owners that Flux will not finish reconciling, and marks the changes that it will not reach as held up."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from kubectl_fluxdiff.compare.server.takeover import UNDOES
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.engine.state import Predictor
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.references import flux_references
from kubectl_fluxdiff.model.report import CHANGES, Action
from kubectl_fluxdiff.model.stages import Stage, apply_order
from kubectl_fluxdiff.support.documents import mapping_at, same, without
from kubectl_fluxdiff.support.graphs import needs_first

_TIMING = ("interval", "retryInterval", "timeout", "wait", "healthChecks", "healthCheckExprs", "dependsOn")
_OLD_SPEC = "; meanwhile Flux applies the new files with the old spec, which is not predicted"


class HoldUps:
    def __init__(self, merge: Snapshot, predictor: Predictor, stalled: Mapping[ObjectId, str]) -> None:
        """`stalled` are the owners that cannot begin, each with what must happen first."""
        self._merge = merge
        self._predictor = predictor
        self._stalled = stalled
        self._waiting: set[ObjectId] = set()
        self._keep_old_specs: set[ObjectId] = set()
        self._not_ready: set[ObjectId] = set(stalled)
        self._edited: set[ObjectId] = set()
        self.stopped: set[ObjectId] = set()

    def mark(self, outcomes: dict[ObjectId, list[Outcome]]) -> None:
        """An owner comes after its parent and its dependencies, because it may have to wait for them."""
        evaluations = {**self._merge.evaluations, **{own.id: own for own in self._merge.selected}}

        def awaited(id: ObjectId) -> Iterator[ObjectId]:
            others = (evaluations[id].parent, *_needed(evaluations[id]))
            return (other for other in others if other and other in self._merge.evaluations)

        for id in needs_first((evaluation.id for evaluation in self._merge.selected), awaited):
            self._visit(evaluations[id], outcomes)

    def _visit(self, evaluation: Evaluation, outcomes: dict[ObjectId, list[Outcome]]) -> None:
        needed = _needed(evaluation)
        own = outcomes.get(evaluation.id, [])
        until = self._why_not_begun(evaluation, needed)
        stage = Stage.DEFINITIONS if until else stopping_stage(own)
        if stage:
            self.stopped.add(evaluation.id)
            own = held_up(own, stage, until or f"the failure in its {evaluation.id.kind} is mended")
        elif evaluation.id in self._keep_old_specs:
            meanwhile = _OLD_SPEC * isinstance(evaluation.owner, Kustomization)
            own = held_up(own, Stage.DEFINITIONS, f"the change to its {evaluation.id.kind} goes ahead{meanwhile}")
        elif any(outcome.action in CHANGES for outcome in own) and (doubt := self._doubt(evaluation, needed)):
            own = [outcome.noted(doubt) if outcome.action in CHANGES else outcome for outcome in own]
        if evaluation.id in outcomes:
            outcomes[evaluation.id] = own
        if evaluation.fails_in_flux or (stage and not self._predictor.is_suspended(evaluation)):
            self._not_ready.add(evaluation.id)
        self._edited |= {outcome.id for outcome in own if outcome.action in CHANGES}
        # An owner that is only edited goes on with its old spec, so it does not wait.
        blocked = [o for o in own if o.held_up or (o.action is Action.FAILED and o.stops_at and not o.is_lost)]
        self._waiting |= {o.id for o in blocked if not (o.rendered and o.owner)}
        self._keep_old_specs |= {o.id for o in blocked if self._has_new_spec(o)}

    def _has_new_spec(self, outcome: Outcome) -> bool:
        """Whether it is an owner that was evaluated with an edit which can change what it applies."""
        child = self._merge.evaluations.get(outcome.id)
        if child is None or child.before is None or child.owner.spec == child.before.spec:
            return False
        # The two sides of a comparison have the server's defaults alike. A refused object has no such sides.
        sides = (without(mapping_at(side, "spec"), *_TIMING) for side in (outcome.before, outcome.after))
        return outcome.action is Action.FAILED or not same(*sides)

    def _why_not_begun(self, evaluation: Evaluation, needed: list[ObjectId]) -> str | None:
        """What must happen before Flux reconciles the owner at all, worded to follow "held up until"."""
        kind = evaluation.id.kind
        if evaluation.id in self._waiting:
            return f"the change to its {kind} goes ahead"
        if evaluation.removed:
            return None
        if self._predictor.is_suspended(evaluation):
            return f"its suspended {kind} is resumed"
        if evaluation.recipe and any(obstacle.is_error for obstacle in evaluation.recipe.obstacles):
            return f"the failure in its {kind} is mended"
        # A suspended source does not hold up a new spec, which Flux applies to the files that the source already has.
        keeps_spec = evaluation.before is not None and evaluation.id not in self._edited
        if evaluation.recipe and (source := evaluation.recipe.suspended_source) and keeps_spec:
            return f"the suspended {source} is resumed"
        for id in needed:
            other = self._merge.evaluations.get(id)
            if other and self._predictor.is_suspended(other) and _shares_source(evaluation, other):
                return f"the suspended {id.kind} {id.key}, on which it depends, is resumed"
            if id in self._not_ready and evaluation.id not in self._stalled:
                return f"the {id.kind} {id.key}, on which it depends, is Ready"
        return self._stalled.get(evaluation.id)

    def _doubt(self, evaluation: Evaluation, needed: list[ObjectId]) -> str | None:
        """The change may well mend a dependency that is not Ready now, so that is only a note."""
        id = next((id for id in needed if self._predictor.is_not_ready(id)), None)
        return id and f"it waits on the {id.kind} {id.key}, which is not Ready"


def _needed(evaluation: Evaluation) -> list[ObjectId]:
    references = [] if evaluation.removed else flux_references(evaluation.owner.manifest, evaluation.id)
    return [reference.target for reference in references if reference.is_dependency]


def _shares_source(evaluation: Evaluation, other: Evaluation) -> bool:
    """A dependency with the same source must have applied the same revision. Any other need only be Ready."""
    own, others = evaluation.owner, other.owner
    return isinstance(own, Kustomization) and isinstance(others, Kustomization) and own.source == others.source


def stopping_stage(outcomes: list[Outcome]) -> int | None:
    return min((outcome.stops_at for outcome in outcomes if outcome.stops_at), default=None)


def held_up(outcomes: list[Outcome], stage: int, until: str) -> list[Outcome]:
    """Mark each change that Flux does not reach because it stops at `stage`."""

    failures = [outcome for outcome in outcomes if outcome.stops_at == stage]
    partly_applied = bool(failures) and all(failure.passes_dry_run for failure in failures)

    def hold(outcome: Outcome) -> Outcome:
        own_stage = outcome.rendered.stage if outcome.rendered else Stage.PRUNING
        if outcome.is_lost and own_stage > stage:
            return replace(outcome, is_lost=False)
        hands_over = outcome.action is Action.MOVED and not outcome.rendered
        if outcome.action not in CHANGES or outcome.held_up or own_stage < stage or hands_over:
            return outcome
        if partly_applied and own_stage == stage and all(apply_order(outcome.id) < apply_order(f.id) for f in failures):
            return outcome
        notes = [f"held up until {until}"]
        if outcome.action is Action.REPLACED and own_stage == stage and failures:
            notes.append("meanwhile force may delete it and then not create it again")
        would = (note.replace(UNDOES, "Flux would undo") for note in outcome.notes)
        return replace(outcome, held_up=True, notes=(*would, *notes))

    return list(map(hold, outcomes))


def pruned_on_the_way(outcome: Outcome, old: str, new: str, *, comes_back: bool) -> Outcome:
    """The object moves from the owner `old` to `new`, but `new` does not relabel it, so `old` prunes it."""
    if outcome.action is Action.FAILED:
        note = f"it has left {old}, so Flux will delete it and then fail to create it again"
        return replace(outcome.noted(note), is_lost=True)
    if comes_back:
        action, note = Action.REPLACED, f"{old} prunes it, since {new} only creates it when it is absent"
        if outcome.once_pruned:
            return _created_anew(outcome, note)
    else:
        action, note = Action.DELETED, f"{old} prunes it, since {new} does not take it over"
    reasons = outcome.notes[-1:] if outcome.held_up or outcome.action is Action.SKIPPED else ()
    return replace(outcome, action=action, notes=(note, *reasons), warnings=(), held_up=False, before=None, after=None)


def recreated_after_prune(outcome: Outcome, old: str, new: str) -> Outcome:
    """The object moves from `old` to `new` with an edit that the server accepts only in a new object."""
    note = f"an immutable field changes, so {new} fails until {old} has pruned it, and creates it on its next try"
    return _created_anew(outcome, note)


def _created_anew(outcome: Outcome, note: str) -> Outcome:
    assert outcome.once_pruned is not None
    return replace(outcome.once_pruned.noted(note), owner=outcome.owner, current=outcome.current)


def taken_along(outcome: Outcome, namespaces: Mapping[str, ObjectId], kinds: Mapping[Kind, ObjectId]) -> Outcome:
    """`namespaces` and `kinds` are those that the change deletes, each with its Namespace or CRD."""
    holder = namespaces.get(outcome.id.namespace) or kinds.get(outcome.id.type)
    if holder is None or outcome.action in (Action.DELETED, Action.FAILED):
        return outcome
    still_applied = outcome.rendered is not None and outcome.action is not Action.SKIPPED
    error = f"Flux will fail to apply it once its {holder.kind} is gone; remove it, or keep that"
    return replace(
        outcome,
        action=Action.FAILED if outcome.action is Action.CREATED else Action.DELETED,
        notes=(f"its {holder.kind} is deleted, and takes it along",),
        errors=(error,) if still_applied else (),
        held_up=False,
        before=None,
        after=None,
    )

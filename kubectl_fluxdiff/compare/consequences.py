"""What one object's fate does to others: a failure holds up its stage, and a deleted Namespace takes its contents."""

from collections.abc import Mapping
from dataclasses import replace

from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.stages import Stage, apply_order
from kubectl_fluxdiff.report import CHANGES, Action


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
        would = (note.replace("Flux undoes", "Flux would undo") for note in outcome.notes)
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

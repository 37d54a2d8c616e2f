"""Objects that two owners claim, or that pass from one to another."""

from dataclasses import replace

from kubectl_fluxdiff.compare.claims import Claims
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.state import State
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId
from kubectl_fluxdiff.model.rendering import Part
from kubectl_fluxdiff.report import Action


class Moves:
    def __init__(self, merge: Snapshot, state: State, claims: Claims) -> None:
        self._members = merge.members
        self._state = state
        self._claims = claims

    def name(self, owner: ObjectId) -> str:
        member = self._members.get(owner)
        key = (member.owner.shown_id if member else owner).key
        return key if owner.type == KUSTOMIZATION else f"{owner.kind} {key}"

    def attribute(self, outcome: Outcome, member: Evaluation) -> Outcome | None:
        """Add any change of owner to the outcome. Return None if the object is reported under another owner."""
        claimants = self._claims.on(outcome.id, member.owner.cluster)
        if outcome.rendered and outcome.rendered.part is not Part.MANIFEST:
            # Helm does not track these, so it neither takes them over nor competes for them.
            return None if claimants and outcome.action is not Action.CONFIGURED else outcome
        if len(claimants) > 1:
            if self._lister(claimants, outcome.owner) != member.id:
                return None
            names = " and ".join(map(self.name, claimants))
            return _warned(outcome, f"{names} both claim it, and will undo each other")
        previous = outcome.owner
        if previous is None or previous == member.id or outcome.action not in (Action.CONFIGURED, Action.REPLACED):
            return outcome
        old, name = self._members.get(previous), self.name(previous)
        if old and old.before and not (old.is_complete or old.removed):
            return _warned(outcome, f"{name}, which was not rendered, has it now and may go on claiming it")
        action = Action.MOVED if outcome.action is Action.CONFIGURED else outcome.action
        return self.with_race(
            replace(outcome, action=action, notes=(f"from {name}", *outcome.notes)), previous, member.id
        )

    def with_race(self, outcome: Outcome, source: ObjectId, destination: ObjectId) -> Outcome:
        """Warn if the old owner may prune a moving object before the new one has taken it over."""
        if not self.is_pruned_by(source, outcome.id):
            return outcome
        old, new = self.name(source), self.name(destination)
        owner = self._members[source].owner
        # A prune reads the object's labels and then deletes it, so it can miss a takeover between the two.
        otherwise = "if not" if owner.deletes_from_others else "if both reconcile at once"
        risk = (
            f"is deleted and recreated if {old} reconciles first, and deleted until {new} next applies it {otherwise}"
        )
        advice = f"To avoid that, first merge the annotation {owner.protection}"
        return _warned(replace(outcome, may_be_recreated=True), f"it moves from {old} to {new}, and {risk}. {advice}")

    def is_pruned_by(self, owner: ObjectId, id: ObjectId) -> bool:
        """Whether an object that has left `owner` is deleted, unless another owner takes it over first."""
        member = self._members.get(owner)
        if member is None:
            return False
        namesakes = (applied for applied in member.applied.inventory if applied.name == id.name)
        if id not in map(self._state.identify, namesakes):
            return False
        try:
            current = self._state.current(member, id)
        except ApiError:
            return True
        return current is not None and not member.reason_to_keep(current)

    def _lister(self, claimants: list[ObjectId], owner: ObjectId | None) -> ObjectId:
        """Choose the claimant under which to report the object.

        An owner that the change does not affect is left out of the report, so an affected one is preferred.
        """
        reported = [
            id for id in claimants if id in self._claims.selected and self._state.is_affected(self._members[id])
        ]
        return owner if owner and owner in reported else (reported or claimants)[0]


def _warned(outcome: Outcome, warning: str) -> Outcome:
    return replace(outcome, warnings=(*outcome.warnings, warning))

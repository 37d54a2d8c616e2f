"""Objects that two owners claim, or that pass from one to another."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kubectl_fluxdiff.compare.changes import field_changes
from kubectl_fluxdiff.compare.claims import Claims
from kubectl_fluxdiff.compare.outcome import Outcome, drift_view
from kubectl_fluxdiff.compare.state import State
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.documents import Json, dotted, mapping_at, merge_maps, same, without
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId, labelled_owners, owner_labels
from kubectl_fluxdiff.model.problems import listed
from kubectl_fluxdiff.model.rendering import Part, as_written
from kubectl_fluxdiff.report import CHANGES, Action


class Moves:
    def __init__(self, merge: Snapshot, state: State, claims: Claims) -> None:
        self._members = merge.members
        self._state = state
        self._claims = claims

    def name(self, owner: ObjectId) -> str:
        member = self._members.get(owner)
        key = (member.owner.shown_id if member else owner).key
        return key if owner.type == KUSTOMIZATION else f"{owner.kind} {key}"

    def attribute(self, applied: Iterable[tuple[Evaluation, Outcome]]) -> Iterator[tuple[Evaluation, Outcome]]:
        """Add any change of owner to each outcome. An object that several owners apply is kept under one of them."""
        rivals: dict[tuple[str | None, ObjectId], list[tuple[Evaluation, Outcome]]] = {}
        applied = list(applied)
        for member, outcome in applied:
            if _is_tracked(outcome):
                rivals.setdefault((member.owner.cluster, outcome.id), []).append((member, outcome))
        for member, outcome in applied:
            claimants = self._claims.on(outcome.id, member.owner.cluster)
            if not _is_tracked(outcome):
                if not claimants or outcome.action is Action.CONFIGURED:
                    yield member, outcome
            elif len(claimants) <= 1:
                yield member, self._after_sharing(self._handed_over(outcome, member), member)
            elif max(rivals[member.owner.cluster, outcome.id], key=self._rank)[0] is member:
                yield member, self._after_sharing(self._fought_over(outcome, claimants), member)

    def _rank(self, claim: tuple[Evaluation, Outcome]) -> tuple[bool, ...]:
        """Prefer the claimant that does most to the object, and then one that the report lists anyway."""
        member, outcome = claim
        is_newcomer = outcome.action in CHANGES and not self.has_applied(member.id, outcome.id)
        alters = outcome.action in CHANGES and not _only_relabels(outcome)
        is_affected = self._state.is_affected(member)
        return outcome.action is Action.FAILED, is_newcomer, alters, is_affected, member.id == outcome.owner

    def _fought_over(self, outcome: Outcome, claimants: list[ObjectId]) -> Outcome:
        warning = f"{' and '.join(map(self.name, claimants))} both claim it, and will undo each other"
        members = (self._members[id] for id in claimants)
        one, other, *_ = [m.rendering.find(outcome.id) if m.rendering else None for m in members]
        if one and other:
            first, second = (_unlabelled(drift_view(as_written(r.content))) for r in (one, other))
            if fields := [dotted(change.path) for change in field_changes(first, second)]:
                warning += f": they differ in {listed(fields, 3)}"
        return _warned(outcome, warning)

    def _handed_over(self, outcome: Outcome, member: Evaluation) -> Outcome:
        previous = outcome.owner
        if previous is None or previous == member.id or outcome.action not in (Action.CONFIGURED, Action.REPLACED):
            return outcome
        old, name = self._members.get(previous), self.name(previous)
        if old and old.before and not (old.is_complete or old.removed):
            return _warned(outcome, f"{name}, which was not rendered, has it now and may go on claiming it")
        action = Action.MOVED if outcome.action is Action.CONFIGURED else outcome.action
        moved = replace(outcome, action=action, notes=(f"from {name}", *outcome.notes))
        return self.with_race(moved, previous, member.id)

    def _after_sharing(self, outcome: Outcome, member: Evaluation) -> Outcome:
        """Say so if another owner has applied the object too, and may prune it now that it no longer does."""
        leavers = self._claims.given_up(outcome.id, member.owner.cluster)
        if not leavers or outcome.action not in (Action.UNCHANGED, Action.CONFIGURED):
            return outcome
        pruners = (id for id in leavers if self.may_prune_shared(self._members[id], outcome.id))
        pruner = next(pruners, None) if self.has_applied(member.id, outcome.id) else None
        return self.with_shared_race(outcome, pruner, member.id) if pruner else outcome

    def has_applied(self, owner: ObjectId, id: ObjectId) -> bool:
        inventory = self._members[owner].applied.inventory
        return id in inventory or id in (self._state.identify(other) for other in inventory if other.name == id.name)

    def may_prune_shared(self, member: Evaluation, id: ObjectId) -> bool:
        """Owners that share an object relabel it in turn, so its labels may name either when one of them prunes."""
        try:
            current = self._state.current(member, id)
        except ApiError:
            return True
        own = {"metadata": {"labels": owner_labels(member.id)}}
        return current is not None and not member.reason_to_keep(merge_maps(current, own))

    def with_shared_race(self, outcome: Outcome, leaver: ObjectId, keeper: ObjectId) -> Outcome:
        old, new = self.name(leaver), self.name(keeper)
        notes = (f"from {old}, which has shared it, to {new} alone", *outcome.notes)
        warning = (
            f"it moves from {old} to {new}, and is deleted until {new} next applies it if {old} applied it last. "
            f"To avoid that, first merge the annotation {self._members[leaver].owner.protection}"
        )
        return _warned(replace(outcome, action=Action.MOVED, notes=notes, may_be_recreated=True), warning)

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
        if member is None or not self.has_applied(member.id, id):
            return False
        try:
            current = self._state.current(member, id)
        except ApiError:
            return True
        return current is not None and not member.reason_to_keep(current)


def _warned(outcome: Outcome, warning: str) -> Outcome:
    return replace(outcome, warnings=(*outcome.warnings, warning))


def _is_tracked(outcome: Outcome) -> bool:
    """Helm does not track hooks and the like, so it neither takes them over nor competes for them."""
    return outcome.rendered is None or outcome.rendered.part is Part.MANIFEST


def _only_relabels(outcome: Outcome) -> bool:
    before, after = outcome.before, outcome.after
    return before is not None and after is not None and same(_unlabelled(before), _unlabelled(after))


def _unlabelled(manifest: Json) -> Json:
    """The object without the labels that name its owner."""
    keys = (key for owner in labelled_owners(manifest) for key in owner_labels(owner))
    labels = without(mapping_at(manifest, "metadata", "labels"), *keys)
    return manifest | {"metadata": manifest["metadata"] | {"labels": labels}}

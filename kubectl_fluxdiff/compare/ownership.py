"""Objects that two Kustomizations claim, or that pass from one to another."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property

from kubectl_fluxdiff.compare.baseline import Baseline
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.member import Member
from kubectl_fluxdiff.documents import to_bytes
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.report import Action
from kubectl_fluxdiff.sanitizer.text import KnownSecrets


class Ownership:
    def __init__(self, fleet: Fleet, selected: list[Member], baseline: Baseline) -> None:
        self._fleet = fleet
        self._members = members = fleet.members
        self._baseline = baseline
        self._selected = {member.id for member in selected}
        self._claims: dict[tuple[object, ObjectId], list[ObjectId]] = defaultdict(list)
        for member in (*selected, *(m for id, m in sorted(members.items()) if id not in self._selected)):
            for rendered in member.objects:
                self._claims[_cluster_of(member), baseline.identify(rendered.id)].append(member.id)

    def claimants(self, id: ObjectId, member: Member | None) -> list[ObjectId]:
        """Those that render an object for the same cluster as `member`."""
        cluster = _cluster_of(member)
        if id.namespace:
            return self._claims.get((cluster, id), [])
        # Where the kind's scope could not be learned, a claim still carries the namespace that kustomize gave it.
        return self._claims.get((cluster, id)) or [
            owner
            for (where, other), owners in self._claims.items()
            for owner in owners
            if other.name == id.name and other.type == id.type and where == cluster
        ]

    def withdraw(self, owner: ObjectId) -> None:
        """A Kustomization that is deleted claims nothing."""
        member = self._members.get(owner)
        for rendered in member.objects if member else ():
            self._claims[_cluster_of(member), self._baseline.identify(rendered.id)].remove(owner)

    def possible_claimant(self, id: ObjectId) -> ObjectId | None:
        """A Kustomization that could not be rendered, and whose files name the object."""
        name = re.compile(rb"(?<![\w.-])%b(?![\w.-])" % re.escape(to_bytes(id.name)))
        return next(
            (owner for owner, text in self._unrendered.items() if to_bytes(id.kind) in text and name.search(text)), None
        )

    @cached_property
    def _unrendered(self) -> dict[ObjectId, bytes]:
        failed = [member for member in self._members.values() if member.rendering and member.rendering.failed]
        return {member.id: b"\n".join(self._fleet.likely_inputs(member)) for member in failed}

    def shown(self, owner: ObjectId) -> ObjectId:
        """A Kustomization as it may be printed: its parent may have made its name from a secret."""
        member = self._members.get(owner)
        if member and not member.removed:
            return member.kustomization.shown_id
        applier = self._baseline.applier_of(owner)
        if applier and applier.masked:
            return applier.shown_id
        hide = self._secrets.hide_within
        return owner._replace(name=hide(owner.name), namespace=hide(owner.namespace))

    @cached_property
    def _secrets(self) -> KnownSecrets:
        renderings = [member.rendering for member in self._members.values() if member.rendering]
        return KnownSecrets(value for rendering in renderings for value in rendering.secret_inputs)

    def is_selected(self, owner: ObjectId) -> bool:
        return owner in self._selected

    def attribute(self, outcome: Outcome, member: Member) -> Outcome | None:
        """The outcome with its change of owner, if any; None where another claimant lists the object."""
        claimants = self.claimants(outcome.id, member)
        if len(claimants) > 1:
            if self._lister(claimants, outcome.owner) != member.id:
                return None
            names = " and ".join(self.shown(owner).key for owner in claimants)
            return _warned(outcome, f"{names} both claim it, and will undo each other")
        previous = outcome.owner
        if previous in (None, member.id) or outcome.action not in (Action.CONFIGURED, Action.REPLACED):
            return outcome
        assert previous is not None
        old, name = self._members.get(previous), self.shown(previous).key
        if self._baseline.applier_of(previous) and old and not (old.is_complete or old.removed):
            return _warned(outcome, f"{name}, which was not rendered, has it now and may go on claiming it")
        action = Action.MOVED if outcome.action is Action.CONFIGURED else outcome.action
        return self.moved(replace(outcome, action=action, notes=(f"from {name}", *outcome.notes)), previous, member.id)

    def _lister(self, claimants: list[ObjectId], owner: ObjectId | None) -> ObjectId:
        """One that the change leaves alone is not reported, and would take the object out of the report with it."""
        reported = [id for id in claimants if id in self._selected and self._baseline.is_affected(self._members[id])]
        return owner if owner and owner in reported else (reported or claimants)[0]

    def moved(self, outcome: Outcome, source: ObjectId, destination: ObjectId) -> Outcome:
        old = self._members.get(source)
        applier = old.kustomization if old else self._baseline.applier_of(source)
        keeps = applier is None or (
            applier.reason_to_orphan() if old is None or old.removed else not applier.spec.get("prune")
        )
        if keeps or (applier and outcome.before and applier.reason_to_spare(outcome.before)):
            return outcome
        old_name, new_name = self.shown(source).key, self.shown(destination).key
        return _warned(
            outcome,
            f"it moves from {old_name} to {new_name}, and is deleted and recreated if {old_name} reconciles "
            "first. To avoid that, first merge the annotation kustomize.toolkit.fluxcd.io/prune: disabled",
        )


def _cluster_of(member: Member | None) -> object:
    remote = member and member.kustomization.spec.get("kubeConfig")
    return (member.id.namespace, str(remote)) if member and remote else None


def _warned(outcome: Outcome, warning: str) -> Outcome:
    return replace(outcome, warnings=(*outcome.warnings, warning))

"""What Flux deletes: objects that left a Kustomization, and those of a Kustomization that goes (ssa.DeleteAll)."""

from collections.abc import Callable
from dataclasses import replace

from kubectl_fluxdiff.compare.baseline import Baseline
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.ownership import Ownership
from kubectl_fluxdiff.concurrency import parallel_map
from kubectl_fluxdiff.discover.member import Member
from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import CRD, NAMESPACE, VOLUME_CLAIM, ObjectId, api_version, labelled_owner
from kubectl_fluxdiff.report import Action

_TAKES_ALONG = {
    NAMESPACE: "deleting it deletes everything in it, whoever manages that",
    CRD: "deleting it deletes every resource of its kind, in all namespaces",
    VOLUME_CLAIM: "deleting it deletes the volume's data, unless the reclaim policy is Retain",
}


class Pruner:
    def __init__(self, baseline: Baseline, ownership: Ownership) -> None:
        self._baseline = baseline
        self._ownership = ownership

    def prune(self, member: Member) -> list[Outcome]:
        assert member.rendering is not None
        gap = member.rendering.gap or self._baseline.gap(member)

        def reason_to_keep(current: Json) -> str | None:
            if gap:
                return f"it may have left the checkout, but {gap}"
            reason = member.kustomization.reason_to_keep(current)
            return reason and f"it left the checkout, but stays: {reason}"

        return self._judge_all(member.id, member, reason_to_keep)

    def cascade(self, kustomization: Kustomization) -> list[Outcome]:
        orphaned = kustomization.reason_to_orphan()
        if not orphaned and not self._baseline.can_delete(kustomization):
            orphaned = "its Kustomization's service account is gone"

        def reason_to_keep(current: Json) -> str | None:
            reason = orphaned or kustomization.reason_to_spare(current)
            return reason and f"it stays: {reason}"

        return self._judge_all(kustomization.id, Member(kustomization), reason_to_keep)

    def would_delete(self, member: Member, id: ObjectId, *, removed: bool) -> bool:
        """Whether an object that has left `member` is deleted, unless another Kustomization takes it over first."""
        version = self._baseline.inventory(member.id).get(id)
        current = None if version is None else self._baseline.current(id, version)
        applier = self._baseline.applier_of(member.id)
        if current is None or applier is None:
            return False
        if removed:
            return not (applier.reason_to_orphan() or applier.reason_to_spare(current))
        return member.is_complete and not member.kustomization.reason_to_keep(current)

    def _judge_all(
        self, owner: ObjectId, member: Member, reason_to_keep: Callable[[Json], str | None]
    ) -> list[Outcome]:
        inventory = self._baseline.inventory(owner)

        def judge(id: ObjectId) -> Outcome | None:
            outcome = Outcome(id, api_version(id.group, inventory[id]), Action.DELETED)
            try:
                current = self._baseline.current(id, inventory[id])
            except ApiError as error:
                return replace(
                    outcome, action=Action.FAILED, notes=("it left the checkout",), said_by_server=error.message
                )
            if current is None:
                return None
            if claimants := self._ownership.claimants(id, member):
                moved = replace(
                    outcome,
                    action=Action.MOVED,
                    notes=(f"to {self._ownership.shown(claimants[0]).key}",),
                    before=current,
                )
                was_its = labelled_owner(current) == owner
                return replace(self._ownership.moved(moved, owner, claimants[0]), before=None) if was_its else None
            if reason := reason_to_keep(current):
                return replace(outcome, action=Action.SKIPPED, notes=(reason,))
            if (other := self._ownership.possible_claimant(id)) and other != owner:
                name = self._ownership.shown(other).key
                note = f"it left this Kustomization, maybe for {name}, which could not be rendered"
                note += ": until that is mended, Flux will delete it and then not create it again"
                return replace(outcome, action=Action.FAILED, notes=(note,))
            if refusal := self._baseline.refusal_to_delete(member.kustomization, id, inventory[id]):
                note = "it left the checkout, but Flux cannot delete it"
                return replace(outcome, action=Action.FAILED, notes=(note,), said_by_server=refusal)
            return replace(outcome, warnings=(_TAKES_ALONG[id.type],) if id.type in _TAKES_ALONG else ())

        stale = [
            id for id in inventory if not any(map(self._ownership.is_selected, self._ownership.claimants(id, member)))
        ]
        return list(filter(None, parallel_map(judge, sorted(stale), self._baseline.concurrency)))

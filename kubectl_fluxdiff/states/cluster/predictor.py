"""What the merge does to a cluster, and to the remote ones that its owners send objects to."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from kubectl_fluxdiff.compare.applier import applier_of
from kubectl_fluxdiff.compare.renderings import compare_rendered
from kubectl_fluxdiff.compare.server.pending import PendingObjects
from kubectl_fluxdiff.compare.server.server_side import ApplyRequest, ServerSideApply
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.producer import Past
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.model.objects import CRD, Kind, ObjectId, defined_kind, labelled_owners, version_of
from kubectl_fluxdiff.model.owner import ready_condition
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.states.cluster.objects import LiveObjects
from kubectl_fluxdiff.states.cluster.provenance import Provenance
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import Json, dig, same, text_at
from kubectl_fluxdiff.support.errors import ApiError, ClusterError, FluxdiffError

if TYPE_CHECKING:
    from kubectl_fluxdiff.forecast.api_server.schemas import Schemas
    from kubectl_fluxdiff.states.cluster.state import ClusterState


def _replaces_live_crd(evaluation: Evaluation, crd: RenderedObject) -> bool:
    """Helm may leave a CRD as it is, although its chart changes it."""
    changed = partial(Outcome.of, id=crd.id, action=Action.CONFIGURED)
    outcome = applier_of(evaluation).as_applied(evaluation, crd, changed)
    is_skipped = crd.skip_reason or evaluation.owner.reason_to_skip(crd.content, crd.content)
    return outcome.action is not Action.SKIPPED and not is_skipped


class _Target:
    """One cluster that objects are sent to."""

    def __init__(self, merge: Snapshot, objects: LiveObjects, remote: str | None, *, exhaustive: bool) -> None:
        """`remote` is the name that `spec.kubeConfig` gives it, unless it is the owners' own."""
        self._merge = merge
        self._cluster = objects.cluster
        self._is_remote = remote is not None
        self.objects = objects
        evaluations = [evaluation for evaluation in merge.evaluations.values() if evaluation.owner.cluster == remote]
        self._pending = PendingObjects(
            (r for e in evaluations for r in e.objects) if remote else merge.declared.values()
        )
        self.server = ServerSideApply(self._cluster, self._pending, exhaustive=exhaustive)
        self._crds = {
            defined_kind(rendered.content): rendered
            for evaluation in evaluations
            for rendered in evaluation.objects
            if rendered.id.type == CRD and _replaces_live_crd(evaluation, rendered)
        }
        self._schemas: Once[tuple[Schemas, Schemas] | None] = Once()
        self.recorded_by: dict[ObjectId, list[ObjectId]] = {}
        """Helm goes by its record, so a recorded object belongs to that release whatever its labels say."""
        # A new HelmRelease may take over the record of an existing one, which keeps the objects until that happens.
        for evaluation in sorted(evaluations, key=lambda evaluation: evaluation.before is None):
            if not evaluation.applied.rendering:
                continue
            for id in map(self.identify, evaluation.applied.inventory):
                if evaluation.before or id not in self.recorded_by:
                    self.recorded_by.setdefault(id, []).append(evaluation.id)

    def changed_schemas(self, kind: Kind) -> "tuple[Schemas, Schemas] | None":
        """What judges a kind now and after the merge, if its CRD changes."""
        if kind in self._crds:
            return self._schemas.get(kind, lambda: self._read_schemas(self._crds[kind]))
        sides = self._merge.earlier_flux, self._merge.flux
        if self._is_remote or not kind.is_of_toolkit or sides[0].version[:2] == sides[1].version[:2]:
            return None
        from kubectl_fluxdiff.forecast.api_server.schemas import Schemas

        return Schemas([], flux=sides[0]), Schemas([], flux=sides[1])

    def _read_schemas(self, crd: RenderedObject) -> "tuple[Schemas, Schemas] | None":
        try:
            live = self.objects.get(self.identify(crd.id), version_of(crd.content))
        except ApiError:
            return None
        if same(dig(live, "spec", "versions"), dig(crd.content, "spec", "versions")):
            return None
        from kubectl_fluxdiff.forecast.api_server.schemas import Schemas

        return Schemas([live] if live else []), Schemas([crd.content])

    def identify(self, id: ObjectId) -> ObjectId:
        declared = self._merge.declared.get(id)
        try:
            resource = self._cluster.resource(id.type, version_of(declared.content) if declared else None)
        except ApiError:
            return id
        namespaced = resource.namespaced if resource else self._pending.is_namespaced(id.type)
        return id._replace(namespace="") if namespaced is False else id


class ClusterPredictor:
    def __init__(
        self,
        live: "ClusterState",
        provenance: Provenance,
        objects: Mapping[str | None, LiveObjects],
        *,
        exhaustive: bool,
    ) -> None:
        self.provenance = provenance
        self.concurrency = live.cluster.concurrency
        self._live = live
        self._merge = provenance.merge
        self._targets = {name: _Target(self._merge, own, name, exhaustive=exhaustive) for name, own in objects.items()}

    def identify(self, id: ObjectId) -> ObjectId:
        # A kind may be served by one cluster alone, but has the same scope wherever it is.
        return min(target.identify(id) for target in self._targets.values())

    def current(self, evaluation: Evaluation, id: ObjectId) -> Json | None:
        return self._target(evaluation).objects.get(id, evaluation.applied.inventory.get(id, ""))

    def predict(self, evaluation: Evaluation, id: ObjectId, rendered: RenderedObject) -> Outcome:
        if rendered.has_unknown_name:
            return Outcome.of(rendered, id, Action.SKIPPED, "its name depends on a variable whose value is unknown")
        try:
            outcome = applier_of(evaluation).as_applied(evaluation, rendered, partial(self._predict, evaluation, id))
            return self._by_changed_crd(outcome, evaluation, rendered)
        except ClusterError:
            raise
        except FluxdiffError as error:
            return Outcome.of(rendered, id, Action.FAILED, "it could not be compared").uncompared(error)

    def _predict(self, evaluation: Evaluation, id: ObjectId, rendered: RenderedObject) -> Outcome:
        owner, applier, target = evaluation.owner, applier_of(evaluation), self._target(evaluation)
        if owner.rendered_in_part and evaluation.applied.rendering and (old := evaluation.applied.rendering.find(id)):
            return replace(compare_rendered(id, old, rendered, "the cluster's spec", owner), owner=evaluation.id)
        is_read = not rendered.skip_reason and applier.needs_live(evaluation, rendered)
        live = target.objects.get(id, version_of(rendered.content)) if is_read else None
        holders = [*self.recorders(evaluation, id), *labelled_owners(live or {})]
        holder = evaluation.id if evaluation.id in holders else next(iter(holders), None)
        record = self._merge.evaluations.get(holder or evaluation.id, evaluation).applied.rendering
        earlier = self.provenance.earlier(id, [holder or evaluation.id])
        subject = ApplyRequest(id, rendered, live, owner, earlier, holder, record.find(id) if record else None)
        return replace(applier.on_server(evaluation, target.server, subject), owner=holder, current=live)

    def _by_changed_crd(self, outcome: Outcome, evaluation: Evaluation, rendered: RenderedObject) -> Outcome:
        """The server's dry-run goes by the CRD that it has now, so ours are the only checks by the new one."""
        is_applied = outcome.action in (Action.CREATED, Action.CONFIGURED, Action.UNCHANGED)
        if not (is_applied and (schemas := self._target(evaluation).changed_schemas(outcome.id.type))):
            return outcome
        from kubectl_fluxdiff.forecast.api_server.judging import new_refusals, with_refusals

        # What the server takes today is no fault, whatever our checks say of it.
        old = rendered.content if outcome.action is Action.UNCHANGED else None
        found = new_refusals(old, rendered.content, *schemas, by_helm=not evaluation.owner.normalises)
        return with_refusals(outcome, evaluation, rendered, list(found))

    def refusal_to_delete(self, evaluation: Evaluation, id: ObjectId) -> str | None:
        server = self._target(evaluation).server
        cluster = server.cluster
        resource = cluster.resource(id.type, evaluation.applied.inventory.get(id)) or cluster.resource(id.type)
        refusal = resource and server.dry_runner.refusal_to_delete(resource, id, evaluation.owner)
        return refusal.message if refusal else None

    def is_suspended(self, evaluation: Evaluation) -> bool:
        return evaluation.owner.is_suspended or self._live.is_suspended_by_hand(evaluation.owner)

    def is_not_ready(self, id: ObjectId) -> bool:
        return self.failure(id) is not None

    def failure(self, id: ObjectId) -> str | None:
        """What the controller says of a Flux object that fails now."""
        with contextlib.suppress(ApiError):
            ready = ready_condition(self._live.cluster.listed_or_get(id))
            return text_at(ready, "message") if ready.get("status") == "False" else None
        return None

    def earlier_problems(self, evaluation: Evaluation) -> list[Problem]:
        past = self.provenance.pasts.get(evaluation.id, Past())
        return [problem for rendering in past.renderings.values() for problem in rendering.problems]

    def recorders(self, evaluation: Evaluation, id: ObjectId) -> list[ObjectId]:
        """The owners that have an object in their record."""
        return self._target(evaluation).recorded_by.get(id, [])

    def used_own_rights(self, evaluation: Evaluation) -> bool:
        """Whether the owner's service account could not be impersonated."""
        return evaluation.id in self._target(evaluation).server.dry_runner.not_impersonated

    def _target(self, evaluation: Evaluation) -> _Target:
        return self._targets.get(evaluation.owner.cluster, self._targets[None])

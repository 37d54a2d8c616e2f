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
from kubectl_fluxdiff.model.objects import ObjectId, labelled_owners, version_of
from kubectl_fluxdiff.model.owner import ready_condition
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.states.cluster.objects import LiveObjects
from kubectl_fluxdiff.states.cluster.provenance import Provenance
from kubectl_fluxdiff.support.documents import Json, text_at
from kubectl_fluxdiff.support.errors import ApiError, ClusterError, FluxdiffError

if TYPE_CHECKING:
    from kubectl_fluxdiff.states.cluster.state import ClusterState


class _Target:
    """One cluster that objects are sent to."""

    def __init__(self, merge: Snapshot, objects: LiveObjects, remote: str | None, *, exhaustive: bool) -> None:
        """`remote` is the name that `spec.kubeConfig` gives it, unless it is the owners' own."""
        self._merge = merge
        self._cluster = objects.cluster
        self.objects = objects
        evaluations = [evaluation for evaluation in merge.evaluations.values() if evaluation.owner.cluster == remote]
        self._pending = PendingObjects(
            (r for e in evaluations for r in e.objects) if remote else merge.declared.values()
        )
        self.server = ServerSideApply(self._cluster, self._pending, exhaustive=exhaustive)
        self.recorded_by: dict[ObjectId, list[ObjectId]] = {}
        """Helm goes by its record, so a recorded object belongs to that release whatever its labels say."""
        # A new HelmRelease may take over the record of an existing one, which keeps the objects until that happens.
        for evaluation in sorted(evaluations, key=lambda evaluation: evaluation.before is None):
            if not evaluation.applied.rendering:
                continue
            for id in map(self.identify, evaluation.applied.inventory):
                if evaluation.before or id not in self.recorded_by:
                    self.recorded_by.setdefault(id, []).append(evaluation.id)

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
            return applier_of(evaluation).as_applied(evaluation, rendered, partial(self._predict, evaluation, id))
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

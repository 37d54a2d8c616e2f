"""The cluster as the state before the merge."""

import contextlib
from collections.abc import Iterator, Set
from dataclasses import replace
from functools import partial

from kubectl_fluxdiff.compare.arrivals import Arrivals
from kubectl_fluxdiff.compare.helm.deployed import DeployedObjects
from kubectl_fluxdiff.compare.helm.objects import as_helm_applies
from kubectl_fluxdiff.compare.live import origins
from kubectl_fluxdiff.compare.live.objects import LiveObjects
from kubectl_fluxdiff.compare.live.server_side import Application, ServerSideApply
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.renderings import compare_rendered
from kubectl_fluxdiff.compare.state import Origin
from kubectl_fluxdiff.discover.provenance import Provenance
from kubectl_fluxdiff.discover.snapshot import Evaluation
from kubectl_fluxdiff.documents import Json, text_at
from kubectl_fluxdiff.errors import ApiError, ClusterError, FluxdiffError
from kubectl_fluxdiff.model.objects import SOURCE_GROUP, ObjectId, labelled_owners, version_of
from kubectl_fluxdiff.model.owner import ready_condition
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.render.producer import Past
from kubectl_fluxdiff.report import Action
from kubectl_fluxdiff.sanitizer.text import keep_only_prose


class LiveState:
    name = "live"

    def __init__(
        self, provenance: Provenance, objects: LiveObjects, *, exhaustive: bool, remote: str | None = None
    ) -> None:
        """`remote` is set when `objects` are in another cluster, and is the name that `spec.kubeConfig` gives."""
        self.provenance = provenance
        self._merge = provenance.merge
        self._cluster = objects.cluster
        self.concurrency = self._cluster.concurrency
        self.objects = objects
        members = [member for member in self._merge.members.values() if member.owner.cluster == remote]
        self._arrivals = Arrivals((r for m in members for r in m.objects) if remote else self._merge.declared.values())
        self._server = ServerSideApply(self._cluster, self._arrivals, exhaustive=exhaustive)
        # Helm goes by its record, so a recorded object belongs to that release whatever its labels say.
        self._recorded_by: dict[ObjectId, list[ObjectId]] = {}
        # A new HelmRelease may take over the record of an existing one, which keeps the objects until that happens.
        for member in sorted(members, key=lambda member: member.before is None):
            if not member.applied.rendering:
                continue
            for id in map(self.identify, member.applied.inventory):
                if member.before or id not in self._recorded_by:
                    self._recorded_by.setdefault(id, []).append(member.id)

    def identify(self, id: ObjectId) -> ObjectId:
        declared = self._merge.declared.get(id)
        try:
            resource = self._cluster.resource(id.type, version_of(declared.content) if declared else None)
        except ApiError:
            return id
        namespaced = resource.namespaced if resource else self._arrivals.is_namespaced(id.type)
        return id._replace(namespace="") if namespaced is False else id

    def current(self, member: Evaluation, id: ObjectId) -> Json | None:
        return self.objects.get(id, member.applied.inventory.get(id, ""))

    def predict(self, member: Evaluation, id: ObjectId, rendered: RenderedObject) -> Outcome:
        if rendered.has_unknown_name:
            return Outcome.of(rendered, id, Action.SKIPPED, "its name depends on a variable whose value is unknown")
        try:
            return as_helm_applies(member, rendered, partial(self._predict, member, id))
        except ClusterError:
            raise
        except FluxdiffError as error:
            return Outcome.of(rendered, id, Action.FAILED, "it could not be compared").uncompared(error)

    def _predict(self, member: Evaluation, id: ObjectId, rendered: RenderedObject) -> Outcome:
        owner, operation = member.owner, member.rendering and member.rendering.operation
        if owner.rendered_in_part and member.applied.rendering and (old := member.applied.rendering.find(id)):
            return replace(compare_rendered(id, old, rendered, "the cluster's spec", owner), owner=member.id)
        release = DeployedObjects(self._server, self._cluster, member) if operation else None
        unread = rendered.skip_reason or (release and not release.needs_live(rendered))
        live = None if unread else self.objects.get(id, version_of(rendered.content))
        holders = [*self._recorded_by.get(id, ()), *labelled_owners(live or {})]
        holder = member.id if member.id in holders else next(iter(holders), None)
        subject = Application(id, rendered, live, owner, self.provenance.earlier(id, [holder or member.id]))
        if release:
            record = self._merge.members.get(holder or member.id, member).applied.rendering
            outcome = release.predict(subject, record.find(id) if record else None, holder)
        else:
            outcome = self._server.predict(subject)
        return replace(outcome, owner=holder, current=live)

    def refusal_to_delete(self, member: Evaluation, id: ObjectId) -> str | None:
        resource = self._cluster.resource(id.type, member.applied.inventory.get(id)) or self._cluster.resource(id.type)
        refusal = resource and self._server.dry_runner.refusal_to_delete(resource, id, member.owner)
        return refusal.message if refusal else None

    def is_suspended(self, member: Evaluation) -> bool:
        return member.owner.is_suspended or self.provenance.live.is_suspended_by_hand(member.owner)

    def is_not_ready(self, id: ObjectId) -> bool:
        return self._failure(id) is not None

    def _failure(self, id: ObjectId) -> str | None:
        """What the controller says of a Flux object that fails now."""
        with contextlib.suppress(ApiError):
            ready = ready_condition(self.provenance.live.cluster.listed_or_get(id))
            return text_at(ready, "message") if ready.get("status") == "False" else None
        return None

    def _failing_now(self, member: Evaluation) -> Iterator[Problem]:
        owner = member.before
        if owner is None or member.removed or member.skip_reason:
            return
        for id in (*(id for id in owner.dependencies if id.group == SOURCE_GROUP), owner.id):
            if (message := self._failure(id)) is not None:
                # The controller may echo a value that this run has not seen.
                if id == owner.id and not self.provenance.pasts.get(id, Past()).public:
                    message = keep_only_prose(message)
                is_head = id == owner.id and not member.producer.reported_with_parent
                yield Problem.warning(f"{'it' if is_head else id} is not Ready now: {message}")

    def is_news(self, problem: Problem, member: Evaluation, changed: Set[ObjectId]) -> bool:
        return True

    def is_untouched(self, member: Evaluation) -> bool:
        return False

    def has_new_inputs(self, member: Evaluation) -> bool:
        return member.before is None

    def earlier_problems(self, member: Evaluation) -> list[Problem]:
        past = self.provenance.pasts.get(member.id, Past())
        return [problem for rendering in past.renderings.values() for problem in rendering.problems]

    def is_affected(self, member: Evaluation) -> bool:
        return True

    def origin(self, outcome: Outcome, member: Evaluation) -> Origin:
        return origins.origin_of(outcome, member, self._recorded_by.get(outcome.id, ()), self.provenance)

    def problems(self, member: Evaluation) -> list[Problem]:
        problems = list(self._failing_now(member))
        if member.id in self._server.dry_runner.not_impersonated and (account := member.owner.service_account):
            message = f"you may not impersonate its service account {account.name}, so your own rights were used"
            problems.append(Problem.warning(message))
        return problems

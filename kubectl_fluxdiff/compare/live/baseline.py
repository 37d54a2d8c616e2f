"""The live cluster as the baseline."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.compare.arrivals import Arrivals
from kubectl_fluxdiff.compare.live.apply import Applier, Subject
from kubectl_fluxdiff.compare.live.objects import LiveObjects
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.concurrency import parallel_map, warm_up
from kubectl_fluxdiff.discover.history import History
from kubectl_fluxdiff.discover.member import Member
from kubectl_fluxdiff.discover.selection import Selection
from kubectl_fluxdiff.documents import Json, text_at
from kubectl_fluxdiff.errors import ApiError, ClusterError, FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import SERVICE_ACCOUNT, ObjectId, labelled_owner, version_of
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.report import Action


class ClusterBaseline:
    name = "live"

    def __init__(self, cluster: Cluster, selection: Selection, *, exhaustive: bool) -> None:
        """Renders the selection, and reads the cluster meanwhile."""
        self.concurrency = cluster.concurrency
        self.state = self._cluster = cluster
        self._selection = selection
        self._fleet = selection.fleet
        self._history = History(self._fleet)
        self._fleet.skips_other_clusters = True
        selection.start()
        expected = selection.expected()
        if len(expected) > 1:
            expected = list(filter(self._is_local, expected))
        self._live = LiveObjects(cluster, expected)
        warm_up(self._live.prefetch)
        warm_up(lambda: [self._history.prepare(k) for k in expected if k.decrypts])
        selection.settle()
        self._arrivals = self._gather_arrivals()
        if selection.query.name:
            self._follow_moves(selection)
            self._arrivals = self._gather_arrivals()
        self._applier = Applier(cluster, self._arrivals, exhaustive=exhaustive)

    def selected(self) -> list[Member]:
        return self._selection.require_members()

    def is_affected(self, member: Member) -> bool:
        return True

    def identify(self, id: ObjectId) -> ObjectId:
        try:
            resource = self._cluster.resource(id.type, self._fleet.version_of(id))
        except ApiError:
            return id
        namespaced = resource.namespaced if resource else self._arrivals.is_namespaced(id.type)
        return id._replace(namespace="") if namespaced is False else id

    def inventory(self, owner: ObjectId) -> Mapping[ObjectId, str]:
        live = self._kustomization(owner)
        return live.inventory if live else {}

    def current(self, id: ObjectId, version: str) -> Json | None:
        return self._live.get(id, version)

    def can_delete(self, kustomization: Kustomization) -> bool:
        name = text_at(kustomization.spec, "serviceAccountName")
        try:
            return not name or self._cluster.get(SERVICE_ACCOUNT.id(kustomization.id.namespace, name)) is not None
        except ApiError:
            return True

    def refusal_to_delete(self, kustomization: Kustomization, id: ObjectId, version: str) -> str | None:
        resource = self._cluster.resource(id.type, version) or self._cluster.resource(id.type)
        refusal = resource and self._applier.dry_runner.refusal_to_delete(resource, id, kustomization)
        return refusal.message if refusal else None

    def predict(self, member: Member, rendered: RenderedObject) -> Outcome:
        id = self.identify(rendered.id)
        if _has_unknown_name(rendered):
            return Outcome.of(rendered, id, Action.SKIPPED, "its name depends on a variable whose value is unknown")
        try:
            live = None if rendered.skip_reason else self._live.get(id, version_of(rendered.content))
            revision = member.live.applied_revision if member.live else ""
            unedited = partial(self._history.is_unedited, member, rendered)
            earlier = partial(self._earlier_object, member, rendered)
            return self._applier.predict(Subject(id, rendered, live, member.kustomization, earlier, unedited, revision))
        except ClusterError:
            raise
        except FluxdiffError as error:
            return replace(
                Outcome.of(rendered, id, Action.FAILED, "it could not be compared"), said_by_server=error.message
            )

    def gap(self, member: Member) -> str | None:
        unnamed = any(map(_has_unknown_name, member.objects))
        return "an object whose name depends on an unknown variable may be this one" if unnamed else None

    def earlier(self, owner: ObjectId) -> Rendering | None:
        member = self._fleet.members.get(owner)
        return self._history.rendering(member) if member else None

    def applier_of(self, owner: ObjectId) -> Kustomization | None:
        try:
            return self._kustomization(owner)
        except ApiError:
            return None

    def problems(self, member: Member) -> list[Problem]:
        kustomization = member.kustomization
        messages = []
        if kustomization.spec.get("suspend"):
            messages.append("it is suspended: Flux applies none of this until it is resumed")
        elif member.live and member.live.spec.get("suspend"):
            messages.append("it is suspended in the cluster: Flux applies none of this until it is resumed")
        if member.id in self._applier.dry_runner.not_impersonated:
            account = kustomization.spec["serviceAccountName"]
            messages.append(f"you may not impersonate its service account {account}, so your own rights were used")
        if pin := self._fleet.sources.pin(kustomization.source):
            messages.append(f"its source follows the {pin}, which a merge does not move")
        return [Problem.warning(message) for message in messages]

    def _kustomization(self, id: ObjectId) -> Kustomization | None:
        manifest = None if id in self._fleet.live else self._cluster.get(id)
        return Kustomization(manifest) if manifest else self._fleet.live.get(id)

    def _earlier_object(self, member: Member, rendered: RenderedObject) -> RenderedObject | None:
        rendering = self._history.rendering(member)
        return rendering.by_id.get(rendered.id) if rendering else None

    def _is_local(self, kustomization: Kustomization) -> bool:
        try:
            self._fleet.sources.target(kustomization)
        except FluxdiffError:
            return False
        return not kustomization.spec.get("kubeConfig")

    def _gather_arrivals(self) -> Arrivals:
        return Arrivals(self._fleet.catalog.declared.values())

    def _follow_moves(self, selection: Selection) -> None:
        """An object that leaves or joins the selected may be moving, which only the other Kustomizations can tell."""
        members = [member for member in selection.members() if member.is_complete or member.removed]
        rendered = {self.identify(r.id): r for member in members for r in member.objects}
        applied = {id for member in members if member.live for id in member.live.inventory}
        if applied - rendered.keys():
            selection.widen()
            return

        def owner(id: ObjectId) -> ObjectId | None:
            try:
                return labelled_owner(self._live.get(id, version_of(rendered[id].content)) or {})
            except ApiError:
                return None

        selection.include(filter(None, parallel_map(owner, rendered.keys() - applied, self.concurrency)))


def _has_unknown_name(rendered: RenderedObject) -> bool:
    return rendered.has_unknowns and any("${" in part for part in rendered.id)

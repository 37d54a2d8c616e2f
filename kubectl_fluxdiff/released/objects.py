"""What happens to one object, against another rendering or against the server."""

from collections.abc import Callable
from dataclasses import replace

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.compare.arrivals import Arrivals
from kubectl_fluxdiff.compare.ignored_fields import pointers_ignored_by
from kubectl_fluxdiff.compare.live.server_side import Application, ServerSideApply
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.renderings import compare_rendered
from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import ObjectId, labelled_owner
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.records import record

ADDED_STRUCTS = frozenset({"metadata", "spec", "strategy", "updateStrategy", "resources"})


def skip_reason(rendered: RenderedObject, current: Json | None) -> str | None:
    return rendered.skip_reason or Kustomization({}).reason_to_skip(rendered.content, current)


def ignored_pointers(spec: Json, manifest: Json) -> list[str]:
    return pointers_ignored_by(rules=Kustomization({"spec": spec}).ignore_rules, manifest=manifest)


def compare_renderings(
    id: ObjectId, old: RenderedObject | None, new: RenderedObject, since: str, spec: Json | None
) -> Outcome:
    """`spec` is that of the Kustomization which applies the object; None means that Helm does."""
    owner = HelmRelease({}) if spec is None else Kustomization({"spec": spec})
    outcome = compare_rendered(id=id, old=old, new=new, since=since, owner=owner)
    return replace(outcome, earlier=old, owner=labelled_owner(old.content) if old else None)


@record
class Subject:
    id: ObjectId
    rendered: RenderedObject
    live: Json | None
    kustomization: Kustomization
    earlier: Callable[[], RenderedObject | None]
    is_as_last_applied: Callable[[], bool]
    applied_revision: str


class Applier:
    def __init__(self, cluster: Cluster, arrivals: Arrivals, *, exhaustive: bool) -> None:
        self._server = ServerSideApply(cluster=cluster, arrivals=arrivals, exhaustive=exhaustive)
        self.dry_runner = self._server.dry_runner

    def predict(self, subject: Subject) -> Outcome:
        live = subject.live
        old = live and (subject.rendered if subject.is_as_last_applied() else subject.earlier())
        application = Application(
            id=subject.id,
            rendered=subject.rendered,
            live=live,
            owner=subject.kustomization,
            earlier={subject.applied_revision: old} if old else {},
        )
        return replace(self._server.predict(application), owner=labelled_owner(live or {}), current=live)

"""Below a health check or a release: the workloads that are not ready, and their newest warnings."""

import contextlib
import re
from collections.abc import Mapping
from itertools import islice

from kubectl_fluxdiff.adapters.cluster import WELL_KNOWN, Cluster, Resource
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.model.objects import (
    DEPLOYMENT,
    HELM_RELEASE,
    KUSTOMIZATION,
    SECRET,
    VOLUME_CLAIM,
    Kind,
    ObjectId,
    labelled_owner,
)
from kubectl_fluxdiff.model.owner import inventory_of
from kubectl_fluxdiff.model.status_report import Event, Workload
from kubectl_fluxdiff.model.workloads import JOB, POD, ROLLING
from kubectl_fluxdiff.sources.objects import flux_namespace
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.trace.fields import is_ready, ready_message, referenced, why_not_ready

_EVENTS = Resource(Kind("", "Event"), "v1", "events", True)
_KINDS = (*ROLLING, JOB, VOLUME_CLAIM)
_MOST = 3


def unready_workloads(owner: Json, cluster: Cluster) -> list[Workload]:
    """The words are the cluster's own, and must still pass the gate."""
    id, message = ObjectId.of(owner), ready_message(owner)
    checked = {referenced(check, id.namespace) for check in mappings_at(owner, "spec", "healthChecks")}
    if id.type != KUSTOMIZATION or dig(owner, "spec", "wait"):
        checked.update(inventory_of(owner))
    found = {other: _read(cluster, other) for other in checked if other.type not in _KINDS and str(other) in message}
    places = {(other.type, other.namespace) for other in checked if other.type in _KINDS}
    if id.type == HELM_RELEASE:
        # A release has no inventory before Flux 2.8, nor after an install that failed.
        places |= {(kind, HelmRelease(owner).release_namespace) for kind in _KINDS}
    for listing in parallel_map(lambda place: _listed(cluster, *place), places, cluster.concurrency):
        found |= {o: own for o, own in listing.items() if o in checked or labelled_owner(own, HELM_RELEASE) == id}
    states = ((other, own, _state(own)) for other, own in sorted(found.items()) if own)
    unready = list(islice(((other, own, state) for other, own, state in states if state), _MOST))
    return [described(other, own, state, cluster) for other, own, state in unready]


def stopped_controllers(cluster: Cluster) -> list[Workload]:
    """A controller that is down leaves every status as it was. It may be installed in any namespace."""
    found: Mapping[ObjectId, Json] = {}
    for namespace in ("", flux_namespace()):
        with contextlib.suppress(ApiError):
            found = cluster.select(WELL_KNOWN[DEPLOYMENT], namespace, "app.kubernetes.io/part-of=flux")
            break
    return [
        described(id, own, _state(own) or "it is scaled to no replicas", cluster)
        for id, own in found.items()
        if dig(own, "spec", "replicas") == 0
        or (dig(own, "status", "observedGeneration") and not dig(own, "status", "readyReplicas"))
    ]


def described(id: ObjectId, manifest: Json, state: str, cluster: Cluster) -> Workload:
    labels = mapping_at(manifest, "spec", "selector", "matchLabels").items()
    others = _listed(cluster, POD, id.namespace).values() if labels else ()
    pods = [pod for pod in others if labels <= mapping_at(pod, "metadata", "labels").items()]
    statuses = (
        s
        for pod in pods
        for key in ("initContainer", "container")
        for s in mappings_at(pod, "status", f"{key}Statuses")
    )
    waits = sorted({text_at(status, "state", "waiting", "reason") for status in statuses} - {"", "PodInitializing"})
    names = {id.name, *(ObjectId.of(pod).name for pod in pods)}

    def concerns(event: Json) -> bool:
        name = text_at(event, "involvedObject", "name")
        # A ReplicaSet that may not create its pods has the only sign of that.
        is_own_set = dig(event, "involvedObject", "kind") == "ReplicaSet" and name.rpartition("-")[0] == id.name
        return is_own_set or (name in names and "fluxcd." not in text_at(event, "involvedObject", "apiVersion"))

    newest: dict[str, Event] = {}
    for event in sorted(map(event_of, filter(concerns, warning_events(cluster, id.namespace))), key=lambda e: e.time):
        newest.pop(event.message, None)
        newest[event.message] = event
    events = tuple(reversed(newest.values()))[:_MOST]
    return Workload(id, f"{state}; {', '.join(waits)}" if waits else state, events)


def warning_events(cluster: Cluster, namespace: str) -> list[Json]:
    with contextlib.suppress(ApiError):
        return events_with(cluster, namespace, "type=Warning")
    return []


def events_with(cluster: Cluster, namespace: str, fields: str) -> list[Json]:
    return cluster.with_fields(_EVENTS, namespace, fields)


def event_of(event: Json) -> Event:
    times = (("series", "lastObservedTime"), ("lastTimestamp",), ("eventTime",), ("metadata", "creationTimestamp"))
    time = next(filter(None, (text_at(event, *path) for path in times)), "")
    subject = "/".join(text_at(event, "involvedObject", key) for key in ("kind", "name"))
    return Event(subject, text_at(event, "reason"), text_at(event, "message"), re.sub(r"\.\d+", "", time))


def _state(manifest: Json) -> str | None:
    """Why an object is not ready, if it is not."""
    kind, status = ObjectId.of(manifest).type, mapping_at(manifest, "status")
    if kind in ROLLING:
        wanted = int(status.get("desiredNumberScheduled") or dig(manifest, "spec", "replicas") or 0)
        ready = int(status.get("numberReady") or status.get("readyReplicas") or 0)
        updated = int(status.get("updatedNumberScheduled") or status.get("updatedReplicas") or 0)
        if ready < wanted:
            return f"{ready} of {wanted} pods are ready"
        is_rolling = updated < wanted or status.get("replicas", 0) > updated or status.get("unavailableReplicas")
        return "its new pods are not ready" if is_rolling else None
    if kind == JOB:
        return (
            None if status.get("succeeded") else f"it has not succeeded, and {status.get('failed', 0)} pods have failed"
        )
    if kind == VOLUME_CLAIM:
        return None if status.get("phase") == "Bound" else "it is not bound"
    return None if is_ready(manifest) else f"it is not Ready ({why_not_ready(manifest) or 'it has no status'})"


def _listed(cluster: Cluster, kind: Kind, namespace: str) -> Mapping[ObjectId, Json]:
    with contextlib.suppress(ApiError):
        resource = WELL_KNOWN.get(kind) or cluster.resource(kind, "v1")
        return cluster.select(resource, namespace) if resource else {}
    return {}


def _read(cluster: Cluster, id: ObjectId) -> Json | None:
    with contextlib.suppress(ApiError):
        return None if id.type == SECRET else cluster.listed_or_get(id)
    return None

"""The deletions that take data with them."""

from collections.abc import Iterator, Set

from kubectl_fluxdiff.adapters.cluster import Cluster, Resource
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.concurrency import parallel_map
from kubectl_fluxdiff.documents import Json, dig
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model.objects import CRD, NAMESPACE, STATEFUL_SET, VOLUME_CLAIM, Kind, ObjectId, defined_kind
from kubectl_fluxdiff.model.problems import counted, listed
from kubectl_fluxdiff.report import Action, Risk

_VOLUME = Kind("", "PersistentVolume")
_AT_STAKE = {
    _VOLUME: "the volume",
    VOLUME_CLAIM: "its volume, unless that has the reclaim policy Retain",
    NAMESPACE: "everything in it",
    CRD: "every resource of its kind",
    STATEFUL_SET: "its pods, and whatever they keep outside their claims",
}
# Kubernetes makes these by itself, and nobody will miss them.
_AUTOMATIC_KINDS = ("Event", "Endpoints", "EndpointSlice", "Lease", "PodMetrics", "LocalSubjectAccessReview", "Binding")
_AUTOMATIC_OBJECTS = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))


def with_data_loss(outcome: Outcome, cluster: Cluster | None, reported: Set[ObjectId]) -> Outcome:
    """`reported` are the objects that have an entry of their own."""
    if outcome.id.type not in _AT_STAKE:
        return outcome
    if outcome.action in (Action.DELETED, Action.REPLACED):
        fate = "it is deleted" if outcome.action is Action.DELETED else "it is deleted and created again"
    elif outcome.is_lost:
        fate = "it is deleted and cannot be created again"
    elif outcome.may_be_recreated:
        fate = "its move may delete it first"
    else:
        return outcome
    reason = f"{fate}, along with {_at_stake(outcome)}"
    if cluster and outcome.id.type in (NAMESPACE, CRD):
        reason += "".join(_contents(outcome, cluster, reported))
    return outcome.marked(Risk.DATA_LOSS, reason)


def _at_stake(outcome: Outcome) -> str:
    spec = dig(outcome.current, "spec")
    if outcome.id.type == STATEFUL_SET and dig(spec, "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete":
        return "its pods and their claims"
    if outcome.id.type == _VOLUME and dig(spec, "persistentVolumeReclaimPolicy") != "Delete":
        return "the cluster's link to its storage, which itself is retained"
    return _AT_STAKE[outcome.id.type]


def _contents(outcome: Outcome, cluster: Cluster, reported: Set[ObjectId]) -> Iterator[str]:
    if outcome.id.type == NAMESPACE:
        served = {resource.kind: resource for resource in reversed(cluster.resources()[0])}
        resources = [r for r in served.values() if r.namespaced and r.kind.name not in _AUTOMATIC_KINDS]
    else:
        resources = list(filter(None, [cluster.resource(defined_kind(outcome.current))]))
    namespace = outcome.id.name if outcome.id.type == NAMESPACE else ""

    def worth_naming(resource: Resource) -> list[ObjectId] | None:
        try:
            found = cluster.select(resource, namespace).items()
        except ApiError as error:
            return [] if error.status == 405 else None
        return [id for id, live in found if id not in reported and not (namespace and _is_derived(id, live))]

    listings = parallel_map(worth_naming, resources, cluster.concurrency)
    ids = sorted((id for ids in listings for id in ids or ()), key=lambda id: (id.type not in _AT_STAKE, id))
    if ids:
        names = (id.kubectl_name if namespace else id.key for id in ids)
        yield f", including {counted(len(ids), 'object')} not listed here: {listed(names, 10)}"
    if unread := listings.count(None):
        yield f" ({counted(unread, 'kind')} could not be listed)"


def _is_derived(id: ObjectId, live: Json) -> bool:
    owned = dig(live, "metadata", "ownerReferences") and id.type not in _AT_STAKE
    return bool(owned) or (id.kind, id.name) in _AUTOMATIC_OBJECTS

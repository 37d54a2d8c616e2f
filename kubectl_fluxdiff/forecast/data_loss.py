"""The deletions that take data with them."""

import contextlib
from collections.abc import Iterator, Set
from dataclasses import replace

from kubectl_fluxdiff.adapters.cluster import Cluster, Resource
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Snapshot
from kubectl_fluxdiff.engine.state import State
from kubectl_fluxdiff.model.objects import (
    CRD,
    FLUX_INSTANCE,
    NAMESPACE,
    STATEFUL_SET,
    VOLUME_CLAIM,
    Kind,
    ObjectId,
    defined_kind,
)
from kubectl_fluxdiff.model.problems import counted, listed
from kubectl_fluxdiff.model.report import Action, Risk
from kubectl_fluxdiff.sanitizer.twins import shown_id
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import Json, dig, mappings_at, text_at
from kubectl_fluxdiff.support.errors import ApiError

_VOLUME = Kind("", "PersistentVolume")
_AT_STAKE = {
    _VOLUME: "the volume",
    VOLUME_CLAIM: "its volume, unless that has the reclaim policy Retain",
    NAMESPACE: "everything in it",
    CRD: "every resource of its kind",
    STATEFUL_SET: "its pods, and whatever they keep outside their claims",
    FLUX_INSTANCE: "Flux's controllers and CRDs, and so every Flux object in the cluster",
}
# The kinds of well-known database and storage operators whose deletion removes data, by group.
_HOLDS_DATA = {
    "acid.zalan.do": "postgresql",
    "apps.foundationdb.org": "FoundationDBCluster",
    "cassandra.datastax.com": "CassandraDatacenter",
    "ceph.rook.io": "CephCluster CephBlockPool CephFilesystem CephObjectStore",
    "clickhouse.altinity.com": "ClickHouseInstallation",
    "couchbase.com": "CouchbaseCluster CouchbaseBucket",
    "crdb.cockroachlabs.com": "CrdbCluster",
    "dragonflydb.io": "Dragonfly",
    "elasticsearch.k8s.elastic.co": "Elasticsearch",
    "k8s.mariadb.com": "MariaDB Database",
    "k8ssandra.io": "K8ssandraCluster",
    "kafka.strimzi.io": "Kafka KafkaNodePool KafkaTopic",
    "longhorn.io": "Volume",
    "minio.min.io": "Tenant",
    "moco.cybozu.com": "MySQLCluster",
    "mongodbcommunity.mongodb.com": "MongoDBCommunity",
    "mysql.oracle.com": "InnoDBCluster",
    "objectbucket.io": "ObjectBucketClaim",
    "opensearch.opster.io": "OpenSearchCluster",
    "pgv2.percona.com": "PerconaPGCluster",
    "pingcap.com": "TidbCluster",
    "postgres-operator.crunchydata.com": "PostgresCluster",
    "postgresql.cnpg.io": "Cluster",
    "psmdb.percona.com": "PerconaServerMongoDB",
    "pxc.percona.com": "PerconaXtraDBCluster",
    "rabbitmq.com": "RabbitmqCluster Queue Vhost",
    "redis.redis.opstreelabs.in": "Redis RedisCluster RedisReplication",
    "scylla.scylladb.com": "ScyllaCluster",
    "snapshot.storage.k8s.io": "VolumeSnapshot VolumeSnapshotContent",
    "stackgres.io": "SGCluster",
}
_AT_STAKE |= {
    Kind(group, name): "the data that its operator keeps for it"
    for group, names in _HOLDS_DATA.items()
    for name in names.split()
}
# Kubernetes makes these by itself, and nobody will miss them.
_AUTOMATIC_KINDS = ("Event", "Endpoints", "EndpointSlice", "Lease", "PodMetrics", "LocalSubjectAccessReview", "Binding")
_AUTOMATIC_OBJECTS = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))


def with_data_loss(outcome: Outcome, cluster: Cluster | None, reported: Set[ObjectId]) -> Outcome:
    """`reported` are the objects that have an entry of their own."""
    if outcome.action in (Action.DELETED, Action.REPLACED):
        fate = "it is deleted" if outcome.action is Action.DELETED else "it is deleted and created again"
    elif outcome.is_lost:
        fate = "it is deleted and cannot be created again"
    elif outcome.may_be_recreated:
        fate = "its move may delete it first"
    else:
        return outcome
    if cluster and (claims := _owned_claims(outcome, cluster)):
        return outcome.marked(Risk.DATA_LOSS, f"{fate}, along with the claims that it owns: {listed(claims)}")
    if outcome.id.type not in _AT_STAKE:
        return outcome
    reason = f"{fate}, along with {_at_stake(outcome)}"
    if cluster and outcome.id.type in (NAMESPACE, CRD):
        reason += "".join(_contents(outcome, cluster, reported))
    return outcome.marked(Risk.DATA_LOSS, reason)


def with_loss_below(outcome: Outcome, merge: Snapshot, before: State) -> Outcome:
    """An owner that is deleted on its way to another parent deletes its own objects, and they theirs."""
    pending, lost = [outcome.id] if outcome.may_be_recreated else [], []
    for id in pending:
        if (owner := merge.evaluations.get(id)) and owner.before:
            deleted = replace(owner, removed=True, orphans=before.reason_to_orphan(owner.before))
            for own, rendered in owner.placed.items():
                is_deleted = own in owner.applied.inventory and not deleted.reason_to_keep(rendered.content)
                pending += [own] if is_deleted and own in merge.evaluations and own not in pending else []
                lost += [str(shown_id(rendered))] if is_deleted and own.type in _AT_STAKE else []
    reason = f"its move may delete it first, along with {listed(lost)}"
    return outcome.marked(Risk.DATA_LOSS, reason) if lost else outcome


def _at_stake(outcome: Outcome) -> str:
    spec = dig(outcome.current, "spec")
    if outcome.id.type == STATEFUL_SET and dig(spec, "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete":
        return "its pods and their claims"
    if outcome.id.type == _VOLUME and dig(spec, "persistentVolumeReclaimPolicy") != "Delete":
        return "the cluster's link to its storage, which itself is retained"
    return _AT_STAKE[outcome.id.type]


def _owned_claims(outcome: Outcome, cluster: Cluster) -> list[str]:
    """The claims that the garbage collector deletes with an object, since their ownerReferences lead up to it."""
    uid, resource = text_at(outcome.current, "metadata", "uid"), cluster.resource(VOLUME_CLAIM, "v1")

    def is_owned(manifest: Json, namespace: str, seen: frozenset[str]) -> bool:
        for reference in mappings_at(manifest, "metadata", "ownerReferences"):
            own = text_at(reference, "uid")
            if own == uid:
                return True
            group, _, version = text_at(reference, "apiVersion").rpartition("/")
            id = ObjectId(group, text_at(reference, "kind"), namespace, text_at(reference, "name"))
            with contextlib.suppress(ApiError):
                if own not in seen and is_owned(cluster.get(id, version) or {}, namespace, seen | {own}):
                    return True
        return False

    with contextlib.suppress(ApiError):
        claims = cluster.select(resource, outcome.id.namespace) if resource and uid else {}
        return [id.key for id, claim in claims.items() if is_owned(claim, id.namespace, frozenset())]
    return []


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

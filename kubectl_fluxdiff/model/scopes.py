"""Kinds that have no namespace, for when there is neither a cluster nor a CRD to ask."""

from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.objects import CRD, Kind

# client-go's scheme lacks the first two, although every cluster serves them. The rest are common custom kinds.
_CLUSTER_SCOPED = frozenset(
    [
        CRD,
        Kind("apiregistration.k8s.io", "APIService"),
        Kind("cert-manager.io", "ClusterIssuer"),
        Kind("external-secrets.io", "ClusterExternalSecret"),
        Kind("external-secrets.io", "ClusterSecretStore"),
        Kind("gateway.networking.k8s.io", "GatewayClass"),
        Kind("kyverno.io", "ClusterPolicy"),
        Kind("nvidia.com", "ClusterPolicy"),
        Kind("snapshot.storage.k8s.io", "VolumeSnapshotClass"),
    ]
)


def is_cluster_scoped(kind: Kind) -> bool:
    return kind in _CLUSTER_SCOPED or any(not version.namespaced for version in builtin_versions(kind))

"""Kinds that have no namespace, for when there is neither a cluster nor a CRD to ask."""

from kubectl_fluxdiff.model.objects import Kind

_CLUSTER_SCOPED = frozenset(
    [
        "APIService",
        "CSIDriver",
        "ClusterExternalSecret",
        "ClusterIssuer",
        "ClusterPolicy",
        "ClusterRole",
        "ClusterRoleBinding",
        "ClusterSecretStore",
        "CustomResourceDefinition",
        "FlowSchema",
        "GatewayClass",
        "IngressClass",
        "MutatingWebhookConfiguration",
        "Namespace",
        "Node",
        "PersistentVolume",
        "PriorityClass",
        "PriorityLevelConfiguration",
        "RuntimeClass",
        "StorageClass",
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
        "ValidatingWebhookConfiguration",
        "VolumeSnapshotClass",
    ]
)


def is_cluster_scoped(kind: Kind) -> bool:
    return kind.name in _CLUSTER_SCOPED

"""Flux applies in stages, and dry-runs a whole stage before it applies any of it (fluxcd/pkg ssa ApplyAllStaged)."""

import sys
from enum import IntEnum

from kubectl_fluxdiff.model.objects import CRD, NAMESPACE, Kind, ObjectId

_CLUSTER_ROLE = Kind("rbac.authorization.k8s.io", "ClusterRole")
_ROLE = Kind("rbac.authorization.k8s.io", "Role")
_FIRST = (
    *("CustomResourceDefinition", "Namespace", "ClusterRole", "ClusterClass", "RuntimeClass", "PriorityClass"),
    *("StorageClass", "VolumeSnapshotClass", "IngressClass", "GatewayClass", "ClusterRoleBinding", "ResourceQuota"),
    *("ServiceAccount", "Role", "RoleBinding", "ConfigMap", "Secret", "Service", "LimitRange", "Deployment"),
    *("StatefulSet", "CronJob", "PodDisruptionBudget"),
)
_LAST = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
_ORDER = {kind: rank for rank, kind in (*enumerate(_FIRST, -len(_FIRST)), *enumerate(_LAST, 1))}


class Stage(IntEnum):
    DEFINITIONS = 1
    CLASSES = 2
    CUSTOM = 3
    """Flux Operator applies Roles in this one, and kustomize-controller the kinds of --custom-apply-stage-kinds."""
    RESOURCES = 4
    PRUNING = sys.maxsize


def stage_of(kind: Kind) -> Stage:
    if kind in (CRD, NAMESPACE, _CLUSTER_ROLE):
        return Stage.DEFINITIONS
    return Stage.CLASSES if kind.name.endswith("Class") else Stage.RESOURCES


def operator_stage(kind: Kind, step: int) -> int:
    """Flux Operator goes through all the stages for each step of a ResourceSet in turn."""
    return step * Stage.RESOURCES + (Stage.CUSTOM if kind == _ROLE else stage_of(kind))


def apply_order(id: ObjectId) -> tuple[int, ObjectId]:
    """Return the key by which Flux sorts the objects within a stage."""
    return _ORDER.get(id.kind, 0), id

"""Flux applies in stages, and dry-runs a whole stage before it applies any of it (fluxcd/pkg ssa ApplyAllStaged)."""

from enum import IntEnum

from kubectl_fluxdiff.model.objects import CRD, NAMESPACE, Kind

_CLUSTER_ROLE = Kind("rbac.authorization.k8s.io", "ClusterRole")


class Stage(IntEnum):
    DEFINITIONS = 1
    CLASSES = 2
    RESOURCES = 3
    PRUNING = 4


def stage_of(kind: Kind) -> Stage:
    if kind in (CRD, NAMESPACE, _CLUSTER_ROLE):
        return Stage.DEFINITIONS
    return Stage.CLASSES if kind.name.endswith("Class") else Stage.RESOURCES

"""The built-in kinds that run pods."""

from collections.abc import Iterator

from kubectl_fluxdiff.documents import FieldPath, Json, list_at, mapping_at
from kubectl_fluxdiff.model.objects import DEPLOYMENT, STATEFUL_SET, Kind

ROLLING = (DEPLOYMENT, STATEFUL_SET, Kind("apps", "DaemonSet"))
"""These replace their pods when the template changes."""
POD, JOB, CRON_JOB = Kind("", "Pod"), Kind("batch", "Job"), Kind("batch", "CronJob")
_POD_SPECS: dict[Kind, FieldPath] = {
    **dict.fromkeys((*ROLLING, Kind("apps", "ReplicaSet"), JOB), ("spec", "template", "spec")),
    CRON_JOB: ("spec", "jobTemplate", "spec", "template", "spec"),
    POD: ("spec",),
}


def pod_spec_path(kind: Kind) -> FieldPath:
    """Empty for a kind that has no pods."""
    return _POD_SPECS.get(kind, ())


def containers_of(manifest: Json | None, pod: FieldPath) -> Iterator[tuple[FieldPath, Json]]:
    for field in ("initContainers", "containers"):
        for index, container in enumerate(list_at(manifest, *pod, field)):
            yield (*pod, field, index), mapping_at(container)

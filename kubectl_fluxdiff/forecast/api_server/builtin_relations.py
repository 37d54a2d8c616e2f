"""The commonest refusals of built-in kinds that no table of single fields can state.

Only a real server knows all such rules. tests/cluster/test_schemas.py puts each of these to one.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from kubectl_fluxdiff.forecast.api_server.cron import unmet_by_schedule
from kubectl_fluxdiff.forecast.api_server.refusal import Refusal, has_variable, must, required
from kubectl_fluxdiff.model.objects import DEPLOYMENT, ObjectId
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, list_at, mapping_at, text_at

_RBAC = "rbac.authorization.k8s.io"


def keeps_rolling_update(old: Json, new: Json) -> bool:
    """Whether a Deployment turns to Recreate while the server holds a `rollingUpdate` that it filled in itself.

    Server-side apply removes only what the manager had set, and Recreate forbids the field.
    """
    before, after = (mapping_at(side, "spec", "strategy") for side in (old, new))
    if ObjectId.of(new).type != DEPLOYMENT or after.get("type") != "Recreate":
        return False
    return before.get("type") in (None, "", "RollingUpdate") and before.get("rollingUpdate") is None


def _schedule(spec: Json, path: FieldPath) -> Iterator[Refusal]:
    if (schedule := _known(spec, "schedule")) and (expectation := unmet_by_schedule(schedule)):
        yield must((*path, "schedule"), expectation)


def _strategy(strategy: Json, path: FieldPath) -> Iterator[Refusal]:
    if strategy.get("type") == "Recreate" and isinstance(strategy.get("rollingUpdate"), dict):
        yield must((*path, "rollingUpdate"), "be left out where the type is Recreate")


def _mounts(pod: Json, path: FieldPath, claims: list[Json]) -> Iterator[Refusal]:
    names = [_known(volume, "name") for volume in list_at(pod, "volumes")]
    names += (_known(claim, "metadata", "name") for claim in claims)
    if not (all(names) and isinstance(pod.get("volumes") or [], list)) or any(map(has_variable, pod)):
        return
    for group in ("initContainers", "containers"):
        for index, container in enumerate(list_at(pod, group)):
            for number, mount in enumerate(list_at(container, "volumeMounts")):
                if _known(mount, "name") not in ("", *names):
                    place = (*path, group, index, "volumeMounts", number, "name")
                    yield replace(must(place, "name one of the pod's volumes"), missing=True)


def _template(spec: Json, path: FieldPath) -> Iterator[Refusal]:
    if isinstance(claims := spec.get("volumeClaimTemplates") or [], list):
        yield from _mounts(mapping_at(spec, "template", "spec"), (*path, "template", "spec"), claims)


def _binding(binding: Json, path: FieldPath) -> Iterator[Refusal]:
    is_for_cluster = binding.get("kind") == "ClusterRoleBinding"
    if _known(binding, "roleRef", "apiGroup") not in ("", _RBAC):
        yield must((*path, "roleRef", "apiGroup"), f"be {_RBAC}")
    if is_for_cluster and text_at(binding, "roleRef", "kind") == "Role":
        yield must((*path, "roleRef", "kind"), "be ClusterRole in a ClusterRoleBinding")
    for index, subject in enumerate(list_at(binding, "subjects")):
        if text_at(subject, "kind") == "ServiceAccount" and not any(map(has_variable, subject)):
            if _known(subject, "apiGroup"):
                yield must((*path, "subjects", index, "apiGroup"), "be left out for a ServiceAccount")
            if is_for_cluster and subject.get("namespace") in (None, ""):
                yield required((*path, "subjects", index, "namespace"))


def _known(value: object, *path: str) -> str:
    text = dig(value, *path)
    return text if isinstance(text, str) and not has_variable(text) else ""


RELATIONS: dict[str, Callable[[Json, FieldPath], Iterator[Refusal]]] = {
    **{f"apps/v1.{kind}Spec": _template for kind in ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")},
    "apps/v1.DeploymentStrategy": _strategy,
    "batch/v1.CronJobSpec": _schedule,
    "batch/v1.JobSpec": _template,
    "core/v1.Pod": lambda pod, path: _mounts(mapping_at(pod, "spec"), (*path, "spec"), []),
    "rbac/v1.ClusterRoleBinding": _binding,
    "rbac/v1.RoleBinding": _binding,
}
"""The keys are Go structs."""

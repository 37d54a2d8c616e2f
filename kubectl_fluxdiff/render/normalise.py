"""An object as the controller sends it (fluxcd/pkg ssa/normalize). Built-in kinds pass through their Go types there."""

from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.adapters.builtin_types import undeclared_fields
from kubectl_fluxdiff.documents import (
    FieldPath,
    Json,
    clone,
    dig,
    dotted,
    from_base64,
    mapping_at,
    mappings_at,
    to_base64,
)
from kubectl_fluxdiff.model.objects import CRD, SECRET, ObjectId
from kubectl_fluxdiff.model.rendering import Unknown

_TYPED_GROUPS = {"", "apps", "autoscaling", "batch", "policy"} | {
    f"{name}.k8s.io"
    for name in [
        "admissionregistration",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    ]
}
_UNTYPED_KINDS = ("Role", "ClusterRole")
_POD_TEMPLATES: dict[str, FieldPath] = {
    **dict.fromkeys(("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"), ("spec", "template")),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
    "Pod": (),
}
_EMPTY_STRUCTS: dict[str, tuple[FieldPath, ...]] = {
    "Namespace": (("spec",),),
    "Deployment": (("spec", "strategy"),),
    "StatefulSet": (("spec", "updateStrategy"),),
    "DaemonSet": (("spec", "updateStrategy"),),
    "CronJob": (("spec", "jobTemplate", "metadata"),),
    "PersistentVolumeClaim": (("spec", "resources"),),
}
ADDED_STRUCTS = frozenset({"metadata", "spec", "strategy", "updateStrategy", "resources"})
# Optional fields that are not pointers in Go, so that their zero value is the same as their absence.
_ZERO_IS_ABSENT = frozenset(
    [
        "hostPID",
        "hostIPC",
        "hostNetwork",
        "stdin",
        "stdinOnce",
        "tty",
        "paused",
        "publishNotReadyAddresses",
        "globalDefault",
        "minReadySeconds",
        "initialDelaySeconds",
        "timeoutSeconds",
        "periodSeconds",
        "successThreshold",
        "failureThreshold",
        "hostPort",
        "nodePort",
        "value",
        "subPath",
        "workingDir",
        "clusterIP",
        "loadBalancerIP",
        "serviceAccountName",
        "priorityClassName",
        "imagePullPolicy",
        "host",
        "args",
        "command",
        "env",
        "envFrom",
        "ports",
        "volumes",
        "volumeMounts",
        "initContainers",
        "imagePullSecrets",
        "tolerations",
        "nodeSelector",
        "topologySpreadConstraints",
        "labels",
        "annotations",
        "finalizers",
        "data",
        "stringData",
        "binaryData",
        "secrets",
    ]
)
_TEXT_MAPS = frozenset(
    [
        "labels",
        "annotations",
        "data",
        "stringData",
        "binaryData",
        "matchLabels",
        "nodeSelector",
        "parameters",
        "volumeAttributes",
    ]
)


def is_typed(id: ObjectId) -> bool:
    return id.group in _TYPED_GROUPS and id.kind not in _UNTYPED_KINDS


def normalise(manifest: Json) -> Json:
    """Unknown fields stay: finding them is slow, so `drop_undeclared` is for where there is a doubt."""
    id = ObjectId.of(manifest)
    result: Json = _without_zero_values(manifest, "") if is_typed(id) else clone(manifest)
    if is_typed(id):
        _add_defaults(result, id)
    if id.type == SECRET:
        _fold_string_data(result)
    if id.type == CRD:
        _drop_unusable_ca_bundle(result)
    result.pop("status", None)
    result["metadata"].pop("creationTimestamp", None)
    return result


def drop_undeclared(manifest: Json) -> tuple[str, ...]:
    """Remove what Flux's Go types would drop, and warn of each."""
    paths = undeclared_fields(manifest) if is_typed(ObjectId.of(manifest)) else []
    for path in paths:
        del dig(manifest, *path[:-1])[path[-1]]
    return tuple(f"Flux drops the unknown field {dotted(path)}; is it a typo?" for path in paths if path != ("sops",))


def _without_zero_values(value: Any, key: str) -> Any:
    if isinstance(value, list):
        return [_without_zero_values(item, key) for item in value]
    if not isinstance(value, dict):
        return value
    if key in _TEXT_MAPS:
        return {name: "" if child is None else child for name, child in value.items()}
    if key == "selector" and not {"matchLabels", "matchExpressions"} & value.keys():
        return dict(value)
    return {
        name: _without_zero_values(child, name) for name, child in value.items() if not _is_absent(key, name, child)
    }


def _is_absent(parent: str, name: str, value: Any) -> bool:
    if value is None or isinstance(value, Unknown):
        return value is None
    if name == "value":
        return value == "" and parent in ("env", "tolerations")
    if name == "timeoutSeconds":
        return value == 0 and parent.endswith("Probe")
    if name == "readOnly":
        return value is False and parent in ("volumeMounts", "persistentVolumeClaim")
    return not value and name in _ZERO_IS_ABSENT


def _add_defaults(manifest: Json, id: ObjectId) -> None:
    for *parents, name in _EMPTY_STRUCTS.get(id.kind, ()):
        if isinstance(parent := dig(manifest, *parents), dict):
            parent.setdefault(name, {})
    ports = mappings_at(manifest, "spec", "ports") if id.kind == "Service" else []
    for port in ports:
        # Go sends 0, which the server turns into this.
        port.setdefault("targetPort", port.get("port", 0))
    if id.kind in _POD_TEMPLATES:
        mapping_at(manifest, *_POD_TEMPLATES[id.kind]).setdefault("metadata", {})
        pod = mapping_at(manifest, *_POD_TEMPLATES[id.kind], "spec")
        for container in (*mappings_at(pod, "containers"), *mappings_at(pod, "initContainers")):
            container.setdefault("resources", {})
        ports = [port for container in mappings_at(pod, "containers") for port in mappings_at(container, "ports")]
    for port in ports:
        port["protocol"] = port.get("protocol") or "TCP"


def _fold_string_data(secret: Json) -> None:
    texts, data = secret.get("stringData", {}), secret.get("data", {})
    if not (isinstance(texts, dict) and isinstance(data, dict)):
        return
    if not all(isinstance(value, str | Unknown) for value in texts.values()):
        return  # The server will say what is wrong.
    unwrapped = {key: value if (text := from_base64(value)) is None else to_base64(text) for key, value in data.items()}
    encoded = {k: replace(v, in_base64=True) if isinstance(v, Unknown) else to_base64(v) for k, v in texts.items()}
    secret.pop("stringData", None)
    if unwrapped or encoded:
        secret["data"] = unwrapped | encoded


def _drop_unusable_ca_bundle(crd: Json) -> None:
    client = mapping_at(crd, "spec", "conversion", "webhook", "clientConfig")
    if "BEGIN CERTIFICATE" not in (from_base64(client.get("caBundle")) or ""):
        client.pop("caBundle", None)

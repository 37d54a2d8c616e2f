"""An object of a built-in kind as the API server keeps it, as far as its immutable fields need that."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

from kubectl_fluxdiff.compare.normalise import normalise
from kubectl_fluxdiff.gocompat.scalars import SCALARS
from kubectl_fluxdiff.model.builtin_kinds import builtin_kind, fields_of
from kubectl_fluxdiff.model.round_trip import round_trip
from kubectl_fluxdiff.support.documents import Json, clone, dig, mapping_at, mappings_at, without
from kubectl_fluxdiff.support.unknown import Unknown

_SUFFIXES = {
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
    # The space holds the place of the power 0, which has no suffix.
    **{letter: Decimal(1000) ** power for power, letter in enumerate("num kMGTPE", -3)},
}
_FILE_MODE = {"defaultMode": 0o644}
_CONTAINER = {"terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
_DISK = {"fsType": "ext4", "cachingMode": "ReadWrite", "kind": "Shared", "readOnly": False}
_RBD = {"pool": "rbd", "user": "admin", "keyring": "/etc/ceph/keyring"}
_SCALE_IO = {"storageMode": "ThinProvisioned", "fsType": "xfs"}
_DEFAULTS: dict[str, Json] = {
    "apps/v1.StatefulSetSpec": {"podManagementPolicy": "OrderedReady"},
    "batch/v1.JobSpec": {"completionMode": "NonIndexed"},
    "batch/v1.PodFailurePolicyOnPodConditionsPattern": {"status": "True"},
    "core/v1.AzureDiskVolumeSource": _DISK,
    "core/v1.ConfigMapVolumeSource": _FILE_MODE,
    "core/v1.Container": _CONTAINER,
    "core/v1.ContainerPort": {"protocol": "TCP"},
    "core/v1.DownwardAPIVolumeSource": _FILE_MODE,
    "core/v1.FileKeySelector": {"optional": False},
    "core/v1.GRPCAction": {"service": ""},
    "core/v1.HTTPGetAction": {"path": "/", "scheme": "HTTP"},
    "core/v1.HostPathVolumeSource": {"type": ""},
    "core/v1.ISCSIPersistentVolumeSource": {"iscsiInterface": "default"},
    "core/v1.ISCSIVolumeSource": {"iscsiInterface": "default"},
    "core/v1.ObjectFieldSelector": {"apiVersion": "v1"},
    "core/v1.PersistentVolumeClaimSpec": {"volumeMode": "Filesystem"},
    "core/v1.PersistentVolumeSpec": {"volumeMode": "Filesystem"},
    "core/v1.PodSpec": {
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "schedulerName": "default-scheduler",
        "securityContext": {},
        "terminationGracePeriodSeconds": 30,
    },
    "core/v1.Probe": {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3},
    "core/v1.ProjectedVolumeSource": _FILE_MODE,
    "core/v1.RBDPersistentVolumeSource": _RBD,
    "core/v1.RBDVolumeSource": _RBD,
    "core/v1.ScaleIOPersistentVolumeSource": _SCALE_IO,
    "core/v1.ScaleIOVolumeSource": _SCALE_IO,
    "core/v1.Secret": {"type": "Opaque"},
    "core/v1.SecretVolumeSource": _FILE_MODE,
    "core/v1.ServiceAccountTokenProjection": {"expirationSeconds": 3600},
    "core/v1.ServiceSpec": {"type": "ClusterIP"},
    "rbac/v1.RoleRef": {"apiGroup": "rbac.authorization.k8s.io"},
    "resource/v1.DeviceToleration": {"operator": "Equal"},
    "scheduling/v1.PriorityClass": {"preemptionPolicy": "PreemptLowerPriority"},
    "storage/v1.CSIDriverSpec": {"attachRequired": True, "volumeLifecycleModes": ["Persistent"]},
    "storage/v1.StorageClass": {"reclaimPolicy": "Delete", "volumeBindingMode": "Immediate"},
}


def as_stored(manifest: Json) -> Json | None:
    """Fill in the server's defaults. Return None if the kind has no Go type, or a value does not fit its field."""
    kind, typed = builtin_kind(manifest), round_trip(manifest | {"metadata": {}}).result
    if kind is None or typed is None:
        return None
    stored: Json = _defaulted(normalise(typed), kind.struct)
    return stored


def _defaulted(value: Any, type: str) -> Any:
    type = type.removeprefix("*")
    if value is None and type == "bytes":
        return ""
    if type == "quantity" and isinstance(value, str):
        return _amount(value)
    if type in SCALARS or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_defaulted(item, type[2:]) for item in value]
    if type.startswith("{}"):
        return {key: _defaulted(item, type[2:]) for key, item in value.items()}
    fields = fields_of(type)
    # Only a pointer can tell a zero value from one that was not set.
    given = {
        name: _defaulted(child, fields[name].type)
        for name, child in value.items()
        if child or (child is not None and (fields[name].type.startswith("*") or child == {}))
    }
    struct = clone(_DEFAULTS.get(type, {})) | given
    if complete := _COMPUTED.get(type):
        complete(struct)
    return struct


def _amount(quantity: str) -> Decimal | str:
    """The server compares quantities by their amounts, so that 1Ki equals 1024."""
    number = quantity.rstrip("numkKMGTPEi")
    try:
        return Decimal(number) * _SUFFIXES.get(quantity[len(number) :], 1)
    except ArithmeticError:
        return quantity


def _pull_policy(image: Any) -> Any:
    if not isinstance(image, str):
        return image
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return "Always" if tag == "latest" or not (tag or digest) else "IfNotPresent"


def _container(container: Json) -> None:
    container.setdefault("imagePullPolicy", _pull_policy(container.get("image")))


def _image_volume(source: Json) -> None:
    source.setdefault("pullPolicy", _pull_policy(source.get("reference")))


def _volume(volume: Json) -> None:
    if not without(volume, "name"):
        volume["emptyDir"] = {}


def _pod_spec(spec: Json) -> None:
    if alias := spec.pop("serviceAccount", None):
        spec.setdefault("serviceAccountName", alias)


def _pod(pod: Json) -> None:
    """A pod gets these defaults, and a pod template does not."""
    spec = mapping_at(pod, "spec")
    spec.setdefault("enableServiceLinks", True)
    spec.setdefault("serviceAccountName", "default")
    for container in (*mappings_at(spec, "containers"), *mappings_at(spec, "initContainers")):
        resources = mapping_at(container, "resources")
        if (limits := resources.get("limits")) and isinstance(requests := resources.get("requests", {}), dict):
            resources["requests"] = limits if isinstance(limits, Unknown) else limits | requests
        if spec.get("hostNetwork"):
            for port in mappings_at(container, "ports"):
                port.setdefault("hostPort", port.get("containerPort"))


def _job_spec(spec: Json) -> None:
    if "parallelism" not in spec:
        spec.setdefault("completions", 1)


def _claim_template(claim: Json) -> None:
    """The server does not keep these in a StatefulSet's templates as they were written."""
    for name in ("apiVersion", "kind", "status"):
        claim.pop(name, None)


def _device_request(request: Json) -> None:
    if request.setdefault("allocationMode", "ExactCount") != "All":
        request.setdefault("count", 1)


def _first_of_list(one: str, many: str) -> Callable[[Json], None]:
    def complete(spec: Json) -> None:
        first = spec[many] if isinstance(spec.get(many), Unknown) else dig(spec, many, 0)
        if first:
            spec.setdefault(one, first)

    return complete


_COMPUTED: dict[str, Callable[[Json], None]] = {
    "batch/v1.JobSpec": _job_spec,
    "core/v1.Container": _container,
    "core/v1.ImageVolumeSource": _image_volume,
    "core/v1.NodeSpec": _first_of_list("podCIDR", "podCIDRs"),
    "core/v1.PersistentVolumeClaim": _claim_template,
    "core/v1.Pod": _pod,
    "core/v1.PodSpec": _pod_spec,
    "core/v1.ServiceSpec": _first_of_list("clusterIP", "clusterIPs"),
    "core/v1.Volume": _volume,
    "resource/v1.DeviceSubRequest": _device_request,
    "resource/v1.ExactDeviceRequest": _device_request,
}

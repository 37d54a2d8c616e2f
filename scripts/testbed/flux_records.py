"""What Flux's controllers leave in a cluster, for a cluster that runs none.

This is independent of the product on purpose: the tests compare the two.
"""

import base64
import copy
import hashlib
from collections.abc import Iterable
from typing import Any

Object = dict[str, Any]

FIELD_MANAGER = "kustomize-controller"
GROUP = "kustomize.toolkit.fluxcd.io"
OPERATOR_GROUP = "fluxcd.controlplane.io"
OWNER_NAME = f"{GROUP}/name"
OWNER_NAMESPACE = f"{GROUP}/namespace"
TIMESTAMP = "2026-01-01T00:00:00Z"

# Go serialises a struct that is not behind a pointer even when it is empty.
EMPTY_STRUCTS = {
    ("v1", "Namespace"): ["spec"],
    ("v1", "PersistentVolumeClaim"): ["spec.resources"],
    ("apps/v1", "Deployment"): ["spec.strategy"],
    ("apps/v1", "DaemonSet"): ["spec.updateStrategy"],
    ("apps/v1", "StatefulSet"): ["spec.updateStrategy"],
    ("batch/v1", "CronJob"): ["spec.jobTemplate.metadata"],
}
POD_TEMPLATES = {
    ("apps/v1", "Deployment"): "spec.template",
    ("apps/v1", "DaemonSet"): "spec.template",
    ("apps/v1", "ReplicaSet"): "spec.template",
    ("apps/v1", "StatefulSet"): "spec.template",
    ("batch/v1", "Job"): "spec.template",
    ("batch/v1", "CronJob"): "spec.jobTemplate.spec.template",
}


def as_applied(manifest: Object, kustomization: Object) -> Object:
    """`manifest` as the controller of a Kustomization or a ResourceSet sends it: labelled, and normalised."""
    obj, owner = normalised(manifest), kustomization["metadata"]
    prefix = f"resourceset.{OPERATOR_GROUP}" if kustomization["kind"] == "ResourceSet" else GROUP
    _ensure(obj, "metadata.labels").update({f"{prefix}/{key}": owner[key] for key in ("name", "namespace")})
    return obj


def manager_of(owner: Object) -> str:
    return "flux-operator" if owner["kind"] == "ResourceSet" else FIELD_MANAGER


def normalised(manifest: Object) -> Object:
    obj = copy.deepcopy(manifest)
    kind = (obj["apiVersion"], obj["kind"])
    for path in EMPTY_STRUCTS.get(kind, []):
        _ensure(obj, path)
    if kind == ("apps/v1", "StatefulSet"):
        obj["spec"].setdefault("serviceName", "")
    if kind in POD_TEMPLATES:
        _normalise_pod(_ensure(obj, POD_TEMPLATES[kind]))
    elif kind == ("v1", "Pod"):
        _normalise_pod(obj)
    elif kind == ("v1", "Service"):
        for port in _ensure(obj, "spec").get("ports") or []:
            port.setdefault("protocol", "TCP")
            port.setdefault("targetPort", 0)
    elif obj["kind"].endswith("WebhookConfiguration"):
        for client in (webhook["clientConfig"] for webhook in obj.get("webhooks", [])):
            if client.get("caBundle") == "":
                del client["caBundle"]
    elif kind == ("storage.k8s.io/v1", "StorageClass") and obj.get("parameters") == {}:
        del obj["parameters"]
    elif kind == ("v1", "Secret"):
        for key, text in obj.pop("stringData", {}).items():
            _ensure(obj, "data")[key] = base64.b64encode(text.encode()).decode()
    return obj


def is_left_alone(obj: Object) -> bool:
    """Such an object is listed in the inventory, but never sent."""
    markers = {**obj["metadata"].get("labels", {}), **obj["metadata"].get("annotations", {})}
    return markers.get(f"{GROUP}/reconcile", "").lower() == "disabled" or markers.get(f"{GROUP}/ssa") == "Ignore"


def has_owner(obj: Object) -> bool:
    owners = {OWNER_NAME, f"resourceset.{OPERATOR_GROUP}/name", "helm.toolkit.fluxcd.io/name"}
    return not owners.isdisjoint(obj["metadata"].get("labels", {}))


def kustomization_status(live: Object, applied: Iterable[Object], revision: str) -> Object:
    return {
        "observedGeneration": live["metadata"]["generation"],
        "conditions": [ready("ReconciliationSucceeded", f"Applied revision: {revision}")],
        "inventory": {"entries": [_inventory_entry(obj) for obj in applied]},
        "lastAppliedRevision": revision,
        "lastAttemptedRevision": revision,
    }


def source_status(revision: str) -> Object:
    """The status of a source that has fetched `revision`."""
    digest = hashlib.sha256(revision.encode()).hexdigest()
    return {
        "conditions": [ready("Succeeded", f"stored artifact for revision '{revision}'")],
        "artifact": {
            "revision": revision,
            "digest": f"sha256:{digest}",
            "path": f"{digest}.tar.gz",
            "url": f"http://source-controller.example.test/{digest}.tar.gz",
            "lastUpdateTime": TIMESTAMP,
        },
    }


def ready(reason: str, message: str) -> Object:
    return {"type": "Ready", "status": "True", "reason": reason, "message": message, "lastTransitionTime": TIMESTAMP}


def _inventory_entry(obj: Object) -> Object:
    group, _, version = obj["apiVersion"].rpartition("/")
    name = obj["metadata"]["name"]
    if group == "rbac.authorization.k8s.io":
        name = name.replace(":", "__")
    return {"id": "_".join([obj["metadata"].get("namespace", ""), name, group, obj["kind"]]), "v": version}


def _normalise_pod(pod: Object) -> None:
    _ensure(pod, "metadata")
    spec = _ensure(pod, "spec")
    for container in spec.get("initContainers", []):
        _ensure(container, "resources")
    for container in spec.get("containers", []):
        _ensure(container, "resources")
        for port in container.get("ports", []):
            port.setdefault("protocol", "TCP")


def _ensure(obj: Object, dotted_path: str) -> Object:
    for key in dotted_path.split("."):
        obj = obj.setdefault(key, {})
    return obj

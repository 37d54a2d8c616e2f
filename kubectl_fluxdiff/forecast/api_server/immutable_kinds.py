"""The changes that the API server refuses in each built-in kind.

Where releases of Kubernetes differ, the most lenient one counts. tests/cluster/test_immutable.py puts every kind to
a real server.
"""

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from kubectl_fluxdiff.forecast.api_server.pair import Pair, differ
from kubectl_fluxdiff.forecast.api_server.refusal import has_unknown
from kubectl_fluxdiff.model.builtin_kinds import fields_of
from kubectl_fluxdiff.support.documents import FieldPath, dig, list_at, mappings_at, text_at, without

Changes = Iterator[FieldPath]
Rule = Callable[[Pair], Changes]

_SCHEDULING = ("nodeSelector", "affinity", "tolerations", "schedulingGates")
# Admission and the scheduler fill these in, so the pod may already have the value that the manifest now spells out.
_FILLED_IN_A_POD = ("nodeName", "priorityClassName", "imagePullSecrets")
# Admission also restores these when the manifest drops them.
_KEPT_IN_A_POD = ("priority", "preemptionPolicy", "overhead")
_DEFAULT_TOLERATIONS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_LABELS_OF_A_JOB = ("job-name", "controller-uid", "batch.kubernetes.io/job-name", "batch.kubernetes.io/controller-uid")
_EVENT_FIELDS = (
    "action deprecatedCount deprecatedFirstTimestamp deprecatedLastTimestamp deprecatedSource eventTime note reason "
    "regarding related reportingController reportingInstance type"
)


def _fixed(paths: str) -> Rule:
    return lambda it: it.changed(*paths.split())


def _frozen_data(it: Pair) -> Changes:
    if it.old.get("immutable") is True:
        yield from it.changed("immutable", "binaryData")
        # A Secret's stringData is folded into its data, unless all of it is unknown.
        if it.both("stringData", None):
            yield from it.changed("data")


def _secret(it: Pair) -> Changes:
    yield from it.changed("type")
    yield from _frozen_data(it)


def _service(it: Pair) -> Changes:
    if not it.both("spec.type", "ClusterIP", "NodePort", "LoadBalancer"):
        return
    old_address, new_address = it.at("spec.clusterIP")
    # Without an address in the manifest, the Service has been given one, so it cannot become headless.
    if new_address == "None":
        yield from it.changed("spec.clusterIP")
    else:
        yield from it.replaced("spec.clusterIP")
    if old_address != "None" and not has_unknown(old_address):
        yield from it.replaced("spec.ipFamilies.0")
    if it.both("spec.type", "LoadBalancer"):
        yield from it.changed_once_set("spec.loadBalancerClass")
        if it.both("spec.externalTrafficPolicy", "Local"):
            yield from it.replaced("spec.healthCheckNodePort")


def _claim(it: Pair) -> Changes:
    yield from it.changed("spec.accessModes", "spec.selector", "spec.volumeMode", "spec.resources.limits")
    yield from it.changed_once_set("spec.storageClassName", "spec.volumeName")
    # The server copies each of these two fields into the other.
    yield from it.replaced("spec.dataSource", "spec.dataSourceRef")
    if it.at("spec.dataSource")[0] is None and it.at("spec.dataSourceRef")[0] is None:
        yield from it.changed("spec.dataSource", "spec.dataSourceRef")
    old, new = it.at("spec.resources.requests.storage")
    if isinstance(old, Decimal) and isinstance(new, Decimal) and new < old:
        yield ("spec", "resources", "requests", "storage")


def _volume(it: Pair) -> Changes:
    fields = fields_of("core/v1.PersistentVolumeSpec")
    for source in (f"spec.{name}" for name, field in fields.items() if field.type.endswith("VolumeSource")):
        for path in it.within(source):
            if path[2:] != ("controllerExpandSecretRef",) or dig(it.old, *path):
                yield path
    yield from it.changed("spec.volumeMode")
    yield from it.changed_once_set("spec.nodeAffinity")


def _is_dropped_account(it: Pair, path: FieldPath) -> bool:
    """The server keeps the name in the older field `serviceAccount`, and restores it from there."""
    return path[-1] == "serviceAccountName" and dig(it.new, *path) in (None, "default")


def _job(it: Pair) -> Changes:
    yield from it.changed("spec.completionMode", "spec.podFailurePolicy", "spec.successPolicy")
    yield from it.changed("spec.backoffLimitPerIndex", "spec.managedBy")
    yield from it.replaced("spec.selector")
    completions, parallelism = it.at("spec.completions")[1], it.at("spec.parallelism")[1]
    if it.both("spec.completionMode", "NonIndexed") or differ(completions, 1 if parallelism is None else parallelism):
        # The default of 1 stays in the Job when a parallelism arrives later.
        stays = completions is None and it.at("spec.completions")[0] == 1
        if not stays:
            yield from it.changed("spec.completions")
    suspended = bool(it.at("spec.suspend")[0])
    for path in it.within("spec.template.spec"):
        may_change = len(path) > 3 and (path[3] in _SCHEDULING or "resources" in path)
        if not (suspended and may_change) and not _is_dropped_account(it, path):
            yield path
    if not suspended:
        yield from it.changed("spec.template.metadata.annotations")
        labels = it.at("spec.template.metadata.labels")
        if differ(*(_without_job_labels(side) for side in labels)):
            yield ("spec", "template", "metadata", "labels")


def _without_job_labels(labels: Any) -> Any:
    if labels is None or isinstance(labels, dict):
        return {key: value for key, value in (labels or {}).items() if key not in _LABELS_OF_A_JOB}
    return labels


def _pod(it: Pair) -> Changes:
    gated = bool(it.at("spec.schedulingGates")[0])
    for path in it.within("spec"):
        field = path[1]
        if field in ("tolerations", "schedulingGates", "activeDeadlineSeconds") or (gated and field in _SCHEDULING):
            continue
        values = it.at(f"spec.{field}")
        if (field in _FILLED_IN_A_POD and values[0] is None) or (field in _KEPT_IN_A_POD and None in values):
            continue
        if not _follows_image(it, path) and not _is_dropped_account(it, path):
            yield path
    if not _is_among(*map(_own_tolerations, it.at("spec.tolerations"))):
        yield ("spec", "tolerations")
    if not _is_among(*reversed(it.at("spec.schedulingGates"))):
        yield ("spec", "schedulingGates")
    old, new = it.at("spec.activeDeadlineSeconds")
    if isinstance(old, int) and (new is None or (isinstance(new, int) and new > old)):
        yield ("spec", "activeDeadlineSeconds")


def _follows_image(it: Pair, path: FieldPath) -> bool:
    """A pod's images may change, and with them the default of their pull policy."""
    if path[1] not in ("containers", "initContainers") or len(path) != 4:
        return False
    return path[3] in ("image", "imagePullPolicy") and any(it.changed(f"spec.{path[1]}.{path[2]}.image"))


def _own_tolerations(tolerations: Any) -> Any:
    """Drop the tolerations that admission adds, and the `tolerationSeconds` of the rest, since those may change."""
    if not isinstance(tolerations, list):
        return tolerations
    own = (item for item in tolerations if dig(item, "key") not in _DEFAULT_TOLERATIONS)
    return [without(item, "tolerationSeconds") if isinstance(item, dict) else item for item in own]


def _is_among(some: Any, others: Any) -> bool:
    return has_unknown([some, others]) or all(item in (others or ()) for item in some or ())


def _node(it: Pair) -> Changes:
    yield from it.replaced("spec.podCIDR")
    yield from it.changed_once_set("spec.providerID")
    yield from it.changed("spec.externalID")


def _quota(it: Pair) -> Changes:
    old, new = it.at("spec.scopes")
    if not (_is_among(old, new) and _is_among(new, old)):
        yield ("spec", "scopes")


def _address_range(it: Pair) -> Changes:
    yield from it.changed_once_set("spec.cidrs.0", "spec.cidrs.1")


def _csi_node(it: Pair) -> Changes:
    before = {text_at(driver, "name"): driver for driver in mappings_at(it.old, "spec", "drivers")}
    for index, driver in enumerate(list_at(it.new, "spec", "drivers")):
        if (name := text_at(driver, "name")) and name in before:
            for (field,) in Pair(before[name], driver).changed("nodeID", "topologyKeys"):
                yield ("spec", "drivers", index, field)


def _definition(it: Pair) -> Changes:
    yield from it.replaced("spec.scope", "spec.names.kind")
    # The server remembers each version in which objects were stored, until someone migrates them.
    versions = it.at("spec.versions")[1]
    if isinstance(versions, list) and all(names := [text_at(version, "name") for version in versions]):
        stored = (version for version in mappings_at(it.old, "spec", "versions") if version.get("storage") is True)
        if any(text_at(version, "name") not in ("", *names) for version in stored):
            yield ("spec", "versions")


RULES: dict[tuple[str, str], Rule] = {
    ("", "ConfigMap"): _frozen_data,
    ("", "Node"): _node,
    ("", "PersistentVolume"): _volume,
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Pod"): _pod,
    ("", "ResourceQuota"): _quota,
    ("", "Secret"): _secret,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _definition,
    ("apps", "ControllerRevision"): _fixed("data"),
    ("apps", "DaemonSet"): _fixed("spec.selector"),
    ("apps", "Deployment"): _fixed("spec.selector"),
    ("apps", "ReplicaSet"): _fixed("spec.selector"),
    ("apps", "StatefulSet"): _fixed(
        "spec.selector spec.serviceName spec.podManagementPolicy spec.volumeClaimTemplates"
    ),
    ("batch", "Job"): _job,
    ("discovery.k8s.io", "EndpointSlice"): _fixed("addressType"),
    ("events.k8s.io", "Event"): _fixed(_EVENT_FIELDS),
    ("networking.k8s.io", "IPAddress"): _fixed("spec.parentRef"),
    ("networking.k8s.io", "IngressClass"): _fixed("spec.controller"),
    ("networking.k8s.io", "ServiceCIDR"): _address_range,
    ("node.k8s.io", "RuntimeClass"): _fixed("handler"),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding"): _fixed("roleRef"),
    ("rbac.authorization.k8s.io", "RoleBinding"): _fixed("roleRef"),
    ("resource.k8s.io", "ResourceClaim"): _fixed("spec"),
    ("resource.k8s.io", "ResourceClaimTemplate"): _fixed("spec"),
    ("resource.k8s.io", "ResourceSlice"): _fixed("spec.driver spec.nodeName spec.pool.name"),
    ("scheduling.k8s.io", "PriorityClass"): _fixed("value preemptionPolicy"),
    ("storage.k8s.io", "CSIDriver"): _fixed("spec.attachRequired spec.volumeLifecycleModes"),
    ("storage.k8s.io", "CSINode"): _csi_node,
    ("storage.k8s.io", "CSIStorageCapacity"): _fixed("nodeTopology storageClassName"),
    ("storage.k8s.io", "StorageClass"): _fixed("provisioner parameters reclaimPolicy volumeBindingMode"),
    ("storage.k8s.io", "VolumeAttachment"): _fixed("spec"),
    ("storage.k8s.io", "VolumeAttributesClass"): _fixed("driverName parameters"),
}

"""The generator's kinds: a small object of each, and the values that its fields may take."""

import copy
import itertools

from scripts.testbed.manifests import config_map, deployment, encoded, ingress, manifest, secret, service
from tests.conformance.scenario import CANARY, NS

ABSENT = object()
GROUP = f"{NS}.example.test"
RBAC = "rbac.authorization.k8s.io"
_TEMPLATE = deployment("web")["spec"]["template"]
_SELECTOR = {"matchLabels": {"app": "web"}}
_WORKLOAD = {"selector": _SELECTOR, "template": _TEMPLATE}
_JOB = {"template": {"spec": {**_TEMPLATE["spec"], "restartPolicy": "Never"}}}
_STORAGE = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
_RULE = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}
_HOOK = {
    "name": "hook.example.test",
    "admissionReviewVersions": ["v1"],
    "sideEffects": "None",
    "clientConfig": {"service": {"name": "hook", "namespace": NS}},
}
_BINDING = {
    "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "view"},
    "subjects": [{"kind": "ServiceAccount", "name": "web", "namespace": NS}],
}
_CLUSTER_SCOPED = ("ClusterRole", "ClusterRoleBinding", "StorageClass", "PriorityClass", "IngressClass")


def _pod(prefix):
    container = f"{prefix}.containers.0"
    return {
        f"{container}.image": ["example.test/app:2", "example.test/app:3"],
        f"{container}.env": [[], [{"name": "A", "value": ""}], [{"name": "A", "value": "x"}, {"name": "B"}], ABSENT],
        f"{container}.resources": [{}, {"limits": {"cpu": 0.5}}, {"limits": {"cpu": "500m", "memory": "1024Mi"}}],
        f"{container}.ports": [[{"containerPort": 80, "protocol": "UDP"}], [{"containerPort": 80, "hostPort": 0}], []],
        f"{container}.readinessProbe": [{"tcpSocket": {"port": 80}, "timeoutSeconds": 0}, {"grpc": {"port": 90}}, None],
        f"{container}.imagePullPolicy": ["", "IfNotPresent", "Always"],
        f"{container}.securityContext": [{}, {"privileged": False}, {"runAsUser": 0}],
        f"{container}.tty": [False, True],
        f"{container}.colour": ["unknown to Go"],
        f"{prefix}.hostNetwork": [False],
        f"{prefix}.serviceAccountName": ["", "web", ABSENT],
        f"{prefix}.nodeSelector": [{}, {"disk": "fast"}, ABSENT],
        f"{prefix}.tolerations": [[{"operator": "Exists", "key": ""}], []],
        f"{prefix}.volumes": [[{"name": "v", "emptyDir": {}}], [{"name": "v", "configMap": {"name": "c"}}], ABSENT],
        f"{prefix}.initContainers": [[{"name": "init", "image": "example.test/init:1"}], ABSENT],
    }


# kind: its apiVersion, its fields, and for each dotted path the values that the server takes in a new object.
KINDS = {
    "ConfigMap": (
        "v1",
        config_map("x"),
        {"data.colour": ["red", "", "${COLOUR}", ABSENT], "data.more": ["a\nb\n", "1"], "immutable": [True, False]},
    ),
    "Secret": (
        "v1",
        secret("x", None, {"password": f"{CANARY}-aaa"}),
        {"type": ["Opaque", "example.test/own"], "data.key": [encoded(f"{CANARY}-key"), ""], "immutable": [True]},
    ),
    "Deployment": (
        "apps/v1",
        {"spec": _WORKLOAD},
        {
            **_pod("spec.template.spec"),
            "spec.replicas": [0, 1, 3, ABSENT],
            "spec.strategy": [{}, {"type": "Recreate"}, {"rollingUpdate": {"maxSurge": 2}}, ABSENT],
            "spec.paused": [False, True],
            "spec.minReadySeconds": [0, 5],
        },
    ),
    "StatefulSet": (
        "apps/v1",
        {"spec": _WORKLOAD},
        {
            **_pod("spec.template.spec"),
            "spec.serviceName": ["", "web"],
            "spec.volumeClaimTemplates": [[{"metadata": {"name": "data"}, "spec": _STORAGE}], []],
        },
    ),
    "DaemonSet": ("apps/v1", {"spec": _WORKLOAD}, _pod("spec.template.spec")),
    "Job": ("batch/v1", {"spec": _JOB}, {**_pod("spec.template.spec"), "spec.backoffLimit": [0, 6]}),
    "CronJob": (
        "batch/v1",
        {"spec": {"schedule": "0 * * * *", "jobTemplate": {"spec": _JOB}}},
        {**_pod("spec.jobTemplate.spec.template.spec"), "spec.suspend": [False, True], "spec.concurrencyPolicy": [""]},
    ),
    "Service": (
        "v1",
        service("web"),
        {
            "spec.ports": [[{"port": 80}], [{"port": 80, "targetPort": "web"}], [{"port": 53, "protocol": "UDP"}]],
            "spec.clusterIP": ["", "None"],
            "spec.selector": [{}, {"app": "other"}, ABSENT],
            "spec.sessionAffinity": ["", "None", "ClientIP"],
            "spec.externalIPs": [[]],
        },
    ),
    "ServiceAccount": (
        "v1",
        {},
        {"automountServiceAccountToken": [False, ABSENT], "imagePullSecrets": [[], [{"name": "pull"}], ABSENT]},
    ),
    "PersistentVolumeClaim": (
        "v1",
        {"spec": _STORAGE},
        {"spec.storageClassName": ["", "fast"], "spec.volumeName": [""], "spec.resources.requests.storage": ["1024Mi"]},
    ),
    "Ingress": (
        "networking.k8s.io/v1",
        ingress("web"),
        {"spec.rules.0.host": ["", "b.example.test"], "spec.tls": [[], [{"secretName": ""}], ABSENT]},
    ),
    "NetworkPolicy": (
        "networking.k8s.io/v1",
        {"spec": {"podSelector": {}}},
        {"spec.ingress": [[], [{}], [{"ports": [{"port": 80}]}]], "spec.podSelector": [_SELECTOR, {"matchLabels": {}}]},
    ),
    "HorizontalPodAutoscaler": (
        "autoscaling/v2",
        {"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 3}},
        {"spec.minReplicas": [1, 2, ABSENT], "spec.metrics": [[]], "spec.behavior": [{}, ABSENT]},
    ),
    "PodDisruptionBudget": (
        "policy/v1",
        {"spec": {"selector": _SELECTOR}},
        {"spec.maxUnavailable": [0, "10%", ABSENT], "spec.selector": [{}, ABSENT]},
    ),
    "LimitRange": (
        "v1",
        {"spec": {"limits": [{"type": "Container", "max": {"cpu": 2}}]}},
        {"spec.limits.0.max.cpu": ["2000m", 1.5], "spec.limits.0.min": [{}, {"cpu": "0.1"}]},
    ),
    "Role": (f"{RBAC}/v1", {"rules": [_RULE]}, {"rules": [[], [_RULE, _RULE]], "rules.0.resourceNames": [[], ["a"]]}),
    "ClusterRole": (f"{RBAC}/v1", {"rules": [_RULE]}, {"rules": [[], ABSENT, [_RULE | {"verbs": ["list"]}]]}),
    "RoleBinding": (
        f"{RBAC}/v1",
        _BINDING,
        {"roleRef.name": ["edit"], "subjects": [[], [{"kind": "User", "name": "a"}]]},
    ),
    "ClusterRoleBinding": (f"{RBAC}/v1", _BINDING, {"roleRef.name": ["edit"], "subjects.0.apiGroup": [""]}),
    "StorageClass": (
        "storage.k8s.io/v1",
        {"provisioner": "example.test/disk"},
        {"parameters": [{}, {"tier": "fast"}], "allowVolumeExpansion": [False, True], "mountOptions": [[]]},
    ),
    "PriorityClass": ("scheduling.k8s.io/v1", {"value": 10}, {"value": [0, 20], "globalDefault": [False]}),
    "IngressClass": (
        "networking.k8s.io/v1",
        {"spec": {"controller": "example.test/a"}},
        {"spec.controller": ["example.test/b"]},
    ),
    "ValidatingWebhookConfiguration": (
        "admissionregistration.k8s.io/v1",
        {"webhooks": [_HOOK]},
        {"webhooks.0.clientConfig.caBundle": ["", encoded("authority")], "webhooks.0.timeoutSeconds": [5, 10, ABSENT]},
    ),
    "Widget": (
        f"{GROUP}/v1",
        {"spec": {"size": 1}},
        {"spec.size": [0, 2.5, "", ABSENT], "spec.parts": [[], [{"name": "a"}], {}], "spec.enabled": [False, True]},
    ),
}
_INVALID = [("metadata.labels.bad key", "x"), ("metadata.labels.number", 5), ("spec.replicas", "three")]
BY_HAND = {
    "ConfigMap": [(("data", "colour"), "by hand"), (("data", "added"), "by hand")],
    "Secret": [(("data", "added"), encoded(f"{CANARY}-hand"))],
    "Deployment": [(("spec", "replicas"), 7), (("spec", "template", "metadata", "annotations", "restartedAt"), "now")],
    "StatefulSet": [(("spec", "replicas"), 7)],
    "CronJob": [(("spec", "suspend"), True)],
    "Service": [(("spec", "publishNotReadyAddresses"), True)],
    "ServiceAccount": [(("secrets",), [{"name": "token"}])],
    "Widget": [(("spec", "size"), 9), (("spec", "added"), "by hand")],
}


def new(kind, name):
    api_version, fields, _ = KINDS[kind]
    cluster_scoped = kind in _CLUSTER_SCOPED or kind.endswith("Configuration")
    identity = manifest(api_version, kind, f"{NS}-{name}") if cluster_scoped else manifest(api_version, kind, name, NS)
    return copy.deepcopy({"apiVersion": None, "kind": None, **fields} | identity)


def option(kind, chance, *, valid):
    """A path and a value for it."""
    options = [(path, value) for path, values in KINDS.get(kind, (0, 0, {}))[2].items() for value in values]
    path, value = chance.choice(options if valid and options else _INVALID)
    return tuple(int(step) if step.isdecimal() else step for step in path.split(".")), value


def assign(obj, path, value):
    """Does nothing where an earlier edit has taken the list item away."""
    for step, following in itertools.pairwise(path):
        if isinstance(step, int) and step >= len(obj):
            return
        if isinstance(step, str) and not obj.get(step):
            obj[step] = [] if isinstance(following, int) else {}
        obj = obj[step]
    if value is ABSENT:
        obj.pop(path[-1], None)
    else:
        obj[path[-1]] = copy.deepcopy(value)

"""What the API server demands of built-in kinds beyond their types, by Go struct.

The `required` lists of Kubernetes' OpenAPI differ from what the server enforces, so these are stated here.
tests/cluster/test_schemas.py puts each of them to a real server.
"""

from kubectl_fluxdiff.forecast.api_server.names import DNS_LABEL, PORT_NAME, Syntax


def _words(table: dict[str, str]) -> dict[str, list[str]]:
    return {key: text.split() for key, text in table.items()}


WORKLOADS = tuple(f"apps/v1.{kind}Spec" for kind in ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"))
# A field that holds its zero value counts as missing. A dotted path requires each struct on the way too.
REQUIRED = _words(
    {
        **dict.fromkeys(WORKLOADS, "selector template.spec.containers"),
        **{spec.removesuffix("Spec"): "spec" for spec in WORKLOADS},
        "admissionregistration/v1.MutatingWebhook": "name clientConfig sideEffects admissionReviewVersions",
        "admissionregistration/v1.ValidatingWebhook": "name clientConfig sideEffects admissionReviewVersions",
        "admissionregistration/v1.ValidatingAdmissionPolicy": "spec.matchConstraints",
        "admissionregistration/v1.ValidatingAdmissionPolicyBinding": "spec.policyName spec.validationActions",
        "autoscaling/v1.HorizontalPodAutoscaler": "spec.maxReplicas spec.scaleTargetRef.kind spec.scaleTargetRef.name",
        "autoscaling/v2.HorizontalPodAutoscaler": "spec.maxReplicas spec.scaleTargetRef.kind spec.scaleTargetRef.name",
        "autoscaling/v2.MetricSpec": "type",
        "autoscaling/v2.MetricTarget": "type",
        "batch/v1.CronJob": "spec.schedule spec.jobTemplate.spec",
        "batch/v1.Job": "spec",
        "batch/v1.JobSpec": "template.spec.containers template.spec.restartPolicy",
        "core/v1.CSIPersistentVolumeSource": "driver volumeHandle",
        "core/v1.ConfigMapEnvSource": "name",
        "core/v1.ConfigMapKeySelector": "name key",
        "core/v1.ConfigMapVolumeSource": "name",
        "core/v1.Container": "name image",
        "core/v1.ContainerPort": "containerPort",
        "core/v1.EnvVar": "name",
        "core/v1.HTTPGetAction": "port",
        "core/v1.HostPathVolumeSource": "path",
        "core/v1.KeyToPath": "key path",
        "core/v1.NFSVolumeSource": "server path",
        "core/v1.NodeSelectorRequirement": "key operator",
        "core/v1.ObjectFieldSelector": "fieldPath",
        "core/v1.PersistentVolume": "spec.accessModes spec.capacity",
        "core/v1.PersistentVolumeClaim": "spec.accessModes spec.resources.requests.storage",
        "core/v1.PersistentVolumeClaimVolumeSource": "claimName",
        "core/v1.Pod": "spec.containers",
        "core/v1.PodAffinityTerm": "topologyKey",
        "core/v1.SecretEnvSource": "name",
        "core/v1.SecretKeySelector": "name key",
        "core/v1.SecretVolumeSource": "secretName",
        "core/v1.ServicePort": "port",
        "core/v1.TCPSocketAction": "port",
        "core/v1.TopologySpreadConstraint": "maxSkew topologyKey whenUnsatisfiable",
        "core/v1.Volume": "name",
        "core/v1.VolumeMount": "name mountPath",
        "discovery/v1.EndpointSlice": "addressType",
        "meta/v1.LabelSelectorRequirement": "key operator",
        "networking/v1.HTTPIngressPath": "pathType backend",
        "networking/v1.HTTPIngressRuleValue": "paths",
        "networking/v1.IPBlock": "cidr",
        "networking/v1.IngressClass": "spec.controller",
        "networking/v1.IngressServiceBackend": "name port",
        "node/v1.RuntimeClass": "handler",
        "rbac/v1.ClusterRoleBinding": "roleRef.kind roleRef.name",
        "rbac/v1.PolicyRule": "verbs",
        "rbac/v1.RoleBinding": "roleRef.kind roleRef.name",
        "rbac/v1.Subject": "kind name",
        "storage/v1.StorageClass": "provisioner",
    }
)
_ACCESS_MODES = "ReadWriteOnce ReadOnlyMany ReadWriteMany ReadWriteOncePod"
ENUMS = _words(
    {
        "apps/v1.DeploymentStrategy type": "RollingUpdate Recreate",
        "apps/v1.StatefulSetSpec podManagementPolicy": "OrderedReady Parallel",
        "batch/v1.CronJobSpec concurrencyPolicy": "Allow Forbid Replace",
        "core/v1.Container imagePullPolicy": "Always IfNotPresent Never",
        "core/v1.ContainerPort protocol": "TCP UDP SCTP",
        "core/v1.HTTPGetAction scheme": "HTTP HTTPS",
        "core/v1.PersistentVolumeClaimSpec accessModes": _ACCESS_MODES,
        "core/v1.PersistentVolumeSpec accessModes": _ACCESS_MODES,
        "core/v1.PersistentVolumeSpec persistentVolumeReclaimPolicy": "Retain Delete Recycle",
        "core/v1.PodSpec dnsPolicy": "ClusterFirst ClusterFirstWithHostNet Default None",
        "core/v1.PodSpec restartPolicy": "Always OnFailure Never",
        "core/v1.ServicePort protocol": "TCP UDP SCTP",
        "core/v1.ServiceSpec type": "ClusterIP NodePort LoadBalancer ExternalName",
        "core/v1.Toleration effect": "NoSchedule PreferNoSchedule NoExecute",
        "networking/v1.HTTPIngressPath pathType": "Exact Prefix ImplementationSpecific",
        "networking/v1.NetworkPolicySpec policyTypes": "Ingress Egress",
        "rbac/v1.RoleRef kind": "Role ClusterRole",
        "rbac/v1.Subject kind": "ServiceAccount User Group",
        "storage/v1.StorageClass reclaimPolicy": "Retain Delete Recycle",
        "storage/v1.StorageClass volumeBindingMode": "Immediate WaitForFirstConsumer",
    }
)
# The fields by which server-side apply tells the items of a list apart.
LIST_KEYS = _words(
    {
        "core/v1.Container env": "name",
        "core/v1.Container ports": "containerPort protocol",
        "core/v1.Container volumeMounts": "mountPath",
        "core/v1.PodSpec containers": "name",
        "core/v1.PodSpec imagePullSecrets": "name",
        "core/v1.PodSpec initContainers": "name",
        "core/v1.PodSpec volumes": "name",
        "core/v1.ServiceSpec ports": "port protocol",
    }
)
NAMES: dict[str, Syntax] = {
    "core/v1.Container": DNS_LABEL,
    "core/v1.ContainerPort": PORT_NAME,
    "core/v1.ServicePort": DNS_LABEL,
    "core/v1.Volume": DNS_LABEL,
}
DATA_FIELDS = _words({"core/v1.ConfigMap": "data binaryData", "core/v1.Secret": "data stringData"})

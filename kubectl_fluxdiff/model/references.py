"""The other objects that an object cannot do without."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from kubectl_fluxdiff.kinds.resourceset.owner import INPUT_PROVIDER
from kubectl_fluxdiff.model.builtin_kinds import builtin_versions, is_cluster_scoped
from kubectl_fluxdiff.model.objects import (
    ARTIFACT_GENERATOR,
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    GIT_REPOSITORY,
    HELM_CHART,
    HELM_RELEASE,
    KUSTOMIZATION,
    RESOURCE_SET,
    SECRET,
    SERVICE,
    SERVICE_ACCOUNT,
    SOURCE_GROUP,
    STATEFUL_SET,
    VOLUME_CLAIM,
    Kind,
    ObjectId,
)
from kubectl_fluxdiff.model.workloads import containers_of, pod_spec_path
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, list_at, mapping_at, text_at

AUTOSCALERS = (Kind("autoscaling", "HorizontalPodAutoscaler"), Kind("keda.sh", "ScaledObject"))

_SOURCE = Kind(SOURCE_GROUP, "")
_DATA = Kind("", "")
_ANY = "*"
# These are the fields in which each kind names another object. Where the target's `Kind` has an empty name, the
# reference itself gives the kind.
_STOPS_FLUX: dict[Kind, list[tuple[str, Kind]]] = {
    KUSTOMIZATION: [("dependsOn.*", KUSTOMIZATION), ("sourceRef", _SOURCE), ("postBuild.substituteFrom.*", _DATA)],
    HELM_RELEASE: [
        ("dependsOn.*", HELM_RELEASE),
        ("chartRef", _SOURCE),
        ("chart.spec.sourceRef", _SOURCE),
        ("valuesFrom.*", _DATA),
    ],
    RESOURCE_SET: [("dependsOn.*", _DATA), ("inputsFrom.*", INPUT_PROVIDER)],
    HELM_CHART: [("sourceRef", _SOURCE)],
    ARTIFACT_GENERATOR: [("sources.*", _SOURCE)],
}
_CREDENTIALS = ("secretRef", "certSecretRef", "proxySecretRef", "decryption.secretRef", "kubeConfig.secretRef")
_IN_POD = [
    ("serviceAccountName", SERVICE_ACCOUNT),
    ("imagePullSecrets.*", SECRET),
    ("volumes.*.configMap", CONFIG_MAP),
    ("volumes.*.secret", SECRET),
    ("volumes.*.persistentVolumeClaim", VOLUME_CLAIM),
    ("volumes.*.projected.sources.*.configMap", CONFIG_MAP),
    ("volumes.*.projected.sources.*.secret", SECRET),
]
_IN_CONTAINER = [
    ("envFrom.*.configMapRef", CONFIG_MAP),
    ("envFrom.*.secretRef", SECRET),
    ("env.*.valueFrom.configMapKeyRef", CONFIG_MAP),
    ("env.*.valueFrom.secretKeyRef", SECRET),
]
_WEBHOOKS = [("webhooks.*.clientConfig.service", SERVICE)]
_GATEWAY_API, _RBAC, _IMAGES = "gateway.networking.k8s.io", "rbac.authorization.k8s.io", "image.toolkit.fluxcd.io"
_STORE, _ISSUER = Kind("external-secrets.io", "SecretStore"), Kind("cert-manager.io", "Issuer")
_NOTIFICATIONS, _PROMETHEUS = "notification.toolkit.fluxcd.io", "monitoring.coreos.com"

_ROUTE = [("spec.rules.*.backendRefs.*", SERVICE), ("spec.parentRefs.*", Kind(_GATEWAY_API, "Gateway"))]
_BINDING = [("roleRef", Kind(_RBAC, "")), ("subjects.*", _DATA)]
_SCRAPE = ("basicAuth.username", "basicAuth.password", "bearerTokenSecret", "authorization.credentials")
_SERVER = [
    ("spec.serviceAccountName", SERVICE_ACCOUNT),
    ("spec.secrets.*", SECRET),
    ("spec.configMaps.*", CONFIG_MAP),
]
# To teach the forecast another operator's references, add its kind here.
_OTHERS: dict[Kind, list[tuple[str, Kind]]] = {
    STATEFUL_SET: [("spec.serviceName", SERVICE)],
    Kind("networking.k8s.io", "Ingress"): [
        ("spec.defaultBackend.service", SERVICE),
        ("spec.rules.*.http.paths.*.backend.service", SERVICE),
        ("spec.tls.*", SECRET),
    ],
    Kind("admissionregistration.k8s.io", "MutatingWebhookConfiguration"): _WEBHOOKS,
    Kind("admissionregistration.k8s.io", "ValidatingWebhookConfiguration"): _WEBHOOKS,
    Kind("apiregistration.k8s.io", "APIService"): [("spec.service", SERVICE)],
    Kind(_RBAC, "RoleBinding"): _BINDING,
    Kind(_RBAC, "ClusterRoleBinding"): _BINDING,
    **{kind: [("spec.scaleTargetRef", DEPLOYMENT)] for kind in AUTOSCALERS},
    Kind("autoscaling.k8s.io", "VerticalPodAutoscaler"): [("spec.targetRef", DEPLOYMENT)],
    KUSTOMIZATION: [("spec.healthChecks.*", _DATA)],
    Kind(_IMAGES, "ImagePolicy"): [("spec.imageRepositoryRef", Kind(_IMAGES, "ImageRepository"))],
    Kind(_IMAGES, "ImageUpdateAutomation"): [("spec.sourceRef", GIT_REPOSITORY)],
    Kind(_NOTIFICATIONS, "Alert"): [("spec.providerRef", Kind(_NOTIFICATIONS, "Provider"))],
    **{Kind(_GATEWAY_API, f"{name}Route"): _ROUTE for name in ("HTTP", "GRPC", "TCP", "TLS", "UDP")},
    Kind(_GATEWAY_API, "Gateway"): [("spec.listeners.*.tls.certificateRefs.*", SECRET)],
    Kind(_STORE.group, "ExternalSecret"): [
        ("spec.secretStoreRef", _STORE),
        ("spec.data.*.sourceRef.storeRef", _STORE),
        ("spec.dataFrom.*.sourceRef.storeRef", _STORE),
        ("spec.dataFrom.*.sourceRef.generatorRef", Kind("generators.external-secrets.io", "")),
        ("spec.target.template.templateFrom.*.configMap", CONFIG_MAP),
    ],
    Kind(_STORE.group, "PushSecret"): [("spec.secretStoreRefs.*", _STORE), ("spec.selector.secret", SECRET)],
    Kind(_ISSUER.group, "Certificate"): [("spec.issuerRef", _ISSUER)],
    _ISSUER: [("spec.ca", SECRET)],
    Kind(_PROMETHEUS, "ServiceMonitor"): [(f"spec.endpoints.*.{place}", SECRET) for place in _SCRAPE],
    Kind(_PROMETHEUS, "PodMonitor"): [(f"spec.podMetricsEndpoints.*.{place}", SECRET) for place in _SCRAPE],
    Kind(_PROMETHEUS, "ScrapeConfig"): [(f"spec.{place}", SECRET) for place in _SCRAPE],
    Kind(_PROMETHEUS, "Prometheus"): [*_SERVER, ("spec.additionalScrapeConfigs", SECRET)],
    Kind(_PROMETHEUS, "Alertmanager"): [*_SERVER, ("spec.configSecret", SECRET)],
}
# In any other custom resource, and in a release's values, only the name of a field tells what it refers to.
_BY_FIELD_NAME = [
    (re.compile(r"secrets?|secret(Key)?Ref|(existing\w*)Secret(Name)?|secretName"), SECRET),
    (re.compile(r"configMap(Key)?Ref|existingConfigMap"), CONFIG_MAP),
    (re.compile(r"existingClaim|claimName"), VOLUME_CLAIM),
]
_OBJECT_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*")


class Reference(NamedTuple):
    path: FieldPath
    target: ObjectId
    optional: bool = False
    part: str = ""
    """The key, port or listener that it needs of its target."""
    is_loose: bool = False
    """Such a target is often made by hand, or may be absent without harm, or the field may mean something else."""

    @property
    def is_dependency(self) -> bool:
        return self.path[:2] == ("spec", "dependsOn")


def flux_references(manifest: Json, id: ObjectId) -> list[Reference]:
    """What a Flux object waits for. `id` has the namespace that the object is sent to."""
    found = _references(manifest, id, ("spec",), _STOPS_FLUX.get(id.type, []))
    return [reference for reference in found if not reference.optional]


def uses(manifest: Json, id: ObjectId) -> Iterator[Reference]:
    """Every object that an object names, but for its Namespace."""
    yield from flux_references(manifest, id)
    for reference in _references(manifest, id, (), _OTHERS.get(id.type, [])):
        if reference.target.kind not in ("User", "Group"):
            yield reference._replace(is_loose=not {"serviceName", "tls"}.isdisjoint(reference.path))
    if id.type.is_of_flux:
        places = [*((place, SECRET) for place in _CREDENTIALS), ("serviceAccountName", SERVICE_ACCOUNT)]
        yield from (r._replace(is_loose=True) for r in _references(manifest, id, ("spec",), places))
    if pod := pod_spec_path(id.type):
        for reference in _references(manifest, id, pod, _IN_POD):
            yield reference._replace(is_loose="imagePullSecrets" in reference.path)
        for path, _ in containers_of(manifest, pod):
            yield from _references(manifest, id, path, _IN_CONTAINER)
    if id.type == HELM_RELEASE:
        place = id._replace(namespace=text_at(manifest, "spec", "targetNamespace") or id.namespace)
        yield from _by_field_name(dig(manifest, "spec", "values"), place, ("spec", "values"))
    elif not (has_known_references(id.type) or id.type == CRD):
        yield from _by_field_name(manifest.get("spec"), id, ("spec",))


def has_known_references(kind: Kind) -> bool:
    return kind in _OTHERS or kind.is_of_flux or bool(builtin_versions(kind))


def as_named(id: ObjectId) -> ObjectId:
    """Drop the namespace that kustomize, or a reference, gives to an object of the whole cluster."""
    is_of_cluster = is_cluster_scoped(id.type) or (id.kind.startswith("Cluster") and id.kind != "Cluster")
    return id._replace(namespace="") if is_of_cluster else id


def _by_field_name(value: Any, id: ObjectId, path: FieldPath) -> Iterator[Reference]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _by_field_name(item, id, (*path, index))
    elif isinstance(value, dict) and value.get("enabled") is not False:
        for key, child in value.items():
            kind = _kind_of_field(key) if isinstance(key, str) and "tls" not in path else None
            places = [(f"{key}.*" if isinstance(child, list) else key, kind)] if kind and id.namespace else []
            for found in _references(value, id, (), places) if places else ():
                if found.target.type == kind and _OBJECT_NAME.fullmatch(found.target.name):
                    yield found._replace(path=(*path, *found.path), is_loose=not key.startswith("existing"))
            yield from _by_field_name(child, id, (*path, key))


@cache
def _kind_of_field(key: str) -> Kind | None:
    return next((kind for pattern, kind in _BY_FIELD_NAME if pattern.fullmatch(key)), None)


def _references(manifest: Json, id: ObjectId, start: FieldPath, places: list[tuple[str, Kind]]) -> Iterator[Reference]:
    holder = dig(manifest, *start)
    for place, kind in places:
        steps = place.split(".")
        if isinstance(holder, dict) and steps[0] not in holder:
            continue
        for path, value in _at(holder, steps, start):
            written = {"name": value} if isinstance(value, str) else mapping_at(value)
            name = next(filter(None, (text_at(written, key) for key in ("name", "secretName", "claimName"))), "")
            group = _group(written, kind)
            # A name or namespace that depends on a missing variable is an `Unknown`, and such a reference is skipped.
            namespace = written.get("namespace") or id.namespace
            if name and isinstance(namespace, str) and (kind_name := text_at(written, "kind") or kind.name):
                target = as_named(ObjectId(group, kind_name, namespace, name))
                yield Reference(path, target, bool(written.get("optional")), _part(written))


def _group(written: Json, default: Kind) -> str:
    group = text_at(written, "apiVersion").rpartition("/")[0] or text_at(written, "group")
    is_core = group == "core" or (written.get("kind") == SERVICE.name and not group)
    return "" if is_core else group or default.group


def _part(written: Json) -> str:
    places = (("key",), ("sectionName",), ("port", "name"), ("port", "number"), ("port",))
    return next((str(part) for place in places if isinstance(part := dig(written, *place), str | int)), "")


def _at(value: Any, steps: list[str], path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    if value is None:
        return
    if not steps:
        yield path, value
    elif steps[0] == _ANY:
        for index, item in enumerate(list_at(value)):
            yield from _at(item, steps[1:], (*path, index))
    else:
        yield from _at(dig(value, steps[0]), steps[1:], (*path, steps[0]))

"""The other objects that an object cannot do without."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from kubectl_fluxdiff.kinds.resourceset.owner import INPUT_PROVIDER
from kubectl_fluxdiff.model.objects import (
    ARTIFACT_GENERATOR,
    CONFIG_MAP,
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
_ROUTE = [("spec.rules.*.backendRefs.*", SERVICE)]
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
    **{Kind("gateway.networking.k8s.io", f"{name}Route"): _ROUTE for name in ("HTTP", "GRPC", "TCP", "TLS", "UDP")},
}


class Reference(NamedTuple):
    path: FieldPath
    target: ObjectId
    optional: bool = False

    @property
    def is_dependency(self) -> bool:
        return self.path[:2] == ("spec", "dependsOn")


def flux_references(manifest: Json, id: ObjectId) -> list[Reference]:
    """What a Flux object waits for. `id` has the namespace that the object is sent to."""
    found = _references(manifest, id, ("spec",), _STOPS_FLUX.get(id.type, []))
    return [reference for reference in found if not reference.optional]


def uses(manifest: Json, id: ObjectId) -> Iterator[Reference]:
    """The ConfigMaps, Secrets, claims, ServiceAccounts and Services that an object names, and some of Flux's kinds."""
    yield from flux_references(manifest, id)
    yield from _references(manifest, id, (), _OTHERS.get(id.type, []))
    if "fluxcd." in id.group:
        places = [*((place, SECRET) for place in _CREDENTIALS), ("serviceAccountName", SERVICE_ACCOUNT)]
        yield from _references(manifest, id, ("spec",), places)
    if pod := pod_spec_path(id.type):
        yield from _references(manifest, id, pod, _IN_POD)
        for path, _ in containers_of(manifest, pod):
            yield from _references(manifest, id, path, _IN_CONTAINER)


def _references(manifest: Json, id: ObjectId, start: FieldPath, places: list[tuple[str, Kind]]) -> Iterator[Reference]:
    for place, kind in places:
        for path, value in _at(dig(manifest, *start), place.split("."), start):
            written = {"name": value} if isinstance(value, str) else mapping_at(value)
            name = next(filter(None, (text_at(written, key) for key in ("name", "secretName", "claimName"))), "")
            group = text_at(written, "apiVersion").rpartition("/")[0] or text_at(written, "group") or kind.group
            # A name or namespace that depends on a missing variable is an `Unknown`, and such a reference is skipped.
            namespace = written.get("namespace") or id.namespace
            if name and isinstance(namespace, str) and (kind_name := text_at(written, "kind") or kind.name):
                yield Reference(path, ObjectId(group, kind_name, namespace, name), bool(written.get("optional")))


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

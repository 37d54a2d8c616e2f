"""An object as the controller sends it (fluxcd/pkg ssa/normalize). Built-in kinds pass through their Go types there."""

from collections.abc import Iterable
from dataclasses import replace

from kubectl_fluxdiff.model.builtin_kinds import builtin_versions
from kubectl_fluxdiff.model.objects import CRD, SECRET, Kind, ObjectId, version_of
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.round_trip import round_trip
from kubectl_fluxdiff.model.workloads import pod_spec_path
from kubectl_fluxdiff.support.documents import Json, clone, dig, dotted, from_base64, mapping_at, mappings_at, to_base64
from kubectl_fluxdiff.support.unknown import Unknown

# Flux leaves v1 of these alone, because their Go types would add `rules: null` and so reset aggregated rules.
_ROLES = (Kind("rbac.authorization.k8s.io", "Role"), Kind("rbac.authorization.k8s.io", "ClusterRole"))
_SOPS_BLOCK = ("sops",)


def is_typed(id: ObjectId) -> bool:
    """Whether Flux passes this kind through a Go type."""
    return bool(builtin_versions(id.type)) and id.type not in _ROLES


def normalise(manifest: Json) -> Json:
    """Unknown fields stay, so that `without_undeclared` can warn of them."""
    id = ObjectId.of(manifest)
    exempt = _is_exempt(manifest)
    result = None if exempt else round_trip(manifest, keep_undeclared=True).result
    if result is None:
        result = clone(manifest)
    elif id.type == SECRET:
        _fold_string_data(result)
    else:
        add_protocols(result)
    if id.type == CRD:
        _drop_unusable_ca_bundle(result)
    if not exempt:
        result.pop("status", None)
    result["metadata"].pop("creationTimestamp", None)
    return result


def add_protocols(manifest: Json) -> None:
    for port in _ports(manifest):
        port.setdefault("protocol", "TCP")


def without_undeclared(rendered: RenderedObject) -> tuple[RenderedObject, tuple[str, ...]]:
    """The object without the fields that Flux's Go types would drop, and a warning for each."""
    if _is_exempt(rendered.content):
        return rendered, ()
    trip = round_trip(rendered.content)
    # The sops block of an encrypted object tells the comparison which values it cannot know.
    paths = [path for path in trip.undeclared if path != _SOPS_BLOCK or not rendered.encrypted]
    if trip.mismatched or not paths:
        return rendered, ()
    content = clone(rendered.content)
    for path in paths:
        del dig(content, *path[:-1])[path[-1]]
    warnings = (f"Flux drops the unknown field {dotted(path)}; is it a typo?" for path in paths if path != _SOPS_BLOCK)
    return replace(rendered, content=content), tuple(warnings)


def _is_exempt(manifest: Json) -> bool:
    return ObjectId.of(manifest).type in _ROLES and version_of(manifest) == "v1"


def _ports(manifest: Json) -> Iterable[Json]:
    """The ports to which Flux gives a protocol. Those of init containers are not among them."""
    kind = manifest["apiVersion"], manifest["kind"]
    if kind == ("v1", "Service"):
        return mappings_at(manifest, "spec", "ports")
    pod = pod_spec_path(ObjectId.of(manifest).type) if version_of(manifest) == "v1" else ()
    containers = mappings_at(manifest, *pod, "containers") if pod else []
    return (port for container in containers for port in mappings_at(container, "ports"))


def _fold_string_data(secret: Json) -> None:
    texts, data = secret.get("stringData"), secret.get("data", {})
    if isinstance(texts, dict) and isinstance(data, dict):
        secret["data"] = data | {
            key: replace(text, in_base64=True) if isinstance(text, Unknown) else to_base64(text)
            for key, text in secret.pop("stringData").items()
        }


def _drop_unusable_ca_bundle(crd: Json) -> None:
    client = mapping_at(crd, "spec", "conversion", "webhook", "clientConfig")
    if "BEGIN CERTIFICATE" not in (from_base64(client.get("caBundle")) or ""):
        client.pop("caBundle", None)

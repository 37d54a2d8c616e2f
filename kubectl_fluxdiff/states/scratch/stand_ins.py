"""An object as the scratch cluster gets it: with nothing secret, unknown, or peculiar to a real cluster."""

import ipaddress
from typing import Any

from kubectl_fluxdiff.model.objects import CRD, Kind, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.credentials import hide_credentials
from kubectl_fluxdiff.sanitizer.placeholders import SOPS, acceptable_value, hidden_places, is_secret
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, mapping_at, mappings_at, same, without
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import STAND_IN, Unknown, as_written

_SERVICE = Kind("", "Service")
_FAMILY_POLICIES = ("SingleStack", "PreferDualStack", "RequireDualStack")
_FAMILIES = (["IPv4"], ["IPv6"], ["IPv4", "IPv6"], ["IPv6", "IPv4"])
# These belong to an object that was exported from a cluster, and the server compares them with its own.
_OF_ONE_CLUSTER = ("uid", "resourceVersion", "managedFields")


@record
class StandIn:
    manifest: Json
    placeholders: tuple[FieldPath, ...] = ()
    """The fields that do not hold what Flux will send."""

    @property
    def id(self) -> ObjectId:
        return ObjectId.of(self.manifest)


def stand_in(rendered: RenderedObject, namespace: str = "") -> StandIn:
    """`namespace` is where it is sent, if it names none."""
    real, twin = rendered.content, rendered.masked or rendered.content
    if rendered.encrypted or is_secret(real):
        twin = without(twin, "sops")
    if rendered.id.type == CRD:
        twin = _without_descriptions(twin)
    never_shown = hidden_places(real)
    placeholders: list[FieldPath] = []

    def replaced(path: FieldPath, value: Any, shown: Any) -> Any:
        if isinstance(value, dict):
            # A key cannot be an `Unknown`, so it keeps the expression whose value we lack.
            keys = [key for key in value if key != HIDDEN and not (rendered.has_unknowns and "${" in key)]
            placeholders.extend([path] * (len(keys) < len(value)))
            return {key: replaced((*path, key), value[key], shown[key]) for key in keys}
        if isinstance(value, list):
            return [replaced((*path, index), *pair) for index, pair in enumerate(zip(value, shown, strict=True))]
        if value not in (None, "") and not never_shown.isdisjoint((path[:1], path[:3])):
            is_json = path[-1] in (".dockerconfigjson", ".dockercfg")
            result = acceptable_value(real, path, "") if path[0] == "data" else "{}" if is_json else STAND_IN
        elif isinstance(value, Unknown):
            typed = acceptable_value(real, path, value.text)
            result = STAND_IN if typed == SOPS else typed
        elif rendered.has_unknowns and path[:1] == ("metadata",) and len(path) == 2 and "${" in str(value):
            result = STAND_IN
        elif isinstance(shown, str) and HIDDEN in shown and not same(shown, dig(real, *path)):
            result = shown.replace(HIDDEN, STAND_IN)
        else:
            return value
        placeholders.append(path)
        return result

    manifest = replaced((), twin, hide_credentials(as_written(twin)))
    manifest["metadata"] = without(mapping_at(manifest, "metadata"), *_OF_ONE_CLUSTER)
    if namespace and not manifest["metadata"].get("namespace"):
        manifest["metadata"]["namespace"] = namespace
    if rendered.id.type == _SERVICE:
        _drop_allocations(mapping_at(manifest, "spec"))
    return StandIn(manifest, tuple(placeholders))


def _without_descriptions(schema: Any, field: str = "") -> Any:
    """They are most of a CRD's size. Under `properties`, that key is the name of a field."""
    if isinstance(schema, list):
        return [_without_descriptions(item) for item in schema]
    if not isinstance(schema, dict) or field in ("default", "enum", "metadata"):
        return schema
    if field == "properties":
        return {key: _without_descriptions(value) for key, value in schema.items()}
    return {key: _without_descriptions(value, key) for key, value in schema.items() if key != "description"}


def _drop_allocations(spec: Json) -> None:
    """Only the real cluster knows its addresses and node ports, so the server replaces well-formed ones."""
    if spec.get("type") != "ExternalName":
        addresses = spec.get("clusterIPs")
        dropped = {
            "clusterIP": _is_address(spec.get("clusterIP")),
            "clusterIPs": isinstance(addresses, list) and all(map(_is_address, addresses)),
            "ipFamilies": spec.get("ipFamilies") in _FAMILIES,
            "ipFamilyPolicy": spec.get("ipFamilyPolicy") in _FAMILY_POLICIES,
        }
        for field in filter(dropped.get, dropped):
            del spec[field]
    if spec.get("type") == "LoadBalancer" and spec.get("externalTrafficPolicy") == "Local":
        spec.pop("healthCheckNodePort", None)
    if spec.get("type") in ("NodePort", "LoadBalancer"):
        ports = mappings_at(spec, "ports")
        taken = [(port.get("nodePort"), port.get("protocol") or "TCP") for port in ports]
        for port, own in zip(ports, taken, strict=True):
            if own[0] in range(1, 65536) and taken.count(own) == 1:
                del port["nodePort"]


def _is_address(value: object) -> bool:
    try:
        return isinstance(value, str) and bool(ipaddress.ip_address(value))
    except ValueError:
        return False

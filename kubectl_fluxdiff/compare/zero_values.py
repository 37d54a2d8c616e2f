"""The zero values that Go's types add to an object: what the server makes of them, and how to keep them out of view."""

from typing import Any

from kubectl_fluxdiff.compare.normalise import is_typed
from kubectl_fluxdiff.model.objects import SECRET, ObjectId
from kubectl_fluxdiff.support.documents import Json, clone, dig

# This maps (parent, field) to the zero value that Flux sends when git has none, and the server's default for it.
_DEFAULTS: dict[tuple[str, str], tuple[Any, Any]] = {
    ("grpc", "service"): (None, ""),
    ("roleRef", "apiGroup"): ("", "rbac.authorization.k8s.io"),
    ("spec", "matchingPrecedence"): (0, 1000),
    ("volumeClaimTemplates", "status"): ({}, {"phase": "Pending"}),
}


def with_zeros_defaulted(manifest: Json) -> Json:
    """A normalised object in which each zero value that the server will replace has been replaced."""
    defaulted: Json = _defaulted(manifest, "") if is_typed(ObjectId.of(manifest)) else manifest
    return defaulted


def without_added_zeros(manifest: Json, written: Json) -> Json:
    """A normalised object without the nulls, zeros and empty structs that `written`, its source, does not have."""
    id = ObjectId.of(manifest)
    # An empty value in a Secret's `data` may have been written in `stringData`.
    shown: Json = _as_far_as_written(manifest, written) if is_typed(id) and id.type != SECRET else manifest
    return shown


def _defaulted(value: Any, parent: str) -> Any:
    if isinstance(value, list):
        return [_defaulted(item, parent) for item in value]
    if not isinstance(value, dict):
        return value
    return {key: _defaulted(child, key) if child else _default(parent, key, value) for key, child in value.items()}


def _default(parent: str, key: str, struct: Json) -> Any:
    if (parent, key) == ("ports", "targetPort"):
        return struct.get("port")
    if parent in ("data", "binaryData") and struct[key] is None:
        return ""
    if (parent, key) in _DEFAULTS and struct[key] == _DEFAULTS[parent, key][0]:
        return clone(_DEFAULTS[parent, key][1])
    return struct[key]


def _as_far_as_written(value: Any, written: Any) -> Any:
    if isinstance(value, list):
        return [_as_far_as_written(item, dig(written, index)) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    children = ((key, _as_far_as_written(child, dig(written, key))) for key, child in value.items())
    return {
        key: child
        for key, child in children
        if (isinstance(written, dict) and key in written) or child not in (None, "", 0, "0", {})
    }

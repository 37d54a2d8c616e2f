"""What stands in for a value that is encrypted or must not be shown."""

from typing import Any

from kubectl_fluxdiff.model.objects import SECRET, SECRET_FIELDS, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.credentials import hide_credentials
from kubectl_fluxdiff.support.documents import (
    FieldPath,
    Json,
    dig,
    from_base64,
    map_leaves,
    mapping_at,
    to_base64,
    without,
)
from kubectl_fluxdiff.support.unknown import Cause, Unknown, as_written

SOPS = "**SOPS**"
_COPIES_OF_MANIFEST = (
    "kubectl.kubernetes.io/last-applied-configuration",
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
)
_PUBLIC_FIELDS_OF_A_SECRET = ("apiVersion", "kind", "metadata", "type", "immutable")
_JSON = f'{{"mask":"{SOPS}"}}'
_JSON_KEYS = (".dockerconfigjson", ".dockercfg")
_BY_SOPS_TYPE: dict[str, Any] = {"int": 1, "float": 1, "bool": False}


def is_secret(manifest: Json) -> bool:
    return dig(manifest, "kind") == SECRET.name and ObjectId.of(manifest).type == SECRET


def hidden_places(manifest: Json) -> set[tuple[str, ...]]:
    """The fields that are never shown. A Secret's value under a misspelt field is as secret as one under `data`."""
    places: set[tuple[str, ...]] = {("metadata", "annotations", key) for key in _COPIES_OF_MANIFEST}
    if is_secret(manifest):
        places |= {(field,) for field in manifest if field not in _PUBLIC_FIELDS_OF_A_SECRET}
    return places


def secret_values(secret: Json) -> dict[str, str]:
    """A Secret's values, decoded, as the API server would store them."""
    decoded = {key: from_base64(value) for key, value in mapping_at(secret, "data").items()}
    values = decoded | mapping_at(secret, "stringData")
    return {key: value for key, value in values.items() if isinstance(value, str)}


def acceptable_value(manifest: Json, path: FieldPath, ciphertext: str) -> Any:
    """Return a stand-in that passes the API server's validation.

    Only the two Docker types of Secret check what a value holds, and they need JSON.
    """
    if is_secret(manifest) and path[0] == "data":
        return to_base64(_JSON if path[-1] in _JSON_KEYS else SOPS)
    return _BY_SOPS_TYPE.get(ciphertext.rpartition("type:")[2].rstrip("]"), SOPS)


def printable_manifest(rendered: RenderedObject, *, show_secrets: bool) -> tuple[Json, bool]:
    """What `build` prints for an object, and whether placeholders make it unfit to apply."""
    visible = rendered.content if show_secrets or rendered.masked is None else rendered.masked
    if is_secret(rendered.content):
        visible = _with_placeholders(rendered.content, visible if show_secrets else _without_values(visible))
    written = as_written(visible)
    printed = written if show_secrets else _with_credentials_hidden(written)
    is_edited = visible is not rendered.content or printed is not written
    return printed, is_edited and printed != as_written(rendered.content)


def _without_values(secret: Json) -> Json:
    places = hidden_places(secret)

    def hide(path: FieldPath, leaf: Any) -> Any:
        return HIDDEN if leaf not in (None, "") and not places.isdisjoint((path[:1], path[:3])) else leaf

    hidden: Json = map_leaves(secret, hide)
    return hidden


def _with_credentials_hidden(manifest: Json) -> Json:
    """A Secret's values are placeholders by now, which must stay valid base64."""
    values = {field: manifest[field] for field in SECRET_FIELDS if field in manifest and is_secret(manifest)}
    hidden: Json = hide_credentials(without(manifest, *values) if values else manifest)
    return hidden | values if values else hidden


def _with_placeholders(secret: Json, visible: Json) -> Json:
    """Put the flux CLI's placeholder in place of each value that is encrypted or wholly hidden."""
    text = _JSON if secret.get("type") == "kubernetes.io/dockerconfigjson" else SOPS
    result = without(visible, "sops")
    for field, placeholder in (("data", to_base64(text)), ("stringData", text)):
        for key, shown in mapping_at(visible, field).items():
            real = mapping_at(secret, field).get(key)
            is_hidden = shown == HIDDEN and real != HIDDEN
            if "sops" in secret or _is_ciphertext(real) or is_hidden:
                result[field] = result[field] | {key: placeholder}
    return result


def _is_ciphertext(value: Any) -> bool:
    if isinstance(value, Unknown):
        return value.cause is Cause.ENCRYPTED
    decoded = from_base64(value) or ""
    return "sops" in decoded and "ENC[" in decoded

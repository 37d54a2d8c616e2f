"""A Kustomization's spec from the checkout, which no API server has validated yet."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.flux_schemas import flux_schema
from kubectl_fluxdiff.model.objects import KUSTOMIZATION
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, dotted, mapping_at
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.unknown import Unknown

# A fault in any other field changes no rendering, and is reported as the server's refusal.
_READ = (
    *("path", "targetNamespace", "namePrefix", "nameSuffix", "serviceAccountName", "prune", "force", "suspend"),
    *("ignoreMissingComponents", "deletionPolicy", "sourceRef", "decryption", "components", "patches", "images"),
    *("commonMetadata", "postBuild", "ignore"),
)
_TYPES = {
    "object": (dict, "a mapping"),
    "array": (list, "a list"),
    "string": (str, "text"),
    "boolean": (bool, "true or false"),
}


def check_spec(kustomization: Kustomization) -> None:
    """Refuse a field of the wrong type, since ignoring it could show a false deletion or hide a change."""
    for path, expected in _faults(kustomization.manifest.get("spec"), _schema(), ("spec",)):
        raise FluxdiffError(f"{dotted(path)} must be {expected}, or the cluster will reject this Kustomization")


@cache
def _schema() -> Json:
    spec = mapping_at(flux_schema(f"{KUSTOMIZATION.group}/v1", KUSTOMIZATION.name), "properties", "spec")
    return spec | {"properties": {name: spec["properties"][name] for name in _READ}}


def _faults(value: Any, schema: Json, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    # A variable of any type can be rendered, so the rest of the change is still shown.
    if value is None or isinstance(value, Unknown) or path[:-1] == ("spec", "postBuild", "substitute"):
        return
    expected, words = _TYPES.get(schema.get("type", ""), (object, ""))
    if "enum" in schema and value not in schema["enum"]:
        yield path, " or ".join(schema["enum"])
    elif not isinstance(value, expected):
        yield path, words
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _faults(item, schema.get("items", {}), (*path, index))
    elif isinstance(value, dict):
        for key, child in value.items():
            if inner := dig(schema, "properties", key) or schema.get("additionalProperties"):
                yield from _faults(child, inner, (*path, key))

"""A Kustomization's spec from the checkout, which no API server has validated yet."""

from collections.abc import Iterator
from typing import Any

from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.support.documents import FieldPath, dotted
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.unknown import Unknown

# A dict is a mapping, with "*" for any key; a list is a list of its one item; a tuple holds the allowed words.
_SPEC = {
    **dict.fromkeys(("path", "targetNamespace", "namePrefix", "nameSuffix", "serviceAccountName"), str),
    **dict.fromkeys(("prune", "force", "suspend", "ignoreMissingComponents"), bool),
    "deletionPolicy": ("MirrorPrune", "Delete", "WaitForTermination", "Orphan"),
    "sourceRef": {
        "kind": ("GitRepository", "OCIRepository", "Bucket", "ExternalArtifact"),
        "name": str,
        "namespace": str,
    },
    "decryption": {"provider": ("sops",)},
    "components": [str],
    "patches": [{"patch": str, "target": {"*": str}}],
    "images": [{"*": str}],
    "commonMetadata": {"*": {"*": str}},
    "postBuild": {
        "substitute": {},
        "substituteFrom": [{"kind": ("ConfigMap", "Secret"), "name": str, "optional": bool}],
    },
    "ignore": [{"paths": [str], "target": {"*": str}}],
}
_TYPE_NAMES = {dict: "a mapping", list: "a list", str: "text", bool: "true or false"}


def check_spec(kustomization: Kustomization) -> None:
    """Refuse a field of the wrong type, since ignoring it could show a false deletion or hide a change."""
    for path, expected in _faults(kustomization.manifest.get("spec"), _SPEC, ("spec",)):
        raise FluxdiffError(f"{dotted(path)} must be {expected}, or the cluster will reject this Kustomization")


def _faults(value: Any, schema: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    if value is None or isinstance(value, Unknown):
        return
    if isinstance(schema, tuple):
        if value not in schema:
            yield path, " or ".join(schema)
        return
    expected = schema if isinstance(schema, type) else type(schema)
    if not isinstance(value, expected):
        yield path, _TYPE_NAMES[expected]
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _faults(item, schema[0], (*path, index))
    elif isinstance(value, dict):
        for key, child in value.items():
            if (inner := schema.get(key, schema.get("*"))) is not None:
                yield from _faults(child, inner, (*path, key))

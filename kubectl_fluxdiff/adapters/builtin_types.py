"""The fields of Kubernetes' own kinds, from the client's models. They are slow to load, so ask only in doubt."""

import re
import threading
from typing import Any

from kubectl_fluxdiff.documents import FieldPath, Json
from kubectl_fluxdiff.model.objects import ObjectId, version_of

_CONTAINER = re.compile(r"(?:List\[|Dict\[str, )(.+)\]")
_loading = threading.Lock()


def undeclared_fields(manifest: Json) -> list[FieldPath]:
    id = ObjectId.of(manifest)
    name = f"{version_of(manifest).capitalize()}{id.kind}"
    group = (id.group.partition(".")[0] or "core").capitalize()
    with _loading:
        from kubernetes.client import models

        return _undeclared(manifest, group + name if hasattr(models, group + name) else name, (), models)


def _undeclared(value: Any, type_name: str, path: FieldPath, models: Any) -> list[FieldPath]:
    if container := _CONTAINER.fullmatch(type_name):
        items = enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, dict) else ()
        return [found for step, item in items for found in _undeclared(item, container[1], (*path, step), models)]
    model = getattr(models, type_name, None) if isinstance(value, dict) else None
    if not hasattr(model, "attribute_map"):
        return []
    types = {key: model.openapi_types[attribute] for attribute, key in model.attribute_map.items()}  # type: ignore[union-attr]
    found: list[FieldPath] = []
    for key, child in value.items():
        found += _undeclared(child, types[key], (*path, key), models) if key in types else [(*path, key)]
    return found

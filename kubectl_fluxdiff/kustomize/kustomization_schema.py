"""The fields of a kustomization file, and how Go reads them: key case is ignored."""

from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.gocompat.scalars import go_text
from kubectl_fluxdiff.gocompat.yamlio import Unquoted
from kubectl_fluxdiff.support.documents import FieldPath, dotted
from kubectl_fluxdiff.support.errors import FluxdiffError


def _texts(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, str)


# In a schema, a dict stands for a Go struct, and a list holds the schema of its items. TEXT_MAP stands for a map from
# text to text, and None allows any value.
TEXT_MAP = object()
# sigs.k8s.io/yaml does not look into embedded Go structs, so there a number is an error instead of becoming text.
_STRICT_TEXT = object()
_STRICT_TEXT_MAP = object()
_SELECTOR = {
    **dict.fromkeys(("group", "version", "kind", "name", "namespace"), _STRICT_TEXT),
    **_texts("labelSelector", "annotationSelector"),
}
_PATCH = {**_texts("path", "patch"), "target": _SELECTOR, "options": None}
_IMAGE = _texts("name", "newName", "newTag", "tagSuffix", "digest")
_OPTIONS = {"labels": TEXT_MAP, "annotations": TEXT_MAP, "disableNameSuffixHash": None, "immutable": None}
_GENERATOR = {
    **dict.fromkeys(("namespace", "name", "behavior", "env"), _STRICT_TEXT),
    **{field: [_STRICT_TEXT] for field in ("literals", "files", "envs")},
    "type": str,
    "options": _OPTIONS | dict.fromkeys(("labels", "annotations"), _STRICT_TEXT_MAP),
}
_REPLACEMENT = {"path": str, "source": None, "sourceValue": _STRICT_TEXT, "targets": None}
KUSTOMIZATION = {
    **_texts("apiVersion", "kind", "namePrefix", "nameSuffix", "namespace"),
    **dict.fromkeys(("commonLabels", "commonAnnotations", "openapi"), TEXT_MAP),
    **{field: [str] for field in ("resources", "bases", "components", "crds", "configurations", "buildMetadata")},
    **{field: [str] for field in ("generators", "transformers", "validators", "patchesStrategicMerge")},
    **dict.fromkeys(("vars", "sortOptions", "helmGlobals", "helmCharts", "helmChartInflationGenerator")),
    "metadata": {**_texts("name", "namespace"), "labels": TEXT_MAP, "annotations": TEXT_MAP},
    "labels": [{"pairs": TEXT_MAP, "includeSelectors": None, "includeTemplates": None, "fields": None}],
    "patches": [_PATCH],
    "patchesJson6902": [_PATCH],
    "images": [_IMAGE],
    "imageTags": [_IMAGE],
    "replacements": [_REPLACEMENT],
    "replicas": [{"name": str, "count": None}],
    "configMapGenerator": [_GENERATOR],
    "secretGenerator": [_GENERATOR],
    "generatorOptions": _OPTIONS,
}
BUILT_IN_PLUGIN = {
    **_texts("path", "env", "targetFilePath"),
    **{field: [str] for field in ("paths", "files", "envs")},
    "replacements": [_REPLACEMENT],
}


def _spelled_as_in(schema: dict[str, Any], key: str) -> str:
    """Return the schema's own spelling of the key, or "" if it has no such field."""
    return key if key in schema else next((own for own in schema if own.casefold() == key.casefold()), "")


def conform(value: Any, schema: Any, dropped: list[FieldPath] | None = None, path: FieldPath = ()) -> Any:
    """Spell each known key as the schema does.

    With `dropped`, read as leniently as Flux reads the top file: unknown fields go there, and scalars become text.
    An `Unquoted` stays one, with that text as its value.
    """
    if isinstance(schema, dict) and isinstance(value, dict):
        result = {}
        for key, child in sorted(value.items()):
            if name := _spelled_as_in(schema, key):
                result[name] = conform(child, schema[name], dropped, (*path, name))
            elif dropped is None:
                result[key] = child
            else:
                dropped.append((*path, key))
        return result
    if isinstance(schema, list) and isinstance(value, list):
        return [conform(item, schema[0], dropped, (*path, index)) for index, item in enumerate(value)]
    if schema in (TEXT_MAP, _STRICT_TEXT_MAP) and isinstance(value, dict):
        text = str if schema is TEXT_MAP else _STRICT_TEXT
        return {key: conform(child, text, dropped, (*path, key)) for key, child in value.items()}
    if schema is _STRICT_TEXT and isinstance(value, Unquoted):
        raise FluxdiffError(f"{dotted(path)} must be text; quote it", line=value.line)
    if schema is str and isinstance(value, Unquoted):
        return replace(value, value=go_text(value.value))
    if schema is str and dropped is not None and isinstance(value, int | float):
        return go_text(value)
    return value

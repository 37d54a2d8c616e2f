"""Making kustomize tell, in one build, where each object was defined and which files and patches it met.

Kustomize keeps no such record. So our copy of the files adds an annotation at each of those places, and the
annotations that an object comes out with are its history.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import yaml

from kubectl_fluxdiff.gocompat import patterns
from kubectl_fluxdiff.kinds.kustomization.tracing.operations import GENERATOR_FIELDS, PATCH_FIELDS, listed_path
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.kustomize.references import Role
from kubectl_fluxdiff.support.documents import Json, list_at, mapping_at, merge_maps, text_at, to_bytes, without
from kubectl_fluxdiff.trace.written import Written

# Kustomize restores annotations with this prefix after a JSON patch has replaced all of them.
_PREFIX = "internal.config.kubernetes.io/fluxdiff-"
_TEXT, _MAP = "tag:yaml.org,2002:str", "tag:yaml.org,2002:map"


def mark(*place: object) -> str:
    """The annotation that stands for a place: a file, and what picks a part of it."""
    return _PREFIX + hashlib.sha256(ascii(place).encode()).hexdigest()[:16]


def marks_on(manifest: Json) -> frozenset[str]:
    return frozenset(key for key in mapping_at(manifest, "metadata", "annotations") if key.startswith(_PREFIX))


def unmarked(manifest: Json) -> Json:
    metadata = mapping_at(manifest, "metadata")
    annotations = without(mapping_at(metadata, "annotations"), *marks_on(manifest))
    own = without(metadata, "annotations") | ({"annotations": annotations} if annotations else {})
    return manifest | {"metadata": own}


def with_marked_manifests(plan: Plan, kind: str) -> tuple[Plan, dict[str, tuple[str, Written]]]:
    """The plan with a mark on each manifest of a kind and, for each mark, that manifest and its file."""
    inputs, definitions = dict(plan.inputs), {}
    for path, use in plan.uses.items():
        if use.role is not Role.RESOURCE or to_bytes(kind) not in inputs[path]:
            continue
        # Our own reader goes first, because PyYAML's composer has no limit on depth.
        documents = {
            document.position.line: document for document in Written.in_file(inputs[path], plan.tree.origin(path))
        }
        nodes = list(yaml.compose_all(inputs[path], yaml.CSafeLoader)) if documents else []
        roots = [(node, documents.get(node.start_mark.line + 1)) for node in nodes]
        found = [pair for node, document in roots if document for pair in _manifests(node, document, kind)]
        for number, (node, manifest) in enumerate(found):
            _annotate(node, mark(path, number))
            definitions[mark(path, number)] = path, manifest
        if found:
            kept = [node for node, document in roots if document]
            inputs[path] = to_bytes(yaml.serialize_all(kept, Dumper=yaml.CSafeDumper, allow_unicode=True, width=-1))
    return replace(plan, inputs=inputs), definitions


def with_marked_entries(plan: Plan, kind: str) -> Plan:
    """The plan in which each kustomization file, generator and patch marks the objects of a kind that it meets.

    A patch that is None is left out, and the others keep their marks.
    """
    return replace(plan, kustomizations={file: _marked_file(plan, file, kind) for file in plan.kustomizations})


def patch_documents(plan: Plan, file: str, entry: Written) -> list[Written]:
    """What an entry of `patches` or of an older field holds, whether in a file or inline."""
    is_legacy = isinstance(entry.value, str)
    path = listed_path(file, entry.value if is_legacy else text_at(entry.value, "path"))
    if path in plan.inputs:
        return Written.in_file(plan.inputs[path], plan.tree.origin(path))
    return (entry if is_legacy else entry.at("patch")).documents()


def _marked_file(plan: Plan, file: str, kind: str) -> Json:
    document = dict(plan.kustomizations[file])
    for field in PATCH_FIELDS:
        if entries := Written.in_object(document).at(field).items():
            document[field] = [
                patch
                for index, entry in enumerate(entries)
                for patch in (
                    *_markers(patch_documents(plan, file, entry), entry, kind, file, field, index),
                    entry.value,
                )
                if patch is not None
            ]
    field = GENERATOR_FIELDS.get(kind, "")
    if generators := list_at(document, field):
        document[field] = [
            merge_maps(mapping_at(entry), {"options": {"annotations": {mark(file, field, index): "x"}}})
            for index, entry in enumerate(generators)
        ]
    marker = {
        "apiVersion": "builtin",
        "kind": "AnnotationsTransformer",
        "metadata": {"name": "fluxdiff-mark"},
        "annotations": {mark(file): "x"},
        "fieldSpecs": [{"kind": kind, "path": "metadata/annotations", "create": True}],
    }
    return document | {"transformers": [*list_at(document, "transformers"), json.dumps(marker)]}


def _markers(documents: list[Written], entry: Written, kind: str, *place: object) -> Iterator[Any]:
    """Patches that mark whatever this one selects. Each is of the same type, so that it has no other side effect."""
    target = mapping_at(entry.value, "target")
    if not patterns.fullmatch(text_at(target, "kind") or ".*", kind):
        return
    selects = {"target": target | {"kind": kind}} if entry.at("target").value is not None else {}
    for number, document in enumerate(documents):
        key, patch = mark(*place, number), document.value
        if isinstance(patch, list):
            operation = {"op": "add", "path": f"/metadata/annotations/{key.replace('/', '~1')}", "value": "x"}
            yield {"patch": json.dumps([operation]), **selects}
        elif selects or text_at(patch, "kind") == kind:
            names = {name: text for name in ("name", "namespace") if (text := text_at(patch, "metadata", name))}
            metadata = {"name": "any", **names, "annotations": {key: "x"}}
            text = json.dumps({"apiVersion": text_at(patch, "apiVersion"), "kind": kind, "metadata": metadata})
            yield text if isinstance(entry.value, str) else {"patch": text, **selects}


def _manifests(node: Any, written: Written, kind: str) -> Iterator[tuple[Any, Written]]:
    own_kind = text_at(written.value, "kind")
    if own_kind == kind:
        yield node, written
    elif own_kind.endswith("List") and isinstance(items := _child(node, "items"), yaml.SequenceNode):
        for item, manifest in zip(items.value, written.at("items").items(), strict=False):
            yield from _manifests(item, manifest, kind)


def _child(node: Any, name: str) -> Any:
    return next((child for key, child in node.value if key.value == name), None)


def _annotate(node: Any, key: str) -> None:
    """Working on YAML nodes keeps each value's quotes, which decide its type."""
    for name in ("metadata", "annotations"):
        old = _child(node, name)
        if old is None and name == "metadata":
            return
        # The map is copied, because an alias may put it in other places too.
        new = yaml.MappingNode(_MAP, list(old.value) if isinstance(old, yaml.MappingNode) else [])
        node.value = [*(pair for pair in node.value if pair[0].value != name), (yaml.ScalarNode(_TEXT, name), new)]
        node = new
    node.value.append((yaml.ScalarNode(_TEXT, key), yaml.ScalarNode(_TEXT, "x")))

"""The line of an operation that writes a field.

A build shows that an operation changed a field. Only its text shows which line did so, and that it wrote the value
which the field had already.
"""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from kubectl_fluxdiff.model.objects import IDENTITY_PATHS, SECRET
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, item_name, mapping_at, same, text_at, to_text
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.trace.field_path import Selector, descend, pointer_steps, resolve, value_at
from kubectl_fluxdiff.trace.history import History
from kubectl_fluxdiff.trace.operations import GENERATOR_FIELDS, PATCH_FIELDS, Operation, listed_path
from kubectl_fluxdiff.trace.places import Place, Written

_IMAGE_NAME = re.compile(r"(.*?)(?::[^/@]*)?(?:@.*)?", re.DOTALL)


@record
class Write:
    place: Place
    is_sure: bool = False
    """It holds the value that the field has after the operation, so it counts even if nothing changed."""


def write_of(history: History, operation: Operation, selector: Selector, state: Json) -> Write | None:
    """`state` is the object after the operation."""
    entry, field, value = history.build.entry(operation), operation.field, value_at(state, selector)
    if field in PATCH_FIELDS:
        writes = [write_in_patch(patch, selector, state) for patch in history.patches_in(operation)]
        return next(filter(None, reversed(writes)), None)
    if field in GENERATOR_FIELDS.values():
        return _in_generator(history, operation, entry, selector)
    if field in ("images", "imageTags") and selector[-1] == "image":
        return write_in_image(entry, value)
    if field == "replicas" and selector == ("spec", "replicas"):
        names = {
            text_at(manifest, "metadata", "name")
            for manifest in (state, history.manifest and history.manifest[1].value)
        }
        return _holding(entry.at("count"), value) if entry.at("name").value in names else None
    if field == "namespace" and selector == ("metadata", "namespace"):
        return _holding(entry, value)
    if field in ("labels", "commonLabels", "commonAnnotations"):
        pair = (entry.at("pairs") if field == "labels" else entry).at(selector[-1])
        holder = "annotations" if field == "commonAnnotations" else "labels"
        is_sure = selector[:-1] == ("metadata", holder) and same(pair.value, value)
        return None if pair.value is None else Write(pair.place, is_sure)
    return None


def place_of(history: History, operation: Operation) -> Place:
    """The nearest place to show for an operation that changed a field without naming it."""
    entry, plan = history.build.entry(operation), history.build.plan
    if operation.field in PATCH_FIELDS:
        return history.patches_in(operation)[-1].place
    if operation.field in ("images", "imageTags"):
        return _new_image(entry).place
    path = listed_path(operation.file, text_at(entry.value, "path") or entry.value)
    documents = Written.in_file(plan.inputs[path], plan.tree.origin(path)) if path in plan.inputs else []
    if len(documents) == 1:
        return documents[0].place
    return Place(plan.tree.origin(path)) if documents else entry.place


def field_in(manifest: Written, selector: Selector) -> Written | None:
    for spelling in _spellings(manifest.value, selector):
        if (path := resolve(manifest.value, spelling)) is not None:
            return manifest.at(*path)
    return None


def write_in_patch(patch: Written, selector: Selector, state: Json) -> Write | None:
    if isinstance(patch.value, list):
        writes = [write for step in patch.items() for write in _in_json_operation(step, selector, state)]
        return max(reversed(writes), key=lambda write: write.is_sure, default=None)
    if selector in IDENTITY_PATHS:
        return None
    if field := field_in(patch, selector):
        # A Secret's value has two spellings, so it cannot be compared as it is written.
        is_secret = text_at(state, "kind") == SECRET.name and selector[:-1] == ("data",)
        return Write(field.place, True) if is_secret else _holding(field, value_at(state, selector))
    nearest = patch.at(*descend(patch.value, selector))
    may_remove = not isinstance(nearest.value, dict | list) or "$patch" in nearest.value
    return Write(nearest.place) if may_remove else None


def write_in_image(entry: Written, image: Any) -> Write | None:
    """`image` is the result, so an entry that renames it is no proof that the entry applied."""
    name = _IMAGE_NAME.sub(r"\1", image, count=1) if isinstance(image, str) else None
    if name is None or name not in (entry.at("name").value, entry.at("newName").value):
        return None
    return Write(_new_image(entry).place, name == entry.at("name").value)


def _new_image(entry: Written) -> Written:
    fields = (entry.at(name) for name in ("digest", "newTag", "tagSuffix", "newName"))
    return next((field for field in fields if field.value), entry)


def _holding(written: Written, value: Any) -> Write:
    return Write(written.place, same(written.value, value))


def _spellings(manifest: Any, selector: Selector) -> list[Selector]:
    """The API server moves a Secret's `stringData` into its `data`."""
    if selector[0] == "data" and "stringData" in manifest:
        return [("stringData", *selector[1:]), selector]
    return [selector]


def _in_json_operation(operation: Written, selector: Selector, state: Json) -> Iterator[Write]:
    pointer = pointer_steps(text_at(operation.value, "path"))
    pointer = ("data", *pointer[1:]) if pointer[:1] == ("stringData",) else pointer
    if text_at(operation.value, "op") == "test":
        return
    if not _is_on_the_way(pointer, descend(state, selector), selector, state):
        return
    value, rest = operation.at("value"), selector[len(pointer) :]
    if "value" not in mapping_at(operation.value) or len(pointer) > len(selector):
        yield Write(operation.place)
    elif (path := resolve(value.value, rest)) is None:
        yield Write(value.place)
    elif pointer[-1:] != ("-",) or item_name(value.value) == item_name(value_at(state, selector[: len(pointer)])):
        yield _holding(value.at(*path), value_at(state, selector))


def _is_on_the_way(pointer: tuple[str, ...], known: FieldPath, selector: Selector, state: Json) -> bool:
    """Whether a pointer leads to the field, to something that holds it, or into it."""
    path = (*known, *selector[len(known) :])
    for depth, (step, own) in enumerate(zip(pointer, path, strict=False)):
        is_gone = depth >= len(known) and isinstance(dig(state, *known[:depth]), list) and step.isdecimal()
        if not (step == str(own) or is_gone or (step == "-" and isinstance(own, int))):
            return False
    return True


def _in_generator(history: History, operation: Operation, entry: Written, selector: Selector) -> Write | None:
    if len(selector) != 2 or selector[0] not in ("data", "binaryData"):
        return None
    plan, key = history.build.plan, str(selector[1])
    for literal in entry.at("literals").items():
        if str(literal.value).partition("=")[0] == key:
            return Write(literal.place, True)
    for file in entry.at("files").items():
        name, _, target = str(file.value).rpartition("=")
        if (name or posixpath.basename(target)) == key:
            return Write(Place(plan.tree.origin(listed_path(operation.file, target)), 1, text_line=1), True)
    for file in (*entry.at("envs").items(), entry.at("env")):
        path = listed_path(operation.file, file.value)
        for number, line in enumerate(to_text(plan.inputs.get(path, b"")).removeprefix("\ufeff").split("\n"), 1):
            if line.strip().partition("=")[0] == key:
                return Write(Place(plan.tree.origin(path), number), True)
    return None

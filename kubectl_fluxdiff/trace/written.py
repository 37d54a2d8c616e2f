"""Where a value is written: in a file or a field of a Flux object, within text that is YAML itself, or in a patch."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.gocompat import patterns, yamlio
from kubectl_fluxdiff.model.objects import IDENTITY_PATHS, SECRET, ObjectId
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, item_name, mapping_at, same, text_at
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import as_written
from kubectl_fluxdiff.trace.field_path import Selector, descend, pointer_steps, resolve, value_at

_IMAGE_NAME = re.compile(r"(.*?)(?::[^/@]*)?(?:@.*)?", re.DOTALL)


@record
class Position:
    file: str | None = None
    line: int | None = None
    """The line in the file or, if `field` is set, in that field's text."""
    text_line: int | None = None
    """The line where the value's text starts, if its lines can be counted from there."""
    field: FieldPath = ()
    """In place of a file: a field of an object, such as an item of a Kustomization's `spec.patches`."""

    def within(self, line: int | None, text_line: int | None = None) -> "Position":
        """The position of one line inside the text that is written here."""
        if not (line and self.text_line):
            return replace(self, text_line=None)
        before = self.text_line - 1
        return replace(self, line=before + line, text_line=text_line and before + text_line)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else str(self.file)


@record
class Written:
    """A value that can tell where each of its parts is written."""

    value: Any
    _position_of: Callable[[FieldPath], Position]

    @classmethod
    def in_object(cls, manifest: Json) -> "Written":
        return cls(as_written(manifest), lambda path: Position(text_line=1, field=path))

    @classmethod
    def in_file(cls, content: bytes, file: str) -> "list[Written]":
        return cls(content, lambda _: Position(file, text_line=1)).documents()

    @property
    def position(self) -> Position:
        return self._position_of(())

    def at(self, *path: str | int) -> "Written":
        return Written(dig(self.value, *path), lambda rest: self._position_of((*path, *rest)))

    def items(self) -> "list[Written]":
        return [self.at(index) for index in range(len(self.value))] if isinstance(self.value, list) else []

    def documents(self) -> "list[Written]":
        """The YAML documents that this text holds. There are none if it cannot be parsed."""
        try:
            text = self.value if isinstance(self.value, str | bytes) else ""
            return [self._document(found) for found in yamlio.parse(text, lines=True, unique_keys=False)]
        except yamlio.YamlError:
            return []

    def _document(self, document: yamlio.Document) -> "Written":
        def position_of(path: FieldPath) -> Position:
            # What an alias brings in has no lines of its own, so it is put at the alias.
            holders = (path[:end] for end in range(len(path), 0, -1))
            line = next((document.lines[holder] for holder in holders if holder in document.lines), document.line)
            return self.position.within(line, document.text_lines.get(path))

        return Written(document.value, position_of)


@record
class Write:
    position: Position
    is_sure: bool = False
    """It holds the value that the field has after the operation, so it counts even if nothing changed."""


def field_in(manifest: Written, selector: Selector) -> Written | None:
    for spelling in _spellings(manifest.value, selector):
        if (path := resolve(manifest.value, spelling)) is not None:
            return manifest.at(*path)
    return None


def writes_in_patches(entries: Written, selector: Selector, state: Json) -> Iterator[Write]:
    """The inline patches that hold the value which the field has in `state`. Without a build, no other is known."""
    id = ObjectId.of(state)
    for entry in entries.items():
        for patch in entry.at("patch").documents():
            write = _may_select(entry.at("target").value, patch.value, id) and write_in_patch(patch, selector, state)
            if write and write.is_sure:
                yield write


def write_in_patch(patch: Written, selector: Selector, state: Json) -> Write | None:
    if isinstance(patch.value, list):
        writes = [write for step in patch.items() for write in _in_json_operation(step, selector, state)]
        return max(reversed(writes), key=lambda write: write.is_sure, default=None)
    if selector in IDENTITY_PATHS:
        return None
    if field := field_in(patch, selector):
        # A Secret's value has two spellings, so it cannot be compared as it is written.
        is_secret = text_at(state, "kind") == SECRET.name and selector[:-1] == ("data",)
        return Write(field.position, True) if is_secret else holding(field, value_at(state, selector))
    nearest = patch.at(*descend(patch.value, selector))
    may_remove = not isinstance(nearest.value, dict | list) or "$patch" in nearest.value
    return Write(nearest.position) if may_remove else None


def write_in_image(entry: Written, image: Any) -> Write | None:
    """`image` is the result, so an entry that renames it is no proof that the entry applied."""
    name = _IMAGE_NAME.sub(r"\1", image, count=1) if isinstance(image, str) else None
    if name is None or name not in (entry.at("name").value, entry.at("newName").value):
        return None
    return Write(new_image(entry).position, name == entry.at("name").value)


def new_image(entry: Written) -> Written:
    fields = (entry.at(name) for name in ("digest", "newTag", "tagSuffix", "newName"))
    return next((field for field in fields if field.value), entry)


def holding(written: Written, value: Any) -> Write:
    return Write(written.position, same(written.value, value))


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
        yield Write(operation.position)
    elif (path := resolve(value.value, rest)) is None:
        yield Write(value.position)
    elif pointer[-1:] != ("-",) or item_name(value.value) == item_name(value_at(state, selector[: len(pointer)])):
        yield holding(value.at(*path), value_at(state, selector))


def _is_on_the_way(pointer: tuple[str, ...], known: FieldPath, selector: Selector, state: Json) -> bool:
    """Whether a pointer leads to the field, to something that holds it, or into it."""
    path = (*known, *selector[len(known) :])
    for depth, (step, own) in enumerate(zip(pointer, path, strict=False)):
        is_gone = depth >= len(known) and isinstance(dig(state, *known[:depth]), list) and step.isdecimal()
        if not (step == str(own) or is_gone or (step == "-" and isinstance(own, int))):
            return False
    return True


def _may_select(target: Any, patch: Any, id: ObjectId) -> bool:
    if target is None:
        return (text_at(patch, "kind"), text_at(patch, "metadata", "name")) == (id.kind, id.name)
    return all(
        patterns.fullmatch(text_at(target, key) or ".*", own) for key, own in (("kind", id.kind), ("name", id.name))
    )

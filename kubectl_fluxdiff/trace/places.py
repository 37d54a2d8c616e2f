"""Where a value is written: in a file, or in a field of a Flux object, and within text that is YAML itself."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig
from kubectl_fluxdiff.support.records import record


@record
class Place:
    file: str | None = None
    line: int | None = None
    """The line in the file or, if `field` is set, in that field's text."""
    text_line: int | None = None
    """The line where the value's text starts, if its lines can be counted from there."""
    field: FieldPath = ()
    """In place of a file: a field of a live object, such as an item of a Kustomization's `spec.patches`."""

    def within(self, line: int | None, text_line: int | None = None) -> "Place":
        """The place of one line inside the text that is written here."""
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
    _place_of: Callable[[FieldPath], Place]

    @classmethod
    def in_object(cls, manifest: Json) -> "Written":
        return cls(manifest, lambda path: Place(text_line=1, field=path))

    @classmethod
    def in_file(cls, content: bytes, file: str) -> "list[Written]":
        return cls(content, lambda _: Place(file, text_line=1)).documents()

    @property
    def place(self) -> Place:
        return self._place_of(())

    def at(self, *path: str | int) -> "Written":
        return Written(dig(self.value, *path), lambda rest: self._place_of((*path, *rest)))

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
        def place_of(path: FieldPath) -> Place:
            # What an alias brings in has no lines of its own, so it is placed at the alias.
            holders = (path[:end] for end in range(len(path), 0, -1))
            line = next((document.lines[holder] for holder in holders if holder in document.lines), document.line)
            return self.place.within(line, document.text_lines.get(path))

        return Written(document.value, place_of)

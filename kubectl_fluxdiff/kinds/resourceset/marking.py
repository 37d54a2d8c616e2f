"""Turning a value and its twin into what a template works with, where marks tell the secret and the unknown."""

from collections.abc import Iterator
from typing import Any

import yaml

from kubectl_fluxdiff.gocompat.template.errors import Refusal
from kubectl_fluxdiff.gocompat.template.marks import Secret, Unknowns
from kubectl_fluxdiff.gocompat.template.marshal import to_yaml
from kubectl_fluxdiff.gocompat.template.source import Source, secret_parts
from kubectl_fluxdiff.gocompat.template.values import Int64, is_integer
from kubectl_fluxdiff.kinds.resourceset.masking import compose, span_of
from kubectl_fluxdiff.kinds.resourceset.owner import ResourceSet
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.support.documents import FieldPath, dig, dotted, map_leaves, same
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import STAND_IN, Unknown


def marked(value: Any, twin: Any, unknowns: Unknowns) -> Any:
    """Return a copy of `value` in which all that the twin hides is marked. A template may edit the copy."""
    if isinstance(value, dict) and isinstance(twin, dict) and value.keys() <= twin.keys():
        return {key: marked(child, twin[key], unknowns) for key, child in value.items()}
    if isinstance(value, list) and isinstance(twin, list) and len(value) == len(twin):
        return [marked(item, shown, unknowns) for item, shown in zip(value, twin, strict=True)]
    plain = _as_go_reads_it(value, unknowns)
    if same(value, twin):
        return plain
    in_part = isinstance(value, str) and isinstance(twin, str) and HIDDEN in twin
    return Secret(plain, twin.replace(HIDDEN, STAND_IN) if in_part else None)


def _as_go_reads_it(value: Any, unknowns: Unknowns) -> Any:
    def converted(_: FieldPath, leaf: Any) -> Any:
        if is_integer(leaf):
            return Int64(leaf) if -(2**63) <= leaf < 2**63 else float(leaf)
        return unknowns.encode(leaf) if isinstance(leaf, Unknown) else leaf

    return map_leaves(value, converted)


@record
class Template:
    """A `resourcesTemplate`, or an item of `resources`, which the operator writes as YAML before it runs it."""

    path: FieldPath
    source: Source
    shown: Any

    @classmethod
    def at(cls, resource_set: ResourceSet, path: FieldPath, unknowns: Unknowns) -> "Template":
        value, twin = dig(resource_set.manifest, *path), dig(resource_set.shown, *path)
        plain = _as_go_reads_it(value, unknowns)
        if isinstance(path[-1], int):
            try:
                text = to_yaml(plain)
            except Refusal:
                raise FluxdiffError(f"{dotted(path)} holds a control character, which the operator refuses") from None
            secret = [] if same(value, twin) else _secret_fields(text, compose(text), value, twin)
        elif isinstance(text := plain, str):
            secret = [] if same(value, twin) else _secret_lines(text, twin, 0)
        else:
            raise FluxdiffError(f"{dotted(path)} must be text")
        return cls(path, Source(text, tuple(secret)), twin)

    @property
    def is_item(self) -> bool:
        return isinstance(self.path[-1], int)

    def locate(self, offset: int) -> tuple[FieldPath, int]:
        """The field of the ResourceSet that holds this place in the template, and the line within that field."""
        text, path, twin = self.source.text, self.path, self.shown
        if not self.is_item:
            return path, self.source.line_of(offset)
        node = compose(text)
        while isinstance(node, yaml.CollectionNode):
            found = next(((step, child) for step, child in _children(node) if offset in span_of(child)), None)
            if found is None or dig(twin, found[0]) is None:
                return path, 1
            path, twin, node = (*path, found[0]), dig(twin, found[0]), found[1]
        return path, max(1, text.count("\n", span_of(node).start, offset)) if node.style == "|" else 1


def _children(node: yaml.Node) -> Iterator[tuple[str | int, Any]]:
    if isinstance(node, yaml.MappingNode):
        return ((key.value, child) for key, child in node.value)
    return enumerate(node.value)


def _secret_fields(text: str, node: Any, value: Any, twin: Any) -> list[range]:
    """The parts of `text` that write what the twin hides."""
    span = span_of(node)
    parts: list[range] = []
    if isinstance(value, dict) and isinstance(twin, dict):
        for key, child in node.value:
            if key.value in twin and key.value in value:
                parts += _secret_fields(text, child, value[key.value], twin[key.value])
            else:
                parts.append(range(span_of(key).start, span_of(child).stop))
    elif isinstance(value, list) and isinstance(twin, list) and len(value) == len(twin):
        for child, item, shown in zip(node.value, value, twin, strict=True):
            parts += _secret_fields(text, child, item, shown)
    elif not same(value, twin):
        if not isinstance(node, yaml.ScalarNode):
            return [span]
        # The header line of a block, and the quotes around a text, are not part of the value.
        opening = 1 if node.style else 0
        closing = 1 if node.style in ("'", '"') else 0
        start = text.index("\n", span.start) + 1 if node.style == "|" else span.start + opening
        end = span.stop - closing
        parts = _secret_lines(text[start:end], twin, start)
    return parts


def _secret_lines(text: str, twin: Any, start: int) -> list[range]:
    """Find the secret parts of each line, whatever its indentation. `start` is the offset of `text`."""
    lines = text.rstrip("\n").split("\n")
    twins = twin.rstrip("\n").split("\n") if isinstance(twin, str) and HIDDEN in twin else []
    if len(lines) != len(twins):
        return [range(start, start + len(text))]
    parts = []
    for line, shown in zip(lines, twins, strict=True):
        offset = start + len(line) - len(line.lstrip(" "))
        found = secret_parts(line.lstrip(" "), shown.lstrip(" "), HIDDEN)
        parts += [range(offset + part.start, offset + part.stop) for part in found]
        start += len(line) + 1
    return parts

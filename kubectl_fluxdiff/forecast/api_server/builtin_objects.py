"""An object of a built-in kind against its Go types, and against the rules in builtin_rules.py."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kubectl_fluxdiff.forecast.api_server import builtin_rules as rules
from kubectl_fluxdiff.forecast.api_server.builtin_relations import RELATIONS
from kubectl_fluxdiff.forecast.api_server.names import DATA_KEY, label_refusals, metadata_refusals
from kubectl_fluxdiff.forecast.api_server.refusal import (
    Refusal,
    has_unknown,
    has_variable,
    must,
    nearest,
    one_of,
    repeated,
    required,
)
from kubectl_fluxdiff.forecast.api_server.structure import repeats
from kubectl_fluxdiff.forecast.api_server.values import TYPE_NAMES, of_type
from kubectl_fluxdiff.gocompat.scalars import SCALARS
from kubectl_fluxdiff.model.builtin_kinds import fields_of
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, list_at, mapping_at
from kubectl_fluxdiff.support.unknown import Unknown

OBJECT_META = "meta/v1.ObjectMeta"
_SCALAR_NAMES = {
    "string": TYPE_NAMES["string"],
    "bool": TYPE_NAMES["boolean"],
    "int32": TYPE_NAMES["integer"],
    "int64": TYPE_NAMES["integer"],
    "bytes": "base64",
    "intorstring": "a whole number or text",
    "quantity": "a quantity, such as 500m or 1Gi",
    "time": "a time, such as 2030-01-31T12:00:00Z",
    "microtime": "a time, such as 2030-01-31T12:00:00.000000Z",
}
# The server checks only the types of these fields, or does so in some of its releases.
_UNVALIDATED = frozenset({"status", "volumeClaimTemplates"})


@dataclass
class TypedCheck:
    refusals: list[Refusal] = field(default_factory=list)
    undeclared: dict[FieldPath, str | None] = field(default_factory=dict)
    """Each field that the Go type lacks, with the field that was probably meant."""
    repeated: list[Refusal] = field(default_factory=list)
    """Only server-side apply is sure to refuse these."""

    def visit(self, value: Any, type: str, path: FieldPath) -> None:
        if value is None or isinstance(value, Unknown):
            return
        type = type.removeprefix("*")
        if scalar := SCALARS.get(type):
            try:
                scalar.convert(value)
            except (ValueError, OverflowError):
                self.refusals.append(must(path, of_type(_SCALAR_NAMES[type], value)))
        elif not isinstance(value, list if type.startswith("[]") else dict):
            self.refusals.append(must(path, f"be {TYPE_NAMES['array' if type.startswith('[]') else 'object']}"))
        elif type.startswith(("[]", "{}")):
            for step, item in value.items() if isinstance(value, dict) else enumerate(value):
                self.visit(item, type[2:], (*path, step))
        elif isinstance(value, dict):
            self._struct(value, type, path)

    def _struct(self, value: Json, struct: str, path: FieldPath) -> None:
        fields = fields_of(struct)
        for name, child in value.items():
            if name in fields:
                self.visit(child, fields[name].type, (*path, name))
            elif not has_variable(name):
                self.undeclared[*path, name] = nearest(name, fields.keys() - value.keys())
        if _UNVALIDATED.isdisjoint(path):
            self.refusals += [*_missing(value, struct, path), *_invalid(value, struct, path)]
            self.repeated += _repeated(value, struct, path)


def _missing(struct_value: Json, struct: str, path: FieldPath) -> Iterator[Refusal]:
    for wanted in rules.REQUIRED.get(struct, ()):
        value: Any = struct_value
        steps = wanted.split(".")
        for depth, step in enumerate(steps, 1):
            if not isinstance(value, dict) or any(map(has_variable, value)):
                break
            value = value.get(step)
            # In Python, False equals 0, but a field that is false is not missing.
            if value in (None, "", [], 0) and value is not False:
                yield required((*path, *steps[:depth]))


def _invalid(value: Json, struct: str, path: FieldPath) -> Iterator[Refusal]:
    for name, child in value.items():
        if choices := rules.ENUMS.get(f"{struct} {name}"):
            words = {(name, i): item for i, item in enumerate(child)} if isinstance(child, list) else {(name,): child}
            wrong = (at for at, word in words.items() if isinstance(word, str) and word and word not in choices)
            yield from (must((*path, *at), one_of(choices)) for at in wrong)
    if struct in rules.NAMES and value.get("name"):
        yield from rules.NAMES[struct].refusals(value["name"], (*path, "name"))
    for name in rules.DATA_FIELDS.get(struct, ()):
        for key in mapping_at(value, name):
            yield from DATA_KEY.refusals(key, (*path, name, key), "have a key of")
    if relation := RELATIONS.get(struct):
        yield from relation(value, path)
    if struct == "core/v1.PodTemplateSpec":
        yield from metadata_refusals(mapping_at(value, "metadata"), (*path, "metadata"))
    elif struct == "core/v1.PodSpec":
        yield from label_refusals(mapping_at(value, "nodeSelector"), (*path, "nodeSelector"))
    elif struct in rules.WORKLOADS:
        yield from _unselected(value, path)


def _unselected(spec: Json, path: FieldPath) -> Iterator[Refusal]:
    labels = dig(spec, "template", "metadata", "labels")
    if not isinstance(labels, dict) or any(map(has_variable, labels)):
        return
    for key, wanted in mapping_at(spec, "selector", "matchLabels").items():
        if not has_unknown({key: [wanted, labels.get(key)]}) and (labels.get(key) or "") != (wanted or ""):
            yield must((*path, "template", "metadata", "labels", key), "have the value that the selector asks for")


def _repeated(value: Json, struct: str, path: FieldPath) -> Iterator[Refusal]:
    for name in value:
        if keys := rules.LIST_KEYS.get(f"{struct} {name}"):
            items = [{"protocol": "TCP"} | item if isinstance(item, dict) else item for item in list_at(value, name)]
            yield from (repeated((*path, name, index), keys) for index in repeats(items, keys))

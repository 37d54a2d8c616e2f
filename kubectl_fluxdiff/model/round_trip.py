"""An object read into its Go type and written out again (apimachinery's DefaultUnstructuredConverter)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from kubectl_fluxdiff.gocompat.scalars import SCALARS
from kubectl_fluxdiff.model.builtin_kinds import Field, builtin_kind, fields_of
from kubectl_fluxdiff.support.documents import FieldPath, Json, clone
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown


@record
class RoundTrip:
    result: Json | None
    """None if the kind has no Go type, or if a value does not fit its field."""
    undeclared: tuple[FieldPath, ...] = ()
    """The fields that the Go type lacks."""
    mismatched: tuple[FieldPath, ...] = ()
    """The values that do not fit their fields."""


def round_trip(manifest: Json, *, keep_undeclared: bool = False) -> RoundTrip:
    """Pass a manifest through its Go type. The result is a deep copy, in which each `Unknown` stays as it is."""
    kind = builtin_kind(manifest)
    if kind is None:
        return RoundTrip(None)
    walk = _Walk(keep_undeclared)
    result = walk.convert(manifest, kind.struct, ())
    return RoundTrip(None if walk.mismatched else result, tuple(walk.undeclared), tuple(walk.mismatched))


@dataclass
class _Walk:
    keep_undeclared: bool
    undeclared: list[FieldPath] = field(default_factory=list)
    mismatched: list[FieldPath] = field(default_factory=list)

    def convert(self, value: Any, type: str, path: FieldPath) -> Any:
        if isinstance(value, Unknown) or (type == "string" and isinstance(value, str)):
            return value
        if value is None:
            return clone(_zero(type))
        type = type.removeprefix("*")
        if scalar := SCALARS.get(type):
            try:
                return scalar.convert(value)
            except (ValueError, OverflowError):
                pass
        elif type.startswith("[]"):
            if isinstance(value, list):
                return [self.convert(item, type[2:], (*path, index)) for index, item in enumerate(value)]
        elif isinstance(value, dict):
            if type.startswith("{}"):
                return {key: self.convert(item, type[2:], (*path, key)) for key, item in value.items()}
            return self._struct(value, type, path)
        self.mismatched.append(path)
        return None

    def _struct(self, value: Json, struct: str, path: FieldPath) -> Json:
        fields, result = fields_of(struct), {}
        for name, child in value.items():
            if declared := fields.get(name):
                converted = self.convert(child, declared.type, (*path, name))
                if (converted and not declared.omit_zero) or not _is_omitted(declared, converted):
                    result[name] = converted
            else:
                self.undeclared.append((*path, name))
                if self.keep_undeclared:
                    result[name] = clone(child)
        for name, zero in _always_written(struct).items():
            if name not in result:
                result[name] = clone(zero)
        return result


def _is_omitted(declared: Field, value: Any) -> bool:
    if declared.omit_zero and value == _zero(declared.type):
        return True
    if value or not declared.omit_empty:
        return False
    return value is None if declared.type.startswith("*") else not _is_struct(declared.type)


def _is_struct(type: str) -> bool:
    return SCALARS[type].is_struct if type in SCALARS else not type.startswith(("*", "[]", "{}"))


def _zero(type: str) -> Any:
    if type in SCALARS:
        return SCALARS[type].zero
    return _always_written(type) if _is_struct(type) else None


@cache
def _always_written(struct: str) -> Mapping[str, Any]:
    """What Go writes for a struct in which nothing is set."""
    zeros = ((name, declared, _zero(declared.type)) for name, declared in fields_of(struct).items())
    return {name: zero for name, declared, zero in zeros if not _is_omitted(declared, zero)}

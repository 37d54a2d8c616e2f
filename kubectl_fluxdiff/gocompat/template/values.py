"""Go's types, as far as a template can tell them apart. Text holds any bytes, as `documents.to_text` decodes them."""

from collections.abc import Hashable, Iterable
from typing import Any

from kubectl_fluxdiff.support.documents import to_bytes

ANY = "interface {}"


class Int64(int):
    """What arithmetic returns. A function that takes an `int` refuses it."""

    @classmethod
    def wrapped(cls, value: int) -> "Int64":
        return cls((value + 2**63) % 2**64 - 2**63)


class Byte(int):
    """What `index` finds in a string."""


class Slice(list[Any]):
    """A list that is not a plain `[]interface {}`. A nil one is empty, and JSON writes it as null."""

    def __init__(self, items: Iterable[Any] = (), element: str = ANY, *, nil: bool = False) -> None:
        super().__init__(items)
        self.element = element
        self.nil = nil


class Unordered(Slice):
    """The keys or values of a map, which Go lists in another order each time."""


class StringMap(dict[str, str]):
    """What `split` returns. The functions for maps refuse it."""


_KINDS: dict[type, str] = {bool: "bool", int: "int", Int64: "int64", Byte: "uint8", float: "float64", str: "string"}


def kind_of(value: Any) -> str:
    if isinstance(value, list | dict):
        return "slice" if isinstance(value, list) else "map"
    return _KINDS.get(type(value), "invalid")


def type_of(value: Any) -> str:
    if isinstance(value, list):
        return f"[]{value.element if isinstance(value, Slice) else ANY}"
    if isinstance(value, dict):
        return f"map[string]{'string' if isinstance(value, StringMap) else ANY}"
    return _KINDS.get(type(value), "<nil>")


def is_integer(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


def is_nil_slice(value: Any) -> bool:
    return isinstance(value, Slice) and value.nil


def like(original: list[Any], items: Iterable[Any]) -> list[Any]:
    """Put `items` in a list of the same Go type as `original`."""
    return Slice(items, original.element, nil=original.nil) if isinstance(original, Slice) else list(items)


def sorted_keys(mapping: Iterable[str]) -> list[str]:
    return sorted(mapping, key=to_bytes)


def identity(value: Any) -> Hashable:
    """Two values have the same identity where Go's reflect.DeepEqual holds."""
    if isinstance(value, list):
        return type_of(value), is_nil_slice(value), tuple(map(identity, value))
    if isinstance(value, dict):
        return type_of(value), frozenset((key, identity(child)) for key, child in value.items())
    return type_of(value), value

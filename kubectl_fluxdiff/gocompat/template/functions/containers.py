"""slim-sprig's functions for lists and maps."""

from typing import Any

from kubectl_fluxdiff.gocompat.template.errors import Refusal
from kubectl_fluxdiff.gocompat.template.functions.function import Read, Table, Trait
from kubectl_fluxdiff.gocompat.template.functions.numbers import to_integer
from kubectl_fluxdiff.gocompat.template.printing import show
from kubectl_fluxdiff.gocompat.template.values import ANY, Slice, Unordered, identity, like, sorted_keys, type_of

TABLE = Table()


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise Refusal(f"needs a list, and is given {type_of(value)}")
    return value


TABLE.add("list tuple", "*carried", lambda *items: list(items))
TABLE.add("append push mustAppend mustPush", "slice carried", lambda items, item: [*items, item])
TABLE.add("prepend mustPrepend", "slice carried", lambda items, item: [item, *items])
TABLE.add("first mustFirst", "slice", lambda items: items[0] if items else None)
TABLE.add("last mustLast", "slice", lambda items: items[-1] if items else None)
TABLE.add("rest mustRest", "slice", lambda items: Slice(items[1:], nil=not items))
TABLE.add("initial mustInitial", "slice", lambda items: Slice(items[:-1], nil=not items))
TABLE.add("reverse mustReverse", "slice", lambda items: items[::-1])
TABLE.add("compact mustCompact", "slice", lambda read, items: list(filter(read, items)), Trait.READS)
TABLE.add("uniq mustUniq", "deep", lambda items: list({identity(item): item for item in _list(items)}.values()))
TABLE.add("concat", "*slice", lambda *lists: Slice((item for items in lists for item in items), nil=not any(lists)))


@TABLE.define("without mustWithout", "deep *deep")
def _without(items: Any, *unwanted: Any) -> list[Any]:
    identities = set(map(identity, unwanted))
    return [item for item in _list(items) if identity(item) not in identities]


@TABLE.define("has mustHas", "deep deep", Trait.IGNORES_ORDER)
def _has(wanted: Any, items: Any) -> bool:
    return items is not None and identity(wanted) in set(map(identity, _list(items)))


@TABLE.define("slice mustSlice", "slice *top")
def _slice(items: list[Any], *bounds: Any) -> list[Any] | None:
    if not items:
        return None
    start = to_integer(bounds[0]) if bounds else 0
    end = to_integer(bounds[1]) if len(bounds) > 1 else len(items)
    if not 0 <= start <= end <= len(items):
        raise Refusal("is given a position that is out of range")
    return like(items, items[start:end])


@TABLE.define("chunk mustChunk", "int slice")
def _chunk(size: int, items: list[Any]) -> list[Any]:
    if size < 1:
        raise Refusal("needs a size of at least 1; kubectl fluxdiff lacks the operator's result for less")
    return Slice((items[start : start + size] for start in range(0, len(items), size)), f"[]{ANY}")


@TABLE.define("dict", "*carried", Trait.READS)
def _dict(read: Read, *pairs: Any) -> dict[str, Any]:
    keys = [show(read(key, deep=True)) for key in pairs[::2]]
    return dict(zip(keys, [*pairs[1::2], ""], strict=False))


@TABLE.define("set", "map string carried", Trait.EDITS)
def _set(mapping: dict[str, Any], key: str, value: Any) -> dict[str, Any]:
    mapping[key] = value
    return mapping


@TABLE.define("unset", "map string", Trait.EDITS)
def _unset(mapping: dict[str, Any], key: str) -> dict[str, Any]:
    mapping.pop(key, None)
    return mapping


@TABLE.define("dig", "carried carried carried *carried", Trait.READS)
def _dig(read: Read, *arguments: Any) -> Any:
    *keys, fallback, value = arguments
    if not all(isinstance(read(key), str) for key in keys):
        raise Refusal("needs keys that are strings")
    for key in map(read, keys):
        if type(mapping := read(value)) is not dict:
            raise Refusal(f"needs a map, and finds {type_of(mapping)}")
        if key not in mapping:
            return fallback
        value = mapping[key]
    return value


@TABLE.define("keys", "*map")
def _keys(*mappings: dict[str, Any]) -> list[str]:
    listing = Unordered if any(len(mapping) > 1 for mapping in mappings) else Slice
    return listing((key for mapping in mappings for key in sorted_keys(mapping)), "string")


@TABLE.define("values", "map")
def _values(mapping: dict[str, Any]) -> list[Any]:
    return (Unordered if len(mapping) > 1 else Slice)(mapping[key] for key in sorted_keys(mapping))


@TABLE.define("omit", "map *string")
def _omit(mapping: dict[str, Any], *keys: str) -> dict[str, Any]:
    unwanted = set(keys)
    return {key: value for key, value in mapping.items() if key not in unwanted}


TABLE.add("get", "map string", lambda mapping, key: mapping.get(key, ""))
TABLE.add("hasKey", "map string", lambda mapping, key: key in mapping)
TABLE.add("pluck", "string *map", lambda key, *mappings: [mapping[key] for mapping in mappings if key in mapping])
TABLE.add("pick", "map *string", lambda mapping, *keys: {key: mapping[key] for key in keys if key in mapping})

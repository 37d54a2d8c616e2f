"""Walking and editing JSON-shaped values."""

import base64
import binascii
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]
FieldPath = tuple[str | int, ...]


def dig(value: Any, *path: str | int) -> Any:
    """The value at `path`, or None where the document has another shape."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def mapping_at(value: Any, *path: str | int) -> Json:
    found = dig(value, *path)
    return found if isinstance(found, dict) else {}


def list_at(value: Any, *path: str | int) -> list[Any]:
    found = dig(value, *path)
    return found if isinstance(found, list) else []


def mappings_at(value: Any, *path: str | int) -> list[Json]:
    return [item for item in list_at(value, *path) if isinstance(item, dict)]


def text_at(value: Any, *path: str | int) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def leaves(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, dict):
        for key, child in value.items():
            if isinstance(child, str):
                yield (*path, key), child
            else:
                yield from leaves(child, (*path, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from leaves(child, (*path, index))
    else:
        yield path, value


def texts_in(value: Any) -> list[str]:
    """Every string among the leaves, in no particular order. This is much quicker than `leaves`."""
    found, pending = [], [value]
    for item in pending:
        if isinstance(item, str):
            found.append(item)
        elif isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list):
            pending += item
    return found


def map_leaves(value: Any, change: Callable[[FieldPath, Any], Any], path: FieldPath = ()) -> Any:
    if isinstance(value, dict):
        return {key: map_leaves(child, change, (*path, key)) for key, child in value.items()}
    if isinstance(value, list):
        return [map_leaves(child, change, (*path, index)) for index, child in enumerate(value)]
    return change(path, value)


def clone(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: clone(child) for key, child in value.items()}
    if isinstance(value, list):
        return [clone(child) for child in value]
    return value


def same(left: Any, right: Any) -> bool:
    """Compare as JSON does. Python's own `==` takes 1 to equal True."""
    if left is right:
        return True
    if isinstance(left, str):
        return bool(left == right)
    if isinstance(left, dict):
        return isinstance(right, dict) and left.keys() == right.keys() and all(same(left[k], right[k]) for k in left)
    if isinstance(left, list):
        return isinstance(right, list) and len(left) == len(right) and all(map(same, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def without(mapping: Json, *keys: str) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}


def merge_maps(base: Json, overlay: Json) -> Json:
    """Merge as Helm merges values files: maps recursively, all else by replacement."""
    merged = dict(base)
    for key, value in overlay.items():
        both_maps = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge_maps(merged[key], value) if both_maps else value
    return merged


def item_name(item: Any) -> str | None:
    """What identifies a list item across two versions of a document, where anything does."""
    name = item.get("name") if isinstance(item, dict) else None
    return name if isinstance(name, str) else None


def keys_of(path: FieldPath) -> tuple[str, ...]:
    return tuple(step for step in path if isinstance(step, str))


def dotted(path: FieldPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def steps_of(pointer: str) -> list[str]:
    """Split a JSON pointer. There are no steps if the text is not a pointer, or points at the whole object."""
    steps = pointer.split("/")[1:] if pointer.startswith("/") else []
    return [step.replace("~1", "/").replace("~0", "~") for step in steps]


def pointer_to(path: FieldPath) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def to_text(data: bytes) -> str:
    """Decode so that `to_bytes` gives any bytes back."""
    return data.decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def to_base64(text: str) -> str:
    return base64.b64encode(to_bytes(text)).decode()


def from_base64(value: Any) -> str | None:
    """Decode as Go does, line breaks allowed. None if `value` is not base64."""
    if not isinstance(value, str):
        return None
    try:
        return to_text(base64.b64decode(value.replace("\n", "").replace("\r", ""), validate=True))
    except (binascii.Error, ValueError):
        return None

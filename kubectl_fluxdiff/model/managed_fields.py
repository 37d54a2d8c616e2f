"""Reading `managedFields`: who owns which field of a live object."""

import json
from collections.abc import Hashable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from kubectl_fluxdiff.support.documents import FieldPath, Json, clone, dig, mappings_at, same

_GONE = object()


def entries(manifest: Json) -> list[Json]:
    return mappings_at(manifest, "metadata", "managedFields")


def is_applied_by(entry: Json, manager: str) -> bool:
    return entry.get("manager") == manager and entry.get("operation") == "Apply" and not entry.get("subresource")


def union(managers: Iterable[Json]) -> Json:
    """One `fieldsV1` tree for several entries."""
    tree: Json = {}
    for entry in managers:
        _merge(tree, entry.get("fieldsV1") or {})
    return tree


def selects(step: str, item: Any) -> bool:
    """Whether a step of a `fieldsV1` tree, `k:{…}` or `v:…`, means this list item."""
    if step.startswith("k:"):
        return isinstance(item, dict) and all(same(item.get(key), value) for key, value in argument(step).items())
    return step.startswith("v:") and same(argument(step), item)


@lru_cache(maxsize=4096)
def argument(step: str) -> Any:
    return json.loads(step[2:])


class ItemSteps:
    """The steps of a list's `fieldsV1` tree, indexed so that finding those of an item does not try them all."""

    def __init__(self, tree: Json | None) -> None:
        self._tree = tree or {}
        self._by_keys: dict[tuple[str, ...] | None, dict[Hashable, list[tuple[int, str]]]] = {}
        for position, step in enumerate(self._tree):
            if step.startswith(("k:", "v:")):
                keys = tuple(argument(step)) if step[0] == "k" else None
                index = self._by_keys.setdefault(keys, {})
                index.setdefault(_identity(argument(step), keys), []).append((position, step))

    def selecting(self, item: Any) -> list[str]:
        """The steps that select this item, in the order of the tree."""
        found = (pair for keys, index in self._by_keys.items() for pair in index.get(_identity(item, keys), ()))
        return [step for _, step in sorted(found) if selects(step, item)]

    def subtree(self, item: Any) -> Json | None:
        return next((self._tree[step] for step in self.selecting(item)), None)


def _identity(item: Any, keys: tuple[str, ...] | None) -> Hashable:
    """An index key that a step shares with the items that it selects. It omits lists and maps, so it can collide."""
    values = [item.get(key) for key in keys] if keys is not None and isinstance(item, dict) else [item]
    return tuple(value if isinstance(value, str | int | float) else None for value in values)


def subtree(tree: Json | None, item: Any) -> Json | None:
    return next((child for step, child in (tree or {}).items() if selects(step, item)), None)


def owns(tree: Json, value: Any, steps: list[str]) -> bool:
    """Whether a `fieldsV1` tree of `value` holds the field that the steps of a JSON pointer lead to."""
    return tree_at(tree, value, steps) is not None


def is_overwritten(live: Json, manager: str, path: FieldPath) -> bool:
    """Whether `manager` applies the object, but only other managers hold this field."""
    appliers = [entry for entry in entries(live) if is_applied_by(entry, manager)]
    steps = list(map(str, path))
    return bool(appliers) and not owns(union(appliers), live, steps) and owns(union(entries(live)), live, steps)


def tree_at(tree: Json, value: Any, steps: list[str]) -> Json | None:
    node: Json | None = tree
    for step in steps:
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
            node = subtree(node, value)
        else:
            value = value.get(step) if isinstance(value, dict) else None
            node = (node or {}).get(f"f:{step}")
    return node


def claim(value: Any, tree: Json) -> Json:
    """The part of a `fieldsV1` tree that applying `value` would hold."""
    if isinstance(value, dict):
        return {step: claim(value[step[2:]], child) for step, child in tree.items() if step[2:] in value}
    if not isinstance(value, list):
        return {}
    steps = ItemSteps(tree)
    return {step: claim(item, tree[step]) for item in value for step in steps.selecting(item)}


def release(value: Any, released: Json, kept: Json | None) -> Any:
    """`value` without the fields in the tree `released` that the tree `kept` does not also hold."""
    if isinstance(value, dict):
        pairs = (
            (key, _release_child(child, released.get(f"f:{key}"), (kept or {}).get(f"f:{key}")))
            for key, child in value.items()
        )
        return {key: child for key, child in pairs if child is not _GONE}
    if isinstance(value, list):
        released_steps, kept_steps = ItemSteps(released), ItemSteps(kept)
        items = (_release_child(item, released_steps.subtree(item), kept_steps.subtree(item)) for item in value)
        return [item for item in items if item is not _GONE]
    return value


def _release_child(child: Any, released: Json | None, kept: Json | None) -> Any:
    if released is None:
        return child
    if kept is None and (not released or "." in released):
        return _GONE
    rest = release(child, released, kept)
    return _GONE if kept is None and rest in ({}, []) else rest


def emptied_maps(old: Any, new: Any, path: FieldPath = ()) -> Iterator[FieldPath]:
    """The maps from which an apply removes every entry. In a custom resource, the server stores a null for each."""
    if isinstance(old, dict) and isinstance(new, dict):
        if old and not new:
            yield path
        for key in new:
            yield from emptied_maps(old.get(key), new[key], (*path, key))


def with_nulls(manifest: Json, paths: Iterable[FieldPath]) -> Json:
    result: Json = clone(manifest)
    for path in paths:
        if isinstance(holder := dig(result, *path[:-1]), dict):
            holder[path[-1]] = None
    return result


def _merge(tree: Json, other: Json) -> None:
    for step, child in other.items():
        _merge(tree.setdefault(step, {}), child)

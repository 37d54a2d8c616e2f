"""Server-side apply, worked out here, for when the server cannot be asked. It knows no schema and no admission."""

import re
from decimal import Decimal
from typing import Any

from kubectl_fluxdiff.compare import managed_fields
from kubectl_fluxdiff.documents import Json, item_name, same

_QUANTITY = re.compile(r"([-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]{1,2})?)(|[numkMGTPE]|[KMGTPE]i)")
_FACTORS = {suffix: Decimal(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)}
_FACTORS |= {f"{suffix}i": Decimal(1024) ** power for power, suffix in enumerate("KMGTPE", 1)}
_QUANTITY_MAPS = frozenset({"requests", "limits", "hard", "capacity", "default", "defaultRequest", "max", "min"})
# What the server adds inside lists and maps that are otherwise replaced whole.
_SERVER_DEFAULTS = frozenset(
    ["apiGroup", "apiVersion", "creationTimestamp", "divisor", "kind", "protocol", "scope", "status", "volumeMode"]
)


def apply_locally(desired: Json, live: Json) -> Json:
    entries = managed_fields.entries(live)
    own = managed_fields.union(filter(managed_fields.is_fluxs, entries))
    others = [entry for entry in entries if not managed_fields.is_fluxs(entry)]
    kept = managed_fields.union([*others, {"fieldsV1": managed_fields.claim(desired, own)}])
    merged: Json = _merge(desired, managed_fields.release(live, own, kept), managed_fields.union(entries), "")
    return merged


def _merge(desired: Any, live: Any, tree: Json | None, parent: str) -> Any:
    """`tree` is what anyone owns here. Where it ends above a list or map, that value is atomic."""
    if isinstance(desired, dict) and isinstance(live, dict):
        if tree == {} and (desired or parent.lower().endswith("selector")):
            return live if _equivalent(desired, live, parent) else desired
        children = {
            key: _merge(value, live.get(key), (tree or {}).get(f"f:{key}"), _context(parent, key))
            for key, value in desired.items()
        }
        return live | children
    if isinstance(desired, list) and isinstance(live, list) and tree:
        return _merge_items(desired, live, tree, parent)
    return live if _equivalent(desired, live, parent) else desired


def _merge_items(desired: list[Any], live: list[Any], tree: Json, parent: str) -> list[Any]:
    remaining = list(live)
    merged = []
    for item in desired:
        step = next((step for step in tree if managed_fields.selects(step, item)), None)
        found = next(
            (old for old in remaining if (managed_fields.selects(step, old) if step else _same_name(old, item))), None
        )
        if found is not None:
            remaining.remove(found)
        merged.append(item if found is None else _merge(item, found, managed_fields.subtree(tree, found), parent))
    # Items of other managers keep their places.
    for item in remaining:
        merged.insert(live.index(item), item)
    return merged


def _same_name(left: Any, right: Any) -> bool:
    return item_name(left) is not None and item_name(left) == item_name(right)


def _context(parent: str, key: str) -> str:
    """The name that says what a value is: in a map of quantities, the map's own."""
    return parent if parent in _QUANTITY_MAPS else key


def _equivalent(desired: Any, live: Any, parent: str) -> bool:
    if isinstance(desired, dict) and isinstance(live, dict):
        added = live.keys() - desired.keys()
        defaults_only = not added or (added <= _SERVER_DEFAULTS and not parent.lower().endswith(("selector", "labels")))
        return defaults_only and all(
            _equivalent(value, live.get(key), _context(parent, key)) for key, value in desired.items()
        )
    if isinstance(desired, list) and isinstance(live, list):
        return len(desired) == len(live) and all(_equivalent(*pair, parent) for pair in zip(desired, live, strict=True))
    if live is None and desired in ({}, []):
        return parent in ("resources", "rules", "spec")
    return same(desired, live) or (
        parent in _QUANTITY_MAPS and _quantity(desired) is not None and _quantity(desired) == _quantity(live)
    )


def _quantity(value: Any) -> Decimal | None:
    match = _QUANTITY.fullmatch(str(value))
    return Decimal(match[1]) * _FACTORS[match[2]] if match else None

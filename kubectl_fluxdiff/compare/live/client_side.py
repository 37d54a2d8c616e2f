"""Server-side apply, worked out here, for when the server cannot be asked. It knows no schema and no admission."""

from typing import Any

from kubectl_fluxdiff.adapters.cluster import FIELD_MANAGER
from kubectl_fluxdiff.compare.live import managed_fields
from kubectl_fluxdiff.compare.live.equivalence import Equivalence, context_of
from kubectl_fluxdiff.compare.zero_values import with_zeros_defaulted
from kubectl_fluxdiff.documents import Json, item_name, without
from kubectl_fluxdiff.model.objects import ObjectId


def apply_locally(desired: Json, live: Json, *, as_last_applied: bool = False, manager: str = FIELD_MANAGER) -> Json:
    """`as_last_applied` says that git has not changed the object, so whatever else Flux's fields hold is a default."""
    desired = with_zeros_defaulted(desired)
    entries = managed_fields.entries(live)
    own = managed_fields.union(entry for entry in entries if managed_fields.is_applied_by(entry, manager))
    others = [entry for entry in entries if not managed_fields.is_applied_by(entry, manager)]
    kept = managed_fields.union([*others, {"fieldsV1": managed_fields.claim(desired, own)}])
    # Whoever changes an atomic value takes it from Flux, so a field that no other manager holds is as Flux left it.
    undisturbed = not managed_fields.claim(without(desired, "metadata"), managed_fields.union(others))
    rules = Equivalence(ObjectId.of(desired), any_default=as_last_applied and undisturbed)
    merged: Json = _merge(desired, managed_fields.release(live, own, kept), managed_fields.union(entries), "", rules)
    return merged


def _merge(desired: Any, live: Any, tree: Json | None, field: str, rules: Equivalence) -> Any:
    """`tree` is what anyone owns here. Where it ends above a list or map, that value is atomic."""
    atomic = tree == {} and (desired or field.lower().endswith("selector"))
    if isinstance(desired, dict) and isinstance(live, dict) and not atomic:
        merged = dict(live)
        for key, value in desired.items():
            owned = (tree or {}).get(f"f:{key}")
            if key in live or not rules.is_dropped(key, value, was_sent=owned is not None):
                merged[key] = _merge(value, live.get(key), owned, context_of(field, key), rules)
        return merged
    if isinstance(desired, list) and isinstance(live, list) and tree:
        return _merge_items(desired, live, tree, field, rules)
    return live if rules.holds(desired, live, field) else desired


def _merge_items(desired: list[Any], live: list[Any], tree: Json, field: str, rules: Equivalence) -> list[Any]:
    remaining = list(live)
    merged = []
    for item in desired:
        step = next((step for step in tree if managed_fields.selects(step, item)), None)
        found = next((old for old in remaining if _is_same_item(step, old, item)), None)
        if found is not None:
            remaining.remove(found)
        merged.append(item if found is None else _merge(item, found, managed_fields.subtree(tree, found), field, rules))
    # Items of other managers keep their places.
    for item in remaining:
        merged.insert(live.index(item), item)
    return merged


def _is_same_item(step: str | None, old: Any, new: Any) -> bool:
    if step:
        return managed_fields.selects(step, old)
    return item_name(old) is not None and item_name(old) == item_name(new)

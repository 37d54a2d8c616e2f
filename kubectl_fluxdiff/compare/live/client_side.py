"""Server-side apply, worked out here, for when the server cannot be asked. It knows no schema and no admission."""

from typing import Any

from kubectl_fluxdiff.adapters.cluster import FIELD_MANAGER
from kubectl_fluxdiff.compare.live.equivalence import Equivalence, context_of
from kubectl_fluxdiff.compare.zero_values import with_zeros_defaulted
from kubectl_fluxdiff.documents import Json, item_name, without
from kubectl_fluxdiff.model import managed_fields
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
    steps = managed_fields.ItemSteps(tree)
    by_step: dict[str, list[int]] = {}
    by_name: dict[str | None, list[int]] = {}
    for position, old in enumerate(live):
        for step in steps.selecting(old):
            by_step.setdefault(step, []).append(position)
        if (name := item_name(old)) is not None:
            by_name.setdefault(name, []).append(position)

    remaining = dict(enumerate(live))
    merged = []
    for item in desired:
        # An item that no manager owns has no step in the tree, so only its name can find its live counterpart.
        own_steps = steps.selecting(item)
        positions = by_step.get(own_steps[0], []) if own_steps else by_name.get(item_name(item), [])
        found = next((position for position in positions if remaining.get(position) is not None), None)
        if found is None:
            merged.append(item)
        else:
            old = remaining.pop(found)
            merged.append(_merge(item, old, steps.subtree(old), field, rules))

    # Items of other managers keep their places.
    for position, old in remaining.items():
        merged.insert(position, old)
    return merged

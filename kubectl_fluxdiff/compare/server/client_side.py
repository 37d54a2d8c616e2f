"""Server-side apply, worked out here, for when the server cannot be asked. It knows no schema and no admission."""

import re
from decimal import Decimal
from typing import Any

from kubectl_fluxdiff.adapters.cluster import FIELD_MANAGER
from kubectl_fluxdiff.compare.normalise import is_typed
from kubectl_fluxdiff.compare.zero_values import with_zeros_defaulted
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.objects import CRD, ObjectId
from kubectl_fluxdiff.support.documents import Json, item_name, same, without

_QUANTITY = re.compile(r"([-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]{1,2})?)(|[numkMGTPE]|[KMGTPE]i)")
_FACTORS = {suffix: Decimal(1000) ** power for power, suffix in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)}
_FACTORS |= {f"{suffix}i": Decimal(1024) ** power for power, suffix in enumerate("KMGTPE", 1)}
_QUANTITY_MAPS = frozenset({"requests", "limits", "hard", "capacity", "default", "defaultRequest", "max", "min"})
_QUANTITIES = _QUANTITY_MAPS | {"sizeLimit", "averageValue", "divisor"}
# The server adds these defaults inside lists and maps that are otherwise replaced whole.
_DEFAULTS: dict[str, Any] = {
    "apiGroup": "rbac.authorization.k8s.io",
    "apiVersion": "v1",
    "creationTimestamp": None,
    "divisor": "0",
    "expirationSeconds": 3600,
    "kind": "PersistentVolumeClaim",
    "protocol": "TCP",
    "scope": "*",
    "volumeMode": "Filesystem",
}


class Equivalence:
    def __init__(self, id: ObjectId, *, any_default: bool) -> None:
        self._any_default = any_default
        self._is_crd = id.type == CRD
        self._is_typed = is_typed(id)
        self._built_in = "." not in id.group or (id.group.endswith(".k8s.io") and not id.group.startswith("gateway."))

    def holds(self, desired: Any, live: Any, field: str) -> bool:
        if isinstance(desired, dict) and isinstance(live, dict):
            if not all(self._is_default(field, key, live[key]) for key in live.keys() - desired.keys()):
                return False
            return all(
                self.holds(value, live[key], context_of(field, key))
                if key in live
                else self.is_dropped(key, value, was_sent=self._is_crd or self._any_default)
                for key, value in desired.items()
            )
        if isinstance(desired, list) and isinstance(live, list):
            return len(desired) == len(live) and all(
                self.holds(*pair, field) for pair in zip(desired, live, strict=True)
            )
        return same(desired, live) or (
            field in _QUANTITIES and _amount(desired) is not None and _amount(desired) == _amount(live)
        )

    def is_dropped(self, key: str, value: Any, *, was_sent: bool) -> bool:
        """Whether the server drops this empty value. `was_sent` says that it was applied before and not stored."""
        if value or not self._built_in:
            return False
        if value == {}:
            return was_sent or key in ("matchLabels", "metadata", "resources", "spec")
        # A typed object has already lost the empty values that Go omits, so those that remain are stored.
        return was_sent or (value in ("", []) and not self._is_typed)

    def _is_default(self, field: str, key: str, value: Any) -> bool:
        if self._any_default:
            return True
        return (
            self._built_in
            and key in _DEFAULTS
            and _DEFAULTS[key] == value
            and not field.lower().endswith(("selector", "labels"))
        )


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


def context_of(field: str, key: str) -> str:
    """The field name by which to judge a value. For an entry such as `limits.cpu`, that is the name of its map."""
    return field if field in _QUANTITY_MAPS and key not in _QUANTITY_MAPS else key


def _amount(value: Any) -> Decimal | None:
    match = _QUANTITY.fullmatch(str(value))
    return Decimal(match[1]) * _FACTORS[match[2]] if match else None

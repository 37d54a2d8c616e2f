"""When a dry-run can be spared: Flux owns exactly the fields that it would send, with those very values."""

from typing import Any

from kubectl_fluxdiff.adapters.cluster import FIELD_MANAGER
from kubectl_fluxdiff.compare.normalise import is_typed
from kubectl_fluxdiff.compare.zero_values import with_zeros_defaulted
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.support.documents import Json, same, without

# Applying one of these as `{}` leaves the server's defaults in it. An atomic struct, such as a selector, is emptied.
_MERGED_STRUCTS = frozenset({"metadata", "spec", "strategy", "updateStrategy", "resources"})


def is_already_applied(desired: Json, live: Json, manager: str = FIELD_MANAGER) -> bool:
    """Whether applying would change nothing. In any doubt this says no, and a dry-run decides."""
    own = [entry for entry in managed_fields.entries(live) if managed_fields.is_applied_by(entry, manager)]
    if len(own) != 1 or not own[0].get("apiVersion") == desired["apiVersion"] == live["apiVersion"]:
        return False
    desired = with_zeros_defaulted(desired)
    fields = without(desired, "apiVersion", "kind") | {"metadata": without(desired["metadata"], "name", "namespace")}
    tree = own[0].get("fieldsV1") or {}
    return _matches(fields, live, without(tree, "f:status"), is_typed(ObjectId.of(desired)))


def _matches(desired: Any, live: Any, tree: Json, typed: bool) -> bool:
    steps = [step for step in tree if step != "."] if tree else []
    if not steps:
        return desired is not None and same(desired, live)
    if isinstance(desired, dict) and isinstance(live, dict):
        return _mapping_matches(desired, live, tree, steps, typed)
    if isinstance(desired, list) and isinstance(live, list) and len(desired) == len(live) == len(steps):
        return _list_matches(desired, live, tree, steps, typed)
    return False


def _mapping_matches(desired: Json, live: Json, tree: Json, steps: list[str], typed: bool) -> bool:
    owned = {step[2:]: tree[step] for step in steps}
    if not desired.keys() <= owned.keys():
        return False
    for key, subtree in owned.items():
        if typed and not subtree and _is_added_by_go(key, desired, live):
            continue
        if key not in desired or not _matches(desired[key], live.get(key), subtree, typed):
            return False
    return True


def _is_added_by_go(key: str, desired: Json, live: Json) -> bool:
    """Flux's Go types add nulls, and empty structs that the server fills with defaults. Older ones add a null time."""
    if key not in desired:
        return key == "creationTimestamp" and live.get(key) is None
    if desired[key] is None:
        return live.get(key) is None
    return key in _MERGED_STRUCTS and desired[key] == {} and isinstance(live.get(key, {}), dict)


def _list_matches(desired: list[Any], live: list[Any], tree: Json, steps: list[str], typed: bool) -> bool:
    unused, index = set(steps), managed_fields.ItemSteps(tree)
    for wanted, actual in zip(desired, live, strict=True):
        step = next((step for step in index.selecting(actual) if step in unused), None)
        if step is None or not _matches(wanted, actual, tree[step], typed):
            return False
        unused.remove(step)
    return True

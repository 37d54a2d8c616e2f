"""What the controller sends for the fields of `spec.ignore` when it updates an object for another reason."""

from kubectl_fluxdiff.adapters.cluster import FIELD_MANAGER
from kubectl_fluxdiff.compare.ignored_fields import ABSENT, steps_of, value_at
from kubectl_fluxdiff.documents import Json, clone, same
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model import managed_fields


class IgnoreRuleError(FluxdiffError):
    """The controller fails on one of its ignore rules, after its dry-run has passed."""


def with_live_values(desired: Json, live: Json, merged: Json, pointers: list[str]) -> Json:
    """A field that differs is left to another applier that owns it, and is otherwise sent with its live value."""
    sent: Json = clone(desired)
    others = [
        entry
        for entry in managed_fields.entries(live)
        if entry.get("operation") == "Apply" and not (entry.get("subresource") or entry.get("manager") == FIELD_MANAGER)
    ]
    for pointer in pointers:
        if not (steps := steps_of(pointer)):
            raise IgnoreRuleError(
                f"spec.ignore has the path {pointer!r}; write it as a JSON pointer, as in /spec/replicas"
            )
        held = value_at(live, steps)
        if same(held, value_at(merged, steps)):
            continue
        left_to_another = managed_fields.owns(managed_fields.union(others), live, steps)
        if value_at(sent, steps) is ABSENT:
            if left_to_another:
                continue
            raise IgnoreRuleError(
                f"spec.ignore has {pointer}, so Flux tries to send its live value, and fails since the manifest lacks "
                "that field; keep the field, or take the path out of spec.ignore"
            )
        parent = value_at(sent, steps[:-1])
        key = int(steps[-1]) if isinstance(parent, list) else steps[-1]
        if left_to_another:
            del parent[key]
        else:
            parent[key] = None if held is ABSENT else held
    return sent

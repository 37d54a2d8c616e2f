"""A Kustomization's `spec.ignore`: fields whose drift Flux leaves alone."""

from typing import Any

from kubectl_fluxdiff.adapters.cluster import FIELD_MANAGER
from kubectl_fluxdiff.gocompat import patterns
from kubectl_fluxdiff.gocompat.label_selectors import Selector
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.objects import ObjectId, version_of
from kubectl_fluxdiff.support.documents import Json, clone, list_at, mapping_at, same, steps_of, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError

ABSENT = object()


def pointers_ignored_by(rules: list[Json], manifest: Json) -> list[str]:
    rules = [rule for rule in rules if _targets(mapping_at(rule, "target"), manifest)]
    return [str(pointer) for rule in rules for pointer in list_at(rule, "paths")]


def value_at(value: Any, steps: list[str]) -> Any:
    for step in steps:
        if isinstance(value, list):
            value = value[int(step)] if step.isdecimal() and int(step) < len(value) else ABSENT
        else:
            value = value.get(step, ABSENT) if isinstance(value, dict) else ABSENT
    return value


def without_pointers(manifest: Json, pointers: list[str]) -> Json:
    for steps in filter(None, map(steps_of, pointers)):
        manifest = _without(manifest, steps)
    return manifest


def without_ignored_drift(before: Json, after: Json, pointers: list[str]) -> tuple[Json, Json]:
    """Drop the ignored fields that differ from both sides. Equal ones stay, or their map could vanish with them."""
    differing = [p for p in pointers if not same(value_at(before, steps_of(p)), value_at(after, steps_of(p)))]
    return without_pointers(before, differing), without_pointers(after, differing)


def _without(value: Any, steps: list[str]) -> Any:
    step, *rest = steps
    if isinstance(value, dict) and step in value:
        pruned = {
            key: _without(child, rest) if key == step else child for key, child in value.items() if rest or key != step
        }
        # A map that held only the ignored field is the same as none.
        return {key: child for key, child in pruned.items() if key != step or child != {}}
    if isinstance(value, list) and step.isdecimal() and (index := int(step)) < len(value):
        return [*value[:index], *([_without(value[index], rest)] if rest else []), *value[index + 1 :]]
    return value


def _targets(target: Json, manifest: Json) -> bool:
    identity = ObjectId.of(manifest)._asdict() | {"version": version_of(manifest)}
    for key, value in identity.items():
        pattern = text_at(target, key)
        if pattern and not patterns.fullmatch(pattern, value):
            return False
    return all(
        Selector(text_at(target, f"{field}Selector")).matches(mapping_at(manifest, "metadata", f"{field}s"))
        for field in ("label", "annotation")
    )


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

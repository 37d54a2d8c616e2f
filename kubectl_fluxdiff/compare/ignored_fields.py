"""A Kustomization's `spec.ignore`: fields whose drift Flux leaves alone."""

from typing import Any

from kubectl_fluxdiff import patterns
from kubectl_fluxdiff.documents import Json, list_at, mapping_at, same, text_at
from kubectl_fluxdiff.label_selectors import Selector
from kubectl_fluxdiff.model.objects import ObjectId, version_of

ABSENT = object()


def pointers_ignored_by(rules: list[Json], manifest: Json) -> list[str]:
    rules = [rule for rule in rules if _targets(mapping_at(rule, "target"), manifest)]
    return [str(pointer) for rule in rules for pointer in list_at(rule, "paths")]


def steps_of(pointer: str) -> list[str]:
    """Split a JSON pointer. There are no steps if the text is not a pointer, or points at the whole object."""
    steps = pointer.split("/")[1:] if pointer.startswith("/") else []
    return [step.replace("~1", "/").replace("~0", "~") for step in steps]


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

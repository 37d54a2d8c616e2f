"""What the API server does to a custom resource before it validates the values.

Server-side apply refuses undeclared fields, nulls and repeated list items. The rest is pruned and given defaults.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kubectl_fluxdiff.forecast.api_server.refusal import (
    Refusal,
    has_unknown,
    has_variable,
    must,
    nearest,
    repeated,
    required,
)
from kubectl_fluxdiff.support.documents import FieldPath, Json, clone, same, without
from kubectl_fluxdiff.support.unknown import Unknown

_OF_EVERY_OBJECT = ("apiVersion", "kind", "metadata")
_FREE_FORM = ({"open": True}, {"open": True, "type": "object"})
_OF_A_WHOLE_VALUE = frozenset({"enum", "not", "allOf", "anyOf", "oneOf"})


@dataclass
class Structure:
    undeclared: dict[FieldPath, str | None] = field(default_factory=dict)
    """Each field that server-side apply refuses, with the field that was probably meant."""
    nulls: list[FieldPath] = field(default_factory=list)
    """Server-side apply refuses these, although any other write would only drop them."""
    refusals: list[Refusal] = field(default_factory=list)

    def stored(self, manifest: Json, schema: Json) -> Json:
        """The object as the server would validate and keep it."""
        return self._mapping(manifest, schema | {"embedded": True}, (), False)

    def _value(self, value: Any, schema: Json, path: FieldPath, tolerant: bool) -> Any:
        if value is None and not schema.get("nullable"):
            value = clone(schema.get("default"))
        if isinstance(value, dict) and schema.get("type", "object") == "object":
            return self._mapping(value, schema, path, tolerant)
        if not isinstance(value, list) or "items" not in schema:
            return value
        inner = schema["items"] | ({"open": True} if schema.get("open") else {})
        items = [self._value(item, inner, (*path, index), tolerant) for index, item in enumerate(value)]
        if "keys" in schema:
            self.refusals += (repeated((*path, index), schema["keys"]) for index in repeats(items, schema["keys"]))
        return items

    def _mapping(self, value: Json, schema: Json, path: FieldPath, tolerant: bool) -> Json:
        declared, others = schema.get("properties", {}), schema.get("additionalProperties")
        # Below a field that preserves unknown fields, server-side apply refuses none, although some are pruned.
        tolerant = tolerant or "open" in schema
        defaults = {name: clone(child["default"]) for name, child in declared.items() if "default" in child}
        result = {}
        for name, child in (defaults | value).items():
            if "embedded" in schema and name in _OF_EVERY_OBJECT:
                result[name] = child
            elif (inner := declared.get(name, others)) is not None:
                if child is not None or "nullable" in inner or "default" in inner:
                    result[name] = self._value(child, inner, (*path, name), tolerant)
                elif "type" in inner:
                    self.nulls.append((*path, name))
            elif "open" in schema or has_variable(name):
                result[name] = child
            elif (declared or "embedded" in schema) and not tolerant:
                self.undeclared[*path, name] = nearest(name, declared.keys() - value.keys())
        if "embedded" in schema:
            for name in ("apiVersion", "kind"):
                if not value.get(name):
                    self.refusals.append(required((*path, name)))
                elif not isinstance(value[name], str | Unknown):
                    self.refusals.append(must((*path, name), "be text"))
        return result


def differs_only_in_free_form(old: Any, new: Any, schema: Json) -> bool:
    """Whether every difference lies in a field that takes any mapping or any text, as `values` and `version` do."""
    if all(side and isinstance(side, str) for side in (old, new)) and without(schema, "default") == {"type": "string"}:
        return True
    if not (isinstance(old, dict) and isinstance(new, dict)) or not _OF_A_WHOLE_VALUE.isdisjoint(schema):
        return same(old, new)
    declared = schema.get("properties", {})
    if any(isinstance(new.get(name), str) and old.get(name) != new[name] for name in schema.get("ruled", ())):
        return False
    return schema in _FREE_FORM or (
        old.keys() == new.keys() and all(differs_only_in_free_form(old[k], new[k], declared.get(k, {})) for k in new)
    )


def identity(item: Any, keys: list[str]) -> Any:
    """What tells a list's item from the others."""
    return [item.get(key) for key in keys] if keys and isinstance(item, dict) else item


def repeats(items: list[Any], keys: list[str]) -> Iterator[int]:
    """The positions of the items that are sure to have the identity of an earlier one."""
    seen = set()
    for index, item in enumerate(items):
        if not has_unknown(own := identity(item, keys)):
            if repr(own) in seen:
                yield index
            seen.add(repr(own))

"""The changes between two renderings of an object that the API server will refuse, told with no cluster."""

from collections.abc import Iterator
from typing import Any

from kubectl_fluxdiff.forecast.api_server.definitions import schema_in
from kubectl_fluxdiff.forecast.api_server.immutable_kinds import RULES
from kubectl_fluxdiff.forecast.api_server.pair import Pair, differ
from kubectl_fluxdiff.forecast.api_server.server_defaults import as_stored
from kubectl_fluxdiff.forecast.api_server.structure import Structure, identity
from kubectl_fluxdiff.model.flux_schemas import flux_schema
from kubectl_fluxdiff.model.objects import CRD, ObjectId, defined_kind, version_of
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, leaves, same, text_at, without
from kubectl_fluxdiff.support.unknown import Unknown

# CEL compares these by what they mean, so that 60m equals 1h.
_PARSED_FORMATS = ("date", "date-time", "duration", "byte")
# These are the commonest changes by far, and filling in their defaults is slow.
_FIX_ONLY_THE_SELECTOR = (("apps", "DaemonSet"), ("apps", "Deployment"))


def immutable_changes(old: Json, new: Json, crd: Json | None = None) -> list[FieldPath]:
    """The fields that cannot go from `old`, which is taken to be applied, to `new`."""
    kind = ObjectId.of(new).type
    if rule := RULES.get(kind):
        if kind in _FIX_ONLY_THE_SELECTOR and same(dig(old, "spec", "selector"), dig(new, "spec", "selector")):
            return []
        before, after = (old, new) if kind == CRD else (as_stored(old), as_stored(new))
        found = rule(Pair(before, after)) if before and after else iter(())
    else:
        given = crd and defined_kind(crd) == kind
        schema = (
            schema_in(crd, version_of(new)) if crd and given else flux_schema(text_at(new, "apiVersion"), kind.name)
        )
        # The server converts the old object to the new version first, in a way that only the cluster knows.
        if not schema or version_of(old) != version_of(new):
            return []
        before, after = (Structure().stored(without(side, "status", "sops"), schema) for side in (old, new))
        found = _broken_transitions(before, after, schema, ())
    return list(dict.fromkeys(found))


def _broken_transitions(old: Any, new: Any, schema: Json, path: FieldPath) -> Iterator[FieldPath]:
    """A rule that reads `oldSelf` runs only where both versions have the field."""
    if old is None or new is None:
        return
    for steps in schema.get("fixed", ()):
        inner = dig(schema, *(step for name in steps for step in ("properties", name))) or {}
        pair = [_comparable(dig(side, *steps), inner) for side in (old, new)]
        if None not in pair and differ(*pair):
            yield (*path, *steps)
    if isinstance(old, dict) and isinstance(new, dict):
        for name in new:
            if inner := _of_field(schema, name):
                yield from _broken_transitions(old.get(name), new[name], inner, (*path, name))
    elif isinstance(old, list) and isinstance(new, list) and (keys := schema.get("keys")):
        before = {repr(identity(item, keys)): item for item in old}
        for index, item in enumerate(new):
            earlier = before.get(repr(identity(item, keys)))
            yield from _broken_transitions(earlier, item, schema.get("items", {}), (*path, index))


def _of_field(schema: Json, name: str) -> Json:
    return dig(schema, "properties", name) or schema.get("additionalProperties") or {}


def _comparable(value: Any, schema: Json) -> Any:
    """Erase the differences that CEL's equality may not see, such as the order of a keyed list."""
    if isinstance(value, dict):
        return {name: _comparable(child, _of_field(schema, name)) for name, child in value.items()}
    if isinstance(value, list):
        items = [_comparable(item, schema.get("items", {})) for item in value]
        if "keys" not in schema:
            return items
        for _, leaf in leaves([identity(item, schema["keys"]) for item in items]):
            if isinstance(leaf, Unknown):
                # An item that cannot be placed may match any item on the other side.
                return leaf
        return sorted(items, key=lambda item: repr(identity(item, schema["keys"])))
    return "" if isinstance(value, str) and schema.get("format") in _PARSED_FORMATS else value

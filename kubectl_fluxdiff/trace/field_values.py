"""One field's value: comparing it, showing it, and who manages it."""

import json
from typing import Any

from kubectl_fluxdiff.gocompat.quantities import canonical_quantity
from kubectl_fluxdiff.model.field_report import Manager, NoValue
from kubectl_fluxdiff.model.objects import SECRET_FIELDS
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.content import Evidence, mask_pair
from kubectl_fluxdiff.sanitizer.placeholders import is_secret, secret_values
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import leaf_text
from kubectl_fluxdiff.sops.values import PREFIX
from kubectl_fluxdiff.support.documents import (
    FieldPath,
    Json,
    dig,
    map_leaves,
    mapping_at,
    mappings_at,
    same,
    text_at,
    without,
)
from kubectl_fluxdiff.support.unknown import as_written
from kubectl_fluxdiff.trace.field_path import Selector, resolve

_QUANTITY_KEYS = ("cpu", "memory", "storage", "sizeLimit", "hugepages", "gpu")


def as_stored(manifest: Json) -> Json:
    """Put all of a Secret's values under `data`, decoded, so that they have one spelling."""
    written: Json = as_written(manifest)
    if not is_secret(written) or not written.keys() & SECRET_FIELDS:
        return written
    data = mapping_at(written, "data") | mapping_at(written, "stringData") | secret_values(written)
    return without(written, "stringData") | {"data": data}


def shown_at(manifest: Json, selector: Selector, twin: Json | None = None) -> Any:
    """A field as the `twin` has it, without ciphertext, a Secret's values or a copy of the whole manifest."""
    if (path := resolve(manifest, selector)) is None:
        return NoValue.UNSET
    masked, _ = mask_pair(as_written(manifest if twin is None else twin), None, Evidence([], KnownSecrets()))
    if resolve(masked, path) != path:
        return HIDDEN
    return map_leaves(dig(masked, *path), lambda _, leaf: HIDDEN if PREFIX in leaf_text(leaf) else leaf)


def holds(live: Any, desired: Any, key: str = "") -> bool:
    """Whether the cluster has a value. It may add defaults, drop what is empty, and spell a quantity anew."""
    if live in (None, NoValue.UNSET):
        return desired is NoValue.UNSET or not desired
    if isinstance(desired, dict):
        return isinstance(live, dict) and all(holds(live.get(name), child, name) for name, child in desired.items())
    if isinstance(desired, list):
        return isinstance(live, list) and len(live) == len(desired) and all(map(holds, live, desired))
    if same(live, desired):
        return True
    try:
        is_quantity = desired is not NoValue.UNSET and any(word in key for word in _QUANTITY_KEYS)
        return is_quantity and canonical_quantity(leaf_text(desired)) == live
    except ValueError:
        return False


def managers_of(manifest: Json, path: FieldPath) -> tuple[Manager, ...]:
    return tuple(
        Manager(*(text_at(entry, key) for key in ("manager", "operation", "time", "subresource")))
        for entry in mappings_at(manifest, "metadata", "managedFields")
        if _owns(mapping_at(entry, "fieldsV1"), manifest, path)
    )


def _owns(tree: Json, value: Any, path: FieldPath) -> bool:
    """Whether a `fieldsV1` tree holds the field, or a part of it."""
    if not path:
        return True
    child = dig(value, path[0])
    if isinstance(path[0], int):
        subtree = next((inner for step, inner in tree.items() if _selects(step, child)), None)
    else:
        subtree = tree.get(f"f:{path[0]}")
    # The tree ends at a list or map that is owned whole.
    return subtree is not None and (not subtree or _owns(subtree, child, path[1:]))


def _selects(step: str, item: Any) -> bool:
    if step.startswith("k:"):
        return all(same(dig(item, key), value) for key, value in json.loads(step[2:]).items())
    return step.startswith("v:") and same(json.loads(step[2:]), item)

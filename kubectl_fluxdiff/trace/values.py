"""Comparing and showing the value of one field."""

from typing import Any

from kubectl_fluxdiff.gocompat.quantities import canonical_quantity
from kubectl_fluxdiff.model.field_report import NoValue
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.content import Evidence, mask_pair
from kubectl_fluxdiff.sanitizer.placeholders import is_secret, secret_values
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import leaf_text
from kubectl_fluxdiff.sops.values import PREFIX
from kubectl_fluxdiff.support.documents import Json, dig, map_leaves, mapping_at, same, without
from kubectl_fluxdiff.trace.field_path import Selector, resolve

_QUANTITY_KEYS = ("cpu", "memory", "storage", "sizeLimit", "hugepages", "gpu")


def as_stored(manifest: Json) -> Json:
    """Put all of a Secret's values under `data`, decoded, so that they have one spelling."""
    if not is_secret(manifest) or not manifest.keys() & {"data", "stringData"}:
        return manifest
    data = mapping_at(manifest, "data") | mapping_at(manifest, "stringData") | secret_values(manifest)
    return without(manifest, "stringData") | {"data": data}


def shown_at(manifest: Json, selector: Selector, twin: Json | None = None) -> Any:
    """A field as the `twin` has it, without ciphertext, a Secret's values or a copy of the whole manifest."""
    if (path := resolve(manifest, selector)) is None:
        return NoValue.UNSET
    masked, _ = mask_pair(manifest if twin is None else twin, None, Evidence([], KnownSecrets()))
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

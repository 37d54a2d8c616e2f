"""Twins: an object as it would be had every secret input been a placeholder."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sops.values import looks_encrypted
from kubectl_fluxdiff.support.documents import Json, map_leaves, mapping_at, same
from kubectl_fluxdiff.support.unknown import STAND_IN, Cause, Unknown, as_written

Hider = Callable[[Json], Json]
_TYPE_PATHS = (("apiVersion",), ("kind",))


def align(real: Any, twin: Any) -> Any:
    """Give the twin the real object's shape, and hide what differs. A part of another shape is hidden whole."""
    if isinstance(real, dict) and isinstance(twin, dict):
        if real.keys() <= twin.keys():
            return {key: align(value, twin[key]) for key, value in real.items()}
        public = {key: align(value, twin[key]) for key, value in real.items() if key in twin}
        return public | {HIDDEN: HIDDEN}
    if isinstance(real, list) and isinstance(twin, list) and len(real) == len(twin):
        return [align(*pair) for pair in zip(real, twin, strict=True)]
    if same(real, twin):
        return real
    real, twin = as_written(real), as_written(twin)
    if isinstance(real, str) and isinstance(twin, str):
        real_lines, twin_lines = real.split("\n"), twin.split("\n")
        if len(real_lines) == len(twin_lines):
            return "\n".join(map(_aligned_line, real_lines, twin_lines))
    return HIDDEN


def copy_hider(values: Iterable[str]) -> Hider:
    """Return a function that makes the twin of an object which may hold any of `values` in any field."""
    known = KnownSecrets(values)

    def hide(manifest: Json) -> Json:
        twin: Json = map_leaves(manifest, lambda path, leaf: leaf if path in _TYPE_PATHS else known.hide_copy(leaf))
        return twin

    return hide if known else lambda manifest: manifest


def hide_all_but_identity(manifest: Json, values: Iterable[str] = ()) -> Json:
    """Call `hide_everything` for an object whose name may hold one of `values`."""
    return hide_everything(manifest, KnownSecrets(values))


def hide_everything(manifest: Json, known: KnownSecrets) -> Json:
    """The twin of last resort, for an object that cannot be made from placeholders."""
    twin: Json = map_leaves(manifest, lambda *_: HIDDEN)
    identity = {key: known.hide_in_value(str(value)) for key, value in mapping_at(manifest, "metadata").items()}
    metadata = mapping_at(twin, "metadata") | {key: identity[key] for key in ("name", "namespace") if key in identity}
    return twin | {"apiVersion": manifest.get("apiVersion"), "kind": manifest.get("kind"), "metadata": metadata}


def hidden_values(real: Any, twin: Any, *, whole: bool = True) -> Iterator[str]:
    """The text that the twin hides: each hidden part of a value and, if `whole`, the value too."""
    if isinstance(real, dict):
        for key, value in real.items():
            if isinstance(twin, dict) and key not in twin:
                yield key
            yield from hidden_values(value, twin.get(key) if isinstance(twin, dict) else None, whole=whole)
    elif isinstance(real, list):
        twins = twin if isinstance(twin, list) and len(twin) == len(real) else [None] * len(real)
        for pair in zip(real, twins, strict=True):
            yield from hidden_values(*pair, whole=whole)
    elif isinstance(real, str | int | float) and not same(real, twin):
        text = leaf_text(real)
        # The twin's public text becomes a pattern that captures what stands at each of its first hidden parts.
        parts = re.fullmatch("(.*?)".join(map(re.escape, leaf_text(twin).split(HIDDEN)[:9])), text, re.DOTALL)
        if parts:
            yield from parts.groups()
        if whole or not parts:
            yield text


def twin_pair(rendered: RenderedObject) -> tuple[Json, Json]:
    """An object and its twin, in which ciphertext is hidden too: it tells the reader nothing."""
    twin = map_leaves(rendered.masked or rendered.content, lambda _, leaf: HIDDEN if _is_sealed(leaf) else leaf)
    return as_written(rendered.content), as_written(twin)


def _is_sealed(leaf: Any) -> bool:
    return leaf.cause is Cause.ENCRYPTED if isinstance(leaf, Unknown) else looks_encrypted(leaf)


def shown_id(rendered: RenderedObject) -> ObjectId:
    """Return the object's id as it may be shown, since even a name can be made from a secret."""
    return rendered.id if rendered.masked is None else ObjectId.of(rendered.masked)


def leaf_text(leaf: Any) -> str:
    if isinstance(leaf, str):
        return leaf
    return leaf.text if isinstance(leaf, Unknown) else json.dumps(as_written(leaf))


def _aligned_line(real: str, twin: str) -> str:
    if real == twin:
        return real
    return twin.replace(STAND_IN, HIDDEN) if STAND_IN in twin or HIDDEN in twin else HIDDEN

"""Comparing values that we lack: ciphertext, unknown variables, and what a chart generates."""

import glob
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from kubectl_fluxdiff.compare.normalise import is_typed, normalise
from kubectl_fluxdiff.model.objects import CONFIG_MAP, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import Caveat
from kubectl_fluxdiff.sanitizer.content import Place, place_of
from kubectl_fluxdiff.sanitizer.placeholders import SOPS, acceptable_value, is_secret
from kubectl_fluxdiff.sanitizer.twins import leaf_text
from kubectl_fluxdiff.support.documents import (
    FieldPath,
    Json,
    dig,
    dotted,
    from_base64,
    item_name,
    keys_of,
    leaves,
    to_base64,
    to_bytes,
)
from kubectl_fluxdiff.support.unknown import Cause, Unknown, as_written

_QUANTITY = re.compile(r"[-+]?[0-9.]+[a-zA-Z]{0,2}")
_SOME_OTHER_VALUE = "\0another value"


@dataclass
class Filled:
    """An object with a value for each unknown: the current one where there is one, else a placeholder."""

    manifest: Json
    changed: list[FieldPath] = field(default_factory=list)
    """The paths whose real value must differ from the current one, although `manifest` holds a stand-in."""
    reencrypted: list[FieldPath] = field(default_factory=list)
    placeholders: set[str] = field(default_factory=set)
    """Each placeholder's text, and the name of its field."""
    secret_places: set[Place] = field(default_factory=set)
    caveats: set[Caveat] = field(default_factory=set)
    from_git: bool = False
    """The current values are those of the base, so a variable in place of one is an edit, whatever it holds."""

    def mark_changes(self, result: Json) -> None:
        """Make `result`, which came of applying `manifest`, differ wherever the real value will or may."""
        for path in (*self.changed, *self.reencrypted):
            if (found := _counterpart(self.manifest, path, result)) is not None:
                dig(result, *found[:-1])[found[-1]] = _SOME_OTHER_VALUE

    def may_have_caused(self, refusal: str) -> bool:
        """Whether the server may have refused one of our placeholders rather than the object itself."""
        return "immutable" not in refusal and any(mark in refusal for mark in self.placeholders)

    def note(self, revision: str) -> tuple[str, ...]:
        names = [str(path[-1]) if is_secret(self.manifest) else dotted(path) for path in self.reencrypted]
        return (f"{', '.join(names)} re-encrypted since {revision}",) if names else ()


def desired_state(rendered: RenderedObject) -> Json:
    manifest = normalise(rendered.content)
    if rendered.encrypted or is_secret(manifest):
        manifest.pop("sops", None)
    return manifest


def fill(
    rendered: RenderedObject,
    current: Json | None,
    earlier: RenderedObject | None,
    *,
    from_git: bool = False,
    is_overwritten: Callable[[FieldPath], bool] = lambda path: False,
) -> Filled:
    """`earlier` is the rendering that `current` came from, if that is known. See `Filled` for `from_git`.

    `is_overwritten` tells whether a field of `current` holds what someone other than Flux wrote.
    """
    filled = Filled(desired_state(rendered), from_git=from_git)
    if not rendered.has_unknowns:
        return filled
    manifest = filled.manifest
    past = None if earlier is None or earlier is rendered or earlier.skip_reason else desired_state(earlier)
    if not rendered.content.get("sops"):
        _adopt_unaligned_lists(manifest, current, past, filled)
    unknowns = [(path, leaf) for path, leaf in leaves(manifest) if isinstance(leaf, Unknown)]
    counterparts = [_counterpart(manifest, path, current) for path, _ in unknowns]
    for (path, unknown), found in zip(unknowns, counterparts, strict=True):
        value = None if found is None else dig(current, *found)
        # A variable can explain another length only in a value that Flux wrote.
        is_free = unknown.may_expand and not (found and is_overwritten(found))
        sized = replace(unknown, sizes=None) if is_free else unknown
        dig(manifest, *path[:-1])[path[-1]] = _choose(sized, value, path, past, filled)
    filled.secret_places |= {place_of(manifest, path) for path, _ in unknowns}
    return filled


def _choose(unknown: Unknown, value: Any, path: FieldPath, past: Json | None, filled: Filled) -> Any:
    """Pick the value to send in place of an unknown, and record in `filled` what that leaves uncertain.

    `value` is what the field holds now, and `past` is the rendering that it came from.
    """
    manifest = filled.manifest
    if isinstance(value, Unknown) and value.text == unknown.text:
        return value.text
    secret = is_secret(manifest)
    by_cause = {Cause.VARIABLE: Caveat.UNKNOWN_VARIABLE, Cause.GENERATED: Caveat.GENERATED_VALUE}
    filled.caveats.add(by_cause.get(unknown.cause, Caveat.ENCRYPTED_SECRET if secret else Caveat.ENCRYPTED_OBJECT))
    differs = (
        value is None or (filled.from_git and unknown.cause is Cause.VARIABLE) or _rules_out(unknown, value, manifest)
    )
    if differs and (value is None or secret or unknown.cause is Cause.VARIABLE):
        is_secret_data = secret and path[0] == "data"
        if not is_secret_data:
            filled.placeholders |= {SOPS, unknown.text, keys_of(path)[-1]}
        if unknown.cause is Cause.VARIABLE:
            return to_base64(unknown.text) if is_secret_data else unknown.text
        if value is not None:
            filled.changed.append(path)
        return acceptable_value(manifest, path, unknown.text)
    if differs:
        filled.changed.append(path)
    elif unknown.cause is Cause.ENCRYPTED and past is not None and _is_reencrypted(manifest, path, past):
        filled.reencrypted.append(path)
    return as_written(value)


def _rules_out(unknown: Unknown, value: Any, manifest: Json) -> bool:
    """Whether `value` cannot be what the unknown stands for."""
    if isinstance(value, Unknown):
        return unknown.cause is Cause.VARIABLE or _apart(unknown, value)
    text = (from_base64(value) or "") if unknown.in_base64 else leaf_text(value)
    if unknown.literals:
        return not fnmatchcase(text, "*".join(map(glob.escape, unknown.literals)))
    id = ObjectId.of(manifest)
    respelled = is_typed(id) and id.type != CONFIG_MAP and not is_secret(manifest) and _QUANTITY.fullmatch(text)
    if unknown.sizes is None or respelled or not isinstance(value, str | int):
        return False
    # sops writes a dotenv value's line breaks as \n.
    return not any(len(to_bytes(spelling)) in unknown.sizes for spelling in (text, text.replace("\\n", "\n")))


def _apart(left: Unknown, right: Unknown) -> bool:
    if left.sizes is None or right.sizes is None or right.may_expand:
        return False
    return left.in_base64 == right.in_base64 and set(left.sizes).isdisjoint(right.sizes)


def _is_reencrypted(manifest: Json, path: FieldPath, past: Json) -> bool:
    """sops keeps the ciphertext of a value that moves to another item of a list, so its place counts too."""
    found = _counterpart(manifest, path, past)
    sides = dig(manifest, *path), found and dig(past, *found)
    new, old = ([(at, leaf.text) for at, leaf in leaves(side) if isinstance(leaf, Unknown)] for side in sides)
    return new != old


def _adopt_unaligned_lists(value: Any, current: Any, past: Json | None, filled: Filled, path: FieldPath = ()) -> None:
    """Keep the current list wherever item names are encrypted, since items cannot be matched without their names."""
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, child in list(children):
        here = (*path, step)
        names = [dig(item, "name") for item in child] if isinstance(child, list) else []
        if not any(isinstance(name, Unknown) and name.cause is Cause.ENCRYPTED for name in names):
            _adopt_unaligned_lists(child, current, past, filled, here)
            continue
        found = _counterpart(filled.manifest, here, current)
        existing = None if found is None else dig(current, *found)
        if isinstance(existing, list) and not any(isinstance(leaf, Unknown) for _, leaf in leaves(existing)):
            if past is not None and _is_reencrypted(filled.manifest, here, past):
                filled.reencrypted.append(here)
            value[step] = as_written(existing)
            filled.secret_places.add(place_of(filled.manifest, here))
            filled.caveats.add(Caveat.ENCRYPTED_OBJECT)


def _counterpart(document: Any, path: FieldPath, other: Any) -> FieldPath | None:
    """Where `other` has the field at `path`: list items go by name if they have one, else by position."""
    found: list[str | int] = []
    for step in path:
        name = item_name(document[step]) if isinstance(step, int) else None
        if name is not None:
            names = [item_name(item) for item in other] if isinstance(other, list) else []
            found.append(names.index(name) if name in names else len(names))
        else:
            found.append(step)
        document, other = document[step], dig(other, found[-1])
        if other is None:
            return None
    return tuple(found)

"""Hiding the two sides of a diff together, so that a changed secret still shows as changed."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any

from kubectl_fluxdiff.documents import FieldPath, Json, item_name, same
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.placeholders import SECRET_FIELDS, is_secret
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import leaf_text

Place = tuple[str, ...]
"""A field, such that it is the same on both sides: a list item goes by its name or else by `[]`, never by position."""

_ANY_ITEM = "[]"
_COPY_OF_MANIFEST = ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")


@dataclass(frozen=True)
class Evidence:
    """What tells the secret from the public in one object."""

    twins: Sequence[tuple[Json, Json]]
    """Each rendering of the object that we have, the present one and earlier ones, beside its twin."""
    known: KnownSecrets
    secret_places: frozenset[Place] = frozenset()
    """Where a value that the rendering lacks was taken from the other side."""
    distrust_removed: bool = False
    """Earlier renderings may have put a secret in a field that is now gone, and we cannot tell which."""


def mask_pair(before: Json | None, after: Json | None, evidence: Evidence) -> tuple[Json | None, Json | None]:
    mask = _Mask(evidence, secret=is_secret(after or before or {}))
    before_lines, after_lines = set(_lines(before)), set(_lines(after))
    both = before is not None and after is not None
    return (
        before and mask.side(before, after_lines, " (before)" if both else "", departing=True),
        after and mask.side(after, before_lines, " (after)" if both else "", departing=False),
    )


def place_of(document: Any, path: FieldPath) -> Place:
    place = []
    for step in path:
        document = document[step]
        place.append(step if isinstance(step, str) else _step(document))
    return tuple(place)


def values_at(document: Json, places: frozenset[Place]) -> list[str]:
    return [text for place, text in _lines(document) if _is_under(place, places)]


def _is_under(place: Place, places: Set[Place]) -> bool:
    return any(place[:depth] in places for depth in range(1, len(place) + 1))


class _Mask:
    def __init__(self, evidence: Evidence, *, secret: bool) -> None:
        self._evidence = evidence
        self._secret = secret
        self._public: set[tuple[Place, str]] = set()
        self._shown: dict[tuple[Place, str], str] = {}
        self._secret_places = set(evidence.secret_places)
        self._opaque: set[Place] = set()
        self._secret_keys_in: set[Place] = set()
        self._public_keys: set[Place] = set()
        for real, twin in evidence.twins:
            self._learn(real, twin, ())

    def side(self, document: Json, other: set[tuple[Place, str]], suffix: str, *, departing: bool) -> Json:
        other_places = {place for place, _ in other}

        def line(place: Place, text: str, multiline: bool) -> str:
            removed = departing and (place, text) not in other
            replaced = place in other_places and _ANY_ITEM not in place and not multiline
            shown = self._line(place, text, distrusted=removed and not replaced)
            return shown if shown == text or (place, text) in other else shown + suffix

        def walk(value: Any, place: Place) -> Any:
            if isinstance(value, dict | list) and place in self._opaque:
                return HIDDEN + ("" if set(_lines(value, place)) <= other else suffix)
            if isinstance(value, dict):
                hidden = [
                    key for key in value if place in self._secret_keys_in and (*place, key) not in self._public_keys
                ]
                public = {key: walk(child, (*place, key)) for key, child in value.items() if key not in hidden}
                unchanged = all(set(_lines(value[key], (*place, key))) <= other for key in hidden)
                return public | {HIDDEN: HIDDEN + ("" if unchanged else suffix)} if hidden else public
            if isinstance(value, list):
                return [walk(item, (*place, _step(item))) for item in value]
            text = leaf_text(value)
            if self._always_hidden(place):
                return HIDDEN + ("" if set(_lines(value, place)) <= other else suffix)
            shown = "\n".join(line(place, part, "\n" in text) for part in text.split("\n"))
            return value if shown == text else shown

        masked: Json = walk(document, ())
        return masked

    def _always_hidden(self, place: Place) -> bool:
        return place == _COPY_OF_MANIFEST or (self._secret and place[0] in SECRET_FIELDS)

    def _line(self, place: Place, text: str, *, distrusted: bool) -> str:
        if (place, text) in self._shown:
            return self._shown[place, text]
        if (place, text) in self._public or not text:
            return text
        if _is_under(place, self._secret_places):
            return HIDDEN
        if distrusted and self._evidence.distrust_removed:
            return HIDDEN
        return self._evidence.known.hide_in_value(text)

    def _learn(self, real: Any, twin: Any, place: Place) -> None:
        if isinstance(real, dict) and isinstance(twin, dict):
            if not real.keys() <= twin.keys():
                self._secret_keys_in.add(place)
            for key in real.keys() & twin.keys():
                self._public_keys.add((*place, key))
                self._learn(real[key], twin[key], (*place, key))
        elif isinstance(real, list) and isinstance(twin, list) and len(real) == len(twin):
            for item, twin_item in zip(real, twin, strict=True):
                self._learn(item, twin_item, (*place, _step(item)))
        elif isinstance(real, dict | list):
            self._opaque.add(place)
            self._secret_places.add(place)
        elif same(real, twin):
            self._public.update(_lines(real, place))
        else:
            self._secret_places.add(place)
            real_lines, twin_lines = leaf_text(real).split("\n"), leaf_text(twin).split("\n")
            for text, shown in zip(real_lines, twin_lines, strict=True) if len(real_lines) == len(twin_lines) else ():
                if text == shown:
                    self._public.add((place, text))
                else:
                    self._shown[place, text] = shown


def _step(item: Any) -> str:
    name = item_name(item)
    return _ANY_ITEM if name is None else f"[{name}]"


def _lines(value: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Text goes line by line, so that one secret in an embedded file does not hide the whole file."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _lines(child, (*place, key))
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, (*place, _step(item)))
    else:
        yield from ((place, line) for line in leaf_text(value).split("\n"))

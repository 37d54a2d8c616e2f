"""Hiding the two sides of a diff together, so that a changed secret still shows as changed."""

import re
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.credentials import hide_credentials
from kubectl_fluxdiff.sanitizer.placeholders import hidden_places
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import hidden_values, leaf_text
from kubectl_fluxdiff.support.documents import FieldPath, Json, item_name, same
from kubectl_fluxdiff.support.records import record

Place = tuple[str, ...]
"""A path to a field that is the same on both sides of a diff.

A list item is identified by its name, or else by `[]`, but never by its position.
"""
Line = tuple[Place, str]

_BEFORE, _AFTER = " (before)", " (after)"
_ANY_ITEM = "[]"
SELDOM_SECRET = ("image", "tag", "version", "semver")
_MAPS = (("data",), ("labels",), ("annotations",))
_SHORTEST_COPY = 4
_SHORTEST_CREDENTIAL_COPY = 6
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z_. -]*")
_WORD = re.compile(r"\w+")


@record
class Evidence:
    """What tells the secret from the public in one object."""

    twins: Sequence[tuple[Json, Json]]
    """Each rendering of the object that we have, the present one and earlier ones, beside its twin."""
    known: KnownSecrets
    secret_places: frozenset[Place] = frozenset()
    """The places where the rendering lacks a value, which was therefore taken from the other side."""
    proven: frozenset[Line] = frozenset()
    """Lines of the old side that are public, although no twin has them."""
    unproven: frozenset[Line] = frozenset()
    """Lines of the old side that a controller wrote, and that may be secret unless a twin says otherwise."""

    def trusting(self) -> "Evidence":
        """Return the same evidence, without the suspicion of what a controller wrote."""
        return replace(self, unproven=frozenset())


def mask_pair(before: Json | None, after: Json | None, evidence: Evidence) -> tuple[Json | None, Json | None]:
    knowledge = _Knowledge(evidence)
    # The server and other controllers copy values, as from serviceAccountName to serviceAccount.
    knowledge.copies = {
        text for side in (before, after) for text in knowledge.secret_lines(side) if len(text) >= _SHORTEST_COPY
    }
    for side in filter(None, (before, after)):
        knowledge.learn_credentials(side)
    return (
        before and _Side(evidence, knowledge, after, _BEFORE).mask(before),
        after and _Side(evidence, knowledge, before, _AFTER).mask(after),
    )


def place_of(document: Any, path: FieldPath) -> Place:
    place = []
    for step in path:
        document = document[step]
        place.append(step if isinstance(step, str) else step_to(document))
    return tuple(place)


def secret_lines(document: Json, evidence: Evidence) -> list[str]:
    """What a document holds in the places that are secret."""
    return _Knowledge(evidence).secret_lines(document)


def _is_under(place: Place, places: Set[Place]) -> bool:
    return bool(places) and any(place[:depth] in places for depth in range(1, len(place) + 1))


def _is_distinctive(credential: str) -> bool:
    """A password such as `postgres` is also a name and an image, which must stay readable."""
    return len(credential) >= _SHORTEST_CREDENTIAL_COPY and not _PLAIN_WORDS.fullmatch(credential)


class _Knowledge:
    """What the twins say of each place and line."""

    def __init__(self, evidence: Evidence) -> None:
        self.public: set[Line] = set()
        self.shown: dict[Line, str] = {}
        self.secret_places = set(evidence.secret_places)
        self.opaque: set[Place] = set()
        """Maps and lists that a secret made, whose very shape is secret."""
        self.copies: set[str] = set()
        self._beside_secret_keys: dict[Place, set[str]] = {}
        """The public keys of each map that also has a secret key.

        Helm's record hides no key, so a twin made from it never adds to them.
        """
        self._public_keys: set[Place] = set()
        self._credentials: dict[Line, str] = {}
        self._credential_values: set[str] = set()
        learned = []
        for real, twin in evidence.twins:
            self.public, self._derived = set(), set[Place]()
            self._learn(real, twin, ())
            learned.append((self.public, self._derived))
        # What is secret in one rendering is secret in another that has plain text there, which may be the same value.
        derived = set[Place]().union(*(places for _, places in learned))
        self.secret_places |= derived
        self.public = {line for lines, own in learned for line in lines if line[0] in own or line[0] not in derived}

    def learn_credentials(self, document: Json) -> None:
        if (twin := hide_credentials(document)) is document:
            return
        for (place, text), (_, shown) in zip(lines_of(document), lines_of(twin), strict=True):
            if shown != text:
                self._credentials[place, text] = shown
                self._credential_values.update(filter(_is_distinctive, hidden_values(text, shown, whole=False)))

    def without_credentials(self, place: Place, text: str, shown: str) -> str:
        """Hide the credentials of either side in a line, which the other evidence would have `shown` so."""
        if not self._credentials:
            return shown
        if (own := self._credentials.get((place, text))) is not None:
            remains = shown != text and any(part in shown for part in hidden_values(text, own, whole=False))
            shown = own if shown == text else HIDDEN if remains else shown
        for value in sorted((v for v in self._credential_values if v in shown), key=len, reverse=True):
            shown = shown.replace(value, HIDDEN)
        return shown

    def secret_lines(self, document: Json | None) -> list[str]:
        lines = lines_of(document) if self.secret_places else ()
        return [
            text for place, text in lines if _is_under(place, self.secret_places) and (place, text) not in self.public
        ]

    def is_secret_key(self, place: Place, key: str) -> bool:
        return place in self._beside_secret_keys and key not in self._beside_secret_keys[place]

    def is_public_key(self, place: Place, key: str) -> bool:
        """The fields of a type are public. Only the keys of a map, such as `data`, can be made from a secret."""
        return (*place, key) in self._public_keys or place[-1:] not in _MAPS

    def _learn(self, real: Any, twin: Any, place: Place) -> None:
        if isinstance(real, dict) and isinstance(twin, dict):
            if not real.keys() <= twin.keys():
                self._beside_secret_keys.setdefault(place, set()).update(real.keys() & twin.keys())
            for key in real.keys() & twin.keys():
                self._public_keys.add((*place, key))
                self._learn(real[key], twin[key], (*place, key))
        elif isinstance(real, list) and isinstance(twin, list) and len(real) == len(twin):
            for item, twin_item in zip(real, twin, strict=True):
                self._learn(item, twin_item, (*place, step_to(item)))
        elif isinstance(real, dict | list):
            self.opaque.add(place)
            self._derived.add(place)
        elif same(real, twin):
            self.public.update(lines_of(real, place))
        else:
            self._derived.add(place)
            real_lines, twin_lines = leaf_text(real).split("\n"), leaf_text(twin).split("\n")
            if len(real_lines) != len(twin_lines):
                return
            for text, shown in zip(real_lines, twin_lines, strict=True):
                if text == shown:
                    self.public.add((place, text))
                else:
                    self.shown[place, text] = shown


class _Side:
    """Hides one document. A hidden value that the `other` side lacks gets `suffix`, so that it shows as changed."""

    def __init__(self, evidence: Evidence, knowledge: _Knowledge, other: Json | None, suffix: str) -> None:
        self._evidence = evidence
        self._knowledge = knowledge
        self._other = set(lines_of(other))
        self._suffix = suffix if other else ""

    def mask(self, document: Json) -> Json:
        masked: Json = self._walk(document, (), hidden_places(document))
        return masked

    def _walk(self, value: Any, place: Place, always: set[Place]) -> Any:
        if isinstance(value, dict | list) and place in self._knowledge.opaque:
            return self._hidden(value, place)
        if isinstance(value, list):
            return [self._walk(item, (*place, step_to(item)), always) for item in value]
        if isinstance(value, dict):
            secret = {key: child for key, child in value.items() if self._knowledge.is_secret_key(place, key)}
            public = {
                self._key(place, key): self._walk(child, (*place, key), always)
                for key, child in value.items()
                if key not in secret
            }
            return public | {HIDDEN: self._hidden(secret, place)} if secret else public
        if _is_under(place, always):
            return self._hidden(value, place)
        text = leaf_text(value)
        shown = "\n".join(self._line(place, line, value) for line in text.split("\n"))
        return value if shown == text else shown

    def _key(self, place: Place, key: str) -> str:
        return key if self._knowledge.is_public_key(place, key) else self._evidence.known.hide_within(key)

    def _hidden(self, value: Any, place: Place) -> str:
        return HIDDEN if self._other.issuperset(lines_of(value, place)) else HIDDEN + self._suffix

    def _line(self, place: Place, text: str, value: Any) -> str:
        """Return one line as it may be shown. What the twins say of it comes before any other evidence."""
        knowledge = self._knowledge
        on_both_sides = (place, text) in self._other
        if (place, text) in knowledge.shown:
            shown = knowledge.shown[place, text]
        elif (place, text) in knowledge.public or not text:
            shown = text
        elif text in knowledge.copies or _is_under(place, knowledge.secret_places):
            shown = HIDDEN
        elif (place, text) in self._evidence.proven:
            shown = text
        elif (place, text) in self._evidence.unproven:
            shown = self._unproven(place, text, value)
        else:
            shown = self._evidence.known.hide_in_value(text)
        shown = knowledge.without_credentials(place, text, shown)
        return shown if shown == text or on_both_sides else shown + self._suffix

    def _unproven(self, place: Place, text: str, value: Any) -> str:
        """Numbers and images are seldom secret, and a diff is of little use without them."""
        known = self._evidence.known
        if not isinstance(value, str) or place[-1] in SELDOM_SECRET:
            return leaf_text(known.hide_copy(value))
        # A known secret may stand in a line whose other words are all public in that field.
        rest = known.hide_within(text)
        public = {word for where, line in self._knowledge.public if where == place for word in _WORD.findall(line)}
        return rest if rest != text and public.issuperset(_WORD.findall(rest)) else HIDDEN


def step_to(item: Any) -> str:
    name = item_name(item)
    return _ANY_ITEM if name is None else f"[{name}]"


def lines_of(value: Any, place: Place = ()) -> Iterator[Line]:
    """Text goes line by line, so that one secret in an embedded file does not hide the whole file."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from lines_of(child, (*place, key))
    elif isinstance(value, list):
        for item in value:
            yield from lines_of(item, (*place, step_to(item)))
    else:
        yield from ((place, line) for line in leaf_text(value).split("\n"))

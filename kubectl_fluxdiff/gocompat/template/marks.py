"""The two marks that a value can carry.

A secret value is wrapped in `Secret`. An unknown value is a word in a string, which `Unknowns` can look up. So an
unknown value can be a part of a longer text, and passes through YAML as a plain scalar.
"""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

from kubectl_fluxdiff.support.documents import to_bytes
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Cause, Unknown

_PREFIX = "fluxdiffunknown"
_WORD = re.compile(rf"{_PREFIX}[0-9a-f]{{12}}x")
_LONGEST_DESCRIPTION = 160
_PRECEDENCE = (Cause.ENCRYPTED, Cause.VARIABLE, Cause.GENERATED)


@record
class Secret:
    value: Any
    shown: str | None = None
    """If the text is secret only in part, this is the text with `STAND_IN` for each secret part."""


def conceal(value: Any) -> Secret:
    return Secret(reveal(value))


def reveal(value: Any) -> Any:
    return value.value if isinstance(value, Secret) else value


def holds_unknown(value: Any) -> bool:
    return isinstance(value, str) and _PREFIX in value and _WORD.search(value) is not None


def is_wholly_unknown(value: Any) -> bool:
    """Such a value may be of any type, and may be empty."""
    return holds_unknown(value) and not _WORD.sub("", value)


def unquote_unknowns(json: str) -> str:
    """A wholly unknown member may be a number or a map, which JSON writes without quotes."""
    return re.sub(rf'(?<!\\)"({_WORD.pattern})"', r"\1", json) if _PREFIX in json else json


class Unknowns:
    """What each word stands for."""

    def __init__(self) -> None:
        self._meanings: dict[str, Unknown] = {}

    def word(self, cause: Cause, text: str) -> str:
        word = f"{_PREFIX}{_digest(text)}x"
        self._meanings[word] = Unknown(cause, text)
        return word

    def encode(self, unknown: Unknown) -> str:
        """The leaf as text, with a word for each part that we lack."""
        if len(unknown.literals) < 2 or (parts := between(unknown.text, unknown.literals)) is None:
            return self.word(unknown.cause, unknown.text)
        words = [self.word(unknown.cause, unknown.text[part.start : part.stop]) for part in parts]
        return "".join(literal + word for literal, word in zip(unknown.literals, [*words, ""], strict=True))

    def derive(self, description: str) -> str:
        """A word for what is made of unknown values. `description` must hold everything that decides it."""
        text = self.written(description).replace("\n", "\\n")
        if len(text) > _LONGEST_DESCRIPTION:
            text = f"{text[:_LONGEST_DESCRIPTION]}… {_digest(text)}"
        return self.word(self._cause(description), f"<< {text} >>")

    def decode(self, text: str) -> str | Unknown:
        if not any(word in self._meanings for word in _WORD.findall(text)):
            return text
        literals = tuple(_WORD.split(text))
        return Unknown(self._cause(text), self.written(text), literals=literals if any(literals) else ())

    def written(self, text: str) -> str:
        return _WORD.sub(lambda word: self._meanings[word[0]].text if word[0] in self._meanings else word[0], text)

    def _cause(self, text: str) -> Cause:
        causes = {self._meanings[word].cause for word in _WORD.findall(text) if word in self._meanings}
        return min(causes, key=_PRECEDENCE.index, default=Cause.GENERATED)


def between(text: str, literals: Iterable[str]) -> list[range] | None:
    """The parts of `text` that lie between two or more `literals`. None if it is not made of them, in that order."""
    first, *middle, last = literals
    position, end = len(first), len(text) - len(last)
    if position > end or not text.startswith(first) or not text.endswith(last):
        return None
    parts = []
    for literal in middle:
        if (found := text.find(literal, position, end)) < 0:
            return None
        parts.append(range(position, found))
        position = found + len(literal)
    return [*parts, range(position, end)]


def _digest(text: str) -> str:
    return hashlib.sha256(to_bytes(text)).hexdigest()[:12]

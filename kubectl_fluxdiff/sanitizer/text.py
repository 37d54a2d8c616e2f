"""Hiding secret values in text that others wrote."""

import json
import re
import threading
from collections.abc import Iterable, Set
from typing import Any

from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.credentials import hide_credentials_in_message
from kubectl_fluxdiff.sops.history import FileHistory
from kubectl_fluxdiff.support.documents import from_base64, to_base64

_DISTINCTIVE = 6
"""From this length on, a value is hidden wherever it turns up. A shorter one would blank unrelated text."""
_WORD = re.compile(r"\w(?:[\w.-]*\w)?")
_QUOTED = re.compile(r'"((?:[^"\\\n]|\\.)+)"|`([^`\n]+)`|\'([^\'\n]+)\'|(?<=Value:)([^}]+)|(?<=[vV]alue: )([\w.-]+)')
_DUMPED_INPUT = re.compile(
    r"(with config: |interface \{\}|in object |resource\.Resource|patch:? |bytes: |from \[|line |unmarshal !!\w+ )"
    r'(?:`.*`|\{.*\}|"(?:[^"\\]|\\.)*"|map\[.*\])',
    re.DOTALL,
)
_REPORTED_VALUE = re.compile(
    r"((?:Invalid|Unsupported|Duplicate) value: |Value:|Input string )"
    r'(?:"(?:[^"\\]|\\.)*"|[^}\n]+?(?=[}:]| does not|$))'
)
_GO_JSON_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "&<>\u2028\u2029"}
_DUMPED_STRUCT = re.compile(r"(Invalid value: )[\w.\[\]&*]*[{\[].*?[}\]](?=: [a-z])|(?<=\n)(?:@@|[ +-]).*\n?")
_UNDECODABLE_LINE = re.compile(r"(?s)line \[[\d ]*\] has invalid utf8 bytes.*")
_SECRET_LABEL = re.compile(r"(?i)((?:pass\w*|token|secret|key|value|credential\w*|bearer)\W{0,2}(?:[:=]| is)\s*)\S.*")
_PROSE_WORD = re.compile(r"[(\[]?(?:[A-Za-z][a-z]{0,13}|\d{1,3}|\*{3})[)\]]?[.,:;!?]?")


class _Spellings:
    """Every spelling of some values, in lower case."""

    def __init__(self, values: Iterable[str]) -> None:
        self.all = frozenset(spelling.lower() for value in values for spelling in _spellings(value))
        self.joined = "\0".join(self.all)
        self._distinctive = [spelling for spelling in self.all if len(spelling) >= _DISTINCTIVE]
        self._by_start: dict[str, list[str]] = {}
        for spelling in self._distinctive:
            self._by_start.setdefault(spelling[:_DISTINCTIVE], []).append(spelling)

    def within(self, text: str) -> list[str]:
        """The distinctive ones that a text holds.

        The longest come first, because hiding a short one inside a longer one would leave the rest of that visible.
        """
        candidates: Iterable[str] = self._distinctive
        if len(text) < len(self._distinctive):
            starts = {text[at : at + _DISTINCTIVE] for at in range(len(text))}
            candidates = (spelling for start in starts for spelling in self._by_start.get(start, ()))
        return sorted((own for own in candidates if own in text), key=lambda spelling: (-len(spelling), spelling))


class KnownSecrets:
    """A registry of secret values. It also recognises the spellings in which programs echo them."""

    def __init__(self, values: Iterable[str] = (), history: FileHistory | None = None) -> None:
        self.history = history
        """Tells which values of a plain file are secret, since git has it encrypted."""
        self._lock = threading.Lock()
        self._values: set[str] = set()
        self._names: dict[str, str] = {}
        self._spellings: _Spellings | None = None
        self.learn(values)

    def __bool__(self) -> bool:
        return bool(self._values or self._names)

    def learn(self, values: Iterable[str]) -> None:
        found = set(filter(None, values))
        with self._lock:
            if not found <= self._values:
                self._values |= found
                self._spellings = None

    def learn_name(self, real: str, shown: str) -> None:
        """A name that holds a secret is hidden wherever it stands as a word, however short the secret is."""
        if real != shown:
            self._names[real] = shown

    def shown_name(self, name: str) -> str:
        return self._names.get(name, name)

    def hide_in_value(self, text: str) -> str:
        """Hide known values in a field of unknown origin, whether whole, in part or inside base64."""
        if not self._values or len(text) < _DISTINCTIVE:
            return text
        if self._is_fragment(text):
            return HIDDEN
        decoded = from_base64(text)
        if decoded and self.hide_within(decoded) != decoded:
            return HIDDEN
        return self.hide_within(text)

    def hide_copy(self, value: Any) -> Any:
        """Hide known values in a field that the build may have copied one into.

        Unlike `hide_in_value`, this also hides a short value that fills the whole field.
        """
        if isinstance(value, str | int) and not isinstance(value, bool) and str(value) in self._values:
            return HIDDEN
        return self.hide_in_value(value) if isinstance(value, str) else value

    def hide_in_message(self, text: str, public: Set[str] = frozenset()) -> str:
        """Hide known values in an error or status. A short or cut-off value is hidden too, where it is quoted."""

        def quoted(match: re.Match[str]) -> str:
            inner = next(filter(None, match.groups()))
            secret = inner.lower() in self._all_spellings().all or self._is_fragment(inner.removesuffix("..."))
            return match[0].replace(inner, HIDDEN) if secret and inner not in public else match[0]

        return hide_credentials_in_message(_QUOTED.sub(quoted, self.hide_within(text, public)))

    def hide_within(self, text: str, public: Set[str] = frozenset()) -> str:
        """Hides each distinctive value that the text holds whole, except inside one of the `public` words."""

        def hidden(found: re.Match[str]) -> str:
            words = _WORD.finditer(found.string)
            spared = any(w.start() <= found.start() and found.end() <= w.end() and w[0] in public for w in words)
            return found[0] if spared else HIDDEN

        if self._names:
            text = _WORD.sub(lambda word: word[0] if word[0] in public else self._names.get(word[0], word[0]), text)
        for spelling in self._all_spellings().within(text.lower()):
            text = re.sub(re.escape(spelling), hidden if public else HIDDEN, text, flags=re.IGNORECASE)
        return text

    def _is_fragment(self, text: str) -> bool:
        return len(text) >= _DISTINCTIVE and text.lower() in self._all_spellings().joined

    def _all_spellings(self) -> _Spellings:
        with self._lock:
            if self._spellings is None:
                self._spellings = _Spellings(self._values)
            return self._spellings


def hide_in_failure(said: str, given: Iterable[str]) -> str:
    """Hide the secrets in the error of a program that was `given` them. The registry may not know them yet."""
    return KnownSecrets(given).hide_in_message(elide_quoted_input(said))


def elide_quoted_input(text: str) -> str:
    """Kustomize's errors hold whole objects, patches and lines of its input."""
    text = _UNDECODABLE_LINE.sub("a line is not UTF-8; save the file as UTF-8", text)
    return _DUMPED_INPUT.sub(rf"\1{HIDDEN}", text)


def elide_dumped_fields(text: str) -> str:
    """The server repeats a whole struct that it refuses, or a diff of it, with old values and new."""
    return _DUMPED_STRUCT.sub(lambda dump: f"{dump[1]}{{…}}" if dump[1] else "", text).strip()


def hide_reported_values(text: str) -> str:
    """Hide each value that the server or sops rejected, since we may not know a controller's secrets."""
    return _REPORTED_VALUE.sub(rf"\1{HIDDEN}", elide_quoted_input(text))


def keep_only_prose(text: str, public: Set[str] = frozenset()) -> str:
    """Hide whatever is neither a plain word nor `public`, for a text whose secrets we cannot know."""

    def shown(word: re.Match[str]) -> str:
        return word[0] if _PROSE_WORD.fullmatch(word[0]) or word[0].strip("()[]'.,:;") in public else HIDDEN

    words = re.sub(r"\S+", shown, _SECRET_LABEL.sub(rf"\1{HIDDEN}", text))
    return re.sub(r"\*{3}(?: +\*{3})+", HIDDEN, words)


def _spellings(value: str) -> set[str]:
    escaped = {json.dumps(value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    escaped |= {spelling.translate(_GO_JSON_ESCAPES) for spelling in escaped}
    lines = {line.strip() for line in value.splitlines() if len(line.strip()) >= _DISTINCTIVE}
    whole = to_base64(value)
    # Kustomize breaks base64 into lines of 70.
    encoded = {whole, *(whole[start : start + 70] for start in range(0, len(whole), 70))} if len(value) >= 4 else set()
    return {value, value.strip("\"' \r\n") or value, *escaped, *lines, *encoded}

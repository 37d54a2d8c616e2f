"""slim-sprig's functions for regular expressions, with Go's rules for what is a match."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from math import prod
from typing import Any

from kubectl_fluxdiff.gocompat.template.budget import check_count, check_size
from kubectl_fluxdiff.gocompat.template.errors import LimitError, Refusal
from kubectl_fluxdiff.gocompat.template.functions.function import Table
from kubectl_fluxdiff.gocompat.template.values import Slice
from kubectl_fluxdiff.support import limits

TABLE = Table()
_PART = re.compile(
    r"\\Q.*?(?:\\E|\Z)|\\[pPx]\{[^}]*\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]|\(\?<?[=!>]|[*+?]\+|\{\d+(?:,\d*)?\}|.",
    re.DOTALL,
)
_NOT_IN_GO = re.compile(r"\(\?<?[=!>]|[*+?]\+|\\[1-9Z]")
_MOST_REPEATS = 1000
_ASCII_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r"\t\n\f\r "}
_GROUP_REFERENCE = re.compile(r"\$(?:(\$)|(\w+)|\{(\w+)\})")


def _translated(part: str, multiline: bool) -> str:
    """One part of Go's pattern, as the `regex` module must read it to match the same text."""
    if part.startswith(r"\Q"):
        return re.escape(part[2:].removesuffix(r"\E"))
    if part.startswith(r"\x{"):
        return re.escape(chr(int(part[3:-1], 16)))
    if part.startswith("["):
        return re.sub(r"\\(.)", lambda escape: _ASCII_CLASSES.get(escape[1], escape[0]), part)
    if part[0] == "\\" and part[1:].lower() in _ASCII_CLASSES:
        negation = "^" if part.isupper() else ""
        return f"[{negation}{_ASCII_CLASSES[part[1].lower()]}]"
    if part in (r"\b", r"\B"):
        return f"(?a:{part})"
    if part == "{":
        return r"\{"
    return r"\Z" if part == "$" and not multiline else part


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    """Compile a pattern, or return None if Go would refuse it."""
    import regex

    if len(pattern) > limits.TEMPLATE_PATTERN_BYTES:
        raise _too_complex()
    parts = _PART.findall(pattern)
    repeats = [int(count[1][:5]) for part in parts if (count := re.fullmatch(r"\{(\d+)(?:,\d*)?\}", part))]
    if any(map(_NOT_IN_GO.fullmatch, parts)) or max(repeats, default=0) > _MOST_REPEATS:
        return None
    # `regex` writes out each repetition when it compiles a pattern, so nested ones multiply.
    if re.search(r"\)\{\d", pattern) and prod(filter(None, repeats)) * len(pattern) > _MOST_REPEATS**2:
        raise _too_complex()
    multiline = re.search(r"\(\?[isU]*m", pattern) is not None
    try:
        return regex.compile("".join(_translated(part, multiline) for part in parts))
    except (regex.error, ValueError, OverflowError):
        return None


def _too_complex() -> LimitError:
    return LimitError("a regular expression is too long or takes too long; simplify it")


def _matches(pattern: str, text: str) -> Iterator[Any]:
    """Go passes over an empty match that touches the match before it, and moves on after any empty match."""
    if (compiled := _compiled(pattern)) is None:
        raise Refusal("is given a regular expression that is not valid")
    previous = None
    try:
        for count, match in enumerate(compiled.finditer(text, timeout=limits.TEMPLATE_PATTERN_SECONDS)):
            check_count(count)
            touches = previous and previous.end() == match.start()
            if not (touches and (not match[0] or previous.start() == match.start())):
                previous = match
                yield match
    except TimeoutError:
        raise _too_complex() from None


def _replaced(pattern: str, text: str, replacement: Callable[[Any], str]) -> str:
    pieces, position, size = [], 0, 0
    for match in _matches(pattern, text):
        pieces += [text[position : match.start()], replacement(match)]
        position = match.end()
        size += len(pieces[-1])
        check_size(size)
    return "".join(pieces) + text[position:]


@TABLE.define("regexReplaceAll mustRegexReplaceAll", "string string string")
def _replace(pattern: str, text: str, template: str) -> str:
    def group(match: Any, reference: re.Match[str]) -> str:
        name = reference[2] or reference[3]
        if name and re.fullmatch(r"0|[1-9][0-9]{0,7}", name):
            return (match[int(name)] or "") if int(name) <= len(match.groups()) else ""
        return reference[1] or match.groupdict().get(name) or ""

    check_size(template.count("$") * len(text))
    return _replaced(pattern, text, lambda match: _GROUP_REFERENCE.sub(lambda found: group(match, found), template))


@TABLE.define("regexFindAll mustRegexFindAll", "string string int")
def _find_all(pattern: str, text: str, most: int) -> list[str]:
    found = [match[0] for match in _matches(pattern, text)][: None if most < 0 else most]
    return Slice(found, "string", nil=not found)


@TABLE.define("regexSplit mustRegexSplit", "string string int")
def _split(pattern: str, text: str, most: int) -> list[str]:
    matches = list(_matches(pattern, text))
    if most == 0 or not text:
        return Slice([""] if most and pattern else [], "string", nil=most == 0)
    cuts = list(islice((match for match in matches if match.end()), None if most < 0 else most - 1))
    starts, ends = [0, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), len(text)]
    parts = [text[start:end] for start, end in zip(starts, ends, strict=True)]
    return Slice(parts[:-1] if cuts and cuts[-1].start() == len(text) else parts, "string")


@TABLE.define("mustRegexMatch", "string string")
def _has_match(pattern: str, text: str) -> bool:
    return next(_matches(pattern, text), None) is not None


@TABLE.define("regexReplaceAllLiteral mustRegexReplaceAllLiteral", "string string string")
def _replace_literally(pattern: str, text: str, replacement: str) -> str:
    return _replaced(pattern, text, lambda _: replacement)


TABLE.add("regexMatch", "string string", lambda pattern, text: bool(_compiled(pattern)) and _has_match(pattern, text))
TABLE.add("regexFind mustRegexFind", "string string", lambda pattern, text: next(_matches(pattern, text), [""])[0])
TABLE.add("regexQuoteMeta", "string", lambda text: re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text))

"""Choosing a tag by `ref.semver`, in the dialect of Go's Masterminds/semver. Python's libraries speak npm's."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.regexes import regex

_MOST_CHARACTERS = 512
_NUMBER = r"(0|[1-9]\d{0,18})"
_LABELS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_SUFFIX = rf"(?:-({_LABELS}))?(?:\+{_LABELS})?"
_VERSION = regex(rf"v?{_NUMBER}\.{_NUMBER}\.{_NUMBER}{_SUFFIX}", re.ASCII)
_PART = r"(\d+|[xX*])"
_COMPARISON = regex(
    rf"(!=|[<>]=?|=[<>]?|~>?|\^|)\s*v?{_PART}(?:\.{_PART})?(?:\.{_PART})?{_SUFFIX}(?:\s*,\s*|\s+|$)", re.ASCII
)
_HYPHEN_RANGE = regex(r"([^\s,|]+)\s+-\s+([^\s,|]+)")
_SYNONYMS = {"": "=", "=>": ">=", "=<": "<=", "~>": "~"}


class _Version(NamedTuple):
    """Sorts by the precedence of Semantic Versioning."""

    numbers: tuple[int, ...]
    is_release: bool
    labels: tuple[tuple[bool, int, str], ...]


def newest(versions: Mapping[str, str], wanted: str) -> str | None:
    """The tag with the highest version in the range `wanted`. `versions` gives each tag's version."""
    allows = _range(wanted)
    parsed = ((_parse(version), tag) for tag, version in versions.items())
    matching = [(version, tag) for version, tag in parsed if version and allows(version)]
    return max(matching)[1] if matching else None


def _parse(text: str) -> _Version | None:
    match = _VERSION.fullmatch(text)
    if match is None or re.search(r"(?:^|\.)0\d+(?:\.|$)", match[4] or ""):
        return None
    return _version([int(number) for number in match.groups()[:3]], match[4])


def _version(numbers: list[int], prerelease: str | None) -> _Version:
    labels = prerelease.split(".") if prerelease else []
    ranked = tuple((False, int(label), "") if label.isdigit() else (True, 0, label) for label in labels)
    return _Version((*numbers, 0, 0, 0)[:3], not labels, ranked)


class _Comparison(NamedTuple):
    operator: str
    bound: _Version
    given: int
    """How many of the three numbers are written out: one in `1.x`."""

    def allows(self, version: _Version) -> bool:
        bound, given = self.bound, self.given

        def shares(count: int) -> bool:
            return version.numbers[:count] == bound.numbers[:count]

        # A bound such as 1.2 stands for every 1.2.x, so only its own numbers are compared.
        is_above = version > bound if given == 3 else version.numbers[: given or 2] > bound.numbers[: given or 2]
        match self.operator:
            case "<":
                return version < bound
            case ">=":
                return version >= bound
            case ">":
                return is_above if given else version > bound
            case "<=":
                return not is_above
            case "!=" if given in (0, 3):
                return version != bound
            case "!=":
                return not shares(given) or (given == 2 and version[1:] != bound[1:])
            case "^":
                first_nonzero = next((n for n in range(1, given) if bound.numbers[n - 1]), given or 3)
                return version >= bound and shares(first_nonzero)
            case "=" if given == 3:
                return version == bound
        # What is left is `~`, and `=` with a partial version, which means the same.
        is_anything = given in (0, 3) and not any(bound.numbers)
        return version >= bound and (is_anything or shares(min(given, 2)))


def _range(text: str) -> Callable[[_Version], bool]:
    if len(text) > _MOST_CHARACTERS:
        raise FluxdiffError(f"ref.semver is longer than Flux's limit of {_MOST_CHARACTERS} characters")
    alternatives = [_comparisons(part.strip(), text) for part in _HYPHEN_RANGE.sub(r">=\1 <=\2", text).split("||")]

    def allows(version: _Version) -> bool:
        # A pre-release counts only in an alternative that mentions one.
        open_to_it = (all_of for all_of in alternatives if version.is_release or any(c.bound.labels for c in all_of))
        return any(all(comparison.allows(version) for comparison in all_of) for all_of in open_to_it)

    return allows


def _comparisons(text: str, whole: str) -> list[_Comparison]:
    matches = list(_COMPARISON.finditer(text))
    if not matches or "".join(match[0] for match in matches) != text or text.endswith(","):
        raise FluxdiffError(f"ref.semver is invalid: {whole!r} is not a range of versions")
    comparisons = []
    for match in matches:
        parts = match.groups()[1:4]
        given = next((index for index, part in enumerate(parts) if not (part and part.isdigit())), 3)
        bound = _version([int(part) for part in parts[:given]], match[5])
        comparisons.append(_Comparison(_SYNONYMS.get(match[1], match[1]), bound, given))
    return comparisons

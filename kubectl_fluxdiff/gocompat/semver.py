"""Versions and their ranges, in the dialect of Go's Masterminds/semver. Python's libraries speak npm's."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from kubectl_fluxdiff.support.errors import FluxdiffError

T = TypeVar("T")

_MOST_CHARACTERS = 512
_MOST_VERSION_CHARACTERS = 256
_LABELS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_SUFFIX = rf"(?:-({_LABELS}))?(?:\+{_LABELS})?"
_VERSION = re.compile(rf"v?(\d+)(?:\.(\d+))?(?:\.(\d+))?{_SUFFIX}", re.ASCII)
_PART = r"(\d+|[xX*])"
_COMPARISON = re.compile(
    rf"(!=|[<>]=?|=[<>]?|~>?|\^|)\s*v?{_PART}(?:\.{_PART})?(?:\.{_PART})?{_SUFFIX}(?:\s*,\s*|\s+|$)", re.ASCII
)
_HYPHEN_RANGE = re.compile(r"([^\s,|]+)\s+-\s+([^\s,|]+)")
_SYNONYMS = {"": "=", "=>": ">=", "=<": "<=", "~>": "~"}


class _Version(NamedTuple):
    """Sorts by the precedence of Semantic Versioning."""

    numbers: tuple[int, ...]
    is_release: bool
    labels: tuple[tuple[bool, int, str], ...]


def is_full(text: str) -> bool:
    """Whether Flux takes a tag or an index's entry for a version, as `2026.01.5` is and `1.2` is not.

    See ParseVersion in https://github.com/fluxcd/pkg/blob/main/version/version.go.
    """
    return text.count(".") >= 2 and _parse(text) is not None


def is_strict(text: str) -> bool:
    """Whether it is a version by the letter of Semantic Versioning: no `v`, and no leading zeros."""
    return normalised(text) == text.partition("+")[0]


def normalised(text: str) -> str | None:
    """Print a version as the library does, with three numbers and no `v`. Build metadata is dropped."""
    if (version := _parse(text)) is None:
        return None
    _, dash, prerelease = text.partition("+")[0].partition("-")
    return ".".join(map(str, version.numbers)) + dash + prerelease


def satisfies(text: str, wanted: str, field: str) -> bool:
    """Whether a chart's own version, which may have fewer than three numbers, is in the range `wanted`."""
    allows, version = _range(wanted, field), _parse(text)
    return version is not None and allows(version)


def highest(versions: Mapping[T, str], wanted: str, field: str = "ref.semver") -> list[T]:
    """The keys with the highest version in the range `wanted`, which an error calls `field`.

    There may be several, since a `v`, leading zeros and build metadata do not count.
    """
    allows = _range(wanted, field)
    parsed = {key: _parse(text) for key, text in versions.items() if is_full(text)}
    matching = {key: version for key, version in parsed.items() if version and allows(version)}
    best = max(matching.values(), default=None)
    return [key for key, version in matching.items() if version == best]


def newest(versions: Mapping[str, str], wanted: str, field: str = "ref.semver") -> str | None:
    """The first of the `highest` tags. `versions` gives each tag's version."""
    return next(iter(highest(versions, wanted, field)), None)


def _parse(text: str) -> _Version | None:
    match = _VERSION.fullmatch(text) if len(text) <= _MOST_VERSION_CHARACTERS else None
    if match is None or re.search(r"(?:^|\.)0\d+(?:\.|$)", match[4] or ""):
        return None
    numbers = [int(number or 0) for number in match.groups()[:3]]
    return _version(numbers, match[4]) if max(numbers) < 2**64 else None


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


def _range(text: str, field: str) -> Callable[[_Version], bool]:
    if len(text) > _MOST_CHARACTERS:
        raise FluxdiffError(f"{field} is longer than Flux's limit of {_MOST_CHARACTERS} characters")
    alternatives = [_comparisons(part.strip()) for part in _HYPHEN_RANGE.sub(r">=\1 <=\2", text).split("||")]
    if not all(alternatives):
        raise FluxdiffError(f"{field} is invalid: {text!r} is not a range of versions")

    def allows(version: _Version) -> bool:
        # A pre-release counts only in an alternative that mentions one.
        open_to_it = (all_of for all_of in alternatives if version.is_release or any(c.bound.labels for c in all_of))
        return any(all(comparison.allows(version) for comparison in all_of) for all_of in open_to_it)

    return allows


def _comparisons(text: str) -> list[_Comparison]:
    """The result is empty for malformed text."""
    matches = list(_COMPARISON.finditer(text))
    if "".join(match[0] for match in matches) != text or text.endswith(","):
        return []
    comparisons = []
    for match in matches:
        parts = match.groups()[1:4]
        given = next((index for index, part in enumerate(parts) if not (part and part.isdigit())), 3)
        bound = _version([int(part) for part in parts[:given]], match[5])
        comparisons.append(_Comparison(_SYNONYMS.get(match[1], match[1]), bound, given))
    return comparisons

"""Ignore rules as Flux matches them (fluxcd/pkg sourceignore). They look like git's, but the matcher is go-git's."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator

from kubectl_fluxdiff.gocompat import patterns
from kubectl_fluxdiff.support.documents import to_bytes
from kubectl_fluxdiff.support.records import record

_VERSION_CONTROL = [".git/", ".gitignore", ".gitmodules", ".gitattributes"]
_DEFAULTS = [
    *("*.jpg", "*.jpeg", "*.gif", "*.png", "*.wmv", "*.flv", "*.tar.gz", "*.zip"),
    *(".github/", ".circleci/", ".travis.yml", ".gitlab-ci.yml", "appveyor.yml", ".drone.yml", "cloudbuild.yaml"),
    *("codeship-services.yml", "codeship-steps.yml", ".goreleaser.yml", ".sops.yaml", ".flux.yaml"),
]
_BUILT_IN = re.compile("|".join(fnmatch.translate(name) for name in (*_VERSION_CONTROL, *_DEFAULTS)))
# Of the rules that match, the highest rank wins, and then the last. A .sourceignore ranks by its depth.
DEFAULT_RANK = -2
_VERSION_CONTROL_RANK = -1
SPEC_RANK = 10_000
_SCANNER_BUFFER_BYTES = 64 * 1024
_NOTHING = "(?!)"


@record
class Rule:
    order: tuple[int, int]
    hides: bool
    description: str
    matches: Callable[[str], object] = _BUILT_IN.match
    folder: str = ""


def split_lines(text: str) -> Iterator[str]:
    """As Go's bufio.Scanner does: only a line feed ends a line, and a line too long for its buffer ends the text."""
    for line in text.split("\n"):
        if len(to_bytes(line)) >= _SCANNER_BUFFER_BYTES:
            return
        yield line.removesuffix("\r")


def parse_rules(lines: Iterable[str], where: str, folder: str = "", rank: int = 0) -> list[Rule]:
    """`where` names the rules' origin, with `{line}` for the line number.

    A pattern that can match nothing still makes a rule, because any rule switches Flux's defaults off.
    """
    return [
        Rule(
            (rank, number),
            not line.startswith("!"),
            f"the rule `{line.strip()}` {where.replace('{line}', str(number))}",
            re.compile(_expression(line.removeprefix("!"))).match,
            folder,
        )
        for number, line in enumerate(lines, 1)
        if line.strip() and not line.startswith("#")
    ]


def _expression(pattern: str) -> str:
    """Translate a pattern into a regular expression for the start of a path, whose folders end in a slash."""
    pattern = pattern if pattern.endswith("\\ ") else pattern.rstrip(" ")
    only_folders = "(?<=/)" if pattern.endswith("/") else ""
    pattern = pattern.removesuffix("/")
    if "/" not in pattern:
        return _level(pattern, at_any_depth=True) + only_folders
    steps = pattern.split("/")
    levels = [
        _NOTHING if "**" in step else _level(step, at_any_depth=previous == "**")
        for previous, step in zip(["", *steps], steps, strict=False)
        if step not in ("", "**")
    ]
    return "".join(levels or [_NOTHING]) + only_folders


def _level(glob: str, *, at_any_depth: bool) -> str:
    name = rf"(?=[^/]){patterns.glob_expression(glob) or _NOTHING}(?:/|\Z)"
    # The group is atomic because go-git takes the first name that fits, and never tries a deeper one.
    return f"(?>(?:[^/]++/)*?{name})" if at_any_depth else name


def built_in_rule(name: str, is_folder: bool) -> Rule | None:
    """Return the rule of Flux's own that hides `name`, if any. Those rules match a name at any depth."""
    spellings = (name, f"{name}/") if is_folder else (name,)
    if not any(map(_BUILT_IN.match, spellings)):
        return None
    rule = next(r for r in (*_VERSION_CONTROL, *_DEFAULTS) if any(fnmatch.fnmatchcase(s, r) for s in spellings))
    rank = _VERSION_CONTROL_RANK if rule in _VERSION_CONTROL else DEFAULT_RANK
    return Rule((rank, 0), True, f"the rule `{rule}` that Flux applies by default")


def matching(rules: Iterable[Rule], path: str, is_folder: bool) -> list[Rule]:
    """Return the rules that match `path` or a folder above it. A rule holds only below its own folder."""
    spelled = f"{path}/" if is_folder else path
    return [
        rule
        for rule in rules
        if path.startswith(prefix := rule.folder and f"{rule.folder}/") and rule.matches(spelled[len(prefix) :])
    ]


def winner(rules: Iterable[Rule | None]) -> Rule | None:
    return max(filter(None, rules), key=lambda rule: rule.order, default=None)


def is_hidden(rules: list[Rule], path: str, is_folder: bool) -> bool:
    rule = winner(matching(rules, path, is_folder))
    return rule is not None and rule.hides


def is_brought_back(rules: list[Rule], path: str, is_folder: bool) -> bool:
    rule = winner(matching(rules, path, is_folder))
    return rule is not None and not rule.hides

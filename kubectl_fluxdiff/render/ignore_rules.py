"""Ignore rules as Flux matches them: in gitignore's syntax, but `!` can bring a file back from an excluded folder."""

import fnmatch
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from kubectl_fluxdiff import patterns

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
_STARS_THAT_ARE_QUICK = 2


@dataclass(frozen=True)
class Rule:
    order: tuple[int, int]
    hides: bool
    description: str
    matches: Callable[[str], object] = _BUILT_IN.match
    folder: str = ""


def parse_rules(lines: Iterable[str], where: str, folder: str = "", rank: int = 0) -> list[Rule]:
    """`where` names the rules' origin, with `{line}` for the line number."""
    rules = []
    for number, line in enumerate(lines, 1):
        from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

        try:
            with warnings.catch_warnings(action="ignore"):
                pattern = GitIgnoreBasicPattern(line)
        except (ValueError, re.error):
            continue  # Like git, Flux lets a malformed pattern match nothing.
        if pattern.regex is not None:
            description = f"the rule `{line.strip()}` {where.replace('{line}', str(number))}"
            may_backtrack = len(re.findall(r"\*+", line)) > _STARS_THAT_ARE_QUICK
            matches = partial(patterns.search, pattern.regex.pattern) if may_backtrack else pattern.regex.search
            rules.append(Rule((rank, number), bool(pattern.include), description, matches, folder))
    return rules


def built_in_rule(name: str, is_folder: bool) -> Rule | None:
    """Flux's own rules are all about one name, at any depth."""
    spellings = (name, f"{name}/") if is_folder else (name,)
    if not any(map(_BUILT_IN.match, spellings)):
        return None
    rule = next(r for r in (*_VERSION_CONTROL, *_DEFAULTS) if any(fnmatch.fnmatchcase(s, r) for s in spellings))
    rank = _VERSION_CONTROL_RANK if rule in _VERSION_CONTROL else DEFAULT_RANK
    return Rule((rank, 0), True, f"the rule `{rule}` that Flux applies by default")


def matching(rules: Iterable[Rule], path: str, is_folder: bool) -> list[Rule]:
    """Those that match `path` itself. A rule that matches a folder also holds for all that is in it."""
    spelled = path + "/" * is_folder
    return [rule for rule in rules if rule.matches(spelled.removeprefix(f"{rule.folder}/"))]


def winner(rules: Iterable[Rule | None]) -> Rule | None:
    return max(filter(None, rules), key=lambda rule: rule.order, default=None)


def is_hidden(rules: list[Rule], path: str, is_folder: bool) -> bool:
    """For rules that all belong to one folder above `path`."""
    found: list[Rule] = []
    while rules and len(path) > len(rules[0].folder):
        found += matching(rules, path, is_folder)
        path, is_folder = path.rpartition("/")[0], True
    rule = winner(found)
    return rule is not None and rule.hides

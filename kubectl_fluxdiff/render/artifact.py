"""The files that source-controller packs into an artifact (fluxcd/pkg sourceignore and archive)."""

import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

from kubectl_fluxdiff.adapters.trees import Entry, Tree, is_within
from kubectl_fluxdiff.documents import to_text

IGNORE_FILE = ".sourceignore"
_VERSION_CONTROL = ".git/ .gitignore .gitmodules .gitattributes"
_DEFAULTS = (
    "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml "
    ".drone.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml"
)
# Of the rules that match, the highest rank wins, and then the last. A .sourceignore ranks by its depth.
_DEFAULT_RANK = -2
_VERSION_CONTROL_RANK = -1
_SPEC_RANK = 10_000


@dataclass(frozen=True)
class Rule:
    pattern: GitIgnoreBasicPattern
    folder: str
    order: tuple[int, int]
    description: str

    @property
    def hides(self) -> bool:
        return bool(self.pattern.include)

    def matches(self, path: str, is_folder: bool) -> bool:
        relative = path[len(self.folder) + 1 :] if self.folder else path
        return self.pattern.match_file(relative + "/" * is_folder) is not None


def parse_rules(lines: Iterable[str], where: str, folder: str = "", rank: int = 0) -> list[Rule]:
    """`where` names the rules' origin, with `{line}` for the line number."""
    rules = []
    for number, line in enumerate(lines, 1):
        try:
            pattern = GitIgnoreBasicPattern(line)
        except ValueError:
            continue  # Like git, Flux lets a malformed pattern match nothing.
        if pattern.include is not None:
            description = f"the rule `{line.strip()}` {where.replace('{line}', str(number))}"
            rules.append(Rule(pattern, folder, (rank, number), description))
    return rules


def hiding_rule(rules: list[Rule], path: str, is_folder: bool) -> Rule | None:
    """Unlike git, Flux lets `!` bring a file back from an excluded folder."""
    steps = path.split("/")
    candidates = [("/".join(steps[:depth]), is_folder or depth < len(steps)) for depth in range(1, len(steps) + 1)]
    for rule in sorted(rules, key=lambda rule: rule.order, reverse=True):
        if any(len(name) > len(rule.folder) and rule.matches(name, folder) for name, folder in candidates):
            return rule if rule.hides else None
    return None


class Artifact(Tree):
    def __init__(
        self,
        files: Tree,
        *,
        spec_ignore: str = "",
        bucket: bool = False,
        left_out: Mapping[str, str] | None = None,
        only: tuple[str, ...] = (),
        gaps: Mapping[str, str] | None = None,
    ) -> None:
        """`left_out` maps folders to why the source skips them; `only` is its `sparseCheckout`."""
        self._files = files
        self._bucket = bucket
        self._left_out = left_out or {}
        self._only = only
        self._gaps = gaps or {}
        self._spec_rules = parse_rules(spec_ignore.splitlines(), "in the source's spec.ignore", rank=_SPEC_RANK)
        built_in = "that Flux applies by default"
        self._built_in = parse_rules(_VERSION_CONTROL.split(), built_in, rank=_VERSION_CONTROL_RANK)
        self._built_in += parse_rules(_DEFAULTS.split(), built_in, rank=_DEFAULT_RANK)
        self._rules: dict[str, list[Rule]] = {}
        self._kinds: dict[str, Entry | None] = {"": Entry.FOLDER}

    def entries(self, folder: str) -> Mapping[str, Entry]:
        kinds = {name: self.kind(posixpath.join(folder, name)) for name in self._files.entries(folder)}
        return {name: kind for name, kind in kinds.items() if kind}

    def kind(self, path: str) -> Entry | None:
        if path not in self._kinds:
            kind = self._files.kind(path)
            self._kinds[path] = None if kind is None or self._exclusion(path, kind) else kind
        return self._kinds[path]

    def read(self, path: str) -> bytes:
        return self._files.read(path)

    def origin(self, path: str) -> str:
        return self._files.origin(path)

    def gaps(self) -> Mapping[str, str]:
        return {**self._files.gaps(), **self._gaps}

    def why_absent(self, path: str) -> str | None:
        while path and (kind := self._files.kind(path)) is None:
            path = posixpath.dirname(path)
        return self._exclusion(path, kind) if path and kind else None

    def _exclusion(self, path: str, kind: Entry) -> str | None:
        if kind is Entry.LINK:
            return f"{self.origin(path)} is a symbolic link, and Flux leaves those out of its artifact"
        if reason := next((why for folder, why in self._left_out.items() if is_within(path, folder)), None):
            return reason
        if self._only and not any(is_within(path, folder) or is_within(folder, path) for folder in self._only):
            return "the source's spec.sparseCheckout leaves it out"
        rules = [*self._rules_in(posixpath.dirname(path)), *self._spec_rules]
        rule = hiding_rule(rules if self._bucket else rules + self._built_in, path, kind is Entry.FOLDER)
        if rule is None or (rule.order[0] == _DEFAULT_RANK and self._has_user_rules):
            return None
        if kind is Entry.FOLDER and self._may_bring_back(path) and self.entries(path):
            return None
        return f"{rule.description} hides it from Flux"

    def _may_bring_back(self, folder: str) -> bool:
        rules = [*self._rules_in(folder), *self._spec_rules]
        return any(not rule.hides for rule in rules) or any(is_within(path, folder) for path in self._ignore_files)

    def _rules_in(self, folder: str) -> list[Rule]:
        """Those of the .sourceignore files from the root down to `folder`."""
        if folder not in self._rules:
            inherited = self._rules_in(posixpath.dirname(folder)) if folder else []
            file = posixpath.join(folder, IGNORE_FILE)
            if self._files.entries(folder).get(IGNORE_FILE) is Entry.FILE and not (self._bucket and folder):
                lines = to_text(self._files.read(file)).splitlines()
                inherited = inherited + parse_rules(lines, f"at {self.origin(file)}:{{line}}", folder, file.count("/"))
            self._rules[folder] = inherited
        return self._rules[folder]

    @cached_property
    def _ignore_files(self) -> list[str]:
        return self._files.find(IGNORE_FILE)

    @cached_property
    def _has_user_rules(self) -> bool:
        """One pattern of the user's, anywhere, switches the defaults off."""
        if self._spec_rules or self._rules_in(""):
            return True
        return any(self._rules_in(posixpath.dirname(file)) for file in self._ignore_files)

"""The files that source-controller packs into an artifact (fluxcd/pkg sourceignore and archive)."""

import posixpath
from collections.abc import Mapping
from functools import cached_property

from kubectl_fluxdiff.adapters.trees import Entry, Tree
from kubectl_fluxdiff.documents import to_text
from kubectl_fluxdiff.paths import is_within
from kubectl_fluxdiff.render.ignore_rules import (
    DEFAULT_RANK,
    SPEC_RANK,
    Rule,
    built_in_rule,
    matching,
    parse_rules,
    winner,
)

IGNORE_FILE = ".sourceignore"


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
        self._spec_rules = parse_rules(spec_ignore.splitlines(), "in the source's spec.ignore", rank=SPEC_RANK)
        self._folder_winners: dict[str, Rule | None] = {"": None}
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
        rule = self._winner(path, kind is Entry.FOLDER)
        if rule is None or not rule.hides or (rule.order[0] == DEFAULT_RANK and self._has_user_rules):
            return None
        if kind is Entry.FOLDER and self._may_bring_back(path) and self.entries(path):
            return None
        return f"{rule.description} hides it from Flux"

    def _winner(self, path: str, is_folder: bool) -> Rule | None:
        if path in self._folder_winners:
            return self._folder_winners[path]
        parent, _, name = path.rpartition("/")
        own = matching([*self._rules_in(parent), *self._spec_rules], path, is_folder)
        rule = winner([self._winner(parent, True), None if self._bucket else built_in_rule(name, is_folder), *own])
        if is_folder:
            self._folder_winners[path] = rule
        return rule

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

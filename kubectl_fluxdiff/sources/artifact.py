"""The files that source-controller packs into an artifact (fluxcd/pkg sourceignore and archive)."""

import copy
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from kubectl_fluxdiff.sources.git.clone import Include, clone
from kubectl_fluxdiff.sources.ignore_rules import (
    DEFAULT_RANK,
    SPEC_RANK,
    Rule,
    built_in_rule,
    is_brought_back,
    matching,
    parse_rules,
    split_lines,
    winner,
)
from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.documents import to_text
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import child_of, is_within, leaves_root

IGNORE_FILE = ".sourceignore"
_MOST_LINKS = 40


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
        includes: Sequence[Include] = (),
        generated: bool = False,
        keeps_links: bool = True,
    ) -> None:
        """`left_out`, `only` and `includes` are as for `clone`. A `generated` artifact obeys no .sourceignore.

        Without `keeps_links`, the links are gone before Flux looks for a .sourceignore, as in an OCI layer.
        """
        self._files = clone(files, left_out or {}, only, includes)
        self._bucket = bucket
        self._generated = generated
        self._link_target = files.link_target
        self._keeps_links = keeps_links
        self._gaps = gaps or {}
        self._spec_rules = parse_rules(split_lines(spec_ignore), "in the source's spec.ignore", rank=SPEC_RANK)
        self._overrides: list[Rule] = []
        self._folder_winners: dict[str, Rule | None] = {"": None}
        self._rules: dict[str, list[Rule]] = {}
        self._kinds: dict[str, Entry | None] = {"": Entry.FOLDER}

    def overridden_by(self, rules: list[Rule]) -> "Artifact":
        """The same artifact, with the files that a `!` among `rules` brings back."""
        overridden = copy.copy(self)
        overridden._overrides = rules
        overridden._kinds = {"": Entry.FOLDER}
        return overridden

    def entries(self, folder: str) -> Mapping[str, Entry]:
        kinds = {name: self.kind(child_of(folder, name)) for name in self._files.entries(folder)}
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
        if self._files.kind(path) is None and (why := self._files.why_absent(path)):
            return why
        while path and (kind := self._files.kind(path)) is None:
            path = posixpath.dirname(path)
        return self._exclusion(path, kind) if path and kind else None

    def uncommitted(self, folder: str) -> Iterator[str]:
        return (path for path in self._files.uncommitted(folder) if not self._exclusion(path, Entry.FILE))

    def _exclusion(self, path: str, kind: Entry) -> str | None:
        """Say why Flux leaves `path` out of the artifact, or return None if it packs it."""
        if kind is Entry.LINK:
            return f"{self.origin(path)} is a symbolic link, and Flux leaves those out of its artifact"
        rule = self._winner(path, kind is Entry.FOLDER)
        if rule is None or not rule.hides or (rule.order[0] == DEFAULT_RANK and self._has_user_rules):
            return None
        if is_brought_back(self._overrides, path, kind is Entry.FOLDER):
            return None
        if kind is Entry.FOLDER and self._may_bring_back(path) and self.entries(path):
            return None
        return f"{rule.description} hides it from Flux"

    def _winner(self, path: str, is_folder: bool) -> Rule | None:
        """Return the rule that decides about `path`, which may be one that matches a folder above it."""
        if path in self._folder_winners:
            return self._folder_winners[path]
        parent, _, name = path.rpartition("/")
        own = matching([*self._rules_in(parent), *self._spec_rules], path, is_folder)
        rule = winner([self._winner(parent, True), None if self._bucket else built_in_rule(name, is_folder), *own])
        if is_folder:
            self._folder_winners[path] = rule
        return rule

    def _may_bring_back(self, folder: str) -> bool:
        rules = [*self._rules_in(folder), *self._spec_rules, *self._overrides]
        return any(not rule.hides for rule in rules) or any(is_within(path, folder) for path in self._ignore_files)

    def _rules_in(self, folder: str) -> list[Rule]:
        """Return the rules of the .sourceignore files from the root down to `folder`."""
        if folder not in self._rules:
            inherited = self._rules_in(posixpath.dirname(folder)) if folder else []
            file = posixpath.join(folder, IGNORE_FILE)
            # A Bucket obeys only the .sourceignore at its root.
            obeys_file = not (self._generated or (self._bucket and folder))
            if obeys_file and self._files.kind(file) and (target := self._file_behind(file)):
                lines = split_lines(to_text(self._files.read(target)))
                inherited = inherited + parse_rules(
                    lines, f"at {self.origin(target)}:{{line}}", folder, file.count("/")
                )
            self._rules[folder] = inherited
        return self._rules[folder]

    def _file_behind(self, path: str) -> str | None:
        """Follow the links on the way to a file. Flux has only the source's files, so none leads out of them."""
        found, steps, links = "", path.split("/"), 0
        while steps:
            parent, found = found, posixpath.normpath(posixpath.join(found, steps.pop(0)))
            found = "" if found == "." else found
            kind = None if leaves_root(found) else self._files.kind(found)
            if kind is Entry.LINK and self._keeps_links:
                if (links := links + 1) > _MOST_LINKS:
                    raise FluxdiffError("its links form a loop, so Flux cannot read it", file=self.origin(path))
                if posixpath.isabs(target := self._link_target(found)):
                    return None
                found, steps = parent, target.split("/") + steps
            elif kind is not Entry.FOLDER:
                return found if kind is Entry.FILE and not steps else None
        return None

    @cached_property
    def _ignore_files(self) -> list[str]:
        return [] if self._generated else self._files.find(IGNORE_FILE)

    @cached_property
    def _has_user_rules(self) -> bool:
        """One pattern of the user's, anywhere, switches the defaults off."""
        if self._spec_rules or self._rules_in(""):
            return True
        return any(self._rules_in(posixpath.dirname(file)) for file in self._ignore_files)

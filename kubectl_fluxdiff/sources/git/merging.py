"""Merging a commit into the working tree, in memory.

`git merge-tree` needs git 2.38, takes only commits, writes objects and runs the merge drivers that a branch names.
So the paths are matched here, and git merges only the text of a file that both sides have edited.
"""

import posixpath
from collections.abc import Iterator, Mapping
from functools import cached_property

from kubectl_fluxdiff.adapters.git import Git
from kubectl_fluxdiff.sources.git.trees import SUBMODULE_MODE
from kubectl_fluxdiff.sources.trees import NOT_FOLDERS, Entry, Tree


class MergedTree(Tree):
    """`ours` with what has changed between `fork` and `theirs`. Where the two conflict, it keeps `ours`."""

    def __init__(self, git: Git, ours: Tree, fork: tuple[str, Tree], theirs: tuple[str, Tree]) -> None:
        """`fork` and `theirs` are each a commit and its files."""
        self.conflicts: list[str] = []
        self._git = git
        self._ours = ours
        self._fork_commit, self._fork = fork
        self._their_commit, self._theirs = theirs
        self._kinds: dict[str, Entry | None] = {}
        """The paths that differ from `ours`. None is one that the merge removes."""
        self._merged: dict[str, bytes] = {}
        self._children: dict[str, set[str]] = {}
        self._listings: dict[str, dict[str, Entry]] = {}
        edited = git.edited_since(self._fork_commit)
        changes = git.changes(self._fork_commit, self._their_commit)
        # Removals come first, because a file may give way to a folder of the same name.
        for path in sorted(changes, key=lambda path: (self._file(self._theirs, path) is not None, path)):
            if SUBMODULE_MODE in changes[path] or not self._merge(path, is_edited=path in edited):
                self.conflicts.append(path)

    @property
    def differs(self) -> bool:
        return bool(self._kinds)

    def entries(self, folder: str) -> Mapping[str, Entry]:
        own = self._ours.entries(folder) if self._ours.kind(folder) is Entry.FOLDER else {}
        if folder not in self._children:
            return own
        if folder not in self._listings:
            kinds = {**own, **{name: self._kind_of(folder, name) for name in self._children[folder]}}
            self._listings[folder] = {name: kind for name, kind in kinds.items() if kind}
        return self._listings[folder]

    def read(self, path: str) -> bytes:
        if path in self._merged:
            return self._merged[path]
        return (self._theirs if path in self._kinds else self._ours).read(path)

    def link_target(self, path: str) -> str:
        return (self._theirs if path in self._kinds else self._ours).link_target(path)

    def origin(self, path: str) -> str:
        return self._ours.origin(path)

    def find(self, name: str) -> list[str]:
        paths = dict.fromkeys([*self._ours.find(name), *(p for p in self._kinds if posixpath.basename(p) == name)])
        return [path for path in paths if self.kind(path) in NOT_FOLDERS]

    def gaps(self) -> Mapping[str, str]:
        return self._ours.gaps()

    def why_absent(self, path: str) -> str | None:
        if self._ours.kind(path) and not self.kind(path):
            return f"{self.origin(path)} is gone from the branch that the source follows"
        return self._ours.why_absent(path)

    def uncommitted(self, folder: str) -> Iterator[str]:
        paths = self._ours.uncommitted(folder) if self._ours.kind(folder) is Entry.FOLDER else ()
        return (path for path in paths if path not in self._kinds)

    def _kind_of(self, folder: str, name: str) -> Entry | None:
        path = posixpath.join(folder, name)
        if path in self._children and self.entries(path):
            return Entry.FOLDER
        return self._kinds[path] if path in self._kinds else self._file(self._ours, path)

    def _merge(self, path: str, *, is_edited: bool) -> bool:
        """Take their change to `path`, and return whether that went without a conflict."""
        old, new, own = (self._file(tree, path) for tree in (self._fork, self._theirs, self._ours))
        if not is_edited or self._same(self._ours, self._fork, path):
            return self._take(path, new) if old else self._add(path, new)
        if self._same(self._ours, self._theirs, path):
            return True
        if own is Entry.FILE and new is Entry.FILE:
            return self._merge_text(path, path, path, path)
        if own is Entry.FILE and not new and (renamed := self._their_renames.get(path)):
            return self._take(path, None) and self._merge_text(renamed, path, path, renamed)
        if new is Entry.FILE and not own and (renamed := self._our_renames.get(path)):
            return self._ours.kind(renamed) is Entry.FILE and self._merge_text(renamed, renamed, path, path)
        return False

    def _add(self, path: str, kind: Entry | None) -> bool:
        """Take a file that they have added, and return whether that went without a conflict."""
        if path in self._merged:
            return True  # They renamed a file that we edited, and it has been merged under this name.
        parents = [path.rsplit("/", up)[0] for up in range(1, path.count("/") + 1)]
        # Git, too, stops at a new file in a folder that the other side has moved away.
        moved = parents and self._fork.kind(parents[0]) is Entry.FOLDER and not self._ours.kind(parents[0])
        blocked = any(self._kinds.get(parent, self._file(self._ours, parent)) for parent in parents)
        ours_below = self._ours.walk(path) if self._ours.kind(path) is Entry.FOLDER else ()
        if moved or blocked or any(below not in self._kinds for below in ours_below):
            return False
        return self._take(path, kind)

    def _take(self, path: str, kind: Entry | None) -> bool:
        """Record what `path` is after the merge. This always succeeds, and returns True to say so."""
        self._kinds[path] = kind
        while path:
            path, name = posixpath.split(path)
            self._children.setdefault(path, set()).add(name)
        return True

    def _merge_text(self, path: str, our_path: str, old_path: str, their_path: str) -> bool:
        old = self._fork.read(old_path) if self._fork.kind(old_path) is Entry.FILE else b""
        content, conflicts = self._git.merge_file(self._ours.read(our_path), old, self._theirs.read(their_path))
        self._merged[path] = content
        return self._take(path, Entry.FILE) and not conflicts

    def _same(self, one: Tree, other: Tree, path: str) -> bool:
        kind = self._file(one, path)
        return kind is self._file(other, path) and (kind is not Entry.FILE or one.read(path) == other.read(path))

    @staticmethod
    def _file(tree: Tree, path: str) -> Entry | None:
        kind = tree.kind(path)
        return None if kind is Entry.FOLDER else kind

    @cached_property
    def _their_renames(self) -> dict[str, str]:
        return self._git.renames(self._fork_commit, self._their_commit)

    @cached_property
    def _our_renames(self) -> dict[str, str]:
        return self._git.renames(self._fork_commit)

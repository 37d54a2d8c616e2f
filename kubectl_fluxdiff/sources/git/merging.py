"""Against a cluster: the working tree, merged in memory with what its source has fetched.

`git merge-tree` needs git 2.38, takes only commits, writes objects and runs the merge drivers that a branch names.
So the paths are matched here, and git merges only the text of a file that both sides have edited.
"""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from kubectl_fluxdiff.adapters.git import Git
from kubectl_fluxdiff.model.problems import counted
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.trees import SUBMODULE_MODE, WorkingTree
from kubectl_fluxdiff.sources.trees import NOT_FOLDERS, Entry, Tree
from kubectl_fluxdiff.support.errors import FluxdiffError, ProgramError
from kubectl_fluxdiff.support.records import record

_CONFLICTS_NAMED = 3
_CONSEQUENCE = "so only what this branch removes is shown as deleted, and a difference may be someone else's change"


@record
class Unmerged:
    """The merge could not be made in full, so the files may lack objects that have landed since."""

    why: str
    fork: str
    """The commit that the branch began at, as far as the clone knows."""


@record
class Merge:
    files: Tree
    unmerged: Unmerged | None = None
    warnings: tuple[str, ...] = ()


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


def as_merged(
    checkout: Checkout, root: Path, files: Tree, branch: str, commit: str | None, find_tip: Callable[[], str | None]
) -> Merge:
    """Return the files merged with the source's branch, and why that merge is incomplete if it is.

    `commit` is what the source has fetched. `find_tip` tells where the clone has the `branch` that the source follows.
    """
    git = checkout.git.offline()
    if commit and commit == checkout.head:
        return Merge(files)
    if commit and git.commit(commit) and git.commit("HEAD") and (fork := git.fork_point(commit)):
        return _merged(checkout, root, files, branch, commit, fork)
    head = git.commit("HEAD")
    # In CI, HEAD is often the merge of a pull request, in a clone that has none of its parents.
    if head is None or (commit and commit in git.parents_of_head()):
        return Merge(files)
    # The source's commit is unknown or out of reach, so the clone's own copy of the branch is the best there is.
    tip = find_tip()
    fork = tip and git.fork_point(tip)
    merged = _merged(checkout, root, files, branch, tip, fork) if tip and fork else Merge(files)
    if commit is None:
        return merged
    why = f"git {'finds no common history with' if git.commit(commit) else 'lacks'} the source's commit {commit[:12]}"
    advice = "run `git fetch` (with --unshallow in a shallow clone), or pass --no-merge"
    return Merge(merged.files, Unmerged(why, fork or head), (*merged.warnings, f"{why}, {_CONSEQUENCE}; {advice}"))


def _merged(checkout: Checkout, root: Path, files: Tree, branch: str, commit: str, fork: str) -> Merge:
    if fork == commit:
        return Merge(files)
    working = checkout.files(root)
    before, theirs = (checkout.files_at(side, root, as_checked_out=files is working) for side in (fork, commit))
    assert isinstance(working, WorkingTree) and before and theirs
    lag = counted(checkout.git.commits_between("HEAD", commit), "commit")
    behind = f"this branch is {lag} behind {branch} ({commit[:12]})"
    try:
        tree = MergedTree(working.git, files, (fork, before), (commit, theirs))
    except ProgramError:
        raise
    except FluxdiffError as error:
        warning = f"{behind} and cannot be merged with it ({error}), {_CONSEQUENCE}"
        return Merge(files, Unmerged(f"the branch cannot be merged with {branch}", fork), (warning,))
    if tree.conflicts:
        named = ", ".join(map(tree.origin, tree.conflicts[:_CONFLICTS_NAMED]))
        if len(tree.conflicts) > _CONFLICTS_NAMED:
            named += f" and {len(tree.conflicts) - _CONFLICTS_NAMED} more"
        warning = f"{behind}, and the merge has a conflict in {named}, {_CONSEQUENCE}; merge or rebase first"
        return Merge(tree, Unmerged(f"the merge with {branch} has a conflict", fork), (warning,))
    if not tree.differs:
        return Merge(files)
    warning = f"{behind}, so it was diffed as merged with that; --no-merge takes the working tree as it is"
    return Merge(tree, None, (warning,))

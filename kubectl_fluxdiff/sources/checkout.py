"""The user's checkout: where it is, which repository it is, and its files at any commit."""

import os
from functools import cached_property
from pathlib import Path

from kubectl_fluxdiff.adapters.git import Git
from kubectl_fluxdiff.adapters.git_state import checkout_root
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.sources.git.addresses import repository_of
from kubectl_fluxdiff.sources.git.branches import Branches
from kubectl_fluxdiff.sources.git.next_commit import NextCommitTree
from kubectl_fluxdiff.sources.git.revisions import Revisions, commit_named
from kubectl_fluxdiff.sources.git.trees import ReviewedTree, RevisionTree, WorkingTree
from kubectl_fluxdiff.sources.trees import Entry, FolderTree, Subtree, Tree
from kubectl_fluxdiff.support.concurrency import Once, warm_up
from kubectl_fluxdiff.support.documents import Json, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp


class Checkout:
    """Under --revision it is that commit throughout, as if it had just been checked out."""

    def __init__(
        self, runtime: Runtime, start: Path, revisions: Revisions | None = None, *, merges: bool = False
    ) -> None:
        """With `merges`, a working tree that lags behind the cluster's source is merged with it."""
        self._runtime = runtime
        self.revisions = revisions or Revisions()
        self.merges = merges and not self.revisions.revision
        found = checkout_root(start)
        self.is_git = found is not None
        self.root = found or start
        self._commits: Once[str] = Once()
        self._trees: Once[Tree | None] = Once()
        self._next_commits: Once[Tree] = Once()

    @property
    def revision(self) -> str | None:
        """The commit that stands in place of the working tree."""
        if not (name := self.revisions.revision):
            return None
        self._require_git()
        return self._commits.get("revision", lambda: commit_named(Git(self._runtime, self.root), name))

    @cached_property
    def git(self) -> Git:
        files = self.files()
        return files.git if isinstance(files, WorkingTree) else Git(self._runtime, self.root, revision=self.revision)

    @cached_property
    def remotes(self) -> list[str]:
        return list(dict.fromkeys(repository for _, repository in self.branches.remotes)) if self.is_git else []

    def is_source(self, spec: Json) -> bool:
        """Whether a GitRepository's spec has the URL of one of the checkout's remotes."""
        return repository_of(text_at(spec, "url")) in self.remotes

    @cached_property
    def head(self) -> str | None:
        return self.git.commit(self.git.head)

    @cached_property
    def branches(self) -> Branches:
        return Branches(self.git, self.files(), self.revisions.base)

    def base_commit(self) -> str:
        """The commit that a review compares with."""
        self._require_git()
        return self._commits.get("base", lambda: self.revisions.base_commit(self.git))

    def _require_git(self) -> None:
        if not self.is_git:
            flag = "--base" if self.revisions.base else "--since" if self.revisions.since else "--revision"
            raise FluxdiffError(f"{flag} needs a git checkout, and {self.root} is not in one")

    def prefetch(self) -> None:
        """Ask git what every diff needs to know, while the rest of the program loads."""

        def open_base() -> None:
            self.files_at(self.base_commit(), self.root)
            self.git.edited_since(self.base_commit())

        if self.is_git:
            warm_up(lambda: (self.files_to_commit(), self.remotes))
            if self.revisions.is_review:
                warm_up(open_base)

    def root_of(self, folder: Path, spec_path: str = "") -> Path:
        """Return the root of the source that holds `folder`: its git repository or, without git, a guess from paths."""
        if folder.is_relative_to(self.root) and self.is_git:
            return self.root
        if root := checkout_root(folder):
            return root
        if spec_path and folder.as_posix().endswith(f"/{spec_path}"):
            return folder.parents[spec_path.count("/")]
        return self.root if folder.is_relative_to(self.root) else folder

    def is_in_revision(self, path: Path) -> bool:
        """Whether --revision says what is at `path`. It does not speak for another clone, even inside this one."""
        if not (self.revision and path.is_relative_to(self.root)):
            return False
        return path == self.root or checkout_root(path) == self.root or bool(self.files().kind(self._inside(path)))

    def resolved(self, path: str | Path) -> Path:
        """The absolute form of a path that the user gave. The disk's links do not count within a revision."""
        written = Path(os.path.normpath(Path(path).absolute()))
        return written if self.is_in_revision(written) else Path(path).resolve()

    def kind(self, path: Path) -> Entry | None:
        """What is at an absolute path, in the checkout or outside it."""
        if self.is_in_revision(path):
            return self.files().kind(self._inside(path))
        return Entry.FOLDER if path.is_dir() else Entry.FILE if path.exists() else None

    def _inside(self, path: Path) -> str:
        return clamp(path.relative_to(self.root).as_posix())

    def files(self, folder: Path | None = None) -> Tree:
        """Return the files as they lie on disk, or as the revision has them."""
        folder = folder or self.root
        committed = self.revision and self.is_in_revision(folder) and self.files_at(self.revision, folder)
        return committed or self.on_disk(folder)

    def on_disk(self, folder: Path) -> Tree:
        """Return the files as they lie on disk, whatever the revision."""

        def open_tree() -> Tree:
            if checkout_root(folder):
                return WorkingTree(folder, self.root, self._runtime, has_untracked=self.revisions.has_untracked)
            return FolderTree(folder, self.root)

        tree = self._trees.get((folder, None), open_tree)
        assert tree is not None
        return tree

    def files_to_push(self, folder: Path) -> Tree:
        """Return the files for a build that takes them from the disk, and not through git."""
        working = self.files(folder)
        if not (self.revisions.is_review and isinstance(working, WorkingTree) and working.git.filters()):
            return working
        base = self.base_commit()
        if not self.files_at(base, folder, as_checked_out=True):
            return working
        return self._next_commits.get((working, base), lambda: ReviewedTree(working, base))

    def files_to_commit(self, folder: Path | None = None) -> Tree:
        """Return the files as `git add --all` would record them. A folder unknown to git is taken as it is."""
        working = self.files(folder)

        def open_tree() -> Tree:
            if not isinstance(working, WorkingTree):
                return working
            tree = NextCommitTree(working)
            return tree if checkout_root(working.root) == working.root or tree.entries("") else working

        return self._next_commits.get(working, open_tree)

    def has(self, commit: str) -> bool:
        return self.files_at(commit, self.root) is not None

    def files_at(self, commit: str, folder: Path, *, as_checked_out: bool = False) -> Tree | None:
        """Return the files at `commit`, or None if git lacks it. Pass `as_checked_out` to compare them with `files`."""

        is_in_revision = self.is_in_revision(folder)
        as_checked_out = as_checked_out and not is_in_revision

        def open_tree() -> Tree | None:
            if is_in_revision and folder != self.root:
                # The disk may lack this folder, so git cannot be run in it.
                whole = self.files_at(commit, self.root)
                return whole and Subtree(whole, self._inside(folder))
            working = self.on_disk(folder)
            if isinstance(working, WorkingTree) and working.git.commit(commit):
                return RevisionTree(working, commit, as_checked_out=as_checked_out)
            return None

        return self._trees.get((folder, commit, as_checked_out), open_tree)

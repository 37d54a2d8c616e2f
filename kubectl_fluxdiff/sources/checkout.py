"""The user's checkout: where it is, which repository it is, and its files at any commit."""

import re
from functools import cached_property
from pathlib import Path

from kubectl_fluxdiff.adapters.git import Git, checkout_root
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.concurrency import Once
from kubectl_fluxdiff.sources.git_trees import RevisionTree, WorkingTree
from kubectl_fluxdiff.sources.next_commit import NextCommitTree
from kubectl_fluxdiff.sources.trees import FolderTree, Tree

_URL = re.compile(r"(?:[a-z+]+://(?:[^/]*@)?([^/:]*)(?::\d*)?|(?:[^/:]*@)?([^/:]+):)(.*)", re.IGNORECASE)


def repository_of(url: str) -> str:
    """One spelling for a repository's ssh and https addresses."""
    match = _URL.fullmatch(url.strip())
    host, path = (match[1] or match[2] or "", match[3]) if match else ("", url)
    host, path = host.lower().removeprefix("ssh.").removeprefix("altssh."), path.strip("/").removesuffix(".git")
    if host == "dev.azure.com":
        path = path.removeprefix("v3/").replace("/_git/", "/")
    # Bitbucket Server puts /scm before the path over https. The large hosts ignore case in it.
    path = path.removeprefix("scm/")
    return f"{host}/{path.lower() if host in ('github.com', 'gitlab.com', 'bitbucket.org') else path}"


class Checkout:
    def __init__(self, runtime: Runtime, start: Path) -> None:
        self._runtime = runtime
        found = checkout_root(start)
        self.is_git = found is not None
        self.root = found or start
        self.git = Git(runtime, self.root)
        self.artifacts: Once[Tree] = Once()
        """By all that shapes one, so that equal sources are the same tree, whose builds are then planned once."""
        self._submodules: Once[list[str]] = Once()
        self._trees: Once[Tree | None] = Once()
        self._next_commits: Once[Tree] = Once()

    @cached_property
    def remotes(self) -> list[str]:
        return list(dict.fromkeys(map(repository_of, self.git.remotes()))) if self.is_git else []

    def root_of(self, folder: Path, spec_path: str = "") -> Path:
        """The source that holds a folder: its repository or, without git, what the paths suggest."""
        if folder.is_relative_to(self.root) and self.is_git:
            return self.root
        if root := checkout_root(folder):
            return root
        if spec_path and folder.as_posix().endswith(f"/{spec_path}"):
            return folder.parents[spec_path.count("/")]
        return self.root if folder.is_relative_to(self.root) else folder

    def submodules(self, gitmodules: bytes) -> list[str]:
        return self._submodules.get(gitmodules, lambda: self.git.submodules(gitmodules))

    def files(self, folder: Path | None = None) -> Tree:
        """As they lie on disk."""
        folder = folder or self.root

        def open_tree() -> Tree:
            return (
                WorkingTree(folder, self.root, self._runtime)
                if checkout_root(folder)
                else FolderTree(folder, self.root)
            )

        tree = self._trees.get((folder, None), open_tree)
        assert tree is not None
        return tree

    def files_to_commit(self, folder: Path | None = None) -> Tree:
        """As `git add --all` would record them. A folder that git knows nothing of is taken as it lies on disk."""
        working = self.files(folder)

        def open_tree() -> Tree:
            if not isinstance(working, WorkingTree):
                return working
            tree = NextCommitTree(working)
            return tree if checkout_root(working.root) == working.root or tree.entries("") else working

        return self._next_commits.get(working, open_tree)

    def files_at(self, commit: str, folder: Path, *, as_checked_out: bool = False) -> Tree | None:
        """None where git does not have that commit. `as_checked_out` suits a comparison with `files`."""

        def open_tree() -> Tree | None:
            working = self.files(folder)
            return (
                RevisionTree(working, commit, as_checked_out=as_checked_out)
                if isinstance(working, WorkingTree) and working.git.commit(commit)
                else None
            )

        return self._trees.get((folder, commit, as_checked_out), open_tree)

"""The files of another git repository, as source-controller clones them."""

import itertools
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kubectl_fluxdiff.adapters import caches
from kubectl_fluxdiff.adapters.git import Git
from kubectl_fluxdiff.adapters.git_remote import EMPTY_REPOSITORY, GitRemote, bare_repository, without_login
from kubectl_fluxdiff.adapters.network import OfflineError
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.sources.git.commit_tree import CommitTree
from kubectl_fluxdiff.sources.git.refs import GitRef
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.errors import FluxdiffError

COMMIT = re.compile("[0-9a-f]{40}")
# A busy repository has a reference for every pull request, so only the kinds that may be needed are listed.
_LISTED = {"branch": ("--heads",), "tag": ("--tags",), "semver": ("--tags",)}


class _Fetched(NamedTuple):
    git: Git
    tree: CommitTree


class GitFetcher:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._references: Once[dict[str, str]] = Once()
        self._repositories: Once[Path] = Once()

    def tree(self, url: str, ref: GitRef, *, submodules: bool) -> CommitTree:
        commit, name = self._resolve(url, ref)
        tree = self._open(url, commit, name).tree
        if submodules:
            self.mount_submodules(tree, url)
        return tree

    def mount_submodules(self, tree: CommitTree, url: str, counter: Iterator[int] | None = None) -> None:
        counter = counter or itertools.count(1)
        for submodule in tree.submodules():
            if next(counter) > limits.FETCHED_SUBMODULES:
                raise FluxdiffError(f"it has more submodules than the limit of {limits.FETCHED_SUBMODULES}")
            address = _beside(url, submodule.url)
            try:
                inner = self._open(address, submodule.commit).tree
            except FluxdiffError as error:
                raise error.reworded(f"the submodule {submodule.path}: {error}") from None
            self.mount_submodules(inner, address, counter)
            tree.mount(submodule.path, inner)

    def _resolve(self, url: str, ref: GitRef) -> tuple[str, str]:
        """The commit, and the name of a reference that leads to it if one is known."""
        if ref.field == "commit":
            if not COMMIT.fullmatch(ref.value.lower()):
                raise FluxdiffError("ref.commit must be all 40 digits of a commit")
            return ref.value.lower(), ""
        what, network = f"the {ref} of {without_login(url)}", self._runtime.network
        commit, _, name = caches.resolved(network, url, ref, what, lambda: self._look_up(url, ref)).partition(" ")
        return commit, name

    def _look_up(self, url: str, ref: GitRef) -> str:
        options = _LISTED.get(ref.field, ())
        references = self._references.get((url, options), lambda: GitRemote(self._runtime, url).references(*options))
        name = ref.choose(references, lambda tag: self._open(url, references[tag], tag).git)
        if name is None:
            wanted = f"tag in the range {ref.value}" if ref.field == "semver" else ref
            raise FluxdiffError(f"{without_login(url)} has no {wanted}")
        return f"{references[name]} {name}"

    def _open(self, url: str, commit: str, name: str = "") -> _Fetched:
        remote, shown = GitRemote(self._runtime, url), without_login(url)
        label, kept = f"{shown}@{commit[:7]}", caches.entry(shown, commit)

        def fetch() -> Path:
            if self._runtime.network.offline:
                raise OfflineError(f"the commit {commit[:7]} of {shown}")
            folder = self._runtime.lasting_folder(EMPTY_REPOSITORY)
            # The name comes from the server, and git would read `+` or `:` in it as part of a refspec.
            remote.fetch(commit, folder, name if re.fullmatch(r"refs/[^:*\s]+", name) else "")
            return folder

        def read(folder: Path) -> _Fetched:
            git = bare_repository(self._runtime, folder)
            return _Fetched(git, CommitTree(git, commit, label))

        if kept.is_dir():
            caches.mark_used(kept)
            try:
                return read(kept)
            except FluxdiffError:
                if not self._runtime.remaining():
                    raise
                caches.discard(kept)
        folder = self._repositories.get((url, commit), fetch)
        fetched = read(folder)
        # FETCH_HEAD holds the URL, which may hold a secret.
        caches.store(kept, lambda place: shutil.copytree(folder, place, ignore=shutil.ignore_patterns("FETCH_HEAD")))
        return fetched


def _beside(url: str, submodule_url: str) -> str:
    """Resolve a URL such as `../lib.git` as git does. It cannot climb above the host."""
    if not submodule_url.startswith(("./", "../")):
        return submodule_url
    root = re.match(r"\w+://[^/]*/|[^/:]*:", url)
    start = root.end() if root else 0
    parts = url[start:].rstrip("/").split("/")
    for part in submodule_url.split("/"):
        if part == "..":
            parts = parts[:-1]
        elif part != ".":
            parts.append(part)
    return url[:start] + "/".join(parts)

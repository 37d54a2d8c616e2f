"""A git checkout's files: as they lie on disk, and as a commit has them."""

import contextlib
import posixpath
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from kubectl_fluxdiff.adapters.git import Git
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.sources.git.blobs import is_blob, recover_blob
from kubectl_fluxdiff.sources.trees import NOT_FOLDERS, Entry, FolderTree, Tree, check_size, is_yaml
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import is_within

SUBMODULE_MODE = "160000"
MODES = {"120000": Entry.LINK, SUBMODULE_MODE: Entry.FOLDER}


class WorkingTree(FolderTree):
    """A folder in a git checkout, as it lies on disk."""

    def __init__(self, root: Path, checkout: Path, runtime: Runtime, *, has_untracked: bool = True) -> None:
        super().__init__(root, checkout)
        self.git = Git(runtime, root, has_untracked=has_untracked)
        self._converted: Once[bytes] = Once()

    def converted(self, path: str, attributes: Mapping[str, str]) -> bytes | None:
        """Return what `git add` makes of a file, or None if its `attributes` change no more than its line endings."""
        filter = attributes.get("filter", "")
        has_other = any(attributes.get(name, "unset") != "unset" for name in ("ident", "working-tree-encoding"))
        if not (has_other or filter in self.git.filters()):
            return None
        try:
            content = self._converted.get(path, lambda: self.git.as_added(path, filter))
        except FluxdiffError as error:
            raise type(error)(error.message, file=self.origin(path)) from None
        check_size(len(content), self.origin(path))
        return content

    def find(self, name: str) -> list[str]:
        # git skips what is ignored, which is where the large folders are.
        found = self.git.files(f":(glob)**/{name}")
        return [path for path in found if self.kind(path) in NOT_FOLDERS]

    def gaps(self) -> Mapping[str, str]:
        return {"": "the checkout is sparse (`git sparse-checkout disable`)"} if self._is_sparse else {}

    def submodule(self, path: str) -> "WorkingTree | None":
        """Return the submodule at `path`, or None if it is not checked out."""
        if self.kind(path) is not Entry.FOLDER or not (self.root / path / ".git").exists():
            return None
        return WorkingTree(self.root / path, self.checkout, self.git.runtime)

    @cached_property
    def _is_sparse(self) -> bool:
        repository = self.root / ".git"
        if repository.is_dir() and not (repository / "info" / "sparse-checkout").exists():
            return False
        return self.git.is_sparse()


class ReviewedTree(WorkingTree):
    """The disk, for comparing with the commit `base`, which has only what a clean filter made of a file.

    So a file that has changed passes through its filter here too. That also keeps a git-crypt file's plaintext out.
    """

    def __init__(self, working: WorkingTree, base: str) -> None:
        super().__init__(working.root, working.checkout, working.git.runtime)
        self._attributes = working.git.attributes(working.git.edited_since(base))
        self._files = working.git.listing(base)

    def read(self, path: str) -> bytes:
        converted = self.converted(path, self._attributes.get(path, {}))
        if converted is None or (path in self._files and is_blob(converted, self._files[path][1])):
            return super().read(path)
        return converted


class RevisionTree(Tree):
    """A commit. A file comes from the disk where its hash shows it to be the same, which is far quicker than git."""

    def __init__(self, working: WorkingTree, commit: str, *, as_checked_out: bool = False) -> None:
        """With `as_checked_out`, unchanged files keep the line endings and filtering that they have on disk."""
        self._working = working
        self._commit = commit
        self._as_checked_out = as_checked_out
        self._files = working.git.listing(commit)
        self._contents: dict[str, bytes] = {}
        self._changes: Once[set[str]] = Once()
        self._attributes: Once[dict[str, dict[str, str]]] = Once()
        self._blobs: Once[dict[str, bytes]] = Once()
        self._submodule_trees: Once[RevisionTree | None] = Once()
        self._submodules = [path for path, (mode, _) in self._files.items() if mode == SUBMODULE_MODE]
        self._folders: dict[str, dict[str, Entry]] = {"": {}}
        for path, (mode, _) in self._files.items():
            self._register(path, MODES.get(mode, Entry.FILE))

    def entries(self, folder: str) -> Mapping[str, Entry]:
        if inner := self._in_submodule(folder):
            return inner[0].entries(inner[1])
        return self._folders.get(folder, {})

    def read(self, path: str) -> bytes:
        if path not in self._contents:
            self._contents[path] = self._committed(path)
        return self._contents[path]

    def _committed(self, path: str) -> bytes:
        if inner := self._in_submodule(path):
            return inner[0].read(inner[1])
        if (content := self._from_disk(path)) is not None:
            return content
        # One git call reads all the changed manifests. Any other file may be large, so it is read alone.
        batch = is_yaml(path) and path in self._changed
        wanted = filter(is_yaml, self._changed) if batch else [path]
        blobs = self._blobs.get(batch or path, lambda: self._working.git.blobs(self._files[p][1] for p in wanted))
        content = blobs[self._files[path][1]]
        check_size(len(content), self.origin(path))
        return content

    def origin(self, path: str) -> str:
        return self._working.origin(path)

    def find(self, name: str) -> list[str]:
        found = [path for path in self._files if posixpath.basename(path) == name and self.kind(path) in NOT_FOLDERS]
        for root in self._submodules:
            # A submodule that lacks the recorded commit must fail only the builds that read from it.
            with contextlib.suppress(FluxdiffError):
                if inner := self._in_submodule(root):
                    found += (f"{root}/{path}" for path in inner[0].find(name))
        return found

    @property
    def _changed(self) -> set[str]:
        return self._changes.get(None, lambda: self._working.git.possibly_changed(self._commit) & self._files.keys())

    def _from_disk(self, path: str) -> bytes | None:
        # The commit's file may be sound even if the one on disk is unreadable or too large.
        with contextlib.suppress(FluxdiffError):
            if self._working.kind(path) is Entry.FILE:
                content = self._working.read(path)
                if self._as_checked_out and (path not in self._changed or self._is_only_filtered(path)):
                    return content
                return recover_blob(content, self._files[path][1])
        return None

    def _is_only_filtered(self, path: str) -> bool:
        """Whether the file on disk is the commit's, although git lists it as changed because it ran no filter."""
        git = self._working.git
        attributes = self._attributes.get(None, lambda: git.attributes(self._changed) if git.filters() else {})
        converted = self._working.converted(path, attributes.get(path, {}))
        return converted is not None and is_blob(converted, self._files[path][1])

    def _register(self, path: str, entry: Entry) -> None:
        parent, _, name = path.rpartition("/")
        if parent not in self._folders:
            self._folders[parent] = {}
            self._register(parent, Entry.FOLDER)
        self._folders[parent][name] = entry

    def _in_submodule(self, path: str) -> "tuple[RevisionTree, str] | None":
        root = next((root for root in self._submodules if is_within(path, root)), None) if self._submodules else None
        tree = self._submodule_trees.get(root, lambda: self._open_submodule(root)) if root else None
        return (tree, path[len(root) + 1 :]) if root and tree else None

    def _open_submodule(self, root: str) -> "RevisionTree | None":
        working = self._working.submodule(root)
        return RevisionTree(working, self._files[root][1], as_checked_out=self._as_checked_out) if working else None

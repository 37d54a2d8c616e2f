"""Read-only views of files. Paths are relative, with slashes; the root is the empty string."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import child_of, is_within, joined


class Entry(Enum):
    FILE = auto()
    FOLDER = auto()
    LINK = auto()


NOT_FOLDERS = (Entry.FILE, Entry.LINK)


class Tree(ABC):
    @abstractmethod
    def entries(self, folder: str) -> Mapping[str, Entry]:
        """What an existing folder holds."""

    @abstractmethod
    def read(self, path: str) -> bytes:
        """The content of an existing file."""

    @abstractmethod
    def origin(self, path: str) -> str:
        """The path as the user knows it: relative to the checkout's root."""

    def kind(self, path: str) -> Entry | None:
        """Return what is at `path`, if anything. Each parent is checked, so that no path leads through a link."""
        if not path:
            return Entry.FOLDER
        parent, _, name = path.rpartition("/")
        if parent not in self._known_folders:
            if self.kind(parent) is not Entry.FOLDER:
                return None
            self._known_folders.add(parent)
        return self.entries(parent).get(name)

    @cached_property
    def _known_folders(self) -> set[str]:
        return set()

    def walk(self, folder: str = "") -> Iterator[str]:
        """Every file below `folder`, in name order."""
        for name, entry in sorted(self.entries(folder).items()):
            path = child_of(folder, name)
            if entry is Entry.FOLDER:
                yield from self.walk(path)
            elif entry is Entry.FILE:
                yield path

    def find(self, name: str) -> list[str]:
        """Every file or link of that name."""
        found, folders = [], [""]
        for folder in folders:
            for child, entry in sorted(self.entries(folder).items()):
                if entry is Entry.FOLDER:
                    folders.append(child_of(folder, child))
                elif child == name:
                    found.append(child_of(folder, child))
        return found

    def link_target(self, path: str) -> str:
        """Where an existing link points. Git stores that as the link's content."""
        return os.fsdecode(self.read(path))

    def why_absent(self, path: str) -> str | None:
        """Say why this tree lacks a file that the user has, if the reason is known."""
        return None

    def gaps(self) -> Mapping[str, str]:
        """Return the folders in which Flux will see more files than we do, each with the reason."""
        return {}

    def warnings(self) -> tuple[str, ...]:
        """Say how these files differ from what the user may take them for."""
        return ()

    def gap_at(self, path: str) -> str | None:
        """Why Flux may see more than we do at or below `path`."""
        gaps = self.gaps().items()
        return next((why for folder, why in gaps if is_within(path, folder) or is_within(folder, path)), None)

    def uncommitted(self, folder: str) -> Iterator[str]:
        """Files on disk that git will not commit: those in `folder`, and in its subfolders that this tree lacks."""
        return iter(())


class FolderTree(Tree):
    """A folder on disk. Each listing and file is read once, so that one run sees one state."""

    def __init__(self, root: Path, checkout: Path) -> None:
        self.root = root
        self.checkout = checkout
        self._prefix = Path(os.path.relpath(root, checkout)).as_posix()
        self._listings: dict[str, dict[str, Entry]] = {}
        self._contents: dict[str, bytes] = {}

    def entries(self, folder: str) -> Mapping[str, Entry]:
        if folder not in self._listings:
            try:
                with os.scandir(os.path.join(self.root, folder)) as found:
                    kinds = {item.name: _entry(item) for item in found if item.name != ".git"}
            except OSError as error:
                raise FluxdiffError(f"cannot list it: {error.strerror}", file=self.origin(folder)) from None
            self._listings[folder] = {name: kind for name, kind in kinds.items() if kind}
        return self._listings[folder]

    def read(self, path: str) -> bytes:
        if path not in self._contents:
            self._contents[path] = read_file(f"{self.root}/{path}", self.origin(path))
        return self._contents[path]

    def link_target(self, path: str) -> str:
        return Path(self.root, path).readlink().as_posix()

    def origin(self, path: str) -> str:
        return joined(self._prefix, path) or "."


class Subtree(Tree):
    """One folder of a tree. It is empty if the tree lacks that folder."""

    def __init__(self, whole: Tree, folder: str) -> None:
        self._whole = whole
        self._prefix = f"{folder}/"

    def entries(self, folder: str) -> Mapping[str, Entry]:
        path = f"{self._prefix}{folder}".rstrip("/")
        return self._whole.entries(path) if self._whole.kind(path) is Entry.FOLDER else {}

    def read(self, path: str) -> bytes:
        return self._whole.read(self._prefix + path)

    def origin(self, path: str) -> str:
        return self._whole.origin(self._prefix + path)


def is_yaml(path: str) -> bool:
    return path.endswith((".yaml", ".yml"))


def content_of(tree: Tree, path: str) -> bytes | None:
    """Return None where there is no file, or it cannot be read."""
    try:
        return tree.read(path) if tree.kind(path) is Entry.FILE else None
    except FluxdiffError:
        return None


def read_file(path: str | Path, shown: str | None = None) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            check_size(os.fstat(file.fileno()).st_size, shown or str(path))
            return file.read()
    except OSError as error:
        raise FluxdiffError(f"cannot read it: {error.strerror}", file=shown or str(path)) from None


def check_size(size: int, file: str) -> None:
    if size > limits.FILE_BYTES:
        raise FluxdiffError(f"larger than the limit of {limits.FILE_BYTES >> 20} MiB for one file", file=file)


def _entry(item: os.DirEntry[str]) -> Entry | None:
    if item.is_symlink():
        return Entry.LINK
    if item.is_dir():
        return Entry.FOLDER
    return Entry.FILE if item.is_file() else None


class PendingTree(Tree):
    """Lets fetches run side by side. Reading it waits for the files, and raises the error if the fetch failed."""

    def __init__(self, make: Callable[[], Tree]) -> None:
        self._make = make
        self._made: Once[Tree] = Once()

    def wait(self) -> Tree:
        return self._made.get(None, self._make)

    def entries(self, folder: str) -> Mapping[str, Entry]:
        return self.wait().entries(folder)

    def kind(self, path: str) -> Entry | None:
        return self.wait().kind(path)

    def read(self, path: str) -> bytes:
        return self.wait().read(path)

    def origin(self, path: str) -> str:
        return self.wait().origin(path)

    def find(self, name: str) -> list[str]:
        return self.wait().find(name)

    def why_absent(self, path: str) -> str | None:
        return self.wait().why_absent(path)

    def gaps(self) -> Mapping[str, str]:
        return self.wait().gaps()

    def uncommitted(self, folder: str) -> Iterator[str]:
        return self.wait().uncommitted(folder)

"""A commit that is not checked out: another branch of the clone, or one that was fetched."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kubectl_fluxdiff.adapters.git import Git
from kubectl_fluxdiff.sources.git.blobs import is_blob
from kubectl_fluxdiff.sources.trees import NOT_FOLDERS, Entry, Tree, check_size
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp, is_within

_FOLDER, _SUBMODULE, _LINK = 0o040000, 0o160000, 0o120000
_KINDS = {_FOLDER: Entry.FOLDER, _SUBMODULE: Entry.FOLDER, _LINK: Entry.LINK}
_SMALL_BYTES = 256 * 1024


class Submodule(NamedTuple):
    path: str
    url: str
    commit: str


class CommitTree(Tree):
    """A commit's files. Anyone may have made it, so its folders are parsed here, within limits, and not by git."""

    def __init__(self, git: Git, commit: str, label: str) -> None:
        """`label` goes before each path in messages."""
        self._git = git
        self._label = label
        self.read_paths: set[str] = set()
        self._objects = git.objects_of(commit)
        self._folders: dict[str, dict[str, Entry]] = {}
        self._ids: dict[str, str] = {}
        self._gitlinks: list[str] = []
        self._mounted: dict[str, Tree] = {}
        self._batches: Once[dict[str, bytes]] = Once()
        self._bytes = 0
        structure = [id for id, (kind, _) in self._objects.items() if kind != "blob"]
        check_size(sum(self._objects[id][1] for id in structure), self.origin(""))
        raw = self._verified(git.blobs(structure))
        self._add_folder("", raw[commit].split()[1].decode(), raw)

    def submodules(self) -> list[Submodule]:
        """Return the commit's submodules. Each is an empty folder until it is mounted."""
        if not (self._gitlinks and self.kind(".gitmodules") is Entry.FILE):
            return []
        urls = {clamp(path): url for path, url in self._git.submodule_urls(self.read(".gitmodules")).items()}
        return [Submodule(path, urls[path], self._ids[path]) for path in self._gitlinks if path in urls]

    def mount(self, path: str, tree: Tree) -> None:
        self._mounted[path] = tree

    def entries(self, folder: str) -> Mapping[str, Entry]:
        if inner := self._in_submodule(folder):
            return inner[0].entries(inner[1])
        return self._folders.get(folder, {})

    def read(self, path: str) -> bytes:
        self.read_paths.add(path)
        if inner := self._in_submodule(path):
            return inner[0].read(inner[1])
        id, folder = self._ids[path], posixpath.dirname(path)
        check_size(self._objects[id][1], self.origin(path))
        # One git process reads all the small files of a folder, since a build usually needs most of them.
        if self._is_small(id):
            key, wanted = ("folder", folder), self._small_files(folder)
        else:
            key, wanted = ("file", id), iter([id])
        return self._batches.get(key, lambda: self._verified(self._git.blobs(set(wanted))))[id]

    def origin(self, path: str) -> str:
        return f"{self._label}:{path}"

    def find(self, name: str) -> list[str]:
        own = [path for path in self._ids if posixpath.basename(path) == name and self.kind(path) in NOT_FOLDERS]
        return own + [f"{root}/{path}" for root, tree in self._mounted.items() for path in tree.find(name)]

    def _is_small(self, id: str) -> bool:
        return self._objects[id][1] <= _SMALL_BYTES

    def _small_files(self, folder: str) -> Iterator[str]:
        files = (name for name, kind in self._folders[folder].items() if kind in NOT_FOLDERS)
        yield from filter(self._is_small, (self._ids[posixpath.join(folder, name)] for name in files))

    def _verified(self, contents: dict[str, bytes]) -> dict[str, bytes]:
        if not all(is_blob(content, id, self._objects[id][0]) for id, content in contents.items()):
            raise FluxdiffError(f"the stored copy of {self._label} is damaged")
        return contents

    def _add_folder(self, folder: str, id: str, raw: Mapping[str, bytes]) -> None:
        if folder.count("/") >= limits.FETCHED_FOLDER_DEPTH:
            raise FluxdiffError(f"{self._label} nests folders deeper than the limit of {limits.FETCHED_FOLDER_DEPTH}")
        listing = self._folders[folder] = {}
        for mode, raw_name, raw_id in re.findall(rb"(?s)([0-7]+) ([^\0]*)\0(.{%d})" % (len(id) // 2), raw[id]):
            name, kind = os.fsdecode(raw_name), int(mode, 8) & 0o170000
            path = posixpath.join(folder, name)
            if name.lower() in ("", ".", "..", ".git") or "/" in name or name in listing:
                raise FluxdiffError(f"{self._label} holds the path {path}, which git would not check out")
            listing[name] = _KINDS.get(kind, Entry.FILE)
            self._ids[path] = raw_id.hex()
            if kind == _SUBMODULE:
                self._gitlinks.append(path)
            else:
                self._count(self._ids[path])
            if kind == _FOLDER:
                self._add_folder(path, self._ids[path], raw)

    def _count(self, id: str) -> None:
        """Count an object each time it is listed, since a few nested folders can stand for any number of files."""
        self._bytes += self._objects[id][1]
        if len(self._ids) > limits.FETCHED_ENTRIES:
            raise FluxdiffError(f"{self._label} holds more files than the limit of {limits.FETCHED_ENTRIES}")
        if self._bytes > limits.FETCHED_COMMIT_BYTES:
            raise FluxdiffError(f"{self._label} is larger than the limit of {limits.FETCHED_COMMIT_BYTES >> 30} GiB")

    def _in_submodule(self, path: str) -> tuple[Tree, str] | None:
        root = next((root for root in self._mounted if is_within(path, root)), None)
        return (self._mounted[root], path[len(root) + 1 :]) if root else None

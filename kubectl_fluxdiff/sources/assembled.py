"""A tree put together from parts of others."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.errors import FluxdiffError


class AssembledTree(Tree):
    def __init__(self, left_out: "Callable[[], AssembledTree] | None" = None) -> None:
        """`left_out` puts together, in the same way, the files on disk that git will not commit."""
        self._assemble_left_out = left_out or AssembledTree
        self._files: dict[str, tuple[Tree, str]] = {}
        self._contents: dict[str, bytes] = {}
        self._folders: dict[str, dict[str, Entry]] = {"": {}}
        self._gaps: dict[str, str] = {}

    def add(self, path: str, source: Tree, source_path: str, content: bytes | None = None) -> None:
        """Put a file of `source` at `path`, with other `content` if given."""
        if path in self._folders:
            raise FluxdiffError(f"@artifact/{path} is a folder, so a file cannot take its place")
        folder, name = posixpath.split(path)
        self.make_folder(folder)
        self._folders[folder][name] = Entry.FILE
        self._files[path] = (source, source_path)
        self._contents.pop(path, None)
        if content is not None:
            self._contents[path] = content

    def add_folder(self, path: str, source: Tree, folder: str, skips: Callable[[str], bool] = lambda _: False) -> None:
        """Put what `folder` of `source` holds at `path`, except the files and subfolders for which `skips` is true."""
        self.make_folder(path)
        for name, entry in source.entries(folder).items():
            inner = posixpath.join(folder, name)
            if entry is Entry.LINK or skips(inner):
                continue
            if entry is Entry.FOLDER:
                self.add_folder(posixpath.join(path, name), source, inner, skips)
            else:
                self.add(posixpath.join(path, name), source, inner)

    def make_folder(self, path: str) -> None:
        missing = []
        while path not in self._folders:
            if path in self._files:
                raise FluxdiffError(f"@artifact/{path} is a file, so nothing can go into it")
            missing.append(path)
            path = posixpath.dirname(path)
        for folder in reversed(missing):
            self._folders[posixpath.dirname(folder)][posixpath.basename(folder)] = Entry.FOLDER
            self._folders[folder] = {}

    def add_gap(self, folder: str, why: str) -> None:
        self._gaps[folder] = why

    def gaps(self) -> Mapping[str, str]:
        return self._gaps

    def uncommitted(self, folder: str) -> Iterator[str]:
        present = self.entries(folder)
        for name, entry in sorted(self._left_out.entries(folder).items()):
            if name not in present:
                path = posixpath.join(folder, name)
                yield from self._left_out.walk(path) if entry is Entry.FOLDER else [path]

    def why_absent(self, path: str) -> str | None:
        if self.kind(path):
            return None
        source, source_path = self._left_out._files.get(path) or (None, "")
        while isinstance(source, AssembledTree):
            source, source_path = source._files[source_path]
        return source.why_absent(source_path) if source else None

    @cached_property
    def _left_out(self) -> "AssembledTree":
        return self._assemble_left_out()

    def entries(self, folder: str) -> Mapping[str, Entry]:
        return self._folders.get(folder, {})

    def read(self, path: str) -> bytes:
        source, source_path = self._files[path]
        return self._contents[path] if path in self._contents else source.read(source_path)

    def origin(self, path: str) -> str:
        if path in self._files:
            source, source_path = self._files[path]
            return source.origin(source_path)
        is_left_out = not self.kind(path) and self._left_out.kind(path) is Entry.FILE
        return self._left_out.origin(path) if is_left_out else f"@artifact/{path}"

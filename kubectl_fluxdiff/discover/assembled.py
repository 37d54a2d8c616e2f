"""A tree put together from parts of others."""

import posixpath
from collections.abc import Mapping

from kubectl_fluxdiff.adapters.trees import Entry, Tree


class AssembledTree(Tree):
    def __init__(self) -> None:
        self._files: dict[str, tuple[Tree, str]] = {}
        self._contents: dict[str, bytes] = {}
        self._folders: dict[str, dict[str, Entry]] = {"": {}}

    def add(self, path: str, source: Tree, source_path: str, content: bytes | None = None) -> None:
        """Put a file of `source` at `path`, with other `content` if given."""
        self._files[path] = (source, source_path)
        self._contents.pop(path, None)
        if content is not None:
            self._contents[path] = content
        entry = Entry.FILE
        while path:
            path, name = posixpath.split(path)
            self._folders.setdefault(path, {})[name] = entry
            entry = Entry.FOLDER

    def add_folder(self, path: str, source: Tree, folder: str) -> None:
        for file in source.walk(folder):
            self.add(posixpath.join(path, posixpath.relpath(file, folder or ".")), source, file)

    def entries(self, folder: str) -> Mapping[str, Entry]:
        return self._folders.get(folder, {})

    def read(self, path: str) -> bytes:
        source, source_path = self._files[path]
        return self._contents[path] if path in self._contents else source.read(source_path)

    def origin(self, path: str) -> str:
        if path in self._files:
            source, source_path = self._files[path]
            return source.origin(source_path)
        return f"@artifact/{path}"

"""The commit that `git add --all` would lead to, worked out without writing to the repository."""

import contextlib
import math
import os
import posixpath
import re
import stat
from collections.abc import Iterator, Mapping

from kubectl_fluxdiff.adapters.git import Git
from kubectl_fluxdiff.sources.git import blobs
from kubectl_fluxdiff.sources.git.trees import MODES, RevisionTree, WorkingTree
from kubectl_fluxdiff.sources.trees import NOT_FOLDERS, Entry, Tree, check_size
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import child_of, is_within

_KINDS = {stat.S_IFREG: Entry.FILE, stat.S_IFDIR: Entry.FOLDER, stat.S_IFLNK: Entry.LINK}
_CONFLICT = re.compile(rb"(?m)^<{7,} ")


class NextCommitTree(Tree):
    """One git process lists the files. More are needed only once a file is read that differs from the index."""

    def __init__(self, working: WorkingTree) -> None:
        self._working = working
        self._git = working.git
        self._index = working.git.index()
        self._submodules = [path for path, (mode, id) in self._index.items() if id and MODES.get(mode) is Entry.FOLDER]
        # Git lists an untracked repository with a final slash, and commits none of its files.
        self._nested_repositories = [path[:-1] for path in self._index if path.endswith("/")]
        self._names: dict[str, set[str]] = {"": set()}
        for path in self._index:
            if not path.endswith("/"):
                self._register(path)
        self._listings: dict[str, dict[str, Entry]] = {}
        self._contents: dict[str, bytes] = {}
        self._submodule_trees: Once[Tree | None] = Once()
        self._edits: Once[set[str]] = Once()
        self._attributes: Once[dict[str, dict[str, str]]] = Once()
        self._autocrlf: Once[bool] = Once()

    def entries(self, folder: str) -> Mapping[str, Entry]:
        if inner := self._in_submodule(folder):
            return inner[0].entries(inner[1])
        if folder not in self._listings:
            self._listings[folder] = dict(self._children(folder))
        return self._listings[folder]

    def read(self, path: str) -> bytes:
        if inner := self._in_submodule(path):
            return inner[0].read(inner[1])
        if path not in self._contents:
            self._contents[path] = self._as_committed(path)
        return self._contents[path]

    def link_target(self, path: str) -> str:
        if inner := self._in_submodule(path):
            return inner[0].link_target(inner[1])
        return self._working.link_target(path) if self._working.kind(path) is Entry.LINK else super().link_target(path)

    def origin(self, path: str) -> str:
        return self._working.origin(path)

    def find(self, name: str) -> list[str]:
        found = [path for path in self._index if path.rpartition("/")[2] == name and self.kind(path) in NOT_FOLDERS]
        for root in self._submodules:
            if inner := self._in_submodule(root):
                found += (f"{root}/{path}" for path in inner[0].find(name))
        return found

    def gaps(self) -> Mapping[str, str]:
        return self._working.gaps()

    def warnings(self) -> tuple[str, ...]:
        found = []
        if series := self._git.state.unfinished_series():
            found.append(f"a {series} is unfinished, so the commits that it has still to apply are not shown")
        for root in self._submodules:
            # A submodule that git cannot open must fail only the builds that read from it.
            with contextlib.suppress(FluxdiffError):
                tree, _ = self._in_submodule(root) or (None, "")
                if isinstance(tree, RevisionTree):
                    found.append(
                        f"the submodule {self.origin(root)} was read at the commit that this branch records, and not "
                        "as it is checked out; run `git submodule update`, or `git add` on it to keep the commit that "
                        "is checked out"
                    )
                elif tree:
                    found += tree.warnings()
        return tuple(found)

    def why_absent(self, path: str) -> str | None:
        kind = self._working.kind(path)
        if kind is None or self.kind(path) or self._is_not_as_checked_out(path):
            return None
        if nested := next((root for root in self._nested_repositories if is_within(path, root)), None):
            return f"{self.origin(nested)} is a git repository of its own, so a commit here holds none of its files"
        if kind is not Entry.FOLDER:
            return f"git ignores {self.origin(path)}, so Flux will not get it (`git check-ignore -v` names the rule)"
        if any(self._working.walk(path)):
            return f"git ignores every file in {self.origin(path)}, so Flux will not get that folder"
        return self.gap_at(path) or "git commits no empty folder, so Flux will not find it; add a file such as .gitkeep"

    def uncommitted(self, folder: str) -> Iterator[str]:
        if self._is_not_as_checked_out(folder):
            return
        committed = self.entries(folder)
        # A folder that cannot be listed is no reason to fail a build that does not need it.
        with contextlib.suppress(FluxdiffError):
            on_disk = self._working.entries(folder) if self._working.kind(folder) is Entry.FOLDER else {}
            for name, entry in sorted(on_disk.items()):
                path = posixpath.join(folder, name)
                if name not in committed and entry is not Entry.LINK:
                    yield from (self._working.walk(path) if entry is Entry.FOLDER else [path])

    def _register(self, path: str) -> None:
        parent, _, name = path.rpartition("/")
        if parent not in self._names:
            self._names[parent] = set()
            self._register(parent)
        self._names[parent].add(name)

    def _children(self, folder: str) -> Iterator[tuple[str, Entry]]:
        for name in self._names.get(folder, ()):
            if kind := self._committed_kind(child_of(folder, name)):
                yield name, kind

    def _committed_kind(self, path: str) -> Entry | None:
        # Git's spelling of the name is looked up, because the disk may list it in another case or Unicode form.
        try:
            kind = _KINDS.get(stat.S_IFMT(os.lstat(f"{self._working.root}/{path}").st_mode))
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return Entry.FOLDER if path in self._names else Entry.FILE  # Reading it will report the cause.
        if kind is Entry.FOLDER:
            return kind if path in self._submodules or any(self._children(path)) else None
        if path not in self._index:
            return None
        # With core.symlinks off, as on Windows, git checks a link out as a plain file.
        is_link = kind is Entry.FILE and MODES.get(self._index[path][0]) is Entry.LINK and path not in self._edited
        return Entry.LINK if is_link else kind

    def _as_committed(self, path: str) -> bytes:
        content, (mode, id) = self._working.read(path), self._index[path]
        if id and blobs.is_blob(content, id):
            return content
        if id and path not in self._edited:
            return self._staged(path)
        if mode and not id and (marker := _CONFLICT.search(content)):
            line = content.count(b"\n", 0, marker.start()) + 1
            raise FluxdiffError("it has a merge conflict; resolve that first", file=self.origin(path), line=line)
        own = self._attributes.get(None, self._read_attributes).get(path, {})
        if (converted := self._working.converted(path, own)) is not None:
            return converted
        autocrlf = b"\r\n" in content and self._autocrlf.get(None, self._git.converts_crlf)
        converts = b"\r\n" in content and blobs.loses_crlf(content, own, autocrlf, lambda: self._staged(path))
        return blobs.with_line_feeds(content) if converts else content

    def _staged(self, path: str) -> bytes:
        id = self._index[path][1]
        if not id:
            return b""
        content = blobs.recover_blob(self._working.read(path), id) or self._git.blobs([id])[id]
        check_size(len(content), self.origin(path))
        return content

    @property
    def _edited(self) -> set[str]:
        return self._edits.get(None, self._git.edited)

    def _read_attributes(self) -> dict[str, dict[str, str]]:
        untracked = (path for path, (_, id) in self._index.items() if not id)
        return self._git.attributes([*self._edited, *untracked])

    def _is_not_as_checked_out(self, path: str) -> bool:
        """Whether `path` is in a submodule whose files on disk, if any, are those of another commit."""
        inner = self._in_submodule(path)
        is_in_one = any(is_within(path, root) for root in self._submodules)
        return is_in_one and not (inner and isinstance(inner[0], NextCommitTree))

    def _in_submodule(self, path: str) -> tuple[Tree, str] | None:
        if not self._submodules:
            return None
        root = next((root for root in self._submodules if is_within(path, root)), None)
        tree = self._submodule_trees.get(root, lambda: self._open_submodule(root)) if root else None
        return (tree, path[len(root) + 1 :]) if root and tree else None

    def _open_submodule(self, root: str) -> Tree | None:
        working, recorded = self._working.submodule(root), self._index[root][1]
        if working is None:
            return None
        if not is_left_behind(self._git, root, recorded, working.git):
            return NextCommitTree(working)
        return RevisionTree(working, recorded) if working.git.offline().commit(recorded) else None


def is_left_behind(superproject: Git, path: str, recorded: str, submodule: Git) -> bool:
    """`recorded` is the commit that the superproject's index has at `path`."""
    checked_out = submodule.commit("HEAD")
    if checked_out in (None, recorded):
        return False
    moves = superproject.moves_of_head() or [("HEAD", math.inf)]
    records = superproject.gitlinks(path, [commit for commit, _ in moves])
    if records[0] != recorded:
        # The record is staged, as by an unfinished merge, so no reflog says when it changed.
        return checked_out == records[0]
    is_older = submodule.offline().commit(recorded) and submodule.fork_point(recorded) == checked_out
    if not (checked_out in records or is_older):
        return False
    first_other = next((index for index, record in enumerate(records) if record != recorded), len(records))
    _, recorded_at = moves[first_other - 1]
    return all(moved_at <= recorded_at for _, moved_at in submodule.moves_of_head()[:1])

"""The git program. Only plumbing that reads: even `git diff` would rewrite the index."""

import contextlib
import io
import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from kubectl_fluxdiff.adapters.blobs import recover_blob
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.adapters.trees import Entry, FolderTree, Tree, check_size
from kubectl_fluxdiff.concurrency import Once
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.paths import is_within

_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
_BRANCH = re.compile(r"(?![0-9a-f]{7,}$|HEAD$)\w[\w./-]*")
_SUBMODULE = "160000"
MODES = {"120000": Entry.LINK, _SUBMODULE: Entry.FOLDER}


def checkout_root(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)


class Git:
    def __init__(self, runtime: Runtime, folder: Path) -> None:
        self.runtime = runtime
        self._folder = folder

    def remotes(self) -> list[str]:
        """Each remote's URL, as configured and as `insteadOf` rewrites it."""
        rewritten = [line.split()[1] for line in self._lines("remote", "-v") if len(line.split()) > 1]
        return list(dict.fromkeys([*self._settings(r"^remote\..*\.url$"), *rewritten]))

    def is_sparse(self) -> bool:
        return "true" in self._settings(r"^core\.sparsecheckout$")

    def converts_crlf(self) -> bool:
        values = self._settings(r"^core\.autocrlf$", "--type=bool-or-str")
        return bool(values) and values[-1] != "false"

    def submodules(self, gitmodules: bytes) -> list[str]:
        return self._settings(r"^submodule\..*\.path$", "--no-includes", "--file", "-", stdin=gitmodules)

    def commit(self, revision: str) -> str | None:
        found = self._lines(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}", no_match=1
        )
        return found[0] if found else None

    def merge_base(self, reference: str) -> str:
        if not reference:
            raise FluxdiffError("--base needs a revision, such as origin/main")
        shallow = self._lines("rev-parse", "--is-shallow-repository") == ["true"]
        branch = reference.removeprefix("origin/")
        is_branch = _BRANCH.fullmatch(branch) is not None
        fetch = "git fetch" + " --unshallow" * shallow + f" origin {branch}:refs/remotes/origin/{branch}" * is_branch
        commit = self.commit(reference)
        if commit is None:
            if is_branch and self.commit(f"origin/{branch}"):
                raise FluxdiffError(f"git knows no revision {reference!r}; try --base origin/{branch}")
            then = f" and use --base origin/{branch}" * is_branch
            raise FluxdiffError(f"git knows no revision {reference!r}; run `{fetch}`{then}")
        if found := self._lines("merge-base", commit, "HEAD", no_match=1):
            return found[0]
        advice = f": this clone is shallow; run `{fetch}`" if shallow else ""
        raise FluxdiffError(f"HEAD and {reference} have no commit in common{advice}")

    def files(self, *patterns: str) -> list[str]:
        """What is tracked, or would be by `git add`."""
        return list(dict.fromkeys(self._records("ls-files", "-z", "-co", "--exclude-standard", "--", *patterns)))

    def index(self) -> dict[str, tuple[str, str]]:
        """Each path's mode and object id. Both are empty for a path that is untracked or has a merge conflict."""
        index = {}
        for record in self._records("ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard"):
            if record.startswith("?"):
                index[record[2:]] = ("", "")
            else:
                head, path = record.split("\t", 1)
                _, mode, id, stage = head.split()
                index[path] = (mode, id) if stage == "0" else ("", "")
        return index

    def edited(self) -> set[str]:
        """The tracked files that `git add` would read again."""
        return set(self._records("ls-files", "-z", "--modified"))

    def attributes(self, paths: Iterable[str]) -> dict[str, dict[str, str]]:
        names = b"".join(os.fsencode(path) + b"\0" for path in paths)
        fields = self._records("check-attr", "-z", "--all", "--stdin", stdin=names)
        found: dict[str, dict[str, str]] = {}
        for path, name, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            found.setdefault(path, {})[name] = value
        return found

    def listing(self, commit: str) -> dict[str, tuple[str, str]]:
        """Each path's mode and object id."""
        rows = (record.split("\t", 1) for record in self._records("ls-tree", "-r", "-z", commit))
        return {path: (head[:6], head.rpartition(" ")[2]) for head, path in rows}

    def possibly_changed(self, commit: str) -> set[str]:
        return set(self._records("diff-index", "--name-only", "--relative", "--ignore-submodules", "-z", commit, "--"))

    def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        stream = io.BytesIO(self._run("cat-file", "--batch", stdin="".join(f"{id}\n" for id in ids).encode()))
        blobs = {}
        while header := stream.readline().split():
            if header[-1] == b"missing":
                raise FluxdiffError(f"git lacks the object {header[0].decode()}; run `git fetch --refetch`")
            blobs[header[0].decode()] = stream.read(int(header[2]) + 1)[:-1]
        return blobs

    def _settings(self, pattern: str, *options: str, stdin: bytes = b"") -> list[str]:
        output = self._run("config", "-z", *options, "--get-regexp", pattern, stdin=stdin, no_match=1)
        return [record.partition("\n")[2] for record in os.fsdecode(output).split("\0") if record]

    def _lines(self, *arguments: str, no_match: int = 0) -> list[str]:
        return os.fsdecode(self._run(*arguments, no_match=no_match)).splitlines()

    def _records(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        return os.fsdecode(self._run(*arguments, stdin=stdin)).split("\0")[:-1]

    def _run(self, *arguments: str, stdin: bytes = b"", no_match: int = 0) -> bytes:
        """`no_match` is the exit code by which this command says that it found nothing."""
        done = self.runtime.run(["git", *arguments], stdin=stdin, env=_ENVIRONMENT, cwd=self._folder)
        if done.code not in (0, no_match):
            raise FluxdiffError(f"git {arguments[0]} failed: {done.stderr or f'exit status {done.code}'}")
        return done.stdout


class WorkingTree(FolderTree):
    """A folder in a git checkout, as it lies on disk."""

    def __init__(self, root: Path, checkout: Path, runtime: Runtime) -> None:
        super().__init__(root, checkout)
        self.git = Git(runtime, root)

    def find(self, name: str) -> list[str]:
        # git skips what is ignored, which is where the large folders are.
        found = self.git.files(f":(glob)**/{name}")
        return [path for path in found if self.kind(path) is Entry.FILE]

    def gaps(self) -> Mapping[str, str]:
        return {"": "the checkout is sparse (`git sparse-checkout disable`)"} if self._is_sparse else {}

    def submodule(self, path: str) -> "WorkingTree | None":
        """None for one that is not checked out."""
        if self.kind(path) is not Entry.FOLDER or not (self.root / path / ".git").exists():
            return None
        return WorkingTree(self.root / path, self.checkout, self.git.runtime)

    @cached_property
    def _is_sparse(self) -> bool:
        repository = self.root / ".git"
        if repository.is_dir() and not (repository / "info" / "sparse-checkout").exists():
            return False
        return self.git.is_sparse()


class RevisionTree(Tree):
    """A commit. A file comes from the disk where its hash shows it to be the same, which is far quicker than git."""

    def __init__(self, working: WorkingTree, commit: str, *, as_checked_out: bool = False) -> None:
        """With `as_checked_out`, unchanged files keep the line endings and filtering that they have on disk."""
        self._working = working
        self._commit = commit
        self._as_checked_out = as_checked_out
        self._files = working.git.listing(commit)
        self._changes: Once[set[str]] = Once()
        self._blobs: Once[dict[str, bytes]] = Once()
        self._submodule_trees: Once[RevisionTree | None] = Once()
        self._submodules = [path for path, (mode, _) in self._files.items() if mode == _SUBMODULE]
        self._folders: dict[str, dict[str, Entry]] = {"": {}}
        for path, (mode, _) in self._files.items():
            self._register(path, MODES.get(mode, Entry.FILE))

    def entries(self, folder: str) -> Mapping[str, Entry]:
        if inner := self._in_submodule(folder):
            return inner[0].entries(inner[1])
        return self._folders.get(folder, {})

    def read(self, path: str) -> bytes:
        if inner := self._in_submodule(path):
            return inner[0].read(inner[1])
        if (content := self._from_disk(path)) is not None:
            return content
        # Changed manifests come in one call; anything else may be large, and waits until it is asked for.
        batch = _is_manifest(path) and path in self._changed
        wanted = filter(_is_manifest, self._changed) if batch else [path]
        blobs = self._blobs.get(batch or path, lambda: self._working.git.blobs(self._files[p][1] for p in wanted))
        content = blobs[self._files[path][1]]
        check_size(len(content), self.origin(path))
        return content

    def origin(self, path: str) -> str:
        return self._working.origin(path)

    def find(self, name: str) -> list[str]:
        found = [path for path in self._files if posixpath.basename(path) == name and self.kind(path) is Entry.FILE]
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
                if self._as_checked_out and path not in self._changed:
                    return content
                return recover_blob(content, self._files[path][1])
        return None

    def _register(self, path: str, entry: Entry) -> None:
        parent, _, name = path.rpartition("/")
        if parent not in self._folders:
            self._folders[parent] = {}
            self._register(parent, Entry.FOLDER)
        self._folders[parent][name] = entry

    def _in_submodule(self, path: str) -> "tuple[RevisionTree, str] | None":
        root = next((root for root in self._submodules if is_within(path, root)), None)
        tree = self._submodule_trees.get(root, lambda: self._open_submodule(root)) if root else None
        return (tree, path[len(root) + 1 :]) if root and tree else None

    def _open_submodule(self, root: str) -> "RevisionTree | None":
        working = self._working.submodule(root)
        return RevisionTree(working, self._files[root][1], as_checked_out=self._as_checked_out) if working else None


def _is_manifest(path: str) -> bool:
    return path.endswith((".yaml", ".yml"))

"""The git program. Only plumbing commands that read are used, since even `git diff` would rewrite the index."""

import contextlib
import io
import math
import os
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path

from kubectl_fluxdiff.adapters.git_state import GitFolder, checkout_root
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.errors import FluxdiffError, ProgramError

OLDEST_GIT = (2, 30)
"""The first whose `rev-parse` has --end-of-options."""

_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
_OFFLINE = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1"}
# The fetch that a partial clone starts would otherwise tidy up `.git`.
_NO_MAINTENANCE = {"maintenance.auto": "false", "gc.auto": "0"}
_MOST_CONFLICTS = 127
_MOST_MOVES = 1000


def require_recent_git(runtime: Runtime) -> None:
    """Raise if git is too old. It is asked only once a command has failed, which spares every other run a process."""
    found = re.search(rb"version (\d+)\.(\d+)", runtime.run(["git", "--version"]).stdout)
    if found and (version := (int(found[1]), int(found[2]))) < OLDEST_GIT:
        raise ProgramError("git {}.{} is too old; install git {}.{} or later".format(*version, *OLDEST_GIT))


class Git:
    def __init__(
        self,
        runtime: Runtime,
        folder: Path,
        environment: Mapping[str, str] | None = None,
        revision: str | None = None,
        *,
        has_untracked: bool = True,
    ) -> None:
        """With `revision`, what is asked about HEAD or the working tree's files is answered for that commit."""
        self.runtime = runtime
        self._others = ("--others", "--exclude-standard") if has_untracked else ()
        self.head = revision or "HEAD"
        self._revision = [revision] if revision else []
        self._folder = folder
        self._edits: Once[set[str]] = Once()
        self._filters: Once[dict[str, dict[str, str]]] = Once()
        self._environment = {**_ENVIRONMENT, **(environment or {})}

    @cached_property
    def state(self) -> GitFolder:
        return GitFolder(checkout_root(self._folder) or self._folder)

    def offline(self) -> "Git":
        """The same repository, where a partial clone does not download the objects that it lacks."""
        return Git(self.runtime, self._folder, self._environment | _OFFLINE, *self._revision)

    def remotes(self) -> list[str]:
        """Each remote's URL, as configured and as `insteadOf` rewrites it."""
        return list(dict.fromkeys(url for _, url in self.named_remotes()))

    def named_remotes(self) -> list[tuple[str, str]]:
        """Return the same URLs as `remotes`, each paired with its remote's name."""
        written = [(key[len("remote.") : -len(".url")], url) for key, url in self._entries(r"^remote\..*\.url$")]
        rows = (line.split() for line in self._lines("remote", "-v"))
        return [*written, *((row[0], row[1]) for row in rows if len(row) > 1)]

    def references(self) -> dict[str, str]:
        """The object id of each branch, tag and other reference, by its full name."""
        rows = (line.partition(" ") for line in self._lines("for-each-ref", "--format=%(objectname) %(refname)"))
        return {name: id for id, _, name in rows}

    def full_name(self, revision: str) -> str:
        """The reference that a revision such as `origin/main` names. Empty if it names none."""
        found = self._lines("rev-parse", "--verify", "--quiet", "--symbolic-full-name", revision, no_match=1)
        return found[0] if found else ""

    def fork_point(self, commit: str) -> str | None:
        """The last commit that HEAD has in common with `commit`, or will have once an unfinished merge is committed."""
        heads = self._revision or ["HEAD", *self.state.merge_heads()]
        found = self._lines("merge-base", commit, *heads, no_match=1)
        return found[0] if found else None

    def first_parent_at(self, time: datetime) -> str | None:
        """The newest commit among HEAD and its first parents that was committed by `time`."""
        limit = f"--min-age={max(0, int(time.timestamp()))}"
        found = self._lines("rev-list", "--max-count=1", "--first-parent", limit, self.head, "--")
        return found[0] if found else None

    def is_beyond_reflog(self, revision: str) -> bool:
        """For a date before the reflog begins, git only warns, and answers with the oldest entry."""
        if "@{" not in revision:
            return False
        command = ["git", "rev-parse", "--verify", "--end-of-options", revision]
        said = self.runtime.run(command, env=self._variables | {"LC_ALL": "C"}, cwd=self._folder).stderr
        return bool(re.search("log for .* (only goes back|only has|is empty)", said, re.IGNORECASE))

    def commits_between(self, older: str, newer: str) -> int:
        return int(self._lines("rev-list", "--count", f"{older}..{newer}", "--")[0])

    def subjects(self, commits: Iterable[str]) -> dict[str, str]:
        """The first line of the message of each commit that the clone has."""
        options = ("--no-walk", "--ignore-missing", "--no-show-signature", "--format=%H %s")
        ids = list(commits)
        return dict(line.partition(" ")[::2] for line in self._lines("log", *options, *ids, "--")) if ids else {}

    def last_pushed(self) -> str:
        """The newest commit of HEAD's history that a remote branch has, or else HEAD."""
        lines = self._lines("rev-list", "--boundary", self.head, "--not", "--remotes", "--")
        return next((line[1:] for line in lines if line.startswith("-")), self.head)

    def parents_of_head(self) -> list[str]:
        """As the commit records them, which a shallow clone still knows."""
        header = self._run("cat-file", "commit", "HEAD").partition(b"\n\n")[0]
        return [id.decode() for id in re.findall(rb"(?m)^parent (\w+)$", header)]

    def moves_of_head(self) -> list[tuple[str, float]]:
        """The commits that HEAD has been at, newest first, each with the latest time at which it can have got there."""
        options = (f"--max-count={_MOST_MOVES}", "--no-show-signature", "--date=unix", "--format=%H %gd")
        log = self._run("log", "--walk-reflogs", *options, "HEAD", "--", no_match=128).decode()
        last = self.state.head_moved_at() or math.inf
        return [(id, min(int(second) + 1, last)) for id, second in re.findall(r"(\w+) HEAD@\{(\d+)", log)]

    def gitlinks(self, path: str, commits: list[str]) -> list[str | None]:
        """The commit that each of `commits` records for the submodule at `path`."""
        folder, _, name = path.rpartition("/")
        # Git would look for the submodule's commit among its own objects, so the folder above it is read instead.
        names = os.fsencode("".join(f"{commit}:./{folder}\n" for commit in commits))
        rows = [row.split() for row in self.offline()._run("cat-file", "--batch-check", stdin=names).splitlines()]
        ids = [row[0].decode() if row[1] == b"tree" else "" for row in rows]
        trees, entry = self.blobs(set(ids) - {""}), b"160000 %b\0" % os.fsencode(name)
        return [trees.get(id, b"").partition(entry)[2][: len(id) // 2].hex() or None for id in ids]

    def changes(self, older: str, newer: str) -> dict[str, tuple[str, str]]:
        """The mode at `older` and at `newer` of each path that differs. A path that is absent has the mode 000000."""
        fields = self._records("diff-tree", "-r", "-z", "--no-renames", "--relative", older, newer, "--")
        return {path: (head[1:7], head[8:14]) for head, path in zip(fields[::2], fields[1::2], strict=True)}

    def renames(self, older: str, newer: str | None = None) -> dict[str, str]:
        """Map each renamed file's old path to its new one. With no `newer`, compare with the working tree."""
        command, sides = ("diff-tree", [older, newer]) if newer else ("diff-index", [older])
        fields = self._unfiltered_records(
            command, "-r", "-z", "-M", "--diff-filter=R", "--name-status", "--relative", *sides, "--"
        )
        return dict(zip(fields[1::3], fields[2::3], strict=True))

    def merge_file(self, ours: bytes, base: bytes, theirs: bytes) -> tuple[bytes, bool]:
        """The merged text, and whether it had a conflict. Lines in conflict and binary files come from `ours`."""
        with self.runtime.folder({"ours": ours, "base": base, "theirs": theirs}) as folder:
            command = ["git", "merge-file", "--stdout", "ours", "base", "theirs"]
            done = self.runtime.run(command, cwd=folder)
            if done.code == 0:
                return done.stdout, False
            is_text = done.code <= _MOST_CONFLICTS
            return (self.runtime.run([*command, "--ours"], cwd=folder).stdout if is_text else ours), True

    def manifests_with(self, *words: str) -> list[str]:
        """The YAML files of the working tree that hold one of `words`."""
        patterns = (option for word in words for option in ("-e", word))
        options = ("-lzF", "--no-color", "--no-recurse-submodules", *patterns, *(self._revision or ["--untracked"]))
        output = self._run("grep", *options, "--", "*.yaml", "*.yml", no_match=1)
        return [path.removeprefix(f"{self.head}:") for path in os.fsdecode(output).split("\0")[:-1]]

    def objects_of(self, commit: str) -> dict[str, tuple[str, int]]:
        """The type and size of the commit and of each distinct folder and file in it."""
        ids = self._run("rev-list", "--objects", "--no-object-names", "--no-walk", commit, "--")
        rows = (line.split() for line in self._run("cat-file", "--batch-check", stdin=ids).decode().splitlines())
        return {row[0]: (row[1], int(row[2])) for row in rows if row[1] != "missing"}

    def is_sparse(self) -> bool:
        return "true" in self._settings(r"^core\.sparsecheckout$")

    def converts_crlf(self) -> bool:
        values = self._settings(r"^core\.autocrlf$", "--type=bool-or-str")
        return bool(values) and values[-1] != "false"

    def submodules(self, gitmodules: bytes) -> list[str]:
        return self._settings(r"^submodule\..*\.path$", "--no-includes", "--file", "-", stdin=gitmodules)

    def submodule_urls(self, gitmodules: bytes) -> dict[str, str]:
        """Map the path of each submodule in a .gitmodules file to its URL."""
        values = dict(self._entries(r"^submodule\..*\.(path|url)$", "--no-includes", "--file", "-", stdin=gitmodules))
        names = (key.removesuffix(".path") for key in values if key.endswith(".path"))
        return {values[f"{name}.path"]: values.get(f"{name}.url", "") for name in names}

    def commit(self, revision: str) -> str | None:
        found = self._lines(
            "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}", no_match=1
        )
        # Git also verifies `^main`, which excludes commits and names none.
        return found[0] if found and not found[0].startswith("^") else None

    def revisions(self) -> list[str]:
        """The names of branches and tags."""
        return self._lines("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes", "refs/tags")

    def files(self, *patterns: str) -> list[str]:
        """What is tracked, or would be by `git add`."""
        return list(dict.fromkeys(self._records("ls-files", "-z", "--cached", *self._others, "--", *patterns)))

    def index(self) -> dict[str, tuple[str, str]]:
        """Each path's mode and object id. An untracked path has neither, and one with a merge conflict has no id."""
        index = {}
        for record in self._records("ls-files", "-z", "-t", "--stage", *self._others):
            if record.startswith("?"):
                index[record[2:]] = ("", "")
            else:
                head, path = record.split("\t", 1)
                _, mode, id, stage = head.split()
                index[path] = (mode, id if stage == "0" else "")
        return index

    def edited(self) -> set[str]:
        """The tracked files that `git add` would read again."""
        return set(self._unfiltered_records("ls-files", "-z", "--modified"))

    def filters(self) -> dict[str, dict[str, str]]:
        """The settings that give each clean filter's commands, by the filter's name."""

        def find() -> dict[str, dict[str, str]]:
            found: dict[str, dict[str, str]] = {}
            for key, command in dict(self._entries(r"^filter\..*\.(clean|process)$")).items():
                if command:
                    found.setdefault(key.removeprefix("filter.").rpartition(".")[0], {})[key] = command
            return found

        return self._filters.get(None, find)

    def as_added(self, path: str, filter: str) -> bytes:
        """What `git add` makes of a file. It runs in a stand-in, since a filter such as LFS's writes to `.git`."""
        with self.state.stand_in(self.runtime) as copy:
            settings = {"core.hooksPath": str(copy / ".git" / "hooks"), "lfs.storage": "lfs"}
            if commands := self.filters().get(filter):
                # Git would otherwise take the file as it is if the filter fails, and that may be a secret's plaintext.
                settings |= {**commands, f"filter.{filter}.required": "true"}
            environment = {**self._environment, "GIT_DIR": str(copy / ".git"), "GIT_WORK_TREE": str(copy)}
            git = Git(self.runtime, copy, environment).offline()
            file = (self._folder / path).relative_to(self.state.root).as_posix()

            def stored(*options: str) -> str:
                return git._run("hash-object", *options, "--", file, settings=settings).decode().strip()

            try:
                # Writing an object that the real repository has would touch its file there.
                id = stored()
                if git._run("cat-file", "--batch-check", stdin=id.encode()).endswith(b"missing\n"):
                    id = stored("-w")
            except ProgramError:
                raise
            except FluxdiffError:
                # A filter's own words may quote the plaintext.
                raise FluxdiffError("git cannot convert it as .gitattributes asks; `git add` on it says why") from None
            return git.blobs([id])[id]

    def blame(self, path: str, line: int) -> str:
        """The porcelain record of a line of the working tree."""
        options = ("--porcelain", "--no-textconv", f"-L{line},{line}")
        return self._run("blame", *options, *self._revision, "--", path, settings=self._no_filters()).decode(
            errors="replace"
        )

    def first_commit_with(self, text: str, path: str, commit: str) -> str | None:
        """The oldest commit up to `commit` in which `path` holds `text`. None if git cannot tell."""
        options = ("--format=%H", "--no-textconv", "--no-show-signature", "--no-follow", f"-S{text}")
        with contextlib.suppress(FluxdiffError):
            return next(reversed(self.offline()._lines("log", *options, commit, "--", f":(literal){path}")), None)
        return None

    def is_shallow(self) -> bool:
        return self._lines("rev-parse", "--is-shallow-repository") == ["true"]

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
        if self._revision:
            return self._edits.get((commit, self.head), lambda: set(self.changes(commit, self.head)))
        command = ("diff-index", "--name-only", "--relative", "--ignore-submodules=dirty", "-z", commit, "--")
        return self._edits.get(command, lambda: set(self._unfiltered_records(*command)))

    def edited_since(self, commit: str) -> set[str]:
        """Return the paths that differ from `commit`, with new files. One that was only touched may be among them."""

        def find() -> set[str]:
            untracked = self._records("ls-files", "-z", *self._others) if self._others and not self._revision else []
            return self.possibly_changed(commit).union(untracked)

        return self._edits.get(commit, find)

    def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        stream = io.BytesIO(self._run("cat-file", "--batch", stdin="".join(f"{id}\n" for id in ids).encode()))
        blobs = {}
        while header := stream.readline().split():
            if header[-1] == b"missing":
                raise FluxdiffError(f"git lacks the object {header[0].decode()}; run `git fetch --refetch`")
            blobs[header[0].decode()] = stream.read(int(header[2]) + 1)[:-1]
        return blobs

    def _settings(self, pattern: str, *options: str, stdin: bytes = b"") -> list[str]:
        return [value for _, value in self._entries(pattern, *options, stdin=stdin)]

    def _entries(self, pattern: str, *options: str, stdin: bytes = b"") -> list[tuple[str, str]]:
        output = self._run("config", "-z", *options, "--get-regexp", pattern, stdin=stdin, no_match=1)
        return [record.partition("\n")[::2] for record in os.fsdecode(output).split("\0") if record]

    def _lines(self, *arguments: str, no_match: int = 0) -> list[str]:
        return os.fsdecode(self._run(*arguments, no_match=no_match)).splitlines()

    def _records(self, *arguments: str, stdin: bytes = b"") -> list[str]:
        return os.fsdecode(self._run(*arguments, stdin=stdin)).split("\0")[:-1]

    def _unfiltered_records(self, *arguments: str) -> list[str]:
        """For a command that reads working files. With no filter to run, it may take a file for changed that is not."""
        return os.fsdecode(self._run(*arguments, settings=self._no_filters())).split("\0")[:-1]

    def _no_filters(self) -> dict[str, str]:
        return {f"filter.{name}.{key}": "" for name in self.filters() for key in ("clean", "process", "required")}

    @cached_property
    def _variables(self) -> dict[str, str]:
        inherited = {} if "GIT_DIR" in self._environment else self.state.hook_variables()
        return inherited | self._environment | self._for_missing_objects

    @cached_property
    def _for_missing_objects(self) -> dict[str, str]:
        """A partial clone downloads the objects that it lacks. They go into a folder of this run, not into `.git`."""
        if self._environment.keys() & {"GIT_DIR", *_OFFLINE} or not self.state.is_partial():
            return {}
        if self.runtime.network.offline:
            return _OFFLINE
        folder = self.runtime.lasting_folder({"info/alternates": os.fsencode(self.state.common / "objects")})
        return {"GIT_OBJECT_DIRECTORY": str(folder)}

    def _run(
        self, *arguments: str, stdin: bytes = b"", no_match: int = 0, settings: Mapping[str, str] | None = None
    ) -> bytes:
        """`no_match` is the exit code by which this command says that it found nothing."""
        # A filter's command may hold a password.
        is_public = not any((settings or {}).values())
        settings = {**(settings or {}), **(_NO_MAINTENANCE if self._for_missing_objects else {})}
        options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
        done = self.runtime.run(
            ["git", *options, *arguments], stdin=stdin, env=self._variables, cwd=self._folder, log_arguments=is_public
        )
        if done.code not in (0, no_match):
            require_recent_git(self.runtime)
            raise FluxdiffError(f"git {arguments[0]} failed: {done.stderr or f'exit status {done.code}'}")
        return done.stdout

"""The git program. Only plumbing commands that read are used, since even `git diff` would rewrite the index."""

import io
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.concurrency import Once
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.problems import nearest
from kubectl_fluxdiff.regexes import regex

_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
_BRANCH = regex(r"(?![0-9a-f]{7,}$|HEAD$)\w[\w./-]*")
_MOST_CONFLICTS = 127


def checkout_root(folder: Path) -> Path | None:
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)


class Git:
    def __init__(self, runtime: Runtime, folder: Path, environment: Mapping[str, str] | None = None) -> None:
        self.runtime = runtime
        self._folder = folder
        self._edits: Once[set[str]] = Once()
        self._environment = {**_ENVIRONMENT, **(environment or {})}

    def offline(self) -> "Git":
        """The same repository, where a partial clone does not download the objects that it lacks."""
        return Git(self.runtime, self._folder, {**self._environment, "GIT_ALLOW_PROTOCOL": "none"})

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
        """The last commit that HEAD has in common with `commit`."""
        found = self._lines("merge-base", commit, "HEAD", no_match=1)
        return found[0] if found else None

    def commits_between(self, older: str, newer: str) -> int:
        return int(self._lines("rev-list", "--count", f"{older}..{newer}", "--")[0])

    def last_pushed(self) -> str:
        """The newest commit of HEAD's history that a remote branch has, or else HEAD."""
        lines = self._lines("rev-list", "--boundary", "HEAD", "--not", "--remotes", "--")
        return next((line[1:] for line in lines if line.startswith("-")), "HEAD")

    def parents_of_head(self) -> list[str]:
        """As the commit records them, which a shallow clone still knows."""
        header = self._run("cat-file", "commit", "HEAD").partition(b"\n\n")[0]
        return [id.decode() for id in re.findall(rb"(?m)^parent (\w+)$", header)]

    def changes(self, older: str, newer: str) -> dict[str, tuple[str, str]]:
        """The mode at `older` and at `newer` of each path that differs. A path that is absent has the mode 000000."""
        fields = self._records("diff-tree", "-r", "-z", "--no-renames", "--relative", older, newer, "--")
        return {path: (head[1:7], head[8:14]) for head, path in zip(fields[::2], fields[1::2], strict=True)}

    def renames(self, older: str, newer: str | None = None) -> dict[str, str]:
        """Map each renamed file's old path to its new one. With no `newer`, compare with the working tree."""
        command, sides = ("diff-tree", [older, newer]) if newer else ("diff-index", [older])
        fields = self._records(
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
        output = self._run(
            "grep",
            "-lzF",
            "--untracked",
            "--no-color",
            "--no-recurse-submodules",
            *patterns,
            "--",
            "*.yaml",
            "*.yml",
            no_match=1,
        )
        return os.fsdecode(output).split("\0")[:-1]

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
        return found[0] if found else None

    def revisions(self) -> list[str]:
        """The names of branches and tags."""
        return self._lines("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes", "refs/tags")

    def merge_base(self, reference: str) -> str:
        """Return the commit at which HEAD left the --base `reference`, or raise with advice on how to fetch it."""
        if not reference:
            raise FluxdiffError("--base needs a revision, such as origin/main")
        commit = self.commit(reference)
        if commit and (found := self.fork_point(commit)):
            return found
        shallow = self._lines("rev-parse", "--is-shallow-repository") == ["true"]
        branch = reference.removeprefix("origin/")
        is_branch = _BRANCH.fullmatch(branch) is not None
        fetch = "git fetch --unshallow" if shallow else "git fetch"
        if is_branch:
            fetch += f" origin {branch}:refs/remotes/origin/{branch}"
        if commit is None:
            if is_branch and self.commit(f"origin/{branch}"):
                raise FluxdiffError(f"git knows no revision {reference!r}; try --base origin/{branch}")
            guess = nearest(reference, self.revisions())
            lead = f"{guess} If not," if guess else ";"
            then = f" and use --base origin/{branch}" if is_branch else ""
            raise FluxdiffError(f"git knows no revision {reference!r}{lead} run `{fetch}`{then}")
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
        command = ("diff-index", "--name-only", "--relative", "--ignore-submodules", "-z", commit, "--")
        return self._edits.get(command, lambda: set(self._records(*command)))

    def edited_since(self, commit: str) -> set[str]:
        """Return the paths that differ from `commit`, with new files. One that was only touched may be among them."""

        def find() -> set[str]:
            return self.possibly_changed(commit) | set(
                self._records("ls-files", "-z", "--others", "--exclude-standard")
            )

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

    def _run(self, *arguments: str, stdin: bytes = b"", no_match: int = 0) -> bytes:
        """`no_match` is the exit code by which this command says that it found nothing."""
        done = self.runtime.run(["git", *arguments], stdin=stdin, env=self._environment, cwd=self._folder)
        if done.code not in (0, no_match):
            raise FluxdiffError(f"git {arguments[0]} failed: {done.stderr or f'exit status {done.code}'}")
        return done.stdout

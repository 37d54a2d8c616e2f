"""The git program. Only plumbing that reads: even `git diff` would rewrite the index."""

import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.problems import nearest

_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
_BRANCH = re.compile(r"(?![0-9a-f]{7,}$|HEAD$)\w[\w./-]*")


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

    def revisions(self) -> list[str]:
        """The names of branches and tags."""
        return self._lines("for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes", "refs/tags")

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
            then = f" and use --base origin/{branch}" * is_branch + nearest(reference, self.revisions())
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

    def edited_since(self, commit: str) -> set[str]:
        """With the new files. A file that was only touched may be among them."""
        return self.possibly_changed(commit) | set(self._records("ls-files", "-z", "--others", "--exclude-standard"))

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

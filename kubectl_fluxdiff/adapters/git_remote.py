"""Another git repository, reached with the user's own git and so with the user's own credentials."""

import re
from pathlib import Path

from kubectl_fluxdiff.adapters.git import Git, require_recent_git
from kubectl_fluxdiff.adapters.network import OfflineError, origin_of
from kubectl_fluxdiff.adapters.runtime import Finished, Runtime
from kubectl_fluxdiff.support.errors import FluxdiffError, UnavailableError

EMPTY_REPOSITORY = {
    "HEAD": b"ref: refs/heads/main\n",
    "config": b"[core]\nbare = true\n",
    "objects/.keep": b"",
    "refs/.keep": b"",
}

# No user or host begins with a dash, which ssh would take for an option.
_HOST = r"(?:\w[\w.-]*|\[[0-9a-f:.]+\])"
_ADDRESS = re.compile(
    rf"(?:(?:https?://(?:[^/@\s]+@)?|ssh://(?:\w[\w.-]*@)?){_HOST}(?::\d+)?/|\w[\w.-]*@{_HOST}:)(?!-)[^\x00-\x20\x7f]+",
    re.IGNORECASE | re.ASCII,
)
_CLIMBS = re.compile(r"(?:^|[/:])(?:\.|%2e){2}(?:/|$)", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")
_NO_CONNECTION = re.compile(r"(?:Could not resolve (?:host|proxy)|Failed to connect to|ssh: connect to host).*")
_NOT_FOUND = re.compile(r"repository '.*' not found")
# After these words, git quotes what the server sent.
_QUOTES_SERVER = re.compile(r"(remote error|invalid server response|protocol error|unexpected line).*")
# A server that stops sending must not use up the --timeout of the whole run.
_SETTINGS = (
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.unpackLimit=1",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
)


class NoRepositoryError(UnavailableError):
    """The server denies that it has the repository. It may still give it to a source that has a login."""


def bare_repository(runtime: Runtime, folder: Path) -> Git:
    return Git(runtime, folder, _confined_to(folder))


def without_login(text: str) -> str:
    return _LOGIN.sub("", text)


class GitRemote:
    def __init__(self, runtime: Runtime, url: str) -> None:
        if not _ADDRESS.fullmatch(url) or _CLIMBS.search(url):
            raise FluxdiffError("its URL is not an http, https or ssh address that is safe to fetch")
        self._runtime = runtime
        self._url = runtime.network.route(url)
        self._host = f"git {origin_of(self._url)}"
        """Git may have a proxy of its own, so it can reach a host that we cannot."""

    def references(self, *options: str) -> dict[str, str]:
        """The commit of each reference, by its full name. `options` are those of `git ls-remote`."""
        with self._runtime.folder(EMPTY_REPOSITORY) as folder:
            done = self._checked(self._run(folder, "ls-remote", *options, "--", self._url))
        rows = [line.partition("\t") for line in done.stdout.decode(errors="replace").splitlines()]
        # An annotated tag is listed again, with ^{} and its commit, after its own line.
        return {name.removesuffix("^{}"): id for id, _, name in rows if re.fullmatch("[0-9a-f]{40}", id)}

    def fetch(self, commit: str, folder: Path, reference: str = "") -> None:
        """Put `commit` into the bare repository `folder`. Git checks each object against its id as it arrives."""
        fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
        repository = bare_repository(self._runtime, folder)
        # Some servers give out a commit only by the name of a reference, and some only with its history.
        everything = ["+refs/heads/*:refs/fetched/heads/*", "+refs/tags/*:refs/fetched/tags/*"]
        attempts = [("--depth=1", [wanted]) for wanted in (commit, reference) if wanted]
        for depth, wanted in [*attempts, ("--update-shallow", everything)]:
            (folder / "shallow").unlink(missing_ok=True)
            done = self._run(folder, *fetch, depth, "--", self._url, *wanted)
            if done.code == 0 and repository.commit(commit) == commit:
                return
            if done.code and _NO_CONNECTION.search(done.stderr):
                break
            if done.code and not reference and wanted == [commit]:
                self.references("--heads")  # This raises if the server cannot be reached at all.
        self._checked(done)
        raise FluxdiffError(f"{without_login(self._url)} has no commit {commit}")

    def _run(self, folder: Path, *arguments: str) -> Finished:
        if self._runtime.network.offline:
            raise OfflineError(without_login(self._url))
        if cause := self._runtime.unreachable.get(self._host):
            raise UnavailableError(f"git cannot read {without_login(self._url)}: {cause}")
        # The URL is never a local one, so only the user's own `insteadOf` can lead to `file`.
        environment = {**_confined_to(folder), "GIT_ALLOW_PROTOCOL": "https:http:ssh:file", "GIT_TERMINAL_PROMPT": "0"}
        command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
        return self._runtime.run(command, env=environment, cwd=folder, log_arguments=not _LOGIN.search(self._url))

    def _checked(self, done: Finished) -> Finished:
        if done.code:
            require_recent_git(self._runtime)
            # A server's own lines may quote the credentials that it was sent.
            said = [line for line in done.stderr.splitlines() if line and not line.startswith(("remote:", "warning:"))]
            cause = without_login(said[0].removeprefix("fatal: ")) if said else f"exit status {done.code}"
            cause = _QUOTES_SERVER.sub(r"\1", cause)
            if unconnected := _NO_CONNECTION.search(cause):
                cause = self._runtime.unreachable.setdefault(self._host, unconnected[0])
            error = NoRepositoryError if _NOT_FOUND.search(cause) else UnavailableError
            raise error(f"git cannot read {without_login(self._url)}: {cause}")
        return done


def _confined_to(folder: Path) -> dict[str, str]:
    """Name the repository, so that git does not search for one and `safe.bareRepository` does not refuse it."""
    return {"GIT_DIR": str(folder)}

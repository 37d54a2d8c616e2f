"""Asking git's history who last changed a line."""

from datetime import UTC, datetime
from pathlib import Path

from kubectl_fluxdiff.adapters.git import Git
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record


@record
class Blame:
    commit: str
    author: str
    time: str
    subject: str
    may_be_older: bool
    """The history of a shallow clone ends at this commit, so git attributes every older line to it too."""


def blame(runtime: Runtime, file: Path, line: int, revision: str | None = None) -> Blame | None:
    """Return the commit that last changed a line of the working tree or of `revision`. None if it is not committed."""
    # The disk may lack the folder that the revision has.
    folder = next(folder for folder in file.parents if folder.is_dir())
    # In a partial clone, git would otherwise download the file's whole history.
    git = Git(runtime, folder, {"LC_ALL": "C"}, revision).offline()
    try:
        output = git.blame(file.relative_to(folder).as_posix(), line)
    except FluxdiffError as error:
        if "no such path" in error.message and not revision:
            return None
        raise
    if not (commit := output.partition(" ")[0]).strip("0"):
        return None
    headers = {name: value for name, _, value in (row.partition(" ") for row in output.split("\n")[1:])}
    time = datetime.fromtimestamp(int(headers["author-time"]), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    is_cut_off = "boundary" in headers and git.is_shallow()
    return Blame(commit, headers["author"], time, headers["summary"], is_cut_off)

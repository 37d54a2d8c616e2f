"""`git blame`, for one line of the working tree."""

from datetime import UTC, datetime
from pathlib import Path

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.records import record

# In a partial clone, git would otherwise download the file's history into .git.
_ENVIRONMENT = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}


@record
class Blame:
    commit: str
    author: str
    time: str
    subject: str
    may_be_older: bool
    """The history of a shallow clone ends at this commit, so git attributes every older line to it too."""


def blame(runtime: Runtime, file: Path, line: int) -> Blame | None:
    """Return the commit that last changed a line, or None if the line is not committed."""

    def git(*arguments: str) -> str | None:
        done = runtime.run(["git", *arguments], env=_ENVIRONMENT, cwd=file.parent)
        if done.code and "no such path" not in done.stderr:
            raise FluxdiffError(f"git {arguments[0]} failed: {done.stderr or f'exit status {done.code}'}")
        return None if done.code else done.stdout.decode(errors="replace")

    output = git("blame", "--porcelain", "--no-textconv", f"-L{line},{line}", "--", file.name)
    if output is None or not (commit := output.partition(" ")[0]).strip("0"):
        return None
    headers = {name: value for name, _, value in (row.partition(" ") for row in output.split("\n")[1:])}
    time = datetime.fromtimestamp(int(headers["author-time"]), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    is_cut_off = "boundary" in headers and git("rev-parse", "--is-shallow-repository") == "true\n"
    return Blame(commit, headers["author"], time, headers["summary"], is_cut_off)

"""From --revision, --base and --since to commits. Where git would guess, or has no answer, that is an error."""

import re
from datetime import datetime

from kubectl_fluxdiff.adapters.git import Git, require_recent_git
from kubectl_fluxdiff.model.problems import did_you_mean
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record

_BRANCH = re.compile(r"(?![0-9a-f]{7,}$|HEAD$)\w[\w./-]*")
_RANGE = re.compile(r"(.*?)(\.\.\.?)(.*)")


@record
class Revisions:
    """The two sides of a run, as the user names them."""

    base: str | None = None
    revision: str | None = None
    """What stands in place of the working tree."""
    since: datetime | None = None
    is_direct: bool = False
    """The old side is `base` itself, as in `A..B`, and not the merge-base with it."""
    has_untracked: bool = True
    """The working tree includes the files that were never added."""

    @classmethod
    def of(cls, base: str | None, revision: str | None, since: datetime | None = None) -> "Revisions":
        """Read a range in `base` as `git diff` does."""
        if base is not None and since:
            raise FluxdiffError("--base and --since each say what to compare with; pass only one")
        if "" in (base, revision):
            raise FluxdiffError(f"{'--base' if base == '' else '--revision'} needs a revision, such as origin/main")
        if revision and _RANGE.fullmatch(revision):
            raise FluxdiffError("--revision takes one commit; give a range to `diff --base`")
        if not (sides := _RANGE.fullmatch(base or "")):
            return cls(base, revision, since)
        if revision:
            raise FluxdiffError(f"--base {base} names both sides, so it cannot go with --revision")
        return cls(sides[1] or "HEAD", sides[3] or "HEAD", is_direct=sides[2] == "..")

    @property
    def is_review(self) -> bool:
        return bool(self.base or self.since)

    def as_flags(self) -> list[str]:
        """The flags of a review of these sides."""
        if self.is_direct:
            return ["--base", f"{self.base}..{self.revision}"]
        old = ["--since", self.since.isoformat()] if self.since else ["--base", self.base or "origin/main"]
        return [*old, "--revision", self.revision] if self.revision else old

    def base_commit(self, git: Git) -> str:
        """The commit that a review compares with. `git` has the new side as its head."""
        if self.since:
            return _commit_at(git, self.since)
        assert self.base is not None
        commit = commit_named(git, self.base, "--base ")
        if found := commit if self.is_direct else git.fork_point(commit):
            return found
        advice = f": this clone is shallow; run `{_fetch_command(git, self.base)}`" if git.is_shallow() else ""
        raise FluxdiffError(f"{self.revision or 'HEAD'} and {self.base} have no commit in common{advice}")


def commit_named(git: Git, name: str, flag: str = "") -> str:
    """Return the commit that `name` stands for, or raise with advice on how to fetch it."""
    if git.is_beyond_reflog(name):
        raise FluxdiffError(f"this clone's reflog does not reach back to {name}; name a commit, or use `diff --since`")
    if commit := git.commit(name):
        return commit
    require_recent_git(git.runtime)
    branch = _branch_in(name)
    if branch and git.commit(f"origin/{branch}"):
        raise FluxdiffError(f"git knows no revision {name!r}; try {flag}origin/{branch}")
    guess = did_you_mean(name, git.revisions())
    lead = f"{guess} If not," if guess else ";"
    then = f" and use {flag}origin/{branch}" if branch else ""
    raise FluxdiffError(f"git knows no revision {name!r}{lead} run `{_fetch_command(git, name)}`{then}")


def _commit_at(git: Git, time: datetime) -> str:
    if commit := git.commit(git.head) and git.first_parent_at(time):
        return commit
    why = "this clone is shallow; run `git fetch --unshallow`" if git.is_shallow() else "the history begins later"
    raise FluxdiffError(f"--since finds no commit as old as {time.isoformat(' ', 'seconds')}: {why}")


def _branch_in(name: str) -> str | None:
    branch = name.removeprefix("origin/")
    return branch if _BRANCH.fullmatch(branch) else None


def _fetch_command(git: Git, name: str) -> str:
    fetch = "git fetch --unshallow" if git.is_shallow() else "git fetch"
    return f"{fetch} origin {branch}:refs/remotes/origin/{branch}" if (branch := _branch_in(name)) else fetch

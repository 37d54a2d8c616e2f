"""`git log -S`: the commit that brought a text into a repository."""

from pathlib import Path

from kubectl_fluxdiff.adapters.runtime import Runtime

# In a partial clone, git would otherwise download the file's history into .git.
_OFFLINE = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}


def first_commit_with(runtime: Runtime, root: Path, commit: str, path: str, text: str) -> str | None:
    """The oldest commit up to `commit` in which `path` holds `text`. None if git cannot tell."""
    options = ["--format=%H", "--no-textconv", "--no-show-signature", "--no-follow", f"-S{text}"]
    done = runtime.run(["git", "--literal-pathspecs", "log", *options, commit, "--", path], env=_OFFLINE, cwd=root)
    return None if done.code else next(reversed(done.stdout.decode().split()), None)

"""Review a pull request in a CI job, and keep one comment on it up to date.

Run it in the checkout as `python -I review.py FORGE`, with the Python that has the plugin. The job's own variables say
which request it is, and docs/ci.md lists ours. It is one file, since -I imports nothing from beside it.
"""

import contextlib
import itertools
import json
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

FORGES = ("github", "gitlab", "forgejo", "gitea")

MARKER = "<!-- kubectl-fluxdiff -->"
FAILED = f"{MARKER}\n## Flux diff\n\n**The diff failed, so nothing was compared.** The job's log says why.\n"
PAGE_SIZE = 100
TIMEOUT_SECONDS = 60
PAUSES = (1, 3, 9)
LONGEST_PAUSE = 120


class JobError(Exception):
    """The job is set up wrongly; the message says what to do."""


@dataclass(frozen=True)
class PullRequest:
    base: str
    """The target branch. A commit would not tell the diff which of the followed branches the request goes into."""
    head: str
    api: str
    comments: str
    """The address of its comments."""
    edit_method: str
    edit_address: str
    """The address of one comment, without the id."""
    is_read_only: bool = False
    """The forge gives this job a token that may not write, whatever the workflow asks for."""
    base_commit: str = ""
    """The commit that `base` must be given, if the clone has no branch that can stand for the target."""
    report_url: str = ""
    """Where the job's HTML report will be."""


def github_request() -> PullRequest:
    """Forgejo and Gitea give a job the same variables as GitHub does, and have the same API for comments."""
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    if not (request := event.get("pull_request")):
        raise JobError("this job has no pull request; run it on the pull_request event")
    api, repository = os.environ["GITHUB_API_URL"], os.environ["GITHUB_REPOSITORY"]
    issues = f"{api}/repos/{repository}/issues"
    # A fork that was deleted has no repository.
    is_fork = (request["head"]["repo"] or {}).get("full_name") != repository
    return PullRequest(
        base=f"origin/{request['base']['ref']}",
        head=request["head"]["sha"],
        api=api,
        comments=f"{issues}/{request['number']}/comments",
        edit_method="PATCH",
        edit_address=f"{issues}/comments",
        is_read_only=is_fork or os.environ.get("GITHUB_ACTOR") == "dependabot[bot]",
        report_url=run_url(),
    )


def run_url() -> str:
    """An artifact has no address until it is uploaded, so the comment links to the page that lists it."""
    # The pages of Forgejo and Gitea go by the number of a run, and GitHub's by its id.
    run = "GITHUB_RUN_NUMBER" if os.environ["GITHUB_API_URL"].endswith("/api/v1") else "GITHUB_RUN_ID"
    server, repository, number = (os.environ.get(name) for name in ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", run))
    return f"{server}/{repository}/actions/runs/{number}#artifacts" if server and number else ""


def gitlab_request() -> PullRequest:
    if not (number := os.environ.get("CI_MERGE_REQUEST_IID")):
        raise JobError("this job has no merge request; run it in a merge request pipeline")
    api, project = os.environ["CI_API_V4_URL"], os.environ["CI_MERGE_REQUEST_PROJECT_ID"]
    notes = f"{api}/projects/{project}/merge_requests/{number}/notes"
    # The first is set only where the checkout is already merged with the target branch.
    commit = os.environ.get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA") or os.environ["CI_MERGE_REQUEST_DIFF_BASE_SHA"]
    branch = os.environ["CI_MERGE_REQUEST_TARGET_BRANCH_NAME"]
    job = os.environ.get("CI_JOB_URL")
    # In a fork's pipeline `origin` is the fork, whose branch of that name may even be the request itself.
    is_fork = os.environ.get("CI_PROJECT_ID", project) != project
    is_cloned = not is_fork and git("merge-base", "--is-ancestor", commit, f"refs/remotes/origin/{branch}")
    return PullRequest(
        base=f"{'origin' if is_cloned else 'merge-target'}/{branch}",
        head=os.environ["CI_COMMIT_SHA"],
        api=api,
        comments=notes,
        edit_method="PUT",
        edit_address=notes,
        base_commit="" if is_cloned else commit,
        report_url=f"{job}/artifacts/file/{Path(os.environ.get('FLUXDIFF_HTML', '')).name}" if job else "",
    )


def git(*arguments: str) -> bool:
    return subprocess.run(["git", *arguments], capture_output=True).returncode == 0


class Comments:
    def __init__(self, request: PullRequest, token: str) -> None:
        self._request = request
        self._token = token

    def publish(self, body: str) -> None:
        """Each attempt looks for the comment anew, since a request that was answered with 502 may have posted it."""
        for pause in PAUSES:
            try:
                return self._replace(body)
            except HTTPError as error:
                asked = error.headers.get("Retry-After", "")
                wait = int(asked) if asked.isdecimal() else pause
                if not is_passing(error) or wait > LONGEST_PAUSE:
                    raise
                time.sleep(wait)
        return self._replace(body)

    def _replace(self, body: str) -> None:
        """Anyone can write the marker, so only a comment by the token's own user is updated."""
        author = self._author()
        for comment in self._all():
            if _name(comment.get("user") or comment.get("author")) == author and comment["body"].startswith(MARKER):
                self._call(self._request.edit_method, f"{self._request.edit_address}/{comment['id']}", body)
                return
        self._call("POST", self._request.comments, body)

    def _author(self) -> str | None:
        try:
            return _name(self._call("GET", f"{self._request.api}/user"))
        except HTTPError as error:
            # GitHub does not tell the token of a workflow or of an app who it is.
            if is_forbidden(error) and (author := os.environ.get("FLUXDIFF_COMMENT_AUTHOR")):
                return author
            raise

    def _all(self) -> Iterator[Any]:
        seen: set[int] = set()
        for page in itertools.count(1):
            found = self._call("GET", f"{self._request.comments}?per_page={PAGE_SIZE}&page={page}")
            # GitLab may leave hidden notes out of a page, and Gitea gives all comments on every page.
            if not (new := [comment for comment in found if comment["id"] not in seen]):
                return
            seen.update(comment["id"] for comment in new)
            yield from new

    def _call(self, method: str, url: str, body: str | None = None) -> Any:
        data = None if body is None else json.dumps({"body": body}).encode()
        request = Request(url, data, {"Content-Type": "application/json"}, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            return json.load(response)


def is_passing(error: HTTPError) -> bool:
    """GitHub's secondary rate limit answers 403, and only `Retry-After` tells that from a lack of rights."""
    return error.code in (408, 429) or error.code >= 500 or (error.code == 403 and "Retry-After" in error.headers)


def is_forbidden(error: HTTPError) -> bool:
    return error.code == 403 and not is_passing(error)


def _name(user: dict[str, str] | None) -> str | None:
    return (user.get("login") or user.get("username")) if user else None


def diff_flags() -> list[str]:
    helm = os.environ.get("FLUXDIFF_HELM") or "true"
    try:
        more = shlex.split(os.environ.get("FLUXDIFF_ARGS", ""))
    except ValueError as error:
        raise JobError(f"the extra arguments cannot be read: {error}") from None
    return [f"--helm={helm}", f"--fail-on={os.environ.get('FLUXDIFF_FAIL_ON') or 'none'}", *more]


def require_head(request: PullRequest) -> None:
    """A checkout of the base branch, which pull_request_target gives by default, would show no changes."""
    if not git("merge-base", "--is-ancestor", request.head, "HEAD"):
        raise JobError(f"the checkout lacks the commit {request.head}; check out the pull request with its history")


@contextlib.contextmanager
def target_branch(request: PullRequest) -> Iterator[None]:
    """Give the clone the target branch for the length of the diff, if it lacks it."""
    reference, commit = f"refs/remotes/{request.base}", request.base_commit
    if commit and not git("update-ref", reference, commit):
        raise JobError(f"the checkout lacks the target's commit {commit}; set GIT_DEPTH to 0")
    try:
        yield
    finally:
        if commit:
            git("update-ref", "-d", reference)


def run_diff(request: PullRequest, output: str) -> tuple[int, str]:
    """The exit code and the comment."""
    require_head(request)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder, target_branch(request):
        file = Path(folder, "comment.md")
        command = [sys.executable, "-I", "-m", "kubectl_fluxdiff", "diff", f"--base={request.base}", *diff_flags()]
        command += [f"--output={output}", f"--markdown-file={file}"]
        if page := os.environ.get("FLUXDIFF_HTML"):
            command += [f"--html-file={page}", f"--report-url={request.report_url}"]
        done = subprocess.run(command, env=os.environ | {"PATH": path}, stderr=subprocess.PIPE)
        log(done.stderr.decode(errors="replace"), on_github=output == "github")
        if not file.exists():
            return 2, FAILED
        return done.returncode if done.returncode in (0, 1) else 2, file.read_text(encoding="utf-8")


def log(text: str, *, on_github: bool) -> None:
    """An error may quote the pull request, and GitHub takes a line of the log that begins with `::` for a command."""
    if text and on_github:
        resume = secrets.token_hex(16)
        text = f"::stop-commands::{resume}\n{text.rstrip()}\n::{resume}::\n"
    print(text, end="", flush=True)


def comment(request: PullRequest, token: str, body: str) -> None:
    if not token:
        print("No comment was posted, since this job has no token.")
        return
    try:
        Comments(request, token).publish(body)
    except HTTPError as error:
        if not (is_forbidden(error) and request.is_read_only):
            advice = "run the job again later" if is_passing(error) else "check the token's rights"
            raise JobError(f"cannot comment: HTTP {error.code} from {error.url}; {advice}") from None
        print("No comment was posted, since this job's token may only read. The job's summary has the diff.")
    except (OSError, ValueError, HTTPException) as error:
        # The text of the other errors may quote the token or the answer.
        reason = error if isinstance(error, OSError) else "the token or the answer is malformed"
        raise JobError(f"cannot comment through {request.api}: {reason}") from None


def review(forge: str) -> int:
    # Taken out of the environment, so that no program which reads the pull request inherits it.
    token = os.environ.pop("FLUXDIFF_TOKEN", "").strip()
    request = gitlab_request() if forge == "gitlab" else github_request()
    try:
        code, body = run_diff(request, "github" if forge == "github" else "text")
    except JobError as error:
        # The comment is still replaced, since an earlier verdict no longer holds.
        print(f"error: {error}", file=sys.stderr)
        code, body = 2, FAILED
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(body)
    comment(request, token, body)
    return code


def main() -> int:
    try:
        if len(sys.argv) != 2 or sys.argv[1] not in FORGES:
            raise JobError(f"name the forge: {', '.join(FORGES)}")
        return review(sys.argv[1])
    except JobError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())

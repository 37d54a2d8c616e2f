"""action.yml and the GitLab job of docs/ci.md, against a forge on loopback. Their installation steps are not run."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from kubectl_fluxdiff.printers.markdown import MARKER
from scripts import demo, tools
from scripts.ci import review
from scripts.testbed.manifests import config_map, flux_kustomization, git_repository, manifest
from tests.support.forge import TOKEN, Forge
from tests.support.repo import Repo

PROJECT = Path(__file__).parents[2]
ACTION = yaml.safe_load((PROJECT / "action.yml").read_text())
BLOCKS = re.findall(r"```yaml\n(.*?)```", (PROJECT / "docs/ci.md").read_text(), re.DOTALL)
(WORKFLOW,) = (block for block in BLOCKS if "runs-on" in block)
(GITLAB_JOB,) = (yaml.safe_load(block)["fluxdiff"] for block in BLOCKS if "merge_request_event" in block)
both_forges = pytest.mark.parametrize("forge", ["github", "gitlab"], indirect=True)


@pytest.fixture
def forge(request):
    with Forge(getattr(request, "param", "github")) as running:
        yield running


@pytest.fixture
def fleet(tmp_path):
    """The example fleet, with a change that deletes a Namespace."""
    repo = Repo(tmp_path / "repo", url="https://git.example.test/platform/fleet")
    shutil.copytree(demo.FLEET, repo.root, dirs_exist_ok=True)
    repo.commit()
    repo.git("update-ref", "refs/remotes/origin/main", "HEAD")
    repo.git("apply", "changes.patch")
    return repo


def job(repo, forge, *, base="main", origin="team/fleet", head=None, variables=None, **inputs):
    """Commit, and run the review step of the action or of the GitLab job."""
    repo.commit()
    head = head or repo.git("rev-parse", "HEAD")
    if forge.kind == "github":
        request = {"number": 7, "base": {"ref": base}, "head": {"sha": head, "repo": {"full_name": origin}}}
        (event := repo.folder / "event.json").write_text(json.dumps({"pull_request": request}))
        inputs = {name: spec["default"] for name, spec in ACTION["inputs"].items()} | {"token": TOKEN} | inputs
        values = {f"${{{{ inputs.{name.replace('_', '-')} }}}}": value for name, value in inputs.items()}
        values["${{ steps.programs.outputs.environment-path }}"] = sys.prefix
        values["${{ steps.folder.outputs.path }}/fluxdiff.html"] = repo.folder / "fluxdiff.html"
        step = next(step for step in ACTION["runs"]["steps"] if step.get("id") == "review")
        script, env = step["run"], {name: values[expression] for name, expression in step["env"].items()}
        env |= {"GITHUB_EVENT_PATH": event, "GITHUB_API_URL": forge.url, "GITHUB_REPOSITORY": "team/fleet"}
        env |= {"GITHUB_ACTION_PATH": PROJECT, "GITHUB_STEP_SUMMARY": repo.folder / "summary.md"}
        env |= {"GITHUB_SERVER_URL": "https://forge.example.test", "GITHUB_RUN_ID": "12"}
    else:
        script = GITLAB_JOB["script"][-1].replace("/opt/fluxdiff", str(PROJECT)).replace("/opt/programs", sys.prefix)
        env = GITLAB_JOB["variables"] | {"FLUXDIFF_TOKEN": inputs.get("token", TOKEN), "CI_API_V4_URL": forge.url}
        env |= {"CI_MERGE_REQUEST_PROJECT_ID": "3", "CI_MERGE_REQUEST_IID": "7", "CI_COMMIT_SHA": head}
        env |= {"FLUXDIFF_HTML": repo.folder / "fluxdiff.html", "CI_JOB_URL": "https://forge.example.test/jobs/12"}
        env |= {"CI_MERGE_REQUEST_DIFF_BASE_SHA": repo.git("rev-parse", "HEAD~1")}
        env |= {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": base, "CI_PROJECT_ID": "3", **(variables or {})}
    repo.program = ["bash", "-eo", "pipefail", "-c", script]
    result = repo.run(env=env)
    assert TOKEN not in result.output
    return result


def publish(forge, monkeypatch, text):
    monkeypatch.setenv("FLUXDIFF_COMMENT_AUTHOR", ACTION["inputs"]["comment-author"]["default"])
    issues = f"{forge.url}/repos/team/fleet/issues"
    notes = f"{forge.url}/projects/3/merge_requests/7/notes"
    places = (
        (f"{issues}/7/comments", "PATCH", f"{issues}/comments") if forge.kind == "github" else (notes, "PUT", notes)
    )
    review.comment(review.PullRequest("", "", forge.url, *places), TOKEN, text)


@both_forges
def test_a_job_replaces_its_earlier_comment_and_fails_on_a_chosen_risk(fleet, forge):
    forge.comments = [(forge.login, f"{MARKER}\nNo changes.")]
    result = job(fleet, forge, fail_on="data-loss")
    ((_, text),) = forge.comments
    assert result.code == 1
    assert text.startswith(MARKER) and "**data-loss** `Namespace/preview-search`" in text and "maxmemory: 256mb" in text


@both_forges
def test_the_first_comment_is_posted_and_one_by_someone_else_is_left_alone(forge, monkeypatch):
    others = [("ada", f"{MARKER}\nNo changes."), (forge.login, f"Another job quotes {MARKER}")]
    forge.comments = list(others)
    publish(forge, monkeypatch, f"{MARKER}\nnew")
    assert forge.comments == [*others, (forge.login, f"{MARKER}\nnew")]


@both_forges
def test_the_earlier_comment_is_found_on_a_later_page(forge, monkeypatch):
    talk = [("ada", "words")] * 230
    forge.comments = [*talk, (forge.login, f"{MARKER}\nold"), *talk]
    publish(forge, monkeypatch, f"{MARKER}\nnew")
    assert forge.comments == [*talk, (forge.login, f"{MARKER}\nnew"), *talk]


def test_a_personal_token_finds_its_own_comment(forge, monkeypatch):
    forge.login, forge.comments = "ada", [("ada", f"{MARKER}\nold")]
    publish(forge, monkeypatch, f"{MARKER}\nnew")
    assert forge.comments == [("ada", f"{MARKER}\nnew")]


def test_a_token_that_should_write_and_cannot_is_an_error(forge, monkeypatch):
    forge.read_only = True
    with pytest.raises(review.JobError, match="HTTP 403"):
        publish(forge, monkeypatch, MARKER)


@pytest.mark.parametrize(
    ("forge", "clone"),
    [("github", "whole"), ("gitlab", "whole"), ("gitlab", "without the target"), ("gitlab", "of a fork")],
    indirect=["forge"],
)
def test_a_request_into_a_second_followed_branch_fails_for_the_claim_that_it_deletes(repo, forge, clone):
    namespace = "flux-system"
    repo.write(
        "clusters/one/flux.yaml",
        git_repository("flux-system", namespace, repo.url, ref={"branch": "main"}),
        git_repository("production", namespace, repo.url, ref={"branch": "production"}),
        flux_kustomization("flux-system", namespace, "flux-system", path="./clusters/one"),
        flux_kustomization("apps", namespace, "production"),
    )
    repo.write("apps/settings.yaml", config_map("settings", "shop"))
    repo.write("apps/claim.yaml", manifest("v1", "PersistentVolumeClaim", "data", "shop", spec={}))
    repo.commit()
    for branch in ("main",) if clone == "without the target" else ("main", "production"):
        repo.git("update-ref", f"refs/remotes/origin/{branch}", "HEAD")
    repo.remove("apps/claim.yaml")
    variables = {"CI_MERGE_REQUEST_DIFF_BASE_SHA": repo.git("rev-parse", "HEAD")}
    if clone == "of a fork":
        variables["CI_PROJECT_ID"] = "4"
        repo.commit()
        repo.git("update-ref", "refs/remotes/origin/production", "HEAD")

    result = job(repo, forge, base="production", fail_on="data-loss", variables=variables)

    assert (result.code, "**data-loss** `PersistentVolumeClaim/shop/data`" in forge.comments[0][1]) == (1, True), result
    assert "merge-target" not in repo.git("for-each-ref")


def test_risks_are_annotated_before_the_warnings_that_would_crowd_them_out(fleet, forge):
    elsewhere = git_repository("elsewhere", "flux-system", "https://git.example.test/other/fleet")
    fleet.write("clusters/demo/more.yaml", elsewhere, flux_kustomization("more", "flux-system", "elsewhere"))
    warnings = [line for line in job(fleet, forge).stdout.splitlines() if line.startswith("::warning")]
    is_risk = ["title=Risk" in line for line in warnings]
    assert is_risk[0] and not is_risk[-1] and is_risk == sorted(is_risk, reverse=True), warnings


@both_forges
@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    ("fault", "pause"),
    [((408, {}), 1), ((502, {}), 1), ((429, {"Retry-After": 7}), 7), ((403, {"Retry-After": 60}), 60)],
)
def test_a_forge_that_fails_once_is_asked_again_and_gets_one_comment(forge, monkeypatch, method, fault, pause):
    monkeypatch.setattr(review, "time", SimpleNamespace(sleep=(pauses := []).append))
    forge.login, forge.faults = "ada", {method: [fault]}
    publish(forge, monkeypatch, MARKER)
    assert (forge.comments, pauses) == ([("ada", MARKER)], [pause])


@pytest.mark.parametrize("faults", [[(503, {"Retry-After": 0})] * 4, [(429, {"Retry-After": 3600})]])
def test_a_forge_that_stays_down_is_an_error_without_its_words(forge, monkeypatch, faults):
    forge.faults = {"GET": list(faults)}
    with pytest.raises(review.JobError, match="again later") as raised:
        publish(forge, monkeypatch, MARKER)
    assert TOKEN not in str(raised.value)


def test_a_fork_gets_the_summary_and_passes(fleet, forge):
    forge.read_only = True
    result = job(fleet, forge, origin="ada/fleet")
    assert (result.code, forge.comments) == (0, [])
    assert "Namespace/preview-search" in (fleet.folder / "summary.md").read_text()


@pytest.mark.parametrize("forge", ["gitlab"], indirect=True)
def test_with_no_token_the_log_has_the_diff(fleet, forge):
    result = job(fleet, forge, token="")
    assert (result.code, forge.comments) == (1, [])
    assert "namespace/preview-search deleted" in result.stdout


def test_an_error_is_an_annotation_and_is_in_the_comment(fleet, forge):
    fleet.edit("clusters/demo/shop.yaml", "name: infrastructure", "name: infrastucture")
    result = job(fleet, forge)
    assert result.code == 2
    assert "::error file=clusters/demo/shop.yaml,line=14::" in result.stdout
    assert "infrastucture" in forge.comments[0][1]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"base": "absent"}, "origin/absent"), ({"head": "1" * 40}, "lacks the commit"), ({"args": "'"}, "arguments")],
)
def test_a_diff_that_fails_withdraws_the_earlier_verdict(fleet, forge, fault, cause):
    forge.comments = [(forge.login, f"{MARKER}\nNo changes.")]
    result = job(fleet, forge, **fault)
    assert (result.code, forge.comments) == (2, [(forge.login, review.FAILED)])
    assert cause in result.output


def test_nothing_of_the_pull_request_is_run_and_no_program_gets_the_token(fleet, forge):
    """`Repo.run` also fails if a file appears in the checkout."""
    branch = "a$(touch${IFS}ran);`touch${IFS}ran`'\"|--decrypt"
    fleet.git("update-ref", f"refs/remotes/origin/{branch}", "HEAD")
    for module in ("kubectl_fluxdiff/__init__", "kubectl_fluxdiff/__main__", "json", "yaml", "sitecustomize"):
        fleet.write(f"{module}.py", "open('ran', 'w')\n")
    fleet.wrap("kustomize", f'env >> {fleet.folder}/environment\nexec "$REAL" "$@"')
    result = job(fleet, forge, base=branch)
    assert (result.code, "Namespace/preview-search" in forge.comments[0][1]) == (0, True)
    assert TOKEN not in (fleet.folder / "environment").read_text()


def test_an_error_in_the_log_cannot_be_a_workflow_command(capsys):
    review.log("error: in\n  ::error::made up\n", on_github=True)
    assert re.fullmatch(r"::stop-commands::(\w{32})\nerror: in\n  ::error::made up\n::\1::\n", capsys.readouterr().out)


def test_actionlint_accepts_the_documented_workflow_with_the_actions_inputs(repo):
    shutil.copy(PROJECT / "action.yml", repo.root)
    text, count = re.subn(r"uses: \S+/kubectl-fluxdiff@\S+", "uses: ./", WORKFLOW)
    repo.write(".github/workflows/review.yaml", text)
    done = subprocess.run(["actionlint"], cwd=repo.root, capture_output=True, text=True)
    assert (count, done.returncode, done.stdout) == (1, 0, "")


def test_a_job_installs_the_programs_that_the_tests_run():
    packages = yaml.safe_load((PROJECT / "scripts/ci/environment.yaml").read_text())["dependencies"]
    assert {package.partition("==")[0] for package in set(packages) - {*tools.CLIENTS, *tools.SERVERS}} == {
        "python",
        "pip",
    }


def test_every_action_that_is_used_is_pinned_to_a_commit():
    texts = [WORKFLOW, *((PROJECT / name).read_text() for name in ("action.yml", ".github/workflows/ci.yaml"))]
    revisions = set(re.findall(r"uses: \S+@(\S+)", "".join(texts))) - {"VERSION"}
    assert revisions and all(re.fullmatch("[0-9a-f]{40}", revision) for revision in revisions)


def test_each_use_of_the_action_installs_into_a_folder_of_its_own(tmp_path):
    first, programs, *_ = ACTION["runs"]["steps"]
    env = {"PATH": os.environ["PATH"], "RUNNER_TEMP": tmp_path, "GITHUB_OUTPUT": tmp_path / "output"}
    for _ in range(2):
        subprocess.run(["bash", "-ec", first["run"]], env=env, check=True)
    folders = set(re.findall("path=(.*)", (tmp_path / "output").read_text()))
    assert len(folders) == 2 and all(map(os.path.isdir, folders))
    for name in ("micromamba-binary-path", "micromamba-root-path"):
        assert programs["with"][name].startswith(f"${{{{ steps.{first['id']}.outputs.path }}}}/")


def test_a_markdown_file_that_cannot_be_written_is_a_clear_error(fleet):
    result = fleet.run("diff", "--base", "main", "--markdown-file", "absent/comment.md")
    assert (result.code, "absent/comment.md: --markdown-file cannot be written" in result.stderr) == (2, True)


def test_a_job_fails_on_a_sops_file_that_the_pull_request_breaks(fleet, forge):
    fleet.encrypt(demo.PULL_SECRET)
    fleet.edit(demo.PULL_SECRET, "iv:", "iv:!")
    result = job(fleet, forge)
    assert (result.code, f"::error file={demo.PULL_SECRET}," in result.stdout) == (2, True)


@both_forges
def test_the_job_keeps_the_whole_report_and_the_comment_links_to_it(fleet, forge):
    job(fleet, forge)
    page = {"github": "team/fleet/actions/runs/12#artifacts", "gitlab": "jobs/12/artifacts/file/fluxdiff.html"}
    assert f"[The whole report](https://forge.example.test/{page[forge.kind]})" in forge.comments[0][1]
    assert "Namespace/preview-search" in (fleet.folder / "fluxdiff.html").read_text()

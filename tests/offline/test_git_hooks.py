"""Run from a real git hook, the product reads the pending commit and sends no other git into the repository."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from scripts.testbed.checkout import Checkout
from scripts.testbed.manifests import config_map, overlay
from tests.support.review import branch_off

# The hook itself compares, because git writes the commit right after it.
HOOK = """\
import json, pathlib, subprocess, sys
sys.path.insert(0, {project!r})
from tests.support.repo import fingerprints
before = fingerprints(pathlib.Path.cwd())
done = subprocess.run({command!r}, cwd={cwd!r}, capture_output=True, text=True)
same = before == fingerprints(pathlib.Path.cwd())
pathlib.Path({log!r}).write_text(json.dumps([same, done.stdout, done.stderr]))
"""


def review_in_hook(repo, *git, hook="pre-commit", cwd=".", flags=()):
    """Run git with a hook that reviews the checkout, and return each object's action by its name."""
    log = repo.folder / "hook.json"
    command = [*repo.program, "diff", "--base=main", "--exhaustive", "--output=json", *flags]
    script = HOOK.format(project=str(Path(__file__).parents[2]), command=command, cwd=cwd, log=str(log))
    repo.write(f".git/hooks/{hook}", f"#!/bin/sh\nexec {shlex.join([sys.executable, '-c', script])}\n").chmod(0o755)
    repo.git("-c", "example.setting=1", *git)
    same, stdout, stderr = json.loads(log.read_text())
    assert same, "the run changed the checkout"
    report = json.loads(stdout or pytest.fail(stderr))
    assert not [problem for problem in report["problems"] if problem["severity"] == "error"]
    objects = (entry for owner in report["kustomizations"] for entry in owner["objects"])
    return {entry["name"]: entry["action"] for entry in objects if entry["action"] != "unchanged"}


@pytest.fixture
def other(repo):
    other = Checkout(repo.folder / "other", "https://git.example.test/other")
    other.write("kustomization.yaml", overlay("all.yaml"))
    other.write("all.yaml", config_map("foreign", "shop"))
    other.commit()
    repo.write("apps/a.yaml", config_map("a", "shop"))
    return other


@pytest.mark.parametrize("worktree", [".", "../linked"])
@pytest.mark.parametrize("arguments", [[], ["--all"], ["apps/a.yaml"]], ids=["plain", "all", "file"])
def test_a_remote_base_is_not_cloned_into_the_repository(repo, other, worktree, arguments):
    repo.write("mid/kustomization.yaml", overlay(f"{other.root.as_uri()}?ref=main"))
    branch_off(repo, repo.kustomization(), repo.kustomization("mid"))
    repo.git("worktree", "add", "--quiet", "../linked")
    repo.edit(f"{worktree}/apps/a.yaml", "blue", "red")
    if not arguments:
        repo.git("-C", worktree, "add", "apps")
    repo.wrap("kustomize", f'env >> {repo.folder}/variables\nexec "$REAL" "$@"')

    assert review_in_hook(repo, "-C", worktree, "commit", "--message=Edit", *arguments) == {"a": "configured"}
    assert repo.git("-C", worktree, "show", "--format=", "--name-only") == "apps/a.yaml"
    given = {line.partition("=")[0] for line in (repo.folder / "variables").read_text().splitlines()}
    assert "PATH" in given and given.isdisjoint(repo.git("rev-parse", "--local-env-vars").split())


@pytest.mark.parametrize("worktree", [".", "../linked"])
def test_a_submodule_and_a_local_source_are_read_with_their_own_index(repo, other, worktree):
    repo.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(other.root), "apps/library")
    repo.source["spec"]["recurseSubmodules"] = True
    elsewhere = {"sourceRef": {"kind": "GitRepository", "name": "other"}, "path": "./", "namePrefix": "local-"}
    branch_off(repo, repo.kustomization(), repo.kustomization("mid", **elsewhere))
    repo.git("worktree", "add", "--quiet", "../linked")
    repo.git("-C", worktree, "-c", "protocol.file.allow=always", "submodule", "--quiet", "update", "--init")
    repo.edit(f"{worktree}/apps/a.yaml", "blue", "red")
    # Only an index tells that a file which git ignores is tracked.
    (repo.home / ".config/git").mkdir(parents=True)
    (repo.home / ".config/git/ignore").write_text("all.yaml\n")
    flags = [f"--local-sources=GitRepository/flux-system/other={other.root}"]

    found = review_in_hook(repo, "-C", worktree, "commit", "--all", "--message=Edit", cwd="apps", flags=flags)
    assert found == {"a": "configured"}


def test_the_index_of_the_pending_commit_says_what_is_tracked(repo, other):
    repo.write(".gitignore", "forced.yaml\n")
    branch_off(repo)
    repo.write("apps/forced.yaml", config_map("forced", "shop"))
    repo.git("add", "--force", "apps/forced.yaml")
    repo.edit("apps/a.yaml", "blue", "red")

    assert review_in_hook(repo, "commit", "--message=One file", "apps/a.yaml") == {"a": "configured"}
    assert review_in_hook(repo, "commit", "--message=The rest") == {"a": "configured", "forced": "created"}


def test_the_hook_of_a_merge_knows_what_is_merged(repo, other):
    repo.write("apps/b.yaml", config_map("b", "shop"))
    branch_off(repo)
    repo.edit("apps/a.yaml", "blue", "red")
    repo.commit()
    repo.git("switch", "--quiet", "main")
    repo.remove("apps/b.yaml")
    repo.commit()
    repo.git("switch", "--quiet", "topic")

    assert review_in_hook(repo, "merge", "--no-edit", "main", hook="pre-merge-commit") == {"a": "configured"}


def test_the_guard_sees_a_write_to_a_git_folder_that_lies_elsewhere(repo, other):
    other.git("worktree", "add", "--quiet", str(repo.folder / "linked"))
    with pytest.raises(AssertionError, match="changed the checkout"), repo.unchanged("../linked"):
        other.git("config", "core.bare", "true")

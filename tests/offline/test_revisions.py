"""--revision, ranges and --since: commits in place of the working tree."""

import shutil

import pytest

from scripts.testbed.manifests import config_map, overlay, secret
from tests.support.review import SOPS, branch_off, messages

NS = "flux-system"
CANARY = "canary-5d1e9c7b3a"


def add(repo, name):
    repo.write(f"apps/{name}.yaml", config_map(name, NS))
    repo.commit()


@pytest.fixture
def forked(repo):
    """`main` and `topic` have each gained an object, and the working tree holds nothing that can be used."""
    repo.write("apps/a.yaml", config_map("a", NS))
    branch_off(repo)
    add(repo, "ours")
    repo.git("switch", "--quiet", "main")
    add(repo, "theirs")
    wreck(repo)
    return repo


def wreck(repo):
    for folder in repo.root.glob("[!.]*"):
        shutil.rmtree(folder)
    repo.write(".fluxdiff.yaml", "{ broken")
    repo.write("clusters/stray/all.yaml", repo.kustomization("stray"))


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--base=main", "--revision=topic"], {"ConfigMap/ours": "created"}),
        (["--base=main...topic"], {"ConfigMap/ours": "created"}),
        (["--base=main..topic"], {"ConfigMap/ours": "created", "ConfigMap/theirs": "deleted"}),
        (["--base=HEAD~1..."], {"ConfigMap/theirs": "created"}),
        (["--base=..HEAD~1"], {"ConfigMap/theirs": "deleted"}),
        (["--base=main...topic", "--cluster-path=cluster"], {"ConfigMap/ours": "created"}),
        (["--base=main...topic", "--path=apps"], {"ConfigMap/ours": "created"}),
        (["--base=main...topic", "--local-sources=GitRepository/flux-system/fleet=."], {"ConfigMap/ours": "created"}),
    ],
)
def test_two_commits_are_compared_with_nothing_of_the_working_tree(forked, flags, expected):
    result = forked.diff(*flags)
    assert (result.code, result.actions, result.problems) == (1, expected, [])


def test_other_commands_take_the_commit(forked):
    built = forked.run("build", "ks", "apps", "--dry-run", "--revision=topic")
    assert set(built.objects) == {"ConfigMap/a", "ConfigMap/ours"}
    assert forked.run("get", "clusters", "-o", "name", "--revision=topic").stdout == "cluster\n"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--base=main@{2001-01-01}"], "reflog does not reach back"),
        (["--base=main", "--revision=main@{99}"], "reflog does not reach back"),
        (["--base=main..topik"], "git knows no revision 'topik'"),
        (["--base=main", "--revision=^main"], "git knows no revision"),
        (["--base=main", "--revision="], "--revision needs a revision"),
        (["--revision=main..topic"], "--revision takes one commit"),
        (["--base=main..topic", "--revision=main"], "names both sides"),
        (["--base=main", "--since=2h"], "pass only one"),
        (["--since=2h", "--cause=drift"], "--since uses none"),
        (["--since=1960-01-01"], "the history begins later"),
        (["--since=2999-01-01"], "is in the future"),
        (["--since=soon"], "--since takes a duration"),
        (["--since="], "--since takes a duration"),
        (["--base=main..topic", "--cluster-path=clusters/stray"], "no such folder in topic"),
        (["--base=main..topic", "ks", "apps", "--path=apps", "--path=cluster"], "has one folder"),
    ],
)
def test_what_has_no_answer_is_an_error(forked, flags, said):
    result = forked.run("diff", *flags)
    assert result.code == 2 and said in result.stderr, result


def test_since_follows_first_parents_and_refuses_what_a_shallow_clone_lacks(repo):
    repo.env["GIT_COMMITTER_DATE"] = "2020-01-01T00:00:00Z"
    repo.write("apps/a.yaml", config_map("a", NS))
    branch_off(repo)
    repo.env["GIT_COMMITTER_DATE"] = "2020-02-01T00:00:00Z"
    add(repo, "merged-late")
    repo.git("switch", "--quiet", "main")
    repo.env["GIT_COMMITTER_DATE"] = "2020-04-01T00:00:00Z"
    repo.git("merge", "--no-ff", "--no-edit", "topic")
    repo.write("apps/new.yaml", config_map("new", NS))
    repo.git("clone", "--quiet", "--depth=1", f"file://{repo.root}", "../shallow")

    assert repo.diff("--since=2020-03-01", "--revision=main").actions == {"ConfigMap/merged-late": "created"}
    assert repo.diff("--since=3d").actions == {"ConfigMap/new": "created"}
    assert "git fetch --unshallow" in repo.run("diff", "--since=2020-03-01", cwd="../shallow").stderr


def test_a_source_in_a_folder_that_only_the_commit_has(repo):
    repo.write("pushed/apps/a.yaml", config_map("a", NS))
    repo.write(
        ".fluxdiff.yaml",
        {"apiVersion": "fluxdiff/v1", "kind": "Settings", "sources": {"OCIRepository/flux-system/pushed": "pushed"}},
    )
    branch_off(repo, repo.kustomization(sourceRef={"kind": "OCIRepository", "name": "pushed"}))
    repo.write("pushed/apps/b.yaml", config_map("b", NS))
    repo.commit()
    wreck(repo)
    assert repo.diff("--base=main..topic").actions == {"ConfigMap/b": "created"}


def test_a_forgotten_file_is_one_of_the_commit(repo):
    repo.write("apps/a.yaml", config_map("a", NS))
    repo.write("apps/kustomization.yaml", overlay("a.yaml"))
    branch_off(repo)
    add(repo, "forgotten")
    wreck(repo)
    result = repo.diff("--base=main..topic")
    assert [problem["file"] for problem in result.problems] == ["apps/forgotten.yaml"]
    assert "no kustomization file lists" in messages(result, "warning")[0]


def test_secrets_of_the_commit_stay_hidden(repo):
    repo.encrypt("apps/sealed.yaml", secret("sealed", NS, {"password": "first"}))
    repo.encrypt("apps/opened.yaml", config_map("opened", NS, {"word": "first"}))
    branch_off(repo, repo.kustomization(decryption=SOPS))
    repo.encrypt("apps/sealed.yaml", secret("sealed", NS, {"password": f"{CANARY}-1"}))
    repo.write("apps/plain.yaml", secret("plain", NS, {"password": f"{CANARY}-2"}))
    repo.commit()
    repo.write("apps/opened.yaml", config_map("opened", NS, {"word": f"{CANARY}-3"}))
    repo.commit()
    repo.git("switch", "--quiet", "main")
    repo.use_key()

    changed = repo.diff("--base=main..topic~1", "--decrypt")
    built = repo.run("build", "--dry-run", "--revision=topic~1", "--decrypt")
    opened = repo.run("diff", "--base=main..topic")

    assert changed.actions == {"Secret/sealed": "configured", "Secret/plain": "created"}
    assert {"Secret/sealed", "Secret/plain"} <= set(built.objects)
    assert "although git has it encrypted" in opened.stderr
    assert not any(result.shows(f"{CANARY}-{n}") for result in (changed, built, opened) for n in (1, 2, 3))


def test_check_reads_the_commit(repo):
    repo.encrypt("apps/sealed.yaml", secret("sealed", NS, {"password": "first"}))
    branch_off(repo)
    repo.edit("apps/sealed.yaml", "password:", "password: plain\n    other:")
    repo.commit()
    wreck(repo)
    assert repo.run("check", "apps", "--revision=main").code == 0
    assert repo.run("check", "apps/sealed.yaml", "--revision=topic").code == 1
    assert repo.run("check", "clusters", "--revision=main").code == 2


def test_build_takes_one_overlay(forked):
    result = forked.run("build", "--revision=main", "--path=apps", "--path=cluster")
    assert result.code == 2 and "takes one --path" in result.stderr

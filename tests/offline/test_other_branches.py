"""Sources with the checkout's own URL: which get the working tree, and which are read from the clone."""

import pytest

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.revisions import Revisions
from kubectl_fluxdiff.sources.objects import NotLocalError
from scripts.testbed.manifests import config_map, flux_kustomization, git_repository
from tests.support.review import BASE, branch_off, messages
from tests.support.sources import resolver

MAIN, TENANT = {"branch": "main"}, {"branch": "tenant"}


@pytest.fixture
def clone(repo):
    """Its file `at` tells where it was read. The branch `topic` is checked out, with an edit."""
    for tag in ("v1.0.0", "v1.1.0"):
        repo.write("at", tag)
        repo.commit()
        repo.git("tag", tag)
    for branch in ("tenant", "main"):
        repo.write("at", branch)
        repo.commit()
        repo.git("update-ref", f"refs/remotes/origin/{branch}", "HEAD")
    repo.git("switch", "--quiet", "--create", "topic")
    repo.commit()
    repo.write("at", "working tree")
    return repo


def read_from(repo, base=None, **refs):
    """Where each source is read, and the warnings. The source `root` is the one that bootstrap makes."""
    names = {name: "flux-system" if name == "root" else name for name in refs}
    sources = {name: git_repository(names[name], "flux-system", repo.url, ref=ref) for name, ref in refs.items()}
    repo.write("sources.yaml", *sources.values())
    checkout = Checkout(Runtime(60), repo.root, Revisions(base))
    trees = resolver(checkout, *sources.values())
    found = {name: trees.tree(ObjectId.of(source)).read("at").decode() for name, source in sources.items()}
    return found, sorted(set(trees.warnings()))


@pytest.mark.parametrize("base", ["origin/tenant", "refs/remotes/origin/tenant", "origin/tenant~1"])
def test_the_working_tree_stands_for_the_branch_that_base_names(clone, base):
    assert read_from(clone, base, root=MAIN, other=TENANT)[0] == {"root": "main", "other": "working tree"}


@pytest.mark.parametrize("base", [None, "HEAD~1", "HEAD", "v1.0.0", "a commit"])
def test_otherwise_it_stands_for_the_branch_of_the_root_source(clone, base):
    base = clone.git("rev-parse", "main") if base == "a commit" else base

    assert read_from(clone, base, root=TENANT, other=MAIN)[0] == {"root": "working tree", "other": "main"}


def test_the_only_branch_that_is_followed_need_not_be_in_the_clone(clone):
    assert read_from(clone, one={"branch": "production"}) == ({"one": "working tree"}, [])


def test_with_no_root_source_a_detached_head_stands_for_the_nearest_branch(clone):
    clone.git("switch", "--quiet", "--detach")

    assert read_from(clone, one=TENANT, two=MAIN)[0] == {"one": "tenant", "two": "working tree"}


def test_a_base_that_nothing_follows_still_shows_the_change(clone):
    found, warnings = read_from(clone, "origin/tenant", root=MAIN)

    assert found == {"root": "working tree"}
    assert warnings == ["no source follows the branch tenant, so the working tree stands for the branch main"]


def test_a_base_that_only_another_cluster_follows_does_not_reach_this_one(clone):
    clone.write("staging/patch.yaml", "spec:\n  ref: {branch: 'tenant'}\n")

    assert read_from(clone, "origin/tenant", root=MAIN)[0] == {"root": "main"}


@pytest.mark.parametrize(
    ("ref", "expected"),
    [({"tag": "v1.0.0"}, "v1.0.0"), ({"semver": "1.x"}, "v1.1.0"), ({"name": "refs/heads/tenant"}, "tenant")],
)
def test_a_pin_is_read_from_the_clone(clone, ref, expected):
    assert read_from(clone, "main", root=MAIN, pinned=ref)[0]["pinned"] == expected


def test_a_pinned_commit_beats_its_branch(clone):
    ref = {"commit": clone.git("rev-parse", "v1.0.0"), **MAIN}

    assert read_from(clone, "main", root=MAIN, pinned=ref)[0]["pinned"] == "v1.0.0"


def test_a_root_source_with_a_pin_keeps_the_working_tree(clone):
    assert read_from(clone, root={"semver": "1.x"})[0] == {"root": "working tree"}


def test_a_branch_that_is_an_unknown_variable_gets_the_working_tree(clone):
    assert read_from(clone, "main", root=MAIN, other={"branch": "${BRANCH}"})[0]["other"] == "working tree"


def test_the_remotes_branch_beats_a_local_one(clone):
    clone.git("branch", "tenant", "v1.0.0")

    assert read_from(clone, root=MAIN, other=TENANT)[0]["other"] == "tenant"


def test_a_branch_that_the_clone_lacks_is_not_at_hand(clone):
    with pytest.raises(NotLocalError, match=r"follows the branch absent, which this clone lacks.*--fetch"):
        read_from(clone, root=MAIN, other={"branch": "absent"})


def test_an_edit_that_another_branch_hides_is_warned_of_and_no_other(repo):
    repo.write("deploy/conf.yaml", config_map("of-the-tenant", "shop"))
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    repo.commit()
    repo.git("branch", "tenant")
    repo.write("cluster/tenant-source.yaml", git_repository("tenant", "flux-system", repo.url, ref=TENANT))
    branch_off(repo, repo.kustomization(), flux_kustomization("tenant", "flux-system", "tenant", path="./deploy"))
    repo.write("apps/new.yaml", config_map("ours", "shop"))
    assert not repo.diff(*BASE).problems
    repo.write("deploy/new.yaml", config_map("hidden", "shop"))

    result = repo.diff(*BASE)

    assert result.actions == {"ConfigMap/ours": "created"}
    assert "follow the branch tenant were read from there" in messages(result, "warning")[0]

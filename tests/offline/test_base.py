"""`diff --base`: the working tree against its merge-base, with no cluster."""

import json
import random
import re
import shutil

import pytest

from scripts.testbed.manifests import config_map, deployment, overlay, secret
from tests.conformance.git_server import GitServer
from tests.support.review import BASE, SOPS, branch_off, changes, messages
from tests.support.sources import Upstream


@pytest.fixture
def server(tmp_path):
    with GitServer(tmp_path / "served") as running:
        yield running


KEEP = {"kustomize.toolkit.fluxcd.io/prune": "disabled"}


def test_committed_staged_edited_and_untracked_files_all_count(repo):
    for name in ("committed", "staged", "edited", "removed", "same"):
        repo.write(f"apps/{name}.yaml", config_map(name, "shop"))
    branch_off(repo)
    repo.edit("apps/committed.yaml", "blue", "red")
    repo.commit()
    repo.git("switch", "--quiet", "main")
    repo.write("apps/later.yaml", config_map("merged-meanwhile", "shop"))
    repo.commit()
    repo.git("switch", "--quiet", "topic")
    repo.edit("apps/staged.yaml", "blue", "red")
    repo.git("add", "apps/staged.yaml")
    repo.edit("apps/edited.yaml", "blue", "red")
    repo.write("apps/untracked.yaml", config_map("untracked", "shop"))
    repo.remove("apps/removed.yaml")

    result = repo.diff("--base", "main", cwd="apps")  # Each run is held to leaving .git as it was.

    assert result.code == 1
    assert result.actions == {
        **{f"ConfigMap/{name}": "configured" for name in ("committed", "staged", "edited")},
        "ConfigMap/untracked": "created",
        "ConfigMap/removed": "deleted",
    }
    assert changes(result.entries["ConfigMap/edited"]) == {"/data/colour": ("blue", "red")}


def test_pruning_rules_moves_and_cascades(repo):
    remote = {"kubeConfig": {"secretRef": {"name": "edge"}}}
    specs = {"apps": {}, "other": {}, "lax": {"prune": False}, "parent": {}, "orphans": {"deletionPolicy": "Orphan"}}
    specs["edge"] = remote
    for name in specs:
        repo.write(f"{name}/stays.yaml", config_map(f"in-{name}", "shop"))
    leaving = {"apps/moving.yaml": {}, "apps/kept.yaml": KEEP, "lax/unpruned.yaml": {}, "edge/remote.yaml": {}}
    for path, annotations in leaving.items():
        repo.write(path, config_map(path.split("/")[1].removesuffix(".yaml"), "shop", annotations=annotations))
    repo.write("parent/child.yaml", repo.kustomization("child"))
    repo.write("child/all.yaml", config_map("in-child", "shop"))
    branch_off(repo, *(repo.kustomization(name, **spec) for name, spec in specs.items()))
    repo.write("other/moving.yaml", repo.read("apps/moving.yaml"))
    for path in (*leaving, "cluster/parent.yaml", "cluster/orphans.yaml"):
        repo.remove(path)

    assert repo.diff(*BASE).actions == {
        "ConfigMap/moving": "moved",
        "ConfigMap/kept": "skipped",
        "ConfigMap/unpruned": "skipped",
        "ConfigMap/remote": "deleted",
        "Kustomization/parent": "deleted",
        "ConfigMap/in-parent": "deleted",
        "Kustomization/child": "deleted",
        "ConfigMap/in-child": "deleted",
        "Kustomization/orphans": "deleted",
        "ConfigMap/in-orphans": "skipped",
    }


@pytest.mark.parametrize("prune", [True, False])
def test_a_named_kustomization_that_leaves_goes_only_if_its_parent_prunes(repo, prune):
    repo.write("parent/all.yaml", repo.kustomization("apps"), config_map("other", "shop"))
    repo.write("apps/all.yaml", config_map("settings", "shop"))
    branch_off(repo, repo.kustomization("parent", prune=prune))
    repo.write("parent/all.yaml", config_map("other", "shop"))

    result = repo.diff("ks", "apps", *BASE)

    assert (result.code, result.actions) == ((1, {"ConfigMap/settings": "deleted"}) if prune else (0, {}))


def test_a_namespace_shows_its_kustomization_deleted_by_a_parent_elsewhere(repo):
    tenant = repo.kustomization(sourceRef={"kind": "GitRepository", "name": "fleet", "namespace": repo.namespace})
    tenant["metadata"]["namespace"] = "shop"
    repo.write("apps/all.yaml", config_map("settings", "shop"))
    branch_off(repo, tenant)
    repo.remove("cluster/apps.yaml")

    assert repo.diff(*BASE, "-n", "shop").actions == {"ConfigMap/settings": "deleted"}


def test_a_changed_variable_reaches_a_kustomization_whose_files_are_the_same(repo):
    repo.write("settings/all.yaml", config_map("vars", repo.namespace, {"TAG": "v1"}))
    repo.write("apps/web.yaml", deployment("web", "shop", image="example.test/app:${TAG}"))
    post_build = {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}
    branch_off(repo, repo.kustomization("settings"), repo.kustomization(postBuild=post_build))
    repo.edit("settings/all.yaml", "TAG: v1", "TAG: v2")

    entry = repo.diff(*BASE).entries["Deployment/web"]

    assert list(changes(entry).values()) == [("example.test/app:v1", "example.test/app:v2")]


def test_secrets_are_compared_without_the_key_and_exactly_with_it(repo):
    def encrypt_all(password):
        repo.encrypt("apps/db.yaml", secret("db", "shop", {"password": "canary-same"}))
        repo.encrypt("apps/token.env", f"TOKEN={password}\n", fields=None)

    web = deployment("web", "shop")
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "token"}}]
    repo.write("apps/web.yaml", web)
    generator = [{"name": "token", "namespace": "shop", "envs": ["token.env"]}]
    repo.write("apps/kustomization.yaml", overlay("db.yaml", "web.yaml", secretGenerator=generator))
    encrypt_all("canary-aaaa")
    branch_off(repo, repo.kustomization(decryption=SOPS))
    encrypt_all("canary-bbbb")

    keyless = repo.diff(*BASE)
    repo.use_key()
    exact = repo.diff(*BASE, "--decrypt")

    assert list(keyless.actions.values()) == ["configured", "configured"]
    assert "re-encrypted" in keyless.entries["Secret/db"]["message"]
    assert "new hashed name" in keyless.stdout
    assert "Secret/db" not in exact.actions
    assert sorted(exact.actions.values()) == ["configured", "created", "deleted"]
    assert not any(exact.shows(f"canary-{end}") for end in ("same", "aaaa", "bbbb"))


@pytest.mark.parametrize("broken", ["apps/all.yaml", "cluster/apps.yaml"])
def test_a_broken_branch_is_an_error_and_a_broken_base_a_warning(repo, broken):
    repo.write("apps/all.yaml", config_map("settings", "shop"))
    branch_off(repo)
    sound = repo.read(broken)
    repo.write(broken, "kind: [unclosed\n")
    breaking = repo.diff(*BASE)
    repo.commit()
    repo.write(broken, sound)
    mending = repo.diff("--base", "HEAD", "--cluster-path", "cluster")

    assert (breaking.code, breaking.actions) == (2, {})
    assert mending.code == 1
    assert "broken at" in messages(mending, "warning")[0]
    assert "may exist already" in mending.entries["ConfigMap/settings"]["message"]


def test_removing_a_kustomization_that_was_broken_says_that_its_objects_are_unknown(repo):
    repo.write("apps/all.yaml", "kind: [unclosed\n")
    branch_off(repo)
    repo.remove("cluster/apps.yaml")

    result = repo.diff(*BASE)

    assert (result.code, result.actions) == (1, {"Kustomization/apps": "deleted"})
    assert "its objects are not shown" in result.stderr


def test_a_shallow_clone_is_told_a_fetch_that_helps(repo):
    repo.write("apps/all.yaml", config_map("settings", "shop"))
    branch_off(repo)
    repo.edit("apps/all.yaml", "blue", "red")
    repo.commit()
    clone = repo.folder / "clone"
    repo.git("clone", "--quiet", "--depth=1", "--branch=topic", repo.root.as_uri(), str(clone))
    repo.git("-C", str(clone), "remote", "add", "forge", repo.url)

    refused = repo.run("diff", "--base", "origin/main", cwd=clone)
    _, *fetch = refused.stderr.split("`")[1].split()
    repo.git("-C", str(clone), *fetch)

    assert refused.code == 2
    assert repo.diff("--base", "origin/main", cwd=clone).actions == {"ConfigMap/settings": "configured"}


@pytest.mark.parametrize("reference", ["no-such-branch", "--output=written"])
def test_an_unknown_revision_is_an_error_and_never_an_option(repo, reference):
    repo.write("apps/all.yaml", config_map("settings", "shop"))
    branch_off(repo)

    result = repo.run("diff", f"--base={reference}")

    assert (result.code, result.stdout) == (2, "")
    assert reference in result.stderr


def test_a_linked_worktree_is_a_checkout(repo):
    repo.write("apps/all.yaml", config_map("settings", "shop"))
    branch_off(repo)
    repo.git("worktree", "add", "--quiet", "-b", "second", "../linked")
    repo.edit("../linked/apps/all.yaml", "blue", "red")

    assert repo.diff(*BASE, cwd="../linked").actions == {"ConfigMap/settings": "configured"}


def test_a_submodule_is_read_at_the_commit_that_the_base_records(repo):
    repo.write("../shared/all.yaml", config_map("settings", "shop"))
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message=First"]):
        repo.git("-C", "../shared", *command)
    repo.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(repo.folder / "shared"), "apps")
    repo.source["spec"]["recurseSubmodules"] = True
    branch_off(repo)
    repo.edit("apps/all.yaml", "blue", "red")
    repo.git("-C", "apps", "commit", "--quiet", "--all", "--message=Second")
    bumped = repo.diff(*BASE)
    repo.git("submodule", "--quiet", "deinit", "--force", "apps")
    absent = repo.diff(*BASE)

    assert bumped.actions == {"ConfigMap/settings": "configured"}
    assert "deleted" not in absent.actions.values()
    assert "submodule" in absent.output


def test_a_kustomization_that_the_change_cannot_reach_is_not_built(repo):
    names = [f"app{number}" for number in range(12)]
    for name in names:
        repo.write(f"{name}/all.yaml", config_map("settings", name))
    branch_off(repo, *map(repo.kustomization, names))
    repo.write("app3/new.yaml", config_map("more", "app3"))
    calls = repo.spy_on("kustomize")

    assert repo.diff(*BASE).actions == {"ConfigMap/more": "created"}
    assert len([call for call in calls() if call.startswith("build")]) == 3  # The root, and app3 on each side.


@pytest.mark.parametrize("seed", range(8))
def test_rendering_only_what_is_affected_gives_the_report_of_a_full_render(repo, server, seed):
    chance = random.Random(seed)
    names = [f"app{number}" for number in range(7)]
    post_build = {"substituteFrom": [{"kind": "ConfigMap", "name": "all-vars"}]}
    repo.write("vars/kustomization.yaml", overlay("vars.yaml", namePrefix="all-"))
    repo.write("vars/vars.yaml", config_map("vars", repo.namespace, {"SIZE": "small"}))
    repo.write("common/kustomization.yaml", overlay("common.yaml"))
    repo.write("common/common.yaml", config_map("common"))
    for name in names:
        shared = ["../common"] * (chance.random() < 0.3)
        repo.write(f"{name}/kustomization.yaml", overlay("all.yaml", *shared, namespace=name))
        repo.write(f"{name}/all.yaml", config_map(f"of-{name}", data={"size": "${SIZE}", "colour": "blue"}))
    specs = [{"postBuild": post_build} if chance.random() < 0.4 else {} for _ in names]
    kustomizations = [repo.kustomization(name, **spec) for name, spec in zip(names, specs, strict=True)]
    a, b, c, d, e, f = chance.sample(names, 6)
    # Each of these Kustomizations reads a file that another reads too, and no text in the checkout plainly declares it.
    disguise = ["remote base", "UTF-16", "variable", "escape"][seed % 4]
    inner = repo.kustomization("inner", path="./common", targetNamespace="inner")
    if disguise == "remote base":
        upstream = Upstream(server, "base")
        upstream.write("kustomization.yaml", overlay("inner.yaml"))
        upstream.write("inner.yaml", inner)
        upstream.release("v1")
        repo.write("outer/kustomization.yaml", overlay(f"{upstream.url}?ref=v1"))
    elif disguise == "UTF-16":
        file = repo.write("outer/inner.yaml", inner)
        file.write_bytes(file.read_text().encode("utf-16"))
    elif disguise == "variable":
        repo.write("outer/inner.yaml", inner | {"apiVersion": "kustomize.${GROUP}/${VERSION:=v1}"})
    else:
        repo.write("outer/inner.yaml", json.dumps(inner, indent=2).replace("toolkit", "t\\u006folkit"))
    outer = repo.kustomization("outer", postBuild={"substitute": {"GROUP": "toolkit.fluxcd.io"}})
    user = deployment("user", a)
    user["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "of-${APP}"}}]
    repo.write("user/user.yaml", user)
    using = repo.kustomization("user", postBuild={"substitute": {"APP": a}})
    branch_off(repo, repo.kustomization("vars"), outer, using, *kustomizations)
    repo.edit("common/common.yaml", "blue", "green")
    edits = [
        lambda: repo.edit(f"{a}/all.yaml", "blue", "red"),
        lambda: repo.edit(f"{a}/all.yaml", "of-", "renamed-"),
        lambda: repo.edit("vars/vars.yaml", "small", "large"),
        lambda: repo.remove(f"cluster/{b}.yaml"),
        lambda: repo.write(f"{c}/kustomization.yaml", overlay(f"../{d}")),
        lambda: shutil.rmtree(repo.root / e),
        lambda: repo.write(f"cluster/{f}.yaml", repo.kustomization(f, targetNamespace="elsewhere")),
    ]
    for edit in chance.sample(edits, 4):
        edit()

    quick, full = repo.diff(*BASE), repo.diff(*BASE, "--exhaustive")

    assert "inner" in [section["name"] for section in quick.report["kustomizations"]]
    assert (quick.code, quick.report) == (full.code, full.report)


def test_fail_on_chooses_the_actions_that_give_exit_1(repo):
    repo.write("apps/all.yaml", config_map("a", "shop"), config_map("b", "shop"))
    branch_off(repo)
    repo.write("apps/all.yaml", config_map("a", "shop", {"colour": "red"}))

    def code(actions):
        return repo.run("diff", *BASE, "--fail-on", actions).code

    assert [code(actions) for actions in ("created,replaced", "replaced,deleted", "none", "removed")] == [0, 1, 0, 2]
    repo.write("apps/all.yaml", "kind: [unclosed\n")
    assert code("none") == 2


@pytest.mark.parametrize("change", ["moves", "is claimed twice", "loses its Kustomization"])
def test_a_kustomization_named_from_a_secret_is_masked_wherever_it_is_mentioned(repo, change):
    repo.write("parent/named.yaml", repo.kustomization("team-${TOKEN}", path="./team"))
    repo.write("parent/other.yaml", repo.kustomization("other"))
    repo.write("team/settings.yaml", config_map("settings", "shop"))
    for folder in ("team", "other"):
        repo.write(f"{folder}/stays.yaml", config_map(f"in-{folder}", "shop"))
    repo.write("cluster/variables.yaml", secret("variables", repo.namespace, {"TOKEN": "canaryvalue"}))
    post_build = {"substituteFrom": [{"kind": "Secret", "name": "variables"}]}
    branch_off(repo, repo.kustomization("parent", postBuild=post_build))
    repo.write("other/settings.yaml", repo.read("team/settings.yaml"))
    if change != "is claimed twice":
        repo.remove("team/settings.yaml" if change == "moves" else "parent/named.yaml")

    result = repo.run("diff", *BASE)

    assert "team-***" in result.stdout + result.stderr
    assert "canaryvalue" not in result.stdout + result.stderr


def test_a_second_claim_on_an_object_is_a_change_although_its_owner_is_untouched(repo):
    repo.write("apps/settings.yaml", config_map("settings", "shop"))
    repo.write("other/stays.yaml", config_map("stays", "shop"))
    branch_off(repo, repo.kustomization("apps"), repo.kustomization("other"))
    repo.write("other/settings.yaml", config_map("settings", "shop", {"colour": "red"}))

    result = repo.diff(*BASE)

    assert result.code == 1
    assert changes(result.entries["ConfigMap/settings"])["/data/colour"] == ("blue", "red")
    assert "both claim it" in result.stderr


@pytest.mark.parametrize("field", ["value", "args"])
def test_two_encrypted_values_that_change_places_are_a_change(repo, field):
    web = deployment("web", "shop", env={"PRIMARY": "db-east", "STANDBY": "db-west"} if field == "value" else {})
    if field == "args":
        web["spec"]["template"]["spec"]["containers"][0]["args"] = ["db-east", "db-west"]
    repo.encrypt("apps/web.yaml", web, fields=f"^{field}$")
    branch_off(repo, repo.kustomization(decryption=SOPS))
    # An edit with sops keeps the ciphertext of each value, as this does.
    text = repo.read("apps/web.yaml")
    first, second = re.findall(r"ENC\[.*\]", text)[:2]
    repo.write("apps/web.yaml", text.replace(first, "\0").replace(second, first).replace("\0", second))

    assert repo.diff(*BASE).actions == {"Deployment/web": "configured"}


def test_an_owner_that_leaves_an_object_alone_fights_nobody(repo):
    repo.write("apps/settings.yaml", config_map("settings", "shop"))
    repo.write("other/stays.yaml", config_map("stays", "shop"))
    branch_off(repo, repo.kustomization("apps"), repo.kustomization("other"))
    seed = {"kustomize.toolkit.fluxcd.io/ssa": "IfNotPresent"}
    repo.write("other/settings.yaml", config_map("settings", "shop", annotations=seed))

    assert repo.diff(*BASE).problems == []


def test_objects_that_are_sent_to_another_cluster_are_created_there(repo):
    repo.write("apps/settings.yaml", config_map("settings", "shop"))
    branch_off(repo)
    repo.write("cluster/apps.yaml", repo.kustomization(kubeConfig={"secretRef": {"name": "edge"}}))

    assert repo.diff(*BASE).actions["ConfigMap/settings"] == "created"


@pytest.mark.parametrize(("edit", "is_held_up"), [({"path": "./other"}, True), ({"interval": "1h"}, False)])
def test_what_a_new_spec_does_is_held_up_while_its_parent_fails(repo, edit, is_held_up):
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    branch_off(repo)
    for folder in ("apps", "other"):
        repo.write(f"{folder}/conf.yaml", config_map("conf", "shop", {"colour": "red"}))
    repo.write("cluster/apps.yaml", repo.kustomization(**edit))
    repo.write("cluster/bad.yaml", deployment("bad", "shop", replicas="two"))

    entry = repo.diff(*BASE).entries["ConfigMap/conf"]

    assert (entry.get("heldUp", False), "with the old spec" in entry["message"]) == (is_held_up, is_held_up)

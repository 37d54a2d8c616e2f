"""Several clusters in one review, and a review that people can read."""

import socket

import pytest

from scripts.testbed.manifests import (
    config_map,
    deployment,
    flux_kustomization,
    manifest,
    namespace,
    overlay,
    volume_claim,
)
from tests.support.review import BASE, branch_off, messages

ALL = ("--base", "main")
SETTINGS = {"apiVersion": "fluxdiff/v1", "kind": "Settings"}


def bootstrapped(name, path=None, **spec):
    return flux_kustomization(name, "flux-system", "flux-system", path=f"./{path or name}", **spec)


def by_cluster(result):
    sections = result.report["kustomizations"]
    return sorted(
        (s["cluster"], o["name"], o["action"]) for s in sections for o in s["objects"] if o["action"] != "unchanged"
    )


def start(repo):
    repo.commit()
    repo.git("switch", "--quiet", "--create", "topic")


@pytest.fixture
def fleet(repo):
    repo.write("base/all.yaml", deployment("web", "shop"), deployment("api", "shop"))
    repo.write("base/kustomization.yaml", overlay("all.yaml"))
    for stage in ("prod", "staging"):
        repo.write(f"apps/{stage}/conf.yaml", config_map("conf", "shop"))
        repo.write(f"apps/{stage}/kustomization.yaml", overlay("../../base", "conf.yaml"))
        repo.write(f"clusters/{stage}/apps.yaml", bootstrapped("apps", f"apps/{stage}"))
    start(repo)
    return repo


def test_each_change_names_its_cluster(fleet):
    fleet.edit("apps/prod/conf.yaml", "blue", "red")
    assert by_cluster(fleet.diff(*ALL)) == [("clusters/prod", "conf", "configured")]
    assert "(./apps/prod) in clusters/prod\n" in fleet.run("diff", *ALL).stdout


@pytest.mark.parametrize("output", ["text", "markdown"])
def test_a_hunk_that_objects_and_clusters_share_is_shown_once(fleet, output):
    fleet.write("base/all.yaml", deployment("web", "shop", replicas=3), deployment("api", "shop", replicas=3))
    printed = fleet.run("diff", *ALL, "-o", output).stdout
    assert printed.count("+  replicas: 3") == 1
    assert all(name in printed for name in ("shop/web", "shop/api", "clusters/prod, clusters/staging"))


def test_a_broken_cluster_leaves_the_other_compared(fleet):
    fleet.write("clusters/prod/broken.yaml", "a: [")
    fleet.edit("apps/staging/conf.yaml", "blue", "red")
    result = fleet.diff(*ALL)
    assert (result.code, by_cluster(result)) == (2, [("clusters/staging", "conf", "configured")])
    assert {problem["cluster"] for problem in result.problems} == {"clusters/prod"}


def test_a_new_cluster_is_created_and_a_removed_one_deletes_nothing(fleet):
    fleet.git("mv", "clusters/staging", "clusters/test")
    result = fleet.diff(*ALL)
    assert {(cluster, action) for cluster, _, action in by_cluster(result)} == {("clusters/test", "created")}
    assert "clusters/staging leaves" in messages(result, "warning")[-1]


def test_settings_that_a_branch_adds_cannot_hide_its_change(fleet):
    fleet.write("decoy/apps/prod/conf.yaml", config_map("conf", "shop"))
    sources = {"GitRepository/flux-system/flux-system": "decoy"}
    fleet.write(
        ".fluxdiff.yaml",
        SETTINGS | {"clusters": [{"path": "clusters/staging"}], "hide": ["ConfigMap"], "sources": sources},
    )
    fleet.edit("apps/prod/conf.yaml", "blue", "red")
    assert "+  colour: red" in fleet.run("diff", *ALL).stdout


def test_a_hidden_diff_is_still_counted(fleet):
    fleet.write("base/all.yaml", deployment("web", "shop", replicas=3, image="other:1"), deployment("api", "shop"))
    fleet.edit("apps/prod/conf.yaml", "blue", "red")
    result = fleet.run("diff", *ALL, "--hide", "configmap", "--hide", "Deployment:/spec/replicas")
    assert (result.code, "3 configured" in result.stdout) == (1, True)
    assert [word in result.stdout for word in ("colour", "replicas: 3", "other:1")] == [False, False, True]


def test_a_changed_manifest_that_no_cluster_applies_is_named(fleet):
    fleet.write("elsewhere/conf.yaml", config_map("lost", "shop"))
    assert "elsewhere/conf.yaml" in fleet.run("diff", *ALL).stderr


def test_get_lists_each_cluster(fleet):
    rows = fleet.run("get", "ks", "apps", "--dry-run", "-o", "json").report["items"]
    assert [(row["cluster"], row["path"], row["objects"]) for row in rows] == [
        ("clusters/prod", "./apps/prod", 3),
        ("clusters/staging", "./apps/staging", 3),
    ]


def test_the_tree_shows_who_makes_what(fleet):
    assert fleet.run("get", "ks", "--dry-run", "--cluster-path", "clusters/prod", "-o", "tree").stdout.splitlines() == [
        "clusters/prod",
        "└── Kustomization/flux-system/flux-system (./clusters/prod, 1 object)",
        "    └── Kustomization/flux-system/apps (./apps/prod, 3 objects)",
    ]


def test_several_names_and_a_mistyped_one(repo):
    for name in ("alpha", "beta", "gamma"):
        repo.write(f"{name}/conf.yaml", config_map(name, "shop"))
    branch_off(repo, *map(repo.kustomization, ("alpha", "beta", "gamma")))
    for name in ("alpha", "beta", "gamma"):
        repo.edit(f"{name}/conf.yaml", "blue", "red")
    assert repo.diff("ks", "alpha", "gamma", *BASE).actions.keys() == {"ConfigMap/alpha", "ConfigMap/gamma"}
    assert "did you mean gamma?" in repo.run("diff", "ks", "alpha", "gamam", *BASE).stderr


def test_a_mistyped_revision_gets_the_nearest(fleet):
    assert "did you mean main?" in fleet.run("diff", "--base", "mian").stderr


def test_files_under_something_skipped_are_not_judged(repo):
    repo.write("addon/conf.yaml", config_map("conf", "shop"))
    source = manifest(
        "source.toolkit.fluxcd.io/v1",
        "OCIRepository",
        "addon",
        repo.namespace,
        spec={"url": "oci://x.test/a", "interval": "1m"},
    )
    repo.write("cluster/addon-source.yaml", source)
    branch_off(repo, repo.kustomization("addon", sourceRef={"kind": "OCIRepository", "name": "addon"}))
    repo.write("README.md", "words")
    assert repo.run("diff", *BASE).output == "no changes; 1 Kustomization skipped\n"
    repo.edit("addon/conf.yaml", "blue", "red")
    assert repo.run("diff", *BASE).stdout.splitlines()[-1].startswith("1 changed file was not judged (addon/conf.yaml)")


def test_a_kustomization_that_was_broken_before_does_not_fail_the_branch(repo):
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    branch_off(repo, repo.kustomization(), repo.kustomization("gone"))
    repo.edit("apps/conf.yaml", "blue", "red")
    assert repo.diff(*BASE).code == 1


def test_a_remote_file_that_cannot_be_reached_is_said_once(repo):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{refusing.getsockname()[1]}/team/charts/all.yaml"
        repo.write("apps/kustomization.yaml", overlay(address))
        said = repo.run("build", "--path", "apps").stderr
    assert said.startswith(f"error: apps/kustomization.yaml: resources lists {address}, but it cannot be fetched"), said
    assert said.count("\n") == 1


def test_kustomizes_nested_error_is_the_cause_its_file_and_the_chain(repo):
    repo.write("base/conf.yaml", config_map("conf", "shop"))
    repo.write("base/patch.yaml", config_map("nosuch", "shop"))
    repo.write("base/kustomization.yaml", overlay("conf.yaml", patches=[{"path": "patch.yaml"}]))
    repo.write("middle/kustomization.yaml", overlay("../base"))
    repo.write("apps/kustomization.yaml", overlay("../middle"))
    said = repo.run("build", "--path", "apps").stderr
    assert said.startswith("error: base/kustomization.yaml: kustomize build failed: no resource matches"), said
    assert said.endswith("(reached through apps → middle → base)\n")


def test_a_trailing_comment_in_a_file_of_variables(repo):
    repo.write("apps/conf.yaml", config_map("conf", "shop", {key: f"x${{{key}}}" for key in "abcd"}))
    repo.write("vars.env", 'a=1 # one\nb="2 # two" # three\nc=#fff\nd= # nothing\n')
    built = repo.run("build", "--path", "apps", "--substitute-file", "vars.env").objects
    assert built["ConfigMap/conf"]["data"] == {"a": "x1", "b": "x2", "c": "x#fff", "d": "x"}


def remote(name):
    return {"kubeConfig": {"secretRef": {"name": name}}}


def test_a_deleted_namespace_takes_along_only_what_is_in_its_own_cluster(repo):
    repo.write("spoke/all.yaml", namespace("shop"), config_map("other", "default"))
    repo.write("apps/claim.yaml", volume_claim("data", "shop"))
    branch_off(repo, repo.kustomization(), repo.kustomization("spoke", **remote("spoke")))
    repo.write("spoke/all.yaml", config_map("other", "default"))
    assert by_cluster(repo.diff(*BASE, "--exhaustive")) == [
        ("cluster (kubeConfig flux-system/spoke)", "shop", "deleted")
    ]


def test_a_remote_clusters_own_kustomizations_are_followed(repo):
    repo.write("spoke/all.yaml", repo.source, repo.kustomization("kept"), repo.kustomization("gone"))
    for name in ("kept", "gone"):
        repo.write(f"{name}/conf.yaml", config_map(f"of-{name}", "shop"))
    branch_off(repo, repo.kustomization("spoke", **remote("spoke")))
    repo.write("spoke/all.yaml", repo.source, repo.kustomization("kept"))
    repo.edit("kept/conf.yaml", "blue", "red")
    changes = [(name, action) for _, name, action in by_cluster(repo.diff(*BASE))]
    assert changes == [("gone", "deleted"), ("of-gone", "deleted"), ("of-kept", "configured")]


def test_check_lets_listed_secrets_stay_plain(repo):
    repo.write(".sops.yaml", {"creation_rules": [{"age": repo.recipient}]})
    for stage in ("dev", "prod"):
        repo.write(f"apps/{stage}/secret.yaml", manifest("v1", "Secret", "s", stringData={"a": "b"}))
    repo.write(".fluxdiff.yaml", SETTINGS | {"plainSecrets": ["apps/dev/**"]})
    assert [problem["file"] for problem in repo.run("check", "-o", "json").problems] == ["apps/prod/secret.yaml"]


ELSEWHERE = {"substituteFrom": [{"kind": "ConfigMap", "name": "from-terraform"}]}


def test_a_path_with_an_unknown_variable_is_skipped_and_its_files_are_not_judged(repo):
    repo.write("apps/child.yaml", repo.kustomization("child", path="./envs/${stage}"))
    repo.write("envs/prod/conf.yaml", config_map("conf", "shop"))
    branch_off(repo, repo.kustomization(postBuild=ELSEWHERE))
    repo.edit("envs/prod/conf.yaml", "blue", "red")
    result = repo.diff(*BASE)
    assert (result.actions, result.report["unjudged"]) == ({}, ["envs/prod/conf.yaml"])


def test_an_unknown_variable_in_place_of_a_literal_is_a_change(repo):
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    branch_off(repo, repo.kustomization(postBuild=ELSEWHERE))
    repo.edit("apps/conf.yaml", "blue", "${colour}")
    assert repo.diff(*BASE).actions == {"ConfigMap/conf": "configured"}


def test_a_named_kustomization_whose_parent_breaks_is_an_error(repo):
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    branch_off(repo)
    repo.write("cluster/broken.yaml", "a: [")
    assert "its parent could not be rendered" in repo.run("diff", "ks", "apps", *BASE).stderr


def test_a_root_that_is_pointed_at_another_folder_prunes_what_it_had(repo):
    repo.write("clusters/a/flux-system/gotk-sync.yaml", bootstrapped("flux-system", "clusters/a"))
    repo.write("clusters/a/claim.yaml", volume_claim("data", "shop"))
    repo.write("elsewhere/conf.yaml", config_map("conf", "shop"))
    start(repo)
    repo.edit("clusters/a/flux-system/gotk-sync.yaml", "./clusters/a", "./elsewhere")
    assert repo.diff(*ALL, "--cluster-path", "clusters/a").actions["PersistentVolumeClaim/data"] == "deleted"


def test_a_cluster_that_was_broken_before_does_not_fail_the_branch(fleet):
    fleet.write("clusters/prod/broken.yaml", "a: [")
    fleet.git("branch", "--force", "main", fleet.commit().rpartition(":")[2])
    fleet.edit("apps/staging/conf.yaml", "blue", "red")
    assert fleet.diff(*ALL).code == 1


def test_objects_that_move_alike_share_a_warning(repo):
    repo.write("apps/all.yaml", *(config_map(name, "shop") for name in "abc"))
    branch_off(repo)
    repo.write("cluster/apps.yaml", repo.kustomization("renamed", path="./apps"))
    assert repo.run("diff", *BASE).stderr.count("is deleted and recreated") == 1


def test_a_tenants_branch_is_not_the_working_tree_where_bootstrap_declares_the_root(repo):
    repo.write("tenant/conf.yaml", config_map("conf", "shop"))
    repo.git("update-ref", "refs/remotes/origin/team", repo.commit().rpartition(":")[2])
    repo.remove("tenant/conf.yaml")
    repo.write(
        "cluster/all.yaml",
        repo.source | {"spec": repo.source["spec"] | {"ref": {"branch": "team"}}},
        repo.kustomization("tenant"),
    )
    start(repo)
    assert repo.run("diff", *BASE).output == "no changes\n"


def test_get_says_what_a_skipped_kustomization_leaves_out_of_the_list(repo):
    repo.write("cluster/far.yaml", flux_kustomization("far", repo.namespace, "another-repository"))
    result = repo.run("get", "images", "--dry-run", "--cluster-path", "cluster")
    assert (result.code, "may lack objects of Kustomization/flux-system/far" in result.stderr) == (0, True), result

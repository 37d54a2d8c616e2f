"""With no flag, nothing that was not judged passes for clean."""

import pytest

from scripts.testbed.manifests import config_map, git_repository, manifest, namespace, overlay, volume_claim
from tests.support.review import BASE, branch_off, messages

GATE = ("--fail-on", "data-loss")
SETTINGS = {"apiVersion": "fluxdiff/v1", "kind": "Settings"}


def codes(repo):
    return [repo.run("diff", *BASE, *flags).code for flags in ([], GATE, ["--fail-on", "none"])]


def with_a_skipped_source(repo, **spec):
    repo.write("deploy/conf.yaml", config_map("conf", "shop"))
    repo.write("apps/conf.yaml", config_map("own", "shop"))
    repo.write("cluster/other.yaml", git_repository("other", repo.namespace, "https://git.example.test/other", **spec))
    source = {"kind": "GitRepository", "name": "other"}
    branch_off(repo, repo.kustomization(), repo.kustomization("deploy", sourceRef=source))


def test_a_file_that_a_skipped_kustomization_may_apply_passes_no_gate(repo):
    with_a_skipped_source(repo)
    repo.edit("deploy/conf.yaml", "blue", "red")
    assert codes(repo) == [1, 1, 0]


def test_a_skipped_kustomization_closes_no_gate_to_a_change_elsewhere(repo):
    with_a_skipped_source(repo)
    repo.edit("apps/conf.yaml", "blue", "red")
    assert codes(repo) == [1, 0, 0]


def test_a_new_tag_of_a_source_that_was_not_fetched_is_not_judged(repo):
    with_a_skipped_source(repo, ref={"tag": "v1"})
    repo.edit("cluster/other.yaml", "tag: v1", "tag: v2")
    result = repo.diff(*BASE, *GATE)
    assert result.code == 1
    assert result.report["unjudgedOwners"] == [{"kind": "Kustomization", "namespace": "flux-system", "name": "deploy"}]
    assert "1 changed Kustomization was not judged (flux-system/deploy)" in repo.run("diff", *BASE).stdout


@pytest.mark.parametrize(("at_base", "code"), [(True, 0), (False, 1)])
def test_not_applied_counts_only_in_the_settings_of_the_base(repo, at_base, code):
    settings = SETTINGS | {"notApplied": ["deploy/"]}
    repo.write(".fluxdiff.yaml", settings if at_base else SETTINGS)
    with_a_skipped_source(repo)
    repo.write(".fluxdiff.yaml", settings)
    repo.edit("deploy/conf.yaml", "blue", "red")
    assert repo.run("diff", *BASE).code == code


def test_a_manifest_that_no_cluster_can_apply_is_only_named(repo):
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    repo.write("parked/conf.yaml", config_map("parked", "shop"))
    branch_off(repo)
    repo.edit("parked/conf.yaml", "blue", "red")
    result = repo.diff("--base", "main")
    assert (result.code, "unjudged" in result.report) == (0, False)
    assert "no cluster that was found applies parked/conf.yaml" in messages(result, "warning")[0]


@pytest.mark.parametrize("edited", ["apps/kustomization.yaml", "apps/claim.yaml", "base/conf.yaml", "base/app.conf"])
def test_an_edit_under_a_kustomization_that_is_still_broken_is_an_error(repo, edited):
    repo.write("apps/kustomization.yaml", overlay("gone.yaml", "claim.yaml", "../base"))
    repo.write("apps/claim.yaml", volume_claim("data", "shop"))
    generator = [{"name": "files", "files": ["app.conf"]}]
    repo.write("base/kustomization.yaml", overlay("conf.yaml", configMapGenerator=generator))
    repo.write("base/conf.yaml", config_map("conf", "shop"))
    repo.write("base/app.conf", "one\n")
    branch_off(repo)
    assert repo.diff(*BASE).code == 0
    repo.write(edited, repo.read(edited) + "# edited\n")
    result = repo.diff(*BASE, *GATE)
    assert result.code == 2 and "gone.yaml" in messages(result, "error")[0]


@pytest.mark.parametrize("edit", ["uses a new variable", "drops the variable"])
def test_a_variable_that_the_change_leaves_unset_is_a_stall(repo, edit):
    repo.write("apps/conf.yaml", config_map("conf", "shop", {"host": "www.${DOMAIN}", "old": "a${NEVER}"}))
    branch_off(repo, repo.kustomization(postBuild={"substitute": {"DOMAIN": "example.test", "OTHER": "x"}}))
    if edit == "uses a new variable":
        repo.edit("apps/conf.yaml", "DOMAIN", "DOMIAN")
    else:
        repo.edit("cluster/apps.yaml", "DOMAIN", "DOMIAN")
    result = repo.diff(*BASE)
    (error,) = (problem for problem in result.problems if problem["severity"] == "error")
    assert (result.code, error["file"]) == (2, "apps/conf.yaml")
    assert "${DOM" in error["message"] and result.entries["ConfigMap/conf"]["heldUp"]


def test_a_variable_that_was_unset_before_stays_a_warning(repo):
    repo.write("apps/conf.yaml", config_map("conf", "shop", {"colour": "blue", "old": "a${NEVER}"}))
    branch_off(repo, repo.kustomization(postBuild={"substitute": {"OTHER": "x"}}))
    repo.edit("apps/conf.yaml", "blue", "red")
    result = repo.diff(*BASE)
    assert result.code == 1 and "${NEVER} is not set" in messages(result, "warning")[0]


@pytest.mark.parametrize("prune", [True, False])
def test_one_of_two_owners_may_prune_what_it_drops(repo, prune):
    for folder in ("apps", "infra"):
        repo.write(f"{folder}/namespace.yaml", namespace("shared"))
        repo.write(f"{folder}/conf.yaml", config_map(folder, "shop"))
    branch_off(repo, repo.kustomization(prune=prune), repo.kustomization("infra"))
    repo.remove("apps/namespace.yaml")
    result = repo.diff(*BASE, *GATE)
    assert (result.code, result.actions) == ((1, {"Namespace/shared": "moved"}) if prune else (0, {}))


def test_an_edit_by_one_of_two_owners_is_a_change_whichever_has_other_edits(repo):
    for folder in ("apps", "infra"):
        repo.write(f"{folder}/shared.yaml", config_map("shared", "shop"))
        repo.write(f"{folder}/conf.yaml", config_map(folder, "shop"))
    branch_off(repo, repo.kustomization(), repo.kustomization("infra"))
    repo.edit("apps/conf.yaml", "blue", "red")
    repo.edit("infra/shared.yaml", "blue", "red")
    result = repo.diff(*BASE)
    assert result.actions == {"ConfigMap/apps": "configured", "ConfigMap/shared": "configured"}
    assert "they differ in data.colour" in messages(result, "warning")[0]


@pytest.mark.parametrize(
    ("api_version", "kind"), [("postgresql.cnpg.io/v1", "Cluster"), ("fluxcd.controlplane.io/v1", "FluxInstance")]
)
def test_deleting_what_is_known_to_hold_data_is_a_risk(repo, api_version, kind):
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    repo.write("apps/holder.yaml", manifest(api_version, kind, "main", "shop", spec={}))
    branch_off(repo)
    repo.remove("apps/holder.yaml")
    assert repo.diff(*BASE).entries[f"{kind}/main"]["risks"] == ["data-loss"]


def test_a_bump_of_a_submodule_that_is_not_checked_out_is_not_judged(repo):
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    repo.write(".gitmodules", '[submodule "sub"]\npath = apps/sub\nurl = https://git.example.test/sub\n')
    (repo.root / "apps/sub").mkdir()
    repo.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},apps/sub")
    repo.source["spec"]["recurseSubmodules"] = True
    branch_off(repo)
    assert codes(repo) == [0, 0, 0]
    repo.git("update-index", "--cacheinfo", f"160000,{'2' * 40},apps/sub")
    repo.commit()
    assert codes(repo) == [1, 1, 0]


def test_a_skipped_path_may_lie_in_a_dot_folder(repo):
    repo.write(".k8s/conf.yaml", config_map("conf", "shop"))
    repo.write("apps/conf.yaml", config_map("own", "shop"))
    repo.write("cluster/other.yaml", git_repository("other", repo.namespace, "https://git.example.test/other"))
    skipped = repo.kustomization("hidden", path="./.k8s", sourceRef={"kind": "GitRepository", "name": "other"})
    branch_off(repo, repo.kustomization(), skipped)
    repo.edit(".k8s/conf.yaml", "blue", "red")
    assert codes(repo) == [1, 1, 0]


def test_a_list_flag_may_have_an_item_on_each_line(repo):
    repo.write("apps/conf.yaml", config_map("own", "shop"))
    branch_off(repo)
    repo.edit("apps/conf.yaml", "blue", "red")
    assert [repo.run("diff", *BASE, "--fail-on", f"data-loss\n{last}\n").code for last in ("outage", "configured")] == [
        0,
        1,
    ]

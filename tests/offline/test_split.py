"""`split`: a Kustomization for each application, proven to render the same objects."""

import pytest

from scripts.testbed.manifests import config_map, deployment, namespace, overlay, secret
from tests.conformance.git_server import GitServer
from tests.support.review import BASE, SOPS, branch_off
from tests.support.sources import Upstream

SPLIT = ("split", "ks", "apps", "--dry-run")


def services(repo, *loose, **top):
    for name in ("billing", "search"):
        repo.write(f"apps/{name}/all.yaml", deployment(name, "shop", env={"REGION": "${region}"}))
        repo.encrypt(f"apps/{name}/secret.yaml", secret(name, "shop", {"token": "canary"}))
        repo.write(f"apps/{name}/kustomization.yaml", overlay("all.yaml", "secret.yaml"))
    repo.write("apps/kustomization.yaml", overlay(*loose, "billing", "search", **top))
    return repo.kustomization(decryption=SOPS, postBuild={"substitute": {"region": "east"}})


def hand_over(repo, result):
    """The changes that replacing the old Kustomization makes to its objects, apart from their owner labels."""
    assert result.code == 0, result
    repo.write("cluster/apps.yaml", *result.documents)
    entries = [entry for entry in repo.diff(*BASE).entries.values() if "fluxcd" not in entry["apiVersion"]]
    return {(e["action"], change["path"]) for e in entries for change in e["changes"] or [{"path": None}]}


MOVED = {("moved", "/metadata/labels/kustomize.toolkit.fluxcd.io~1name")}


@pytest.mark.parametrize("flags", [(), ("--resourceset",)], ids=["plain", "resourceset"])
def test_loose_manifests_and_the_top_files_edits_are_carried_over(repo, flags):
    repo.write("apps/namespace.yaml", namespace("shop"))
    repo.write("apps/scale.yaml", deployment("search", "shop", replicas=4))
    edits = {"patches": [{"path": "scale.yaml"}], "images": [{"name": "example.test/app", "newTag": "2"}]}
    branch_off(repo, services(repo, "namespace.yaml", **edits))
    assert hand_over(repo, repo.run(*SPLIT, *flags)) == MOVED


def test_the_others_depend_on_the_folder_that_has_their_namespace(repo):
    repo.write("apps/common/namespace.yaml", namespace("shop"))
    branch_off(repo, services(repo, "common/namespace.yaml"))
    needs = {name: obj["spec"].get("dependsOn") for name, obj in repo.run(*SPLIT).objects.items()}
    assert needs == {
        "Kustomization/apps-common": None,
        "Kustomization/apps-billing": [{"name": "apps-common"}],
        "Kustomization/apps-search": [{"name": "apps-common"}],
    }


def test_a_generator_that_spans_the_applications_prints_nothing(repo):
    branch_off(repo, services(repo, configMapGenerator=[{"name": "shared", "namespace": "shop", "literals": ["a=b"]}]))
    result = repo.run(*SPLIT)
    assert (result.code, result.stdout) == (2, "")
    assert all(words in result.stderr for words in ("apps/kustomization.yaml", "configMapGenerator", "would be lost"))


def test_a_damaged_file_points_to_split_and_does_not_stop_it(repo):
    branch_off(repo, services(repo))
    repo.edit("apps/search/secret.yaml", "ENC[AES256_GCM,data:", "ENC[AES256_GCM,dta:")
    assert "kubectl fluxdiff split" in repo.run("build", "--dry-run").stderr
    assert len(repo.run(*SPLIT).documents) == 2


def test_a_spec_with_a_secret_from_its_parent_is_not_printed(repo):
    apps = services(repo)
    apps["spec"]["postBuild"]["substitute"]["region"] = "${secret}"
    repo.write("parent/apps.yaml", apps)
    repo.write("cluster/values.yaml", secret("values", repo.namespace, {"secret": "canary-region"}))
    branch_off(repo, repo.kustomization("parent", postBuild={"substituteFrom": [{"kind": "Secret", "name": "values"}]}))
    result = repo.run(*SPLIT)
    assert (result.code, result.shows("canary-region")) == (2, False)


def test_a_parent_that_substitutes_gets_the_variables_escaped(repo):
    patch = config_map("conf", "shop", {"at": "${region}"})
    repo.write("apps/billing/conf.yaml", config_map("conf", "shop"))
    repo.write("apps/patch.yaml", patch)
    repo.write("parent/apps.yaml", services(repo, patches=[{"path": "patch.yaml"}]))
    repo.edit("apps/billing/kustomization.yaml", "- all.yaml", "- all.yaml\n- conf.yaml")
    branch_off(repo, repo.kustomization("parent", postBuild={"substitute": {"other": "x"}}))
    assert "$${region}" in repo.run(*SPLIT).stdout


def test_a_patch_of_a_plain_secret_is_not_copied_into_a_spec(repo):
    repo.write("apps/plain/db.yaml", secret("db", "shop", {"token": "none"}))
    repo.write("apps/patch.yaml", secret("db", "shop", {"token": "canary"}))
    branch_off(repo, services(repo, "plain/db.yaml", patches=[{"path": "patch.yaml"}]))
    result = repo.run(*SPLIT)
    assert (result.code, result.shows("canary"), "apps/patch.yaml" in result.stderr) == (2, False, True)


def test_a_source_with_a_login_in_its_url_is_not_printed(repo):
    repo.source["spec"]["url"] = repo.url.replace("://", "://bot:canary@")
    repo.write("apps/namespace.yaml", namespace("shop"))
    branch_off(repo, services(repo, "namespace.yaml"))
    result = repo.run(*SPLIT)
    assert (result.code, result.shows("canary"), "holds a login" in result.stderr) == (2, False, True)


def test_a_remote_component_cannot_go_into_a_spec(repo, tmp_path):
    with GitServer(tmp_path / "served") as server:
        upstream = Upstream(server, "library")
        component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
        upstream.write("labels/kustomization.yaml", component | {"commonAnnotations": {"a": "b"}})
        upstream.release("1.0")
        branch_off(repo, services(repo, components=[f"{upstream.url}//labels?ref=main"]))
        result = repo.run(*SPLIT)
    assert (result.code, result.stdout, "remote component" in result.stderr) == (2, "", True), result

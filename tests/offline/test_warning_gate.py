"""`--fail-on warning` stops what is wrong with the change, and nothing else."""

from scripts.testbed.manifests import config_map, overlay
from tests.support.review import BASE, branch_off, messages

GATE = (*BASE, "--fail-on", "warning")


def test_a_warning_about_the_change_fails(repo):
    repo.write("apps/a.yaml", config_map("a", repo.namespace))
    repo.write("apps/kustomization.yaml", overlay(resources=["a.yaml"]))
    branch_off(repo)
    repo.edit("apps/a.yaml", "blue", "red")
    assert repo.diff(*GATE).code == 0
    repo.write("apps/b.yaml", config_map("b", repo.namespace))
    assert repo.diff(*GATE).code == 1


def test_mending_a_broken_base_passes(repo):
    repo.write("apps/a.yaml", "a: [\n")
    branch_off(repo)
    repo.write("apps/a.yaml", config_map("a", repo.namespace))
    result = repo.diff(*GATE)
    assert (result.code, "broken at" in messages(result, "warning")[0]) == (0, True)


def test_unknown_variables_are_in_the_summary_and_pass(repo):
    repo.write("apps/a.yaml", config_map("a", repo.namespace))
    branch_off(repo, repo.kustomization(postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}))
    repo.edit("apps/a.yaml", "blue", "${colour}")
    text, report = repo.run("diff", *GATE), repo.diff(*GATE).report
    assert (text.code, text.stderr) == (0, "")
    assert "variables whose values are unknown (${colour}: see --substitute)" in text.stdout.splitlines()[-1]
    (variable,) = report["unknownVariables"]
    assert variable["name"] == "colour" and "vars is not in the checkout" in variable["reason"]


def test_a_failed_build_names_every_file_at_fault(repo):
    repo.write("apps/a.yaml", config_map("a", repo.namespace))
    branch_off(repo)
    repo.write("apps/patch.yaml", "a: 1\n b: 2\n")
    written = overlay(resources=["a.yaml"], patches=[{"path": "patch.yaml"}])
    repo.write("apps/kustomization.yaml", written | {"apiVersion": "kustomize.config.k8s.io/v1"})
    version, patch = repo.diff(*BASE).problems
    assert (
        version["file"] == "apps/kustomization.yaml" and "write kustomize.config.k8s.io/v1beta1" in version["message"]
    )
    assert (patch["file"], patch["line"]) == ("apps/patch.yaml", 2)


def test_two_owners_of_an_object_are_news_only_once(repo):
    for folder in ("apps", "infra"):
        repo.write(f"{folder}/shared.yaml", config_map("shared", repo.namespace))
    repo.write("apps/a.yaml", config_map("a", repo.namespace))
    branch_off(repo, repo.kustomization(), repo.kustomization("infra"))
    repo.edit("apps/a.yaml", "blue", "red")
    assert repo.diff(*GATE, "--exhaustive").problems == []
    repo.edit("apps/shared.yaml", "blue", "red")
    assert "both claim it" in messages(repo.diff(*GATE), "warning")[0]

"""Layouts in which the cluster's folder does not declare all that the cluster has, or there is no such folder."""

import pytest

from scripts.testbed.manifests import config_map, flux_kustomization, git_repository, overlay


def review_of_an_edit(repo, *flags):
    repo.write("apps/a.yaml", config_map("a", "shop"))
    repo.commit()
    repo.edit("apps/a.yaml", "blue", "red")
    return repo.diff("--base=main", *flags)


def test_the_bootstrapped_root_counts_although_nothing_lists_it(repo):
    root = flux_kustomization("flux-system", "flux-system", "flux-system", path="./clusters/dev")
    patch = {"patch": "- {op: add, path: /spec/postBuild, value: {substitute: {DIR: apps}}}"}
    patch["target"] = {"kind": "Kustomization"}
    source = git_repository("flux-system", "flux-system", repo.url)
    source["spec"]["ignore"] = "broken.yaml"
    repo.write("clusters/dev/flux-system/gotk-sync.yaml", source, root)
    repo.write("clusters/dev/flux-system/kustomization.yaml", overlay("gotk-sync.yaml", patches=[patch]))
    repo.write("clusters/dev/kustomization.yaml", overlay("apps.yaml"))
    repo.write("clusters/dev/apps.yaml", flux_kustomization("apps", "flux-system", "flux-system", path="./${DIR}"))
    repo.write("clusters/base/shared.yaml", config_map("shared", "shop"))
    repo.write("apps/broken.yaml", "{")
    result = review_of_an_edit(repo)
    assert (result.code, result.actions) == (1, {"ConfigMap/a": "configured"})


@pytest.mark.parametrize("file", ["sources/fleet.yaml", "clusters/fleet.yaml", "apps/fleet.yaml"])
def test_a_source_that_is_applied_by_hand_is_found(repo, file):
    repo.write(file, repo.source)
    repo.write("clusters/prod/apps.yaml", repo.kustomization())
    result = review_of_an_edit(repo)
    assert (result.code, result.actions) == (1, {"ConfigMap/a": "configured"})


def test_another_clusters_source_is_not_borrowed(repo):
    repo.write("clusters/dev/all.yaml", repo.source, repo.kustomization())
    repo.write("clusters/prod/apps.yaml", repo.kustomization())
    result = review_of_an_edit(repo, "--cluster-path=clusters/prod")
    assert result.actions == {} and "GitRepository/flux-system/fleet was not found" in result.output


def test_a_repository_of_overlays_is_given_the_flags_for_its_diff(repo):
    repo.write("apps/kustomization.yaml", overlay("a.yaml"))
    repo.write("parts/kustomization.yaml", {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"})
    for stage in ("dev", "prod"):
        repo.write(f"overlays/{stage}/kustomization.yaml", overlay("../../apps"))
    (command,) = review_of_an_edit(repo).stderr.splitlines()[1:]
    assert command == "  kubectl fluxdiff diff --base main --path overlays/dev --path overlays/prod"
    sections = repo.diff(*command.split()[3:]).report["kustomizations"]
    assert [[entry["action"] for entry in section["objects"]] for section in sections] == [["configured"]] * 2

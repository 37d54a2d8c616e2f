"""ResourceSets and FluxInstances as producers, with no cluster."""

import pytest

from scripts.testbed.manifests import config_map, flux_kustomization, input_provider, manifest, resource_set, secret
from tests.support.review import BASE, SOPS, branch_off, messages

PROVIDER = {"kind": "ResourceSetInputProvider", "name": "previews"}


def teams(repo, *names):
    made = repo.kustomization("<< inputs.team >>")
    return resource_set("teams", repo.namespace, inputs=[{"team": name} for name in names], resources=[made])


@pytest.fixture
def fleet(repo):
    for team in ("red", "blue"):
        repo.write(f"{team}/conf.yaml", config_map(team, "shop"))
    repo.write("apps/set.yaml", teams(repo, "red", "blue"))
    branch_off(repo)
    return repo


def test_its_objects_are_descendants(fleet):
    fleet.write("apps/set.yaml", teams(fleet, "red"))
    cascade = {"Kustomization/blue": "deleted", "ConfigMap/blue": "deleted"}
    assert fleet.diff("ks", "apps", *BASE).actions == {"ResourceSet/teams": "configured"}
    assert fleet.diff("ks", "apps", "-r", *BASE).actions == {"ResourceSet/teams": "configured", **cascade}
    named = fleet.diff("rset", "teams", *BASE)
    assert (named.actions, named.report["kustomizations"][0]["kind"]) == (cascade, "ResourceSet")


def test_the_summary_names_the_kind_that_failed(fleet):
    fleet.edit("apps/set.yaml", "inputs.team", "inputs.taem")
    assert "1 ResourceSet failed" in fleet.run("diff", *BASE).output


def test_a_template_error_has_its_file_and_line(repo):
    text = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: << inputs.nmae >>\n"
    indented = "".join(f"    {line}\n" for line in text.splitlines())
    head = "apiVersion: fluxcd.controlplane.io/v1\nkind: ResourceSet\nmetadata: {name: a, namespace: ns}\n"
    repo.write("apps/set.yaml", f"{head}spec:\n  inputs: [{{name: a}}]\n  resourcesTemplate: |\n{indented}")
    branch_off(repo)
    assert "apps/set.yaml:10: " in repo.run("build", "--dry-run", "--cluster-path", "cluster").stderr


def test_inputs_that_only_a_forge_knows_delete_nothing(repo):
    def previews(*names):
        made = [config_map(f"{name}-<< inputs.id >>", "shop") for name in names]
        return resource_set("previews", repo.namespace, inputs=[{"id": "main"}], inputsFrom=[PROVIDER], resources=made)

    repo.write(
        "apps/provider.yaml", input_provider("previews", repo.namespace, "GitHubPullRequest", url="https://x.test/a/b")
    )
    repo.write("apps/set.yaml", previews("a", "b"))
    branch_off(repo)
    repo.write("apps/set.yaml", previews("a"))
    result = repo.diff(*BASE)
    assert result.actions == {"ResourceSet/previews": "configured", "ConfigMap/b-main": "skipped"}
    assert any("are unknown" in warning for warning in messages(result, "warning"))


@pytest.mark.parametrize(
    "command",
    [("diff", *BASE), ("diff", *BASE, "-o", "markdown"), ("build", "--dry-run"), ("get", "images", "--dry-run")],
    ids=" ".join,
)
def test_a_secret_input_stays_hidden(repo, command):
    made = manifest("a.test/v1", "App", "app", "shop", spec={"image": "<< inputs.token | upper >>", "colour": "blue"})
    repo.write("apps/set.yaml", resource_set("set", repo.namespace, inputs=[{"token": "${TOKEN}"}], resources=[made]))
    repo.encrypt("secrets/vars.yaml", secret("vars", repo.namespace, {"TOKEN": "canary-input"}))
    reader = repo.kustomization(postBuild={"substituteFrom": [{"kind": "Secret", "name": "vars"}]})
    branch_off(repo, repo.kustomization("secrets", decryption=SOPS), reader)
    repo.edit("apps/set.yaml", "blue", "red")
    repo.use_key()
    result = repo.run(*command, "--decrypt")
    assert "***" in result.stdout and "canary" not in result.output.lower()


def instance(**spec):
    sync = {
        "kind": "OCIRepository",
        "name": "fleet",
        "url": "oci://registry.example.test/fleet",
        "ref": "latest",
        "path": "site",
    }
    distribution = {"version": "2.x", "registry": "registry.example.test"}
    return manifest(
        "fluxcd.controlplane.io/v1",
        "FluxInstance",
        "flux",
        "flux-system",
        spec={"sync": sync, "distribution": distribution, **spec},
    )


def synced(repo, files, namespace="flux-system"):
    source = {"kind": "OCIRepository", "name": "fleet", "namespace": "flux-system"}
    repo.write("site/apps.yaml", flux_kustomization("apps", namespace, "", sourceRef=source))
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    for path, content in files.items():
        repo.write(path, content)
    repo.commit()
    repo.git("switch", "--quiet", "--create", "topic")


def test_the_instance_is_found_in_its_charts_values(repo):
    spec = {
        "interval": "1h",
        "chartRef": {"kind": "OCIRepository", "name": "flux-instance"},
        "values": {"instance": instance()["spec"]},
    }
    synced(
        repo, {"apps/flux.yaml": manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "flux", "flux-system", spec=spec)}
    )
    repo.edit("apps/conf.yaml", "blue", "red")
    assert repo.diff("--base", "main").actions == {"ConfigMap/conf": "configured"}


def test_an_artifact_may_be_pushed_from_a_subfolder(repo):
    source = {"kind": "OCIRepository", "name": "fleet"}
    repo.write("kubernetes/site/flux.yaml", instance())
    repo.write("kubernetes/site/apps.yaml", flux_kustomization("apps", "flux-system", "", sourceRef=source))
    repo.write("kubernetes/apps/conf.yaml", config_map("conf", "shop"))
    repo.commit()
    repo.git("switch", "--quiet", "--create", "topic")
    repo.edit("kubernetes/apps/conf.yaml", "blue", "red")
    assert repo.diff("--base", "main").actions == {"ConfigMap/conf": "configured"}


def test_the_instances_patches_reach_the_root(repo):
    synced(repo, {"site/flux.yaml": instance(), "site/conf.yaml": config_map("own", "shop", {"at": "${region}"})})
    patch = "- {op: add, path: /spec/postBuild, value: {substitute: {region: east}}}"
    repo.write(
        "site/flux.yaml", instance(kustomize={"patches": [{"target": {"kind": "Kustomization"}, "patch": patch}]})
    )
    changed = ("FluxInstance/flux", "Kustomization/fleet", "ConfigMap/own")
    assert repo.diff("--base", "main").actions == dict.fromkeys(changed, "configured")


def test_turning_multitenancy_on_refuses_a_source_in_another_namespace(repo):
    synced(repo, {"site/flux.yaml": instance()}, namespace="team")
    repo.write("site/flux.yaml", instance(cluster={"multitenant": True}))
    assert ["--no-cross-namespace-refs" in error for error in messages(repo.diff("--base", "main"), "error")] == [True]


def test_files_below_inputs_that_are_unknown_are_not_judged(repo):
    made = repo.kustomization("preview-<< inputs.id >>", path="./preview")
    repo.write(
        "apps/provider.yaml", input_provider("previews", repo.namespace, "GitHubPullRequest", url="https://x.test/a/b")
    )
    repo.write("apps/set.yaml", resource_set("previews", repo.namespace, inputsFrom=[PROVIDER], resources=[made]))
    repo.write("preview/conf.yaml", config_map("conf", "shop"))
    branch_off(repo)
    repo.remove("preview/conf.yaml")
    assert repo.diff(*BASE).report["unjudged"] == ["preview/conf.yaml"]

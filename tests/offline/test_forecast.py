"""With no cluster: whether a change will reconcile, and what it could harm."""

import pytest

from scripts.testbed.manifests import (
    config_map,
    custom_resource_definition,
    deployment,
    flux_kustomization,
    input_provider,
    manifest,
    overlay,
    resource_set,
    secret,
)
from tests.support.review import BASE, branch_off, messages


@pytest.fixture
def fleet(repo):
    """`apps` depends on `infra`."""
    for name in ("apps", "infra"):
        repo.write(f"{name}/conf.yaml", config_map(name, repo.namespace))
    branch_off(repo, repo.kustomization("infra"), repo.kustomization(dependsOn=[{"name": "infra"}]))
    return repo


def release(repo, name="web", **spec):
    chart = {"spec": {"chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": "fleet"}}}
    return manifest(
        "helm.toolkit.fluxcd.io/v2",
        "HelmRelease",
        name,
        repo.namespace,
        spec={"interval": "1m", "chart": chart, **spec},
    )


def line_of(repo, file, words):
    return next(number for number, line in enumerate(repo.read(file).splitlines(), 1) if words in line)


def test_an_error_has_the_line_of_the_reference_and_names_what_waits(fleet):
    fleet.write("cluster/infra.yaml", fleet.kustomization("infra", dependsOn=[{"name": "nosuch"}]))
    fleet.edit("apps/conf.yaml", "blue", "red")
    result = fleet.diff(*BASE)
    (problem,) = result.problems
    assert (problem["file"], problem["line"]) == ("cluster/infra.yaml", line_of(fleet, "cluster/infra.yaml", "nosuch"))
    assert "flux-system/apps waits behind it" in problem["message"]
    assert result.entries["ConfigMap/apps"]["heldUp"]


def test_external_names_what_is_made_elsewhere(fleet):
    fleet.write("cluster/infra.yaml", fleet.kustomization("infra", dependsOn=[{"name": "crossplane"}]))
    fleet.write(
        ".fluxdiff.yaml",
        {"apiVersion": "fluxdiff/v1", "kind": "Settings", "external": ["Kustomization/flux-system/crossplane"]},
    )
    assert fleet.diff(*BASE).problems == []


@pytest.mark.parametrize(("target", "code"), [("pr-<< inputs.id >>", 2), ("<< inputs.id >>", 1), ("", 1)])
def test_a_resource_set_with_unknown_inputs_excuses_only_the_namespaces_that_it_can_reach(fleet, target, code):
    preview = flux_kustomization("preview", "pr-<< inputs.id >>", "fleet", targetNamespace=target)
    inputs = [{"kind": "ResourceSetInputProvider", "name": "pulls"}]
    provider = input_provider("pulls", fleet.namespace, "GitHubPullRequest", url="https://x.test/y")
    fleet.write(
        "cluster/set.yaml", provider, resource_set("set", fleet.namespace, inputsFrom=inputs, resources=[preview])
    )
    fleet.write("cluster/infra.yaml", fleet.kustomization("infra", dependsOn=[{"name": "nosuch"}]))
    result = fleet.diff(*BASE)
    assert result.code == code and "nosuch, which nothing provides" in result.stderr


def test_a_stale_path_has_its_line_and_the_moved_folder_is_not_called_forgotten(repo):
    repo.write("apps/kustomization.yaml", overlay("ks.yaml"))
    repo.write("apps/ks.yaml", repo.kustomization("web", path="./apps/old"))
    repo.write("apps/old/kustomization.yaml", overlay("conf.yaml"))
    repo.write("apps/old/conf.yaml", config_map("conf", repo.namespace))
    branch_off(repo)
    repo.git("mv", "apps/old", "apps/new")
    (problem,) = repo.diff(*BASE).problems
    assert (problem["file"], problem["line"]) == ("apps/ks.yaml", line_of(repo, "apps/ks.yaml", "path:"))
    assert problem["message"].startswith("cannot build apps/old")


def test_it_is_a_warning_where_something_skipped_may_provide_it(fleet):
    other = fleet.source | {
        "metadata": {"name": "other", "namespace": fleet.namespace},
        "spec": {"interval": "1m", "url": "https://x.test/y"},
    }
    fleet.write(
        "cluster/other.yaml", other, fleet.kustomization("tenant", sourceRef={"kind": "GitRepository", "name": "other"})
    )
    fleet.write("cluster/infra.yaml", fleet.kustomization("infra", dependsOn=[{"name": "nosuch"}]))
    result = fleet.diff(*BASE)
    assert (result.code, ["may provide it" in warning for warning in messages(result, "warning")]) == (1, [True])


def test_what_others_lack_already_or_an_operator_makes_is_no_fault(repo):
    def reading(name, *secrets):
        return release(repo, name, valuesFrom=[{"kind": "Secret", "name": secret} for secret in secrets])

    repo.write(
        "infra/all.yaml",
        reading("old", "from-terraform"),
        manifest("a.test/v1", "SealedSecret", "sealed", repo.namespace),
    )
    repo.write("apps/conf.yaml", config_map("conf", repo.namespace))
    branch_off(repo, repo.kustomization(), repo.kustomization("infra"))
    repo.write("apps/new.yaml", reading("new", "from-terraform", "sealed", "nosuch"))
    report = repo.diff(*BASE, "--no-helm")
    assert ["nosuch" in said for said in (*messages(report, "error"), *messages(report, "warning"))] == [True]


def test_users_in_an_untouched_kustomization_are_found(repo):
    web = deployment("web", repo.namespace)
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "token"}}]
    repo.write("apps/all.yaml", web, release(repo, dependsOn=[{"name": "database"}]))
    repo.write("infra/all.yaml", secret("token", repo.namespace), release(repo, "database"))
    branch_off(repo, repo.kustomization(), repo.kustomization("infra"))
    repo.write("infra/all.yaml", config_map("left", repo.namespace))
    result = repo.diff(*BASE)
    assert result.entries["Secret/token"]["risks"] == ["in-use"]
    assert ["which this change deletes" in error for error in messages(result, "error")] == [True]


def test_a_crd_of_another_kustomization_judges_only_new_faults(repo):
    definition = custom_resource_definition("Widget", "a.test")
    fields = {"type": "object", "properties": {name: {"type": "integer"} for name in ("size", "count")}}
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = {"type": "object", "properties": {"spec": fields}}
    repo.write("infra/crd.yaml", definition)
    repo.write("apps/widget.yaml", manifest("a.test/v1", "Widget", "w", "shop", spec={"size": "big", "count": 1}))
    branch_off(repo, repo.kustomization(), repo.kustomization("infra"))
    repo.edit("apps/widget.yaml", "count: 1", "count: many")
    (problem,) = repo.diff(*BASE).problems
    assert ("spec.count" in problem["message"], problem["line"]) == (True, line_of(repo, "apps/widget.yaml", "count"))


def test_an_api_that_the_version_no_longer_serves(fleet):
    fleet.write(
        "apps/budget.yaml", manifest("policy/v1beta1", "PodDisruptionBudget", "web", "shop", spec={"minAvailable": 1})
    )
    assert [fleet.diff(*BASE, f"--kube-version={version}").code for version in ("1.24", "1.25")] == [1, 2]


def test_an_immutable_change_under_force_is_a_replacement(repo):
    repo.write("apps/web.yaml", deployment("web", "shop"))
    branch_off(repo, repo.kustomization(force=True))
    repo.write("apps/web.yaml", repo.read("apps/web.yaml").replace("app: web", "app: other"))
    entry = repo.diff(*BASE).entries["Deployment/web"]
    assert (entry["action"], entry["risks"]) == ("replaced", ["immutable", "restart"])


def test_risks_come_first_and_can_set_the_exit_code(repo):
    repo.write("apps/web.yaml", deployment("web", "shop"))
    branch_off(repo)
    repo.edit("apps/web.yaml", "app:1", "app:2")
    result = repo.run("diff", *BASE, "--fail-on", "restart")
    assert (result.code, result.stdout.splitlines()[0]) == (
        1,
        "risk restart: Deployment/shop/web: its pods roll, since an image changes",
    )
    assert repo.run("diff", *BASE, "--fail-on", "data-loss,privilege").code == 0


def test_a_new_manifest_that_another_overlay_lists_is_not_forgotten(repo):
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    repo.write("apps/kustomization.yaml", overlay("conf.yaml"))
    branch_off(repo)
    for name in ("forgotten", "listed"):
        repo.write(f"apps/{name}.yaml", config_map(name, "shop"))
    repo.write("apps/folder/conf.yaml", config_map("inner", "shop"))
    repo.write("apps/folder/kustomization.yaml", overlay("conf.yaml"))
    repo.write("other/kustomization.yaml", overlay("../apps/listed.yaml"))
    assert [problem["file"] for problem in repo.diff(*BASE).problems] == [
        "apps/folder/kustomization.yaml",
        "apps/forgotten.yaml",
    ]


def test_github_gets_each_problem_on_its_line_and_no_command_from_a_manifest(fleet):
    fleet.write("cluster/infra.yaml", fleet.kustomization("infra", dependsOn=[{"name": "x\n::stop-commands::y%"}]))
    lines = fleet.run("diff", *BASE, "-o", "github").output.splitlines()
    assert [line.split("::")[1].split(",")[0] for line in lines] == [
        "error file=cluster/infra.yaml",
        "notice title=Flux diff",
    ]
    assert "x%0A::stop-commands::y%25" in lines[0]

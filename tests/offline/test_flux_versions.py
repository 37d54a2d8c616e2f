"""Which Flux is predicted, what an upgrade does to files that it does not touch, and `validate`."""

import json

import jsonschema
import pytest
import yaml

from scripts.testbed.manifests import (
    config_map,
    controller,
    deployment,
    flux_kustomization,
    git_repository,
    manifest,
    namespace,
)
from tests.support.manual import PROJECT
from tests.support.review import BASE, branch_off, messages

VALIDATE = ("validate", "--cluster-path", "cluster")
SETTINGS = {"apiVersion": "fluxdiff/v1", "kind": "Settings"}
VARIABLES = {"substitute": {"SET": "a"}}
UNSET = config_map("greeting", "shop", {"text": "hello ${NAME}"})


def runs(repo, version, *flags):
    repo.write("cluster/flux.yaml", controller("kustomize-controller", version, *flags))


def predicted(result):
    return [(own["version"], own["origin"]) for own in result.report["flux"]]


@pytest.fixture
def fleet(repo):
    """On Flux 2.8, where the variable that nothing sets is empty."""
    runs(repo, "1.8.5")
    repo.write("apps/greeting.yaml", UNSET)
    repo.write("apps/namespace.yaml", namespace("shop"))
    branch_off(repo, repo.kustomization(postBuild=VARIABLES))
    return repo


def test_the_checkout_tells_the_version_and_the_flag_beats_it(fleet):
    fleet.write("apps/other.yaml", config_map("other", "shop", {"text": "${OTHER}"}))

    own, given = fleet.diff(*BASE), fleet.diff(*BASE, "--flux-version", "2.9")

    assert (own.code, predicted(own)) == (1, [("2.8", "checkout")])
    assert (given.code, predicted(given)) == (2, [("2.9", "given")])


def test_the_tag_of_fluxs_own_artifact_tells_the_version_and_an_upgrade(repo):
    spec = {"interval": "1m", "url": "oci://ghcr.io/fluxcd/flux-manifests", "ref": {"tag": "v2.8.7"}}
    repo.write(
        "cluster/flux.yaml", manifest("source.toolkit.fluxcd.io/v1", "OCIRepository", "flux", "flux-system", spec=spec)
    )
    repo.write("apps/greeting.yaml", config_map("greeting", "shop", {"text": "${UNSET}"}))
    branch_off(repo, repo.kustomization(postBuild=VARIABLES))
    assert predicted(repo.run(*VALIDATE, "-o", "json")) == [("2.8", "checkout")]

    repo.edit("cluster/flux.yaml", "v2.8.7", "v2.9.3")

    assert [p["file"] for p in repo.diff(*BASE).problems if p["severity"] == "error"] == ["apps/greeting.yaml"]


def test_a_flux_instance_tells_the_version(repo):
    spec = {"distribution": {"version": "2.7.x", "registry": "ghcr.io/fluxcd"}}
    repo.write(
        "cluster/flux.yaml", manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux", "flux-system", spec=spec)
    )
    repo.write("apps/a.yaml", config_map("a", "default"))
    branch_off(repo)
    repo.edit("apps/a.yaml", "blue", "red")

    assert predicted(repo.diff(*BASE)) == [("2.7", "checkout")]


def test_a_version_that_is_not_supported_is_said_once_and_a_word_is_refused(fleet):
    fleet.edit("apps/greeting.yaml", "hello", "hi")

    old, word = fleet.diff(*BASE, "--flux-version", "2.3"), fleet.diff(*BASE, "--flux-version", "newest")

    assert len([text for text in messages(old, "warning") if "2.3" in text]) == 1, old
    assert word.code == 2 and "not a version of Flux" in word.stderr


@pytest.mark.parametrize(
    "upgrade",
    [
        lambda repo: runs(repo, "1.9.4"),
        lambda repo: runs(repo, "1.8.5", "--feature-gates=StrictPostBuildSubstitutions=true"),
        lambda repo: repo.write(".fluxdiff.yaml", SETTINGS | {"clusters": [{"path": "cluster", "fluxVersion": "2.9"}]}),
    ],
    ids=["version", "gate", "settings"],
)
def test_an_upgrade_names_the_untouched_file_that_will_stop_reconciling(fleet, upgrade):
    upgrade(fleet)

    result = fleet.diff(*BASE)

    assert [(p["file"], "NAME" in p["message"]) for p in result.problems if p["severity"] == "error"] == [
        ("apps/greeting.yaml", True)
    ]


def test_a_patch_release_that_behaves_the_same_stops_nothing(fleet):
    runs(fleet, "1.8.6")
    assert fleet.diff(*BASE).code == 1


def test_a_branch_cannot_hide_its_fault_behind_an_older_version_in_the_settings(repo):
    repo.write("apps/namespace.yaml", namespace("shop"))
    branch_off(repo, repo.kustomization(postBuild=VARIABLES))
    repo.write("apps/greeting.yaml", UNSET)
    repo.write(".fluxdiff.yaml", SETTINGS | {"clusters": [{"path": "cluster", "fluxVersion": "2.7"}]})

    assert repo.diff(*BASE).code == 2


def test_an_upgrade_of_kubernetes_names_the_api_version_that_goes(repo):
    def on(version):
        repo.write(".fluxdiff.yaml", SETTINGS | {"clusters": [{"path": "cluster", "kubeVersion": version}]})

    on("1.31")
    spec = {"priorityLevelConfiguration": {"name": "catch-all"}}
    repo.write("apps/flow.yaml", manifest("flowcontrol.apiserver.k8s.io/v1beta3", "FlowSchema", "flow", spec=spec))
    branch_off(repo)
    on("1.32")

    assert [p["file"] for p in repo.diff(*BASE).problems if p["severity"] == "error"] == ["apps/flow.yaml"]


def test_validate_passes_a_sound_checkout_and_fails_it_for_a_flux_that_would_stall(fleet):
    now, upgraded = fleet.run(*VALIDATE), fleet.run(*VALIDATE, "--flux-version", "2.9")

    assert (now.code, upgraded.code) == (0, 1), (now, upgraded)
    assert "apps/greeting.yaml:" in upgraded.stdout


def test_validate_counts_what_it_cannot_render_once(repo):
    repo.write("apps/a.yaml", config_map("a", "shop"))
    source = git_repository("other", "flux-system", "https://git.example.test/other")
    branch_off(repo, repo.kustomization(), source, flux_kustomization("far", "flux-system", "other"))
    result = repo.run(*VALIDATE)
    summary = result.stdout.splitlines()[-1]

    assert (result.code, summary.count("Kustomization")) == (1, 1), result
    assert "1 Kustomization was not judged (flux-system/far)" in summary


@pytest.fixture
def faulty(repo):
    wrong = [deployment(name, "shop", replicas="two") for name in ("a", "b")]
    for obj in wrong:
        repo.write(f"apps/{obj['metadata']['name']}.yaml", obj)
    repo.write("apps/namespace.yaml", namespace("shop"))
    repo.write("jobs/a.yaml", config_map("a", "shop"))
    branch_off(repo, repo.kustomization(), repo.kustomization("jobs", dependsOn=[{"name": "aps"}]))
    return repo


def test_validate_gives_each_cause_once_with_all_its_places(faulty):
    result = faulty.run(*VALIDATE)

    assert (result.code, result.stdout.count("error: "), result.stdout.count("spec.replicas")) == (1, 2, 1), result
    assert all(place in result.stdout for place in ("apps/a.yaml:7", "apps/b.yaml:7", "cluster/jobs.yaml:"))


@pytest.mark.parametrize("format", ["json", "yaml", "markdown", "github", "flux", "html", "sarif", "junit"])
def test_validate_has_the_formats_of_a_diff(faulty, format):
    result = faulty.run(*VALIDATE, "-o", format)

    assert result.code == 1 and "apps/b.yaml" in result.stdout, result
    if format == "json":
        jsonschema.validate(result.report, json.loads((PROJECT / "docs/schema.json").read_text()))


def test_validate_asks_the_scratch_cluster(fleet):
    greedy = deployment("web", "shop")
    greedy["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": 2}, "limits": {"cpu": 1}}
    fleet.write("apps/web.yaml", greedy)

    result = fleet.run(*VALIDATE, "--scratch-cluster", "auto")

    assert result.code == 1 and "apps/web.yaml:" in result.stdout and "cpu limit" in result.stdout, result


def test_a_failure_of_the_run_is_no_finding_of_validate(fleet):
    fleet.wrap("kustomize", "kill -9 $$")
    assert fleet.run(*VALIDATE).code == 2


def test_the_hooks_judge_what_is_staged_and_not_what_lies_about(fleet):
    hooks = {hook["id"]: hook["entry"] for hook in yaml.safe_load((PROJECT / ".pre-commit-hooks.yaml").read_text())}
    commands = [
        [*hooks[name].split()[1:], "--cluster-path=cluster"] for name in ("fluxdiff-review", "fluxdiff-validate")
    ]
    fleet.write("apps/wrong.yaml", deployment("web", "shop", replicas="two"))
    assert [fleet.run(*command).code for command in commands] == [0, 0]

    fleet.git("add", "apps/wrong.yaml")

    assert [fleet.run(*command).code for command in commands] == [2, 1]

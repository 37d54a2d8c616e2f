"""With no flag, a review renders the releases that the change reaches, and downloads no other chart."""

import shutil

import pytest

from scripts.testbed.manifests import config_map
from tests.support.charts import flux_source, helm_release, settings, write_chart
from tests.support.review import BASE, branch_off, messages

GATE = ("--fail-on", "data-loss")
COLOUR = settings(colour=".Values.colour")


def in_two_kustomizations(repo, release, *others):
    """The release is in one, and everything that it reads is in another."""
    repo.write("apps/release.yaml", release)
    repo.write("infra/all.yaml", config_map("other", "shop"), *others)
    branch_off(repo, repo.kustomization(), repo.kustomization("infra"))


def from_repository(repo, name="web"):
    return helm_release(repo, name, chart="web", source=("HelmRepository", "charts"), options={"version": "1.0.0"})


def test_values_in_another_kustomization_reach_their_release(repo):
    write_chart(repo, COLOUR)
    release = helm_release(repo, valuesFrom=[{"kind": "ConfigMap", "name": "values"}])
    in_two_kustomizations(repo, release, config_map("values", repo.namespace, {"values.yaml": "colour: green"}))
    repo.edit("infra/all.yaml", "green", "red")
    quick, full = repo.diff(*BASE), repo.diff(*BASE, "--exhaustive")
    assert [entry.get("helmRelease") for entry in quick.entries.values()].count("flux-system/web") == 1
    assert len(quick.actions) == 2 and quick.report == full.report


@pytest.mark.parametrize("edited", ["charts/web/values.yaml", "charts/lib/values.yaml", "env/prod.yaml"])
def test_each_file_that_a_chart_is_made_from_reaches_its_release(repo, edited):
    needs = [{"name": "lib", "version": "1.0.0", "repository": "file://../lib"}]
    write_chart(
        repo, settings(own=".Values.colour", lib=".Values.lib.colour"), values={"colour": "blue"}, dependencies=needs
    )
    write_chart(repo, name="lib", folder="charts/lib", values={"colour": "blue"})
    repo.write("env/prod.yaml", {"colour": "blue"})
    options = {"reconcileStrategy": "Revision", "valuesFiles": [edited] * edited.startswith("env")}
    in_two_kustomizations(repo, helm_release(repo, options=options))
    repo.edit(edited, "blue", "red")
    assert list(repo.diff(*BASE).actions.values()) == ["configured"]


@pytest.mark.parametrize("edit", ["deleted", "renamed"])
def test_a_chart_that_is_gone_is_an_error(repo, edit):
    write_chart(repo, COLOUR)
    in_two_kustomizations(repo, helm_release(repo))
    chart = repo.root / "charts/web"
    shutil.rmtree(chart) if edit == "deleted" else chart.rename(chart.with_name("other"))
    result = repo.diff(*BASE)
    assert result.code == 2 and "there is no chart at charts/web" in messages(result, "error")[0]
    assert "--no-helm leaves out what the edits to" in repo.run("diff", *BASE, "--no-helm").stderr


def test_an_untouched_release_needs_neither_helm_nor_its_chart(repo):
    calls = repo.spy_on("helm")
    write_chart(repo, COLOUR)
    repository = flux_source(repo, "HelmRepository", "charts", url="http://127.0.0.1:1")
    repo.write("apps/more.yaml", from_repository(repo, "remote"), config_map("conf", "shop"))
    in_two_kustomizations(repo, helm_release(repo), repository)
    repo.edit("apps/more.yaml", "blue", "red")
    result = repo.diff(*BASE, *GATE, "--exhaustive")
    assert (result.code, result.actions, result.problems, calls()) == (0, {"ConfigMap/conf": "configured"}, [], [])


@pytest.mark.parametrize("edit", ["bumped", "removed"])
def test_charts_that_cannot_be_had_are_one_warning_and_pass_no_gate(repo, edit):
    repository = flux_source(repo, "HelmRepository", "charts", url="http://127.0.0.1:1")
    repo.write("apps/more.yaml", from_repository(repo, "one"), from_repository(repo, "two"))
    in_two_kustomizations(repo, config_map("conf", "shop"), repository)
    if edit == "bumped":
        repo.write("apps/more.yaml", repo.read("apps/more.yaml").replace("1.0.0", "1.1.0"))
    else:
        repo.remove("apps/more.yaml")
    result = repo.run("diff", *BASE, *GATE)
    assert result.code == 1 and "2 changed HelmReleases were not judged" in result.stdout, result
    assert "error" not in result.stderr and "held up" not in result.output
    assert repo.run("diff", *BASE, *GATE, "--no-helm").code == 0
    if edit == "bumped":
        assert result.stderr.count("Warning") == 1 and repo.run("diff", *BASE, "--helm").code == 2


def test_a_missing_helm_is_a_warning(repo):
    write_chart(repo, COLOUR)
    in_two_kustomizations(repo, helm_release(repo, values={"colour": "blue"}))
    repo.edit("apps/release.yaml", "blue", "red")
    repo.keep_on_path("git", "kustomize")
    result = repo.diff(*BASE, *GATE)
    assert (result.code, messages(result, "error")) == (1, [])
    assert "helm was not found" in messages(result, "warning")[0]


def test_a_chart_that_insists_on_the_api_of_an_unrendered_chart_is_rendered(repo):
    insists = '{{ if not (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}{{ fail "no CRD" }}{{ end }}'
    write_chart(repo, COLOUR, insists)
    in_two_kustomizations(repo, helm_release(repo, values={"colour": "blue"}))
    repo.edit("apps/release.yaml", "blue", "red")
    result = repo.diff(*BASE)
    assert (result.code, list(result.actions.values())) == (1, ["configured", "configured"])

"""A diff's table of charts, and the risk `major`."""

import pytest

from scripts.testbed.manifests import deployment, secret
from tests.support.charts import flux_source, helm_release, settings, write_chart
from tests.support.review import BASE, branch_off

UNRENDERED = (*BASE, "--no-helm")


def charts(result):
    return [(chart["chart"], chart["from"], chart["to"]) for chart in result.report.get("charts", [])]


def major(result):
    return [label for label, entry in result.entries.items() if "major" in entry.get("risks", [])]


def from_repository(repo, version):
    source = flux_source(repo, "HelmRepository", "charts", url="https://charts.example.test")
    return source, helm_release(repo, chart="web", source=("HelmRepository", "charts"), options={"version": version})


def holder(repo, kind, version, name="web"):
    if kind == "OCIRepository":
        return flux_source(repo, kind, name, url="oci://charts.example.test/web", ref={"tag": version})
    return flux_source(
        repo, kind, name, chart="web", version=version, sourceRef={"kind": "HelmRepository", "name": "charts"}
    )


def test_a_bump_that_is_not_rendered_is_in_every_format(repo):
    repo.write("apps/web.yaml", *from_repository(repo, "1.0.0"))
    branch_off(repo)
    repo.edit("apps/web.yaml", "1.0.0", "2.0.0")
    result = repo.diff(*UNRENDERED, "--fail-on", "major")
    assert (result.code, charts(result), major(result)) == (1, [("web", "1.0.0", "2.0.0")], ["HelmRelease/web"])
    assert "flux-system/web web 1.0.0 2.0.0" in " ".join(repo.run("diff", *UNRENDERED).stdout.split())
    assert "| `flux-system/web` | `web` | `1.0.0` | `2.0.0` |" in repo.run("diff", *UNRENDERED, "-o", "markdown").stdout


@pytest.mark.parametrize("kind", ["OCIRepository", "HelmChart"])
@pytest.mark.parametrize("folder", ["apps", "sources"])
def test_the_source_is_marked_if_its_release_is_unchanged(repo, kind, folder):
    repo.write("apps/web.yaml", helm_release(repo, chartRef={"kind": kind, "name": "web"}))
    repo.write("sources/charts.yaml", from_repository(repo, "")[0])
    repo.write(f"{folder}/chart.yaml", holder(repo, kind, "1.4.0"))
    branch_off(repo, repo.kustomization(), repo.kustomization("sources"))
    repo.edit(f"{folder}/chart.yaml", "1.4.0", "1.3.0")
    result = repo.diff(*UNRENDERED)
    assert (charts(result), major(result)) == ([("web", "1.4.0", "1.3.0")], [f"{kind}/web"])


def test_a_release_that_switches_to_a_chart_ref_is_followed(repo):
    repo.write("apps/web.yaml", *from_repository(repo, "1.0.0"))
    branch_off(repo)
    release = helm_release(repo, chartRef={"kind": "OCIRepository", "name": "web"})
    repo.write("apps/web.yaml", release, holder(repo, "OCIRepository", "2.0.0"))
    result = repo.diff(*UNRENDERED)
    assert (charts(result), major(result)) == ([("web", "1.0.0", "2.0.0")], ["HelmRelease/web"])


def test_a_chart_in_git_is_marked_although_its_release_is_unchanged(repo):
    write_chart(repo, settings(version=".Chart.Version"))
    repo.write("apps/web.yaml", helm_release(repo))
    branch_off(repo)
    repo.edit("charts/web/Chart.yaml", "1.0.0", "2.0.0")
    assert "risk major: HelmRelease/flux-system/web: the chart web moves" in repo.run("diff", *BASE).stdout


def test_a_workload_is_marked_for_its_image(repo):
    web = deployment("web", "shop")
    container = web["spec"]["template"]["spec"]["containers"][0]
    container["image"] = "postgres:15.4-alpine"
    repo.write("apps/web.yaml", web)
    branch_off(repo)
    repo.edit("apps/web.yaml", "15.4", "16.0")
    assert major(repo.diff(*BASE)) == ["Deployment/web"]


def test_a_hidden_version_is_neither_shown_nor_judged(repo):
    repo.write("apps/web.yaml", *from_repository(repo, "${version}"))
    repo.write("cluster/vars.yaml", secret("vars", repo.namespace, {"version": "17.31.5"}))
    branch_off(repo, repo.kustomization(postBuild={"substituteFrom": [{"kind": "Secret", "name": "vars"}]}))
    repo.write("cluster/vars.yaml", secret("vars", repo.namespace, {"version": "18.42.6"}))
    result = repo.diff(*UNRENDERED)
    assert len(charts(result)) == 1 and not (major(result) or result.shows("17.31.5") or result.shows("18.42.6"))

"""`diff hr` and `build hr`, and what a report says of releases and their charts."""

import pytest

from scripts.testbed.manifests import config_map, custom_resource_definition, git_repository
from tests.support.charts import ChartServer, flux_source, helm_release, package, settings, write_chart
from tests.support.review import BASE, branch_off, changes

COLOUR = settings(colour=".Values.colour")
BUILD = ("--dry-run", "--cluster-path", "cluster")


def write_releases(repo, colour, *others):
    releases = (helm_release(repo, name, values={"colour": colour}) for name in ("web", "other"))
    repo.write("apps/all.yaml", *releases, config_map("plain", repo.namespace, {"colour": colour}), *others)


@pytest.fixture
def two_releases(repo):
    write_chart(repo, COLOUR)
    write_releases(repo, "blue")
    branch_off(repo)
    write_releases(repo, "red")
    return repo


def test_diff_hr_shows_one_release_with_no_need_of_the_helm_flag(two_releases):
    result = two_releases.diff("hr", "web", *BASE)

    assert (result.code, result.actions) == (1, {"HelmRelease/web": "configured", "ConfigMap/web": "configured"})


def test_build_hr_prints_the_objects_of_one_release(two_releases):
    result = two_releases.run("build", "hr", "web", *BUILD)

    assert {label: obj["data"] for label, obj in result.objects.items()} == {"ConfigMap/web": {"colour": "red"}}


def test_a_release_that_does_not_exist_is_an_error_that_names_it(two_releases):
    result = two_releases.run("diff", "hr", "absent", *BASE)

    assert (result.code, "no HelmRelease absent" in result.stderr) == (2, True)


@pytest.mark.parametrize("flags", [["--helm"], []], ids=["rendered", "from the spec"])
def test_markdown_has_a_table_of_chart_versions(repo, tmp_path, flags):
    with ChartServer(tmp_path / "charts") as server:
        for version in ("1.0.0", "1.1.0"):
            package(repo, server.folder, version, COLOUR)
        release = helm_release(repo, chart="web", source=("HelmRepository", "charts"), options={"version": "1.0.0"})
        repo.write("apps/all.yaml", flux_source(repo, "HelmRepository", "charts", url=server.url), release)
        branch_off(repo)
        repo.edit("apps/all.yaml", "1.0.0", "1.1.0")

        result = repo.run("diff", *BASE, *flags, "-o", "markdown")

    assert "| HelmRelease | Chart | From | To |\n|---|---|---|---|\n" in result.stdout
    assert "| `flux-system/web` | `web` | `1.0.0` | `1.1.0` |\n" in result.stdout


def test_the_summary_counts_each_release_that_was_not_rendered(two_releases):
    elsewhere = git_repository("elsewhere", two_releases.namespace, "https://git.example.test/someone/else")
    unreachable = helm_release(two_releases, "unreachable", source=("GitRepository", "elsewhere"))
    write_releases(two_releases, "red", elsewhere, unreachable, helm_release(two_releases, "lost", chart="./absent"))

    result = two_releases.run("diff", *BASE, "--helm")

    assert "; 2 HelmReleases were not rendered;" in result.stdout.splitlines()[-1]


def test_a_review_downloads_an_untouched_chart_for_the_crd_that_another_asks_for(repo, tmp_path):
    write_chart(repo, settings(seen='print .Values.colour "-" (.Capabilities.APIVersions.Has "example.test/v1")'))
    repo.write("values/all.yaml", config_map("values", repo.namespace, {"values.yaml": "colour: blue"}))
    repo.write("apps/web.yaml", helm_release(repo, valuesFrom=[{"kind": "ConfigMap", "name": "values"}]))
    with ChartServer(tmp_path / "charts") as server:
        package(repo, server.folder, "1.0.0", custom_resource_definition("Widget", "example.test"), name="widgets")
        source = flux_source(repo, "HelmRepository", "charts", url=server.url)
        repo.write(
            "crds/all.yaml", source, helm_release(repo, "crds", chart="widgets", source=(source["kind"], "charts"))
        )
        branch_off(repo, *map(repo.kustomization, ("apps", "values", "crds")))
        repo.edit("values/all.yaml", "blue", "red")

        result = repo.diff(*BASE, "--helm")

    assert changes(result.entries["ConfigMap/web"])["/data/seen"] == ("blue-true", "red-true")


def test_a_source_that_is_pinned_gives_its_commit_to_the_charts_version(repo):
    write_chart(repo, settings(version=".Chart.Version"))
    commit = repo.commit().rpartition(":")[2]
    pinned = git_repository("pinned", repo.namespace, repo.url, ref={"commit": commit})
    release = helm_release(repo, source=("GitRepository", "pinned"), options={"reconcileStrategy": "Revision"})
    repo.write("apps/web.yaml", pinned, release)
    branch_off(repo)

    assert repo.run("build", "hr", "web", *BUILD).objects["ConfigMap/web"]["data"] == {
        "version": f"1.0.0+{commit[:12]}"
    }


def test_a_reinstall_that_cannot_be_rendered_warns_that_the_uninstall_comes_first(two_releases):
    write_chart(two_releases, '{{ fail "broken" }}', name="broken")
    two_releases.write("apps/all.yaml", helm_release(two_releases, chart="./charts/broken"))

    result = two_releases.diff("hr", "web", *BASE)

    assert (result.code, "its objects will be gone" in result.stderr) == (2, True)


def test_a_review_names_an_untouched_release_that_follows_the_revision(repo):
    write_chart(repo, COLOUR)
    follower = helm_release(repo, options={"reconcileStrategy": "Revision"})
    repo.write("apps/all.yaml", follower, helm_release(repo, "idle"))
    branch_off(repo)
    repo.write("README.md", "words")

    result = repo.diff(*BASE, "--helm")

    assert (result.code, [p["message"].rpartition(": ")[2] for p in result.problems]) == (0, ["flux-system/web"])

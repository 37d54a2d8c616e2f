"""Where a review finds the schemas of custom resources, and what the built-in checks add."""

import base64
import json
import random

import pytest
import yaml

from scripts.testbed import manifests
from tests.support.charts import ChartServer, flux_source, helm_release, package, settings, write_chart
from tests.support.pools import GROUP, SIZES, pool, pool_crd, pool_schema
from tests.support.review import BASE, branch_off, messages

REVIEW = (*BASE, "--scratch-cluster", "never")
MISTYPED = ["Pool/flux-system/main: spec.min must be a whole number"]
SETTINGS = {"apiVersion": "fluxdiff/v1", "kind": "Settings"}


def start(repo, *others):
    repo.write("apps/a.yaml", manifests.config_map("a", repo.namespace))
    branch_off(repo, repo.kustomization(), *map(repo.kustomization, others))


def is_validated(result):
    return "notValidated" not in result.entries["Pool/main"].get("caveats", [])


@pytest.fixture
def server(repo):
    with ChartServer(repo.root.parent / "served") as running:
        yield running


def publish(repo, server, *names, operator):
    """A Kustomization and a release for each name. Only the chart `operator` has the CRD, as a template."""
    repo.write("cluster/charts.yaml", flux_source(repo, "HelmRepository", "charts", url=server.url))
    for name in names:
        template = yaml.safe_dump(pool_crd()) if name == operator else settings(a="1")
        package(repo, server.folder, "1.0.0", template, name=name)
        release = helm_release(
            repo, name, chart=name, source=("HelmRepository", "charts"), options={"version": "1.0.0"}
        )
        repo.write(f"{name}/release.yaml", release)
    start(repo, *names)
    repo.write("apps/pool.yaml", pool(min="few"))


def archives(server):
    return [path for path in server.paths if path.endswith(".tgz")]


def test_crd_of_an_untouched_local_chart_judges_and_no_helm_leaves_it_out(repo):
    write_chart(repo, settings(a="1"))
    repo.write("charts/web/crds/pool.yaml", pool_crd())
    repo.write("infra/release.yaml", helm_release(repo))
    start(repo, "infra")
    repo.write("apps/pool.yaml", pool(min="few"))

    result = repo.diff(*REVIEW)

    assert messages(result, "error") == MISTYPED and is_validated(result)
    assert [section["name"] for section in result.report["kustomizations"]] == ["apps"]
    assert not is_validated(repo.diff(*REVIEW, "--no-helm"))


def test_only_the_likely_chart_of_a_fleet_is_downloaded_and_only_once(repo, server):
    publish(repo, server, *(f"app{number}" for number in range(7)), "pools-operator", operator="pools-operator")

    assert messages(repo.diff(*REVIEW), "error") == MISTYPED
    assert messages(repo.diff(*REVIEW, "--offline"), "error") == MISTYPED
    assert archives(server) == ["/pools-operator-1.0.0.tgz"]


def test_release_that_a_review_has_rendered_is_found_again_whatever_its_name(repo, server):
    publish(repo, server, *(f"app{number}" for number in range(7)), operator="app5")
    assert not is_validated(repo.diff(*REVIEW)) and not archives(server)
    repo.edit("app5/release.yaml", "interval: 1m", "interval: 2m")
    assert is_validated(repo.diff(*REVIEW))
    repo.git("restore", "app5")

    assert messages(repo.diff(*REVIEW), "error") == MISTYPED


def test_chart_that_cannot_be_had_only_leaves_the_object_not_validated(repo, server):
    publish(repo, server, "web", operator="web")
    server.login = "user:password"

    result = repo.run("diff", *REVIEW)

    assert (result.code, result.stderr) == (1, "") and server.paths
    assert result.stdout.splitlines()[-1].startswith("1 created, 1 unchanged; 1 changed object was not validated;")


def test_checkout_comes_before_a_catalogue(repo):
    repo.write(f"../schemas/{GROUP}/pool_v1.json", json.dumps(pool_schema({"min": {"type": "string"}})))
    repo.write("apps/crd.yaml", pool_crd())
    start(repo)
    repo.write("apps/pool.yaml", pool(min="few"))

    assert messages(repo.diff(*REVIEW, "--schemas", "../schemas"), "error") == MISTYPED


def test_catalogue_at_a_url(repo, server):
    repo.write(f"../served/{GROUP}/pool_v1.json", json.dumps(pool_schema()))
    start(repo)
    repo.write("apps/pool.yaml", pool(min="few"), pool(name="other", group="other.test"))

    for flags in ([], ["--offline"]):
        result = repo.diff(*REVIEW, "--schemas", server.url, *flags)
        assert [problem["message"] for problem in result.problems] == MISTYPED
        assert result.entries["Pool/other"]["caveats"] == ["notValidated"]
    server.login = "user:password"
    result = repo.diff(*REVIEW, "--schemas", server.url)
    assert result.code == 1 and "HTTP status 401" in messages(result, "warning")[0]


def test_misspelt_place_of_schemas_is_an_error_before_any_is_needed(repo):
    start(repo)

    result = repo.run("diff", *REVIEW, "--schemas", "absent")

    assert result.code == 2 and "--schemas absent: there is no such folder" in result.stderr


@pytest.mark.parametrize("hiding", ["loosened", "unlisted"])
def test_branch_cannot_hide_its_fault_from_the_schemas_of_the_settings(repo, hiding):
    repo.write(".fluxdiff.yaml", SETTINGS | {"schemas": ["schemas"]})
    repo.write("schemas/pool.yaml", pool_crd())
    start(repo)
    repo.write("apps/pool.yaml", pool(min="few"))
    if hiding == "loosened":
        repo.write("schemas/pool.yaml", pool_crd({"min": {"type": "string"}}))
    else:
        repo.write(".fluxdiff.yaml", SETTINGS)

    assert messages(repo.diff(*REVIEW), "error") == MISTYPED


@pytest.mark.parametrize(
    ("properties", "severity", "said"),
    [
        ({"maximum": SIZES["maximum"]}, "error", "spec.min is not a known field"),
        (
            {"min": {"type": "integer", "minimum": 2}},
            "warning",
            "spec.min must be at least 2 (the server lets it pass only while it stays as it is)",
        ),
    ],
)
def test_changed_crd_judges_an_untouched_object(repo, properties, severity, said):
    repo.write("infra/crd.yaml", pool_crd())
    repo.write("apps/pool.yaml", pool(min=1))
    start(repo, "infra")
    repo.write("infra/crd.yaml", pool_crd(properties))

    (problem,) = repo.diff(*REVIEW).problems

    assert (problem["severity"], problem["file"]) == (severity, "apps/pool.yaml")
    assert problem["message"] == f"Pool/flux-system/main: it is not edited, but now {said}"


@pytest.mark.parametrize(("policy", "code"), [("Skip", 1), ("CreateReplace", 2)])
def test_crd_that_helm_will_not_replace_judges_no_untouched_object(repo, policy, code):
    write_chart(repo, settings(a=".Chart.Version"))
    repo.write("charts/web/crds/pool.yaml", pool_crd())
    repo.write("infra/release.yaml", helm_release(repo, upgrade={"crds": policy}))
    repo.write("apps/pool.yaml", pool(min=1))
    start(repo, "infra")
    write_chart(repo, settings(a=".Chart.Version"), version="2.0.0")
    repo.write("charts/web/crds/pool.yaml", pool_crd({"maximum": SIZES["maximum"]}))

    assert repo.diff(*REVIEW).code == code


def test_object_with_no_namespace_is_refused_unless_something_gives_it_one(repo):
    repo.write("placed/a.yaml", manifests.config_map("placed"))
    repo.write("apps/crd.yaml", pool_crd())
    branch_off(repo, repo.kustomization(), repo.kustomization("placed", targetNamespace="a"))
    repo.write("placed/b.yaml", manifests.config_map("b"))
    repo.write("apps/new.yaml", manifests.config_map("lost"), pool(None), manifests.namespace("c"))

    errors = messages(repo.diff(*REVIEW), "error")

    assert sorted(error.partition(" is required")[0] for error in errors) == [
        "ConfigMap/lost: metadata.namespace",
        "Pool/main: metadata.namespace",
    ]
    assert not repo.diff("--base", "main", "--path", "apps", "--scratch-cluster", "never").problems


@pytest.mark.parametrize(("kilobytes", "code"), [(600, 1), (900, 2)])
def test_release_that_is_too_large_for_its_secret(repo, kilobytes, code):
    start(repo)
    write_chart(repo, settings(a="1"))
    repo.write("charts/web/files/data.txt", base64.b64encode(random.Random(1).randbytes(kilobytes * 768)).decode())
    repo.write("apps/release.yaml", helm_release(repo))

    result = repo.diff(*REVIEW)

    assert result.code == code and ("Helm cannot record the release" in result.stdout) == (code == 2)

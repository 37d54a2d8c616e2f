"""Two clusters side by side."""

import json
from pathlib import Path

import jsonschema
import pytest

from scripts.testbed.manifests import config_map, deployment, flux_kustomization, git_repository, overlay, secret
from tests.support.charts import flux_source, helm_release, settings, write_chart
from tests.support.review import SOPS

STAGES = ("prod", "staging")
CANARY = "canary-4f1c9b7e2d"


def bootstrapped(name, path, source="flux-system", **spec):
    return flux_kustomization(name, "flux-system", source, path=f"./{path}", **spec)


def compare(repo, *arguments, **options):
    return repo.run("compare", "clusters/prod", "clusters/staging", *arguments, **options)


def results(repo, *arguments):
    found = compare(repo, *arguments, "-o", "json").report["objects"]
    return {f"{o['kind']}/{o['name']}": o["result"] for o in found if o["result"] != "same"}


def running(image):
    workload = deployment("web", "shop")
    workload["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return workload


@pytest.fixture
def fleet(repo):
    for stage in STAGES:
        source = git_repository("flux-system", "flux-system", repo.url)
        source["spec"]["interval"] = f"{len(stage)}m"
        repo.write(
            f"clusters/{stage}/flux-system/gotk-sync.yaml", source, bootstrapped("flux-system", f"clusters/{stage}")
        )
        repo.write(f"clusters/{stage}/apps.yaml", bootstrapped("apps", f"apps/{stage}"))
        repo.write(f"apps/{stage}/conf.yaml", config_map("conf", "shop"))
    repo.commit()
    return repo


@pytest.fixture
def apart(fleet):
    fleet.write("apps/prod/web.yaml", running("shop/web:1.0.0"), config_map("legacy", "shop"))
    fleet.write("apps/staging/web.yaml", running("shop/web:2.0.0"))
    fleet.write("clusters/staging/preview.yaml", bootstrapped("preview", "preview"))
    fleet.write("preview/all.yaml", config_map("one", "shop"), config_map("two", "shop"))
    return fleet


def test_the_sync_and_each_clusters_own_paths_are_no_difference(fleet):
    result = compare(fleet)
    assert (result.code, result.stdout) == (0, "2 the same\n")


def test_an_object_is_the_same_under_an_owner_of_another_name(fleet):
    fleet.write("clusters/prod/apps.yaml", bootstrapped("shop", "apps/prod"))
    assert results(fleet) == {"Kustomization/shop": "onlyInFirst", "Kustomization/apps": "onlyInSecond"}
    assert results(fleet, "ks", "apps") == {"Kustomization/apps": "onlyInSecond"}


def test_versions_come_first_and_then_what_is_only_in_one_and_then_the_diffs(apart):
    result = compare(apart)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines() if line]
    assert lines[1:6] == [
        "Deployment/shop/web web 1.0.0 2.0.0",
        "Only in clusters/prod:",
        "ConfigMap/shop/legacy",
        "Only in clusters/staging:",
        "Kustomization/flux-system/preview, with 2 objects",
    ]
    assert result.code == 1 and "image: shop/web:2.0.0" in result.stdout


@pytest.mark.parametrize("output", ["text", "flux", "name", "json", "yaml", "markdown", "github"])
def test_no_format_speaks_of_a_change_or_a_risk(apart, output):
    result = compare(apart, "-o", output)
    assert result.code == 1 and ("only in clusters/prod" if output == "github" else "legacy") in result.stdout
    assert not [
        word for word in ("created", "deleted", "configured", "risk", "merged") if word in result.output.lower()
    ]


def test_json_follows_the_schema(apart):
    report = compare(apart, "-o", "json").report
    jsonschema.validate(report, json.loads((Path(__file__).parents[2] / "docs/schema.json").read_text()))
    assert report["summary"] == {"onlyInSecond": 3, "different": 1, "onlyInFirst": 1, "same": 2}


def test_a_difference_that_objects_share_is_said_once(fleet):
    for stage in STAGES:
        fleet.write(f"apps/{stage}/conf.yaml", *(config_map(name, "shop", {"stage": stage}) for name in "ab"))
    assert compare(fleet).stdout.splitlines()[1:6] == [
        "configmap/a differs (namespace shop)",
        "@@ data (also in shop/b)",
        "-  stage: prod",
        "+  stage: staging",
        "",
    ]


def test_hide_folds_a_diff_and_keeps_its_versions(apart):
    printed = compare(apart, "--hide", "Deployment").stdout
    assert "its diff is hidden" in printed and "2.0.0" in printed and "@@" not in printed


def test_the_users_own_diff_program_gets_both_sides(apart):
    printed = compare(apart, env={"KUBECTL_EXTERNAL_DIFF": "diff -ru"}).stdout
    assert "clusters.prod/" in printed and printed.count("image: shop/web:2.0.0") == 1


def test_a_name_narrows_it_even_if_one_cluster_lacks_it(apart):
    assert set(results(apart, "preview")) == {"Kustomization/preview", "ConfigMap/one", "ConfigMap/two"}
    misspelt = compare(apart, "previev")
    assert misspelt.code == 2 and "did you mean preview" in misspelt.stderr


def test_a_commit_is_compared_in_place_of_the_working_tree(apart):
    assert compare(apart, "--revision", "HEAD").code == 0


def test_a_folder_that_is_not_there_is_an_error(fleet):
    result = fleet.run("compare", "clusters/prod", "clusters/nope")
    assert result.code == 2 and "clusters/nope: there is no such folder" in result.stderr


def test_generated_objects_are_paired_and_their_users_are_the_same(fleet):
    web = deployment("web", "shop")
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [
        {"configMapRef": {"name": "env"}},
        {"secretRef": {"name": "key"}},
    ]
    for stage in STAGES:
        fleet.write(f"apps/{stage}/web.yaml", web)
        generators = {
            "configMapGenerator": [{"name": "env", "literals": [f"stage={stage}"]}],
            "secretGenerator": [{"name": "key", "literals": [f"key={CANARY}{stage}"]}],
        }
        fleet.write(f"apps/{stage}/kustomization.yaml", overlay("web.yaml") | generators | {"namespace": "shop"})
    assert results(fleet) == {"ConfigMap/env": "different", "Secret/key": "different"}
    assert not compare(fleet).shows(CANARY)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("name", ["apps", "renamed"])
def test_what_one_side_could_not_render_is_not_only_in_the_other(fleet, stage, name):
    other = git_repository("other", "flux-system", "https://git.example.test/other")
    fleet.write(f"clusters/{stage}/apps.yaml", other, bootstrapped(name, "apps", "other"))
    assert results(fleet)["ConfigMap/conf"] == "notCompared"


def test_what_neither_side_could_render_is_not_the_same(fleet):
    other = git_repository("other", "flux-system", "https://git.example.test/other")
    for stage in STAGES:
        fleet.write(f"clusters/{stage}/apps.yaml", other, bootstrapped("apps", f"apps/{stage}", "other"))
    result = compare(fleet)
    assert result.code == 1 and "Kustomization/flux-system/apps in clusters/prod and clusters/staging" in result.stdout
    assert "differs" not in result.stdout


def test_a_broken_build_is_an_error_that_names_its_cluster(fleet):
    fleet.write("apps/prod/kustomization.yaml", overlay("missing.yaml"))
    result = compare(fleet)
    assert result.code == 2 and "in clusters/prod" in result.stderr and "only in" not in result.stdout.lower()


def test_an_unknown_variable_is_not_the_same_until_the_settings_give_it(fleet):
    reads = {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}
    for stage in STAGES:
        fleet.write(f"clusters/{stage}/apps.yaml", bootstrapped("apps", f"apps/{stage}", postBuild=reads))
        fleet.write(f"apps/{stage}/conf.yaml", config_map("conf", "shop", {"zone": "${zone}"}))
    assert results(fleet) == {"ConfigMap/conf": "notCompared"}
    clusters = [{"path": f"clusters/{stage}", "variables": {"zone": stage}} for stage in STAGES]
    fleet.write(".fluxdiff.yaml", {"apiVersion": "fluxdiff/v1", "kind": "Settings", "clusters": clusters})
    assert results(fleet) == {"ConfigMap/conf": "different"}


def test_two_ciphertexts_are_compared_only_with_the_key(fleet):
    for stage in STAGES:
        fleet.write(f"clusters/{stage}/apps.yaml", bootstrapped("apps", f"apps/{stage}", decryption=SOPS))
        fleet.encrypt(f"apps/{stage}/key.yaml", secret("key", "shop", {"key": CANARY}))
    assert results(fleet) == {"Secret/key": "notCompared"}
    fleet.use_key()
    assert results(fleet, "--decrypt") == {}


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("output", ["text", "json", "markdown"])
def test_what_is_secret_on_one_side_is_hidden_on_both(fleet, stage, output):
    for own in STAGES:
        fleet.write(f"apps/{own}/web.yaml", running(f"shop/web:{CANARY}-b"))
    reads = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}
    variables = secret("vars", "flux-system", {"tag": f"{CANARY}-a"})
    fleet.write(f"clusters/{stage}/apps.yaml", variables, bootstrapped("apps", f"apps/{stage}", postBuild=reads))
    fleet.write(f"apps/{stage}/web.yaml", running("shop/web:${tag}"))
    result = compare(fleet, "-o", output)
    assert "***" in result.stdout and not result.shows(CANARY)


def test_the_version_of_a_chart_is_found_through_its_chart_ref(fleet):
    release = helm_release(fleet, chartRef={"kind": "OCIRepository", "name": "web"})
    for stage, tag in zip(STAGES, ("1.0.0", "1.1.0"), strict=True):
        source = flux_source(fleet, "OCIRepository", "web", url="oci://charts.example.test/web", ref={"tag": tag})
        fleet.write(f"apps/{stage}/web.yaml", release, source)
    (found,) = compare(fleet, "-o", "json").report["versions"]
    assert (found["name"], found["object"]["kind"], found["first"], found["second"]) == (
        "web",
        "HelmRelease",
        "1.0.0",
        "1.1.0",
    )


@pytest.mark.parametrize("arguments", [["--helm"], ["hr", "web"]], ids=" ".join)
def test_charts_are_rendered_on_request(fleet, arguments):
    write_chart(fleet, settings(size=".Values.size"))
    for stage in STAGES:
        release = helm_release(fleet, source=("GitRepository", "flux-system"), values={"size": stage})
        fleet.write(f"apps/{stage}/web.yaml", release)
    assert results(fleet) == {"HelmRelease/web": "different"}
    assert results(fleet, *arguments) == {"HelmRelease/web": "different", "ConfigMap/web": "different"}


def test_every_format_tells_of_what_was_not_rendered_and_none_speaks_of_risks(fleet):
    far = git_repository("far", "flux-system", "https://git.example.test/far")
    fleet.write("clusters/prod/far.yaml", far, bootstrapped("far", "far", "far"))

    junit, sarif, html = (compare(fleet, "-o", format).stdout for format in ("junit", "sarif", "html"))

    assert 'type="not judged"' in junit and "far was not judged" in sarif and "No risk was found" not in html

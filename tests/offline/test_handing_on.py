"""What other programs read: SARIF, JUnit, and a folder of objects for a policy tool."""

import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from scripts import tools
from scripts.testbed.manifests import config_map, deployment, manifest, namespace, secret, volume_claim
from tests.support.manual import PROJECT
from tests.support.repo import INSTALLED_PROGRAM
from tests.support.review import BASE, branch_off

HOSTILE = "<b>&\x1b[2J]]>{0}[a](b)"


@pytest.fixture
def changed(repo):
    repo.write("apps/kept.yaml", namespace("shop"), config_map("kept", "shop"))
    repo.write("apps/data.yaml", volume_claim("data", "shop"))
    repo.write("apps/web.yaml", deployment("web", "shop"))
    branch_off(repo)
    repo.remove("apps/data.yaml")
    repo.edit("apps/web.yaml", "app:1", "app:latest")
    repo.write("apps/login.yaml", secret("login", "shop", {"password": "canary"}))
    return repo


def test_sarif_has_a_result_with_a_place_for_each_problem_and_risk(changed):
    changed.write("apps/my café.yaml", deployment("wrong", "shop", replicas="two"))

    (run,) = changed.run("diff", *BASE, "-o", "sarif").report["runs"]

    places = {own["ruleId"]: own["locations"][0]["physicalLocation"] for own in run["results"]}
    assert {"error", "data-loss", "restart"} <= places.keys() <= {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert (places["error"]["artifactLocation"]["uri"], places["error"]["region"]) == (
        "apps/my%20caf%C3%A9.yaml",
        {"startLine": 7},
    )


@pytest.mark.parametrize(
    ("fail_on", "failures"), [("none", []), ("data-loss", ["risk data-loss"]), ("deleted", ["deleted"])]
)
def test_junit_fails_the_cases_that_fail_the_run(changed, fail_on, failures):
    result = changed.run("diff", *BASE, "-o", "junit", "--fail-on", fail_on)

    root = ElementTree.fromstring(result.stdout)
    assert [failure.get("type") for failure in root.iter("failure")] == failures
    assert (result.code, root.get("failures")) == (len(failures), str(len(failures)))


def test_the_checkouts_text_stays_text_in_xml_and_sarif(changed):
    changed.write(f"apps/{HOSTILE}.yaml", "kind: [\n")
    changed.write("apps/kustomization.yaml", {"resources": [f"{HOSTILE}.yaml"]})

    root = ElementTree.fromstring(changed.run("diff", *BASE, "-o", "junit").stdout)
    (run,) = changed.run("diff", *BASE, "-o", "sarif").report["runs"]

    assert not list(root.iter("b")) and "<b>&" in next(root.iter("failure")).text
    assert re.fullmatch(r"[\w%/.]+", run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"])


def written(folder):
    return {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}


def test_a_build_since_a_base_writes_a_file_for_each_new_or_changed_object(changed):
    folder = changed.folder / "rendered"
    changed.run("build", "--dry-run", "--cluster-path", "cluster", "--output-dir", folder)
    assert "cluster/shop/configmap_kept.yaml" in written(folder)

    result = changed.run("build", *BASE, "--output-dir", folder)

    files = written(folder)
    assert (result.code, sorted(files)) == (
        0,
        ["cluster/shop/deployment.apps_web.yaml", "cluster/shop/secret_login.yaml"],
    )
    assert files["cluster/shop/secret_login.yaml"].startswith("# fluxdiff source: apps/login.yaml:1\n")
    assert "canary" not in str(files)


def test_a_folder_that_holds_anything_else_is_refused_and_left_alone(changed):
    mine = changed.write("../rendered/notes/mine.yaml", "a: 1\n")

    result = changed.run("build", *BASE, "--output-dir", "../rendered")

    assert result.code == 2 and "mine.yaml" in result.stderr
    assert written(mine.parents[1]) == {"notes/mine.yaml": "a: 1\n"}


def test_a_name_cannot_lead_out_of_the_folder(changed):
    changed.write("apps/role.yaml", manifest("example.test/v1", "Thing", "../../../../out", ".."))

    changed.run("build", *BASE, "--output-dir", "../a/b/rendered")

    files = list(written(changed.folder / "a"))
    assert len(files) == 3 and all(file.startswith("b/rendered/cluster/") for file in files)


@pytest.mark.parametrize("command", [("build", "--output-dir"), ("diff", "--html-file")], ids=" ".join)
def test_a_link_in_the_checkout_cannot_choose_what_is_overwritten(changed, command):
    (changed.root / "out").symlink_to(changed.folder / "elsewhere")

    result = changed.run(command[0], *BASE, command[1], "out")

    assert (result.code, (changed.folder / "elsewhere").exists()) == (2, False)


def test_the_page_on_policies_can_be_followed(changed):
    page = (PROJECT / "docs/how-to/policies.md").read_text()
    (policy,), (script,) = (re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL) for language in ("rego", "shell"))
    changed.write("policy/images.rego", policy)
    changed.write(
        ".fluxdiff.yaml", {"apiVersion": "fluxdiff/v1", "kind": "Settings", "clusters": [{"path": "cluster"}]}
    )
    changed.git("update-ref", "refs/remotes/origin/main", "main")
    path = f"{Path(INSTALLED_PROGRAM).parent}:{tools.conda_programs(tools.CONFTEST)}:{changed.env['PATH']}"

    def follow():
        env = changed.env | {"PATH": path}
        return subprocess.run(["sh", "-ec", script], cwd=changed.root, env=env, capture_output=True, text=True)

    refused = follow()
    changed.edit("apps/web.yaml", "app:latest", "app:2")

    assert refused.returncode == 1 and "deployment.apps_web.yaml" in refused.stdout, refused
    assert follow().returncode == 0

"""The commands that the manual shows run on the example fleet, and print what it says they print."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from scripts import demo, manifests
from scripts.local_cluster import LocalCluster
from tests.support.repo import INSTALLED_PROGRAM

PROJECT = Path(__file__).parents[2]
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|console|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
CI_COMMAND = re.compile(r"(kubectl-fluxdiff diff .*)\n\s*(--.*?) > ")
CI_VARIABLES = {"GITHUB_BASE_REF": "main", "CI_MERGE_REQUEST_DIFF_BASE_SHA": "origin/main"}

pytestmark = pytest.mark.xdist_group("docs")


def examples(page):
    """Each command with the `cd` and `export` lines before it, and the lines that it should print."""
    for language, block in BLOCK.findall(page.read_text()):
        if language == "yaml":
            yield from ((" ".join(parts), []) for parts in CI_COMMAND.findall(block))
            continue
        lines = block.splitlines()
        commands = lines if language == "sh" else [line[2:] for line in lines if line.startswith("$ ")]
        printed = [] if language == "sh" else [line for line in lines if not line.startswith("$ ")]
        setup = [line for line in commands if line.startswith(("cd ", "export "))]
        yield from (("\n".join([*setup, line]), printed) for line in commands if line.startswith("kubectl fluxdiff"))


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A cluster of its own, since the example has fixed names."""
    folder = tmp_path_factory.mktemp("docs")
    with LocalCluster(folder / "cluster") as cluster:
        checkout = demo.deploy_fleet(folder, cluster)
        checkout.git("update-ref", "refs/remotes/origin/main", "HEAD")
        checkout.git("apply", str(demo.CHANGES))
        shutil.copytree(PROJECT / "examples/plugins", checkout.root / "examples/plugins")
        owner = cluster.get(manifests.deployment("shop", "shop"))
        template = owner["spec"]["template"]
        for api_version, kind, name, spec in (
            ("apps/v1", "ReplicaSet", "shop-5d9c7b", {"selector": owner["spec"]["selector"], "template": template}),
            ("v1", "Pod", "shop-5d9c7b-x2x4k", template["spec"]),
        ):
            owned = manifests.manifest(api_version, kind, name, "shop", spec=spec)
            reference = {key: (owner | owner["metadata"])[key] for key in ("apiVersion", "kind", "name", "uid")}
            owned["metadata"]["ownerReferences"] = [reference]
            owner = cluster.apply(owned)
        checkout.use_key()
        checkout.env |= CI_VARIABLES | {"KUBECONFIG": str(cluster.kubeconfig)}
        checkout.env["PATH"] = f"{Path(INSTALLED_PROGRAM).parent}:{checkout.env['PATH']}"
        yield checkout
    assert not [request for request in cluster.requests() if request.is_write]


@pytest.mark.parametrize("page", [page for page in PAGES if list(examples(page))], ids=lambda page: page.name)
def test_each_command_runs_and_prints_what_the_page_shows(checkout, page):
    for command, printed in examples(page):
        done = subprocess.run(
            ["sh", "-c", command], cwd=checkout.root, env=checkout.env, capture_output=True, text=True
        )
        assert done.returncode in (0, 1) and done.stdout and "error" not in done.stderr, (command, done.stderr)
        remaining = iter(done.stdout.splitlines())
        for line in printed:
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert line == "…" or any(re.fullmatch(pattern, actual) for actual in remaining), (line, done.stdout)


def test_every_link_leads_to_a_file_and_the_readme_lists_every_page():
    links = {(page, target) for page in PAGES for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())}
    assert [(page.name, target) for page, target in links if not (page.parent / target).exists()] == []
    assert {PROJECT / target for page, target in links if page.name == "README.md"} >= set(PAGES[1:])

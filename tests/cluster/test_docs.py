"""The commands that the manual shows run on the example fleet, and print what it says they print.

Where a page shows no output, docs_output/ has it. RECORD_DOCS=1 rewrites the files there that no longer match.
In a new record, put `…` for whatever varies with the machine.
"""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from scripts import demo, manifests
from scripts.local_cluster import LocalCluster
from tests.support.manual import examples, matches
from tests.support.repo import INSTALLED_PROGRAM

PROJECT = Path(__file__).parents[2]
PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
EXAMPLES = list(dict.fromkeys(example for page in PAGES for example in examples(page.read_text())))
UNSHOWN = [example for example in EXAMPLES if example.shown is None]
RECORDS = Path(__file__).parent / "docs_output"
RECORDING = bool(os.environ.get("RECORD_DOCS"))
CI_VARIABLES = {"GITHUB_BASE_REF": "main", "CI_MERGE_REQUEST_DIFF_BASE_SHA": "origin/main"}
COMMIT = re.compile(r"\b(?:[0-9a-f]{40}|[0-9a-f]{12})\b")

pytestmark = pytest.mark.xdist_group("docs")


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


def name_of(example):
    words = "-".join(re.findall(r"[a-z0-9]+", example.command.lower())[2:8])
    return f"{words}-{hashlib.sha256(example.script.encode()).hexdigest()[:4]}"


def run(checkout, example):
    command = ["sh", "-c", example.script]
    done = subprocess.run(command, cwd=checkout.root, env=checkout.env, capture_output=True, text=True)
    assert done.returncode in (0, 1) and done.stdout and "error" not in done.stderr, done.stderr
    return done


@pytest.mark.parametrize("example", [example for example in EXAMPLES if example.shown is not None], ids=name_of)
def test_a_command_prints_what_its_page_shows(checkout, example):
    """A page may leave the warnings out."""
    done = run(checkout, example)
    assert any(matches(example.shown, text) for text in (done.stdout, done.stderr + done.stdout)), done.stdout


@pytest.mark.parametrize("example", UNSHOWN, ids=name_of)
def test_any_other_command_prints_what_is_on_record(checkout, example):
    done, file = run(checkout, example), RECORDS / f"{name_of(example)}.txt"
    actual = f"$ {example.command}\n{done.stdout}--- stderr\n{done.stderr}--- exit {done.returncode}\n"
    recorded = file.read_text() if file.exists() else ""
    if not matches(recorded, actual):
        actual = COMMIT.sub("…", actual).replace(str(checkout.folder), "…")
        if RECORDING:
            file.write_text(recorded := actual)
        assert actual == recorded, "if the new output is right, run this with RECORD_DOCS=1"


def test_every_record_belongs_to_a_command():
    stale = set(RECORDS.iterdir()) - {RECORDS / f"{name_of(example)}.txt" for example in UNSHOWN}
    while RECORDING and stale:
        stale.pop().unlink()
    assert not stale


def test_every_link_leads_to_a_file_and_the_readme_lists_every_page():
    links = {(page, target) for page in PAGES for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())}
    assert [(page.name, target) for page, target in links if not (page.parent / target).exists()] == []
    assert {PROJECT / target for page, target in links if page.name == "README.md"} >= set(PAGES[1:])

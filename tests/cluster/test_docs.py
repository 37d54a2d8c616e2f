"""The commands that the manual shows run on the example fleet, and print what it says they print.

The tutorial makes a copy of its own.
Where a page shows no output, docs_output/ has it. RECORD_DOCS=1 rewrites the files there that no longer match.
In a new record, put `…` for whatever varies with the machine.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest

from scripts import demo
from scripts.manual import pictures
from scripts.testbed import manifests
from scripts.testbed.local_cluster import LocalCluster
from tests.support.manual import PAGES, PROJECT, TUTORIAL, Example, blocks, examples, matches
from tests.support.repo import INSTALLED_PROGRAM

EXAMPLES = list(dict.fromkeys(example for page in PAGES if page != TUTORIAL for example in examples(page.read_text())))
UNSHOWN = [example for example in EXAMPLES if example.shown is None]
RECORDS = Path(__file__).parent / "docs_output"
RECORDING = bool(os.environ.get("RECORD_DOCS"))
COMMIT_OR_TIME = re.compile(r"\b(?:[0-9a-f]{40}|[0-9a-f]{12}|[\d-]{10}T[\d:]{8}Z)\b")

pytestmark = pytest.mark.xdist_group("docs")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A cluster of its own, since the example has fixed names."""
    folder = tmp_path_factory.mktemp("docs")
    with LocalCluster(folder / "cluster") as cluster:
        checkout = demo.deploy_fleet(folder, cluster)
        demo.change_fleet(checkout, cluster)
        shutil.copytree(PROJECT / "examples/plugins", checkout.root / "examples/plugins")
        # Committed at the base too, so that no review takes these files for part of the change.
        checkout.git("add", "examples")
        checkout.git("commit", "--quiet", "--message", "Add the plugins")
        checkout.git("update-ref", "refs/remotes/origin/main", "HEAD")
        checkout.git("tag", "v1.4.0")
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
        actual = COMMIT_OR_TIME.sub("…", actual).replace(str(checkout.folder), "…")
        if RECORDING:
            file.write_text(recorded := actual)
        assert actual == recorded, "if the new output is right, run this with RECORD_DOCS=1"


def test_the_readmes_pictures_are_current(checkout):
    for file, picture in pictures.draw(checkout).items():
        if RECORDING:
            file.write_text(picture)
        assert file.read_text() == picture, "run `python -m scripts.manual pictures`"


def closed(schema):
    """The published schema lets later releases add fields. This one does not."""
    if not isinstance(schema, dict):
        return schema
    inner = {key: closed(value) for key, value in schema.items()}
    return {"additionalProperties": False} | inner if "properties" in schema else inner


@pytest.mark.parametrize("command", ["diff --helm", "get clusters", "get ks", "get hr", "get images"])
def test_the_schema_names_every_field_of_a_report(checkout, command):
    report = json.loads(run(checkout, Example(f"kubectl fluxdiff {command} -o json")).stdout)
    assert report.get("items") or report["kustomizations"]
    jsonschema.validate(report, closed(json.loads((PROJECT / "docs/schema.json").read_text())))


def test_the_tutorial_can_be_followed_from_top_to_bottom(repo):
    steps = [step for block in blocks(TUTORIAL.read_text()) for step in block]
    script = "".join(f"{command}\necho '<end>'\n" for command, _ in steps)
    env = repo.env | {"PATH": f"{Path(INSTALLED_PROGRAM).parent}:{repo.env['PATH']}"}
    done = subprocess.run(["sh", "-c", f"exec 2>&1\n{script}"], cwd=PROJECT, env=env, capture_output=True, text=True)
    for (command, shown), output in zip(steps, done.stdout.split("<end>\n")[:-1], strict=True):
        assert matches(shown or "", output), f"$ {command}\n{output}"


def test_every_record_belongs_to_a_command():
    stale = set(RECORDS.iterdir()) - {RECORDS / f"{name_of(example)}.txt" for example in UNSHOWN}
    while RECORDING and stale:
        stale.pop().unlink()
    assert not stale


def test_every_link_leads_to_a_file_and_the_readme_lists_every_page():
    links = {(page, target) for page in PAGES for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())}
    assert [(page.name, target) for page, target in links if not (page.parent / target).exists()] == []
    assert {PROJECT / target for page, target in links if page.name == "README.md"} >= set(PAGES[1:])


def test_the_documented_settings_are_accepted(repo):
    (block,) = re.findall(r"```yaml\n(.*?)```", (PROJECT / "docs/settings.md").read_text(), re.DOTALL)
    shutil.copytree(demo.FLEET, repo.root, dirs_exist_ok=True)
    repo.write(".fluxdiff.yaml", block)
    result = repo.run("get", "clusters", "-o", "name")
    assert (result.code, result.stdout) == (0, "clusters/demo\n")

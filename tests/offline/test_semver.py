"""Ranges of versions, judged by helm, whose `semverCompare` is the library that Flux uses."""

import itertools
import json
import subprocess

import pytest
import yaml

from kubectl_fluxdiff.adapters.git import Git
from kubectl_fluxdiff.gocompat.semver import is_full, is_strict, newest, normalised
from kubectl_fluxdiff.sources.git.refs import GitRef
from kubectl_fluxdiff.support.errors import FluxdiffError

OPERATORS = ("", "=", "!=", ">", "<", ">=", "=>", "<=", "=<", "~", "~>", "^")
BOUNDS = (
    "*",
    "0",
    "0.0",
    "0.0.0",
    "0.0.3",
    "0.2",
    "0.2.3",
    "1",
    "1.x",
    "v1.2",
    "1.2.X",
    "1.2.3",
    "1.2.3-rc.1",
    "1.2.x-0",
    "1.x-0",
    "01.02",
)
RANGES = [
    *map("".join, itertools.product(OPERATORS, BOUNDS)),
    *(">= 1.0.0, <1.3", ">=1.0.0-0 <2.0.0", "0.2 - 1.2", "1.2.3 - 2.0.0 || 0.x", "^0.2 || >=1.2.3-0", " 1.2.3+build "),
]
VERSIONS = (
    *(
        "0.0.0",
        "0.0.3",
        "0.0.4",
        "0.1.0",
        "0.2.3",
        "0.2.9",
        "0.3.0",
        "1.0.0",
        "1.2.0",
        "v1.2.3",
        "1.2.3+build",
        "1.2.4",
    ),
    *("1.3.0", "2.0.0", "1.2.0-0", "1.2.3-rc.1", "1.2.3-rc.10", "1.2.3-alpha", "1.3.0-rc.1", "2.0.0-rc.1"),
    *("01.02.03", "v0.02.9", "1.2-rc.1"),
)
TEMPLATE = """
allowed:
{{- range $range := .Values.ranges }}
  {{ quote $range }}: [{{ range $.Values.versions }}{{ if semverCompare $range . }}{{ quote . }},{{ end }}{{ end }}]
{{- end }}
"""


def test_a_range_allows_what_the_library_of_flux_allows(repo):
    repo.write("Chart.yaml", {"apiVersion": "v2", "name": "judge", "version": "1.0.0"})
    repo.write("templates/allowed.yaml", TEMPLATE)
    values = json.dumps({"ranges": RANGES, "versions": VERSIONS})
    command = ["helm", "template", "--values=-", repo.root]
    done = subprocess.run(command, input=values, env=repo.env, capture_output=True, text=True, check=True)

    ours = {wanted: [version for version in VERSIONS if newest({version: version}, wanted)] for wanted in RANGES}

    assert ours == yaml.safe_load(done.stdout)["allowed"]


def test_the_highest_full_version_wins():
    tags = ["1.9.0", "1.10.0-rc.9", "v1.10.0-rc.10", "1.11", "1.12.0-01", "latest"]

    assert newest(dict(zip(tags, tags, strict=True)), ">=0.0.0-0") == "v1.10.0-rc.10"


@pytest.mark.parametrize("wanted", ["one", ">", "1.x ||", "1.2.3.4", "1.x,", "1" * 600])
def test_a_malformed_range_is_an_error(wanted):
    with pytest.raises(FluxdiffError, match=r"ref\.semver"):
        newest({}, wanted)


@pytest.mark.parametrize(
    ("text", "full", "strict", "printed"),
    [
        ("1.2.3-rc.1+up-2", True, True, "1.2.3-rc.1"),
        ("v2026.01.5", True, False, "2026.1.5"),
        ("1.2", False, False, "1.2.0"),
        (f"1.0.{2**64}", False, False, None),
        ("latest", False, False, None),
    ],
)
def test_what_counts_as_a_version(text, full, strict, printed):
    assert (is_full(text), is_strict(text), normalised(text)) == (full, strict, printed)


def test_a_tie_between_annotated_tags_goes_by_the_time_of_their_commits(repo, runtime):
    for tag, year in (("1.0.0+a", 2023), ("1.0.0+b", 2021)):
        repo.env["GIT_COMMITTER_DATE"] = f"{year}-01-01T00:00:00Z"
        repo.commit()
        repo.env["GIT_COMMITTER_DATE"] = f"{4050 - year}-01-01T00:00:00Z"
        repo.git("tag", "--message=release", tag)
    git = Git(runtime, repo.root)

    assert GitRef("semver", "*").choose(git.references(), lambda _: git) == "refs/tags/1.0.0+a"

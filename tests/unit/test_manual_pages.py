"""What can be checked in the manual without running a command."""

import re
import subprocess

import pytest

from scripts.manual import flags
from tests.support.manual import PAGES, PROJECT, anchors


def test_the_page_of_flags_is_current():
    assert flags.PAGE.read_text() == flags.page(), "run `python -m scripts.manual flags`"


def test_every_link_to_a_heading_finds_it():
    links = [(page, *link) for page in PAGES for link in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text())]
    assert links
    assert [
        (page.name, file, anchor)
        for page, file, anchor in links
        if anchor not in anchors((page.parent / (file or page.name)).read_text())
    ] == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("diff ks apps --path ./apps", "kubectl fluxdiff -o flux diff ks apps --path ./apps"),
        ("diff kustomization apps", "kubectl fluxdiff -o flux diff kustomization apps"),
        ("build ks apps", "kubectl fluxdiff build ks apps"),
        ("trace deploy web", "kubectl fluxdiff trace deploy web"),
        ("diff artifact x", "flux diff artifact x"),
        ("version", "flux version"),
    ],
)
def test_the_wrapper_for_runbooks_sends_each_line_to_its_program(tmp_path, line, expected):
    (function,) = re.findall(r"```sh\n(flux\(\).*?)```", (PROJECT / "docs/how-to/migrate.md").read_text(), re.DOTALL)
    for name in ("flux", "kubectl"):
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@"\n')
        (tmp_path / name).chmod(0o755)
    script = f"set -u\n{function}flux {line}"
    assert subprocess.check_output(["/bin/sh", "-c", script], env={"PATH": tmp_path}, text=True) == f"{expected}\n"

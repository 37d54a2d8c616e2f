"""Settings, files of variables and ResourceSets give the same objects however an editor saves them."""

import pytest

from tests.support.review import BASE, branch_off

SETTINGS = """\
apiVersion: fluxdiff/v1
kind: Settings
clusters:
  - path: cluster
    variables:
      region: größe east
"""
VARIABLES = 'size=very small\ncolour="dunkel grün"\n'
RESOURCE_SET = """\
apiVersion: fluxcd.controlplane.io/v1
kind: ResourceSet
metadata: {name: teams, namespace: flux-system}
spec:
  inputs:
    - team: red
      note: "${region}, ${size}, ${colour}"
  resourcesTemplate: |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: << inputs.team >>
      namespace: shop
    data:
      note: << inputs.note | quote >>
"""
SAVED_AS = {
    "CRLF and a byte-order mark": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "trailing spaces and no final line break": lambda text: text.replace("\n", "  \n").rstrip("\n").encode(),
    "comments": lambda text: ("# note\n\n" + text.replace("\n", " # note\n")).encode(),
}


def build(repo, save, save_variables=None):
    repo.write(".fluxdiff.yaml", "").write_bytes(save(SETTINGS))
    repo.write("apps/set.yaml", "").write_bytes(save(RESOURCE_SET))
    repo.write("vars.env", "").write_bytes((save_variables or save)(VARIABLES))
    branch_off(repo, repo.kustomization(postBuild={"substitute": {"unused": "x"}}))
    return repo.run("build", "--dry-run", "--substitute-file", "vars.env")


def utf_16(text):
    return text.encode("utf-16")


@pytest.mark.parametrize(
    "savers", [*([save] for save in SAVED_AS.values()), [utf_16, str.encode]], ids=[*SAVED_AS, "YAML in UTF-16"]
)
def test_how_they_are_saved_changes_nothing(repo, savers):
    assert build(repo, *savers).objects["ConfigMap/red"]["data"] == {"note": "größe east, very small, dunkel grün"}


def test_a_quoted_value_of_several_lines_is_refused_with_the_cause(repo):
    result = build(repo, str.encode, lambda _: b'rules="allow\nmode=strict"\n')
    assert (result.code, result.stderr) == (2, "error: vars.env:1: a quoted value must be closed on its own line\n")


def test_variables_in_utf_16_are_refused_with_the_cause(repo):
    result = build(repo, str.encode, utf_16)
    assert (result.code, result.stderr) == (2, "error: vars.env:1: this line is not NAME=VALUE in UTF-8\n")


def test_tabs_in_the_settings_are_named(repo):
    stderr = build(repo, lambda text: text.replace("\n  - path", "\n\t- path").encode()).stderr
    assert ".fluxdiff.yaml:4" in stderr and "indent with spaces, not tabs" in stderr


@pytest.mark.parametrize("how", SAVED_AS)
def test_the_line_of_a_finding_is_that_of_the_file_as_it_is_saved(repo, how):
    text = SAVED_AS[how](
        "apiVersion: v1\nkind: Service\nmetadata: {name: web, namespace: default}\nspec:\n  ports: 80\n"
    )
    branch_off(repo)
    repo.write("apps/web.yaml", "").write_bytes(text)
    line = text[: text.index(b"ports")].count(b"\n") + 1

    assert f"apps/web.yaml:{line} " in repo.run("validate", "--cluster-path", "cluster").stdout
    assert repo.run("build", *BASE).stdout.count("# fluxdiff source: apps/web.yaml:") == 1

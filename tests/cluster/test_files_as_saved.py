"""Files and checkouts as people really have them give the result of clean ones."""

import shutil

import pytest

from scripts.testbed import manifests
from scripts.testbed.manifests import config_map, secret
from tests.support.sops import SOPS

SAVED_AS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "a byte-order mark": lambda text: text.encode("utf-8-sig"),
    "comments and empty documents": lambda text: f"# note\n---\n{text}---\n# nothing\n---\n".encode(),
    "no final line break": lambda text: text.rstrip("\n").encode(),
}


@pytest.fixture
def deployed(site):
    """Everything is applied; only `greeting` has changed since."""
    ns = site.namespace
    spec = site.kustomization(path="./my apps/café", decryption=SOPS, postBuild={"substitute": {"name": "größe"}})
    site.write(
        "my apps/café/conf.yml",
        f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: conf\n  namespace: {ns}\n"
        "data:\n  <<: &shared\n    text: |-\n      one\n      ${name}\n  greeting: &g grüß dich\n  again: *g\n",
    )
    site.encrypt("my apps/café/db.yaml", secret("db", ns, {"key": "välue"}))
    site.write("my apps/café/kustomization.yaml", manifests.overlay("conf.yml", "db.yaml"))
    site.write(".sourceignore", "*.md\n")
    site.applied(
        config_map("conf", ns, {"text": "one\ngröße", "greeting": "hello", "again": "grüß dich"}),
        secret("db", ns, {"key": "välue"}),
        by=spec,
    )
    site.use_key()
    return site


def assert_only_the_greeting_changes(result):
    assert (result.code, result.actions, result.stderr) == (1, {"ConfigMap/conf": "configured"}, "")
    assert result.entries["ConfigMap/conf"]["changes"] == [
        {"op": "replace", "path": "/data/greeting", "from": "hello", "to": "grüß dich"}
    ]


@pytest.mark.parametrize("how", SAVED_AS)
def test_how_a_file_is_saved_changes_nothing(deployed, how):
    for file in (deployed.root / "my apps/café").iterdir():
        file.write_bytes(SAVED_AS[how](file.read_text()))
    assert_only_the_greeting_changes(deployed.diff("apps"))
    assert deployed.diff("apps", "--decrypt").actions == {"ConfigMap/conf": "configured"}
    assert deployed.run("check", "--decrypt").code == 0


def test_a_c_locale_and_a_read_only_checkout_change_nothing(deployed):
    deployed.call("chmod", "-R", "a-w", ".")
    env = {"LANG": "C", "LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"}
    assert_only_the_greeting_changes(deployed.diff("apps", env=env))
    assert "+  greeting: grüß dich" in deployed.run("diff", "apps", env=env).stdout
    deployed.call("chmod", "-R", "u+w", ".")


def test_a_worktree_is_a_checkout(deployed):
    deployed.git("worktree", "add", "--quiet", "../second")
    assert_only_the_greeting_changes(deployed.diff("apps", cwd="../second/my apps"))


def test_without_git_a_path_or_a_local_source_serves(deployed):
    shutil.rmtree(deployed.root / ".git")
    deployed.keep_on_path("kustomize")
    changed = {"ConfigMap/conf": "configured"}
    assert deployed.diff("apps", "--path=.", cwd="my apps/café").actions == changed
    assert deployed.diff("apps", f"--local-sources=GitRepository/{deployed.namespace}/fleet=.").actions == changed
    assert "--local-sources" in deployed.run("diff", "apps").stderr


def test_a_submodule_counts_only_where_flux_fetches_it(site):
    ns = site.namespace
    site.write("../library/shared.yaml", config_map("shared", ns))
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "-m", "Add"]):
        site.git("-C", "../library", *command)
    site.git(
        "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", str(site.folder / "library"), "apps/library"
    )
    site.applied(config_map("shared", ns))
    assert site.diff("apps").actions == {"ConfigMap/shared": "deleted"}
    site.cluster.patch(site.source, {"spec": {"recurseSubmodules": True}})
    assert site.diff("apps").actions == {}
    site.git("submodule", "deinit", "--quiet", "--all")
    assert "git submodule update --init" in site.diff("apps").entries["ConfigMap/shared"]["message"]


def test_a_sparse_checkout_deletes_nothing(site):
    site.write("apps/deep/conf.yaml", config_map("conf", site.namespace))
    site.write("apps/kept/.keep", "")
    site.applied(config_map("conf", site.namespace))
    site.git("sparse-checkout", "set", "apps/kept")
    assert site.diff("apps").actions == {"ConfigMap/conf": "skipped"}


def test_a_file_in_another_encoding_is_named(repo):
    repo.write("apps/conf.yaml", config_map("conf", "shop")).write_bytes(
        "kind: ConfigMap\ndata: {a: größe}\n".encode("latin-1")
    )
    result = repo.run("build", "--dry-run", "--path=apps")
    assert result.code == 2 and "apps/conf.yaml:2: invalid YAML: not UTF-8" in result.stderr

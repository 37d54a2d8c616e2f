"""Decrypted files reach kustomize through named pipes, which must serve as files do."""

import os

import pytest

from kubectl_fluxdiff.adapters.kustomize import Kustomize, PluginFlags
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support.errors import FluxdiffError
from scripts.testbed.manifests import config_map, encoded, overlay


def test_a_decrypted_file_that_two_overlays_include_is_read_whole_by_each(repo):
    text = "more than a pipe holds at once\n" * 5000
    repo.use_key()
    repo.encrypt("base/key.txt", text, fields=None)
    repo.write("base/kustomization.yaml", overlay(secretGenerator=[{"name": "made", "files": ["key.txt"]}]))
    for name in ("one", "two"):
        repo.write(f"{name}/kustomization.yaml", overlay("../base", namespace=name))
    repo.write("apps/kustomization.yaml", overlay("../one", "../two"))

    result = repo.run("build", "--dry-run", "--path", "apps", "--decrypt", "--show-secrets")

    assert ["".join(made["data"]["key.txt"].split()) for made in result.documents] == [encoded(text)] * 2


def test_a_build_that_fails_before_it_reads_a_decrypted_file_still_ends(repo):
    repo.use_key()
    repo.encrypt("apps/patch.yaml", config_map("conf"))
    repo.write("apps/broken.yaml", "kind: [\n")
    repo.write("apps/kustomization.yaml", overlay("broken.yaml", patches=[{"path": "patch.yaml"}]))

    result = repo.run("build", "--dry-run", "--path", "apps", "--decrypt")

    assert (result.code, "apps/broken.yaml" in result.stderr) == (2, True)


def test_with_no_named_pipes_a_secret_build_says_why_and_writes_nothing_while_others_work(monkeypatch, tmp_path):
    monkeypatch.delattr(os, "mkfifo")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    runtime = Runtime(60)
    kustomize = Kustomize(runtime, PluginFlags())
    files = {"kustomization.yaml": b"configMapGenerator: [{name: made, files: [key]}]", "key": b"words"}

    with pytest.raises(FluxdiffError, match=r"named pipes.*WSL"):
        kustomize.build(files, "", piped=["key"])
    assert not list(tmp_path.iterdir())
    assert b"words" in kustomize.build(files, "")
    runtime.close()

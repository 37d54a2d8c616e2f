"""What a run keeps in the build cache, and what it never does."""

import pytest

from scripts.testbed.manifests import config_map, overlay, secret

CANARY = "canary-0123456789"
BUILD = ("build", "--dry-run", "--cluster-path", "cluster")


def entries(repo):
    return [path.read_bytes() for path in (repo.home / ".cache/kubectl-fluxdiff/builds").glob("*")]


@pytest.fixture
def fleet(repo):
    repo.write("cluster/source.yaml", repo.source)
    repo.write("cluster/apps.yaml", repo.kustomization(decryption={"provider": "sops"}))
    repo.write("apps/settings.yaml", config_map("settings", "shop", {"colour": "blue"}))
    return repo


def test_a_second_run_builds_only_what_was_edited(fleet):
    calls = fleet.spy_on("kustomize")
    fleet.run(*BUILD)
    fleet.edit("apps/settings.yaml", "blue", "green")
    before = len(calls())

    result = fleet.run(*BUILD)

    assert "colour: green" in result.stdout
    assert [call.rpartition("/")[2] for call in calls()[before:] if call.startswith("build")] == ["apps"]


def test_no_cache_writes_nothing(fleet):
    assert fleet.run(*BUILD, "--no-cache").code == 0
    assert not entries(fleet)


def test_no_cache_reads_nothing(fleet):
    calls = fleet.spy_on("kustomize")
    fleet.run(*BUILD)
    first = [call for call in calls() if call.startswith("build")]
    fleet.run(*BUILD, "--no-cache")
    assert len([call for call in calls() if call.startswith("build")]) == 2 * len(first) > 0


def plain_secret(repo):
    repo.write("apps/db.yaml", secret("db", "shop", {"password": CANARY}))


def decrypted_patch(repo):
    repo.encrypt("apps/patch.yaml", config_map("settings", "shop", {"colour": CANARY}))
    repo.write("apps/kustomization.yaml", overlay("settings.yaml", patches=[{"path": "patch.yaml"}]))


def secret_in_the_spec(repo):
    child = repo.kustomization(targetNamespace="${PLACE}")
    variables = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}
    repo.write("parent/apps.yaml", child)
    repo.write("cluster/apps.yaml", repo.kustomization("parent", postBuild=variables))
    repo.write("cluster/vars.yaml", secret("vars", repo.namespace, {"PLACE": CANARY}))


@pytest.mark.parametrize("add_secret", [plain_secret, decrypted_patch, secret_in_the_spec])
def test_a_build_with_a_secret_is_not_kept(fleet, add_secret):
    add_secret(fleet)
    fleet.use_key()

    result = fleet.run(*BUILD, "--decrypt", "--show-secrets")

    assert result.code == 0 and "colour:" in result.stdout, result
    assert entries(fleet)
    assert not any(b"colour:" in entry or CANARY.encode() in entry for entry in entries(fleet))

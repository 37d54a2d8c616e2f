"""How the address of a remote base is split."""

import pytest

from kubectl_fluxdiff.kustomize.remote_bases import parse


@pytest.mark.parametrize(
    ("address", "url", "revision", "folder"),
    [
        ("github.com/org/repo/config/crd?ref=v1", "https://github.com/org/repo", "v1", "config/crd"),
        ("https://github.com/org/repo", "https://github.com/org/repo", "HEAD", ""),
        ("https://git.test/group/sub/repo//deploy/?version=v2", "https://git.test/group/sub/repo", "v2", "deploy"),
        ("git::https://git.test/group/sub/repo.git/deploy", "https://git.test/group/sub/repo.git", "HEAD", "deploy"),
        ("https://git.test/org/team/_git/repo/deploy?ref=a", "https://git.test/org/team/_git/repo", "a", "deploy"),
        ("git@git.test:org/repo/deploy?ref=a/b&timeout=9", "git@git.test:org/repo", "a/b", "deploy"),
        ("ssh://git@git.test:2222/org/repo.git", "ssh://git@git.test:2222/org/repo.git", "HEAD", ""),
    ],
)
def test_a_repository(address, url, revision, folder):
    base = parse(address)

    assert (base.url, base.ref.value, base.folder) == (url, revision, folder)


@pytest.mark.parametrize(
    "address",
    [
        "../base",
        "https://github.com/org/repo/releases/download/v1/install",
        "https://files.test/org/repo/.github/crd.yaml",
        "https://git.test/api/v4/projects/1/repository/files/crd/raw?ref=main",
        "https://files.test/install/latest",
    ],
)
def test_what_may_be_a_file_is_left_to_kustomize(address):
    assert parse(address) is None

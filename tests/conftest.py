"""The fixtures: `repo` for a test that needs no cluster, `site` for one that does."""

import pytest

from scripts import tools
from scripts.testbed.local_cluster import LocalCluster

pytest.register_assert_rewrite("tests.support")

from tests.support.repo import Repo  # noqa: E402
from tests.support.site import Site  # noqa: E402


def pytest_configure():
    try:
        tools.put_on_path()
    except tools.SetupError as error:
        raise pytest.UsageError(str(error)) from error


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """A real API server, whose audit log must show at the end that only the harness wrote to it."""
    with LocalCluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running
    writes = [request for request in running.requests() if request.is_write]
    assert not writes, "the cluster was asked to write"


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


@pytest.fixture
def site(tmp_path, cluster):
    site = Site(tmp_path / "site", cluster)
    yield site
    site.revoke_grants()


@pytest.fixture(scope="session")
def helm_3():
    """The path of helm 3. The `helm` on PATH is version 4."""
    return tools.helm_3()


@pytest.fixture(scope="session")
def registry_program():
    """The path of `docker-registry`, a real OCI registry."""
    return tools.registry()

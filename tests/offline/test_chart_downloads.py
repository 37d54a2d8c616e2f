"""Charts from an HTTP repository: which entry of the index is taken, and what the server gets and may say."""

import gzip
import json

import pytest
import yaml

from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease
from kubectl_fluxdiff.kinds.helm.charts import Chart
from kubectl_fluxdiff.kinds.helm.downloads import Downloads, RemoteChart
from kubectl_fluxdiff.kinds.helm.versions import identify
from kubectl_fluxdiff.support.errors import FluxdiffError
from scripts.testbed.manifests import encoded
from tests.support.servers import Canned
from tests.support.sources import packed

LOGIN = f"Basic {encoded('reader:canary-password')}"


@pytest.fixture
def server():
    with Canned() as running:
        running.url = f"http://{running.address}/charts"
        yield running


def publish(server, *versions, dump=yaml.safe_dump, at=""):
    """Each version is created a day after the one before it."""
    entries = []
    for day, version in enumerate(versions, 10):
        archive = packed({"web/Chart.yaml": f"name: web\nversion: '{version}'\n"})
        server.answers[f"/charts/{day}.tgz"] = (200, {}, archive)
        entries.append(
            {"version": version, "urls": [f"{at}{day}.tgz"], "created": f"2026-01-{day}T00:00:00.123456789Z"}
        )
    other = [{"version": "99.0.0", "urls": ["other.tgz"], "description": "a\n\n  web:\n"}]
    index = {"apiVersion": "v1", "entries": {"a": other, "web": entries, "z": other}, "generated": "today"}
    server.answers["/charts/index.yaml"] = (200, {}, dump(index).encode())


def selected(runtime, server, wanted, deployed=None):
    """The version that a new run finds."""
    release = deployed and DeployedRelease("", {}, 1, "web", deployed)
    return identify(Chart(RemoteChart(server.url, "web", wanted)), Downloads(runtime), release).version


@pytest.mark.parametrize("dump", [yaml.safe_dump, json.dumps, lambda index: yaml.safe_dump(index, indent=4)])
@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ("1.0.0", "1.0.0+up1"),
        ("1.0.0+up3", "1.0.0+up3"),
        ("1.1.0", "1.1.0"),
        ("1.x", "1.1.0+later"),
        ("1.9", "1.9"),
        ("2.0.0", "v2.0.0"),
        ("*", "2026.01.5"),
    ],
)
def test_a_version_selects_what_source_controller_does(runtime, server, dump, wanted, expected):
    versions = ("1.0.0+up3", "1.0.0+up1", "1.1.0", "1.1.0+later", "1.9", "v2.0.0", "2026.01.5", "2025.12.1", "2027.1")
    publish(server, *versions, dump=dump)

    assert selected(runtime, server, wanted) == expected


def test_a_version_without_its_build_metadata_follows_the_index(runtime, server):
    publish(server, "1.0.0+up2")
    assert selected(runtime, server, "1.0.0", deployed="1.0.0+up2") == "1.0.0+up2"
    publish(server, "1.0.0+up2", "1.0.0+up3")
    assert selected(runtime, server, "1.0.0", deployed="1.0.0+up2") == "1.0.0+up3"


def test_the_deployed_version_needs_no_request(runtime, server):
    assert (selected(runtime, server, "1.0.0", deployed="v1.0.0"), server.authorizations) == ("1.0.0", [])


def test_the_index_is_downloaded_once_a_run(runtime, server):
    publish(server, "1.0.0", "2.0.0")
    downloads = Downloads(runtime)
    downloads.archive(RemoteChart(server.url, "web", "1.0.0"))
    del server.answers["/charts/index.yaml"]

    assert downloads.archive(RemoteChart(f"{server.url}/", "web", "2.x")) == server.answers["/charts/11.tgz"][2]


def test_an_index_may_be_compressed_and_an_archive_may_claim_to_be(runtime, server):
    publish(server, "1.0.0")
    for path, (_, _, body) in server.answers.items():
        server.answers[path] = (200, {"Content-Encoding": "gzip"}, body if "tgz" in path else gzip.compress(body))

    assert selected(runtime, server, "*") == "1.0.0"


@pytest.mark.parametrize(("passes", "expected"), [(False, None), (True, LOGIN)])
def test_another_host_gets_the_login_only_if_the_user_said_so(repo, runtime, server, passes, expected):
    entry = {"url": server.url, "username": "reader", "password": "canary-password", "pass_credentials_all": passes}
    repo.write("../home/.config/helm/repositories.yaml", {"repositories": [entry]})
    with Canned() as storage:
        publish(server, "1.0.0", at=f"http://{storage.address}/charts/")
        storage.answers = server.answers
        selected(runtime, server, "*")

    assert (server.authorizations, storage.authorizations) == ([LOGIN], [expected])


@pytest.mark.parametrize(
    ("path", "answer", "complaint"),
    [
        ("index.yaml", (403, {}, b"canary"), "HTTP status 403; try `helm repo add`"),
        ("index.yaml", (200, {}, b"<html>canary</html>"), "is not a Helm repository"),
        ("index.yaml", (200, {}, b"a: *canary"), "is not a Helm repository"),
        ("index.yaml", (200, {}, b"{apiVersion: v1, entries: {canary: []}}"), "has no chart named web"),
        ("10.tgz", (404, {}, b"canary"), "HTTP status 404"),
        ("10.tgz", (200, {}, b"canary"), "not a sound tar.gz"),
    ],
)
def test_an_error_holds_nothing_of_the_response_or_the_login(runtime, server, path, answer, complaint):
    publish(server, "1.0.0")
    server.answers[f"/charts/{path}"] = answer
    server.url = server.url.replace("//", "//reader:canary-password@")

    with pytest.raises(FluxdiffError, match=complaint) as raised:
        selected(runtime, server, "1.0.0")
    assert ("canary" in str(raised.value), server.authorizations[0]) == (False, LOGIN)


def test_an_index_that_points_at_a_registry_fails_as_it_does_in_flux(runtime, server):
    publish(server, "1.0.0", at=f"oci://{server.address}/")

    with pytest.raises(FluxdiffError, match="which Flux does not follow"):
        selected(runtime, server, "1.0.0")

"""`--mirror` and `--offline`, for charts and sources. Every address that is mirrored is on loopback too."""

import json

import pytest

from kubectl_fluxdiff.adapters.network import Network, OfflineError
from kubectl_fluxdiff.kinds.helm.downloads import Downloads, RemoteChart
from kubectl_fluxdiff.kinds.helm.oci import OciArtifact, resolve
from kubectl_fluxdiff.sources.fetcher import Fetcher
from kubectl_fluxdiff.sources.git.refs import GitRef
from kubectl_fluxdiff.support.errors import UnavailableError
from scripts.testbed.manifests import encoded
from tests.conformance.git_server import GitServer
from tests.offline.test_helm_registry import Registry
from tests.support.servers import Canned
from tests.support.sources import Upstream, contents, packed

CHART = packed({"web/Chart.yaml": "name: web\nversion: 1.0.0\n"})


@pytest.fixture
def origin():
    with Canned() as server:
        yield server.address
    assert not server.authorizations, "the mirrored host was asked"


@pytest.fixture
def mirror():
    with Canned() as server:
        server.answers["/m/web.tgz"] = (200, {}, CHART)
        yield server


def index(address):
    entries = {"web": [{"version": "1.0.0", "urls": [address]}]}
    return 200, {}, json.dumps({"apiVersion": "v1", "entries": entries}).encode()


@pytest.mark.parametrize("version", ["1.0.0", "1.x"])
@pytest.mark.parametrize("address", ["web.tgz", "http://{}/web.tgz"])
def test_a_chart_comes_from_the_mirror_and_then_from_the_cache(runtime, origin, mirror, version, address):
    mirror.answers["/m/index.yaml"] = index(address.format(origin))
    mirrors = [f"http://{origin}=http://own:login@{mirror.address}/m"]
    chart = RemoteChart(f"http://reader:canary@{origin}", "web", version)
    for offline in (False, True):
        runtime.network = Network.of(mirrors, offline=offline)
        assert Downloads(runtime).archive(chart) == CHART
        assert mirror.authorizations == [f"Basic {encoded('own:login')}"] * 2
    with pytest.raises(OfflineError, match=f"lacks the chart web 2.0.0 of http://{origin};"):
        Downloads(runtime).archive(RemoteChart(chart.url, "web", "2.0.0"))


def test_the_mirror_of_an_archive_does_not_get_the_login_of_the_repository(runtime, origin, mirror):
    with Canned() as repository:
        repository.answers["/index.yaml"] = index(f"http://{origin}/web.tgz")
        runtime.network = Network.of([f"http://{origin}=http://{mirror.address}/m"], offline=False)
        assert Downloads(runtime).archive(RemoteChart(f"http://reader:canary@{repository.address}", "web")) == CHART
    assert mirror.authorizations == [None]


def test_a_registry_is_mirrored_and_its_ranges_are_remembered(runtime, origin):
    url = f"oci://{origin}/web"
    with Registry() as registry:
        registry.publish(CHART, "1.0.0")
        for offline in (False, True):
            registry.authorizations.clear()
            runtime.network = Network.of([f"oci://{origin}=oci://{registry.address}"], offline=offline)
            downloads = Downloads(runtime)
            assert downloads.archive(resolve(OciArtifact(url, semver="1.x"), downloads).pinned) == CHART
            assert downloads.archive(RemoteChart(url, version="1.x")) == CHART
            assert list(contents(Fetcher(runtime).oci({"url": url, "ref": {"semver": "1.x"}}))) == ["web/Chart.yaml"]
        with pytest.raises(OfflineError, match=r"the range 2\.x"):
            resolve(OciArtifact(url, semver="2.x"), downloads)
    assert not registry.authorizations


def test_offline_a_branch_stays_where_it_last_was(runtime, origin, tmp_path):
    def files(branch, offline):
        runtime.network = Network.of([f"http://{origin}/addon={upstream.url}"], offline=offline)
        return contents(Fetcher(runtime).git(f"http://{origin}/addon", GitRef("branch", branch), submodules=False))

    with GitServer(tmp_path / "served") as server:
        upstream = Upstream(server, "addon")
        for tag in ("v1", "v2"):
            upstream.release(tag)
            assert files("main", offline=False) == {"version": tag}
        upstream.release("v3")
        assert files("main", offline=True) == {"version": "v2"}
        with pytest.raises(OfflineError, match="the branch other of"):
            files("other", offline=True)


def test_a_host_that_takes_no_connection_is_tried_once(repo, runtime, monkeypatch):
    with Canned() as closed:
        pass
    calls = repo.spy_on("git")
    for name in "abc":
        with pytest.raises(UnavailableError, match=f"cannot read http://{closed.address}/{name}"):
            Fetcher(runtime).git(f"http://{closed.address}/{name}", GitRef("tag", "v1"), submodules=False).wait()
        with pytest.raises(UnavailableError, match=f"cannot reach http://{closed.address}/{name}"):
            Downloads(runtime).archive(RemoteChart(f"http://{closed.address}/{name}", "web"))
        monkeypatch.setattr("requests.Session.request", lambda *_, **__: pytest.fail("it was tried again"))
    assert sum("ls-remote" in call for call in calls()) == 1


def test_what_a_git_server_says_is_not_quoted(runtime, mirror):
    advertised = {"Content-Type": "application/x-git-upload-pack-advertisement"}
    mirror.answers["/repo/info/refs"] = (200, advertised, b"000fERR canary\n")
    with pytest.raises(UnavailableError) as raised:
        Fetcher(runtime).git(f"http://{mirror.address}/repo", GitRef("tag", "v1"), submodules=False).wait()
    assert "canary" not in str(raised.value)

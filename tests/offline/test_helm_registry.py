"""Charts under an OCIRepository: which tag is taken, and where the user's login goes."""

import base64
import hashlib
import json
from http.server import BaseHTTPRequestHandler

import pytest

from kubectl_fluxdiff.adapters.registry import OciRepository
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.kinds.helm.downloads import Downloads, RemoteChart
from kubectl_fluxdiff.kinds.helm.oci import OciArtifact, resolve
from kubectl_fluxdiff.support.errors import FluxdiffError
from tests.support.charts import flux_source, helm_release, package, settings, use_helm
from tests.support.review import branch_off
from tests.support.servers import LoopbackServer

LOGIN = base64.b64encode(b"reader:canary-password").decode()
MANIFEST = "application/vnd.oci.image.manifest.v1+json"


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Registry(LoopbackServer):
    """Lists two tags a page. With `challenge` set, it demands LOGIN, or the token that it gives for that."""

    def __init__(self):
        super().__init__(RegistryHandler)
        self.url = f"oci://{self.address}/web"
        self.blobs, self.tags, self.authorizations = {}, {}, []
        self.challenge = self.redirect = None
        self.next_host = ""

    def publish(self, archive, *tags):
        def entry(kind, content):
            self.blobs[digest(content)] = content
            return {"mediaType": f"application/vnd.cncf.helm.{kind}", "digest": digest(content), "size": len(content)}

        parts = {"config": entry("config.v1+json", b"{}"), "layers": [entry("chart.content.v1.tar+gzip", archive)]}
        manifest = json.dumps({"schemaVersion": 2, "mediaType": MANIFEST, **parts}).encode()
        self.blobs[digest(manifest)] = manifest
        self.tags |= dict.fromkeys(tags, manifest)
        return digest(manifest)


class RegistryHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, sent = self.server, self.headers["Authorization"]
        server.authorizations.append(sent)
        path, _, query = self.path.partition("?")
        name = path.rpartition("/")[2]
        if server.redirect:
            self.reply(307, Location=server.redirect + self.path)
        elif name == "token":
            self.reply(200, json.dumps({"token": "granted" if sent == f"Basic {LOGIN}" else "anonymous"}).encode())
        elif server.challenge and sent != ("Bearer granted" if "Bearer" in server.challenge else f"Basic {LOGIN}"):
            self.reply(401, **{"WWW-Authenticate": server.challenge})
        elif name == "list":
            start, tags = int(query or 0), list(server.tags)
            more = {"Link": f'<{server.next_host}{path}?{start + 2}>; rel="next"'} if tags[start + 2 :] else {}
            self.reply(200, json.dumps({"tags": tags[start : start + 2]}).encode(), **more)
        elif body := (server.blobs | server.tags).get(name):
            self.reply(200, body, **{"Content-Type": MANIFEST, "Docker-Content-Digest": digest(body)})
        else:
            self.reply(404)

    do_HEAD = do_GET

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with Registry() as running:
        yield running


@pytest.fixture
def runtime(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "docker"))
    monkeypatch.setenv("HELM_REGISTRY_CONFIG", str(tmp_path / "helm.json"))
    runtime = Runtime(120)
    yield runtime
    runtime.close()


@pytest.fixture
def logged_in(runtime, registry, tmp_path):
    """Opens a repository as a user who has logged in to `registry` alone."""
    config = tmp_path / "helm.json"
    config.write_text(json.dumps({"auths": {registry.address: {"auth": LOGIN}}}))
    return lambda server: OciRepository(runtime, server.url, config, plain_http=True)


@pytest.mark.parametrize("major", [3, 4])
def test_any_tag_is_pulled_unless_it_is_another_version(repo, registry, tmp_path, helm_3, major):
    if major == 3:
        use_helm(repo, helm_3)
    archive = package(repo, tmp_path / "archives", "1.2.0", settings(version=".Chart.Version"))
    published = registry.publish(archive.read_bytes(), "latest", "2.0.0")
    for name, reference in {"latest": {}, "mislabelled": {"tag": "2.0.0"}}.items():
        source = flux_source(repo, "OCIRepository", name, url=registry.url, insecure=True, ref=reference)
        release = helm_release(repo, name, chartRef={"kind": "OCIRepository", "name": name})
        repo.write(f"apps/{name}.yaml", source, release)
    branch_off(repo)

    result = repo.run("build", "--dry-run", "--cluster-path", "cluster", "--helm")

    assert result.objects["ConfigMap/latest"]["data"] == {"version": f"1.2.0+{published[7:19]}"}
    assert "refuses the tag 2.0.0, since the chart in it has the version 1.2.0" in result.stderr


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"semver": "1.x"}, "v1.10.0"),
        ({"semver": "1.x", "underscore_is_plus": True}, "1.11.0_build"),
        ({"semver": ">=0.0.0-0", "semver_filter": "-rc"}, "2.0.0-rc.10"),
    ],
)
def test_a_range_takes_the_newest_tag_that_passes_the_filter(runtime, registry, options, expected):
    registry.publish(b"", "latest", "1.9.0", "v1.10.0", "1.11.0_build", "1.12", "2.0.0-rc.10", "2.0.0-rc.9", "3.0.0")

    assert resolve(OciArtifact(registry.url, plain_http=True, **options), Downloads(runtime)).tag == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"semver": "9.x"}, "no tag of"),
        ({"semver": "one"}, "is invalid"),
        ({"semver": "*", "semver_filter": "("}, "is not a regular expression"),
    ],
)
def test_a_range_that_gives_no_tag_is_an_error(runtime, registry, options, cause):
    registry.publish(b"", "1.0.0")

    with pytest.raises(FluxdiffError, match=cause):
        resolve(OciArtifact(registry.url, plain_http=True, **options), Downloads(runtime))


@pytest.mark.parametrize("challenge", ['Basic realm="charts"', 'Bearer realm="http://{}/token",service="charts"'])
def test_the_users_login_answers_a_challenge(registry, logged_in, challenge):
    published = registry.publish(b"", "latest")
    registry.challenge = challenge.format(registry.address)

    assert logged_in(registry).digest("latest") == published


def test_a_credential_helper_supplies_the_login(runtime, registry, tmp_path, monkeypatch):
    helper = tmp_path / "docker-credential-test"
    helper.write_text("""#!/bin/sh\necho '{"Username": "reader", "Secret": "canary-password"}'\n""")
    helper.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    (tmp_path / "helm.json").write_text(json.dumps({"credHelpers": {registry.address: "test"}}))
    registry.publish(b"", "latest")
    registry.challenge = "Basic"

    assert Downloads(runtime).tags(registry.url, plain_http=True) == ["latest"]


@pytest.mark.parametrize("way", ["its own address", "a redirect", "the next page"])
def test_another_host_never_gets_the_login(registry, logged_in, way):
    with Registry() as other:
        registry.publish(b"", "a", "b", "c")
        registry.challenge = "Basic"
        other.challenge = f'Bearer realm="http://{other.address}/token"'
        registry.next_host = f"http://{other.address}"
        registry.redirect = registry.next_host if way == "a redirect" else None

        with pytest.raises(FluxdiffError):
            logged_in(other if way == "its own address" else registry).tags()

    assert f"Basic {LOGIN}" not in other.authorizations


@pytest.mark.parametrize(("wanted", "expected"), [("1.2", "1.2.1_up2"), ("v3.0.0", "v3.0.0"), ("*", "1.2.1_up2")])
def test_a_helm_repository_in_a_registry_takes_a_tag_as_it_is_and_a_range_among_strict_versions(
    runtime, registry, wanted, expected
):
    for tag in ("1.2", "1.2.0", "1.2.1_up2", "v3.0.0", "4.01.0"):
        registry.publish(tag.encode(), tag)

    assert Downloads(runtime).archive(RemoteChart(registry.url, version=wanted, plain_http=True)) == expected.encode()

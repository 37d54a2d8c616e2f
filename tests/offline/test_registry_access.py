"""Reaching a registry: retries, the choice between HTTPS and HTTP, and each form of a stored login."""

import json
import ssl

import pytest
import trustme

from kubectl_fluxdiff.adapters.logins import Login, registry_login
from kubectl_fluxdiff.adapters.registry import OciRepository
from kubectl_fluxdiff.support.errors import FluxdiffError
from scripts.testbed.manifests import encoded
from tests.support.servers import Canned, Tunnel

TAGS, LISTED = "/v2/web/tags/list", (200, {}, b'{"tags": ["v1"]}')
ENTRY, LOGIN = {"auth": encoded("me:word")}, Login("me", "word")


@pytest.fixture
def tags(repo, runtime):
    def listed(host, *, insecure=True):
        return OciRepository(runtime, f"oci://{host}/web", repo.home / "none", plain_http=insecure).tags()

    return listed


def store(repo, auths, path=".docker/config.json"):
    repo.write(f"../home/{path}", json.dumps({"auths": auths}))


def with_tls(authority, name="127.0.0.1"):
    server, context = Canned(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.answers = {"/v2/": (200, {}, b""), TAGS: LISTED}
    return server


def demanding(authorization, challenge="Basic"):
    refusal = (401, {"WWW-Authenticate": challenge}, b"")
    return lambda request: LISTED if request.headers["Authorization"] == authorization else refusal


@pytest.mark.parametrize("status", [408, 429, 500, 503])
def test_a_passing_failure_is_asked_again(tags, status):
    answers = [LISTED, (status, {}, b"")]
    with Canned() as server:
        server.answers[TAGS] = lambda _: answers.pop()
        assert tags(server.address) == ["v1"]


@pytest.mark.parametrize(("status", "requests"), [(503, 4), (404, 1)])
def test_a_lasting_failure_is_told_without_the_servers_words(tags, status, requests):
    with Canned() as server:
        server.answers[TAGS] = (status, {}, b"canary")
        with pytest.raises(FluxdiffError, match=f"HTTP status {status}$"):
            tags(server.address)
    assert len(server.authorizations) == requests


def test_insecure_takes_https_with_any_certificate(tags):
    with with_tls(trustme.CA()) as server:
        assert tags(server.address) == ["v1"]
        with pytest.raises(FluxdiffError, match="certificate is not trusted; set REQUESTS_CA_BUNDLE"):
            tags(server.address, insecure=False)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", None])
def test_a_host_on_the_usual_port_gets_its_login_only_with_a_trusted_certificate(repo, tags, monkeypatch, variable):
    authority, host = trustme.CA(), "registry.example.test"
    authority.cert_pem.write_to_path(repo.folder / "ca.pem")
    if variable:
        monkeypatch.setenv(variable, str(repo.folder / "ca.pem"))
    store(repo, {host: ENTRY})
    with with_tls(authority, host) as server, Tunnel(server.server_address[1]) as proxy:
        monkeypatch.setenv("https_proxy", f"http://{proxy.address}")
        monkeypatch.setenv("http_proxy", f"http://{proxy.address}")
        server.answers[TAGS] = demanding(f"Basic {ENTRY['auth']}")
        if variable:
            assert tags(host) == ["v1"]
        else:
            with pytest.raises(FluxdiffError, match="HTTP status 401"):
                tags(host)
            assert not any(server.authorizations)


def test_a_registry_token_is_sent_as_it_is(repo, tags):
    with Canned() as server:
        store(repo, {server.address: {"registrytoken": "granted"}})
        server.answers[TAGS] = demanding("Bearer granted", f'Bearer realm="http://{server.address}/token"')
        assert tags(server.address) == ["v1"]


@pytest.mark.parametrize(
    ("host", "auths", "expected"),
    [
        ("r.test", {"r.test": {"username": "me", "password": "word"}}, LOGIN),
        ("r.test", {"r.test": {"identitytoken": "again"}}, Login(refresh_token="again")),
        ("r.test", {"https://r.test/v2/": ENTRY}, LOGIN),
        ("r.test:5000", {"http://r.test:5000": ENTRY}, LOGIN),
        (
            "r.test",
            {"r.test": {"auth": encoded("a:b")}, "r.test/team": ENTRY, "r.test/team/w": {"password": "c"}},
            LOGIN,
        ),
        ("docker.io", {"https://index.docker.io/v1/": ENTRY}, LOGIN),
        ("registry-1.docker.io", {"docker.io": ENTRY}, LOGIN),
        ("r.test", {"r.test:5000": ENTRY, "r.test.other": ENTRY, "other/r.test": ENTRY, "r.test": {}}, Login()),
    ],
)
def test_each_form_of_an_entry(repo, runtime, host, auths, expected):
    store(repo, auths)

    assert registry_login(runtime, host, "team/web", repo.home / "none") == expected


@pytest.mark.parametrize(
    ("path", "variable", "value"),
    [
        ("elsewhere/config.json", "DOCKER_CONFIG", "{home}/elsewhere"),
        ("auth.json", "REGISTRY_AUTH_FILE", "{home}/auth.json"),
        ("run/containers/auth.json", "XDG_RUNTIME_DIR", "{home}/run"),
        ("settings/containers/auth.json", "XDG_CONFIG_HOME", "{home}/settings"),
        ("unread", "DOCKER_AUTH_CONFIG", "{config}"),
    ],
)
def test_each_place_of_a_login(repo, runtime, monkeypatch, path, variable, value):
    store(repo, {"r.test": ENTRY}, path)
    monkeypatch.setenv(variable, value.format(home=repo.home, config=(repo.home / path).read_text()))

    assert registry_login(runtime, "r.test", "web", repo.home / "none") == LOGIN


def test_a_damaged_file_is_named_and_not_quoted(repo, runtime):
    repo.write("../home/.docker/config.json", '{"auths": canary')

    with pytest.raises(FluxdiffError, match=r"credentials in \S+config.json; log in again$"):
        registry_login(runtime, "r.test", "web", repo.home / "none")

"""The kubeconfig means what it means to kubectl. The real API server says who we turned out to be."""

import base64
import datetime
import json
import os
import pty
import select
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import trustme
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from kubectl_fluxdiff.adapters.connection import credentials, kubeconfig
from kubectl_fluxdiff.adapters.connection.kubeconfig import ConnectionFlags, load_connection
from kubectl_fluxdiff.adapters.connection.transport import Transport
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support.errors import ApiError, ClusterError
from tests.support.proxy import FaultProxy, answer
from tests.support.servers import Issuer, Tunnel

EXEC_V1 = "client.authentication.k8s.io/v1"
REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
SERVER_NAME = "api.example.test"
SECRET = "s3cr3t-value"


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    """No setting of the machine applies, and every host name leads to loopback."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("KUBERNETES_", "POD_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT_FOLDER", tmp_path / "serviceaccount")
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest, **options: resolve("127.0.0.1", *rest, **options))


@pytest.fixture
def configure(cluster, tmp_path):
    """Writes a kubeconfig in which `user` replaces the operator's entry, and `server` adds to the cluster's."""

    def configure(user=None, server=None, file="config"):
        document = cluster.kubeconfig_document()
        document["clusters"][0]["cluster"] |= server or {}
        if user is not None:
            document["users"][0]["user"] = user
        return write(tmp_path / file, yaml.safe_dump(document))

    return configure


@pytest.fixture
def plugin(tmp_path):
    """Makes a user's entry whose plugin runs `script`, then prints the next of `statuses`, the last for ever."""

    def plugin(*statuses, script="", **settings):
        answers = [{"apiVersion": EXEC_V1, "kind": "ExecCredential", "status": status} for status in statuses]
        write(tmp_path / "answers", "".join(json.dumps(item) + "\n" for item in answers))
        lines = [
            "#!/bin/sh",
            f"cd '{tmp_path}'",
            'printf "%s\\n" "$KUBERNETES_EXEC_INFO" >> runs',
            script,
            "head -n $(wc -l < runs) answers | tail -n 1",
        ]
        write(tmp_path / "bin/login", "\n".join(lines)).chmod(0o755)
        return {"exec": {"apiVersion": EXEC_V1, "command": "bin/login", "interactiveMode": "IfAvailable", **settings}}

    plugin.runs = lambda: [json.loads(line) for line in (tmp_path / "runs").read_text().splitlines() if line]
    return plugin


@pytest.fixture
def tunnel(cluster):
    with Tunnel(cluster.port) as running:
        yield running


@pytest.fixture
def proxy(cluster):
    with FaultProxy(cluster) as running:
        yield running


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def encoded(data):
    return base64.b64encode(data).decode()


def inline_certificate(cluster, user):
    certificate, key = cluster.client_certificate(user)
    return {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}


def connect(timeout=60, **flags):
    return Transport(load_connection(ConnectionFlags(**flags)), Runtime(timeout), 4)


def identity(transport):
    return transport.dry_run("POST", REVIEWS, REVIEW, content_type="application/json").document["status"]["userInfo"]


def name_of(transport):
    return identity(transport)["username"]


def whoami(**flags):
    return name_of(connect(**flags))


def kubectl_identity(*flags):
    """The same question, put by kubectl as a dry-run."""
    command = ["kubectl", "create", "--raw", f"{REVIEWS}?dryRun=All", "-f", "-", *map(str, flags)]
    return json.loads(subprocess.check_output(command, input=json.dumps(REVIEW).encode()))["status"]["userInfo"]


def failure(**flags):
    with pytest.raises(ClusterError) as caught:
        whoami(**flags)
    assert SECRET not in caught.value.message
    return caught.value.message


class TestFiles:
    def test_the_first_file_to_define_something_wins(self, cluster, configure, tmp_path, monkeypatch):
        first = {"current-context": "viewer", "users": [{"name": "viewer", "user": {"tokenFile": "token"}}]}
        write(tmp_path / "first/token", cluster.tokens["operator"] + "\n")
        write(tmp_path / "second/ca.crt", cluster.ca_file.read_bytes())
        files = [
            tmp_path / "missing",
            write(tmp_path / "empty", ""),
            "",
            write(tmp_path / "first/config", yaml.safe_dump(first)),
            configure(
                {"token": "wrong"},
                {"certificate-authority-data": None, "certificate-authority": "ca.crt"},
                "second/config",
            ),
        ]
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))

        assert whoami() == kubectl_identity()["username"] == "operator"

    def test_the_default_is_in_the_home_folder(self, configure, monkeypatch):
        configure(file=".kube/config")
        monkeypatch.setenv("KUBECONFIG", "")

        assert whoami() == "operator"

    def test_the_flag_replaces_the_variable_and_must_exist(self, cluster, configure, tmp_path):
        configure()
        other = configure({"token": cluster.tokens["viewer"]}, file="other")

        assert whoami(kubeconfig=str(other)) == "viewer"
        assert f"cannot read kubeconfig {tmp_path}/absent" in failure(kubeconfig=str(tmp_path / "absent"))

    def test_no_kubeconfig_is_an_error_before_any_request(self, tmp_path):
        with pytest.raises(ClusterError, match=f"no kubeconfig was found at {tmp_path}/config; set KUBECONFIG"):
            load_connection(ConnectionFlags())

    @pytest.mark.parametrize(
        ("text", "problem"),
        [
            (f"users: [{SECRET}", "invalid YAML"),
            (b"\xff\xfe\xfd", "invalid YAML"),
            (SECRET, "is not a kubeconfig"),
            ("kind: Pod", "is not a kubeconfig"),
            (f"users: {SECRET}", "users must be a list of mappings"),
            ("clusters: [{name: a, cluster: 1}]", "cluster must be a mapping"),
            ("clusters: [{name: a}, {name: a}]", 'cluster "a" is defined twice'),
            ("clusters: [{name: a}]", "has no current context"),
            ("current-context: a", 'context "a" does not exist'),
            ("{current-context: a, contexts: [{name: a}]}", "names no cluster"),
            ("{current-context: a, contexts: [{name: a, context: {cluster: b}}]}", 'cluster "b" does not exist'),
        ],
    )
    def test_a_malformed_file_is_named(self, tmp_path, text, problem):
        file = write(tmp_path / "config", text)

        with pytest.raises(ClusterError, match=problem) as caught:
            load_connection(ConnectionFlags())
        assert str(file) in caught.value.message and SECRET not in caught.value.message

    @pytest.mark.parametrize(
        ("user", "server", "problem"),
        [
            ({"token": [SECRET]}, {}, 'user "operator": token must be text'),
            ({"token": f"{SECRET}\nmore"}, {}, "holds a line break"),
            ({"token": SECRET, "username": "a"}, {}, "exclude each other"),
            ({"tokenFile": "absent"}, {}, "cannot read the token file"),
            ({"client-certificate-data": SECRET}, {}, "client-certificate-data is not base64"),
            ({"client-certificate-data": "AAAA"}, {}, "has no key"),
            ({"client-certificate-data": "AAAA", "client-key": f"BEGIN\n{SECRET}"}, {}, "cannot read client-key"),
            ({"client-certificate-data": "AAAA", "client-key-data": "AAAA"}, {}, "cannot use the client certificate"),
            ({"as-groups": ["a"]}, {}, "needs a user too"),
            ({"auth-provider": {"name": "gcp"}}, {}, "exec plugin instead"),
            ({"exec": {"command": "a", "apiVersion": "v1alpha1"}}, {}, "apiVersion must be"),
            ({"exec": {"command": "a", "apiVersion": EXEC_V1}}, {}, "interactiveMode must be"),
            ({}, {"server": ""}, "has no server"),
            ({}, {"server": f"https://a:{SECRET}@127.0.0.1:port"}, "must be a URL"),
            ({}, {"certificate-authority": "ca.crt"}, "are both set"),
            ({}, {"certificate-authority-data": "AAAA"}, "not a PEM certificate"),
            ({}, {"insecure-skip-tls-verify": True}, "exclude each other"),
            ({}, {"proxy-url": f"ftp://a:{SECRET}@127.0.0.1"}, "proxy-url must be"),
        ],
    )
    def test_a_malformed_entry_is_explained(self, configure, user, server, problem):
        configure(user, server)

        assert problem in failure()

    def test_loading_it_imports_no_client(self):
        script = "import sys, kubectl_fluxdiff.adapters.connection.kubeconfig; print(*sys.modules)"
        modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()

        assert not {"kubernetes", "urllib3", "ssl"} & set(modules)


class TestFlags:
    def test_context_user_and_token_choose_who_we_are(self, cluster, configure):
        configure()

        assert whoami(context="viewer") == whoami(user="viewer") == whoami(token=cluster.tokens["viewer"]) == "viewer"

    @pytest.mark.parametrize("kind", ["context", "cluster", "user"])
    def test_an_unknown_name_is_an_error(self, configure, kind):
        configure()

        assert f'{kind} "typo" does not exist' in failure(**{kind: "typo"})

    def test_the_namespace_is_the_flags_then_the_contexts(self, cluster, tmp_path):
        document = cluster.kubeconfig_document()
        document["contexts"][0]["context"]["namespace"] = "shop"
        write(tmp_path / "config", yaml.safe_dump(document))
        choices = [{"namespace": "given"}, {}, {"context": "viewer"}]

        assert [load_connection(ConnectionFlags(**flags)).namespace for flags in choices] == ["given", "shop", None]

    def test_flags_alone_need_no_kubeconfig(self, cluster, monkeypatch):
        monkeypatch.chdir(cluster.folder)

        assert whoami(server=cluster.url, token=cluster.tokens["viewer"], certificate_authority="ca.crt") == "viewer"

    def test_a_path_in_the_servers_url_is_kept(self, configure, proxy):
        configure(server={"server": f"{proxy.url}/clusters/one/"})
        proxy.on("GET", "^/clusters/one/version$", answer(200, body=b'{"major": "1"}'))

        assert connect().read("/version") == {"major": "1"}

    def test_no_credential_is_sent_without_tls(self, cluster, configure):
        configure(server={"server": f"http://127.0.0.1:{cluster.port}"})

        assert not load_connection(ConnectionFlags()).login.token
        with pytest.raises((ApiError, ClusterError), match=r"400 Bad Request|connection"):
            whoami()

    def test_a_user_name_and_password_are_sent_as_basic_authentication(self, configure, proxy):
        configure({"username": "ada", "password": SECRET}, {"server": proxy.url})

        connect().read("/version")

        assert proxy.requests[0].headers["Authorization"] == f"Basic {encoded(f'ada:{SECRET}'.encode())}"


class TestImpersonation:
    @pytest.fixture(autouse=True)
    def impersonating(self, cluster, configure):
        extra = {"example.test/scope": ["a", "b"]}
        impersonation = {"as": "ada", "as-uid": "7", "as-groups": ["dev", "ops"], "as-user-extra": extra}
        configure({"token": cluster.tokens["operator"], **impersonation})

    def test_in_the_kubeconfig(self):
        found = identity(connect())

        assert found == kubectl_identity()
        assert (found["username"], found["uid"], found["groups"][:2]) == ("ada", "7", ["dev", "ops"])
        assert load_connection(ConnectionFlags()).impersonates
        assert not load_connection(ConnectionFlags(context="viewer")).impersonates

    def test_flags_replace_only_what_they_name(self):
        found = identity(connect(as_user="bob", as_groups=("p", "q")))

        assert found == kubectl_identity("--as=bob", "--as-group=p", "--as-group=q")


class TestTls:
    def test_an_inline_key_is_on_disk_no_longer_than_it_takes_to_load(self, cluster, configure, tmp_path):
        configure(inline_certificate(cluster, "ada"))

        assert whoami() == "ada"
        assert not [path for path in (tmp_path / "tmp").rglob("*") if path.is_file()]

    def test_certificate_flags_replace_the_kubeconfigs(self, cluster, configure, tmp_path):
        configure(inline_certificate(cluster, "ada"))
        certificate, key = cluster.client_certificate("bob")
        files = {"client_certificate": write(tmp_path / "crt", certificate), "client_key": write(tmp_path / "key", key)}

        assert whoami(**{flag: str(path) for flag, path in files.items()}) == "bob"

    def test_another_authority_is_not_trusted(self, configure):
        configure(server={"certificate-authority-data": encoded(trustme.CA().cert_pem.bytes())})

        assert "TLS certificate not trusted" in failure()

    def test_no_authority_means_the_systems(self, cluster, configure, monkeypatch):
        configure(server={"certificate-authority-data": None})
        assert "TLS certificate not trusted" in failure()

        monkeypatch.setenv("SSL_CERT_FILE", str(cluster.ca_file))
        assert whoami() == "operator"

    def test_verification_can_be_skipped_quietly(self, configure, recwarn):
        configure(server={"certificate-authority-data": encoded(trustme.CA().cert_pem.bytes())})

        assert whoami(insecure_skip_tls_verify=True) == "operator"
        assert not [warning for warning in recwarn if "HTTPS" in str(warning.message)]

    def test_tls_server_name_is_the_name_verified(self, cluster, configure):
        configure(server={"server": f"https://other.example.test:{cluster.port}"})
        assert "Hostname mismatch" in failure()
        assert whoami(tls_server_name=SERVER_NAME) == "operator"

        configure(server={"tls-server-name": "other.example.test"})
        assert "Hostname mismatch" in failure()
        assert whoami(server=cluster.url) == kubectl_identity("--server", cluster.url)["username"]

    def test_an_older_authority_that_strict_x509_refuses_is_trusted(self, cluster, configure):
        """The cluster's own authority, issued again with neither key usage nor key identifiers."""
        modern = x509.load_pem_x509_certificate(cluster.authority.cert_pem.bytes())
        key = serialization.load_pem_private_key(cluster.authority.private_key_pem.bytes(), None)
        older = (
            x509.CertificateBuilder(modern.subject, modern.subject, key.public_key(), 1)
            .not_valid_before(modern.not_valid_before_utc)
            .not_valid_after(modern.not_valid_after_utc)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=False)
            .sign(key, hashes.SHA256())
            .public_bytes(serialization.Encoding.PEM)
        )
        strict = ssl.create_default_context(cadata=older.decode())
        strict.verify_flags |= ssl.VERIFY_X509_STRICT
        with socket.create_connection(("127.0.0.1", cluster.port)) as raw, pytest.raises(ssl.SSLCertVerificationError):
            strict.wrap_socket(raw, server_hostname="127.0.0.1")
        configure(server={"certificate-authority-data": encoded(older)})

        assert whoami() == "operator"
        assert "Hostname mismatch" in failure(tls_server_name="other.example.test")


class TestProxies:
    def test_proxy_url_with_a_password_and_whatever_no_proxy_says(self, cluster, configure, tunnel, monkeypatch):
        monkeypatch.setenv("NO_PROXY", "*")
        configure(server={"proxy-url": f"http://ada:p%40ss@{tunnel.address}"})

        assert whoami() == "operator"
        assert tunnel.targets == [f"127.0.0.1:{cluster.port}"]
        assert tunnel.connect_headers["Proxy-Authorization"] == f"Basic {encoded(b'ada:p@ss')}"
        assert "Authorization" not in tunnel.connect_headers

    def test_a_socks_proxy_resolves_the_name(self, cluster, configure, tunnel):
        configure(server={"server": f"https://{SERVER_NAME}:{cluster.port}", "proxy-url": f"socks5://{tunnel.address}"})

        assert whoami() == "operator"
        assert tunnel.targets == [f"{SERVER_NAME}:{cluster.port}"]

    @pytest.mark.parametrize("scheme", ["http", "socks5"])
    def test_a_proxy_that_is_down_is_blamed(self, configure, scheme):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            configure(server={"proxy-url": f"{scheme}://ada:{SECRET}@127.0.0.1:{closed.getsockname()[1]}"})

            assert "through its proxy: connection refused" in failure()

    @pytest.mark.parametrize(
        ("host", "no_proxy", "proxied"),
        [
            (SERVER_NAME, "", True),
            (SERVER_NAME, "ample.test", True),
            (SERVER_NAME, "a.test, .example.test", False),
            (SERVER_NAME, "*.example.test", False),
            (SERVER_NAME, "*", False),
            ("127.0.0.1", "", False),
            ("localhost", "", False),
        ],
    )
    def test_the_proxy_variables(self, cluster, configure, tunnel, monkeypatch, host, no_proxy, proxied):
        monkeypatch.setenv("HTTPS_PROXY", tunnel.address)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        configure(server={"server": f"https://{host}:{cluster.port}"})

        assert whoami() == "operator"
        assert bool(tunnel.targets) == proxied


class TestExecPlugins:
    @pytest.mark.parametrize("seconds_left", [120, -120])
    def test_it_runs_once_for_all_threads(self, cluster, configure, plugin, seconds_left):
        configure(plugin({"token": cluster.tokens["viewer"], "expirationTimestamp": timestamp(seconds_left)}))

        with ThreadPoolExecutor(8) as threads:
            assert set(threads.map(name_of, [connect()] * 16)) == {"viewer"}
        assert len(plugin.runs()) == 1

    def test_it_is_told_what_kubectl_tells_it(self, cluster, configure, plugin, caplog):
        caplog.set_level("DEBUG")
        user = plugin(
            {"token": cluster.tokens["viewer"]},
            script=f'[ "$1 $REGION" = "{SECRET} north" ] || exit 1',
            args=[SECRET],
            env=[{"name": "REGION", "value": "north"}],
            provideClusterInfo=True,
        )
        configure(user, {"extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]})

        assert whoami() == kubectl_identity()["username"]
        ours, kubectls = plugin.runs()
        assert ours == kubectls
        assert SECRET not in caplog.text

    def test_a_failure_stops_us_with_its_message(self, configure, plugin, proxy):
        configure(plugin(script=f"echo {SECRET}; echo 'session expired' >&2; exit 3"), {"server": proxy.url})
        transport = connect()

        for _ in range(2):
            with pytest.raises(ClusterError, match=r"login failed with exit code 3: session expired$"):
                name_of(transport)
        assert (len(plugin.runs()), proxy.connections) == (1, 0)

    @pytest.mark.parametrize(
        ("status", "settings", "problem"),
        [
            ({}, {"command": "no-such-login", "installHint": "see the wiki"}, "was not found; see the wiki"),
            ({}, {"command": "./answers"}, "is not executable"),
            ({}, {"interactiveMode": "Always"}, "needs a terminal"),
            ({}, {"script": f"echo {SECRET}"}, "did not print an ExecCredential"),
            ({}, {}, "neither a token nor a certificate"),
            ({"clientKeyData": SECRET}, {}, "neither a token nor a certificate"),
            ({"token": SECRET}, {"apiVersion": f"{EXEC_V1}beta1"}, "did not answer in"),
            ({"token": SECRET, "expirationTimestamp": "soon"}, {}, "expirationTimestamp"),
        ],
    )
    def test_a_broken_one_is_explained(self, configure, plugin, status, settings, problem):
        configure(plugin(status, **settings))

        assert problem in failure()

    def test_one_that_hangs_is_stopped(self, configure, plugin):
        configure(plugin(script="sleep 600"))

        assert "login timed out" in failure(timeout=0.5)

    def test_an_expired_certificate_is_renewed_on_new_connections(self, cluster, configure, plugin, monkeypatch):
        def issued(user, seconds_left):
            certificate, key = (pem.decode() for pem in cluster.client_certificate(user))
            expiry = timestamp(seconds_left)
            return {"clientCertificateData": certificate, "clientKeyData": key, "expirationTimestamp": expiry}

        configure(plugin(issued("ada", 600), issued("bob", 6000)))
        transport = connect()
        assert name_of(transport) == "ada"

        monkeypatch.setattr(credentials, "time", SimpleNamespace(time=lambda: time.time() + 601))
        assert name_of(transport) == "bob"

    def test_a_refused_token_is_renewed_once_for_all_threads(self, cluster, configure, plugin):
        configure(plugin({"token": "revoked"}, {"token": cluster.tokens["viewer"]}))

        with ThreadPoolExecutor(8) as threads:
            assert set(threads.map(name_of, [connect()] * 8)) == {"viewer"}
        assert len(plugin.runs()) == 2

    def test_a_second_refusal_is_final(self, configure, plugin):
        configure(plugin({"token": SECRET}))
        transport = connect()

        with ThreadPoolExecutor(8) as threads:
            errors = [future.exception() for future in [threads.submit(name_of, transport) for _ in range(16)]]

        assert all("you must be logged in" in error.message for error in errors)
        assert len(plugin.runs()) == 2

    def test_a_token_flag_spares_the_plugin(self, cluster, configure, plugin):
        configure(plugin(script="exit 1"))

        assert whoami(token=cluster.tokens["viewer"]) == "viewer"

    def test_at_a_terminal_it_can_prompt(self, cluster, configure, plugin):
        script = 'echo "Code?" >&2; read code; [ "$code" = 42 ] || exit 1'
        configure(plugin({"token": cluster.tokens["viewer"]}, script=script))
        program = "from tests.cluster.test_kubeconfig import whoami; print(whoami())"
        keyboard, terminal = pty.openpty()

        with subprocess.Popen(
            [sys.executable, "-c", program],
            stdin=terminal,
            stderr=terminal,
            stdout=subprocess.PIPE,
            cwd=os.path.dirname(os.path.dirname(os.path.dirname(__file__))),
        ) as child:
            assert select.select([keyboard], [], [], 60)[0] and b"Code?" in os.read(keyboard, 4096)
            os.write(keyboard, b"42\n")
            assert child.stdout.read() == b"viewer\n"
        os.close(keyboard)
        os.close(terminal)
        assert plugin.runs()[0]["spec"]["interactive"]


def timestamp(seconds_from_now):
    moment = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds_from_now)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


class TestInCluster:
    @pytest.fixture(autouse=True)
    def pod(self, cluster, tmp_path, monkeypatch):
        write(tmp_path / "serviceaccount/token", cluster.tokens["viewer"])
        write(tmp_path / "serviceaccount/ca.crt", cluster.ca_file.read_bytes())
        write(tmp_path / "serviceaccount/namespace", "ci\n")
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))

    def test_the_service_account_serves_when_there_is_no_kubeconfig(self):
        assert whoami() == "viewer"
        assert load_connection(ConnectionFlags()).namespace == "ci"

    def test_a_kubeconfig_comes_first_even_a_broken_one(self, configure, tmp_path):
        configure()
        assert whoami() == "operator"

        write(tmp_path / "config", "clusters: [{name: a}]")
        assert "has no current context" in failure()

    def test_its_token_is_not_sent_to_a_server_given_by_flag(self, cluster, proxy):
        connect(server=proxy.url, certificate_authority=str(cluster.ca_file)).read("/version")

        assert "Authorization" not in proxy.requests[0].headers

    def test_a_rotated_token_is_read_again(self, cluster, tmp_path, proxy, monkeypatch):
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", proxy.url.rpartition(":")[2])
        transport = connect()
        assert name_of(transport) == "viewer"

        proxy.on("*", "", answer(401), when=lambda seen: cluster.tokens["viewer"] in seen.headers["Authorization"])
        write(tmp_path / "serviceaccount/token", cluster.tokens["operator"])
        assert name_of(transport) == "operator"


class TestOidc:
    @pytest.fixture
    def issuer(self, cluster):
        with Issuer(cluster.authority, {"id_token": cluster.tokens["viewer"], "refresh_token": SECRET}) as running:
            yield running

    @staticmethod
    def user(issuer, expires, authority=None):
        claims = base64.urlsafe_b64encode(json.dumps({"exp": expires}).encode()).decode().rstrip("=")
        settings = {"id-token": f"e30.{claims}.e30", "refresh-token": SECRET, "client-id": "kubectl"}
        settings["idp-issuer-url"] = issuer.url
        if authority:
            settings["idp-certificate-authority-data"] = encoded(authority.cert_pem.bytes())
        return {"auth-provider": {"name": "oidc", "config": settings}}

    def test_a_valid_token_is_sent_as_it_is(self, configure, issuer, proxy):
        user = self.user(issuer, int(time.time()) + 200)
        configure(user, {"server": proxy.url})
        proxy.on("GET", "", answer(200))

        connect().read("/version")

        assert proxy.requests[0].headers["Authorization"] == f"Bearer {user['auth-provider']['config']['id-token']}"
        assert not issuer.paths

    def test_an_expired_token_is_refreshed_and_the_file_left_alone(self, cluster, configure, issuer, caplog):
        file = configure(self.user(issuer, 1, cluster.authority))
        before = file.read_bytes()

        assert whoami() == "viewer"
        assert [form["refresh_token"] for form in issuer.forms] == [SECRET]
        assert file.read_bytes() == before
        assert not caplog.messages

    def test_a_replaced_refresh_token_is_warned_of(self, cluster, configure, issuer, caplog):
        configure(self.user(issuer, 1, cluster.authority))
        issuer.tokens["refresh_token"] = "another"

        assert whoami() == "viewer"
        assert "replaced the refresh token" in caplog.text

    def test_an_issuer_that_is_not_trusted_is_asked_nothing(self, configure, issuer):
        configure(self.user(issuer, 1))

        assert f"refreshing the OIDC id-token at {issuer.url} failed" in failure()
        assert not issuer.paths

"""The command itself, connecting as kubectl would."""

import base64
import signal
import subprocess
import threading

import pytest
import yaml

from scripts.testbed import manifests
from tests.support.proxy import FaultProxy, stall


@pytest.fixture(autouse=True)
def deployed(site):
    site.deploy(manifests.config_map("settings", site.namespace))


def set_user(site, user):
    config = yaml.safe_load(site.kubeconfig.read_text())
    config["users"][0]["user"] = user
    site.kubeconfig.write_text(yaml.safe_dump(config))


@pytest.mark.parametrize("flags_first", [True, False])
def test_flags_work_on_either_side_of_the_subcommand(site, cluster, flags_first):
    flags = [
        *("--server", cluster.url, "--token", cluster.tokens["operator"], "-n", site.namespace),
        *("--certificate-authority", cluster.ca_file, "--tls-server-name=api.example.test", "--request-timeout=30s"),
        *("--as=ada", "--as-group=dev", "--as-group=system:masters"),
    ]
    command = ["diff", "ks", "apps"]

    result = site.run(*(flags + command if flags_first else command + flags), env={"KUBECONFIG": None})

    assert result.code == 0, result
    assert {(request.user, request.impersonated) for request in site.requests()} == {("operator", "ada")}


def test_no_kubeconfig_is_a_clear_error(site):
    result = site.run("diff", env={"KUBECONFIG": None})

    assert result.code == 2
    assert f"error: no kubeconfig was found at {site.home}/.kube/config" in result.stderr


def test_a_failing_credential_plugin_stops_the_run_with_its_message(site):
    site.wrap("cloud-login", "echo 'your session has expired' >&2; exit 1")
    set_user(site, {"exec": {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "cloud-login"}})

    result = site.run("diff")

    assert result.code == 2
    assert result.stderr.count("your session has expired") == 1, result
    assert not site.requests()


def test_skipping_verification_prints_no_library_warning(site):
    result = site.run("diff", "ks", "apps", "--insecure-skip-tls-verify")

    assert result.code == 0, result
    assert "InsecureRequestWarning" not in result.stderr


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_key_on_disk(site, cluster, ending):
    certificate, key = (base64.b64encode(pem).decode() for pem in cluster.client_certificate("ada"))
    set_user(site, {"client-certificate-data": certificate, "client-key-data": key})
    connected = threading.Event()

    def announce_and_stall(exchange):
        connected.set()
        stall(exchange)

    with FaultProxy(cluster) as proxy:
        proxy.on("GET", "", announce_and_stall)
        with subprocess.Popen([*site.program, "diff", "--server", proxy.url], cwd=site.root, env=site.env) as run:
            was_connected = connected.wait(60)
            run.send_signal(ending)

    assert was_connected
    assert not [path for path in site.tmp.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]

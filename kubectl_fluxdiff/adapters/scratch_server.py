"""A throwaway etcd and kube-apiserver. It is the only API server that we write to, and nobody else can reach it."""

import contextlib
import json
import os
import re
import secrets
import shutil
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.connection.kubeconfig import Connection, Login
from kubectl_fluxdiff.adapters.runtime import Runtime, Server
from kubectl_fluxdiff.model.builtin_kinds import Release
from kubectl_fluxdiff.support.errors import ProgramError

if TYPE_CHECKING:
    from kubectl_fluxdiff.adapters.connection.transport import Reply

PROGRAMS = ("etcd", "kube-apiserver")
CONCURRENCY = 4
_START_SECONDS = 60
_POLL_SECONDS = 0.02
_USER = "fluxdiff"
# etcd takes the host and port for the name of a socket in its working folder, so no path can be too long for one.
_ETCD, _PEER = "unix://client:0", "unix://peer:0"
_ETCD_FLAGS = (
    *("--data-dir=etcd", "--unsafe-no-fsync", "--heartbeat-interval=10", "--election-timeout=100"),
    *(f"--listen-client-urls={_ETCD}", f"--advertise-client-urls={_ETCD}", f"--listen-peer-urls={_PEER}"),
    *(f"--initial-advertise-peer-urls={_PEER}", f"--initial-cluster=default={_PEER}"),
)
_DISABLED_PLUGINS = (
    # These would call an address that the checkout chooses.
    *("MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"),
    # These judge by objects that only a real cluster has.
    *("NamespaceLifecycle", "ServiceAccount", "LimitRanger", "ResourceQuota", "Priority", "RuntimeClass"),
    *("DefaultStorageClass", "DefaultIngressClass", "PersistentVolumeClaimResize"),
    # No controller is there to remove its finalizers.
    "StorageObjectInUseProtection",
)
_SERVER_FLAGS = (
    *(f"--etcd-servers={_ETCD}", "--bind-address=127.0.0.1", "--cert-dir=.", "--profiling=false"),
    *("--token-auth-file=tokens.csv", "--anonymous-auth=false", "--authorization-mode=AlwaysAllow"),
    # The server refuses to publish a loopback address as an endpoint.
    *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
    # It makes this key for its certificate before it reads the key for tokens.
    *("--service-account-key-file=apiserver.key", "--service-account-signing-key-file=apiserver.key"),
    *("--service-account-issuer=https://localhost", "--service-cluster-ip-range=10.96.0.0/16"),
    *("--service-node-port-range=1-65535", "--allow-privileged=true"),
    *("--watch-cache=false", "--enable-priority-and-fairness=false"),
    f"--disable-admission-plugins={','.join(_DISABLED_PLUGINS)}",
)
# A cluster may have turned these on, and without them the server refuses more. Each has its first minor version.
_PERMISSIVE_GATES = {
    "ContainerRestartRules": 34,
    "EnvFiles": 34,
    "HPAScaleToZero": 16,
    "ImageVolume": 31,
    "MaxUnavailableStatefulSet": 24,
    "PodLifecycleSleepActionAllowZero": 32,
    "RelaxedDNSSearchValidation": 32,
    "RelaxedEnvironmentVariableValidation": 30,
    "RelaxedServiceNameValidation": 34,
    "SidecarContainers": 28,
    "TaintTolerationComparisonOperators": 35,
}
# These two take a second longer than the rest, and make nothing that we use.
_READY = (
    "/readyz?exclude=poststarthook/scheduling/bootstrap-system-priority-classes"
    "&exclude=poststarthook/priority-and-fairness-config-producer"
)
# Collecting less garbage saves a third of the time that the server takes to start.
_GO_SETTINGS = {"GOGC": "400", "GOMEMLIMIT": "320MiB"}


def find_program(name: str) -> str | None:
    """Look in KUBEBUILDER_ASSETS, then on PATH, then among the versions that setup-envtest keeps."""
    if sys.platform == "win32":
        return None
    found = (shutil.which(name, path=place) for place in _places() if place)
    return next((os.path.abspath(path) for path in found if path), None)


def _places() -> Iterator[str | None]:
    yield os.environ.get("KUBEBUILDER_ASSETS")
    yield os.environ.get("PATH")
    home = Path(os.path.expanduser("~"))
    if sys.platform == "darwin":
        store = home / "Library/Application Support/io.kubebuilder.envtest"
    else:
        store = Path(os.environ.get("XDG_DATA_HOME") or home / ".local/share", "kubebuilder-envtest")
    versions = store.glob(f"k8s/*-{sys.platform}-*")
    yield from map(str, sorted(versions, key=lambda folder: [-int(n) for n in re.findall(r"\d+", folder.name)]))


class ScratchServer:
    def __init__(self, runtime: Runtime, wanted: Release | None) -> None:
        """Start it, as near to the version `wanted` as it can emulate, and wait until it is ready.

        This and every method raise ProgramError if it does not answer.
        """
        self._runtime = runtime
        self._token = secrets.token_hex(32)
        self._servers: list[Server] = []
        try:
            self._start(wanted)
        except ProgramError:
            for server in self._servers:
                server.stop()
            raise

    def _start(self, wanted: Release | None) -> None:
        etcd, api_server = map(find_program, PROGRAMS)
        assert etcd and api_server
        runtime = self._runtime
        folder = runtime.lasting_folder({"tokens.csv": f"{self._token},{_USER},{_USER},system:masters\n".encode()})
        # Any variable that starts with ETCD_ would configure etcd, and a proxy's would take requests off this machine.
        env = {"PATH": os.environ.get("PATH", "")}
        self._servers.append(runtime.serve([etcd, *_ETCD_FLAGS], folder, env))
        flags = _version_flags(runtime.run([api_server, "--help"]).stdout.decode(errors="replace"), wanted)
        # Half of the time is left for the built-in checks.
        seconds = min(_START_SECONDS, runtime.remaining() / 2)
        # If the socket is not there yet, the server waits a whole second before it tries again.
        self.wait_for((folder / "client:0").exists, "etcd did not start", seconds)
        try:
            with socket.create_server(("127.0.0.1", 0)) as free:
                self._port = free.getsockname()[1]
        except OSError as error:
            raise ProgramError(f"there is no port on 127.0.0.1: {error.strerror}") from None
        command = [api_server, *_SERVER_FLAGS, *flags, f"--secure-port={self._port}"]
        self._servers.append(runtime.serve(command, folder, env | _GO_SETTINGS))

        # The client loads while the server starts.
        import urllib3

        from kubectl_fluxdiff.adapters.connection import pool

        pool.silence_urllib3()
        # The key is written after the certificate. Trusting that alone keeps the token from whoever took the port.
        self.wait_for((folder / "apiserver.key").exists, "kube-apiserver did not start", seconds)
        self._authority = folder / "apiserver.crt"
        self._pool = urllib3.HTTPSConnectionPool(
            "127.0.0.1", self._port, ca_certs=str(self._authority), maxsize=CONCURRENCY, retries=False
        )
        self.wait_for(self._is_ready, "kube-apiserver did not become ready", seconds)
        said = self.send("GET", "/version").document
        self.release: Release = (1, int(re.sub(r"\D", "", said.get("emulationMinor") or said["minor"]) or 0))
        if emulated := next((flag for flag in flags if flag.startswith("--emulated-version")), None):
            self.release = (1, int(emulated.rpartition(".")[2]))

    def cluster(self) -> Cluster:
        """A view of the server as it is now, for the code that serves a live cluster."""
        address, login = f"https://127.0.0.1:{self._port}", Login(token=self._token)
        connection = Connection(address, authority=self._authority.read_bytes(), login=login, disable_compression=True)
        return Cluster(connection, self._runtime, CONCURRENCY)

    def send(
        self, method: str, url: str, body: object = None, content_type: str = "", groups: Sequence[str] = ()
    ) -> "Reply":
        """Send any request, as a member of `groups`. Raises ApiError if the server refuses it."""
        import urllib3

        from kubectl_fluxdiff.adapters.connection import transport

        headers = urllib3.HTTPHeaderDict({"Authorization": f"Bearer {self._token}", "Content-Type": content_type})
        if groups:
            headers.extend([("Impersonate-User", _USER), *(("Impersonate-Group", group) for group in groups)])
        content, seconds = None if body is None else transport.encode(body), max(0.001, self._runtime.remaining())
        try:
            response = self._pool.urlopen(method, url, content, headers, redirect=False, timeout=seconds)
        except urllib3.exceptions.HTTPError:
            self._require_running()
            raise ProgramError("kube-apiserver does not answer") from None
        if response.status >= 300:
            raise transport.refusal(response.status, response.data)
        is_json = "json" in response.headers.get("Content-Type", "")
        return transport.Reply(json.loads(response.data) if is_json else {}, transport.warnings_of(response))

    def wait_for(self, condition: Callable[[], object], failure: str, seconds: float = _START_SECONDS) -> None:
        deadline = time.monotonic() + min(seconds, self._runtime.remaining())
        while not condition():
            self._require_running()
            if time.monotonic() > deadline:
                raise ProgramError(f"{failure} within {seconds:.0f}s")
            time.sleep(_POLL_SECONDS)

    def _require_running(self) -> None:
        for server in self._servers:
            server.require_running()

    def _is_ready(self) -> bool:
        import urllib3

        with contextlib.suppress(urllib3.exceptions.HTTPError):
            headers = {"Authorization": f"Bearer {self._token}"}
            return self._pool.urlopen("GET", _READY, headers=headers, redirect=False, timeout=2).status == 200
        return False


def _version_flags(usage: str, wanted: Release | None) -> list[str]:
    """The flags that depend on the program's version. It stops at a version or a gate that its `usage` lacks."""
    flags, minor = [], sys.maxsize
    if wanted and (emulable := re.search(r"kube=1\.(\d+)\.\.1\.(\d+)", usage)) and wanted[1] < int(emulable[2]):
        minor = max(wanted[1], int(emulable[1]))
        flags.append(f"--emulated-version=1.{minor}")
    gates = [f"{gate}=true" for gate, since in _PERMISSIVE_GATES.items() if since <= minor and f"{gate}=true|" in usage]
    return [*flags, f"--feature-gates={','.join(gates)}"] if gates else flags

"""A throwaway etcd and kube-apiserver on loopback, with Flux's CRDs and no controllers."""

import base64
import json
import secrets
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import parse_qs, quote, urlsplit

import trustme
import urllib3
import yaml

from scripts.testbed import flux_records
from scripts.testbed.flux_records import Object
from scripts.testbed.manifests import custom_resource_definition

T = TypeVar("T")

HARNESS_USER = "admin"
# user -> group. The product runs as `operator`; `viewer` may do nothing until it is granted a role.
USERS = {HARNESS_USER: "system:masters", "operator": "system:masters", "viewer": "viewers"}
SERVER_NAMES = ("127.0.0.1", "localhost", "api.example.test")
READ_VERBS = frozenset({"get", "list", "watch", "head"})
PATIENCE_SECONDS = 120
# The fields that Flux 2.9 adds to each spec. The flux program that supplies the CRDs is older.
NEWER_FIELDS = {
    "Kustomization": ("ignore", "buildMetadata"),
    "HelmRelease": ("postRenderStrategy", "upgrade.chartNameChangeStrategy"),
}

AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    # Rules match the user who authenticated, so impersonating one of these hides nothing.
    "rules": [{"level": "None", "users": [HARNESS_USER, "system:apiserver"]}, {"level": "Metadata"}],
}


class ApiError(Exception):
    """The API server refused one of the harness's requests."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Request:
    """An entry of the audit log."""

    user: str
    impersonated: str | None
    verb: str
    uri: str
    status: int

    @property
    def is_dry_run(self) -> bool:
        return parse_qs(urlsplit(self.uri).query).get("dryRun") == ["All"]

    @property
    def is_write(self) -> bool:
        return self.verb not in READ_VERBS and not self.is_dry_run


class LocalCluster:
    """A context manager that keeps all its state in `folder`. Its methods act as the user `admin`.

    `kubeconfig` has the contexts `operator` (the current one) and `viewer`, and `tokens` has their tokens.
    `authority` signed the server's certificate for SERVER_NAMES, and is the CA for client certificates too.
    """

    def __init__(self, folder: Path, authority: trustme.CA | None = None, *, has_flux: bool = True) -> None:
        self._has_flux = has_flux
        self.folder = folder.resolve()
        self.authority = authority or trustme.CA()
        self.ca_file = self.folder / "ca.crt"
        self.kubeconfig = self.folder / "kubeconfig"
        self.tokens = {user: secrets.token_hex(16) for user in USERS}
        self.port, self._etcd_port, self._peer_port = free_ports(3)
        self.url = f"https://127.0.0.1:{self.port}"
        self._running = ExitStack()
        self._servers: dict[str, subprocess.Popen[bytes]] = {}
        self._resources: dict[tuple[str, str], Object] = {}
        self._http = urllib3.PoolManager(maxsize=8, ca_certs=str(self.ca_file), retries=False, timeout=PATIENCE_SECONDS)

    def __enter__(self) -> Self:
        try:
            self._write_configuration()
            self._start_servers()
            definitions = _flux_definitions() if self._has_flux else []
            self._wait_for(lambda: self.request("GET", "/readyz"))
            self.define(definitions)
        except BaseException:
            self._running.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._http.clear()
        self._running.close()

    def get(self, obj: Object) -> Object:
        """The live version of `obj`, of which only apiVersion, kind, namespace and name are read."""
        return self.request("GET", self._path(obj))

    def find(self, obj: Object) -> Object | None:
        try:
            return self.get(obj)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def exists(self, obj: Object) -> bool:
        return self.find(obj) is not None

    def define(self, definitions: list[Object]) -> None:
        """Apply, and wait until each CRD among them is served."""
        self.apply_all(definitions)
        for definition in definitions:
            if definition["kind"] == "CustomResourceDefinition":
                self._wait_until_served(definition)

    def apply(self, obj: Object, manager: str = "harness", *, dry_run: bool = False) -> Object:
        """Apply `obj` on the server side, forcing conflicts."""
        path = f"{self._path(obj)}?force=true&fieldManager={manager}{'&dryRun=All' * dry_run}"
        return self.request("PATCH", path, obj, "application/apply-patch+yaml")

    def apply_all(self, objects: Iterable[Object], manager: str = "harness") -> None:
        """Apply in parallel, Namespaces and CRDs before what may need them."""
        stages: tuple[list[Object], list[Object]] = ([], [])
        for obj in objects:
            stages[obj["kind"] not in ("Namespace", "CustomResourceDefinition")].append(obj)
        with ThreadPoolExecutor(4) as pool:
            for stage in stages:
                list(pool.map(lambda obj: self.apply(obj, manager), stage))

    def patch(self, obj: Object, changes: Object, manager: str = "harness") -> Object:
        """Send a JSON merge patch. With `manager="kubectl-patch"`, this is a change made by hand."""
        path = f"{self._path(obj)}?fieldManager={manager}"
        return self.request("PATCH", path, changes, "application/merge-patch+json")

    def dry_run_replace(self, obj: Object) -> Object:
        """`obj` with the server's defaults. It must exist, and carry its resourceVersion."""
        return self.request("PUT", f"{self._path(obj)}?dryRun=All", obj)

    def set_status(self, obj: Object, status: Object) -> Object:
        return self.request("PATCH", f"{self._path(obj)}/status", {"status": status}, "application/merge-patch+json")

    def delete(self, obj: Object, *, dry_run: bool = False) -> None:
        self.request("DELETE", self._path(obj) + "?dryRun=All" * dry_run)

    def record_applied(self, kustomization: Object, objects: Iterable[Object], revision: str) -> None:
        """Leave the cluster as Flux does once a Kustomization, or a ResourceSet, has applied `objects`.

        Nothing is pruned. A Kustomization that a parent has applied is left as the parent made it.
        """
        applied = [flux_records.as_applied(obj, kustomization) for obj in objects]
        self.apply_all(
            [obj for obj in applied if not flux_records.is_left_alone(obj)], flux_records.manager_of(kustomization)
        )
        live = self.find(kustomization)
        if live is None or not flux_records.has_owner(live):
            live = self.apply(kustomization)
        self.set_status(live, flux_records.kustomization_status(live, applied, revision))

    def client_certificate(self, user: str, group: str = "system:masters") -> tuple[bytes, bytes]:
        """A certificate and its key, in PEM, that the server accepts as `user` in `group`."""
        issued = self.authority.issue_cert("client.example.test", common_name=user, organization_name=group)
        return issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes()

    def kubeconfig_document(self, server: str | None = None) -> Object:
        """The content of `kubeconfig`, to vary. `server` replaces the address."""
        users = [user for user in USERS if user != HARNESS_USER]
        authority = base64.b64encode(self.authority.cert_pem.bytes()).decode()
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "operator",
            "clusters": [
                {"name": "local", "cluster": {"server": server or self.url, "certificate-authority-data": authority}}
            ],
            "users": [{"name": user, "user": {"token": self.tokens[user]}} for user in users],
            "contexts": [{"name": user, "context": {"cluster": "local", "user": user}} for user in users],
        }

    def harness_kubeconfig(self) -> Path:
        """For a program that must write, which the audit allows only to the harness."""
        config = self.kubeconfig_document()
        for user in config["users"]:
            user["user"]["token"] = self.tokens[HARNESS_USER]
        file = self.folder / "harness-kubeconfig"
        if not file.exists():
            file.write_text(yaml.safe_dump(config))
        return file

    def start(self, program: str | Path, *flags: str, env: Mapping[str, str] | None = None) -> None:
        """Run a server until the cluster stops, with its log in the cluster's folder. It replaces one of its name."""
        name = Path(program).name
        if earlier := self._servers.get(name):
            earlier.kill()
            earlier.wait()
        with open(self.folder / f"{name}.log", "wb") as log:
            server = subprocess.Popen(
                [program, *flags], cwd=self.folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._servers[name] = server
        self._running.callback(server.wait)
        self._running.callback(server.kill)

    def require_servers(self) -> None:
        for name, server in self._servers.items():
            if server.poll() is not None:
                raise RuntimeError(f"{name} stopped:\n{(self.folder / f'{name}.log').read_text()[-2000:]}")

    def audit_position(self) -> int:
        """A mark to give to `requests` later."""
        return (self.folder / "audit.log").stat().st_size

    def requests(self, since: int = 0) -> list[Request]:
        """What everyone but the harness and the server itself has asked for."""
        with open(self.folder / "audit.log", "rb") as log:
            log.seek(since)
            events = [json.loads(line) for line in log if line.startswith(b'{"kind"') and line.endswith(b"\n")]
        return [
            Request(
                user=event["user"].get("username", ""),
                impersonated=event.get("impersonatedUser", {}).get("username"),
                verb=event["verb"],
                uri=event["requestURI"],
                status=event.get("responseStatus", {}).get("code", 0),
            )
            for event in events
        ]

    def request(self, method: str, path: str, body: Any = None, content_type: str = "application/json") -> Object:
        """Any other request. An answer that is not JSON comes back as an empty dict."""
        response = self._http.request(
            method,
            self.url + path,
            body=None if body is None else json.dumps(body),
            headers={"Authorization": f"Bearer {self.tokens[HARNESS_USER]}", "Content-Type": content_type},
        )
        if response.status >= 400:
            raise ApiError(response.status, f"{method} {path}: {response.data.decode()}")
        answer: Object = response.json() if "json" in response.headers.get("Content-Type", "") else {}
        return answer

    def _path(self, obj: Object) -> str:
        resource = self._resource(obj["apiVersion"], obj["kind"])
        scope = f"/namespaces/{obj['metadata']['namespace']}" if resource["namespaced"] else ""
        return f"{_api_root(obj['apiVersion'])}{scope}/{resource['name']}/{quote(obj['metadata']['name'])}"

    def _resource(self, api_version: str, kind: str) -> Object:
        def discover() -> Object:
            for resource in self.request("GET", _api_root(api_version))["resources"]:
                if resource["kind"] == kind and "/" not in resource["name"]:
                    return dict(resource)
            raise ApiError(404, f"the server has no {kind} in {api_version}")

        if (api_version, kind) not in self._resources:
            # A CRD is served a moment after it is stored.
            self._resources[api_version, kind] = self._wait_for(discover, seconds=20)
        return self._resources[api_version, kind]

    def _wait_until_served(self, definition: Object) -> None:
        spec = definition["spec"]
        version = next(version["name"] for version in spec["versions"] if version["storage"])
        self._resource(f"{spec['group']}/{version}", spec["names"]["kind"])

    def _wait_for(self, attempt: Callable[[], T], seconds: float = PATIENCE_SECONDS) -> T:
        deadline = time.monotonic() + seconds
        while True:
            try:
                return attempt()
            except (ApiError, urllib3.exceptions.HTTPError):
                self.require_servers()
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def _write_configuration(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.authority.cert_pem.write_to_path(self.ca_file)
        serving = self.authority.issue_cert(*SERVER_NAMES)
        serving.cert_chain_pems[0].write_to_path(self.folder / "server.crt")
        serving.private_key_pem.write_to_path(self.folder / "server.key")
        tokens = [f"{self.tokens[user]},{user},{user},{group}\n" for user, group in USERS.items()]
        (self.folder / "tokens.csv").write_text("".join(tokens))
        (self.folder / "audit-policy.json").write_text(json.dumps(AUDIT_POLICY))
        (self.folder / "audit.log").touch()
        self.kubeconfig.write_text(yaml.safe_dump(self.kubeconfig_document()))

    def _start_servers(self) -> None:
        etcd, peer = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{self._peer_port}"
        self.start(
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        self.start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self.port}",
            # The server refuses to publish a loopback address as an endpoint.
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://localhost",
            "--service-account-key-file=server.key",
            "--service-account-signing-key-file=server.key",
            # No controller is there to create each namespace's default account.
            "--disable-admission-plugins=ServiceAccount",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.log",
            # In megabytes. A rotation would hide requests from `requests`.
            "--audit-log-maxsize=100000",
        )


def free_ports(count: int) -> list[int]:
    """Distinct loopback ports that nothing listens on."""
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def _api_root(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"


def _flux_definitions() -> list[Object]:
    """Flux's CRDs and its namespace. The flux program carries them, so this needs no network."""
    export = subprocess.check_output(["flux", "install", "--export", "--components-extra=source-watcher"])
    documents = yaml.load_all(export, yaml.CSafeLoader)
    definitions = [obj for obj in documents if obj and obj["kind"] in ("Namespace", "CustomResourceDefinition")]
    for definition in definitions:
        for version in definition.get("spec", {}).get("versions", []):
            fields = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
            for path in NEWER_FIELDS.get(definition["spec"]["names"]["kind"], ()):
                parent, _, name = path.rpartition(".")
                siblings = fields[parent]["properties"] if parent else fields
                siblings.setdefault(name, {"x-kubernetes-preserve-unknown-fields": True})
    return definitions + list(map(_operator_definition, ("ResourceSet", "ResourceSetInputProvider", "FluxInstance")))


def _operator_definition(kind: str) -> Object:
    """No package has Flux Operator's CRDs, so these take any field."""
    definition = custom_resource_definition(kind, flux_records.OPERATOR_GROUP)
    definition["spec"]["versions"][0]["subresources"] = {"status": {}}
    return definition

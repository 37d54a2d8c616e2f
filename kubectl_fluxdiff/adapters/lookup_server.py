"""The API server that helm sees. It runs on loopback and answers only GET, from our own reads of the cluster.

Helm gets no credentials, so it cannot write to the cluster, and we see each Secret that a chart looks up.
"""

import contextlib
import json
import logging
import re
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import unquote

from kubectl_fluxdiff.adapters.cluster import Cluster, Resource
from kubectl_fluxdiff.model.objects import SECRET, Kind, api_version
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError

_THREAD_NAME = "helm lookup"
_PATH = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/(?P<version>[^/]+)"
    r"(?:(?:/namespaces/(?P<namespace>[^/]+))?/(?P<plural>[^/]+)(?:/(?P<name>[^/]+))?)?"
)

# A chart can build the name that it looks up from a secret, so these requests stay out of the log.
logging.getLogger("kubectl_fluxdiff.adapters.connection.transport").addFilter(
    lambda record: record.threadName != _THREAD_NAME
)


@contextlib.contextmanager
def lookup_server(cluster: Cluster, coming: Iterable[str], on_secret: Callable[[Json], Json]) -> Iterator[str]:
    """Serve while the block runs, and give the address.

    `coming` are APIs, such as `example.com/v1/Widget`, to list although the cluster does not serve them yet.
    Each Secret passes through `on_secret` on its way to helm.
    """
    with _Server(_View(cluster, coming, on_secret)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}{server.prefix}"
        finally:
            server.shutdown()
            if server.failure:
                raise server.failure


class _View:
    def __init__(self, cluster: Cluster, coming: Iterable[str], on_secret: Callable[[Json], Json]) -> None:
        self._cluster = cluster
        self._on_secret = on_secret
        self._version = cluster.version()
        self._served = cluster.resources()[0]
        self._listed: dict[tuple[str, str], dict[str, Resource]] = {}
        for resource in (*self._served, *filter(None, map(_resource_named, coming))):
            kinds = self._listed.setdefault((resource.kind.group, resource.version), {})
            kinds.setdefault(resource.kind.name, resource)

    def answer(self, path: str) -> Json | None:
        if path == "/version":
            major, minor = [*re.findall(r"\d+", self._version), "", ""][:2]
            return {"gitVersion": self._version, "major": major, "minor": minor}
        if path == "/api":
            return {"kind": "APIVersions", "versions": ["v1"]}
        if path == "/apis":
            return {"kind": "APIGroupList", "apiVersion": "v1", "groups": self._groups()}
        if not (match := _PATH.fullmatch(path)):
            return None
        group, version, namespace, plural, name = (unquote(part or "") for part in match.groups())
        if not plural:
            return self._resource_list(group, version)
        wanted = (group, version, plural)
        resource = next((r for r in self._served if (r.kind.group, r.version, r.plural) == wanted), None)
        return self._objects(resource, namespace, name) if resource else None

    def _groups(self) -> list[Json]:
        groups: dict[str, list[Json]] = {}
        for group, version in self._listed:
            groups.setdefault(group, []).append({"groupVersion": api_version(group, version), "version": version})
        return [
            {"name": name, "versions": found, "preferredVersion": found[0]} for name, found in groups.items() if name
        ]

    def _resource_list(self, group: str, version: str) -> Json | None:
        rows = [
            {"name": resource.plural, "kind": kind, "namespaced": resource.namespaced, "verbs": ["get", "list"]}
            for kind, resource in self._listed.get((group, version), {}).items()
        ]
        header = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version(group, version)}
        return header | {"resources": rows} if rows else None

    def _objects(self, resource: Resource, namespace: str, name: str) -> Json | None:
        def passed(manifest: Json) -> Json:
            return self._on_secret(manifest) if resource.kind == SECRET else manifest

        if name:
            found = self._cluster.get(resource.kind.id(namespace, name), resource.version)
            return found and passed(found)
        return {
            "apiVersion": api_version(resource.kind.group, resource.version),
            "kind": f"{resource.kind.name}List",
            "metadata": {},
            "items": [passed(manifest) for manifest in self._cluster.select(resource, namespace).values()],
        }


def _resource_named(api: str) -> Resource | None:
    group_version, _, kind = api.rpartition("/")
    group, _, version = group_version.rpartition("/")
    return Resource(Kind(group, kind), version, f"coming-{kind.lower()}", True) if kind[:1].isupper() else None


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128  # Helm asks for every API group at once.

    def __init__(self, view: _View) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.view = view
        # Other users of this machine can reach the port. Helm sends no token without TLS, so the path holds one.
        self.prefix = f"/{secrets.token_hex(16)}"
        self.failure: FluxdiffError | None = None

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Print nothing, because a traceback could quote a Secret. Helm reports the failed request itself."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        threading.current_thread().name = _THREAD_NAME
        prefix, path = self.server.prefix, self.path.partition("?")[0]
        try:
            if not secrets.compare_digest(path[: len(prefix)].encode(), prefix.encode()):
                raise ApiError(403, "Forbidden", "this server is for one run of helm")
            if (found := self.server.view.answer(path[len(prefix) :])) is None:
                raise ApiError(404, "NotFound", "the server could not find the requested resource")
        except ApiError as error:
            self._refuse(error)
        except FluxdiffError as error:
            self.server.failure = error
            self._refuse(ApiError(502, "BadGateway", "the cluster cannot be reached"))
        else:
            self._reply(200, found)

    def _refuse(self, error: ApiError) -> None:
        status = {"kind": "Status", "apiVersion": "v1", "status": "Failure"}
        self._reply(error.status, status | {"code": error.status, "reason": error.reason, "message": error.message})

    def _reply(self, status: int, document: Json) -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because a request's path can hold a secret."""

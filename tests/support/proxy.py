"""A TLS proxy on loopback in front of the real API server, which injects faults and records what it sees.

with FaultProxy(cluster) as proxy:
    proxy.on("PATCH", "/configmaps/", answer(503), times=2)
    site.run("diff", "--server", proxy.url)
"""

import contextlib
import http.client
import json
import re
import socket
import ssl
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import yaml

_HOP_HEADERS = {"connection", "content-length", "transfer-encoding", "host"}
_GIVE_UP_SECONDS = 60


@dataclass(frozen=True)
class Seen:
    method: str
    path: str
    query: dict
    headers: http.client.HTTPMessage
    body: bytes


@dataclass
class Rule:
    method: str
    path: str
    fault: Callable
    times: int | None
    when: Callable | None
    hits: int = 0

    def matches(self, request):
        return (
            self.hits != self.times
            and self.method in ("*", request.method)
            and re.search(self.path, request.path)
            and (self.when is None or self.when(request))
        )


def reset(exchange):
    """Reset the connection without an answer."""
    _reset(exchange.connection)
    exchange.close_connection = True


def stall(exchange):
    """Say nothing until the client hangs up."""
    exchange.connection.recv(1)
    exchange.close_connection = True


def cut_body(exchange):
    """Send half of the real answer and hang up."""
    status, headers, body = exchange.forward()
    exchange.reply(status, headers, body[: len(body) // 2], length=len(body))
    exchange.close_connection = True


def drip(exchange):
    """Send the real answer at twenty bytes a second."""
    status, headers, body = exchange.forward()
    exchange.reply(status, headers, b"", length=len(body))
    for byte in body:
        exchange.wfile.write(bytes([byte]))
        exchange.proxy.closing.wait(0.05)


def go_down(exchange):
    """From this request on, refuse every connection."""
    exchange.proxy.refuse()
    exchange.close_connection = True


def answer(status, message="injected fault", *, reason="", headers=None, body=None):
    """Answer with a Status, or with the bytes of `body`."""
    failure = {"kind": "Status", "apiVersion": "v1", "code": status, "reason": reason, "message": message}
    content = json.dumps(failure).encode() if body is None else body
    return lambda exchange: exchange.reply(status, {"Content-Type": "application/json", **(headers or {})}, content)


def with_query(**parameters):
    """Forward with these query parameters replaced, as in `with_query(limit=2)`."""
    return lambda exchange: exchange.reply(*exchange.forward(parameters))


def gather(count):
    """Hold requests until `count` are in flight, then forward them."""
    barrier = threading.Barrier(count)

    def fault(exchange):
        barrier.wait(_GIVE_UP_SECONDS)
        exchange.reply(*exchange.forward())

    return fault


class FaultProxy:
    """A context manager. Tokens pass through it; client certificates cannot.

    It records `requests`, the number of `connections` and the `peak_concurrency` of requests.
    """

    def __init__(self, cluster):
        self.cluster = cluster
        self.requests = []
        self.connections = 0
        self.peak_concurrency = 0
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self._rules = []
        self._in_flight = 0
        self._refusals = 0
        self._sockets = []
        self._upstream_tls = ssl.create_default_context(cafile=cluster.ca_file)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        cluster.authority.issue_cert("127.0.0.1").configure_cert(self._tls)
        self._server = _Server(("127.0.0.1", 0), self._serve)
        self.url = f"https://127.0.0.1:{self._server.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.refuse()

    def on(self, method, path, fault, *, times=None, when=None):
        """Apply `fault` `times` times, or always. The first rule that matches wins; its `hits` counts them.

        `method` may be "*", `path` is a regular expression to search for, and `when` tests the `Seen` request.
        """
        self._rules.append(rule := Rule(method, path, fault, times, when))
        return rule

    def refuse(self, times=None):
        """Close the port for good, or reset the next `times` connections before their handshake."""
        if times:
            self._refusals = times
            return
        self._server.shutdown()
        self._server.server_close()
        for client in self._sockets:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(client, socket.SHUT_RDWR)

    def seen(self, method="*", path=""):
        return [seen for seen in self.requests if method in ("*", seen.method) and re.search(path, seen.path)]

    def kubeconfig(self, file, like=None):
        """Write to `file` the kubeconfig `like`, by default the cluster's, pointed at this proxy."""
        config = yaml.safe_load((like or self.cluster.kubeconfig).read_text())
        config["clusters"][0]["cluster"]["server"] = self.url
        file.write_text(yaml.safe_dump(config))
        return file

    def _serve(self, client, address, _server):
        with self._lock:
            self.connections += 1
            if self._refusals:
                self._refusals -= 1
                _reset(client)
                return
        upstream = http.client.HTTPSConnection("127.0.0.1", self.cluster.port, context=self._upstream_tls)
        # Clients that hang up are what this proxy provokes.
        with (
            contextlib.suppress(OSError),
            contextlib.closing(upstream),
            self._tls.wrap_socket(client, server_side=True) as secured,
        ):
            self._sockets.append(secured)
            _Exchange(secured, address, self, upstream)

    def _begin(self, request):
        """Record the request, and give its fault if it has one."""
        with self._lock:
            self.requests.append(request)
            self._in_flight += 1
            self.peak_concurrency = max(self.peak_concurrency, self._in_flight)
            rule = next((rule for rule in self._rules if rule.matches(request)), None)
            if rule:
                rule.hits += 1
            return rule and rule.fault

    def _end(self):
        with self._lock:
            self._in_flight -= 1


class _Server(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


class _Exchange(BaseHTTPRequestHandler):
    """What a fault is given: the request as `seen`, and the means to `forward` it and to `reply`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, client, address, proxy, upstream):
        self.proxy = proxy
        self._upstream = upstream
        self._counted = False
        super().__init__(client, address, None)

    def forward(self, parameters=None):
        """The real server's status, headers and body."""
        query = urlencode(self.seen.query | (parameters or {}))
        self._upstream.putrequest(self.command, f"{self.seen.path}?{query}", skip_accept_encoding=True)
        for name, value in self.headers.items():
            if name.lower() not in _HOP_HEADERS:
                self._upstream.putheader(name, value)
        self._upstream.putheader("Content-Length", len(self.seen.body))
        self._upstream.endheaders(self.seen.body)
        response = self._upstream.getresponse()
        headers = {name: value for name, value in response.getheaders() if name.lower() not in _HOP_HEADERS}
        return response.status, headers, response.read()

    def reply(self, status, headers, body, length=None):
        # Counted out first: the client may send its next request as soon as it has this answer.
        self._count_out()
        self.send_response_only(status)
        for name, value in {**headers, "Content-Length": length or len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _handle(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.seen = Seen(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        fault, self._counted = self.proxy._begin(self.seen), True
        try:
            if fault:
                fault(self)
            else:
                self.reply(*self.forward())
        finally:
            self._count_out()

    def _count_out(self):
        if self._counted:
            self._counted = False
            self.proxy._end()

    do_GET = do_PATCH = do_POST = do_PUT = do_DELETE = _handle


def _reset(client):
    """Closing with a linger time of zero sends RST."""
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()

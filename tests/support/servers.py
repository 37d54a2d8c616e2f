"""Small loopback servers: a forward proxy, an OIDC issuer, and one with canned answers."""

import contextlib
import http.client
import json
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import parse_qsl


class LoopbackServer(ThreadingTCPServer):
    """Serves from a thread, on a free port, for the length of a `with` block."""

    daemon_threads = True

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Tunnel(LoopbackServer):
    """An HTTP CONNECT and SOCKS5 proxy. It records the `targets` asked for, and joins every one to `port`."""

    def __init__(self, port):
        super().__init__(_TunnelHandler)
        self.port = port
        self.targets = []
        self.connect_headers = None


class _TunnelHandler(StreamRequestHandler):
    def handle(self):
        is_socks = self.rfile.peek(1).startswith(b"\5")
        self._greet_socks() if is_socks else self._greet_http()
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.server.port)) as upstream:
            other = {self.connection: upstream, upstream: self.connection}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)

    def _greet_http(self):
        self.server.targets.append(self.rfile.readline().split()[1].decode())
        self.server.connect_headers = http.client.parse_headers(self.rfile)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")

    def _greet_socks(self):
        """RFC 1928, without authentication and for a target given by name."""
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        name = self.rfile.read(self.rfile.read(5)[4]).decode()
        self.server.targets.append(f"{name}:{int.from_bytes(self.rfile.read(2))}")
        self.wfile.write(b"\5\0\0\1" + bytes(6))


class Issuer(LoopbackServer):
    """Answers a refresh with `tokens`, and records the `paths` and `forms` that it was sent."""

    def __init__(self, authority, tokens):
        super().__init__(_IssuerHandler)
        self.url = f"https://{self.address}"
        self.tokens = tokens
        self.paths = []
        self.forms = []
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        self.socket = context.wrap_socket(self.socket, server_side=True)


class _IssuerHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._reply({"token_endpoint": f"{self.server.url}/token"})

    def do_POST(self):
        self.server.forms.append(dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())))
        self._reply({"access_token": "unused", "token_type": "Bearer", **self.server.tokens})

    def _reply(self, document):
        self.server.paths.append(self.path)
        body = json.dumps(document).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))


class Canned(LoopbackServer):
    """Answers each path in `answers` with its status, headers and body. It records every request's `authorizations`."""

    def __init__(self):
        super().__init__(_CannedHandler)
        self.answers = {}
        self.authorizations = []


class _CannedHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.authorizations.append(self.headers["Authorization"])
        answer = self.server.answers.get(self.path.partition("?")[0], (404, {}, b""))
        status, headers, body = answer(self) if callable(answer) else answer
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass

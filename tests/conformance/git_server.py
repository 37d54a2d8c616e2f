"""git's smart HTTP protocol on loopback, which is all that source-controller can clone from without credentials."""

import os
import subprocess
from http.server import BaseHTTPRequestHandler

from tests.support.servers import LoopbackServer


class GitServer(LoopbackServer):
    """Serves the repositories in `folder` for reading. Push to them by their paths."""

    request_queue_size = 64

    def __init__(self, folder):
        super().__init__(_Handler)
        folder.mkdir()
        self.folder = folder
        self.url = f"http://{self.address}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = subprocess.run(["git", "http-backend"], input=request, env=variables, capture_output=True).stdout
        status = answer.partition(b"\r\n")[0].removeprefix(b"Status: ") if answer.startswith(b"Status: ") else b"200 OK"
        self.wfile.write(b"HTTP/1.0 %b\r\n%b" % (status, answer))

    do_POST = do_GET

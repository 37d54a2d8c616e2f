"""The comment API of GitHub and of GitLab, for one pull request, on loopback."""

import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

from tests.support.servers import LoopbackServer

TOKEN = "made-up-token"
BOT = "github-actions[bot]"
_NOTES = "/projects/3/merge_requests/7/notes"
# The address of the comments, the method and address that edit one, and the fields that name its author.
_APIS = {
    "github": ("/repos/team/fleet/issues/7/comments", "PATCH", "/repos/team/fleet/issues/comments", "user", "login"),
    "gitlab": (_NOTES, "PUT", _NOTES, "author", "username"),
}


class Forge(LoopbackServer):
    """`comments` are pairs of author and text, and the token is `login`'s. With `read_only`, it may not write."""

    def __init__(self, kind):
        super().__init__(_Handler)
        self.kind = kind
        self.url = f"http://{self.address}"
        self.login = BOT if kind == "github" else "project_3_bot"
        self.comments = []
        self.read_only = False
        self.faults = {}
        """For a method, the statuses and headers that replace its next answers, after it has had its effect."""

    def answer(self, method, path, query, body):
        listing, edit_method, edit_path, author, name = _APIS[self.kind]
        if (method, path) == ("GET", "/user"):
            return (403, {}) if self.login == BOT else (200, {name: self.login})
        if (method, path) == ("GET", listing):
            size, page = min(int(query.get("per_page", 20)), 100), int(query.get("page", 1))
            found = [{"id": id, author: {name: by}, "body": text} for id, (by, text) in enumerate(self.comments)]
            return 200, found[(page - 1) * size : page * size]
        if self.read_only:
            return 403, {}
        if (method, path) == ("POST", listing):
            self.comments.append((self.login, body["body"]))
            return 201, {}
        folder, _, id = path.rpartition("/")
        if (method, folder) == (edit_method, edit_path):
            # As on both forges, a token that may write can edit other people's comments too.
            self.comments[int(id)] = (self.comments[int(id)][0], body["body"])
            return 200, {}
        return 404, {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = 401, {}
        if self.headers["Authorization"] == f"Bearer {TOKEN}":
            status, answer = self.server.answer(
                self.command, url.path, dict(parse_qsl(url.query)), json.loads(sent or "{}")
            )
        headers = {}
        if faults := self.server.faults.get(self.command):
            (status, headers), answer = faults.pop(0), {"message": TOKEN}
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_PATCH = do_PUT = do_GET

    def log_message(self, *_):
        pass

"""Requests to the API server. Each is a read or a dry-run: there is no way here to write."""

import contextlib
import http.client
import json
import logging
import re
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple
from urllib.parse import urlencode

import urllib3

from kubectl_fluxdiff import __version__
from kubectl_fluxdiff.adapters.connection.credentials import Credential, Credentials
from kubectl_fluxdiff.adapters.connection.kubeconfig import ClientCertificate, Connection
from kubectl_fluxdiff.adapters.connection.pool import Slots, open_pool, proxy_for, silence_urllib3
from kubectl_fluxdiff.adapters.connection.retries import Breakdown, Retries
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support.documents import Json, text_at, to_bytes, to_text
from kubectl_fluxdiff.support.errors import ApiError, ClusterError
from kubectl_fluxdiff.support.records import secret_record

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 10.0
_METADATA_ONLY = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1"
_CHUNK_BYTES = 256 * 1024
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
_CONTROL_CHARACTER = re.compile("[\0-\x1f\x7f]")


@secret_record
class _Request:
    method: str
    path: str
    url: str
    headers: tuple[tuple[str, str], ...]
    body: bytes | None


@secret_record
class _Answer:
    status: int
    body: bytes
    retry_after: str
    warnings: tuple[str, ...]


class Reply(NamedTuple):
    document: Json
    warnings: tuple[str, ...]
    """The texts of the server's Warning headers."""


class Transport:
    """Sends requests and retries them. Threads may share it."""

    def __init__(self, connection: Connection, runtime: Runtime, concurrency: int) -> None:
        silence_urllib3()
        self._connection = connection
        self._runtime = runtime
        self._concurrency = concurrency
        self._slots = Slots(concurrency)
        self._credentials = Credentials(connection, runtime)
        self._pool_lock = threading.Lock()
        self._pools: dict[ClientCertificate | None, urllib3.PoolManager] = {}
        self._last_answer_time = 0.0
        self._unusable = threading.Event()
        self._why_unusable = ""
        self._common_headers = [
            ("Accept", "application/json"),
            ("User-Agent", f"kubectl-fluxdiff/{__version__} ({sys.platform})"),
        ]
        # The server compresses only large answers, and that saves time even on loopback.
        if not connection.disable_compression:
            self._common_headers.append(("Accept-Encoding", "gzip"))

    def read(self, path: str, query: Mapping[str, str] | None = None) -> Json:
        return self._send(self._build("GET", path, query)).document

    def read_metadata(self, path: str, list_query: Mapping[str, str] | None = None) -> Json:
        """Read only the metadata of an object, or of a list, so that content which we do not need never reaches us."""
        request, accepted = self._build("GET", path, list_query), _METADATA_ONLY.format("List" if list_query else "")
        headers = (("Accept", accepted), *(header for header in request.headers if header[0] != "Accept"))
        return self._send(replace(request, headers=headers)).document

    def dry_run_delete(self, path: str, as_user: str | None = None) -> Json:
        # The server reads a DELETE's options from its body if it has one, and otherwise from its query.
        options = {"apiVersion": "v1", "kind": "DeleteOptions", "dryRun": ["All"], "propagationPolicy": "Background"}
        return self._send(self._build("DELETE", path, None, ("application/json", encode(options)), as_user)).document

    def dry_run(
        self,
        method: Literal["PATCH", "POST"],
        path: str,
        body: object,
        *,
        content_type: str,
        query: Mapping[str, str] | None = None,
        as_user: str | None = None,
    ) -> Reply:
        return self._send(self._build(method, path, query, (content_type, encode(body)), as_user))

    def _build(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        content: tuple[str, bytes] | None = None,
        as_user: str | None = None,
    ) -> _Request:
        # A "?" or "#" would cut dryRun off, and a path without its "/" could name another host.
        if not path.startswith("/") or "?" in path or "#" in path:
            raise ValueError(f"not a percent-encoded path: {path!r}")
        parameters = dict(query or {})
        if method != "GET":
            parameters["dryRun"] = "All"
        url = self._connection.server + path + (f"?{urlencode(parameters)}" if parameters else "")
        impersonation = [("Impersonate-User", as_user)] if as_user else self._connection.impersonation_headers
        headers = self._common_headers + [(name, _header_value(value)) for name, value in impersonation]
        if content:
            headers.append(("Content-Type", content[0]))
        return _Request(method, path, url, tuple(headers), content[1] if content else None)

    def _send(self, request: _Request) -> Reply:
        retries = Retries()
        may_renew = True
        started = time.monotonic()
        while True:
            with self._slot():
                credential = self._credentials.current()
                outcome = self._attempt(request, credential, retries)
            error: ApiError | ClusterError
            if isinstance(outcome, Breakdown):
                route = " through its proxy" if proxy_for(self._connection) else ""
                error = ClusterError(f"cannot reach the cluster at {self._connection.server}{route}: {outcome.cause}")
                pause = retries.after_breakdown(outcome)
            elif 200 <= outcome.status < 300:
                self._credentials.confirm(credential)
                return Reply(self._decode(request, outcome), outcome.warnings)
            elif outcome.status != 401:
                error = refusal(outcome.status, outcome.body)
                pause = retries.after_refusal(error, outcome.retry_after)
            elif may_renew and self._credentials.renew(credential):
                may_renew = False
                continue
            else:
                raise self._give_up(
                    f"you must be logged in to the cluster at {self._connection.server} (401 Unauthorized); "
                    "check the kubeconfig's credentials"
                )
            if pause is None or pause >= self._runtime.remaining():
                # While others get answers, the fault lies with this request and not with the cluster.
                nothing_answers = isinstance(outcome, Breakdown) and self._last_answer_time < started
                raise self._give_up(error.message) if nothing_answers else error
            self._unusable.wait(pause)

    @contextlib.contextmanager
    def _slot(self) -> Iterator[None]:
        # No time-out is needed: whoever holds a slot is bound by the same deadline.
        with self._slots:
            if self._unusable.is_set():
                raise ClusterError(self._why_unusable)
            if not self._runtime.remaining():
                raise ClusterError(
                    f"timed out: --timeout ({self._runtime.timeout:g}s) passed "
                    f"before the cluster at {self._connection.server} was read"
                )
            yield

    def _give_up(self, why: str) -> ClusterError:
        """Make every other request fail at once."""
        self._why_unusable = why
        self._unusable.set()
        return ClusterError(why)

    def _attempt(self, request: _Request, credential: Credential, retries: Retries) -> _Answer | Breakdown:
        pool = self._pool(credential.certificate)
        headers = urllib3.HTTPHeaderDict(request.headers)
        if credential.authorization:
            headers["Authorization"] = credential.authorization
        started = time.monotonic()
        remaining = self._runtime.remaining()
        allowed = max(0.001, min(remaining, self._connection.request_timeout or remaining))
        silence = max(0.001, min(allowed, retries.tolerated_silence(remaining)))
        outcome: _Answer | Breakdown
        try:
            response = pool.urlopen(
                request.method,
                request.url,
                body=request.body,
                headers=headers,
                timeout=urllib3.Timeout(total=allowed, connect=min(silence, _CONNECT_SECONDS), read=silence),
                retries=False,
                redirect=False,
                preload_content=False,
            )
            body = _read_body(response, started + allowed, silence)
            outcome = _Answer(response.status, body, response.headers.get("Retry-After", ""), warnings_of(response))
            self._last_answer_time = time.monotonic()
        except (urllib3.exceptions.HTTPError, http.client.HTTPException, OSError) as error:
            outcome = Breakdown.of(error)
        result = outcome.status if isinstance(outcome, _Answer) else outcome.cause
        log.debug("%s %s %s in %d ms", request.method, request.path, result, 1000 * (time.monotonic() - started))
        return outcome

    def _pool(self, certificate: ClientCertificate | None) -> urllib3.PoolManager:
        """A renewed certificate needs new connections."""
        with self._pool_lock:
            if certificate not in self._pools:
                self._pools = {certificate: open_pool(self._connection, certificate, self._concurrency, self._runtime)}
            return self._pools[certificate]

    def _decode(self, request: _Request, answer: _Answer) -> Json:
        if (document := _json_object(answer.body)) is None:
            raise ClusterError(
                f"{self._connection.server} did not answer {request.path} with a JSON object; "
                "is it a Kubernetes API server?"
            )
        return document


def encode(body: object) -> bytes:
    """Encode JSON as Go does. An apply is parsed as YAML, which refuses the escapes that Python writes for an emoji."""
    text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
    if not text.isascii():
        text = _LONE_SURROGATE.sub("\ufffd", text).replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    return text.encode()


def _header_value(name: str) -> str:
    """The server reads UTF-8, while http.client writes Latin-1."""
    if _CONTROL_CHARACTER.search(name):
        raise ClusterError(f"cannot impersonate {name!r}: it holds a control character")
    return to_bytes(name).decode("latin-1")


def warnings_of(response: urllib3.BaseHTTPResponse) -> tuple[str, ...]:
    """The server writes UTF-8, while http.client reads Latin-1."""
    headers = to_text(", ".join(response.headers.getlist("Warning")).encode("latin-1"))
    return tuple(re.sub(r"\\(.)", r"\1", text) for text in _WARNING.findall(headers))


def _read_body(response: urllib3.BaseHTTPResponse, deadline: float, silence: float) -> bytes:
    """Read in pieces and check the deadline, because a socket's time-out starts anew with every byte that arrives."""
    pieces: list[bytes] = []
    try:
        while True:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            if left < silence and (socket := getattr(response.connection, "sock", None)):
                socket.settimeout(left)
            if not (piece := response.read1(_CHUNK_BYTES, decode_content=True)):
                return b"".join(pieces)
            pieces.append(piece)
    except BaseException:
        response.close()
        raise
    finally:
        response.release_conn()


def _json_object(body: bytes) -> Json | None:
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        return None
    return document if isinstance(document, dict) else None


def refusal(code: int, body: bytes) -> ApiError:
    """A body that is no Status is left out: a gateway's error page may echo our headers."""
    status = _json_object(body)
    phrase = http.client.responses.get(code, "")
    if text_at(status, "kind") == "Status" and (message := text_at(status, "message")):
        return ApiError(code, text_at(status, "reason"), message)
    if code == 404 and not body.startswith(b"404 page not found"):
        # Only the API server's own 404 means that something is absent.
        return ApiError(502, "BadGateway", "a gateway in front of the API server answered 404 Not Found")
    message = f"the server answered {code} {phrase}".strip()
    return ApiError(code, text_at(status, "reason") or phrase.replace(" ", ""), message)

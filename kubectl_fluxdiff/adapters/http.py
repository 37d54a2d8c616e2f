"""Requests to registries and chart repositories. No error holds a response's body, which may quote a login."""

import ssl
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3.util import create_urllib3_context

from kubectl_fluxdiff import __version__
from kubectl_fluxdiff.adapters.network import OfflineError, origin_of
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.errors import FluxdiffError, UnavailableError
from kubectl_fluxdiff.support.records import record

_SILENT_SECONDS = 60.0
"""Flux's own default. A server that never answers must not use up the --timeout of the whole run."""
_CONNECT_SECONDS = 15.0
"""A firewall may drop a connection without a word."""
_RETRIES = urllib3.Retry(
    total=3,
    connect=0,
    read=False,
    other=0,
    status_forcelist={408, 429, *range(500, 600)},
    allowed_methods=None,
    backoff_factor=0.5,
    retry_after_max=20,
    raise_on_status=False,
)


class UnreachableError(UnavailableError):
    """A request got no whole answer."""


class UntrustedError(UnreachableError):
    """The server speaks TLS, with a certificate that no authority of the user's vouches for."""


@record
class Tls:
    verify: bool = True
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""


@record
class Answer:
    response: requests.Response
    content: bytes


class _Session(requests.Session):
    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        """As in requests, but a redirect gets no login from ~/.netrc."""
        if self.should_strip_auth(response.request.url, prepared_request.url):
            prepared_request.headers.pop("Authorization", None)


class HttpClient:
    def __init__(self, runtime: Runtime, name: str, tls: Tls) -> None:
        """`name` stands for the server in errors."""
        self._runtime = runtime
        self._name = name
        self._tls = tls
        self._session = _Session()
        self._session.headers["User-Agent"] = f"kubectl-fluxdiff/{__version__}"
        # With no `auth`, requests would replace our header with a login from ~/.netrc.
        self._session.auth = lambda request: request
        self._session.mount("http://", HTTPAdapter(max_retries=_RETRIES))
        context = partial(runtime.tls_contexts.get, tls, _system_context)
        self._session.mount("https://", _SystemTrust(context) if tls.verify else HTTPAdapter(max_retries=_RETRIES))
        if not tls.verify:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)

    def send(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        most_bytes: int = limits.REGISTRY_ANSWER_BYTES,
        silent_seconds: float = _SILENT_SECONDS,
        archive: bool = False,
        **options: Any,
    ) -> Answer:
        """An `archive` is taken as it is sent, since some servers call its own compression the content's encoding."""
        tls, seconds = self._tls, min(self._runtime.remaining() or 0.001, silent_seconds)
        if self._runtime.network.offline:
            raise OfflineError(self._name)
        if cause := self._runtime.unreachable.get(origin_of(url)):
            raise UnreachableError(f"cannot reach {self._name}: {cause}")
        try:
            with self._session.request(
                method,
                url,
                headers={**(headers or {}), "Accept-Encoding": "identity" if archive else "gzip"},
                timeout=(min(seconds, _CONNECT_SECONDS), seconds),
                verify=tls.verify and (tls.ca_file or True),
                cert=(tls.cert_file, tls.key_file) if tls.cert_file and tls.key_file else None,
                stream=True,
                **options,
            ) as response:
                content = bytearray()
                for chunk in response.raw.stream(1 << 16, decode_content=not archive):
                    content += chunk
                    if len(content) > most_bytes:
                        raise FluxdiffError(f"{self._name} sends more than the limit of {most_bytes >> 20} MiB")
                return Answer(response, bytes(content))
        except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                advice = "set REQUESTS_CA_BUNDLE to a file with its authority"
                raise UntrustedError(f"cannot reach {self._name}: its certificate is not trusted; {advice}") from None
            if isinstance(error, requests.ConnectionError) and error.request and _never_connected(error):
                self._runtime.unreachable[origin_of(str(error.request.url))] = type(error).__name__
            raise UnreachableError(f"cannot reach {self._name}: {type(error).__name__}") from None
        except OSError as error:
            # requests says this way that a certificate's file is missing.
            raise FluxdiffError(f"cannot use TLS for {self._name}: {error}") from None


def _never_connected(error: requests.ConnectionError) -> bool:
    reason = getattr(next(iter(error.args), None), "reason", None)
    return isinstance(reason, urllib3.exceptions.ConnectTimeoutError | urllib3.exceptions.ProxyError)


class _SystemTrust(HTTPAdapter):
    """Trusts the system's authorities, as helm does, beside those that requests brings."""

    def __init__(self, context: Callable[[], ssl.SSLContext]) -> None:
        super().__init__(max_retries=_RETRIES)
        self._context = context

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {**pool, "ssl_context": self._context()}


def _system_context() -> ssl.SSLContext:
    context = create_urllib3_context()
    context.load_default_certs()
    # Go accepts certificates that lack the extensions which this flag demands.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context

"""The Kubernetes client's pool of connections, with TLS and proxies set up as kubectl sets them up."""

import importlib.util
import ipaddress
import logging
import os
import ssl
import threading
import warnings
from collections.abc import Iterable
from urllib.parse import SplitResult, unquote, urlsplit

import urllib3

from kubectl_fluxdiff.adapters.connection.kubeconfig import ClientCertificate, Connection
from kubectl_fluxdiff.adapters.connection.kubernetes_package import (
    Configuration,
    RESTClientObject,
    should_bypass_proxies,
)
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support.documents import to_base64
from kubectl_fluxdiff.support.errors import ClusterError

_FIRST_SLOTS = 2
_PATIENCE_SECONDS = 0.03


class _SharedContext(ssl.SSLContext):
    def set_alpn_protocols(self, alpn_protocols: Iterable[str]) -> None:
        """Do nothing, so that threads can share the context.

        urllib3 calls this for each connection, which would free the list that another thread's handshake is copying.
        Without ALPN, servers speak HTTP/1.1, which is all that urllib3 would ask for.
        """


def open_pool(
    connection: Connection, certificate: ClientCertificate | None, size: int, runtime: Runtime
) -> urllib3.PoolManager:
    # The client would read the proxy variables by rules that are not Go's.
    settings = Configuration(host=connection.server, connection_pool_maxsize=size, proxy="", no_proxy="")
    settings.verify_ssl = not connection.insecure
    settings.tls_server_name = connection.tls_server_name or None
    context = _tls_context(connection, certificate, runtime) if connection.server.startswith("https:") else None
    if proxy := proxy_for(connection):
        _route_through(proxy, settings, context)
    pool = RESTClientObject(settings).pool_manager
    # Left to itself, urllib3 makes a context for each connection, from key files that must stay on disk.
    pool.connection_pool_kw["ssl_context"] = context
    return pool


def _is_loopback(server: str) -> bool:
    host = urlsplit(server).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def silence_urllib3() -> None:
    warnings.filterwarnings("ignore", category=urllib3.exceptions.HTTPWarning)
    logging.getLogger("urllib3").setLevel(logging.CRITICAL)


def _tls_context(connection: Connection, certificate: ClientCertificate | None, runtime: Runtime) -> ssl.SSLContext:
    # From Python 3.13, create_default_context sets strict X.509 flags, which refuse older cluster CAs that Go accepts.
    context = _SharedContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # As in Go, any certificate given as an authority ends a chain, and a common name is no host name.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    if connection.insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif connection.authority:
        try:
            context.load_verify_locations(cadata=connection.authority.decode("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError):
            raise ClusterError(f"the certificate authority for {connection.server} is not a PEM certificate") from None
    else:
        _trust_system_authorities(context)
    if certificate:
        _load_certificate(context, certificate, runtime)
    return context


def _trust_system_authorities(context: ssl.SSLContext) -> None:
    context.load_default_certs()
    # Python from python.org has no authorities of its own on macOS.
    if not context.cert_store_stats()["x509_ca"]:
        import certifi

        context.load_verify_locations(certifi.where())


def _load_certificate(context: ssl.SSLContext, pair: ClientCertificate, runtime: Runtime) -> None:
    """The ssl module reads keys from files alone, so the key is on disk for the length of one call."""
    with runtime.folder({"client.crt": pair.certificate, "client.key": pair.key}) as folder:
        try:
            # With no password at all, OpenSSL would prompt for that of an encrypted key.
            context.load_cert_chain(folder / "client.crt", folder / "client.key", password="")
        except ssl.SSLError as error:
            cause = error.reason.lower().replace("_", " ") if error.reason else "they must be unencrypted PEM"
            raise ClusterError(f"cannot use the client certificate and key: {cause}") from None


def proxy_for(connection: Connection) -> SplitResult | None:
    source, address = "proxy-url", connection.proxy_url
    if not address:
        source = "HTTPS_PROXY" if connection.server.startswith("https:") else "HTTP_PROXY"
        address = _variable(source)
        exempt = _variable("NO_PROXY").replace("*.", ".")
        if not address or _is_loopback(connection.server) or should_bypass_proxies(connection.server, exempt):
            return None
    try:
        proxy = urlsplit(address if "://" in address else f"http://{address}")
        if proxy.scheme in ("http", "https", "socks5", "socks5h") and proxy.hostname and proxy.port != 0:
            urllib3.util.parse_url(proxy.geturl())
            return proxy
    except ValueError:
        pass
    raise ClusterError(f"{source} must be an http, https or socks5 URL")


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _route_through(proxy: SplitResult, settings: Configuration, context: ssl.SSLContext | None) -> None:
    if proxy.scheme.startswith("socks5"):
        if not importlib.util.find_spec("socks"):
            raise ClusterError("a socks5 proxy needs the Python package PySocks; install it")
        # Go lets the proxy resolve the server's name.
        settings.proxy = f"socks5h://{proxy.netloc}"
        return
    settings.proxy = f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}"
    settings.proxy_ssl_context = context
    if proxy.username:
        user_and_password = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        settings.proxy_headers = {"Proxy-Authorization": f"Basic {to_base64(user_and_password)}"}


class Slots:
    """Starts with few slots, and adds one for each request that has to wait, until there are `most`.

    A TLS handshake takes as much processor time as several requests, so with a nearby server it is quicker to queue.
    """

    def __init__(self, most: int) -> None:
        self._free = threading.Semaphore(min(most, _FIRST_SLOTS))
        self._unopened = threading.Semaphore(max(0, most - _FIRST_SLOTS))

    def __enter__(self) -> None:
        if not (self._free.acquire(timeout=_PATIENCE_SECONDS) or self._unopened.acquire(blocking=False)):
            self._free.acquire()

    def __exit__(self, *_: object) -> None:
        self._free.release()

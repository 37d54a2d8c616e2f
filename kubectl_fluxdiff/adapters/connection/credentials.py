"""The credential that requests carry: fetched once for all threads, and renewed when it expires or is refused."""

import threading
import time

from kubectl_fluxdiff.adapters.connection.exec_plugin import run_exec_plugin
from kubectl_fluxdiff.adapters.connection.kubeconfig import ClientCertificate, Connection, Login
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support.documents import to_base64, to_text
from kubectl_fluxdiff.support.errors import ClusterError
from kubectl_fluxdiff.support.records import secret_record


@secret_record
class Credential:
    authorization: str = ""
    certificate: ClientCertificate | None = None
    expires: float | None = None


class Credentials:
    def __init__(self, connection: Connection, runtime: Runtime) -> None:
        self._connection = connection
        self._runtime = runtime
        self._lock = threading.Lock()
        self._current: Credential | None = None
        self._unproven: Credential | None = None
        self._failure: str | None = None

    def current(self) -> Credential:
        with self._lock:
            held = self._current
            return held if held and (held.expires is None or time.time() < held.expires) else self._replace()

    def renew(self, refused: Credential) -> bool:
        """Replace what the server refused, unless another thread has. Says whether there is anything new to try."""
        login = self._connection.login
        if not (login.plugin or login.token_file):
            return False
        with self._lock:
            if refused is self._unproven:
                return False
            if refused is self._current:
                self._unproven = self._replace()
            return True

    def confirm(self, accepted: Credential) -> None:
        """A renewed credential may be renewed in its turn only once the server has accepted it."""
        if accepted is self._unproven:
            self._unproven = None

    def _replace(self) -> Credential:
        # The failure is kept so that waiting threads do not each run a failing plugin again.
        if self._failure is None:
            try:
                self._current = self._fetch()
                return self._current
            except ClusterError as error:
                self._current, self._failure = None, error.message
        raise ClusterError(self._failure)

    def _fetch(self) -> Credential:
        login = self._connection.login
        if login.plugin:
            issued = run_exec_plugin(login.plugin, self._connection, self._runtime)
            # If the clocks differ, a credential may look expired on arrival. It then serves until the server refuses
            # it.
            expires = issued.expires if issued.expires and issued.expires > time.time() else None
            return Credential(_bearer(issued.token), issued.certificate, expires)
        if login.user_and_password:
            return Credential(f"Basic {to_base64(login.user_and_password)}", login.certificate)
        if login.oidc is not None:
            from kubectl_fluxdiff.adapters.connection.oidc import oidc_token  # It loads OAuth, which few need.

            return Credential(_bearer(oidc_token(login.oidc, self._runtime)), login.certificate)
        return Credential(_bearer(_stored_token(login)), login.certificate)


def _stored_token(login: Login) -> str:
    """Return the token file's content or, failing that, the inline token, as kubectl does."""
    if not login.token_file:
        return login.token
    try:
        token, problem = to_text(login.token_file.read_bytes()).strip(), "it is empty"
    except (OSError, ValueError) as error:
        token, problem = "", getattr(error, "strerror", "it is not a path")
    if not (token or login.token):
        raise ClusterError(f"cannot read the token file {login.token_file}: {problem}")
    return token or login.token


def _bearer(token: str) -> str:
    token = token.strip()
    # http.client would refuse it too, but in an error that quotes it.
    if not (token.isascii() and token.isprintable()):
        raise ClusterError("the bearer token holds a line break or another character that HTTP does not allow")
    return f"Bearer {token}" if token else ""

"""Which failed requests are worth sending again, and when. Reads and dry-runs can always be repeated safely."""

import http.client
import ssl
from collections.abc import Iterator

from urllib3 import exceptions

from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.records import record

_PAUSES = (0.05, 0.2, 0.5)
_THROTTLED_PAUSES = (0.1, 0.25, 0.5, 1.0, 1.0, 2.0, 2.0, 2.0)
# These exceed the API server's own limits: 34 seconds for admission webhooks, and 60 for any request.
_FIRST_SILENCE_SECONDS = 40.0
_LAST_SILENCE_SECONDS = 70.0


@record
class Breakdown:
    """Why a request got no whole answer."""

    cause: str
    stalled: bool = False
    permanent: bool = False

    @staticmethod
    def of(error: BaseException) -> "Breakdown":
        chain = list(_causes(error))
        root = chain[-1]
        if isinstance(root, ssl.SSLCertVerificationError):
            advice = "check certificate-authority and tls-server-name"
            return Breakdown(f"TLS certificate not trusted: {root.verify_message}; {advice}", permanent=True)
        if isinstance(root, TimeoutError):
            return Breakdown("timed out waiting for an answer", stalled=True)
        if isinstance(root, ssl.SSLEOFError | http.client.RemoteDisconnected):
            return Breakdown("the connection was closed without an answer")
        if isinstance(root, ssl.SSLError):
            return Breakdown(f"TLS failed: {(root.reason or 'unknown').lower().replace('_', ' ')}", permanent=True)
        if any(isinstance(link, http.client.IncompleteRead) for link in chain):
            return Breakdown("the answer was cut short")
        if isinstance(root, OSError):
            cause = root.strerror or str(root)
            return Breakdown(cause[:1].lower() + cause[1:])
        if isinstance(error, exceptions.LocationValueError):
            return Breakdown("the host name is not valid", permanent=True)
        return Breakdown("the answer is not valid HTTP")


class Retries:
    """The retries that one request has left. The `after_` methods return the next pause, or None to give up."""

    def __init__(self) -> None:
        self._pauses = iter(_PAUSES)
        self._throttled_pauses = iter(_THROTTLED_PAUSES)
        self._has_stalled = False

    def after_refusal(self, refusal: ApiError, retry_after: str) -> float | None:
        if refusal.status == 429:
            pause = next(self._throttled_pauses, None)
        elif refusal.is_passing:
            pause = next(self._pauses, None)
        else:
            return None
        return max(pause, float(retry_after)) if pause and retry_after.isdecimal() else pause

    def after_breakdown(self, breakdown: Breakdown) -> float | None:
        if breakdown.permanent or (breakdown.stalled and self._has_stalled):
            return None
        self._has_stalled |= breakdown.stalled
        return next(self._pauses, None)

    def tolerated_silence(self, remaining: float) -> float:
        """The first attempt leaves most of the time to a second, in case the server is slow rather than stuck."""
        return _LAST_SILENCE_SECONDS if self._has_stalled else min(_FIRST_SILENCE_SECONDS, remaining / 3)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """urllib3 and PySocks wrap the operating system's error in one or two of their own."""
    while error is not None:
        yield error
        is_wrapper = isinstance(error, exceptions.HTTPError) or hasattr(error, "socket_err")
        wrapped = (argument for argument in error.args if isinstance(argument, BaseException))
        error = error.__cause__ or next(wrapped, None) or (error.__context__ if is_wrapper else None)

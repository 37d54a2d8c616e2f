"""Downloading one file over HTTP, with no login but the one that is meant for its host."""

import re
from typing import TYPE_CHECKING
from urllib.parse import unquote

from kubectl_fluxdiff.adapters import caches
from kubectl_fluxdiff.adapters.git_remote import without_login
from kubectl_fluxdiff.adapters.logins import Login
from kubectl_fluxdiff.adapters.network import OfflineError, origin_of
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.documents import Json, text_at
from kubectl_fluxdiff.support.errors import failed_download

if TYPE_CHECKING:
    from kubectl_fluxdiff.adapters.http import Answer

_LOGIN = re.compile(r"\w+://([^/?#:]*)(?::([^/?#]*))?@")
_NAMES_A_COMMIT = re.compile(r"/[0-9a-f]{40}/")


def shown_url(url: str) -> str:
    """The query is left out too, since it may be a signature."""
    return without_login(url).partition("?")[0]


class Server:
    def __init__(self, runtime: Runtime, url: str, added: Json) -> None:
        """`added` is what `helm repo add` has stored for `url`."""
        from kubectl_fluxdiff.adapters.http import HttpClient, Tls

        user, password = map(unquote, written.groups("")) if (written := _LOGIN.match(url)) else ("", "")
        self._login = Login(text_at(added, "username") or user, text_at(added, "password") or password)
        self._origin = origin_of(url)
        self._passes_login = added.get("pass_credentials_all") == "true"
        files = (text_at(added, key) for key in ("caFile", "certFile", "keyFile"))
        self._client = HttpClient(runtime, shown_url(url), Tls(added.get("insecure_skip_tls_verify") != "true", *files))

    def get(self, url: str, *, most_bytes: int, archive: bool = False) -> "Answer":
        headers = self._login.basic if self._passes_login or origin_of(url) == self._origin else {}
        return self._client.send("GET", url, headers=headers, most_bytes=most_bytes, archive=archive)


def download(runtime: Runtime, url: str) -> bytes:
    """What an address gives can change, so the cached copy serves only `--offline` and an address with a commit."""
    routed, offline = runtime.network.route(url), runtime.network.offline
    place = caches.entry(routed, "file")
    if (offline or _NAMES_A_COMMIT.search(shown_url(url))) and (kept := caches.read(place)) is not None:
        return kept
    if offline:
        raise OfflineError(shown_url(url))
    answer = Server(runtime, routed, {}).get(routed, most_bytes=limits.FILE_BYTES)
    if (status := answer.response.status_code) != 200:
        raise failed_download(f"cannot read {shown_url(routed)}: HTTP status {status}", status)
    caches.write(place, answer.content)
    return answer.content

"""Where downloads go: `--mirror` and `--offline`."""

import re
from collections.abc import Iterable

from kubectl_fluxdiff.support.errors import FluxdiffError, UnavailableError
from kubectl_fluxdiff.support.records import record

_URL = re.compile(r"(?is)(https?|oci|ssh)://(?:[^/?#]*@)?([^/?#@]+)(.*)")
_SCP = re.compile(r"(?s)\w[\w.-]*@([\w.-]+):/?(.*)")
_LOOPBACK = re.compile(r"(?i)(?:localhost|127(?:\.\d{1,3}){3}|\[::1\])(?::\d+)?")
_CLIMBS = re.compile(r"(?i)(?:[/\\]|%2f|%5c)(?:\.|%2e){2}(?:[/\\?#;]|%2f|%5c|$)")


class OfflineError(UnavailableError):
    def __init__(self, what: str) -> None:
        super().__init__(f"the cache lacks {what}; run once without --offline")


@record
class Network:
    mirrors: tuple[tuple[str, str], ...] = ()
    """Each prefix of an address, with what takes its place. The longest prefix comes first."""
    offline: bool = False

    @classmethod
    def of(cls, mirrors: Iterable[str], *, offline: bool) -> "Network":
        pairs = {_plain(old).rstrip("/"): new.rstrip("/") for old, _, new in (m.partition("=") for m in mirrors)}
        if not all(old and _plain(new) for old, new in pairs.items()):
            raise FluxdiffError(
                "--mirror takes FROM=TO, each an http, https, oci or ssh address, "
                "as in https://charts.example.com=https://mirror.internal/charts"
            )
        return cls(tuple(sorted(pairs.items(), key=lambda pair: -len(pair[0]))), offline)

    def route(self, url: str) -> str:
        """The address to ask in place of `url`. A login in `url` is for its own host, so a mirror does not get it."""
        plain = _plain(url)
        for old, new in self.mirrors:
            rest = plain.removeprefix(old)
            if plain.startswith(old) and rest[:1] in ("", "/", "?"):
                if _CLIMBS.search(rest):
                    raise FluxdiffError(f"an address below {old} has `..` in it, which would leave its mirror")
                return new + (rest.removeprefix("/") if new.endswith(":") else rest)
        return url


def origin_of(url: str) -> str:
    """The scheme, host and port."""
    return "/".join(_plain(url).partition("?")[0].split("/")[:3])


def is_loopback(host: str) -> bool:
    return _LOOPBACK.fullmatch(host) is not None


def _plain(url: str) -> str:
    """One spelling for all that name the same place, without a login. It is empty for what is no address."""
    if scp := _SCP.fullmatch(url):
        return f"ssh://{scp[1].lower()}/{scp[2]}"
    if not (parts := _URL.fullmatch(url)):
        return ""
    scheme, host = parts[1].lower(), parts[2].lower()
    usual_port = {"http": ":80", "ssh": ":22"}.get(scheme, ":443")
    return f"{scheme}://{host.removesuffix(usual_port)}{parts[3]}"

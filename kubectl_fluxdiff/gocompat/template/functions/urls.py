"""slim-sprig's functions for URLs, as Go's net/url reads and writes them."""

import re
from typing import Any
from urllib.parse import quote, unquote

from kubectl_fluxdiff.gocompat.template.errors import Refusal
from kubectl_fluxdiff.gocompat.template.functions.function import Table
from kubectl_fluxdiff.support.documents import to_bytes

TABLE = Table()
_URL = re.compile(
    r"(?:(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*):)?(?://(?:(?P<user>[^/?#]*)@)?(?P<host>[^/?#]*))?"
    r"(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?(?:#(?P<fragment>.*))?",
    re.DOTALL,
)
_HOST = re.compile(r"""(?:\[([^\]]*)\]|([^\0- %/:?@\[\\^`{|}]*))(?::[0-9]*)?""")
_USER = re.compile(r"[A-Za-z0-9._:~!$&'()*+,;=%@-]*")
_PARTS = ("scheme", "host", "path", "query", "opaque", "fragment", "userinfo")


def _invalid() -> Refusal:
    return Refusal("is given a URL that is not valid")


def _unescaped(text: str) -> str:
    if re.search(r"%(?![0-9a-fA-F]{2})", text):
        raise _invalid()
    return unquote(text, errors="surrogateescape")


def _user(written: str) -> str:
    if not _USER.fullmatch(written):
        raise _invalid()
    return ":".join(quote(to_bytes(_unescaped(part)), "$&+,;=") for part in written.split(":", 1))


@TABLE.define("urlParse", "string")
def _parse(text: str) -> dict[str, str]:
    match = _URL.fullmatch(text)
    if not match or re.search(r"[\0-\x1f\x7f]", text.partition("#")[0]):
        raise _invalid()
    url = match.groupdict("")
    host = _HOST.fullmatch(url["host"])
    if not host or (not url["scheme"] and ":" in url["path"].partition("/")[0]):
        raise _invalid()
    is_opaque = url["scheme"] and not url["path"].startswith("/")
    return {
        "scheme": url["scheme"].lower(),
        "host": url["host"],
        "hostname": host[1] or host[2] or "",
        "path": "" if is_opaque else _unescaped(url["path"]),
        "query": url["query"],
        "opaque": url["path"] if is_opaque else "",
        "fragment": _unescaped(url["fragment"]),
        "userinfo": _user(url["user"]),
    }


@TABLE.define("urlJoin", "deep")
def _join(parts: Any) -> str:
    parts = {} if parts is None else parts
    if type(parts) is not dict or not all(isinstance(parts.get(name, ""), str) for name in _PARTS):
        raise Refusal("needs a map of strings")
    scheme, host, path, query, opaque, fragment, user = (parts.get(name, "") for name in _PARTS)
    path = path if path == "*" else quote(to_bytes(path), "$&+,/:;=@")
    if host or user or (scheme and path):
        authority = (user and f"{_user(user)}@") + quote(to_bytes(host), "!$&'()*+,;=:[]<>\"")
        path = f"//{authority}{'/' if host and path[:1] not in ('', '/') else ''}{path}"
    elif ":" in path.partition("/")[0]:
        path = f"./{path}"
    fragment = quote(to_bytes(fragment), "$&+,/:;=?@!()*")
    return f"{scheme and f'{scheme}:'}{opaque or path}{query and f'?{query}'}{fragment and f'#{fragment}'}"

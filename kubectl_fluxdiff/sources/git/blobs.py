"""How a file on disk relates to the blob that git stores for it."""

import hashlib
from collections.abc import Callable, Mapping

_SHA1_DIGITS = 40
# Git counts backspace, tab, line feed, form feed, carriage return and escape as text.
_TEXT_BYTES = b"\b\t\n\f\r\x1b" + bytes(range(32, 127)) + bytes(range(128, 256))
_TEXT_BYTES_PER_CONTROL_BYTE = 128


def is_blob(content: bytes, id: str, kind: str = "blob") -> bool:
    """Whether `content` hashes to the git object `id`. `kind` may name another type of object than a blob."""
    digest = hashlib.new("sha1" if len(id) == _SHA1_DIGITS else "sha256", usedforsecurity=False)
    digest.update(b"%b %d\0" % (kind.encode(), len(content)))
    digest.update(content)
    return digest.hexdigest() == id


def recover_blob(content: bytes, id: str) -> bytes | None:
    """The blob `id`, if `content` is that blob or a copy of it with CRLF line endings."""
    if is_blob(content, id):
        return content
    if b"\r\n" not in content:
        return None
    converted = with_line_feeds(content)
    return converted if is_blob(converted, id) else None


def with_line_feeds(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")


def loses_crlf(content: bytes, attributes: Mapping[str, str], autocrlf: bool, staged: Callable[[], bytes]) -> bool:
    """Whether `git add` turns this file's CRLF into LF. `staged` gives what the index holds for it."""
    text = attributes.get("text") or attributes.get("crlf")
    if text == "unset":
        return False
    if text in ("set", "input") or (text != "auto" and attributes.get("eol") in ("lf", "crlf")):
        return True
    if not (text == "auto" or autocrlf) or _is_binary(content):
        return False
    # Where git only guesses that a file is text, it leaves alone one that was committed with CRLF.
    earlier = staged()
    return b"\r\n" not in earlier or _is_binary(earlier)


def _is_binary(content: bytes) -> bool:
    if b"\0" in content or b"\r" in with_line_feeds(content):
        return True
    controls = len(content.removesuffix(b"\x1a").translate(None, _TEXT_BYTES))
    return controls > (len(content) - controls) // _TEXT_BYTES_PER_CONTROL_BYTE

"""Strings, characters and numbers as Go's source code writes them."""

import math
import re

from kubectl_fluxdiff.support.documents import to_bytes, to_text

_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-3][0-7]{2}|.)", re.DOTALL)
_SIMPLE = dict(zip("abfnrtv\\", "\a\b\f\n\r\t\v\\", strict=True))
_OLD_OCTAL = re.compile(r"[-+]?0[0-9_]+")


def string(written: str) -> str:
    """Read a quoted string. Every function here raises ValueError where Go would refuse the constant."""
    if written[0] == "`":
        return written[1:-1].replace("\r", "")
    # Escaped bytes that stand side by side may spell one character.
    return to_text(to_bytes(_ESCAPE.sub(lambda escape: _unescaped(escape[1], written[0]), written[1:-1])))


def character(written: str) -> int:
    text = string(written)
    if len(text) != 1:
        raise ValueError
    return to_bytes(text)[0] if len(to_bytes(text)) == 1 else ord(text)


def number(written: str) -> int | float:
    if not written.isascii() or len(written) > 400:
        raise ValueError
    lowered = written.lower()
    is_hex = lowered.lstrip("+-").startswith("0x")
    if not any(mark in lowered for mark in ("p" if is_hex else ".e")):
        integer = int(written, 8 if _OLD_OCTAL.fullmatch(written) else 0)
        if not -(2**63) <= integer < 2**63:
            raise ValueError
        return integer
    try:
        value = float.fromhex(written) if is_hex else float(written)
    except OverflowError:
        raise ValueError from None
    if not math.isfinite(value):
        raise ValueError
    return value


def _unescaped(escape: str, quote: str) -> str:
    if len(escape) == 1:
        if escape != quote and escape not in _SIMPLE:
            raise ValueError
        return _SIMPLE.get(escape, quote)
    if escape[0] not in "uU":
        return to_text(bytes([int(escape[1:], 16) if escape[0] == "x" else int(escape, 8)]))
    code = int(escape[1:], 16)
    if 0xD800 <= code < 0xE000 or code > 0x10FFFF:
        raise ValueError
    return chr(code)

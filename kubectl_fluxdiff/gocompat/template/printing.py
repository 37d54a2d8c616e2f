"""Values as Go prints them by default."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from kubectl_fluxdiff.gocompat.template.values import sorted_keys
from kubectl_fluxdiff.support.documents import to_bytes

_ESCAPES = {character: f"\\{letter}" for character, letter in zip("\a\b\f\n\r\t\v\\", "abfnrtv\\", strict=True)}


def show(value: Any) -> str:
    """Print a value as Go's verb %v does."""
    if isinstance(value, str):
        return value
    if value is None:
        return "<nil>"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return shortest(value)
    if isinstance(value, list):
        return f"[{' '.join(map(show, value))}]"
    if isinstance(value, dict):
        return f"map[{' '.join(f'{key}:{show(value[key])}' for key in sorted_keys(value))}]"
    return str(int(value))


def joined(values: Sequence[Any]) -> str:
    """Join values as fmt.Sprint does, which puts a space only between two values of which neither is a string."""
    return "".join(
        (" " if index and not isinstance(value, str) and not isinstance(values[index - 1], str) else "") + show(value)
        for index, value in enumerate(values)
    )


def shortest(number: float, plain: range = range(-4, 6)) -> str:
    """The fewest digits that read back as `number`. It is written without an exponent if that lies in `plain`."""
    if math.isnan(number):
        return "NaN"
    if math.isinf(number):
        return "+Inf" if number > 0 else "-Inf"
    decimal = Decimal(repr(number)).normalize()
    if decimal.adjusted() in plain:
        return f"{decimal:f}"
    digits, _, exponent = f"{decimal:e}".partition("e")
    return f"{digits}e{int(exponent):+03d}"


def quoted(text: str, quote: str = '"', *, ascii_only: bool = False) -> str:
    """Quote text as Go's strconv.Quote does."""
    if text.isascii() and text.isprintable():
        return quote + text.replace("\\", "\\\\").replace(quote, f"\\{quote}") + quote
    escapes = {ord(character): _escaped(character, quote, ascii_only) for character in set(text)}
    return quote + text.translate(escapes) + quote


def _escaped(character: str, quote: str, ascii_only: bool) -> str:
    if character == quote or character in _ESCAPES:
        return _ESCAPES.get(character, f"\\{quote}")
    if character.isprintable() and (character.isascii() or not ascii_only):
        return character
    if len(encoded := to_bytes(character)) == 1:
        return f"\\x{encoded[0]:02x}"
    return f"\\u{ord(character):04x}" if ord(character) < 0x10000 else f"\\U{ord(character):08x}"

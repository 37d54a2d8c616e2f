"""Scalars as Go reads and writes them: in the fields of built-in kinds, and in fields that want text."""

import base64
import decimal
import math
import re
import struct
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from kubectl_fluxdiff.gocompat.quantities import canonical_quantity
from kubectl_fluxdiff.support.documents import clone, from_base64, to_base64

_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(?:Z|[-+]\d\d:\d\d)")
_ZERO_TIME = datetime.min.replace(tzinfo=UTC)
_DIGITS_OF_ANY_FLOAT32 = 9
_PLAIN_EXPONENTS = range(-4, 6)


class Scalar(NamedTuple):
    convert: Callable[[Any], Any]
    """Raises ValueError for a value that the type cannot hold."""
    zero: Any
    """What Go writes when the value was null or absent."""
    is_struct: bool = False
    """Go holds it in a struct, which omitempty never omits."""


def _exactly(wanted: type, value: Any) -> Any:
    if not isinstance(value, wanted):
        raise ValueError(f"not a {wanted.__name__}")
    return value


def _whole(value: Any) -> int:
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise ValueError("not a whole number")


def _integer(bits: int, value: Any) -> int:
    """The converter casts without a check, so a number that is too large wraps around."""
    half = 1 << (bits - 1)
    return (_whole(value) + half) % (2 * half) - half


def _int_or_string(value: Any) -> int | str:
    if isinstance(value, str):
        return value
    if _whole(value) != _integer(32, value):
        raise ValueError("out of range")
    return int(value)


def _bytes(value: Any) -> str:
    if isinstance(value, list):
        return base64.b64encode(bytes(0 if item is None else _whole(item) % 256 for item in value)).decode()
    if (text := from_base64(value)) is None:
        raise ValueError("not base64")
    return to_base64(text)


def _quantity(value: Any) -> str:
    if isinstance(value, float):
        # A quantity keeps the notation of its text, and Go's JSON uses an exponent only outside this range.
        value = format(decimal.Decimal(repr(value)).normalize(), "f" if 1e-6 <= abs(value) < 1e21 else "e")
    return canonical_quantity(str(value) if type(value) is int else _exactly(str, value).strip(" "))


def _time(precision: str, value: Any) -> str | None:
    match = _TIME.fullmatch(_exactly(str, value))
    if not match or (precision == "microseconds" and len(match[1] or "") != len(".000000")):
        raise ValueError("not a time")
    moment = datetime.fromisoformat(value)
    return None if moment == _ZERO_TIME else moment.astimezone(UTC).isoformat("T", precision).replace("+00:00", "Z")


SCALARS = {
    "string": Scalar(partial(_exactly, str), ""),
    "bool": Scalar(partial(_exactly, bool), False),
    "int32": Scalar(partial(_integer, 32), 0),
    "int64": Scalar(partial(_integer, 64), 0),
    "bytes": Scalar(_bytes, None),
    "intorstring": Scalar(_int_or_string, 0, is_struct=True),
    "quantity": Scalar(_quantity, "0", is_struct=True),
    "time": Scalar(partial(_time, "seconds"), None, is_struct=True),
    "microtime": Scalar(partial(_time, "microseconds"), None, is_struct=True),
    "any": Scalar(clone, None, is_struct=True),
}


def go_text(value: bool | int | float) -> str:
    """A float is rounded to 32 bits and written in Go's `g` format, with the fewest digits that identify it."""
    if not isinstance(value, float):
        return str(value).lower()
    single = _float32(value)
    if math.isinf(single):
        return "+Inf" if single > 0 else "-Inf"
    spellings = (f"{single:.{places}e}" for places in range(_DIGITS_OF_ANY_FLOAT32))
    shortest = next(text for text in spellings if _float32(float(text)) == single)
    return f"{decimal.Decimal(shortest):f}" if int(shortest.partition("e")[2]) in _PLAIN_EXPONENTS else shortest


def _float32(value: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", value))[0])
    except OverflowError:
        return math.copysign(math.inf, value)

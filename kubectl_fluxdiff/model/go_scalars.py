"""What Go writes for a JSON value that it has read into a type without fields of its own."""

import base64
import decimal
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from kubectl_fluxdiff.documents import clone, from_base64, to_base64
from kubectl_fluxdiff.model.quantities import canonical_quantity
from kubectl_fluxdiff.regexes import regex

_TIME = regex(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d([.,]\d+)?(?:Z|[-+]\d\d:\d\d)")
_ZERO_TIME = datetime.min.replace(tzinfo=UTC)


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

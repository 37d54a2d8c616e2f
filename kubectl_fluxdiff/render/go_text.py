"""The text that sigs.k8s.io/yaml makes of a number or a boolean in a field that wants text."""

import decimal
import math
import struct

_DIGITS_OF_ANY_FLOAT32 = 9
_PLAIN_EXPONENTS = range(-4, 6)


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

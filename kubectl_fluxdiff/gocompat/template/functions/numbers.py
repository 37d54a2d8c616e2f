"""slim-sprig's functions for numbers and durations. What is not a number counts as zero."""

import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

from kubectl_fluxdiff.gocompat.template.budget import check_count
from kubectl_fluxdiff.gocompat.template.errors import Refusal
from kubectl_fluxdiff.gocompat.template.functions.function import Table, Trait
from kubectl_fluxdiff.gocompat.template.printing import show
from kubectl_fluxdiff.gocompat.template.values import Int64, Slice

TABLE = Table()
_LOWEST, _HIGHEST = -(2**63), 2**63 - 1
_INTEGER = re.compile(r"([-+]?)0*+([0-9]{1,20}+)[0-9]*+")
_FLOAT = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?inf(?:inity)?|nan", re.IGNORECASE | re.ASCII)
_SECOND = 10**9
_DAY = 86400 * _SECOND
_UNITS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": _SECOND, "m": 60 * _SECOND}
_UNITS["h"] = 3600 * _SECOND
_ROUND_UNITS = {"y": 365 * _DAY, "mo": 30 * _DAY, "d": _DAY} | {unit: _UNITS[unit] for unit in "hms"}
_DURATION_PART = re.compile(rf"([0-9]{{1,19}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNITS)})")


def _parsed(text: str) -> int:
    """Twenty digits are enough to tell that a number is too large."""
    match = _INTEGER.fullmatch(text)
    return int(match[1] + match[2]) if match else 0


@TABLE.define("int64", "top")
def to_integer(value: Any) -> Int64:
    if isinstance(value, str):
        return Int64(number if _LOWEST <= (number := _parsed(value)) <= _HIGHEST else 0)
    if isinstance(value, float) and not _LOWEST <= value <= _HIGHEST:
        # Go leaves the result to the processor. This is what amd64 gives.
        return Int64(_LOWEST)
    return Int64(value if isinstance(value, int | float) else 0)


@TABLE.define("float64", "top")
def _to_float(value: Any) -> float:
    if not isinstance(value, str):
        return float(value) if isinstance(value, int | float) else 0.0
    is_number = _NOT_FINITE.fullmatch(value) or (_FLOAT.fullmatch(value) and math.isfinite(float(value)))
    return float(value) if is_number else 0.0


@TABLE.define("toDecimal", "deep")
def _from_octal(value: Any) -> Int64:
    number = int(text, 8) if re.fullmatch(r"[-+]?[0-7]+", text := show(value)) else 0
    return Int64(number if _LOWEST <= number <= _HIGHEST else 0)


@TABLE.define("div", "top top")
def _quotient(dividend: Any, divisor: Any) -> Int64:
    """Go rounds towards zero, where Python rounds down."""
    left, right = to_integer(dividend), to_integer(divisor)
    if not right:
        raise Refusal("divides by zero")
    return Int64.wrapped(abs(left) // abs(right) * (-1 if (left < 0) != (right < 0) else 1))


def _whole(rounding: Callable[[float], int], number: float) -> float:
    return math.copysign(rounding(number), number) if math.isfinite(number) else number


@TABLE.define("round", "top int *float64")
def _round(value: Any, places: int, threshold: float = 0.5, *_: float) -> float:
    if not -324 < places < 309:
        return math.nan
    scale = 10.0**places
    scaled = scale * _to_float(value)
    return _whole(math.ceil if math.modf(scaled)[0] >= threshold else math.floor, scaled) / scale


def _extreme(choose: Callable[[list[float]], float], values: tuple[Any, ...]) -> float:
    numbers = list(map(_to_float, values))
    return math.nan if any(map(math.isnan, numbers)) else choose(numbers)


@TABLE.define("mul", "top *top")
def _product(*values: Any) -> Int64:
    return reduce(lambda left, right: Int64.wrapped(left * right), map(to_integer, values))


TABLE.add("int", "top", lambda value: int(to_integer(value)))
TABLE.add("atoi", "string", lambda text: max(_LOWEST, min(_parsed(text), _HIGHEST)))
TABLE.add("add", "*top", lambda *values: Int64.wrapped(sum(map(to_integer, values))))
TABLE.add("add1", "top", lambda value: Int64.wrapped(to_integer(value) + 1))
TABLE.add("sub", "top top", lambda left, right: Int64.wrapped(to_integer(left) - to_integer(right)))
TABLE.add("mod", "top top", lambda a, b: Int64.wrapped(to_integer(a) - _quotient(a, b) * to_integer(b)))
TABLE.add("max biggest", "top *top", lambda *values: max(map(to_integer, values)))
TABLE.add("min", "top *top", lambda *values: min(map(to_integer, values)))
TABLE.add("maxf", "top *top", lambda *values: _extreme(max, values))
TABLE.add("minf", "top *top", lambda *values: _extreme(min, values))
TABLE.add("ceil", "top", lambda value: _whole(math.ceil, _to_float(value)))
TABLE.add("floor", "top", lambda value: _whole(math.floor, _to_float(value)))


@TABLE.define("untilStep", "int int int")
def _count(start: int, stop: int, step: int) -> list[int]:
    if not step:
        return Slice([], "int")
    check_count((stop - start) // step)
    return Slice(range(start, stop, step), "int")


@TABLE.define("seq", "*int")
def _sequence(*bounds: int) -> str:
    if not 0 < len(bounds) < 4:
        return ""
    first, last = bounds[0] if len(bounds) > 1 else 1, bounds[-1]
    direction = -1 if last < first else 1
    return " ".join(map(str, _count(first, last + direction, bounds[1] if len(bounds) == 3 else direction)))


TABLE.add("until", "int", lambda stop: _count(0, stop, -1 if stop < 0 else 1))


@TABLE.define("randInt", "int int", Trait.RANDOM)
def _check_range(low: int, high: int) -> None:
    if high <= low:
        raise Refusal("needs an upper bound above its lower bound")


TABLE.add("ago", "top", lambda _: None, Trait.RANDOM)


@TABLE.define("duration", "top")
def _duration(value: Any) -> str:
    total = to_integer(value) if isinstance(value, str | Int64) else 0
    if abs(total) > _HIGHEST // _SECOND:
        raise Refusal("is given more seconds than a duration can hold")
    minutes, seconds = divmod(abs(total), 60)
    hours = f"{minutes // 60}h" if minutes >= 60 else ""
    return f"{'-' if total < 0 else ''}{hours}{f'{minutes % 60}m' if minutes else ''}{seconds}s"


@TABLE.define("durationRound", "top")
def _rounded_duration(value: Any) -> str:
    length = abs(value) if isinstance(value, Int64) else 0
    sign = value[0] if isinstance(value, str) and value.startswith(("-", "+")) else ""
    if isinstance(value, str) and _DURATION_PART.sub("", value) == sign:
        length = sum(round(float(number) * _UNITS[unit]) for number, unit in _DURATION_PART.findall(value))
    return next((f"{length // size}{unit}" for unit, size in _ROUND_UNITS.items() if size < length <= _HIGHEST), "0s")

"""Go's fmt.Sprintf, which writes its complaints into the result."""

import math
import re
from collections.abc import Sequence
from typing import Any

from kubectl_fluxdiff.gocompat.template.budget import check_size
from kubectl_fluxdiff.gocompat.template.errors import Refusal
from kubectl_fluxdiff.gocompat.template.printing import quoted, shortest, show
from kubectl_fluxdiff.gocompat.template.values import is_integer, sorted_keys, type_of
from kubectl_fluxdiff.support.documents import to_bytes
from kubectl_fluxdiff.support.records import record

_DIRECTIVE = re.compile(
    r"%(?P<flags>[-+# 0]*)(?P<width>\*|[0-9]{0,6})(?:\.(?=.)(?P<precision>\*|[0-9]{0,6}))?"
    r"(?:\[(?P<index>[0-9]{1,6})\])?(?P<verb>.?)",
    re.DOTALL,
)
_WIDEST = 1_000_000
_BASES = {"d": "d", "v": "d", "b": "b", "o": "o", "O": "o", "x": "x", "X": "X"}
_PREFIXES = {"b": "0b", "o": "0", "x": "0x", "X": "0X"}


@record
class _Format:
    flags: str
    width: int
    precision: int | None
    verb: str

    def pad(self, text: str, *, zeros: bool = True) -> str:
        if "-" in self.flags:
            return text.ljust(self.width)
        return text.rjust(self.width, "0" if zeros and "0" in self.flags else " ")

    @property
    def fills_with_zeros(self) -> bool:
        return "0" in self.flags and "-" not in self.flags

    def sign(self, negative: bool) -> str:
        if negative:
            return "-"
        if "+" in self.flags:
            return "+"
        return " " if " " in self.flags else ""


def sprintf(template: str, arguments: Sequence[Any]) -> str:
    return _Printer(arguments).print(template)


class _Printer:
    def __init__(self, arguments: Sequence[Any]) -> None:
        self._arguments = arguments
        self._next = 0
        self._reordered = False
        self._size = 0

    def print(self, template: str) -> str:
        text = _DIRECTIVE.sub(self._directive, template)
        if self._reordered or not (unused := self._arguments[self._next :]):
            return text
        extra = ", ".join("<nil>" if value is None else f"{type_of(value)}={show(value)}" for value in unused)
        return f"{text}%!(EXTRA {extra})"

    def _directive(self, match: re.Match[str]) -> str:
        flags, verb, complaints = match["flags"], match["verb"], ""
        width = self._star() if match["width"] == "*" else int(match["width"] or 0)
        if width is None:
            width, complaints = 0, "%!(BADWIDTH)"
        precision = None if match["precision"] is None else self._precision(match["precision"])
        if match["precision"] == "*" and precision is None:
            complaints += "%!(BADPREC)"
        if verb and (verb in "[pw0123456789" or ("#" in flags and verb in "vU")):
            raise Refusal("has a verb in its format that kubectl fluxdiff lacks")
        if match["index"]:
            self._reordered = True
            if not 0 < int(match["index"]) <= len(self._arguments):
                return f"{complaints}%!{verb}(BADINDEX)"
            self._next = int(match["index"]) - 1
        if verb in ("", "%"):
            return complaints + (verb or "%!(NOVERB)")
        if self._next >= len(self._arguments):
            return f"{complaints}%!{verb}(MISSING)"
        self._next += 1
        flags = (flags.replace("+", "") if verb == "v" else flags) + ("-" if width < 0 else "")
        return complaints + self._value(self._arguments[self._next - 1], _Format(flags, abs(width), precision, verb))

    def _precision(self, written: str) -> int | None:
        precision = self._star() if written == "*" else int(written or 0)
        return None if precision is None or precision < 0 else precision

    def _star(self) -> int | None:
        if self._next >= len(self._arguments):
            return None
        self._next += 1
        value = self._arguments[self._next - 1]
        return int(value) if is_integer(value) and abs(value) <= _WIDEST else None

    def _value(self, value: Any, form: _Format, *, nested: bool = False) -> str:
        if form.verb == "T":
            return form.pad(type_of(value)[: None if value is None else form.precision])
        if isinstance(value, list):
            return f"[{' '.join(self._value(item, form, nested=True) for item in value)}]"
        if isinstance(value, dict):
            keys = sorted_keys(value)
            pairs = (f"{self._value(key, form)}:{self._value(value[key], form, nested=True)}" for key in keys)
            return f"map[{' '.join(pairs)}]"
        if value is None:
            if nested:
                return "<nil>"
            return form.pad("<nil>") if form.verb == "v" else f"%!{form.verb}(<nil>)"
        if (text := _scalar(value, form)) is None:
            plain = _scalar(value, _Format(form.flags, form.width, form.precision, "v"))
            text = f"%!{form.verb}({type_of(value)}={plain})"
        self._size += len(text)
        check_size(self._size)
        return text


def _scalar(value: Any, form: _Format) -> str | None:
    """Format one scalar, or return None if the verb does not fit its type."""
    if isinstance(value, bool):
        return form.pad(show(value)) if form.verb in "tv" else None
    if isinstance(value, str):
        return _string(value, form)
    return _float(value, form) if isinstance(value, float) else _integer(int(value), form)


def _string(text: str, form: _Format) -> str | None:
    if form.verb in "xX":
        prefix = "0x" if "#" in form.flags else ""
        pairs = [f"{byte:02x}" for byte in to_bytes(text)[: form.precision]]
        digits = prefix + (f" {prefix}" if " " in form.flags else "").join(pairs) if pairs else ""
        return form.pad(digits.upper() if form.verb == "X" else digits)
    text = text[: form.precision]
    if form.verb != "q":
        return form.pad(text) if form.verb in "sv" else None
    if "#" in form.flags and not re.search("[`\0-\x08\n-\x1f\x7f\ufeff\udc80-\udcff]", text):
        return form.pad(f"`{text}`")
    return form.pad(quoted(text, ascii_only="+" in form.flags))


def _integer(number: int, form: _Format) -> str | None:
    if form.verb in "cq":
        character = chr(number) if 0 <= number < 0xD800 or 0xE000 <= number <= 0x10FFFF else "\ufffd"
        return form.pad(character if form.verb == "c" else quoted(character, "'", ascii_only="+" in form.flags))
    if form.verb == "U":
        return form.pad("U+" + f"{number % 2**64:04X}".zfill(form.precision or 0), zeros=False)
    if form.verb not in _BASES:
        return None
    if form.precision == 0 and number == 0:
        return " " * form.width
    sign = form.sign(number < 0)
    padded = form.width - len(sign) if form.fills_with_zeros else 0
    fewest = padded if form.precision is None else form.precision
    digits = format(abs(number), _BASES[form.verb]).zfill(fewest)
    if "#" in form.flags and not (form.verb in "oO" and digits[0] == "0"):
        digits = _PREFIXES.get(_BASES[form.verb], "") + digits
    return form.pad(sign + ("0o" if form.verb == "O" else "") + digits, zeros=False)


def _float(number: float, form: _Format) -> str | None:
    if form.verb in "bxX" or "#" in form.flags:
        raise Refusal("has a verb in its format that kubectl fluxdiff lacks")
    if form.verb not in "veEfFgG":
        return None
    if not math.isfinite(number):
        return form.pad(shortest(number), zeros=False)
    if form.verb in "vgG" and form.precision is None:
        digits = shortest(abs(number))
    else:
        digits = format(abs(number), f".{6 if form.precision is None else form.precision}{form.verb.replace('v', 'g')}")
    sign = form.sign(math.copysign(1, number) < 0)
    digits = digits.zfill(form.width - len(sign)) if form.fills_with_zeros else digits
    return form.pad(sign + (digits.upper() if form.verb == "G" else digits))

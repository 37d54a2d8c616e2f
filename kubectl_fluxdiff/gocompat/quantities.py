"""How Kubernetes spells a quantity once it has read it (apimachinery's resource.Quantity)."""

import re
from functools import lru_cache

_QUANTITY = re.compile(r"([-+]?)0*+([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE]i)|[eE]([-+]?[0-9]+)|([numkMGTPE]?))")
_POWERS_OF_TEN = dict(zip(("n", "u", "m", "", "k", "M", "G", "T", "P", "E"), range(-9, 19, 3), strict=True))
_DECIMAL_SUFFIXES = {power: suffix for suffix, power in _POWERS_OF_TEN.items()}
_BINARY_SUFFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_NANO = -9
_LARGEST_BINARY = 2**63 - 1


@lru_cache(maxsize=1024)
def canonical_quantity(text: str) -> str:
    """`0.5` becomes `500m`, and `1024Mi` becomes `1Gi`. Raises ValueError if `text` is not a quantity."""
    if not (text and (match := _QUANTITY.fullmatch(text))):
        raise ValueError("not a quantity")
    sign, whole, fraction, binary, exponent, decimal = match.groups("")
    digits = (whole or "0") + fraction
    if not int(digits):
        return "0"
    power = (int(exponent) if exponent else _POWERS_OF_TEN[decimal]) - len(fraction)
    # Go keeps the text of a short number that passes a quick test for being canonical, even `+1` and `1.500`.
    if binary:
        step = _BINARY_SUFFIXES.index(binary)
        if not fraction and len(digits) <= 14 - 3 * step and int(digits) % 8:
            return text
        return sign.strip("+") + _in_binary(int(digits) * 1024**step, power)
    if len(digits) <= 18 and power >= _NANO and power % 3 == 0 and digits[0] != "0" and not digits.endswith("000"):
        return text
    return sign.strip("+") + _in_decimal(int(digits), power, scientific=bool(exponent))


def _in_binary(number: int, power: int) -> str:
    """Spell `number * 10**power` with a binary suffix, if it is a whole number of at least 1024."""
    number, power = _rounded_up_to_nanos(number, power)
    amount, remainder = divmod(number, 10**-power)
    if amount >= _LARGEST_BINARY:
        return str(_LARGEST_BINARY)
    if remainder or amount < 1024:
        return _in_decimal(number, power, scientific=False)
    step = max(step for step in range(len(_BINARY_SUFFIXES)) if amount % 1024**step == 0)
    return f"{amount // 1024**step}{_BINARY_SUFFIXES[step]}"


def _in_decimal(number: int, power: int, *, scientific: bool) -> str:
    """Spell `number * 10**power` as a whole number times the largest possible power of 1000."""
    number, power = _rounded_up_to_nanos(number, power)
    digits = str(number).rstrip("0")
    power += len(str(number)) - len(digits)
    digits, power = digits + "0" * (power % 3), power - power % 3
    return digits + (f"e{power}" if scientific and power else _DECIMAL_SUFFIXES.get(power, ""))


def _rounded_up_to_nanos(number: int, power: int) -> tuple[int, int]:
    if power >= _NANO:
        return number, power
    # Dropping more digits than the number has gives the same result, and `1e-999999999` would take very long.
    dropped = min(_NANO - power, len(str(number)))
    return -(-number // 10**dropped), _NANO

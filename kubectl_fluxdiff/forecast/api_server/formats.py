"""The formats and patterns of a CRD's strings. In doubt, a string passes."""

import ipaddress
import re
from collections.abc import Callable
from datetime import date

from kubectl_fluxdiff.gocompat import patterns
from kubectl_fluxdiff.support.documents import from_base64
from kubectl_fluxdiff.support.errors import FluxdiffError

# Go reads these differently from the `regex` module.
_ONLY_GO = re.compile(r"\\Q|\{,|\{[^}]*[deis][^}]*\}")


def matches(pattern: str, text: str) -> bool:
    # Go's \w, \d, \s and \b know only ASCII, so the two engines can disagree about other text.
    if not text.isascii() or _ONLY_GO.search(pattern):
        return True
    if text.endswith("\n") and "(?" not in pattern:
        # Go's $ does not match before a final line break.
        pattern = re.sub(r"(?<!\\)\$$", r"\\Z", pattern)
    try:
        return patterns.search(pattern, text)
    except FluxdiffError:
        return True


def unmet_format(name: str, value: object) -> str | None:
    """What `value` should be, if it does not have the format."""
    if name == "int32" and type(value) is int:
        return None if -(2**31) <= value < 2**31 else "a whole number that fits in 32 bits"
    if not isinstance(value, str) or (known := _FORMATS.get(name.replace("-", ""))) is None:
        return None
    test, expectation = known
    try:
        return None if test(value) else expectation
    except ValueError:
        return expectation


def _is_date_time(text: str) -> object:
    day, time, *_ = text.lower().split("t")
    return date.fromisoformat(day) and re.fullmatch(r"\d\d:\d\d:\d\d(.\d+)?(z|[-+]\d\d:\d\d)", time)


def _unpadded(address: str) -> str:
    """Kubernetes allows leading zeros in an address, and Python does not."""
    return re.sub(r"\b0+(?=\w)", "", address)


_FORMATS: dict[str, tuple[Callable[[str], object], str]] = {
    "byte": (lambda text: from_base64(text), "base64"),
    "cidr": (
        lambda text: "/" in text and ipaddress.ip_network(_unpadded(text), strict=False),
        "an address range, such as 10.0.0.0/8",
    ),
    "date": (date.fromisoformat, "a date, such as 2030-01-31"),
    "datetime": (_is_date_time, "a time, such as 2030-01-31T12:00:00Z"),
    "duration": (re.compile(r"^[-+]?0$|[\d.]\s*[^\W\d]").search, "a duration with a unit, such as 5m"),
    "ipv4": (lambda text: "." in text and ipaddress.ip_address(_unpadded(text)), "an IPv4 address"),
    "ipv6": (lambda text: ipaddress.IPv6Address(_unpadded(text)), "an IPv6 address"),
    "uri": (re.compile(r"/|\*$|[A-Za-z][-+.\w]*:").match, "a URL or an absolute path"),
    "uuid": (lambda text: re.fullmatch(r"[0-9a-fA-F]{32}", text.replace("-", "")), "a UUID"),
}

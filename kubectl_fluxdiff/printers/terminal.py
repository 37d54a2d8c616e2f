"""Text for a terminal or a log. Colour is ours alone: no character of the input can act as a command."""

import re
from collections.abc import Iterable

from colorama.ansi import Fore, Style

from kubectl_fluxdiff.support.records import record

_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

BOLD, RED, GREEN, YELLOW, CYAN = Style.BRIGHT, Fore.RED, Fore.GREEN, Fore.YELLOW, Fore.CYAN


@record
class Line:
    text: str
    style: str = ""


def printable(text: str) -> str:
    """One line, with control characters spelled out."""
    return _UNPRINTABLE.sub(lambda character: character[0].encode("unicode_escape").decode(), text)


def paragraph(text: str, style: str = "", indent: int = 2) -> list[Line]:
    """Later lines are indented, so that none can pass for a line of ours."""
    first, *rest = text.rstrip().split("\n")
    return [Line(first, style), *(Line(" " * indent + line.strip(), style) for line in rest)]


def render(lines: Iterable[Line], *, colour: bool) -> str:
    return "".join(
        f"{line.style}{printable(line.text)}{Style.RESET_ALL}\n"
        if colour and line.style
        else f"{printable(line.text)}\n"
        for line in lines
    )

"""Quoting text from a manifest. It always goes into a code span, where Markdown and HTML have no effect."""

import html
import re

from kubectl_fluxdiff.printers.terminal import printable

_ONE_TEXT = 600


def _shortened(text: str) -> str:
    text = printable(" ".join(text.split()))
    return text if len(text) <= _ONE_TEXT else f"{text[:_ONE_TEXT]}…"


def code(text: str) -> str:
    text = _shortened(text)
    ticks = backticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"`{text}`"


def cell(text: str) -> str:
    # A table is split at its bars before code is recognised, and parsers disagree about escaping them.
    return code(text.replace("|", "¦"))


def escaped(text: str) -> str:
    return html.escape(_shortened(text))


def backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])

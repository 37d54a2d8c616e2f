"""The error of a release that cannot be rendered: what may be shown of it, and where in the checkout it points."""

import posixpath
import re

from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.render.helm.charts import Chart, LocalChart
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sources.trees import Entry

_TEMPLATE_LINE = re.compile(r"[\w.-]+/((?:charts/[\w.-]+/)*templates/[\w./-]*\w)(?::(\d+))?")
_UNREADABLE_FILE = re.compile(r"cannot load (\w+\.(?:yaml|lock)): (?:.*?\bline (\d+))?")


def public_words(error: FluxdiffError, twin: object) -> str:
    """Return the error's message with only the words that the `twin` render's error has too.

    A chart may quote a secret in any disguise, but a word that also appears with stand-ins cannot come from one.
    """
    public = set(twin.message.split()) if isinstance(twin, FluxdiffError) else set()
    words = [word if word in public else HIDDEN for word in error.message.split()]
    if 2 * words.count(HIDDEN) <= len(words):
        return " ".join(words)
    place = _TEMPLATE_LINE.search(error.message)
    return f"{place[0] if place else 'the chart'} fails on a secret value, so helm's message is hidden"


def place_in_checkout(error: FluxdiffError, chart: Chart) -> tuple[str | None, int | None]:
    """The file and line. For invalid YAML, helm counts lines in the rendered text, so only the file is given."""
    path, line = error.file, error.line
    if not path and (match := _TEMPLATE_LINE.search(error.message) or _UNREADABLE_FILE.match(error.message)):
        path, line = match[1], int(match[2]) if match[2] else None
    elif not path and "chart.metadata" in error.message:
        path = "Chart.yaml"
    origin = chart.origin
    if not path or not isinstance(origin, LocalChart):
        return None, None
    path = posixpath.join(origin.path, path)
    return (origin.tree.origin(path), line) if origin.tree.kind(path) is Entry.FILE else (None, None)

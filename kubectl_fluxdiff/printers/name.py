"""kubectl's `-o name`: each object that changes."""

from collections.abc import Iterator

from kubectl_fluxdiff.printers.terminal import Line
from kubectl_fluxdiff.report import CHANGES, DiffReport


def name_lines(report: DiffReport) -> Iterator[Line]:
    """An object that changes in several clusters is named once."""
    changed = dict.fromkeys(entry.id for entry in report.objects() if entry.action in CHANGES)
    return (Line(id.kubectl_name) for id in changed)

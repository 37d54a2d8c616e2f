"""kubectl's `-o name`: each object that changes."""

from collections.abc import Iterator

from kubectl_fluxdiff.printers.terminal import Line
from kubectl_fluxdiff.report import CHANGES, DiffReport


def name_lines(report: DiffReport) -> Iterator[Line]:
    return (Line(entry.id.kubectl_name) for entry in report.objects() if entry.action in CHANGES)

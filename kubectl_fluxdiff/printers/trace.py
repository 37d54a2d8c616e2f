"""A trace, in the blocks of `flux trace`."""

from collections.abc import Iterator

from kubectl_fluxdiff.printers.terminal import BOLD, RED, YELLOW, Line, paragraph
from kubectl_fluxdiff.report import Link, TraceReport

_VALUE_COLUMN = 17


def trace_lines(report: TraceReport) -> Iterator[Line]:
    for position, trace in enumerate(report.traces):
        yield from [Line("---")] if position else []
        yield Line("")
        yield from _block("Object", f"{trace.subject.id.kind}/{trace.subject.id.name}", trace.subject)
        for link in trace.chain:
            yield Line("---")
            yield from _block(link.id.kind, link.id.name, link)


def _block(title: str, name: str, link: Link) -> Iterator[Line]:
    yield from _field(title, name, BOLD)
    for field, value in (("Namespace", link.id.namespace), *link.fields):
        yield from _field(field, value) if value else ()
    yield from _field("Status", link.unreadable, RED) if link.unreadable else ()
    for warning in link.warnings:
        yield from _field("Warning", warning, YELLOW)


def _field(name: str, value: str, style: str = "") -> list[Line]:
    return paragraph(f"{name + ':':<{_VALUE_COLUMN - 1}} {value}", style, _VALUE_COLUMN)

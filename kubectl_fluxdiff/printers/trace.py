"""A trace, in the blocks of `flux trace`."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import groupby

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.model.field_report import FieldStep, FieldTrace, NoValue, StepKind
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.report import Link, Trace, TraceReport
from kubectl_fluxdiff.printers.terminal import BOLD, RED, YELLOW, Line, paragraph
from kubectl_fluxdiff.support.documents import Json, dotted, leaves

_VALUE_COLUMN = 17
_LONGEST_VALUE = 160
_MOST_PARTS = 4


def trace_lines(report: TraceReport) -> Iterator[Line]:
    for position, (trace, fields) in enumerate(_by_object(report)):
        if position:
            yield Line("---")
        yield Line("")
        yield from _block("Object", f"{trace.subject.id.kind}/{trace.subject.id.name}", trace.subject)
        for field in fields:
            yield Line("---")
            yield from _field_block(field, trace.subject.id)
        for link in trace.chain:
            yield Line("---")
            yield from _block(link.id.kind, link.id.name, link)
        for link in trace.blockers:
            yield Line("---")
            yield from _block("Waiting For", f"{link.id.kind}/{link.id.name}", link)


def _by_object(report: TraceReport) -> Iterator[tuple[Trace, list[FieldTrace]]]:
    """The traces of one object's fields share its other blocks, so those are printed once."""
    for shared, traces in groupby(report.traces, key=lambda trace: replace(trace, field=None)):
        own = list(traces)
        if fields := [trace.field for trace in own if trace.field]:
            yield shared, fields
        else:
            yield from ((trace, []) for trace in own)


def field_document(trace: FieldTrace) -> Json:
    id, live = trace.object, trace.live
    document: Json = {
        "object": {"kind": id.kind, "namespace": id.namespace, "name": id.name},
        "path": trace.path,
        **_value_entry(trace.value),
        "steps": list(map(_step_document, trace.steps)),
    }
    if trace.commit:
        document["commit"] = _filled(asdict(trace.commit))
    if live:
        document["live"] = _value_entry(live.value) | {"managers": [_filled(asdict(m)) for m in live.managers]}
    return document | _filled({"notes": list(trace.notes)})


def _step_document(step: FieldStep) -> Json:
    rest = {"file": step.file, "line": step.line, "steps": list(map(_step_document, step.steps))}
    return {"kind": step.kind.value, "description": step.description, **_value_entry(step.value), **_filled(rest)}


def _value_entry(value: object) -> Json:
    if value is NoValue.UNKNOWN:
        return {}
    return {"unset": True} if value is NoValue.UNSET else {"value": value}


def _filled(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value}


def _field_block(trace: FieldTrace, subject: ObjectId) -> Iterator[Line]:
    holder = "" if trace.object == subject else f" of {trace.object.kind}/{trace.object.name}"
    yield from _field("Field", trace.path + holder, BOLD)
    first, *rest = _value_lines(trace.value)
    yield from _field("Value", first)
    yield from (Line(" " * _VALUE_COLUMN + line) for line in rest)
    for number, step in enumerate(trace.steps, 1):
        yield from _field(f"Step {number}", _step_text(step, trace.steps[number - 2].value if number > 1 else None))
        yield from _inner_steps(step, _VALUE_COLUMN + 2)
    if commit := trace.commit:
        said = f"{commit.id[:12]} {commit.subject}\nby {commit.author} at {commit.time}, the last change"
        said = f"{said} to" if commit.id else "not committed yet:"
        yield from _field("Commit", f"{said} {commit.file}:{commit.line}")
    if trace.live:
        yield from _field("Live", brief(trace.live.value), YELLOW)
        for manager in trace.live.managers:
            how = " of ".join(filter(None, (manager.operation, manager.subresource)))
            when = f" at {manager.time}" if manager.time else ""
            yield from _field("Manager", f"{manager.name} ({how}{when})", YELLOW)
        if not trace.live.managers and trace.live.value is not NoValue.UNSET:
            yield from _field("Manager", "none, so the API server or a webhook filled it in", YELLOW)
    for note in trace.notes:
        yield from _field("Note", note)


def _inner_steps(step: FieldStep, indent: int) -> Iterator[Line]:
    # A lone manifest would only repeat the line above it.
    if [inner.kind for inner in step.steps] != [StepKind.MANIFEST]:
        for inner in step.steps:
            yield Line(f"{' ' * indent}- {_step_text(inner)}")
            yield from _inner_steps(inner, indent + 2)


def _step_text(step: FieldStep, before: object = None) -> str:
    line = f":{step.line}" if step.line else ""
    place = f"{step.file}{line}: " if step.file else ""
    if step.value is NoValue.UNSET:
        return f"{place}{step.description} removes it"
    if step.value is NoValue.UNKNOWN:
        return place + step.description
    verb = "is" if step.kind in (StepKind.VARIABLE, StepKind.INPUT, StepKind.HELM_VALUE) else "sets"
    changes = _changes(before, step.value) if step.kind is not StepKind.CONTROLLER else ""
    return f"{place}{step.description} {changes or f'{verb} {brief(step.value)}'}"


def _changes(before: object, after: object) -> str:
    """For a map or a list, the parts that a step changes say more than the start of the whole."""
    if not (isinstance(before, dict | list) and isinstance(after, dict | list)):
        return ""
    old, new = dict(leaves(before)), dict(leaves(after))
    parts = [f"sets {dotted(path)} to {brief(leaf)}" for path, leaf in new.items() if old.get(path, old) != leaf]
    parts += [f"removes {dotted(path)}" for path in old if path not in new]
    rest = len(parts) - _MOST_PARTS
    return ", ".join(parts[:_MOST_PARTS]) + (f" and makes {rest} more changes" if rest > 0 else "")


def _value_lines(value: object) -> list[str]:
    if value and isinstance(value, dict | list):
        return yamlio.dump(value).splitlines()
    return value.splitlines() if isinstance(value, str) and "\n" in value.strip() else [_spelled(value)]


def brief(value: object) -> str:
    text = _spelled(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


def _spelled(value: object) -> str:
    """Text is quoted only where it could pass for something else."""
    if isinstance(value, NoValue):
        return f"({value.value})"
    is_plain = isinstance(value, str) and value == value.strip() and "\n" not in value and yamlio.scalar(value) == value
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def _block(title: str, name: str, link: Link) -> Iterator[Line]:
    yield from _field(title, name, BOLD)
    for field, value in (("Namespace", link.id.namespace), *link.fields):
        if value:
            yield from _field(field, value)
    if link.unreadable:
        yield from _field("Status", link.unreadable, RED)
    for warning in link.warnings:
        yield from _field("Warning", warning, YELLOW)


def _field(name: str, value: str, style: str = "") -> list[Line]:
    return paragraph(f"{name + ':':<{_VALUE_COLUMN - 1}} {value}", style, _VALUE_COLUMN)

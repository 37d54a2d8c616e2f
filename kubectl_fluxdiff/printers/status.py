"""`status`: the causes first, and then all else that is not well."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict

from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import counted, listed
from kubectl_fluxdiff.model.status_report import Pending, RootCause, StatusReport
from kubectl_fluxdiff.printers.structured import identity, present, report_document
from kubectl_fluxdiff.printers.terminal import BOLD, CYAN, GREEN, RED, Line, paragraph
from kubectl_fluxdiff.support.documents import Json

_MOST_NAMES = 8
_MOST_LINES = 20


def status_lines(report: StatusReport) -> Iterator[Line]:
    for cause in report.causes:
        yield from (*_cause_lines(cause), Line(""))
    behind = {id for cause in report.causes for id in (cause.id, *cause.waiting)}
    pending = [own for own in report.landing.pending if own.id not in behind] if report.landing else []
    fights = [f"{' and '.join(map(str, own.owners))} undo each other in {_names(own.objects)}" for own in report.fights]
    parts = {
        "Not there yet": _by_reason(pending),
        "Suspended": [_names(report.suspended, _MOST_LINES)] if report.suspended else [],
        "Lagging": _by_reason(report.lagging),
        "Applied by several owners": fights,
    }
    for title, lines in parts.items():
        if lines:
            more = [f"and {len(lines) - _MOST_LINES} more; -o yaml lists all"] if len(lines) > _MOST_LINES else []
            yield from (
                Line(f"{title}:", BOLD),
                *(Line(f"  {line}") for line in (*lines[:_MOST_LINES], *more)),
                Line(""),
            )
    yield Line(status_summary(report), GREEN if report.is_well else BOLD)


def _cause_lines(cause: RootCause) -> Iterator[Line]:
    def field(name: str, text: str, style: str = "") -> list[Line]:
        return paragraph(f"  {f'{name}:':<10}{text}", style, indent=12) if text else []

    yield Line(f"{cause.id} {cause.state}" + (f", since {cause.since}" if cause.since else ""), RED)
    yield from field("Message", cause.message)
    for workload in cause.workloads:
        yield from field("Workload", f"{workload.id}: {workload.state}")
        for event in workload.events:
            yield from field("Event", f"{event.time} {event.subject} {event.reason}: {event.message}")
    yield from field("Revision", f"{cause.revision} {cause.subject}".strip())
    yield from field("File", cause.file)
    yield from field("Note", cause.note)
    yield from field("Waiting", _names(cause.waiting))
    yield from field("Next", cause.command, CYAN)


def _by_reason(pending: Iterable[Pending]) -> list[str]:
    groups: dict[str, list[ObjectId]] = {}
    for own in pending:
        groups.setdefault(own.reason, []).append(own.id)
    return [f"{_names(ids)}{': each' if ids[1:] else ''} {reason}" for reason, ids in groups.items()]


def _names(ids: Iterable[ObjectId], most: int = _MOST_NAMES) -> str:
    return listed(map(str, ids), most)


def status_summary(report: StatusReport) -> str:
    total = counted(sum(report.counts.values()), "Flux object")
    waiting = len({id for cause in report.causes for id in cause.waiting})
    parts = []
    if landing := report.landing:
        commit = landing.commit[:12] + (f" ({landing.subject})" if landing.subject else "")
        followers = counted(landing.followers, "Flux object")
        if landing.is_done:
            parts.append(f"{commit} is applied and Ready in {followers}")
        else:
            why = landing.doubt or f"it waits on {len(landing.pending)} of {followers}"
            parts.append(f"{commit} has not landed: {why}")
    elif report.is_well:
        parts.append(f"all is well with {total}")
    if report.causes:
        parts.append(counted(len(report.causes), "cause") + (f", with {waiting} waiting" if waiting else ""))
    counts = {"suspended": report.suspended, "lagging": report.lagging}
    parts += (f"{len(own)} {word}" for word, own in counts.items() if own)
    if report.fights:
        parts.append(f"{counted(sum(len(own.objects) for own in report.fights), 'object')} with several owners")
    if report.unread:
        parts.append(f"{counted(len(report.unread), 'kind')} could not be listed")
    return "; ".join(
        filter(None, (*(parts or ["no Flux object was found"]), report.context and f"context {report.context}"))
    )


def status_document(report: StatusReport) -> Json:
    def pending(own: Iterable[Pending]) -> list[Json]:
        return [identity(one.id) | {"reason": one.reason} for one in own]

    revision: Json = {}
    if landing := report.landing:
        revision = {"commit": landing.commit, "landed": landing.is_done, "followers": landing.followers}
        revision |= present(subject=landing.subject, doubt=landing.doubt) | {"pending": pending(landing.pending)}
    return report_document(
        "StatusReport",
        report.problems,
        context=report.context,
        well=report.is_well,
        counts=dict(report.counts),
        causes=list(map(_cause_document, report.causes)),
        suspended=list(map(identity, report.suspended)),
        lagging=pending(report.lagging),
        fights=[
            {"owners": list(map(identity, f.owners)), "objects": list(map(identity, f.objects))} for f in report.fights
        ],
        unread=list(report.unread),
        **present(revision=revision),
    )


def _cause_document(cause: RootCause) -> Json:
    workloads = [
        identity(own.id) | {"state": own.state, "events": list(map(asdict, own.events))} for own in cause.workloads
    ]
    texts = {
        name: getattr(cause, name) for name in ("reason", "since", "message", "file", "revision", "subject", "note")
    }
    rest = {"waiting": list(map(identity, cause.waiting)), "next": cause.command}
    return identity(cause.id) | {"state": cause.state} | present(**texts, workloads=workloads) | rest

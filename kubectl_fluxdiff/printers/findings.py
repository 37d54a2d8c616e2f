"""The result of `validate`: each cause once, with the places that have it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from kubectl_fluxdiff.model.problems import Problem, listed
from kubectl_fluxdiff.model.report import DiffReport
from kubectl_fluxdiff.printers.markdown import Comment, Section, code, fitted
from kubectl_fluxdiff.printers.problems import describe, problems_of
from kubectl_fluxdiff.printers.summary import summary
from kubectl_fluxdiff.printers.terminal import BOLD, RED, YELLOW, Line, paragraph
from kubectl_fluxdiff.printers.text import skipped_by_reason

_SUBJECT = re.compile(r"([A-Z]\w*/\S+): (.*)", re.DOTALL)

_MOST_PLACES = 20


class Place(NamedTuple):
    file: str
    """With its line."""
    subject: str
    owner: str


def findings_of(report: DiffReport) -> dict[tuple[str, str], list[Place]]:
    """The places of each severity and cause. Errors come first, and then the causes with the most places."""
    found: dict[tuple[str, str], list[Place]] = {}
    for problem in problems_of(replace(report, problems=tuple(replace(p, about="") for p in report.problems))):
        subject, cause = match.groups() if (match := _SUBJECT.fullmatch(problem.message)) else ("", problem.message)
        file = describe(Problem("warning", "", problem.file, problem.line))
        owner = describe(replace(problem, message="", file=None))
        found.setdefault((problem.severity, cause), []).append(Place(file, subject, owner))
    return dict(sorted(found.items(), key=lambda item: (item[0][0] != "error", -len(item[1]))))


def findings_lines(report: DiffReport) -> Iterator[Line]:
    for (severity, cause), places in findings_of(report).items():
        yield from paragraph(f"{severity}: {cause}", RED if severity == "error" else YELLOW, indent=4)
        yield from (Line(f"  {text}") for text in map(_described, places) if text)
        yield Line("")
    for reason, names in skipped_by_reason(report).items():
        yield from (*paragraph(f"kustomization {', '.join(names)} skipped: {reason}"), Line(""))
    yield Line(summary(report), BOLD)


def findings_markdown(report: DiffReport, comment: Comment) -> str:
    items: dict[str, list[str]] = {"error": [], "warning": []}
    for (severity, cause), places in findings_of(report).items():
        lines = [f"  - {code(text)}\n" for text in map(_described, places) if text]
        more = f"  - and {len(lines) - _MOST_PLACES} more\n" if len(lines) > _MOST_PLACES else ""
        items[severity].append(f"- {code(cause)}\n{''.join(lines[:_MOST_PLACES])}{more}")
    skipped = [f"- {code(listed(names))}: {code(reason)}\n" for reason, names in skipped_by_reason(report).items()]
    sections = [
        Section("### Errors\n\n", items["error"], "error", comment.limit),
        Section("### Skipped\n\n", skipped, "skipped item"),
        Section("### Warnings\n\n", items["warning"], "warning", comment.limit),
    ]
    return fitted(f"## Flux validation\n\n{code(summary(report))}\n", sections, comment)


def findings_flux_lines(report: DiffReport) -> Iterator[Line]:
    for (severity, cause), places in findings_of(report).items():
        for place in places:
            yield from paragraph(
                f"{'✗' if severity == 'error' else '⚠️'} {_described(place)}: {cause}".replace(" : ", " ", 1)
            )


def _described(place: Place) -> str:
    return "  ".join(filter(None, (place.file, place.subject, place.owner and f"({place.owner})")))

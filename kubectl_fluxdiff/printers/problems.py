"""Warnings and errors, worded as kubectl's."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from kubectl_fluxdiff.model.problems import Problem, counted, listed
from kubectl_fluxdiff.model.report import Action, CheckReport, DiffReport
from kubectl_fluxdiff.printers.sharing import where
from kubectl_fluxdiff.printers.terminal import RED, YELLOW, Line, paragraph


def describe(problem: Problem) -> str:
    place = problem.file and (f"{problem.file}:{problem.line}" if problem.line else problem.file)
    name = problem.kustomization and f"{problem.owner_kind.lower()} {problem.kustomization}"
    owner = " in ".join(filter(None, (name, problem.cluster)))
    return ": ".join(filter(None, (owner, place, problem.message)))


def problem_lines(problems: Iterable[Problem]) -> Iterator[Line]:
    for problem in problems:
        lead, style = ("error", RED) if problem.is_error else ("Warning", YELLOW)
        yield from paragraph(f"{lead}: {describe(problem)}", style)


def problems_of(report: DiffReport) -> list[Problem]:
    """The report's problems, with those that share a cause merged into one.

    Each failed object becomes an error too, because some formats have no other place for it.
    """
    failures = [
        Problem(
            "error",
            f"{entry.id}: {entry.message}",
            entry.file,
            entry.line,
            section.id.key,
            cluster=section.cluster,
            owner_kind=section.id.kind,
        )
        for section in report.kustomizations
        for entry in section.objects
        if entry.action is Action.FAILED and entry.message and not entry.is_forbidden
    ]
    causes: dict[Problem, list[Problem]] = {}
    for problem in (*failures, *_forbidden(report), *report.problems):
        message = problem.message.removeprefix(problem.about)
        causes.setdefault(Problem(problem.severity, message, problem.file, problem.line), []).append(problem)
    return [
        replace(
            cause,
            message=_subjects(found) + cause.message,
            owner_kind=found[0].owner_kind,
            kustomization=listed(filter(None, (problem.kustomization for problem in found))) or None,
            cluster=where(filter(None, (problem.cluster for problem in found)), report).removeprefix(" in ") or None,
        )
        for cause, found in causes.items()
    ]


def _forbidden(report: DiffReport) -> Iterator[Problem]:
    if ids := [entry.id for entry in report.objects() if entry.is_forbidden]:
        kinds = listed(counted(count, kind) for kind, count in Counter(id.kind for id in ids).most_common())
        yield Problem.error(f"forbidden, and so not compared: you may not read {kinds} ({listed(map(str, ids), 3)})")


def _subjects(problems: list[Problem]) -> str:
    names = listed(p.about.removesuffix(": ") for p in problems if p.about and p.message.startswith(p.about))
    return names and f"{names}: "


def check_lines(report: CheckReport) -> Iterator[Line]:
    yield from problem_lines(report.problems)
    broken = len({problem.file for problem in report.problems if problem.is_error})
    yield Line(f"{counted(report.files, 'file')} checked, {broken or 'none'} broken")

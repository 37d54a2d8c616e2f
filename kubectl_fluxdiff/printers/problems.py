"""Warnings and errors, worded as kubectl's."""

from collections.abc import Iterable, Iterator

from kubectl_fluxdiff.model.problems import Problem, counted
from kubectl_fluxdiff.printers.terminal import RED, YELLOW, Line, paragraph
from kubectl_fluxdiff.report import Action, CheckReport, DiffReport


def describe(problem: Problem) -> str:
    place = problem.file and (f"{problem.file}:{problem.line}" if problem.line else problem.file)
    return ": ".join(
        filter(None, (problem.kustomization and f"kustomization {problem.kustomization}", place, problem.message))
    )


def problem_lines(problems: Iterable[Problem]) -> Iterator[Line]:
    for problem in problems:
        lead, style = ("error", RED) if problem.is_error else ("Warning", YELLOW)
        yield from paragraph(f"{lead}: {describe(problem)}", style)


def problems_of(report: DiffReport) -> list[Problem]:
    """With the objects that failed, which some formats have no place for."""
    failures = [
        Problem("error", f"{entry.id}: {entry.message}", kustomization=kustomization.id.key)
        for kustomization in report.kustomizations
        for entry in kustomization.objects
        if entry.action is Action.FAILED
    ]
    return [*failures, *report.problems]


def check_lines(report: CheckReport) -> Iterator[Line]:
    yield from problem_lines(report.problems)
    broken = len({problem.file for problem in report.problems if problem.is_error})
    yield Line(f"{counted(report.files, 'file')} checked, {broken or 'none'} broken")

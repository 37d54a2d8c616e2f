"""Problems and risks as GitHub Actions' workflow commands, which show them on their file and line."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import DiffReport, Risk
from kubectl_fluxdiff.printers.problems import describe, problems_of
from kubectl_fluxdiff.printers.sharing import clusters_of, where
from kubectl_fluxdiff.printers.terminal import Line
from kubectl_fluxdiff.printers.text import names_of, risks_of

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def annotations(report: DiffReport, verdict: str) -> Iterator[Line]:
    """GitHub keeps the first ten annotations of each level, so the summary and the risks lead theirs."""
    problems = list(problems_of(report))
    yield from (annotation(problem) for problem in problems if problem.severity == "error")
    yield _command("notice", verdict, title="Flux diff")
    for (risk, reason), marked in risks_of(report).items():
        message = f"{names_of(marked)}{where(clusters_of(marked), report)}: {reason}"
        level, first = "notice" if risk is Risk.RESTART else "warning", marked[0].entry
        yield _command(level, message, title=f"Risk: {risk}", file=first.file, line=first.file and first.line)
    yield from (annotation(problem) for problem in problems if problem.severity != "error")


def annotation(problem: Problem) -> Line:
    message = describe(replace(problem, file=None, line=None))
    return _command(problem.severity, message, file=problem.file, line=problem.file and problem.line)


def _command(level: str, message: str, **properties: object) -> Line:
    given = ",".join(f"{name}={str(value).translate(_IN_PROPERTY)}" for name, value in properties.items() if value)
    head = f"{level} {given}" if given else level
    return Line(f"::{head}::{message.translate(_IN_MESSAGE)}")

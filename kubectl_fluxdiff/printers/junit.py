"""A report as JUnit XML: a case for each owner that passes, and for each problem, risk and gap."""

import re
from collections import Counter
from collections.abc import Iterator, Set
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from kubectl_fluxdiff.model.report import CHANGES, Action, DiffReport
from kubectl_fluxdiff.printers.problems import describe, problems_of
from kubectl_fluxdiff.printers.sharing import clusters_of, where
from kubectl_fluxdiff.printers.terminal import printable
from kubectl_fluxdiff.printers.text import names_of, risks_of


class _Case(NamedTuple):
    group: str
    name: str
    result: Literal["passed", "failure", "skipped"] = "passed"
    text: str = ""
    kind: str = ""


def junit(report: DiffReport, failing: Set[str], verdict: str) -> str:
    """`failing` is what --fail-on lists. Any other risk or warning is a case that passes, with its words."""
    cases = list(_cases(report, failing))
    results = Counter(case.result for case in cases)
    counts = {"tests": str(len(cases)), "failures": str(results["failure"]), "errors": "0"}
    root = ElementTree.Element("testsuites", counts, name="kubectl fluxdiff")
    suite = ElementTree.SubElement(root, "testsuite", counts, name="kubectl fluxdiff", skipped=str(results["skipped"]))
    for case in cases:
        element = ElementTree.SubElement(suite, "testcase", classname=_legal(case.group), name=_legal(case.name))
        if case.result == "failure":
            ElementTree.SubElement(element, "failure", message=_legal(case.text), type=case.kind).text = _legal(
                case.text
            )
        elif case.text:
            ElementTree.SubElement(element, "skipped" if case.result == "skipped" else "system-out").text = _legal(
                case.text
            )
    ElementTree.SubElement(suite, "system-out").text = _legal(verdict)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _cases(report: DiffReport, failing: Set[str]) -> Iterator[_Case]:
    def case(kind: str, name: str, text: str, *, fails: bool) -> _Case:
        return _Case(kind, name, "failure" if fails else "passed", text, kind)

    fails_warnings = "warning" in failing and any(p.is_about_change and not p.is_error for p in report.problems)
    for problem in problems_of(report):
        text = describe(problem)
        yield case(problem.severity, text[:200], text, fails=problem.is_error or fails_warnings)
    for (risk, reason), marked in risks_of(report).items():
        name = f"{names_of(marked)}{where(clusters_of(marked), report)}"
        yield case(f"risk {risk}", name, reason, fails=risk in failing)
    # With no --fail-on, any change gives exit 1, and is still no failure.
    for entry in report.objects() if failing != CHANGES else ():
        if entry.action in failing and entry.action in CHANGES:
            yield case(entry.action, str(entry.id), f"it is {report.word_for(entry.action)}", fails=True)
    for name in (*report.unjudged, *map(str, report.owners_left_out())):
        yield _Case(
            "not judged", name, "skipped" if failing == {"none"} else "failure", "it was not judged", "not judged"
        )
    blamed = {problem.kustomization for problem in report.problems if problem.is_error}
    for section in report.kustomizations:
        is_failed = section.failed or any(entry.action is Action.FAILED for entry in section.objects)
        if section.skip_reason:
            yield _Case(section.cluster, str(section.id), "skipped", section.skip_reason)
        elif not (is_failed or section.id.key in blamed):
            yield _Case(section.cluster, str(section.id))


def _legal(text: str) -> str:
    """XML has no way to write most control characters."""
    return re.sub("[\ufffe\uffff]", "", printable(text))

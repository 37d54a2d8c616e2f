"""--fail-on."""

from collections.abc import Set

from kubectl_fluxdiff.cli.arguments import comma_list
from kubectl_fluxdiff.model.report import CHANGES, Action, DiffReport, Risk
from kubectl_fluxdiff.support.errors import FluxdiffError

FAIL_ON = (
    *(action.value for action in Action if action not in (Action.UNCHANGED, Action.FAILED)),
    *map(str, Risk),
    "warning",
    "none",
)


def failing_names(given: list[str] | None) -> frozenset[str]:
    chosen = [name.strip().lower() for name in comma_list(given)]
    if unknown := [name for name in chosen if name not in (*FAIL_ON, Action.FAILED)]:
        raise FluxdiffError(f"--fail-on takes {', '.join(FAIL_ON[:-1])} or none, not {unknown[0]!r}")
    return frozenset(chosen or CHANGES)


def fails(report: DiffReport, failing: Set[str]) -> bool:
    """Whether a report without errors gives exit 1."""
    if report.is_partly_judged and failing != {"none"}:
        return True
    severities = (problem.severity for problem in report.problems if problem.is_about_change)
    return not failing.isdisjoint((*report.summary(), *report.risks(), *severities))

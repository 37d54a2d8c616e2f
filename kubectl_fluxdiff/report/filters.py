"""Narrowing a finished report: `--cause` leaves changes out, and `--hide` folds diffs away."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from kubectl_fluxdiff.compare.changes import field_changes
from kubectl_fluxdiff.compare.ignored_fields import without_pointers
from kubectl_fluxdiff.model.problems import Problem, counted
from kubectl_fluxdiff.model.report import CHANGES, ChangeCause, DiffReport, ObjectReport

Report = TypeVar("Report", bound=DiffReport)


def only_cause(report: DiffReport, cause: ChangeCause) -> DiffReport:
    """A change whose cause is unknown stays, since it may be of either kind."""
    kept = report.with_objects(lambda entry: entry if entry.cause in (None, cause, ChangeCause.BOTH) else None)
    unknown = sum(entry.action in CHANGES and entry.cause is None for entry in kept.objects())
    warning = (
        f"the cause of {counted(unknown, 'change')} is unknown, since git lacks the applied revision; run `git fetch`"
    )
    left_out = {entry.id for entry in report.objects()} - {entry.id for entry in kept.objects()}
    subjects = {f"{id}: " for id in left_out}
    problems = [problem for problem in kept.problems if problem.is_error or problem.about not in subjects]
    if unknown:
        problems.append(Problem.aside(warning))
    charts = tuple(chart for chart in kept.charts if chart.subject not in left_out)
    return replace(kept, problems=tuple(problems), charts=charts, left_out=len(left_out))


def with_hidden(report: Report, rules: Iterable[tuple[str, str]]) -> Report:
    """Each rule is a kind in lower case and a JSON pointer. An empty pointer hides the whole diff."""
    pointers: dict[str, list[str]] = {}
    for kind, pointer in rules:
        pointers.setdefault(kind, []).append(pointer)

    def folded(entry: ObjectReport) -> ObjectReport:
        if not (entry.after and (own := pointers.get(entry.id.kind.lower()))):
            return entry
        before = after = None
        if "" not in own:
            before, after = (side and without_pointers(side, own) for side in (entry.before, entry.after))
        changes = tuple(field_changes(before, after)) if before and after else ()
        if (before, after) == (entry.before, entry.after) or (entry.before and changes == entry.changes):
            return entry
        note = "its diff is hidden" if after is None or (before and not changes) else "some of its diff is hidden"
        return replace(
            entry, before=before, after=after, changes=changes, message="; ".join(filter(None, (entry.message, note)))
        )

    return report.with_objects(folded)

"""Narrowing a finished report: `--cause` leaves changes out, and `--hide` folds diffs away."""

import glob
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from kubectl_fluxdiff.compare.changes import field_changes
from kubectl_fluxdiff.model.problems import Problem, counted
from kubectl_fluxdiff.model.report import CHANGES, Action, ChangeCause, DiffReport, ObjectReport
from kubectl_fluxdiff.support.documents import steps_of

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


def with_predecessors(report: Report) -> Report:
    """Show each created object that has a predecessor as a change of that. The actions stay as they are."""
    successors = {entry.predecessor.id: entry.id for entry in report.objects() if entry.predecessor}

    def beside(entry: ObjectReport) -> ObjectReport:
        if entry.action is Action.DELETED and entry.id in successors:
            return _noted(entry, f"{successors[entry.id].name} takes its place")
        if (old := entry.predecessor) is None:
            return entry
        entry = replace(entry, before=old.before, after=old.after, changes=tuple(field_changes(old.before, old.after)))
        return _noted(entry, f"it takes the place of {old.id.name}")

    return report.with_objects(beside) if successors else report


def with_hidden(report: Report, rules: Iterable[tuple[str, str]]) -> Report:
    """Each rule is a kind in lower case and a JSON pointer. An empty pointer hides the whole diff."""
    rules = list(rules)

    def folded(entry: ObjectReport) -> ObjectReport:
        if not (entry.after and (own := [p for kind, p in rules if _fits(entry.id.kind.lower(), kind)])):
            return entry
        before = after = None
        if "" not in own:
            before, after = (side and _without(side, list(map(steps_of, own))) for side in (entry.before, entry.after))
        changes = tuple(field_changes(before, after)) if before and after else ()
        if (before, after) == (entry.before, entry.after) or (entry.before and changes == entry.changes):
            return entry
        note = "its diff is hidden" if after is None or (before and not changes) else "some of its diff is hidden"
        return _noted(replace(entry, before=before, after=after, changes=changes), note)

    return report.with_objects(folded)


def _without(value: Any, pointers: list[list[str]]) -> Any:
    """A map that held only hidden fields goes too, since it is the same as none."""
    if not (pointers and isinstance(value, dict | list)):
        return value
    kept = {}
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        below = [steps[1:] for steps in pointers if _fits(str(key), steps[0])]
        if all(below) and ((rest := _without(child, below)) != {} or child == {} or isinstance(value, list)):
            kept[key] = rest
    return kept if isinstance(value, dict) else list(kept.values())


def _fits(text: str, pattern: str) -> bool:
    """Only `*` is special, since a key may hold brackets."""
    return fnmatchcase(text, "*".join(map(glob.escape, pattern.split("*"))))


def _noted(entry: ObjectReport, note: str) -> ObjectReport:
    return replace(entry, message="; ".join(filter(None, (entry.message, note))))

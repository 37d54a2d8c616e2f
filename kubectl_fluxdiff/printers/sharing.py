"""Saying once what several clusters or objects have in common."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from kubectl_fluxdiff.model.report import Action, DiffReport, KustomizationReport, ObjectReport
from kubectl_fluxdiff.printers.terminal import CYAN, Line
from kubectl_fluxdiff.printers.unified import has_diff, hunks


@dataclass(eq=False)
class Change:
    """One object's change, as it is in each of `clusters`."""

    section: KustomizationReport
    entry: ObjectReport
    clusters: list[str]
    parts: "list[Part]" = field(default_factory=list)


@dataclass(eq=False)
class Part:
    """The hunks that exactly these changes share. Their context lines are taken from the first change."""

    changes: list[Change]
    lines: list[Line]


def changes_of(report: DiffReport) -> list[Change]:
    """Everything that is neither unchanged nor forbidden, in the order of the report."""
    merged: dict[object, Change] = {}
    own_hunks: dict[Change, list[list[Line]]] = {}
    for section in report.kustomizations:
        for entry in (e for e in section.objects if e.action is not Action.UNCHANGED and not e.is_forbidden):
            summary = replace(
                entry, file=None, line=None, predecessor=None, before=None, after=None if entry.before else entry.after
            )
            change = merged.setdefault((section.id, repr(summary)), Change(section, entry, []))
            if report.spans_clusters:
                change.clusters.append(section.cluster)
            if change not in own_hunks:
                own_hunks[change] = _split(hunks(entry, report.context_lines)) if has_diff(entry) else []
    _share(own_hunks)
    return list(own_hunks)


def repeated_skips(changes: Iterable[Change]) -> dict[str, list[Change]]:
    """The objects that Flux skips for one reason, where they are too many to give each a line."""
    groups: dict[str, list[Change]] = {}
    for change in changes:
        if change.entry.action is Action.SKIPPED and not change.parts:
            groups.setdefault(change.entry.message, []).append(change)
    return {reason: own for reason, own in groups.items() if len(own) > 2}


def _share(own_hunks: dict[Change, list[list[Line]]]) -> None:
    sharers: dict[object, dict[Change, None]] = {}
    for change, found in own_hunks.items():
        for hunk in found:
            sharers.setdefault(_essence(change, hunk), {})[change] = None
    groups = {essence: tuple(changes) for essence, changes in sharers.items()}
    parts: dict[tuple[Change, ...], Part] = {}
    for change, found in own_hunks.items():
        for hunk in found:
            group = groups[_essence(change, hunk)]
            part = parts.get(group) or parts.setdefault(group, Part(list(group), []))
            if group[0] is change:
                part.lines += hunk
            if part not in change.parts:
                change.parts.append(part)


def _essence(change: Change, hunk: list[Line]) -> object:
    """What makes two hunks the same: the field and the changed lines, but not line numbers or context.

    The hunk of a new object is shared only with objects that have the same id.
    """
    entry, changed = change.entry, tuple(line.text for line in hunk[1:] if line.style)
    subject = entry.id.type if entry.before else entry.id
    return subject, entry.action, entry.cause, hunk[0].text.partition(" @@")[2], changed


def _split(lines: Iterable[Line]) -> list[list[Line]]:
    found: list[list[Line]] = []
    for line in lines:
        if line.style == CYAN and line.text.startswith("@@ -"):
            found.append([])
        found[-1].append(line)
    return found


def charts_of(report: DiffReport) -> dict[tuple[str, str, str, str], list[str]]:
    """Each release, chart, old and new version, with the clusters in which it changes so."""
    found: dict[tuple[str, str, str, str], list[str]] = {}
    for chart in report.charts:
        found.setdefault((chart.release, chart.chart, chart.old_version, chart.new_version), []).append(chart.cluster)
    return found


def clusters_of(changes: Iterable[Change]) -> list[str]:
    return sorted({cluster for change in changes for cluster in change.clusters})


def where(clusters: Iterable[str], report: DiffReport) -> str:
    """A suffix such as " in prod, staging". It is empty if the report has just one cluster."""
    names = list(dict.fromkeys(filter(None, clusters)))
    if len(names) > 3 and set(names) == set(report.clusters):
        return f" in all {len(names)} clusters"
    return f" in {', '.join(names)}" if names and report.spans_clusters else ""

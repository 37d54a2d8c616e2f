"""The default output, after `kubectl apply` and `kubectl diff`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from kubectl_fluxdiff.model.problems import counted, listed
from kubectl_fluxdiff.model.report import (
    Action,
    ChangeCause,
    DiffReport,
    KustomizationReport,
    ObjectReport,
    Risk,
    Row,
    ValidationReport,
)
from kubectl_fluxdiff.printers.sharing import Change, changes_of, charts_of, clusters_of, repeated_skips, where
from kubectl_fluxdiff.printers.summary import summary
from kubectl_fluxdiff.printers.tables import table_lines
from kubectl_fluxdiff.printers.terminal import BOLD, CYAN, GREEN, RED, YELLOW, Line, paragraph
from kubectl_fluxdiff.printers.unified import header

_STYLES = {Action.CREATED: GREEN, Action.DELETED: RED, Action.FAILED: RED, Action.REPLACED: RED, Action.SKIPPED: ""}
DRIFT = "Drift that was there already"


def text_lines(report: DiffReport, *, diffs: bool = True) -> Iterator[Line]:
    changes = changes_of(report)
    if risks := risks_of(report):
        for (risk, reason), marked in risks.items():
            subject = f"{names_of(marked)}{where(clusters_of(marked), report)}"
            yield from paragraph(f"risk {risk}: {subject}: {reason}", YELLOW if risk is Risk.RESTART else RED)
        yield Line("")
    if charts := charts_of(report):
        rows = (
            Row(release, {"helmrelease": release + where(clusters, report), "chart": chart, "from": old, "to": new})
            for (release, chart, old, new), clusters in charts.items()
        )
        yield from (*table_lines(list(rows)), Line(""))
    for title, clusters in _failed(report).items():
        yield from (Line(f"{title}{where(clusters, report)} failed: it could not be rendered", RED), Line(""))
    skips = repeated_skips(changes)
    folded = {change for own in skips.values() for change in own}
    changes = [change for change in changes if change not in folded]
    drift = [change for change in changes if change.entry.cause is ChangeCause.DRIFT]
    yield from _sections([change for change in changes if change.entry.cause is not ChangeCause.DRIFT], report, diffs)
    if drift:
        yield from (Line(f"{DRIFT}:", BOLD), *_sections(drift, report, diffs))
    for reason, own in skips.items():
        yield from (*paragraph(f"{counted(len(own), 'object')} skipped ({names_of(own)}): {reason}"), Line(""))
    for reason, names in skipped_by_reason(report).items():
        yield from (*paragraph(f"kustomization {', '.join(names)} skipped: {reason}"), Line(""))
    yield Line(summary(report), BOLD)


def _title(section: KustomizationReport) -> str:
    return f"{section.id.kind.lower()} {section.id.key}" + (f" ({section.path})" if section.path else "")


def _failed(report: DiffReport) -> dict[str, list[str]]:
    failed: dict[str, list[str]] = {}
    for section in (section for section in report.kustomizations if section.failed):
        failed.setdefault(_title(section), []).append(section.cluster)
    return failed


def _sections(changes: list[Change], report: DiffReport, diffs: bool) -> Iterator[Line]:
    sections: dict[object, list[Change]] = {}
    for change in changes:
        sections.setdefault((change.section.id, *change.clusters), []).append(change)
    shown: set[object] = set()
    for own in sections.values():
        first = own[0].section
        paths = {s.path for s in report.kustomizations if s.id == first.id and s.cluster in own[0].clusters}
        yield Line(_title(replace(first, path="") if len(paths) > 1 else first) + where(own[0].clusters, report), BOLD)
        for change in (change for change in own if not change.entry.is_folded):
            yield from paragraph(headline(change.entry, report), _STYLES.get(change.entry.action, YELLOW))
            if diffs:
                yield from _diff(change, report, shown)
        yield from (Line(line, YELLOW) for line in folded_labels(change.entry for change in own))
        yield Line("")


def _diff(change: Change, report: DiffReport, shown: set[object]) -> Iterator[Line]:
    """A hunk that several objects share is shown with the first of them."""
    if fresh := [part for part in change.parts if part not in shown]:
        yield from header(change.entry, report.sides)
    for part in change.parts:
        others = [other for other in (part.changes if part in fresh else part.changes[:2]) if other is not change]
        if part in fresh:
            yield from part.lines
            if others:
                yield Line(f"# the same in {names_of(others)}{where(clusters_of(others), report)}", CYAN)
        else:
            what = "the same diff" if len(change.parts) == 1 else "and the same hunk"
            yield Line(f"# {what} as {names_of(others[:1])} above", CYAN)
    shown.update(fresh)


def names_of(changes: Iterable[Change]) -> str:
    return listed(str(change.entry.id) for change in changes)


def risks_of(report: DiffReport) -> dict[tuple[Risk, str], list[Change]]:
    """The objects that share each risk and reason, the gravest risk first."""
    found: dict[tuple[Risk, str], list[Change]] = {}
    # The risks of a validation are among its problems.
    for section in () if isinstance(report, ValidationReport) else report.kustomizations:
        for entry in section.objects:
            for risk in entry.risks:
                found.setdefault(risk, []).append(Change(section, entry, [section.cluster]))
    return dict(sorted(found.items(), key=lambda item: list(Risk).index(item[0][0])))


def skipped_by_reason(report: DiffReport) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for section in report.kustomizations:
        if section.skip_reason and not section.untouched:
            names = groups.setdefault(section.skip_reason, [])
            if section.id.key not in names:
                names.append(section.id.key)
    return groups


def headline(entry: ObjectReport, report: DiffReport) -> str:
    places = [
        f"namespace {entry.id.namespace}" if entry.id.namespace else "",
        entry.helm_release and f"HelmRelease {entry.helm_release}",
    ]
    place, said = ", ".join(filter(None, places)), message_of(entry)
    line = f"{entry.id.kubectl_name} {report.word_for(entry.action)}"
    if place:
        line += f" ({place})"
    return f"{line}: {said}" if said else line


def message_of(entry: ObjectReport) -> str:
    return "; ".join(filter(None, (entry.message, entry.drifted_by)))


def folded_labels(entries: Iterable[ObjectReport]) -> list[str]:
    counts = Counter((entry.helm_release, entry.chart_labels) for entry in entries if entry.chart_labels)
    return [
        f"HelmRelease {release} relabels {counted(n, 'object')}: {labels}" for (release, labels), n in counts.items()
    ]

"""Two clusters side by side: the versions that differ, what is only in one, and then the diffs."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from kubectl_fluxdiff.model.objects import HELM_RELEASE, OWNER_KINDS, ObjectId
from kubectl_fluxdiff.model.problems import counted, listed
from kubectl_fluxdiff.model.report import Action, ComparisonReport, FieldChange, ObjectReport, Row
from kubectl_fluxdiff.printers.markdown import (
    Comment,
    Section,
    cell,
    code,
    fitted,
    folded_diffs,
    warnings_section,
)
from kubectl_fluxdiff.printers.problems import describe, problems_of
from kubectl_fluxdiff.printers.sharing import changes_of
from kubectl_fluxdiff.printers.tables import table_lines
from kubectl_fluxdiff.printers.terminal import BOLD, CYAN, GREEN, RED, YELLOW, Line, paragraph
from kubectl_fluxdiff.printers.text import folded_labels, headline
from kubectl_fluxdiff.printers.unified import has_diff, hunks
from kubectl_fluxdiff.support.documents import dotted

_DIGEST = re.compile(r"(sha256:[0-9a-f]{12})[0-9a-f]+")
_NAMED = 3
_ONLY = {Action.DELETED: RED, Action.CREATED: GREEN}


def comparison_lines(report: ComparisonReport, *, diffs: bool = True) -> Iterator[Line]:
    if rows := _version_rows(report):
        columns = ("object", "chart or image", *(f"in {folder.lower()}" for folder in report.sides))
        yield from (*table_lines([Row("", dict(zip(columns, row, strict=True))) for row in rows]), Line(""))
    for action, style in _ONLY.items():
        if names := _only_in(report, action):
            yield from (Line(f"{_title(report, action)}:", BOLD), *(Line(f"  {n}", style) for n in names), Line(""))
    if unknown := _not_compared(report):
        yield Line("Not compared:", BOLD)
        yield from (line for names, reason in unknown for line in paragraph(f"  {names}: {reason}", indent=4))
        yield Line("")
    yield from _differences(report, diffs)
    yield Line(comparison_summary(report), BOLD)


def _differences(report: ComparisonReport, diffs: bool) -> Iterator[Line]:
    """Two clusters differ in hundreds of fields, so each is said once, under its path and with no lines around it."""
    found = [(s.cluster, e) for s in report.kustomizations for e in s.objects if e.action is Action.CONFIGURED]
    if not found:
        return
    sharers: dict[object, list[ObjectReport]] = {}
    for _, entry in found:
        for change in entry.changes:
            sharers.setdefault((entry.id.type, repr(change)), []).append(entry)
    yield Line(f"Differences (- {report.sides[0]}, + {report.sides[1]}):", BOLD)
    for remote, entry in found:
        groups: dict[str, list[FieldChange]] = {}
        for change in entry.changes if diffs and has_diff(entry) else ():
            first, *others = sharers[entry.id.type, repr(change)]
            if first is entry:
                also = f" (also in {listed((other.id.key for other in others), _NAMED)})" if others else ""
                groups.setdefault(f"@@ {dotted(change.path[:-1])}".rstrip() + also, []).append(change)
        if groups or entry.message or not (diffs or entry.is_folded):
            yield from paragraph(headline(entry, report) + (remote and f" [{remote}]"), YELLOW)
        for title, changes in groups.items():
            yield from (Line(title, CYAN), *(line for change in changes for line in _field_lines(entry, change)))
    yield from (Line(line, YELLOW) for line in folded_labels(entry for _, entry in found))
    yield Line("")


def _field_lines(entry: ObjectReport, change: FieldChange) -> Iterator[Line]:
    """Of a field that holds a file, only the lines that differ follow its name."""
    key = change.path[-1] if isinstance(change.path[-1], str) else f"[{change.path[-1]}]"
    before, after = ({} if change.op == op else {key: v} for op, v in (("add", change.old), ("remove", change.new)))
    if all(isinstance(side, str) and "\n" in side for side in (change.old, change.new)):
        yield Line(f"   {key}: |")
    for line in hunks(replace(entry, before=before, after=after), context=0):
        if line.style != CYAN:
            yield Line(f"{line.text[0]}  {line.text[1:]}", line.style)


def comparison_markdown(report: ComparisonReport, comment: Comment) -> str:
    first, second = report.sides
    problems = problems_of(report)
    changes = [change for change in changes_of(report) if change.entry.action is Action.CONFIGURED]
    labels = [f"{code(line)}\n\n" for line in folded_labels(change.entry for change in changes)]
    diffs = folded_diffs([change for change in changes if not change.entry.is_folded], report, comment)
    table = f"### Versions\n\n| Object | Chart or image | {cell(first)} | {cell(second)} |\n|---|---|---|---|\n"
    sections = [
        Section("### Errors\n\n", [f"- {code(describe(p))}\n" for p in problems if p.is_error], "error"),
        Section(table, [f"| {' | '.join(t and cell(t) for t in row)} |\n" for row in _version_rows(report)], "version"),
        *(
            Section(f"### Only in {code(folder)}\n\n", [f"- {code(n)}\n" for n in _only_in(report, action)], "object")
            for action, folder in zip(_ONLY, report.sides, strict=True)
        ),
        Section("### Not compared\n\n", [f"- {code(n)}: {code(why)}\n" for n, why in _not_compared(report)], "item"),
        warnings_section([f"- {code(describe(p))}\n" for p in problems if not p.is_error], comment),
        Section("### Differences\n\n", [*labels, *diffs], "diff", comment.limit),
    ]
    return fitted(
        f"## {code(first)} beside {code(second)}\n\n**{comparison_summary(report, code)}.**\n", sections, comment
    )


def comparison_summary(report: ComparisonReport, quote: Callable[[str], str] = str) -> str:
    counts, (first, second) = report.summary(), map(quote, report.sides)
    words = {
        Action.CONFIGURED: "different",
        Action.DELETED: f"only in {first}",
        Action.CREATED: f"only in {second}",
        Action.SKIPPED: "not compared",
        Action.UNCHANGED: "the same",
    }
    parts = [", ".join(f"{counts[action]} {word}" for action, word in words.items() if action in counts)]
    owners = Counter(id.kind for id in {owner.id for owner in report.unrendered})
    parts += (f"{counted(count, kind)} not rendered in full" for kind, count in sorted(owners.items()))
    if report.releases_by_spec:
        parts.append(f"{counted(report.releases_by_spec, 'HelmRelease')} compared by spec alone (--helm)")
    return "; ".join(filter(None, parts)) or "nothing was compared"


def _title(report: ComparisonReport, action: Action) -> str:
    word = report.word_for(action)
    return word[0].upper() + word[1:]


def _version_rows(report: ComparisonReport) -> list[tuple[str, ...]]:
    """The objects that differ in the same way share a row."""
    users: dict[tuple[str, ...], list[str]] = {}
    for found in report.versions:
        versions = (_DIGEST.sub(r"\1", version) for version in (found.first, found.second))
        name = f"chart {found.name}" if found.type == "chart" else found.name.rpartition("/")[2]
        users.setdefault((name, *versions), []).append(str(found.id))
    return [(listed(ids, 1), *row) for row, ids in users.items()]


def _only_in(report: ComparisonReport, action: Action) -> list[str]:
    """An owner that the other cluster lacks stands for its objects, and many objects of one kind share a line."""
    owners: dict[tuple[ObjectId, str], tuple[ObjectId, str]] = {}
    for section in report.kustomizations:
        for entry in (entry for entry in section.objects if entry.action is action):
            namespace, _, release = (entry.helm_release or "").partition("/")
            owner = HELM_RELEASE.id(namespace, release) if release else section.id
            owners[entry.id, section.cluster] = (owner, "")
    tops: Counter[tuple[ObjectId, str]] = Counter()
    for key in owners:
        chain = [key]
        while (parent := owners[chain[-1]]) in owners and parent not in chain:
            chain.append(parent)
        tops[chain[-1]] += 1
    lines: dict[object, list[str]] = {}
    for (id, remote), count in sorted(tops.items(), key=lambda item: str(item[0][0])):
        name = f"{id}{remote and f' ({remote})'}" + (f", with {counted(count - 1, 'object')}" if count > 1 else "")
        lines.setdefault(name if id.type in OWNER_KINDS else id.type, []).append(name)
    return [line for names in lines.values() for line in (names if len(names) <= _NAMED else [listed(names, 2)])]


def _not_compared(report: ComparisonReport) -> list[tuple[str, str]]:
    """The owners, and then the objects, that share each reason."""
    folders: dict[tuple[ObjectId, str], dict[str, None]] = {}
    for owner in report.unrendered:
        folders.setdefault((owner.id, owner.reason), {})[owner.cluster] = None
    groups: dict[tuple[str, str], list[str]] = {}
    for (id, reason), own in folders.items():
        groups.setdefault((f" in {' and '.join(own)}", reason), []).append(str(id))
    for entry in (entry for entry in report.objects() if entry.action is Action.SKIPPED):
        groups.setdefault(("", entry.message), []).append(str(entry.id))
    return [
        (f"{place and 'the objects of '}{listed(names, _NAMED)}{place}", reason)
        for (place, reason), names in groups.items()
    ]

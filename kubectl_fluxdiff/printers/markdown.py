"""A pull request's comment."""

import html
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from kubectl_fluxdiff.model.problems import counted
from kubectl_fluxdiff.model.report import CHANGES, Action, ChangeCause, DiffReport, ObjectReport
from kubectl_fluxdiff.model.workloads import images_in
from kubectl_fluxdiff.printers.problems import describe, problems_of
from kubectl_fluxdiff.printers.sharing import Change, Part, changes_of, charts_of, clusters_of, repeated_skips, where
from kubectl_fluxdiff.printers.summary import all_clear, basis, limits_of, tally
from kubectl_fluxdiff.printers.terminal import printable
from kubectl_fluxdiff.printers.text import DRIFT, folded_labels, message_of, names_of, risks_of, skipped_by_reason
from kubectl_fluxdiff.support.records import record

MARKER = "<!-- kubectl-fluxdiff -->"

_PLAIN_MARKER = "[//]: # (kubectl-fluxdiff)\n"
LIMIT = 65_536
_ROOM_FOR_THE_CUT_NOTICE = 700
_SHARE_OF_ONE_LIST = 8_000
_ONE_DIFF = 12_000
_NAMES_IN_A_LINE = 5
_SHARERS = 100
_UNFOLDED_WARNINGS = 10
_DESTRUCTIVE = (Action.DELETED, Action.REPLACED)
_ORDER = (Action.REPLACED, Action.MOVED, Action.CONFIGURED, Action.CREATED)
_ONE_TEXT = 600


@record
class Section:
    head: str
    items: list[str]
    noun: str
    share: int = _SHARE_OF_ONE_LIST
    tail: str = ""


@record
class Comment:
    """What a forge's comments can hold."""

    limit: int = LIMIT
    """In bytes."""
    is_plain: bool = False
    """It shows HTML as text, so nothing can be folded."""
    report_url: str = ""
    """Where the whole report is."""

    @property
    def marker(self) -> str:
        return _PLAIN_MARKER if self.is_plain else MARKER


def markdown(report: DiffReport, comment: Comment) -> str:
    return fitted(f"{comment.marker}\n## Flux diff\n\n{_verdict(report)}\n", _sections(report, comment), comment)


def fitted(text: str, sections: Iterable[Section], comment: Comment) -> str:
    """Add to `text` as much of each section as a comment has room for."""
    cuts = []
    if comment.report_url:
        text += f"\n[The whole report]({quote(comment.report_url, safe=':/?#&=%@+,;~')})\n"
    for section in sections:
        room = (
            min(section.share, comment.limit - _ROOM_FOR_THE_CUT_NOTICE - _size(text))
            - _size(section.head + section.tail)
            - 1
        )
        shown = []
        for item in section.items:
            if _size(item) <= room:
                shown.append(item)
                room -= _size(item)
        if shown:
            text += f"\n{section.head}{''.join(shown)}{section.tail}"
        if len(shown) < len(section.items):
            cuts.append(counted(len(section.items) - len(shown), section.noun))
    if cuts:
        whole = "The whole report" if comment.report_url else "The default output, or `-o html`,"
        text += f"\n> Cut to fit a comment: {', '.join(cuts)} not shown. {whole} has everything.\n"
    return text


def _counts(report: DiffReport) -> dict[Action, int]:
    """The count of each action except `unchanged`, with the destructive ones first."""
    counts = report.summary()
    return {a: counts[a] for a in (*_DESTRUCTIVE, *Action) if a in counts and a is not Action.UNCHANGED}


def _verdict(report: DiffReport) -> str:
    counts = _counts(report)
    changes = ", ".join(f"{count} {action}" for action, count in counts.items())
    if changes and len(report.clusters) > 1:
        changes += f" in {len(report.clusters)} clusters"
    if report.has_errors:
        lead = "This diff is incomplete: see the errors."
    elif report.is_all_skipped:
        lead = "Nothing was compared."
    elif CHANGES & counts.keys():
        lead = ""
    else:
        lead = "Some changes were not judged." if report.is_partly_judged else "No changes."
    if not lead:
        verdict = f"**{changes}.**"
    elif changes:
        verdict = f"**{lead}** {changes}."
    else:
        verdict = f"**{lead}**"
    said = [tally(report), all_clear(report), *limits_of(report, code), basis(report, code)]
    return " ".join([verdict, *(f"{words[0].upper()}{words[1:]}." for words in said if words)])


def _sections(report: DiffReport, comment: Comment) -> Iterator[Section]:
    changes, problems = changes_of(report), problems_of(report)
    skips = repeated_skips(changes)
    folded = {change for own in skips.values() for change in own}

    def place(changes: list[Change]) -> str:
        words = where(clusters_of(changes), report)
        return words and f" in {code(words.removeprefix(' in '))}"

    def bullets(*actions: Action) -> list[str]:
        own = (c for action in actions for c in changes if c.entry.action is action and c not in folded)
        return [_bullet(change.entry, place([change])) for change in own]

    risks = [
        f"- **{risk}** {code(names_of(own))}{place(own)}: {code(why)}\n"
        for (risk, why), own in risks_of(report).items()
    ]
    yield Section("### Risks\n\n", risks, "risk")
    yield _table(report)
    yield Section("### Errors\n\n", [f"- {code(describe(p))}\n" for p in problems if p.is_error], "error")
    yield Section(
        "### Deleted and replaced\n\n", bullets(*_DESTRUCTIVE), "deleted or replaced object", 3 * _SHARE_OF_ONE_LIST
    )
    yield warnings_section([f"- {code(describe(p))}\n" for p in problems if not p.is_error], comment)
    yield Section(
        "### Charts\n\n| HelmRelease | Chart | From | To |\n|---|---|---|---|\n", _chart_rows(report), "chart"
    )
    images: dict[str, list[Change]] = {}
    for change in changes:
        for row in _image_rows(change.entry):
            images.setdefault(row, []).append(change)
    rows = [f"| {cell(names_of(own) + where(clusters_of(own), report))} | {row} |\n" for row, own in images.items()]
    yield Section("### Images\n\n| Object | From | To |\n|---|---|---|\n", rows, "image")
    skipped = [_skipped(names, reason) for reason, names in skipped_by_reason(report).items()]
    skipped += (
        f"- **skipped** {counted(len(own), 'object')}, {code(names_of(own))}: {code(why)}\n"
        for why, own in skips.items()
    )
    yield Section("### Skipped\n\n", skipped + bullets(Action.SKIPPED), "skipped item", _SHARE_OF_ONE_LIST // 2)
    shown = [c for action in _ORDER for c in changes if c.entry.action is action and not c.entry.is_folded]
    labels = [f"{code(line)}\n\n" for line in folded_labels(change.entry for change in changes)]
    own = [change for change in shown if change.entry.cause is not ChangeCause.DRIFT]
    yield Section("### Changes\n\n", labels + list(folded_diffs(own, report, comment)), "diff", comment.limit)
    drift = [change for change in shown if change.entry.cause is ChangeCause.DRIFT]
    yield Section(f"### {DRIFT}\n\n", list(folded_diffs(drift, report, comment)), "drifted object", comment.limit)


def warnings_section(items: list[str], comment: Comment) -> Section:
    if len(items) <= _UNFOLDED_WARNINGS or comment.is_plain:
        return Section("### Warnings\n\n", items, "warning")
    head = f"### Warnings\n\n<details><summary>{counted(len(items), 'warning')}</summary>\n\n"
    return Section(head, items, "warning", tail="\n</details>\n")


def _table(report: DiffReport) -> Section:
    actions = list(_counts(report))
    clusters: dict[tuple[str, str], list[str]] = {}
    for section in report.kustomizations:
        counts = [sum(entry.action is action for entry in section.objects) for action in actions]
        if any(counts):
            name = section.id.key if section.id.kind == "Kustomization" else f"{section.id.kind} {section.id.key}"
            clusters.setdefault((name, " | ".join(str(count or "") for count in counts)), []).append(section.cluster)
    rows = []
    for (name, numbers), own in clusters.items():
        place = f"{cell(where(own, report).removeprefix(' in '))} | " if report.spans_clusters else ""
        rows.append(f"| {cell(name)} | {place}{numbers} |\n")
    text_columns = ["Kustomization", "In each of"] if report.spans_clusters else ["Kustomization"]
    titles = [*text_columns, *(action.capitalize() for action in actions)]
    rule = "---|" * len(text_columns) + "--:|" * len(actions)
    return Section(f"| {' | '.join(titles)} |\n|{rule}\n", rows, "table row")


def _bullet(entry: ObjectReport, place: str) -> str:
    release = f" of HelmRelease {code(entry.helm_release)}" if entry.helm_release else ""
    said = f": {code(entry.message)}" if entry.message else ""
    return f"- **{entry.action}** {code(str(entry.id))}{release}{place}{said}\n"


def _skipped(names: list[str], reason: str) -> str:
    more = f" and {len(names) - _NAMES_IN_A_LINE} more" if len(names) > _NAMES_IN_A_LINE else ""
    listed = ", ".join(map(code, names[:_NAMES_IN_A_LINE]))
    return f"- **skipped** {counted(len(names), 'Kustomization')}, {listed}{more}: {code(reason)}\n"


def folded_diffs(changes: list[Change], report: DiffReport, comment: Comment) -> Iterator[str]:
    """A diff that several objects share comes once, under the first of them."""
    shown: set[Part] = set()
    for change in changes:
        if not change.parts:
            title = _title(change, report, comment)
            yield f"{title}\n\n" if comment.is_plain else f"<p>{title}</p>\n\n"
        for part in (part for part in change.parts if part not in shown):
            shown.add(part)
            yield _folded_diff(part, report, comment)


def _title(change: Change, report: DiffReport, comment: Comment) -> str:
    """Markdown is not read within the HTML that folds a diff."""

    def quoted(text: str) -> str:
        return code(text) if comment.is_plain else f"<code>{escaped(text)}</code>"

    entry, place = change.entry, where(change.clusters, report).removeprefix(" in ")
    word = escaped(report.word_for(entry.action))
    title = f"{f'**{word}**' if comment.is_plain else f'<b>{word}</b>'} {quoted(str(entry.id))}"
    title += f" of HelmRelease {quoted(entry.helm_release)}" if entry.helm_release else ""
    title += f" in {quoted(place)}" if place else ""
    return title + (f": {quoted(message_of(entry))}" if message_of(entry) else "")


def _folded_diff(part: Part, report: DiffReport, comment: Comment) -> str:
    diff = "".join(f"{printable(line.text)}\n" for line in part.lines)
    if len(diff) > _ONE_DIFF:
        end = diff.rfind("\n", 0, _ONE_DIFF) + 1
        rest = counted(diff.count("\n", end), "more line")
        diff = f"{diff[:end]}# cut: {rest}\n"
    fence = backticks(diff, 3)
    first, *others = part.changes
    title = _title(first, report, comment)
    if others:
        title += f", and the same in {counted(len(others), 'more object')}"
    names = [_title(other, report, comment) for other in others[:_SHARERS]]
    if len(others) > _SHARERS:
        names.append(f"and {len(others) - _SHARERS} more")
    if comment.is_plain:
        return f"{title}\n\n{fence}diff\n{diff}{fence}\n\n" + "".join(f"- {name}\n" for name in names) + "\n"
    sharers = "".join(f"<li>{name}</li>\n" for name in names)
    sharers = sharers and f"<ul>\n{sharers}</ul>\n\n"
    return f"<details><summary>{title}</summary>\n\n{fence}diff\n{diff}{fence}\n\n{sharers}</details>\n\n"


def _chart_rows(report: DiffReport) -> list[str]:
    rows = ((release + where(clusters, report), *rest) for (release, *rest), clusters in charts_of(report).items())
    return [f"| {' | '.join(text and cell(text) for text in row)} |\n" for row in rows]


def _image_rows(entry: ObjectReport) -> Iterator[str]:
    old, new = dict(images_in(entry.before)), dict(images_in(entry.after))
    for container, image in new.items():
        if old.get(container) != image:
            yield f"{cell(old[container]) if container in old else ''} | {cell(image)}"


def _size(text: str) -> int:
    """Count bytes, to be safe however a forge counts characters."""
    return len(text.encode())


def _shortened(text: str) -> str:
    text = printable(" ".join(text.split()))
    return text if len(text) <= _ONE_TEXT else f"{text[:_ONE_TEXT]}…"


def code(text: str) -> str:
    text = _shortened(text)
    ticks = backticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"`{text}`"


def cell(text: str) -> str:
    # A table is split at its bars before code is recognised, and parsers disagree about escaping them.
    return code(text.replace("|", "¦"))


def escaped(text: str) -> str:
    return html.escape(_shortened(text))


def backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])

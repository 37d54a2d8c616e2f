"""A pull request's comment. Whatever comes from a manifest stands in code, where Markdown and HTML mean nothing."""

import html
import re
from collections.abc import Iterator
from dataclasses import astuple, dataclass

from kubectl_fluxdiff.documents import item_name, mapping_at, text_at
from kubectl_fluxdiff.model.objects import HELM_RELEASE
from kubectl_fluxdiff.model.problems import counted
from kubectl_fluxdiff.printers.problems import describe, problems_of
from kubectl_fluxdiff.printers.terminal import printable
from kubectl_fluxdiff.printers.text import folded_labels, limits_of, skipped_by_reason
from kubectl_fluxdiff.printers.unified import has_diff, hunks
from kubectl_fluxdiff.report import CHANGES, Action, ChartChange, DiffReport, ObjectReport

MARKER = "<!-- kubectl-fluxdiff -->"
LIMIT = 65_536
_ROOM_FOR_THE_CUT_NOTICE = 700
_SHARE_OF_ONE_LIST = 8_000
_ONE_DIFF = 12_000
_ONE_TEXT = 600
_NAMES_IN_A_LINE = 5
_DESTRUCTIVE = (Action.DELETED, Action.REPLACED)
_ORDER = (Action.REPLACED, Action.MOVED, Action.CONFIGURED, Action.CREATED)


@dataclass(frozen=True)
class _Section:
    head: str
    items: list[str]
    noun: str
    share: int = _SHARE_OF_ONE_LIST


def markdown(report: DiffReport) -> str:
    text = f"{MARKER}\n## Flux diff\n\n{_verdict(report)}\n"
    cuts = []
    for section in _sections(report):
        room = min(section.share, LIMIT - _ROOM_FOR_THE_CUT_NOTICE - _size(text)) - _size(section.head) - 1
        shown = []
        for item in section.items:
            if _size(item) <= room:
                shown.append(item)
                room -= _size(item)
        text += f"\n{section.head}{''.join(shown)}" if shown else ""
        if len(shown) < len(section.items):
            cuts.append(counted(len(section.items) - len(shown), section.noun))
    if cuts:
        text += f"\n> Cut to fit a comment: {', '.join(cuts)} not shown. The default output has everything.\n"
    return text


def _counts(report: DiffReport) -> dict[Action, int]:
    """The destructive first."""
    counts = report.summary()
    return {a: counts[a] for a in (*_DESTRUCTIVE, *Action) if a in counts and a is not Action.UNCHANGED}


def _verdict(report: DiffReport) -> str:
    counts = _counts(report)
    changes = ", ".join(f"{count} {action}" for action, count in counts.items())
    if report.has_errors:
        verdict = "**This diff is incomplete: see the errors.**" + f" {changes}." * bool(changes)
    else:
        verdict = f"**{changes}.**" if CHANGES & counts.keys() else "**No changes.**" + f" {changes}." * bool(changes)
    return " ".join([verdict, *(f"{limit}." for limit in limits_of(report))])


def _sections(report: DiffReport) -> Iterator[_Section]:
    entries = [entry for entry in report.objects() if entry.action is not Action.UNCHANGED]
    problems = problems_of(report)
    yield _table(report)
    yield _Section("### Errors\n\n", [f"- {_code(describe(p))}\n" for p in problems if p.is_error], "error")
    destructive = [_bullet(entry) for action in _DESTRUCTIVE for entry in entries if entry.action is action]
    yield _Section("### Deleted and replaced\n\n", destructive, "deleted or replaced object", 3 * _SHARE_OF_ONE_LIST)
    yield _Section("### Warnings\n\n", [f"- {_code(describe(p))}\n" for p in problems if not p.is_error], "warning")
    yield _Section(
        "### Charts\n\n| HelmRelease | Chart | From | To |\n|---|---|---|---|\n", _chart_rows(report), "chart"
    )
    images = list(dict.fromkeys(row for entry in entries for row in _image_rows(entry)))
    yield _Section("### Images\n\n| Object | From | To |\n|---|---|---|\n", images, "image")
    skipped = [_skipped(names, reason) for reason, names in skipped_by_reason(report).items()]
    skipped += [_bullet(entry) for entry in entries if entry.action is Action.SKIPPED]
    yield _Section("### Skipped\n\n", skipped, "skipped item", _SHARE_OF_ONE_LIST // 2)
    changed = [entry for action in _ORDER for entry in entries if entry.action is action and not entry.is_folded]
    items = [f"{_code(line)}\n\n" for line in folded_labels(entries)] + list(map(_folded_diff, changed))
    yield _Section("### Changes\n\n", items, "diff", LIMIT)


def _table(report: DiffReport) -> _Section:
    actions = list(_counts(report))
    rows = []
    for kustomization in report.kustomizations:
        counts = [sum(entry.action is action for entry in kustomization.objects) for action in actions]
        if any(counts):
            rows.append(f"| {_cell(kustomization.id.key)} | {' | '.join(str(count or '') for count in counts)} |\n")
    head = (
        f"| Kustomization | {' | '.join(action.capitalize() for action in actions)} |\n|---|{'--:|' * len(actions)}\n"
    )
    return _Section(head, rows, "table row")


def _bullet(entry: ObjectReport) -> str:
    release = f" of HelmRelease {_code(entry.helm_release)}" if entry.helm_release else ""
    return f"- **{entry.action}** {_code(str(entry.id))}{release}" + (
        f": {_code(entry.message)}\n" if entry.message else "\n"
    )


def _skipped(names: list[str], reason: str) -> str:
    more = f" and {len(names) - _NAMES_IN_A_LINE} more" * (len(names) > _NAMES_IN_A_LINE)
    listed = ", ".join(map(_code, names[:_NAMES_IN_A_LINE]))
    return f"- **skipped** {counted(len(names), 'Kustomization')}, {listed}{more}: {_code(reason)}\n"


def _folded_diff(entry: ObjectReport) -> str:
    title = f"<b>{entry.action}</b> <code>{_html(str(entry.id))}</code>"
    title += f" of HelmRelease <code>{_html(entry.helm_release)}</code>" if entry.helm_release else ""
    title += f": <code>{_html(entry.message)}</code>" if entry.message else ""
    if not has_diff(entry):
        return f"<p>{title}</p>\n\n"
    diff = "".join(f"{printable(line.text)}\n" for line in hunks(entry))
    if len(diff) > _ONE_DIFF:
        end = diff.rfind("\n", 0, _ONE_DIFF) + 1
        rest = counted(diff.count("\n", end), "more line")
        diff = f"{diff[:end]}# cut: {rest}\n"
    fence = _backticks(diff, 3)
    return f"<details><summary>{title}</summary>\n\n{fence}diff\n{diff}{fence}\n\n</details>\n\n"


def _chart_rows(report: DiffReport) -> list[str]:
    """A release that was not rendered gets the versions that its spec asks for."""
    charts = {chart.release: chart for chart in report.charts}
    for entry in report.objects():
        old, new = (mapping_at(side, "spec", "chart", "spec") for side in (entry.before, entry.after))
        if entry.id.type == HELM_RELEASE and new and old.get("version") != new.get("version"):
            versions = (str(spec.get("version", "*")) if spec else "" for spec in (old, new))
            charts.setdefault(entry.id.key, ChartChange(entry.id.key, text_at(new, "chart"), *versions))
    return [f"| {' | '.join(cell and _cell(cell) for cell in astuple(chart))} |\n" for chart in charts.values()]


def _image_rows(entry: ObjectReport) -> Iterator[str]:
    old, new = dict(_images(entry.before)), dict(_images(entry.after))
    for container, image in new.items():
        if old.get(container) != image:
            yield f"| {_cell(str(entry.id))} | {_cell(old[container]) if container in old else ''} | {_cell(image)} |\n"


def _images(value: object, place: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Each image with its place, in which a list item goes by its name where it has one."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _images(item, (*place, item_name(item) or index))
    elif isinstance(value, dict):
        for key, child in value.items():
            names_an_image = key == "image" or (isinstance(child, dict) and {"repository", "tag"} <= child.keys())
            if names_an_image and (image := _image_name(child)):
                yield (*place, key), image
            else:
                yield from _images(child, (*place, key))


def _image_name(image: object) -> str:
    """A container's image is text; that in a chart's values is usually in parts."""
    if not isinstance(image, dict):
        return image if isinstance(image, str) else ""
    parts = {key: str(part) for key, part in image.items() if part and isinstance(part, str | int | float)}
    name = "/".join(parts[key] for key in ("registry", "repository") if key in parts)
    return "@".join(filter(None, (":".join(filter(None, (name, parts.get("tag")))), parts.get("digest"))))


def _shortened(text: str) -> str:
    text = printable(" ".join(text.split()))
    return text if len(text) <= _ONE_TEXT else f"{text[:_ONE_TEXT]}…"


def _code(text: str) -> str:
    text = _shortened(text)
    ticks = _backticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text else f"`{text}`"


def _cell(text: str) -> str:
    # A table is split at its bars before code is recognised, and parsers disagree about escaping them.
    return _code(text.replace("|", "¦"))


def _html(text: str) -> str:
    return html.escape(_shortened(text))


def _backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _size(text: str) -> int:
    """In bytes, which are never fewer than the characters that a forge counts."""
    return len(text.encode())

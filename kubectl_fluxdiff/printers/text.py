"""The default output, after `kubectl apply` and `kubectl diff`."""

from collections import Counter
from collections.abc import Iterable, Iterator

from kubectl_fluxdiff.model.problems import counted
from kubectl_fluxdiff.printers.terminal import BOLD, GREEN, RED, YELLOW, Line, paragraph
from kubectl_fluxdiff.printers.unified import unified_diff
from kubectl_fluxdiff.report import Action, DiffReport, ObjectReport

_STYLES = {Action.CREATED: GREEN, Action.DELETED: RED, Action.FAILED: RED, Action.REPLACED: RED, Action.SKIPPED: ""}


def text_lines(report: DiffReport, *, diffs: bool = True) -> Iterator[Line]:
    for kustomization in report.kustomizations:
        title = f"kustomization {kustomization.id.key} ({kustomization.path})"
        entries = [entry for entry in kustomization.objects if entry.action is not Action.UNCHANGED]
        if kustomization.failed:
            yield from (Line(f"{title} failed: it could not be rendered", RED), Line(""))
        elif entries:
            yield Line(title, BOLD)
            for entry in entries:
                if not entry.is_folded:
                    yield from paragraph(headline(entry), _STYLES.get(entry.action, YELLOW))
                    yield from unified_diff(entry, report.baseline) if diffs else ()
            yield from (Line(line, YELLOW) for line in folded_labels(entries))
            yield Line("")
    for reason, names in skipped_by_reason(report).items():
        yield from (*paragraph(f"kustomization {', '.join(names)} skipped: {reason}"), Line(""))
    yield Line(summary(report), BOLD)


def skipped_by_reason(report: DiffReport) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for kustomization in report.kustomizations:
        if kustomization.skip_reason:
            groups.setdefault(kustomization.skip_reason, []).append(kustomization.id.key)
    return groups


def headline(entry: ObjectReport) -> str:
    places = [
        f"namespace {entry.id.namespace}" if entry.id.namespace else "",
        entry.helm_release and f"HelmRelease {entry.helm_release}",
    ]
    place = ", ".join(filter(None, places))
    return (
        f"{entry.id.kubectl_name} {entry.action}"
        + f" ({place})" * bool(place)
        + f": {entry.message}" * bool(entry.message)
    )


def folded_labels(entries: Iterable[ObjectReport]) -> list[str]:
    counts = Counter((entry.helm_release, entry.chart_labels) for entry in entries if entry.chart_labels)
    return [
        f"HelmRelease {release} relabels {counted(n, 'object')}: {labels}" for (release, labels), n in counts.items()
    ]


def summary(report: DiffReport) -> str:
    counts = ", ".join(f"{count} {action}" for action, count in report.summary().items())
    none_selected = bool(report.kustomizations) and all(entry.skip_reason for entry in report.kustomizations)
    blind = report.has_errors or (none_selected and report.baseline == "live")
    return "; ".join([counts or ("nothing was compared" if blind else "no changes"), *limits_of(report)])


def limits_of(report: DiffReport) -> list[str]:
    """What the counts leave out."""
    failed = sum(kustomization.failed for kustomization in report.kustomizations)
    skipped = sum(bool(kustomization.skip_reason) for kustomization in report.kustomizations)
    return [
        *(
            f"{counted(count, 'Kustomization')} {verb}"
            for count, verb in ((failed, "failed"), (skipped, "skipped"))
            if count
        ),
        *(caveat.sentence(count) for caveat, count in report.caveats().items()),
    ]

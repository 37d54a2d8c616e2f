"""The formats that scripts read: the lines of `flux diff`, and kubectl's `-o name`."""

from collections.abc import Iterator

from kubectl_fluxdiff.model.report import CHANGES, Action, ComparisonReport, DiffReport, ObjectReport
from kubectl_fluxdiff.printers.sharing import where
from kubectl_fluxdiff.printers.terminal import Line
from kubectl_fluxdiff.printers.unified import has_diff, hunks

_WORDS = {
    Action.CREATED: "created",
    Action.REPLACED: "created",
    Action.CONFIGURED: "drifted",
    Action.MOVED: "drifted",
    Action.DELETED: "deleted",
    Action.SKIPPED: "skipped",
}


def flux_lines(report: DiffReport) -> Iterator[Line]:
    for position, kustomization in enumerate(report.kustomizations):
        # The user knows which Kustomization they named, so that one gets no heading.
        needs_heading = position > 0 or not report.named or report.spans_clusters
        if needs_heading and any(entry.action in CHANGES for entry in kustomization.objects):
            yield Line(f"📁 {kustomization.id} changed{where([kustomization.cluster], report)}")
        for entry in kustomization.objects:
            if entry.action in _WORDS:
                yield from _object_lines(entry, _WORDS[entry.action], report)


def comparison_flux_lines(report: ComparisonReport) -> Iterator[Line]:
    for owner in report.unrendered:
        yield Line(f"📁 {owner.id} not rendered in full in {owner.cluster}")
    for entry in (entry for entry in report.objects() if entry.action in _WORDS):
        yield from _object_lines(entry, report.word_for(entry.action), report)


def _object_lines(entry: ObjectReport, word: str, report: DiffReport) -> Iterator[Line]:
    yield Line(f"► {entry.id} {word}")
    if entry.message:
        yield Line(f"  {entry.message}")
    if entry.before and has_diff(entry):
        yield from hunks(entry, report.context_lines)


def name_lines(report: DiffReport) -> Iterator[Line]:
    return (Line(id.kubectl_name) for id in report.named_objects)

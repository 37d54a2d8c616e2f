"""The lines that scripts written for `flux diff` read."""

from collections.abc import Iterator

from kubectl_fluxdiff.printers.sharing import where
from kubectl_fluxdiff.printers.terminal import Line
from kubectl_fluxdiff.printers.unified import has_diff, hunks
from kubectl_fluxdiff.report import CHANGES, Action, DiffReport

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
                yield Line(f"► {entry.id} {_WORDS[entry.action]}")
                if entry.message:
                    yield Line(f"  {entry.message}")
                if entry.before and has_diff(entry):
                    yield from hunks(entry)

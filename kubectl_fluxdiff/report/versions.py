"""A diff's table of charts, and the risk `major`. Both are read from sanitized manifests, so they reveal nothing."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.model.objects import HELM_RELEASE, ObjectId
from kubectl_fluxdiff.model.report import CHANGES, Action, ChartChange, KustomizationReport, ObjectReport, Risk
from kubectl_fluxdiff.model.versions import CHART_HOLDERS, Versioned, changed_images, chart_holder, chart_of, major_move
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.twins import shown_id, twin_pair
from kubectl_fluxdiff.support.documents import Json


def with_versions(
    sections: Sequence[KustomizationReport], base: Sequence[Evaluation], merge: Sequence[Evaluation], gate: Gate
) -> tuple[list[KustomizationReport], list[ChartChange]]:
    """Mark the sections of one cluster, and list its charts. `base` and `merge` are the owners that apply to it."""
    changed = {entry.id: entry for section in sections for entry in section.objects if entry.action in CHANGES}
    reasons = {id: list(_image_reasons(entry)) for id, entry in changed.items()}
    charts = []
    for id, holder, old, new in _moved_charts(changed, base, merge, gate):
        marked = holder if holder in changed and id not in changed else id
        charts.append(ChartChange(id.key, new.name, old.version, new.version, sections[0].cluster, marked))
        if move := major_move(old, new):
            reasons.setdefault(marked, []).insert(0, f"the chart {new.short_name} {move}")

    def with_risk(entry: ObjectReport) -> ObjectReport:
        reason = "; ".join(dict.fromkeys(reasons.get(entry.id, ())))
        return replace(entry, risks=(*entry.risks, (Risk.MAJOR, reason))) if reason else entry

    return [replace(section, objects=tuple(map(with_risk, section.objects))) for section in sections], charts


def _image_reasons(entry: ObjectReport) -> Iterator[str]:
    for old, new in changed_images(entry.before, entry.after):
        if move := major_move(old, new):
            yield f"the image {new.name} {move}" if new.name else f"an image {move}"


def _moved_charts(
    changed: dict[ObjectId, ObjectReport], base: Sequence[Evaluation], merge: Sequence[Evaluation], gate: Gate
) -> Iterator[tuple[ObjectId, ObjectId | None, Versioned, Versioned]]:
    """Each release whose chart changes, with the object that its `chartRef` points at, and both charts."""
    declared = _twins(merge)
    before = declared | _twins(base) | {id: entry.before for id, entry in changed.items() if entry.before}
    before |= {id: {} for id, entry in changed.items() if entry.action is Action.CREATED}
    after = declared | {id: entry.after for id, entry in changed.items() if entry.after}
    operations = {e.owner.shown_id: e.rendering.operation for e in merge if e.rendering and not e.removed}
    for id in sorted(id for id in {*after, *operations} if id.type == HELM_RELEASE):
        holder = chart_holder(after.get(id, {}))
        old, new = chart_of(before.get(id), before.get), chart_of(after.get(id), after.get)
        operation = operations.get(id)
        if operation and operation.acts and HIDDEN not in old.version + new.version:
            # Only a rendering knows what a range resolves to, and the version of a chart in git.
            name = gate.text(operation.chart)
            is_renamed = old.name and old.short_name != new.short_name
            old = Versioned(old.name if is_renamed else name, gate.text(operation.old_version) or old.version)
            new = Versioned(name, gate.text(operation.new_version))
        elif changed.keys().isdisjoint((id, holder)):
            continue
        if old.version != new.version:
            old, new = (chart._replace(name=gate.text(chart.name)) for chart in (old, new))
            yield gate.name(id), holder, old, new


def _twins(evaluations: Iterable[Evaluation]) -> dict[ObjectId, Json]:
    """The HelmReleases and the sources that these owners render, with their secrets hidden."""
    found = (rendered for evaluation in evaluations for rendered in evaluation.objects)
    kinds = (HELM_RELEASE, *CHART_HOLDERS)
    return {shown_id(rendered): twin_pair(rendered)[1] for rendered in found if rendered.id.type in kinds}

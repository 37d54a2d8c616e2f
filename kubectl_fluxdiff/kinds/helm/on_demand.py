"""Which releases a change reaches. A diff that reaches none loads nothing else of Helm."""

import posixpath
from collections.abc import Callable
from functools import cache

from kubectl_fluxdiff.engine.input_text import InputText
from kubectl_fluxdiff.engine.on_demand import Edits
from kubectl_fluxdiff.engine.producer import Inputs, Producer
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.model.objects import HELM_CHART, HELM_RELEASE, ObjectId, source_id
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sources.objects import NotLocalError
from kubectl_fluxdiff.sources.trees import content_of
from kubectl_fluxdiff.support.documents import dig, mapping_at
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.support.paths import is_within, parents

_REMOTE_SOURCES = ("HelmRepository", "OCIRepository")


class ReachedReleases:
    kind = HELM_RELEASE

    def __init__(self, producer: Callable[[], Producer], *, reaches_all: bool) -> None:
        self.producer = cache(producer)
        self.reaches_all = reaches_all

    def may_declare_reader(self, text: InputText, edits: Edits) -> bool:
        if not text.may_hold_kind(HELM_RELEASE):
            return False
        names = map(posixpath.basename, edits.paths) if text.may_spell("valuesFiles") else ()
        return bool(edited_charts(edits)) or any(map(text.may_spell, names))

    def dependencies(self, declared: RenderedObject, inputs: Inputs) -> list[ObjectId]:
        release = HelmRelease(declared.content)
        chart = inputs.declared(release.chart_source) if release.chart_source.type == HELM_CHART else None
        further = [source_id(mapping_at(chart.content, "spec", "sourceRef"), chart.id.namespace)] if chart else []
        return [*release.dependencies, *further]

    def reads(self, declared: RenderedObject, inputs: Inputs, edits: Edits | None) -> bool:
        release = HelmRelease(declared.content)
        if release.chart_source.kind in _REMOTE_SOURCES:
            return False
        has_values_files = "chartRef" in release.spec or dig(release.spec, "chart", "spec", "valuesFiles")
        if edits and not (edited_charts(edits) or (has_values_files and edits.paths)):
            return False
        from kubectl_fluxdiff.kinds.helm.charts import LocalChart, places_of
        from kubectl_fluxdiff.kinds.helm.gathering import chart_of

        try:
            chart = chart_of(release, inputs)
            if not isinstance(chart.origin, LocalChart):
                return False
            places = list(places_of(chart)) if edits else []
        except ClusterError:
            raise
        except NotLocalError:
            return False
        except FluxdiffError:
            return True  # The edit may be what has broken it.
        return edits is None or any(is_within(path, place) for path in edits.paths for place in places)


@cache
def edited_charts(edits: Edits) -> list[str]:
    """The folders and archives of the charts in which a file is edited, added or removed."""
    folders = {folder for path in edits.paths for folder in parents(path)}
    charts = {f for f in folders if any(side.kind(posixpath.join(f, "Chart.yaml")) for side in (edits.now, edits.then))}
    paths = (p for p in edits.paths if p.endswith(".tgz") or not charts.isdisjoint(parents(p)))
    edited = [path for path in paths if content_of(edits.then, path) != content_of(edits.now, path)]
    return sorted({next((folder or "." for folder in parents(path) if folder in charts), path) for path in edited})

"""Where a HelmRelease's chart and values come from."""

from kubectl_fluxdiff.adapters.helm import RemoteChart
from kubectl_fluxdiff.adapters.trees import Entry, clamp
from kubectl_fluxdiff.discover.catalog import Catalog
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.documents import Json, list_at, mapping_at, text_at
from kubectl_fluxdiff.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.objects import HELM_CHART, ObjectId, source_id
from kubectl_fluxdiff.model.rendering import as_written
from kubectl_fluxdiff.render.helm.charts import Chart, LocalChart, in_repository
from kubectl_fluxdiff.render.helm.release import ReleaseInputs
from kubectl_fluxdiff.render.helm.values import ValuesEntry, compose


def release_inputs(release: HelmRelease, fleet: Fleet) -> ReleaseInputs:
    entries, unread = _values_entries(release, fleet.catalog)
    return ReleaseInputs(release, _chart(release, fleet), compose(release, entries), tuple(unread))


def _chart(release: HelmRelease, fleet: Fleet) -> Chart:
    source = release.chart_source
    if not source.name:
        raise FluxdiffError("it names no chart: set spec.chart or spec.chartRef")
    if source.type == HELM_CHART:
        spec = _spec(source, fleet.catalog)
        return _chart_in(spec, source_id(mapping_at(spec, "sourceRef"), source.namespace), fleet)
    if "chartRef" not in release.spec:
        return _chart_in(as_written(mapping_at(release.spec, "chart", "spec")), source, fleet)
    if source.kind == "OCIRepository":
        return Chart(_oci_chart(source, _spec(source, fleet.catalog)))
    tree = fleet.sources.tree(source)
    folders = [name for name, entry in tree.entries("").items() if entry is Entry.FOLDER]
    return Chart(LocalChart(tree, folders[0] if len(folders) == 1 and not tree.kind("Chart.yaml") else ""))


def _chart_in(spec: Json, source: ObjectId, fleet: Fleet) -> Chart:
    name = text_at(spec, "chart")
    origin: LocalChart | RemoteChart
    if source.kind == "HelmRepository":
        repository = _spec(source, fleet.catalog)
        version = str(spec.get("version") or "*")
        origin = in_repository(text_at(repository, "url"), name, version, plain_http=bool(repository.get("insecure")))
    else:
        origin = LocalChart(fleet.sources.tree(source), clamp(name))
    return Chart(origin, tuple(map(str, list_at(spec, "valuesFiles"))), bool(spec.get("ignoreMissingValuesFiles")))


def _oci_chart(id: ObjectId, spec: Json) -> RemoteChart:
    url, reference, plain_http = text_at(spec, "url"), mapping_at(spec, "ref"), bool(spec.get("insecure"))
    if digest := text_at(reference, "digest"):
        return RemoteChart(f"{url}@{digest}", plain_http=plain_http)
    if reference.get("semver") and reference.get("semverFilter"):
        raise FluxdiffError(f"{id} sets ref.semverFilter, which helm cannot apply")
    version = str(reference.get("semver") or reference.get("tag") or "latest")
    if reference.get("semver") or RemoteChart(url, version=version).is_fixed:
        return RemoteChart(url, version=version.replace("_", "+"), plain_http=plain_http)
    return RemoteChart(f"{url}:{version}", plain_http=plain_http)


def _spec(id: ObjectId, catalog: Catalog) -> Json:
    if (manifest := catalog.find(id)) is None:
        raise FluxdiffError(f"its chart's source, {id}, was not found")
    return mapping_at(manifest, "spec")


def _values_entries(release: HelmRelease, catalog: Catalog) -> tuple[list[ValuesEntry], list[str]]:
    entries, unread = [], []
    for id, reference in release.values_from:
        key = text_at(reference, "valuesKey") or "values.yaml"
        try:
            data = catalog.data(id)
        except ApiError as error:
            raise FluxdiffError(f"cannot read its values in {id}: {error.message}") from None
        value = (data or {}).get(key)
        if data is None and catalog.cluster is None:
            unread.append(f"{id} is not in the checkout")
        elif value is None:
            if not reference.get("optional"):
                raise FluxdiffError(f"valuesFrom needs the key {key} of {id}, which will not exist")
        elif value.text is not None:
            entries.append(ValuesEntry(reference, value.text, value.secret))
        elif value.written and reference.get("targetPath"):
            entries.append(ValuesEntry(reference, value.written, True))
        else:
            unread.append(value.why_unknown)
    return entries, unread

"""Where a HelmRelease's chart and values come from."""

import re
from dataclasses import replace

from kubectl_fluxdiff.adapters.helm import RemoteChart
from kubectl_fluxdiff.adapters.trees import Entry
from kubectl_fluxdiff.concurrency import parallel_map
from kubectl_fluxdiff.discover.catalog import Catalog
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.sources import NotLocalError
from kubectl_fluxdiff.documents import Json, list_at, mapping_at, text_at
from kubectl_fluxdiff.errors import ApiError, ClusterError, FluxdiffError
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.objects import HELM_CHART, HELM_RELEASE, ObjectId, source_id
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering, Unknown, as_written
from kubectl_fluxdiff.paths import clamp
from kubectl_fluxdiff.render.helm.charts import Chart, LocalChart, in_repository
from kubectl_fluxdiff.render.helm.release import ReleaseInputs, ReleaseRenderer
from kubectl_fluxdiff.render.helm.values import ValuesEntry, compose, values_key
from kubectl_fluxdiff.sanitizer.text import KnownSecrets

AT_ONCE = 8
"""Releases spend much of their time waiting for a download."""


def release_inputs(release: HelmRelease, fleet: Fleet) -> ReleaseInputs:
    entries, unread = _values_entries(release, fleet.catalog)
    return ReleaseInputs(release, _chart(release, fleet), compose(release, entries), unread)


def render_releases(renderings: list[Rendering], fleet: Fleet, renderer: ReleaseRenderer) -> list[Rendering]:
    """What each HelmRelease in `renderings` installs. Each fails alone."""

    known = KnownSecrets(value for rendering in renderings for value in rendering.secret_inputs)

    def render(declared: RenderedObject) -> Rendering:
        try:
            rendering = renderer.render(release_inputs(HelmRelease(declared.content, declared.masked), fleet))
        except ClusterError:
            raise
        except FluxdiffError as error:
            rendering = Rendering.failure(why_not_rendered(declared.id, error))
        left_out = [
            Problem.warning(f"{declared.id}: a {rendered.id.kind} is left out, since {rendered.skip_reason}")
            for rendered in rendering.objects
            if rendered.skip_reason
        ]
        problems = [replace(p, message=known.hide_in_message(p.message)) for p in (*rendering.problems, *left_out)]
        return replace(rendering, problems=tuple(problems))

    releases = [r for found in renderings for r in found.objects if r.id.type == HELM_RELEASE and not r.skip_reason]
    return parallel_map(render, releases, AT_ONCE)


def why_not_rendered(id: ObjectId, error: FluxdiffError) -> Problem:
    """A chart in someone else's repository is out of reach, as a Kustomization there is, and not broken."""
    if isinstance(error, NotLocalError):
        return Problem.warning(f"{id} was not rendered: {error.message}")
    return Problem.error(f"{id} could not be rendered: {error.message}", error.file, error.line)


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
    return Chart(
        origin,
        tuple(map(str, list_at(spec, "valuesFiles"))),
        ignore_missing_values_files=bool(spec.get("ignoreMissingValuesFiles")),
        follows_revision=spec.get("reconcileStrategy") == "Revision",
    )


def _oci_chart(id: ObjectId, spec: Json) -> RemoteChart:
    url, reference, plain_http = text_at(spec, "url"), mapping_at(spec, "ref"), bool(spec.get("insecure"))
    if digest := text_at(reference, "digest"):
        return RemoteChart(f"{url}@{digest}", plain_http=plain_http)
    if reference.get("semver") and reference.get("semverFilter"):
        raise FluxdiffError(f"{id} sets ref.semverFilter, which helm cannot apply")
    version = str(reference.get("semver") or reference.get("tag") or "latest")
    if reference.get("semver") or RemoteChart(url, version=version).is_fixed:
        return RemoteChart(url, version=version.replace("_", "+"), plain_http=plain_http)
    if not re.match(r"v?\d+(?:[.-]|$)", version):
        raise FluxdiffError(f"{id} follows the tag {version}, and helm pulls only versions and digests")
    return RemoteChart(f"{url}:{version}", plain_http=plain_http)


def _spec(id: ObjectId, catalog: Catalog) -> Json:
    if (manifest := catalog.find(id)) is None:
        raise FluxdiffError(f"its chart's source, {id}, was not found")
    return mapping_at(manifest, "spec")


def _values_entries(release: HelmRelease, catalog: Catalog) -> tuple[list[ValuesEntry], dict[str, Unknown | None]]:
    entries = []
    unread: dict[str, Unknown | None] = {}
    for id, reference in release.values_from:
        key = values_key(reference)
        try:
            data = catalog.data(id)
        except ApiError as error:
            raise FluxdiffError(f"cannot read its values in {id}: {error.message}") from None
        value = (data or {}).get(key)
        if data is None and catalog.cluster is None:
            unread[f"{id} is not in the checkout"] = None
        elif value is None:
            if not reference.get("optional"):
                raise FluxdiffError(f"valuesFrom needs the key {key} of {id}, which will not exist")
        elif value.text is not None:
            entries.append(ValuesEntry(reference, value.text, value.secret))
        elif value.written and reference.get("targetPath"):
            entries.append(ValuesEntry(reference, value.written, True))
        else:
            unread[value.why_unknown] = value.written
    return entries, unread

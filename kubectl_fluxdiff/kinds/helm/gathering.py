"""All that one release is rendered from: where its chart and its values come from."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import field, replace

import durationpy

from kubectl_fluxdiff.engine.inputs import entries_of
from kubectl_fluxdiff.engine.producer import Inputs
from kubectl_fluxdiff.kinds.helm.charts import Chart, LocalChart, in_repository
from kubectl_fluxdiff.kinds.helm.downloads import CHART_LAYER, RemoteChart
from kubectl_fluxdiff.kinds.helm.oci import OciArtifact
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.helm.values import ValuesEntry, compose, partly_known, values_key
from kubectl_fluxdiff.model.controllers import Controller
from kubectl_fluxdiff.model.objects import CONFIG_MAP, HELM_CHART, ObjectId, source_id
from kubectl_fluxdiff.model.owner import commit_of
from kubectl_fluxdiff.sources.git.refs import GitRef
from kubectl_fluxdiff.sources.objects import NotLocalError
from kubectl_fluxdiff.sources.trees import Entry
from kubectl_fluxdiff.support.documents import Json, dig, list_at, mapping_at, same, text_at
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError, UnavailableError
from kubectl_fluxdiff.support.paths import clamp
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown, as_written


@record
class ReleaseInputs:
    release: HelmRelease
    chart: Chart
    values: Json
    unread: Mapping[str, Unknown | None] = field(default_factory=dict)
    """Each reason why some values are missing altogether, with what the checkout has in their place."""
    entries: tuple[ValuesEntry, ...] = field(default=(), compare=False, repr=False)
    """What `valuesFrom` gave, for finding the line of a value."""


def template_spec(release: HelmRelease) -> Json:
    """The spec of the HelmChart that helm-controller makes from `spec.chart`."""
    spec: Json = as_written({"interval": release.spec.get("interval"), **mapping_at(release.spec, "chart", "spec")})
    return spec


def comparable(spec: Json) -> str:
    """A HelmChart's spec with the API server's defaults, so that git's and the cluster's are equal."""
    interval: object = spec.get("interval")
    with contextlib.suppress(ValueError):
        interval = durationpy.from_str(str(interval)).total_seconds()
    verify = mapping_at(spec, "verify")
    return json.dumps(
        [
            spec.get("chart"),
            spec.get("version") or "*",
            [text_at(spec, "sourceRef", key) for key in ("kind", "name")],
            interval,
            spec.get("reconcileStrategy") or "ChartVersion",
            list_at(spec, "valuesFiles"),
            bool(spec.get("ignoreMissingValuesFiles")),
            {"provider": "cosign", **verify} if verify else None,
        ],
        sort_keys=True,
    )


def release_inputs(release: HelmRelease, inputs: Inputs) -> ReleaseInputs:
    entries, unread = _values_entries(release, inputs)
    return ReleaseInputs(release, chart_of(release, inputs), compose(release, entries), unread, tuple(entries))


def public_values(live: HelmRelease, inputs: Inputs) -> Json:
    """The values of a live release, as far as its spec and its ConfigMaps give them."""
    entries = []
    for id, reference in live.values_from:
        with contextlib.suppress(ApiError):
            value = (inputs.data(id) or {}).get(values_key(reference)) if id.type == CONFIG_MAP else None
            if value and value.text:
                entries.append(ValuesEntry(reference, value.text, value.secret))
    try:
        return compose(live, entries)
    except FluxdiffError:
        return {}


def chart_of(release: HelmRelease, inputs: Inputs) -> Chart:
    source = release.chart_source
    if not source.name:
        raise FluxdiffError("it names no chart: set spec.chart or spec.chartRef")
    if source.type == HELM_CHART:
        spec = _spec(source, inputs)
        chart = _chart_in(spec, source_id(mapping_at(spec, "sourceRef"), source.namespace), inputs)
        return _with_generation(chart, source, inputs)
    if "chartRef" not in release.spec:
        chart = _chart_in(template_spec(release), source, inputs)
        helm_chart = HELM_CHART.id(source.namespace, f"{release.id.namespace}-{release.id.name}")
        return _with_generation(chart, helm_chart, inputs) if chart.values_files else chart
    if source.kind == "OCIRepository":
        return Chart(_oci_artifact(_spec(source, inputs), release.controller))
    tree = inputs.sources.merged_tree(source)
    folders = [name for name, entry in tree.entries("").items() if entry is Entry.FOLDER]
    is_in_subfolder = len(folders) == 1 and not tree.kind("Chart.yaml")
    return Chart(LocalChart(tree, folders[0] if is_in_subfolder else ""))


def _chart_in(spec: Json, source: ObjectId, inputs: Inputs) -> Chart:
    name = text_at(spec, "chart")
    _require_known(name, spec.get("version"))
    origin: LocalChart | RemoteChart
    if source.kind == "HelmRepository":
        repository = _spec(source, inputs)
        _require_known(repository.get("url"))
        version = str(spec.get("version") or "*")
        origin = in_repository(text_at(repository, "url"), name, version, plain_http=bool(repository.get("insecure")))
    else:
        origin = LocalChart(inputs.sources.merged_tree(source), clamp(name))
    follows_revision = spec.get("reconcileStrategy") == "Revision"
    return Chart(
        origin,
        tuple(map(str, list_at(spec, "valuesFiles"))),
        ignore_missing_values_files=bool(spec.get("ignoreMissingValuesFiles")),
        follows_revision=follows_revision,
        commit=_pinned_commit(source, inputs) if follows_revision else None,
        helm_chart_spec=comparable(spec),
        fetched=_as_fetched(origin, source, inputs) if isinstance(origin, LocalChart) else None,
    )


def _as_fetched(chart: LocalChart, source: ObjectId, inputs: Inputs) -> LocalChart | None:
    with contextlib.suppress(ApiError, NotLocalError):
        if commit := commit_of(text_at(inputs.live(source), "status", "artifact", "revision")):
            return LocalChart(inputs.sources.at(commit).tree(source), chart.path)
    return None


def keeps_values(release: HelmRelease, live: HelmRelease, inputs: Inputs) -> bool:
    """Whether the merge leaves alone all that the release takes values from."""

    def is_kept(id: ObjectId, key: str) -> bool:
        new, old = ((entries or {}).get(key) for entries in (inputs.data(id), entries_of(inputs.live(id))))
        return (new and new.text) == (old and old.text)

    is_same = same(release.spec.get("values") or {}, live.spec.get("values") or {})
    return is_same and all(is_kept(id, values_key(reference)) for id, reference in release.values_from)


def _require_known(*texts: object) -> None:
    if any("${" in str(text) for text in texts):
        raise UnavailableError(
            "its chart's address, name or version holds a variable that is unknown; see --substitute"
        )


def _pinned_commit(source: ObjectId, inputs: Inputs) -> str | None:
    """A merge does not move a source that follows a commit or a tag."""
    with contextlib.suppress(ApiError):
        ref = GitRef.of(mapping_at(inputs.find(source), "spec"))
        if ref.field == "commit":
            return commit_of(ref.value)
        if ref.field == "tag" and GitRef.of(mapping_at(live := inputs.live(source), "spec")) == ref:
            return commit_of(text_at(live, "status", "artifact", "revision"))
    return None


def _with_generation(chart: Chart, id: ObjectId, inputs: Inputs) -> Chart:
    if (live := inputs.live(id)) is None:
        return chart
    rebuilt = comparable(mapping_at(live, "spec")) != chart.helm_chart_spec
    generation = live["metadata"]["generation"]
    return replace(chart, generation=generation + 1 if rebuilt else generation, rebuilt=rebuilt)


def _oci_artifact(spec: Json, controller: Controller) -> OciArtifact:
    digest, semver, semver_filter, tag = (
        str(dig(spec, "ref", key) or "") for key in ("digest", "semver", "semverFilter", "tag")
    )
    _require_known(spec.get("url"), digest, semver, tag)
    is_chart = text_at(spec, "layerSelector", "mediaType") == CHART_LAYER
    return OciArtifact(
        text_at(spec, "url"),
        digest,
        semver,
        semver_filter,
        tag,
        plain_http=bool(spec.get("insecure")),
        underscore_is_plus=is_chart and controller.rules.reads_underscore_as_plus,
        tracks_digest=not controller.has("DisableChartDigestTracking"),
    )


def _spec(id: ObjectId, inputs: Inputs) -> Json:
    if (manifest := inputs.find(id)) is None:
        raise FluxdiffError(f"its chart's source, {id}, was not found")
    return mapping_at(manifest, "spec")


def _values_entries(release: HelmRelease, inputs: Inputs) -> tuple[list[ValuesEntry], dict[str, Unknown | None]]:
    entries = []
    unread: dict[str, Unknown | None] = {}
    for id, reference in release.values_from:
        key = values_key(reference)
        try:
            data = inputs.data(id)
        except ApiError as error:
            raise error.reworded(f"cannot read its values in {id}: {error.message}") from None
        value = (data or {}).get(key)
        if data is None and inputs.cluster is None:
            unread[f"{id} is not in the checkout"] = None
        elif value is None:
            if not reference.get("optional"):
                raise FluxdiffError(f"valuesFrom needs the key {key} of {id}, which will not exist")
        elif value.text is not None:
            entries.append(ValuesEntry(reference, value.text, value.secret))
        elif value.written and (reference.get("targetPath") or partly_known(value.written) is not None):
            entries.append(ValuesEntry(reference, value.written, value.secret))
        else:
            unread[value.why_unknown] = value.written
    return entries, unread

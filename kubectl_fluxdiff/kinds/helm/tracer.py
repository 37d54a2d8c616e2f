"""Tracing a release's values and objects. With a cluster it reads Helm's record, and renders no chart."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any

from kubectl_fluxdiff.adapters.helm_storage import deployed_release
from kubectl_fluxdiff.kinds.helm.charts import Chart, LocalChart, default_values, name_and_version
from kubectl_fluxdiff.kinds.helm.gathering import public_values
from kubectl_fluxdiff.kinds.helm.likely_values import likely_values
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.helm.recipes import ReleaseRecipe
from kubectl_fluxdiff.kinds.helm.stored import Explanation, stored_objects
from kubectl_fluxdiff.kinds.helm.values import ValuesEntry, compose, partly_known, unmarked, values_key, with_plain_keys
from kubectl_fluxdiff.model.field_report import FieldStep, NoValue, StepKind
from kubectl_fluxdiff.model.objects import HELM_CHART, SECRET, ObjectId, owner_labels
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.content import SELDOM_SECRET
from kubectl_fluxdiff.sanitizer.gate import learn_from
from kubectl_fluxdiff.sanitizer.twins import align, twin_pair
from kubectl_fluxdiff.sources.trees import Entry
from kubectl_fluxdiff.support.documents import (
    FieldPath,
    Json,
    dig,
    leaves,
    map_leaves,
    mapping_at,
    merge_maps,
    same,
    text_at,
    to_bytes,
    to_text,
)
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.paths import clamp
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import STAND_IN, Cause, Unknown, as_written
from kubectl_fluxdiff.trace.field_path import anchored, descend, resolve, spelled, value_at
from kubectl_fluxdiff.trace.field_values import as_stored, shown_at
from kubectl_fluxdiff.trace.fields import Field
from kubectl_fluxdiff.trace.tracer import Attribution, Input, Question, Tracer
from kubectl_fluxdiff.trace.written import Position, Written, write_in_image, writes_in_patches

_VALUE_FIELDS = [("spec", *field) for field in HelmRelease.value_fields]
_BY_SIGNS = "Helm does not record where a value goes, so these values were matched by their text and their names"
_NO_MATCH = "no Helm value matches it, so the chart's templates probably set or compute it"


@record
class _Layer:
    """One of the sources that Helm merges into a release's values."""

    origin: ObjectId | str
    values: Written
    twin: Any
    holder: Json | None = None
    entry: ValuesEntry | None = None

    def has(self, path: FieldPath) -> bool:
        return resolve(self.values.value, path) == path


@record
class _Templated:
    """An object as its chart made it, and that chart."""

    rendered: RenderedObject | None = None
    defaults: tuple[_Layer, ...] = ()
    templates: tuple[str, ...] = ()


class ReleaseTracer(Tracer):
    owner = HelmRelease
    managers = ("helm",)
    quoted_fields = HelmRelease.value_fields
    failed = "reconciled"

    def fields(self, manifest: Json) -> Iterator[Field]:
        yield "Target", text_at(manifest, "spec", "targetNamespace")
        yield "Revision", text_at(manifest, "status", "lastAttemptedRevision")

    def sources(self, manifest: Json) -> list[ObjectId]:
        namespace, _, chart = text_at(manifest, "status", "helmChart").partition("/")
        # The source is named too, so that it still shows when the HelmChart is missing.
        return [*([HELM_CHART.id(namespace, chart)] if chart else []), HelmRelease(manifest).chart_source]

    def lags(self, manifest: Json, source: ObjectId, revision: str) -> bool:
        if source.kind == "OCIRepository":
            return text_at(manifest, "status", "lastAttemptedRevisionDigest") not in ("", revision.rpartition("@")[2])
        return source.type == HELM_CHART and text_at(manifest, "status", "lastAttemptedRevision") not in ("", revision)

    def field(self, question: Question, owner: Json) -> Attribution:
        release, selector = HelmRelease(owner, question.workspace.masked(owner, _VALUE_FIELDS)), question.selector
        made = _as_deployed(question, release) if question.workspace.cluster else _as_rendered(question, release)
        state, twin = map(as_stored, twin_pair(made.rendered or RenderedObject(question.manifest)))
        if steps := list(_metadata_steps(question, release)):
            return Attribution(steps, value_at(as_stored(question.manifest), selector), steps[-1].value)
        value = value_at(state, selector)
        # Without the record, only numbers and images of a release that has no secret value are safe to show.
        is_seldom_secret = isinstance(value, int | float) or selector[-1] in SELDOM_SECRET
        is_safe = is_seldom_secret and not (release.secret_sources or release.masked or release.preserves_values)
        shown = shown_at(state, selector, twin) if made.rendered or is_safe else NoValue.UNKNOWN
        if value is not NoValue.UNSET:
            # Where the field is hidden, a value that matches it would give it away.
            hides = shown == HIDDEN or shown_at(state, selector) != value
            steps = [*_value_steps(question, release, made, state, hides), *_post_steps(question, release, state)]
            if not steps or any(step.kind is StepKind.HELM_VALUE for step in steps):
                question.notes.append(_BY_SIGNS if steps else _NO_MATCH)
        return Attribution(steps, NoValue.UNKNOWN if shown is NoValue.UNKNOWN else value, shown)

    def inputs(self, question: Question) -> Iterator[Input]:
        release = HelmRelease(question.manifest, question.workspace.masked(question.manifest, _VALUE_FIELDS))
        layers = _layers(question, release)
        merged = unmarked(compose(release, [layer.entry for layer in layers if layer.entry]))
        if any(isinstance(leaf, Unknown) and leaf.cause is Cause.VARIABLE for _, leaf in leaves(merged)):
            question.notes.append("some values use variables that are unknown; --decrypt or --substitute may tell them")

        def winner(path: FieldPath, value: Any) -> _Layer | None:
            having = (layer for layer in reversed(layers) if layer.has(path))
            return next((layer for layer in having if same(dig(layer.values.value, *path), as_written(value))), None)

        def twin_of(path: FieldPath, leaf: Any) -> Any:
            # No layer has the nulls by which a `targetPath` fills a list up to its index.
            layer = winner(path, leaf)
            return dig(layer.twin, *path) if layer and resolve(layer.twin, path) == path else leaf and HIDDEN

        shown = shown_at({"values": map_leaves(merged, twin_of)}, ("values",))
        for path, value in _ends(merged):
            if layer := winner(path, value):
                # The twin ends before a key that was made from a secret.
                public = descend(layer.twin, path)
                if public != path and isinstance(dig(layer.twin, *public), dict):
                    name, value = spelled((*public, HIDDEN)), HIDDEN
                else:
                    name, value = spelled(public), dig(shown, *path) if public == path else HIDDEN
                yield Input(name, value, layer.origin, layer.values.at(*public).position)


def _ends(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Like `leaves`, but sorted, and with the maps and lists that are empty."""
    children = sorted(value.items()) if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ends = [end for step, child in children for end in _ends(child, (*path, step))]
    return iter(ends if ends or not path else [(path, value)])


def _as_rendered(question: Question, release: HelmRelease) -> _Templated:
    workspace = question.workspace
    recipe = workspace.recipe(release, workspace.inputs)
    assert isinstance(recipe, ReleaseRecipe)
    files = recipe.files()
    name, version = name_and_version(files)
    values, chart = default_values(files), recipe.inputs.chart
    written = _values_files(chart)
    if not (written or chart.values_files):
        written = Written.in_file(files.get("values.yaml", b""), f"{name}-{version}.tgz//values.yaml")
    return _Templated(
        RenderedObject(question.manifest, workspace.masked(question.manifest, ())),
        (_Layer(f"the chart {name} {version}", _written_in(written, values), values),),
        tuple(to_text(content) for path, content in files.items() if "templates" in path.split("/")),
    )


def _as_deployed(question: Question, release: HelmRelease) -> _Templated:
    workspace = question.workspace
    assert workspace.cluster is not None
    try:
        deployed = deployed_release(workspace.cluster, release.storage_namespace, release.release_name)
    except ApiError as error:
        question.notes.append(f"the chart and its defaults are unknown, as Helm's record cannot be read: {error}")
        return _Templated()
    if deployed is None:
        question.notes.append("the chart and its defaults are unknown, as Helm has no record of the release")
        return _Templated()
    explanation = Explanation(deployed, release).with_values(public_values(release, workspace.proven_inputs))
    rendering = explanation.masked(Rendering(stored_objects(deployed)))
    learn_from(rendering, workspace.secrets)
    # Only --helm looks for the chart in the checkout.
    recipe = workspace.recipe(release, workspace.inputs) if release.id.type in workspace.producers else None
    written = _values_files(recipe.inputs.chart) if isinstance(recipe, ReleaseRecipe) else []
    name, values = f"the chart {deployed.chart_name} {deployed.chart_version}", deployed.default_values
    # preserveValues mixes earlier values, which may be secret, into the chart's defaults.
    defaults = _Layer(name, _written_in(written, values), {} if release.preserves_values else values)
    return _Templated(rendering.find(question.id), (defaults,), tuple(deployed.templates.values()))


def _values_files(chart: Chart) -> list[Written]:
    """The files that give a chart its defaults, if they lie in a source."""
    if not isinstance(chart.origin, LocalChart):
        return []
    tree, paths = chart.origin.tree, chart.values_files or [posixpath.join(chart.origin.path, "values.yaml")]
    present = (path for path in map(clamp, paths) if tree.kind(path) is Entry.FILE)
    return [document for path in present for document in Written.in_file(tree.read(path), tree.origin(path))]


def _written_in(files: list[Written], values: Json) -> Written:
    """A default has a line only if a file has that very value, which it may not after an edit."""

    def position_of(path: FieldPath) -> Position:
        own = (file.at(*path) for file in reversed(files))
        return next((part.position for part in own if same(part.value, dig(values, *path))), Position())

    return Written(values, position_of)


def _layers(question: Question, release: HelmRelease) -> list[_Layer]:
    """The sources of the values that the release is given, in the order in which they are merged. A later one wins."""
    given = list(filter(None, (_referenced(question, *pair) for pair in release.values_from)))
    twin = dig(twin_pair(RenderedObject(release.manifest, release.masked))[1], "spec", "values")
    inline = _Layer(release.id, Written.in_object(release.manifest).at("spec", "values"), twin, release.manifest)
    targeted = [layer for layer in given if layer.entry and layer.entry.reference.get("targetPath")]
    return [*(layer for layer in given if layer not in targeted), inline, *targeted]


def _referenced(question: Question, id: ObjectId, reference: Json) -> _Layer | None:
    workspace, key, is_targeted = question.workspace, values_key(reference), bool(reference.get("targetPath"))
    try:
        data = workspace.proven_inputs.data(id)
    except ApiError as error:
        question.notes.append(f"the values in {id} could not be read: {error.message}")
        return None
    if (value := (data or {}).get(key)) is None:
        if not reference.get("optional"):
            why = f"{workspace.name} does not have it" if data is None else f"it has no key {key}"
            question.notes.append(f"the values in {id} could not be read: {why}")
        return None
    content = value.written if value.text is None else value.text
    if content is None or not (isinstance(content, str) or is_targeted or partly_known(content) is not None):
        question.notes.append(f"the values in {id} could not be read: {value.why_unknown}")
        return None
    entry, holder = ValuesEntry(reference, content, value.secret), workspace.get(id) or {}
    values = as_written(unmarked(compose(HelmRelease({}), [entry])))
    text = Written.in_object(as_stored(holder)).at("data", key)
    documents = [] if is_targeted else text.documents()
    written = replace(documents[0], value=values) if documents else Written(values, lambda _: text.position)
    if not value.secret:
        return _Layer(id, written, values, holder, entry)
    # Where a secret was only substituted into a ConfigMap's text, the twin of that text tells which values hold it.
    shown = text_at(workspace.masked(holder, [("data",)]), "data", key) if id.type != SECRET and documents else ""
    twins = Written.in_file(to_bytes(shown.replace(HIDDEN, STAND_IN)), "") if HIDDEN in shown else []
    is_parsed = twins and isinstance(twins[0].value, dict)
    public = with_plain_keys(values, hide=True)
    twin = align(values, twins[0].value) if is_parsed else map_leaves(public, lambda *_: HIDDEN)
    return _Layer(id, written, twin, holder, entry)


def _value_steps(
    question: Question, release: HelmRelease, made: _Templated, state: Json, hides: bool
) -> Iterator[FieldStep]:
    layers, selector = [*made.defaults, *_layers(question, release)], question.selector
    merged: Json = reduce(merge_maps, (mapping_at(layer.values.value) for layer in layers), {})
    paths = [
        path
        for inner, leaf in leaves(value_at(state, selector))
        for path in likely_values(merged, anchored((*selector, *inner), state), leaf, question.id.name, made.templates)
    ]
    for path in dict.fromkeys(paths):
        for layer in (layer for layer in layers if layer.has(path)):
            own, position = layer.values.at(*path).value, layer.values.at(*path).position
            is_public = not hides and same(shown_at({"values": layer.twin}, ("values", *path)), own)
            description = f".Values.{spelled(path)} from {layer.origin}"
            step = FieldStep(StepKind.HELM_VALUE, description, own if is_public else HIDDEN)
            if layer.holder:
                yield question.follow(step, layer.holder, position.field, position.line)
            else:
                yield replace(step, file=position.file, line=position.line)


def _post_steps(question: Question, release: HelmRelease, state: Json) -> Iterator[FieldStep]:
    """We have only the final result, so a post-renderer is named only if it writes that very value."""
    selector = question.selector
    for renderer in Written.in_object(release.manifest).at("spec", "postRenderers").items():
        patches = writes_in_patches(renderer.at("kustomize", "patches"), selector, state)
        images = renderer.at("kustomize", "images").items() if selector[-1] == "image" else []
        renames = filter(None, (write_in_image(entry, value_at(state, selector)) for entry in images))
        for kind, writes in ((StepKind.PATCH, patches), (StepKind.TRANSFORMER, renames)):
            for position in (write.position for write in writes):
                step = FieldStep(kind, f"{spelled(position.field[:6])} of {release.id}")
                yield question.follow(step, release.manifest, position.field, position.line)


def _metadata_steps(question: Question, release: HelmRelease) -> Iterator[FieldStep]:
    """The steps for a label or annotation that Flux or Helm adds to what the chart renders."""
    selector = question.selector
    if len(selector) != 3 or selector[0] != "metadata":
        return
    yield from question.common_metadata_steps(release)
    if own := dig(merge_maps(release.helm_metadata, {"labels": owner_labels(release.id)}), *selector[1:]):
        yield FieldStep(StepKind.CONTROLLER, HelmRelease.field_manager, own)


def tracer() -> Tracer:
    return ReleaseTracer()

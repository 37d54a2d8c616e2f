"""Who set a field of an object that Helm made. It reads Helm's record of the release, and renders no chart."""

from collections.abc import Iterator
from typing import Any

from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease, deployed_release
from kubectl_fluxdiff.gocompat import patterns
from kubectl_fluxdiff.kinds.helm.gathering import public_values
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.helm.stored import Explanation, stored_objects
from kubectl_fluxdiff.kinds.helm.values import ValuesEntry, compose, unmarked, values_key
from kubectl_fluxdiff.model.field_report import FieldStep, NoValue, StepKind
from kubectl_fluxdiff.model.objects import ObjectId, owner_labels
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.content import SELDOM_SECRET
from kubectl_fluxdiff.sanitizer.gate import learn_from
from kubectl_fluxdiff.sanitizer.twins import twin_pair
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, leaves, mapping_at, merge_maps, same, text_at
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.trace.account import Account, Question
from kubectl_fluxdiff.trace.field_path import anchored, resolve, spelled, value_at
from kubectl_fluxdiff.trace.helm_values import likely_values
from kubectl_fluxdiff.trace.places import Place, Written
from kubectl_fluxdiff.trace.values import as_stored, shown_at
from kubectl_fluxdiff.trace.workspace import Workspace
from kubectl_fluxdiff.trace.writes import write_in_image, write_in_patch

_VALUE_FIELDS = [("spec", *field) for field in HelmRelease.value_fields]
_BY_SIGNS = "Helm does not record where a value goes, so these values were matched by their text and their names"
_NO_MATCH = "no Helm value matches it, so the chart's templates probably set or compute it"


@record
class _Layer:
    """One of the sources that Helm merges into a release's values."""

    name: str
    values: Written
    twin: Any
    holder: Json | None = None


def helm_account(question: Question, live: Json, workspace: Workspace) -> Account:
    release = HelmRelease(live, workspace.masked(live, _VALUE_FIELDS))
    deployed = _deployed(question, release, workspace)
    stored = deployed and _stored(question.id, release, deployed, workspace)
    state, twin = map(as_stored, twin_pair(stored)) if stored else (as_stored(question.manifest), None)
    selector = question.selector
    if steps := list(_metadata_steps(question, release)):
        return Account(steps, value_at(as_stored(question.manifest), selector), steps[-1].value)
    value = value_at(state, selector)
    shown = shown_at(state, selector, twin) if stored else NoValue.UNKNOWN
    # Without the record, only numbers and images of a release that has no secret value are safe to show.
    is_seldom_secret = isinstance(value, int | float) or selector[-1] in SELDOM_SECRET
    if not stored and is_seldom_secret and not (release.secret_sources or release.masked or release.preserves_values):
        shown = shown_at(state, selector)
    if value is not NoValue.UNSET:
        layers = [*_layers(question, release, deployed, workspace)]
        # Where the field is hidden, a value that matches it would give it away.
        hides = shown == HIDDEN or shown_at(state, selector) != value
        steps = [
            *_value_steps(question, layers, state, deployed, hides),
            *_post_renderer_steps(question, release, state),
        ]
        if not steps or any(step.kind is StepKind.HELM_VALUE for step in steps):
            question.notes.append(_BY_SIGNS if steps else _NO_MATCH)
    return Account(steps, NoValue.UNKNOWN if shown is NoValue.UNKNOWN else value, shown)


def _deployed(question: Question, release: HelmRelease, workspace: Workspace) -> DeployedRelease | None:
    try:
        deployed = deployed_release(workspace.cluster, release.storage_namespace, release.release_name)
    except ApiError as error:
        question.notes.append(f"the chart and its defaults are unknown, as Helm's record cannot be read: {error}")
        return None
    if deployed is None:
        question.notes.append("the chart and its defaults are unknown, as Helm has no record of the release")
    return deployed


def _stored(
    id: ObjectId, release: HelmRelease, deployed: DeployedRelease, workspace: Workspace
) -> RenderedObject | None:
    explanation = Explanation(deployed, release).with_values(public_values(release, workspace.proven_inputs))
    rendering = explanation.masked(Rendering(stored_objects(deployed)))
    learn_from(rendering, workspace.secrets)
    return rendering.find(id)


def _layers(
    question: Question, release: HelmRelease, deployed: DeployedRelease | None, workspace: Workspace
) -> Iterator[_Layer]:
    """The sources of the release's values, in the order in which they are merged. A later one wins."""
    if deployed:
        # preserveValues mixes earlier values, which may be secret, into the chart's defaults.
        twin = {} if release.preserves_values else deployed.default_values
        name = f"the chart {deployed.chart_name} {deployed.chart_version}"
        yield _Layer(name, Written(deployed.default_values, lambda _: Place()), twin)
    targeted = []
    for id, reference in release.values_from:
        holder, key = workspace.readable(id), values_key(reference)
        entry = (workspace.proven_inputs.data(id) or {}).get(key) if holder else None
        if holder is None or entry is None or entry.text is None:
            if not reference.get("optional"):
                question.notes.append(f"the values in {id} could not be read")
            continue
        text = Written.in_object(as_stored(holder)).at("data", key)
        if text_at(reference, "targetPath"):
            values = unmarked(compose(HelmRelease({}), [ValuesEntry(reference, entry.text, False)]))
            written = Written(values, lambda _, place=text.place: place)  # type: ignore[misc]
            targeted.append(_Layer(str(id), written, {} if entry.secret else values, holder))
        else:
            yield from (_Layer(str(id), own, {} if entry.secret else own.value, holder) for own in text.documents()[:1])
    inline = Written.in_object(release.manifest).at("spec", "values")
    yield _Layer(str(release.id), inline, dig(release.masked or release.manifest, "spec", "values"), release.manifest)
    yield from targeted


def _value_steps(
    question: Question, layers: list[_Layer], state: Json, deployed: DeployedRelease | None, hides: bool
) -> Iterator[FieldStep]:
    merged: Json = {}
    for layer in layers:
        merged = merge_maps(merged, mapping_at(layer.values.value))
    templates = list(deployed.templates.values()) if deployed else []
    paths = [
        path
        for inner, leaf in leaves(value_at(state, question.selector))
        for path in likely_values(
            merged, anchored((*question.selector, *inner), state), leaf, question.id.name, templates
        )
    ]
    for path in dict.fromkeys(paths):
        for layer in layers:
            if resolve(layer.values.value, path) != path:
                continue
            own = layer.values.at(*path)
            is_public = not hides and same(dig(layer.twin, *path), own.value)
            description = f".Values.{spelled(path)} from {layer.name}"
            step = FieldStep(StepKind.HELM_VALUE, description, own.value if is_public else HIDDEN)
            yield question.follow(step, layer.holder, own.place.field, own.place.line) if layer.holder else step


def _post_renderer_steps(question: Question, release: HelmRelease, state: Json) -> Iterator[FieldStep]:
    """Helm's record holds only the final result, so a post-renderer is named only if it writes that very value."""
    selector = question.selector
    for renderer in Written.in_object(release.manifest).at("spec", "postRenderers").items():
        writes = [
            (StepKind.PATCH, write_in_patch(patch, selector, state))
            for entry in renderer.at("kustomize", "patches").items()
            for patch in entry.at("patch").documents()
            if _may_select(entry.at("target").value, patch.value, question.id)
        ]
        images = renderer.at("kustomize", "images").items() if selector[-1] == "image" else []
        writes += [(StepKind.TRANSFORMER, write_in_image(entry, value_at(state, selector))) for entry in images]
        for kind, write in writes:
            if write and (write.is_sure or kind is StepKind.TRANSFORMER):
                step = FieldStep(kind, f"{spelled(write.place.field[:6])} of {release.id}")
                yield question.follow(step, release.manifest, write.place.field, write.place.line)


def _may_select(target: Any, patch: Any, id: ObjectId) -> bool:
    if target is None:
        return (text_at(patch, "kind"), text_at(patch, "metadata", "name")) == (id.kind, id.name)
    return all(
        patterns.fullmatch(text_at(target, key) or ".*", own) for key, own in (("kind", id.kind), ("name", id.name))
    )


def _metadata_steps(question: Question, release: HelmRelease) -> Iterator[FieldStep]:
    """The steps for a label or annotation that Flux or Helm adds to what the chart renders."""
    selector = question.selector
    if len(selector) != 3 or selector[0] != "metadata":
        return
    path: FieldPath = ("spec", "commonMetadata", *selector[1:])
    if dig(release.manifest, *path) is not None:
        value = shown_at(release.manifest, path, release.masked)
        step = FieldStep(StepKind.TRANSFORMER, f"spec.commonMetadata of {release.id}", value)
        yield question.follow(step, release.manifest, path)
    if own := dig(merge_maps(release.helm_metadata, {"labels": owner_labels(release.id)}), *selector[1:]):
        yield FieldStep(StepKind.CONTROLLER, HelmRelease.field_manager, own)

"""The new patches, images and replacements that match nothing, so that the merge does less than its author means."""

import contextlib
import posixpath
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.kustomization.producer import KustomizationRecipe
from kubectl_fluxdiff.kustomize.kustomization_file import NAMES
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.kustomize.selectors import Probes, Selector, probed, replacement_selectors, selectors, unmatched
from kubectl_fluxdiff.model.builtin_kinds import builtin_kinds
from kubectl_fluxdiff.model.objects import HELM_RELEASE, KUSTOMIZATION, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.sources.trees import content_of, is_yaml
from kubectl_fluxdiff.support.concurrency import CORES, parallel_map
from kubectl_fluxdiff.support.documents import FieldPath, Json, list_at, text_at, to_bytes

_SIGN = re.compile(rb"(?:patches|patchesJson6902|images|imageTags|targets)[\"']?:")
_HOOK = "helm.sh/hook"
_UNHOOK = {
    "target": {"annotationSelector": _HOOK},
    "patch": f"- {{op: remove, path: /metadata/annotations/{_HOOK.replace('/', '~1')}}}",
}


class _Holder(Enum):
    OVERLAY = auto()
    """A kustomization file. What it matches does not depend on who lists it."""
    COMPONENT = auto()
    REPLACEMENTS = auto()
    SPEC = auto()


class _Entry(NamedTuple):
    selector: Selector
    holder: _Holder
    file: str
    line: int | None
    owner: ObjectId | None = None
    """The Kustomization or HelmRelease in whose spec it is, as the file names it."""


class _Build(NamedTuple):
    """A build in which an entry may match."""

    evaluation: Evaluation
    folder: str = ""
    path: str = ""
    """The file of the plan that holds the entry."""


def unmatched_since(
    setup: RunSetup, commit: str | None, merges: Sequence[Snapshot], *, every_cluster: bool, every_owner: bool
) -> Iterator[Problem]:
    """Warn of each entry that is new since `commit`, or with none of any, that matches nothing in a build that has it.

    The flags say whether the run has seen every cluster of the checkout, and every owner of those that it has seen.
    """

    def has_all_users(entry: _Entry) -> bool:
        if entry.holder is _Holder.OVERLAY:
            return True
        is_seen = every_owner or entry.holder is _Holder.SPEC
        return is_seen and (every_cluster or setup.survey(None).is_of_one_cluster(entry.file))

    entries = list(filter(has_all_users, _new_entries(setup, commit) if commit else _all_entries(setup, merges)))
    evaluations = [e for merge in merges for e in merge.evaluations.values() if not e.removed] if entries else []
    waiting = {entry: builds for entry in entries if (builds := _builds(entry, evaluations))}
    # Most entries match in their first build, so each round tries one more build for those that are left.
    while waiting:
        groups: dict[Hashable, tuple[_Build, list[_Entry]]] = {}
        for entry, builds in waiting.items():
            build = builds.pop()
            groups.setdefault((id(build.evaluation), *build[1:]), (build, []))[1].append(entry)
        left = [entry for own in parallel_map(lambda g: _unmatched_in(*g), groups.values(), CORES) for entry in own]
        yield from (Problem.warning(_message(e), e.file, e.line) for e in left if not waiting[e])
        waiting = {entry: waiting[entry] for entry in left if waiting[entry]}


def _message(entry: _Entry) -> str:
    what, fields = entry.selector
    is_release = entry.owner and entry.owner.type == HELM_RELEASE
    among = "that the chart renders" if is_release else "in its build"
    if what == "image":
        return f"this entry of images matches nothing: no object {among} has the image {fields[0][1]}"
    target = ", ".join(f"{key} {value}" for key, value in fields)
    return f"this {what} matches nothing: no object {among} has {target}"


def _all_entries(setup: RunSetup, merges: Sequence[Snapshot]) -> Iterator[_Entry]:
    recipes = (evaluation.recipe for merge in merges for evaluation in merge.selected if evaluation.recipe)
    for file in sorted({path for recipe in recipes for path in recipe.input_text.paths}):
        if is_yaml(file) or posixpath.basename(file) in NAMES:
            yield from _entries(file, content_of(setup.files(None), file))


def _new_entries(setup: RunSetup, commit: str) -> Iterator[_Entry]:
    """An entry is new if its file had none that selects the same, so a new tag for an image costs no build."""
    edits = setup.edits_since(commit)
    files = sorted(path for path in edits.paths if is_yaml(path) or posixpath.basename(path) in NAMES)
    then, now = setup.files(commit), setup.files(None)
    gone = [file for file in files if not now.kind(file)]
    moved: set[Selector] | None = None
    for file in files:
        if entries := list(_entries(file, content_of(now, file))):
            if moved is None:
                moved = {entry.selector for old in gone for entry in _entries(old, content_of(then, old))}
            had = {(entry.selector, entry.owner) for entry in _entries(file, content_of(then, file))}
            yield from (e for e in entries if (e.selector, e.owner) not in had and e.selector not in moved)


def _entries(file: str, content: bytes | None) -> Iterator[_Entry]:
    documents = []
    with contextlib.suppress(yamlio.YamlError):
        if content and _SIGN.search(content):
            documents = yamlio.parse(content, lines=True, unique_keys=False)
    for document in documents:
        value, owner = document.value, None
        if posixpath.basename(file) in NAMES and not text_at(value, "apiVersion").startswith(KUSTOMIZATION.group):
            is_component = text_at(value, "kind") == "Component"
            holder, found = _Holder.COMPONENT if is_component else _Holder.OVERLAY, selectors(value)
        elif text_at(value, "kind"):
            holder, found, owner = _Holder.SPEC, _spec_selectors(value), ObjectId.of(value)
        else:
            holder, found = _Holder.REPLACEMENTS, replacement_selectors(value)
        yield from (_Entry(selector, holder, file, document.lines.get(place), owner) for place, selector in found)


def _spec_selectors(manifest: Json) -> Iterator[tuple[FieldPath, Selector]]:
    kind = ObjectId.of(manifest).type
    if kind == KUSTOMIZATION:
        yield from selectors(manifest, ("spec",))
    for n, _ in enumerate(list_at(manifest, "spec", "postRenderers") if kind == HELM_RELEASE else ()):
        yield from selectors(manifest, ("spec", "postRenderers", n, "kustomize"))


def _builds(entry: _Entry, evaluations: list[Evaluation]) -> list[_Build]:
    """The distinct builds that have the entry. There are none if one of them cannot be asked."""
    builds = list(_of_spec(entry, evaluations) if entry.owner else _of_file(entry, evaluations))
    distinct: dict[Hashable, _Build] = {}
    for build in builds:
        recipe, plan = build.evaluation.recipe, _plan(build.evaluation)
        if (
            recipe is None
            or not build.evaluation.is_complete
            or (plan and (plan.runs_plugins or plan.has_remote_bases))
        ):
            return []
        is_base = plan and build.folder != plan.folder
        distinct.setdefault(build.folder if is_base else plan.fingerprint if plan else recipe.fingerprint, build)
    return list(distinct.values())


def _of_spec(entry: _Entry, evaluations: list[Evaluation]) -> Iterator[_Build]:
    assert entry.owner is not None
    # A parent may fill a variable in, and then no spec has the entry as it is written.
    if "${" in repr(entry.selector):
        return
    alike = (e for e in evaluations if e.id.type == entry.owner.type)
    having = [e for e in alike if entry.selector in dict(_spec_selectors(e.owner.manifest)).values()]
    for evaluation in [e for e in having if e.id.name == entry.owner.name] or having:
        if plan := _plan(evaluation):
            top = next(path for path in plan.kustomizations if posixpath.dirname(path) == plan.folder)
            yield _Build(evaluation, plan.folder, top)
        else:
            yield _Build(evaluation)


def _of_file(entry: _Entry, evaluations: list[Evaluation]) -> Iterator[_Build]:
    for evaluation in evaluations:
        recipe, plan = evaluation.recipe, _plan(evaluation)
        if not (recipe and plan and entry.file in recipe.input_text.paths):
            continue
        listed = (path for path, use in plan.uses.items() if use.field == "replacements")
        for path in listed if entry.holder is _Holder.REPLACEMENTS else plan.kustomizations:
            if plan.tree.origin(path) == entry.file:
                folder = posixpath.dirname(path) if entry.holder is _Holder.OVERLAY else plan.folder
                yield _Build(evaluation, folder, path)


def _plan(evaluation: Evaluation) -> Plan | None:
    return evaluation.recipe.plan if isinstance(evaluation.recipe, KustomizationRecipe) else None


def _unmatched_in(build: _Build, entries: list[_Entry]) -> list[_Entry]:
    render = partial(_probed_build if build.path else _probed_release, build)
    found = unmatched(list(dict.fromkeys(entry.selector for entry in entries)), render)
    return [entry for entry in entries if entry.selector in found]


def _probed_build(build: _Build, probes: Probes) -> Rendering:
    recipe, plan = build.evaluation.recipe, _plan(build.evaluation)
    assert isinstance(recipe, KustomizationRecipe) and plan
    is_listed = build.path not in plan.kustomizations
    document: Any = yamlio.load(plan.inputs[build.path]) if is_listed else plan.kustomizations[build.path]
    changed = probed(document, (replacement_selectors if is_listed else selectors)(document), probes)
    if changed == document:
        return Rendering.failure()
    if is_listed:
        plan = replace(plan, inputs={**plan.inputs, build.path: to_bytes(yamlio.dump(changed))})
    else:
        plan = replace(plan, kustomizations={**plan.kustomizations, build.path: changed})
    return recipe.renderer.without_key().render(recipe.target, recipe.variables, replace(plan, folder=build.folder))


def _probed_release(build: _Build, probes: Probes) -> Rendering:
    # Most runs render no chart, and never load these.
    from kubectl_fluxdiff.kinds.helm.decision import BASE_REVISION, Decision, ReleaseAction
    from kubectl_fluxdiff.kinds.helm.recipes import ReleaseRecipe

    recipe, rendering = build.evaluation.recipe, build.evaluation.rendering
    if not (isinstance(recipe, ReleaseRecipe) and rendering and rendering.operation):
        return Rendering.failure()
    release = recipe.inputs.release
    manifest = probed(release.manifest, _spec_selectors(release.manifest), probes)
    # A rendering lacks the hooks that do not run this time, so they are made into plain objects.
    manifest["spec"]["postRenderers"].append({"kustomize": {"patches": [_UNHOOK]}})
    inputs = replace(recipe.inputs, release=replace(release, manifest=manifest))
    upgrade = Decision(ReleaseAction.UPGRADE, revision=BASE_REVISION)
    decision = upgrade if rendering.operation.upgrades else Decision(ReleaseAction.INSTALL)
    result = recipe.renderer.render(inputs, decision, recipe.apis)
    doubtful = (recipe.is_alone and result.seeks_crds and _seeks_custom_kind(probes)) or any(
        rendered.has_unknown_name for rendered in result.objects
    )
    return Rendering.failure() if doubtful else result


def _seeks_custom_kind(probes: Probes) -> bool:
    """A chart may make custom resources only where it finds their CRDs, which a run with no cluster may lack."""
    known = {"", *(kind.name for kind in builtin_kinds())}
    return any(dict(selector.fields).get("kind", "") not in known for selector in probes)

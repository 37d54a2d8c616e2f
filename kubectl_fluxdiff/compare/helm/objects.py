"""A release's objects, before the merge and after it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.renderings import compare_renderings
from kubectl_fluxdiff.documents import FieldPath, leaves, map_leaves, text_at
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.rendering import Cause, RenderedObject, Rendering, Unknown
from kubectl_fluxdiff.render.helm.manifest import crd_files, hook_events, read_manifest
from kubectl_fluxdiff.report import Action, Caveat

_BASE = "the base"


@dataclass(frozen=True)
class Side:
    release: HelmRelease
    chart_name: str
    rendering: Rendering
    deployed: bool = False
    """It was read from the cluster, so it does not know which of its fields are secret or generated."""

    def by_id(self, identify: Callable[[ObjectId], ObjectId]) -> dict[ObjectId, RenderedObject]:
        namespace = self.release.release_namespace
        return {identify(r.id._replace(namespace=r.id.namespace or namespace)): r for r in self.rendering.objects}


def object_outcomes(old: Side | None, new: Side | None, identify: Callable[[ObjectId], ObjectId]) -> Iterator[Outcome]:
    before, after = (side.by_id(identify) if side else {} for side in (old, new))
    deployed = old is not None and old.deployed
    for id, rendered in after.items():
        if deployed:
            outcome = replace(compare_renderings(id, before.get(id), rendered, _BASE, None), earlier=None)
        else:
            outcome = _compare_renders(id, before.get(id), rendered)
        events = hook_events(rendered.content) if outcome.action is not Action.UNCHANGED else ""
        yield replace(outcome, notes=("it is a hook", *outcome.notes)) if events else outcome
    for id, rendered in before.items():
        if old and id not in after:
            reason = _reason_to_keep(rendered, old.release, new)
            action, notes = (Action.SKIPPED, (reason,)) if reason else (Action.DELETED, ())
            yield Outcome(id, rendered.content["apiVersion"], action, notes, earlier=None if deployed else rendered)


def reason_to_reinstall(old: Side, new: Side) -> str | None:
    """helm-controller's action.ReleaseTargetChanged."""
    pairs = {
        "storage namespace": (old.release.storage_namespace, new.release.storage_namespace),
        "target namespace": (old.release.release_namespace, new.release.release_namespace),
        "name": (old.release.release_name, new.release.release_name),
        "chart's name": (old.chart_name, new.chart_name),
    }
    changed = next((what for what, (before, after) in pairs.items() if before != after), None)
    return changed and f"the release's {changed} changes, so Flux uninstalls it and installs it again"


def reinstalled(outcome: Outcome, reason: str) -> Outcome:
    survives = outcome.rendered is None or _is_kept(outcome.rendered) or hook_events(outcome.rendered.content)
    if survives or outcome.action not in (Action.CONFIGURED, Action.UNCHANGED):
        return outcome
    return replace(outcome, action=Action.REPLACED, notes=(reason, *outcome.notes))


def crd_outcomes(old: Mapping[str, bytes], new: Mapping[str, bytes], release: HelmRelease) -> Iterator[Outcome]:
    """For the `crds/` folders of two charts. Helm deletes none of these."""
    policy = text_at(release.spec, "upgrade" if old else "install", "crds") or "Create"
    before, after = (
        {ObjectId.of(crd): RenderedObject(crd) for file in sorted(files) for crd in read_manifest(file)}
        for files in (crd_files(old) - crd_files(new), crd_files(new) - crd_files(old))
    )
    for id, rendered in after.items():
        outcome = compare_renderings(id, before.get(id), rendered, _BASE, None)
        if policy == "CreateReplace" or (policy, outcome.action) == ("Create", Action.CREATED):
            yield outcome
        elif outcome.action is not Action.UNCHANGED:
            yield Outcome.of(rendered, id, Action.SKIPPED, f"the chart changes it, but the crds policy is {policy}")


def _is_kept(rendered: RenderedObject) -> bool:
    return text_at(rendered.content, "metadata", "annotations", "helm.sh/resource-policy") == "keep"


def _reason_to_keep(rendered: RenderedObject, release: HelmRelease, new: Side | None) -> str | None:
    if hook_events(rendered.content):
        return "it is a hook that no longer runs"
    if new and new.rendering.gap:
        return f"it may have left the release, but {new.rendering.gap}"
    if _is_kept(rendered):
        return "it stays: it is marked helm.sh/resource-policy: keep"
    if new is None and release.spec.get("suspend"):
        return "it stays: Flux does not uninstall a suspended HelmRelease"
    return None


def _compare_renders(id: ObjectId, old: RenderedObject | None, new: RenderedObject) -> Outcome:
    """Both sides mark what is generated in the same words, so the text around it compares as any other."""
    outcome = compare_renderings(id, old and _generated_as_text(old), _generated_as_text(new), _BASE, None)
    generates = any(_is_generated(leaf) for _, leaf in leaves(new.content))
    return replace(outcome, caveats=outcome.caveats | {Caveat.GENERATED_VALUE}) if generates else outcome


def _generated_as_text(rendered: RenderedObject) -> RenderedObject:
    def as_text(_: FieldPath, leaf: Any) -> Any:
        return leaf.text if _is_generated(leaf) else leaf

    return replace(rendered, content=map_leaves(rendered.content, as_text), masked=map_leaves(rendered.masked, as_text))


def _is_generated(leaf: Any) -> bool:
    return isinstance(leaf, Unknown) and leaf.cause is Cause.GENERATED

"""A release's objects, before the merge and after it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from kubectl_fluxdiff.compare.helm.chart_labels import with_chart_labels_folded
from kubectl_fluxdiff.compare.helm.objects import with_generated_as_text
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.state import Origin
from kubectl_fluxdiff.model.helm_release import CrdAction, HelmRelease, why_kept
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.rendering import Part, RenderedObject, Rendering
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.released.objects import compare_renderings
from kubectl_fluxdiff.render.helm.manifest import crd_files, hook_events, read_manifest
from kubectl_fluxdiff.report import Action
from kubectl_fluxdiff.sanitizer.text import KnownSecrets

_BASE = "the base"


@record
class Side:
    release: HelmRelease
    chart_name: str
    rendering: Rendering
    deployed: bool = False
    """It was read from the cluster, so it does not know which of its fields are secret or generated."""

    def by_id(self, identify: Callable[[ObjectId], ObjectId]) -> dict[ObjectId, RenderedObject]:
        """Without the chart's CRDs, which `crd_outcomes` compares, and without the Namespace that Helm creates."""
        templated = (rendered for rendered in self.rendering.objects if rendered.part in (Part.MANIFEST, Part.HOOK))
        return {identify(self.release.place(rendered.id)): rendered for rendered in templated}


def object_outcomes(old: Side | None, new: Side | None, identify: Callable[[ObjectId], ObjectId]) -> Iterator[Outcome]:
    before, after = (side.by_id(identify) if side else {} for side in (old, new))
    deployed = old is not None and old.deployed
    for id, rendered in after.items():
        compare = partial(compare_renderings, id, since=_BASE, spec=None)
        if deployed:
            outcome = replace(compare(before.get(id), rendered), earlier=None)
        else:
            outcome = with_generated_as_text(before.get(id), rendered, compare)
        is_hook = outcome.action is not Action.UNCHANGED and hook_events(rendered.content)
        yield replace(outcome, notes=("it is a hook", *outcome.notes)) if is_hook else outcome
    for id, rendered in before.items():
        if old and id not in after:
            reason = _reason_to_keep(rendered, old.release, new)
            action, notes = (Action.SKIPPED, (reason,)) if reason else (Action.DELETED, ())
            yield Outcome(id, rendered.content["apiVersion"], action, notes, earlier=None if deployed else rendered)


def reason_to_reinstall(old: Side, new: Side) -> str | None:
    def target(side: Side) -> dict[str, str]:
        return {
            "storage namespace": side.release.storage_namespace,
            "target namespace": side.release.release_namespace,
            "name": side.release.release_name,
            "chart's name": side.chart_name,
        }

    changed = next((what for what, value in target(old).items() if target(new)[what] != value), None)
    return changed and f"the release's {changed} changes, so Flux uninstalls it and installs it again"


def reinstalled(outcome: Outcome, reason: str) -> Outcome:
    content = outcome.rendered and outcome.rendered.content
    survives = not content or why_kept(content, uninstall=True) or hook_events(content)
    if survives or outcome.action not in (Action.CONFIGURED, Action.UNCHANGED):
        return outcome
    return replace(outcome, action=Action.REPLACED, notes=(reason, *outcome.notes))


def crd_outcomes(old: Mapping[str, bytes], new: Mapping[str, bytes], release: HelmRelease) -> Iterator[Outcome]:
    """For the `crds/` folders of two charts. Helm deletes none of these."""
    upgrade = bool(old)
    installed_server_side = release.applies_server_side(upgrade=False)
    server_side = release.applies_server_side(upgrade=upgrade, last_time=installed_server_side)
    before, after = (
        {ObjectId.of(crd): RenderedObject(crd) for file in sorted(files) for crd in read_manifest(file)}
        for files in (crd_files(old) - crd_files(new), crd_files(new) - crd_files(old))
    )
    for id, rendered in after.items():
        outcome = compare_renderings(id, before.get(id), rendered, _BASE, None)
        if release.crd_action(exists=id in before, upgrade=upgrade, server_side=server_side) is not CrdAction.SKIP:
            yield outcome
        elif outcome.action is not Action.UNCHANGED:
            policy = release.crd_policy(upgrade=upgrade)
            yield Outcome.of(rendered, id, Action.SKIPPED, f"the chart changes it, but the crds policy is {policy}")


def fold_chart_labels(outcome: Outcome, known: KnownSecrets) -> Outcome:
    origin = Origin(renderings=tuple(filter(None, [outcome.earlier])))
    return with_chart_labels_folded(outcome=outcome, origin=origin, known=known)


def _reason_to_keep(rendered: RenderedObject, release: HelmRelease, new: Side | None) -> str | None:
    if hook_events(rendered.content):
        return "it is a hook that no longer runs"
    if new and new.rendering.gap:
        return f"it may have left the release, but {new.rendering.gap}"
    reason = why_kept(rendered.content, uninstall=new is None) or (None if new else release.reason_to_orphan())
    return reason and f"it stays: {reason}"

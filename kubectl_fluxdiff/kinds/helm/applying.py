"""What Helm does with each part of a release, and in which order, whichever state it is compared with."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.kinds.helm.owner import CrdAction, HelmRelease, hook_names, outlasts_its_run, why_kept
from kubectl_fluxdiff.model.objects import CONFIG_MAP, SECRET
from kubectl_fluxdiff.model.rendering import Operation, Part, RenderedObject
from kubectl_fluxdiff.model.report import CHANGES, Action
from kubectl_fluxdiff.model.stages import Stage
from kubectl_fluxdiff.sanitizer.twins import shown_id
from kubectl_fluxdiff.support.documents import mapping_at
from kubectl_fluxdiff.support.unknown import as_written

Compare = Callable[[RenderedObject], Outcome]
_DROPS_KEY = "it loses its key that has no value if this is the release's first upgrade, which git does not tell"


def as_helm_applies(evaluation: Evaluation, rendered: RenderedObject, compare: Compare) -> Outcome:
    """Adjust the result of `compare` for Helm's CRDs, hooks and reinstalls."""
    release, operation = evaluation.owner, evaluation.rendering and evaluation.rendering.operation
    if not (operation and isinstance(release, HelmRelease)):
        return compare(rendered)
    if rendered.part is Part.CRD:
        return _crd(release, operation, compare(replace(rendered, skip_reason=None)))
    outcome = compare(rendered)
    if rendered.part is Part.HOOK:
        runs = outcome.action is not Action.UNCHANGED
        return replace(outcome, notes=("it is a hook", *outcome.notes)) if runs else outcome
    if rendered.part is Part.NAMESPACE:
        return outcome if outcome.action is Action.CREATED else Outcome.of(rendered, outcome.id, Action.UNCHANGED)
    exists = outcome.action in (Action.CONFIGURED, Action.UNCHANGED) and outcome.owner == release.id
    recorded = evaluation.applied.rendering and evaluation.applied.rendering.find(outcome.id)
    if operation.reinstalls and exists and not why_kept((recorded or rendered).content, uninstall=True):
        return replace(outcome, action=Action.REPLACED, notes=(operation.reinstalls, *outcome.notes))
    renamed = isinstance(evaluation.before, HelmRelease) and evaluation.before.helm_metadata != release.helm_metadata
    if operation.reinstalls and renamed and outcome.action is Action.UNCHANGED:
        return replace(outcome, action=Action.CONFIGURED, notes=("it is kept, and Helm marks it with the new release",))
    if outcome.action is Action.UNCHANGED and _may_lose_a_key(evaluation, operation, rendered):
        return Outcome.of(rendered, outcome.id, Action.SKIPPED, _DROPS_KEY)
    return outcome


def _may_lose_a_key(evaluation: Evaluation, operation: Operation, rendered: RenderedObject) -> bool:
    """An install stores a key with no value as empty, and Helm 3's next patch removes it."""
    is_from_git = evaluation.applied.rendering and evaluation.applied.rendering.operation
    patches = operation.acts and operation.upgrades and not evaluation.owner.controller.rules.has_helm_4
    has_no_value = rendered.id.type in (CONFIG_MAP, SECRET) and None in mapping_at(rendered.content, "data").values()
    return bool(is_from_git and patches and has_no_value)


def _crd(release: HelmRelease, operation: Operation, outcome: Outcome) -> Outcome:
    assert outcome.rendered is not None
    exists = outcome.action is not Action.CREATED
    action = release.crd_action(exists=exists, upgrade=operation.upgrades, server_side=operation.server_side)
    if action is not CrdAction.SKIP or outcome.action is Action.UNCHANGED:
        return outcome
    policy = release.crd_policy(upgrade=operation.upgrades)
    note = f"the chart {'changes' if exists else 'brings'} it, but the crds policy is {policy}"
    return Outcome.of(outcome.rendered, outcome.id, Action.SKIPPED, note)


def needs_live(release: HelmRelease, operation: Operation, rendered: RenderedObject) -> bool:
    if rendered.part is Part.HOOK:
        return operation.certain and outlasts_its_run(rendered.content)
    return operation.acts or corrects_drift(release, operation, rendered)


def corrects_drift(release: HelmRelease, operation: Operation, stored: RenderedObject) -> bool:
    return release.corrects_drift(stored.content) and not (release.is_suspended or operation.stalled)


def with_helms_order(evaluation: Evaluation, outcomes: list[Outcome]) -> list[Outcome]:
    release, operation = evaluation.owner, evaluation.rendering and evaluation.rendering.operation
    assert isinstance(release, HelmRelease)
    if operation and operation.acts:
        outcomes = list(_after_refusals(release, operation, outcomes))
    if (evaluation.removed and not evaluation.orphans) or (operation and operation.reinstalls):
        applied = {outcome.id for outcome in outcomes if outcome.action is not Action.SKIPPED}
        hooks = {hook.id: hook for hook in _uninstall_hooks(evaluation, release) if hook.id not in applied}
        outcomes = [*hooks.values(), *(outcome for outcome in outcomes if outcome.id not in hooks)]
    return outcomes


def _uninstall_hooks(evaluation: Evaluation, release: HelmRelease) -> Iterator[Outcome]:
    """Only their names are shown, since the merge does not change their text."""
    if not evaluation.applied.rendering:
        return
    for hook in evaluation.applied.rendering.delete_hooks:
        if release.runs_hook(as_written(hook.content), "uninstall"):
            id = (evaluation.before or release).place(shown_id(hook))
            yield Outcome(id, hook.content["apiVersion"], Action.CREATED, ("it is a hook of the uninstall",))


def _after_refusals(release: HelmRelease, operation: Operation, outcomes: list[Outcome]) -> Iterator[Outcome]:
    """The outcomes are in the order in which Helm applies the manifest."""
    refused = [
        o
        for o in outcomes
        if o.action is Action.FAILED and o.stops_at and o.rendered and o.rendered.part is Part.MANIFEST
    ]
    if not refused:
        yield from outcomes
        return
    # Helm finds an unknown kind, or an object that it may not take over, before it sends anything.
    starts = all(outcome.said_by_server for outcome in refused)
    updates = operation.upgrades or any(o.current and o.rendered and o.rendered.part is Part.MANIFEST for o in outcomes)
    undone = operation.upgrades and release.rolls_back
    cleans_up = operation.upgrades and release.options(upgrade=True).get("cleanupOnFail")
    first_hook = "pre-upgrade" if operation.upgrades else "pre-install"
    aborted = False
    for outcome in outcomes:
        rendered, stops = outcome.rendered, False
        if rendered and rendered.part is Part.HOOK:
            stops = not starts or first_hook not in hook_names(rendered.content)
        elif rendered and rendered.part is Part.MANIFEST:
            stops = not starts or aborted or undone or bool(cleans_up and outcome.action is Action.CREATED)
        if outcome in refused:
            # Helm goes on when it cannot update an object, and stops when it cannot create one.
            aborted |= updates and outcome.current is None
            yield replace(outcome, stops_at=Stage.PRUNING)
        elif stops and outcome.action in CHANGES and not operation.reinstalls:
            note = "held up until the failure in its HelmRelease is mended"
            yield replace(outcome, held_up=True, notes=(*outcome.notes, note))
        else:
            yield outcome

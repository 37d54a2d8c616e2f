"""What follows from the order in which Helm works: the hooks of an uninstall, and what a refused object holds up."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.discover.snapshot import Evaluation
from kubectl_fluxdiff.model.helm_release import HelmRelease, hook_names
from kubectl_fluxdiff.model.rendering import Operation, Part, as_written
from kubectl_fluxdiff.model.stages import Stage
from kubectl_fluxdiff.report import CHANGES, Action
from kubectl_fluxdiff.sanitizer.twins import shown_id


def with_helms_order(member: Evaluation, outcomes: list[Outcome]) -> list[Outcome]:
    """The outcomes of any other kind of owner stay as they are."""
    release, operation = member.owner, member.rendering and member.rendering.operation
    if not isinstance(release, HelmRelease):
        return outcomes
    if operation and operation.acts:
        outcomes = list(_after_refusals(release, operation, outcomes))
    if (member.removed and not member.orphans) or (operation and operation.reinstalls):
        applied = {outcome.id for outcome in outcomes if outcome.action is not Action.SKIPPED}
        hooks = {hook.id: hook for hook in _uninstall_hooks(member, release) if hook.id not in applied}
        outcomes = [*hooks.values(), *(outcome for outcome in outcomes if outcome.id not in hooks)]
    return outcomes


def _uninstall_hooks(member: Evaluation, release: HelmRelease) -> Iterator[Outcome]:
    """Only their names are shown, since the merge does not change their text."""
    if not member.applied.rendering:
        return
    for hook in member.applied.rendering.delete_hooks:
        if release.runs_hook(as_written(hook.content), "uninstall"):
            id = (member.before or release).place(shown_id(hook))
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

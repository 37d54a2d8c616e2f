"""What Helm does with each part of a release, whichever state it is compared with."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.discover.snapshot import Evaluation
from kubectl_fluxdiff.documents import FieldPath, Json, leaves, map_leaves, mapping_at
from kubectl_fluxdiff.model.helm_release import HOOK, CrdAction, HelmRelease, why_kept
from kubectl_fluxdiff.model.objects import CRD, HELM_RELEASE, ObjectId, labelled_owner
from kubectl_fluxdiff.model.rendering import Cause, Operation, Part, RenderedObject, Unknown
from kubectl_fluxdiff.report import Action, Caveat

Compare = Callable[[RenderedObject], Outcome]


def as_helm_applies(member: Evaluation, rendered: RenderedObject, compare: Compare) -> Outcome:
    """Adjust the result of `compare` for Helm's CRDs, hooks and reinstalls. Other owners' objects pass unchanged."""
    release, operation = member.owner, member.rendering and member.rendering.operation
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
    recorded = member.applied.rendering and member.applied.rendering.find(outcome.id)
    if operation.reinstalls and exists and not why_kept((recorded or rendered).content, uninstall=True):
        return replace(outcome, action=Action.REPLACED, notes=(operation.reinstalls, *outcome.notes))
    renamed = isinstance(member.before, HelmRelease) and member.before.helm_metadata != release.helm_metadata
    if operation.reinstalls and renamed and outcome.action is Action.UNCHANGED:
        return replace(outcome, action=Action.CONFIGURED, notes=("it is kept, and Helm marks it with the new release",))
    return outcome


def _crd(release: HelmRelease, operation: Operation, outcome: Outcome) -> Outcome:
    assert outcome.rendered is not None
    exists = outcome.action is not Action.CREATED
    action = release.crd_action(exists=exists, upgrade=operation.upgrades, server_side=operation.server_side)
    if action is not CrdAction.SKIP or outcome.action is Action.UNCHANGED:
        return outcome
    policy = release.crd_policy(upgrade=operation.upgrades)
    note = f"the chart {'changes' if exists else 'brings'} it, but the crds policy is {policy}"
    return Outcome.of(outcome.rendered, outcome.id, Action.SKIPPED, note)


def is_from_crds_folder(live: Json) -> bool:
    """Whether a CRD came from a chart's `crds/` folder, whose files are not templates and so hold no secret value.

    Helm annotates whatever it renders from a template, whereas these CRDs get only Flux's labels.
    """
    annotations = mapping_at(live, "metadata", "annotations")
    is_rendered = HOOK in annotations or "meta.helm.sh/release-name" in annotations
    return ObjectId.of(live).type == CRD and bool(labelled_owner(live, HELM_RELEASE)) and not is_rendered


def with_generated_as_text(old: RenderedObject | None, new: RenderedObject, compare: Callable[..., Outcome]) -> Outcome:
    """Both renderings use the same placeholder for a generated value, so comparing them as text shows other edits."""
    uncertain = (side for side in (old, new) if side and side.has_unknowns)
    if old is new or not any(_is_generated(leaf) for side in uncertain for _, leaf in leaves(side.content)):
        return compare(old, new)
    outcome = compare(old and _generated_as_text(old), _generated_as_text(new))
    return replace(outcome, caveats=outcome.caveats | {Caveat.GENERATED_VALUE})


def _generated_as_text(rendered: RenderedObject) -> RenderedObject:
    def as_text(_: FieldPath, leaf: Any) -> Any:
        return leaf.text if _is_generated(leaf) else leaf

    return replace(rendered, content=map_leaves(rendered.content, as_text), masked=map_leaves(rendered.masked, as_text))


def _is_generated(leaf: Any) -> bool:
    return isinstance(leaf, Unknown) and leaf.cause is Cause.GENERATED

"""The renderings that `build` prints, in their order."""

from dataclasses import replace

from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.model.objects import OVERLAY, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Rendering


def in_flux_order(members: list[Evaluation]) -> list[Evaluation]:
    """Put each parent before its descendants, in the order in which it lists them. HelmReleases go last."""
    remaining = {member.id: member for member in members}
    ordered = []

    def visit(id: ObjectId) -> None:
        if member := remaining.pop(id, None):
            ordered.append(member)
            for child in member.placed:
                visit(child)

    for member in members:
        visit(member.id)
    return sorted(ordered, key=lambda member: member.producer.reported_with_parent)


def rendering_of(member: Evaluation, snapshot: Snapshot) -> Rendering:
    rendering = member.rendering if member.rendering and not member.removed else None
    if member.producer.reported_with_parent or member.id.type == OVERLAY:
        return replace(rendering or Rendering(), problems=member.problems)
    skipped = Problem.warning(f"skipped: {member.skip_reason or 'the checkout removes it'}")
    rendering = rendering or Rendering(problems=(skipped,))
    problems = (
        replace(snapshot.located(p), kustomization=member.owner.shown_id.key, owner_kind=member.id.kind)
        for p in rendering.problems
    )
    return replace(rendering, problems=tuple(problems))

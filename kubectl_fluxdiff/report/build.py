"""The renderings that `build` prints, in their order."""

from dataclasses import replace

from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.model.objects import OVERLAY, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Rendering


def in_flux_order(evaluations: list[Evaluation]) -> list[Evaluation]:
    """Put each parent before its descendants, in the order in which it lists them. HelmReleases go last."""
    remaining = {evaluation.id: evaluation for evaluation in evaluations}
    ordered = []

    def visit(id: ObjectId) -> None:
        if evaluation := remaining.pop(id, None):
            ordered.append(evaluation)
            for child in evaluation.placed:
                visit(child)

    for evaluation in evaluations:
        visit(evaluation.id)
    return sorted(ordered, key=lambda evaluation: not evaluation.heads_section)


def rendering_of(evaluation: Evaluation, snapshot: Snapshot) -> Rendering:
    rendering = evaluation.rendering if evaluation.rendering and not evaluation.removed else None
    if not evaluation.heads_section or evaluation.id.type == OVERLAY:
        return replace(rendering or Rendering(), problems=evaluation.problems)
    skipped = Problem.warning(f"skipped: {evaluation.skip_reason or 'the checkout removes it'}")
    rendering = rendering or Rendering(problems=(skipped,))
    problems = (
        replace(snapshot.located(p), kustomization=evaluation.owner.shown_id.key, owner_kind=evaluation.id.kind)
        for p in rendering.problems
    )
    return replace(rendering, problems=tuple(problems))

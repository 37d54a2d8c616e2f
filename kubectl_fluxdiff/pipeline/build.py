"""A build: the objects that Flux will apply, in their order."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from kubectl_fluxdiff.engine.clusters import ClusterRun, for_each
from kubectl_fluxdiff.engine.query import Query
from kubectl_fluxdiff.engine.selection import require_names
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.model.objects import OVERLAY, ObjectId
from kubectl_fluxdiff.model.problems import FieldProblem, Problem, counted, said_once
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.model.report import BuildReport, BuiltObject
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.placeholders import printable_manifest
from kubectl_fluxdiff.states.choice import state_of


def build(runs: Sequence[ClusterRun], base: str | None, *, show_secrets: bool, locates: bool) -> BuildReport:
    """With the commit `base`, only what is created or changed since. `locates` finds the file of each object."""
    results, failures = for_each(runs, partial(_evaluated, base=base))
    require_names(runs[0].query, [snapshot for _, (snapshot, _) in results])
    built = [
        (run.name, snapshot, evaluation, _rendering_of(evaluation, snapshot), changed)
        for run, (snapshot, changed) in results
        for evaluation in _asked(snapshot, run.query)
    ]
    gate = Gate(runs[0].setup.secrets, (rendering for *_, rendering, _ in built))
    objects, unfit = [], 0
    problems = [problem for _, (snapshot, _) in results for problem in snapshot.problems]
    for cluster, snapshot, evaluation, rendering, changed in built:
        if changed is None or evaluation.failed or evaluation.id in changed:
            problems += (replace(p, cluster=cluster) if len(runs) > 1 else p for p in rendering.problems)
        for rendered in rendering.objects:
            if not rendered.skip_reason and (changed is None or rendered.id in changed.get(evaluation.id, ())):
                manifest, has_placeholders = printable_manifest(rendered, show_secrets=show_secrets)
                source = gate.message(_source(rendered, evaluation, snapshot)) if locates else ""
                objects.append(BuiltObject(manifest, cluster, source))
                unfit += has_placeholders
    if unfit:
        hint = "" if show_secrets else "; --show-secrets prints the values that are known"
        said = f"placeholders stand for secret values in {counted(unfit, 'object')}: do not apply this output{hint}"
        problems.append(Problem.warning(said))
    return BuildReport(tuple(objects), (*failures, *said_once(map(gate.problem, problems))))


def _evaluated(run: ClusterRun, base: str | None) -> tuple[Snapshot, dict[ObjectId, set[ObjectId]] | None]:
    """The merge and, given a base, the owners that the change reaches, each with its new and changed objects."""
    if base is None:
        return state_of(run.setup).snapshot(run.query), None
    transition = state_of(run.setup, base).changed_to_checkout(run.query, exhaustive=False)
    merge, before, changed = transition.merge, transition.before, {}
    for evaluation in merge.selected:
        earlier = before.applied(evaluation.owner).rendering or Rendering()
        ids = {own.id for own in evaluation.objects if earlier.by_id.get(own.id) != own}
        if ids or (evaluation.skip_reason and transition.baseline.has_new_inputs(evaluation)):
            changed[evaluation.id] = ids
    return merge, changed


def _asked(snapshot: Snapshot, query: Query) -> list[Evaluation]:
    # A child that the named owner removes is no part of that owner's build.
    names = query.names
    asked = [e for e in snapshot.selected if not e.removed or query.recursive or not names or e.id.name in names]
    # A FluxInstance is left out, because its objects are rendered only in part.
    return [evaluation for evaluation in _in_flux_order(asked) if not evaluation.owner.rendered_in_part]


def _source(rendered: RenderedObject, evaluation: Evaluation, snapshot: Snapshot) -> str:
    """An object of a chart, or of a generator, is put down to the file of its owner."""
    place = snapshot.located(FieldProblem("warning", "", subject=rendered.id), evaluation)
    return f"{place.file}:{place.line or 1}" if place.file else str(evaluation.owner.shown_id)


def _in_flux_order(evaluations: list[Evaluation]) -> list[Evaluation]:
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


def _rendering_of(evaluation: Evaluation, snapshot: Snapshot) -> Rendering:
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

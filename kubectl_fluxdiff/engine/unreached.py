"""A remote base that this run cannot reach says nothing of Flux, so what needs it is skipped and does not fail."""

from dataclasses import replace

from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.support.records import record


@record
class Unreached(Problem):
    host: str = ""


def skipping_unreached(snapshot: Snapshot, base: Snapshot | None = None) -> Snapshot:
    """An owner that lacks a remote base only at the `base` is skipped too: there is nothing to compare it with."""
    hosts: set[str] = set()

    def skipped(evaluation: Evaluation) -> Evaluation:
        old = base.evaluations.get(evaluation.id) if base else None
        cause = old if old and evaluation.objects and not evaluation.failed else evaluation
        if not (cause.rendering and cause.failed):
            return evaluation
        problem = next((problem for problem in cause.rendering.problems if isinstance(problem, Unreached)), None)
        if problem is None:
            return evaluation
        hosts.add(problem.host)
        reason = cause.error if cause is evaluation else f"at the base, {cause.error}"
        return replace(evaluation, rendering=None, skip_reason=reason)

    selected = {evaluation.id: skipped(evaluation) for evaluation in snapshot.selected}
    words = "what needs a remote base or file from {} is skipped, since this run cannot get it"
    warnings = (Problem("warning", words.format(host), about_run=True) for host in sorted(hosts))
    return replace(
        snapshot,
        evaluations={id: selected.get(id, evaluation) for id, evaluation in snapshot.evaluations.items()},
        selected=tuple(selected.values()),
        problems=(*snapshot.problems, *warnings),
    )

"""A comparison: two clusters of the checkout in, a report out."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kubectl_fluxdiff.compare.clusters import Side, pairs_of
from kubectl_fluxdiff.engine.clusters import ClusterRun
from kubectl_fluxdiff.engine.query import Query
from kubectl_fluxdiff.engine.selection import NothingSelectedError, absent
from kubectl_fluxdiff.engine.snapshot import Snapshot, run_warnings
from kubectl_fluxdiff.model.objects import HELM_RELEASE
from kubectl_fluxdiff.model.report import ComparisonReport
from kubectl_fluxdiff.report.clusters import comparison_report
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.errors import FluxdiffError


def compare_clusters(runs: Sequence[ClusterRun], evaluate: Callable[[ClusterRun], Snapshot]) -> ComparisonReport:
    """Compare the first of `runs` with the last."""
    sides = parallel_map(lambda run: Side(run.name, _snapshot(run, evaluate)), runs)
    query, selected = runs[0].query, [evaluation for side in sides for evaluation in side.snapshot.selected]
    if missing := set(query.names) - {evaluation.id.name for evaluation in selected}:
        raise FluxdiffError(absent(min(missing), query, (e for s in sides for e in s.snapshot.evaluations.values())))
    if not selected:
        raise FluxdiffError(f"neither cluster has a {query.kind.name} that matches")
    first, second = sides[0], sides[-1]
    secrets = runs[0].setup.secrets
    report = comparison_report(first, second, list(pairs_of(first, second)), secrets)
    warnings = map(Gate(secrets).problem, run_warnings(side.snapshot for side in sides))
    return replace(report, problems=(*warnings, *report.problems))


def _snapshot(run: ClusterRun, evaluate: Callable[[ClusterRun], Snapshot]) -> Snapshot:
    """The whole cluster, in which only what the user asked about is selected.

    The rest tells whether an object is absent, or just has another owner. Its charts are not worth a download.
    """
    if run.query.is_whole:
        return evaluate(run)
    producers = {kind: producer for kind, producer in run.setup.producers.items() if kind != HELM_RELEASE}
    query = Query(namespaces=run.query.namespaces, cluster_path=run.query.cluster_path)
    whole = evaluate(ClusterRun(run.name, replace(run.setup, producers=producers), query))
    try:
        selected = evaluate(run).selected
    except NothingSelectedError:
        selected = ()
    return replace(whole, evaluations={**whole.evaluations, **{e.id: e for e in selected}}, selected=selected)

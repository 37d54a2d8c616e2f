"""A diff: two states in, a report out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.compare.comparison import Outcomes, compare
from kubectl_fluxdiff.engine.clusters import ClusterRun, for_each
from kubectl_fluxdiff.engine.coverage import Unjudged, unjudged_since
from kubectl_fluxdiff.engine.query import Query
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.selection import require_names
from kubectl_fluxdiff.engine.snapshot import Snapshot, by_cluster
from kubectl_fluxdiff.engine.state import Transition
from kubectl_fluxdiff.forecast.absent_images import ImageCheck
from kubectl_fluxdiff.forecast.risks import with_risks
from kubectl_fluxdiff.forecast.stalls import find_stalls, with_unset_variables
from kubectl_fluxdiff.kinds.helm.on_demand import edited_charts
from kubectl_fluxdiff.kinds.helm.reporting import untouched_followers
from kubectl_fluxdiff.kinds.kustomization.decryption.recipients import foreign_recipients
from kubectl_fluxdiff.kinds.kustomization.remote import REMOTE_ROOT, RemoteRoot, RemoteRootProducer
from kubectl_fluxdiff.model.objects import HELM_RELEASE
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import DiffReport, Judge
from kubectl_fluxdiff.pipeline.unmatched import unmatched_since
from kubectl_fluxdiff.report.diff import diff_report, remote_name
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.states.choice import state_of
from kubectl_fluxdiff.states.scratch.launch import Scratch


def diff(runs: Sequence[ClusterRun], base: str | None, *, whole: bool, exhaustive: bool) -> DiffReport:
    """Compare the checkout with the commit `base`, or else with each run's cluster, in one report.

    `whole` says that `runs` are all the clusters that the checkout has.
    """
    setup, query = runs[0].setup, runs[0].query
    images = ImageCheck(setup.runtime, setup.secrets)
    scratch = scratch_for(runs)

    def of_one(run: ClusterRun) -> list[tuple[DiffReport, Transition]]:
        return list(_with_remote_clusters(run, base, images, scratch, exhaustive=exhaustive))

    results, failures = for_each(runs, of_one)
    compared = [found for _, result in results for found in result]
    snapshots = [side for _, transition in compared for side in (transition.base, transition.merge) if side]
    require_names(query, snapshots)
    since = base or _applied_commit(setup, snapshots[0])
    is_all = bool(base) and whole and query.is_whole and not failures
    unjudged, idle = Unjudged(), list[Problem]()
    if since:
        unjudged = unjudged_since(setup, since, snapshots, whole=is_all)
        merges = [transition.merge for _, transition in compared]
        idle += unmatched_since(setup, since, merges, every_cluster=is_all, every_owner=query.is_whole)
        idle += dict.fromkeys(p for merge in merges for p in foreign_recipients(merge, setup.edits_since(since)))
    report = DiffReport.joined([report for report, _ in compared])
    sections = tuple(replace(s, untouched=s.untouched and s.id not in unjudged.suspects) for s in report.kustomizations)
    others = (*unjudged.problems, *idle, *images.warnings(), *scratch.warnings())
    problems = (*failures, *report.problems, *map(Gate(setup.secrets).problem, others))
    judge = Judge("cluster", runs[0].name) if setup.cluster else scratch.as_judge()
    return replace(report, kustomizations=sections, problems=problems, unjudged=unjudged.files, judge=judge)


def scratch_for(runs: Sequence[ClusterRun]) -> Scratch:
    setup = runs[0].setup
    mode = "never" if setup.cluster else setup.checks.scratch_cluster
    return Scratch(mode, setup.runtime, (run.setup.versions.kubernetes for run in runs))


def forecast(setup: RunSetup, transition: Transition) -> tuple[Transition, Outcomes]:
    """Return the change with the problems that will stall Flux, and its outcomes with their risks."""
    merge, unset = with_unset_variables(transition.merge, transition.predictor)
    stalls = find_stalls(merge, transition.before, setup.external)

    def connection(remote: str | None) -> Cluster | None:
        return setup.remote(remote) if remote else setup.cluster

    outcomes = compare(merge, transition.predictor, unset | stalls.until)
    outcomes = with_risks(merge, transition.before, outcomes, connection, setup.external)
    return replace(transition, merge=replace(merge, problems=(*merge.problems, *stalls.problems))), outcomes


def _with_remote_clusters(
    run: ClusterRun, base: str | None, images: ImageCheck, scratch: Scratch, *, exhaustive: bool
) -> Iterator[tuple[DiffReport, Transition]]:
    """Yield the diff of one cluster and, in a review, that of each remote cluster to which it sends Flux objects."""
    setup, query = run.setup, run.query
    transition, outcomes = forecast(
        setup, state_of(setup, base, scratch).changed_to_checkout(query, exhaustive=exhaustive)
    )
    merge = transition.merge
    if setup.checks.images:
        outcomes = images.marked(merge, outcomes)
    selected = tuple(evaluation for evaluation in merge.selected if evaluation.id.type != REMOTE_ROOT)
    shown = replace(merge, selected=selected, problems=(*merge.problems, *_about_charts(setup, transition, base)))
    yield diff_report(replace(transition, merge=shown), outcomes, setup.secrets, run.name), transition
    if transition.base is None or REMOTE_ROOT in setup.producers or (query.is_named and not query.recursive):
        return
    kinds = [*setup.producers, *([setup.on_demand.kind] if setup.on_demand else [])]
    remotely = replace(setup, producers={**setup.producers, REMOTE_ROOT: RemoteRootProducer()}, local_sources={})
    for name in sorted(filter(None, by_cluster(merge.selected))):
        old, new = (RemoteRoot.of(side, name, outcomes) for side in (transition.base, merge))
        if any(rendered.id.type in kinds for side in (old, new) for rendered in side.rendering.objects):
            remote = ClusterRun(
                remote_name(run.name, name), remotely, Query(recursive=True, root={base: old, None: new}.get)
            )
            for report, remote_transition in _with_remote_clusters(
                remote, base, images, scratch, exhaustive=exhaustive
            ):
                yield replace(report, clusters=(), flux=()), remote_transition


def _about_charts(setup: RunSetup, transition: Transition, base: str | None) -> Iterator[Problem]:
    if not (base and transition.base):
        return
    is_off = HELM_RELEASE not in setup.producers and not setup.on_demand
    if is_off and (charts := edited_charts(setup.edits_since(base))):
        yield Problem("warning", f"--no-helm leaves out what the edits to {', '.join(charts)} change", about_run=True)
    yield from untouched_followers(transition.base, transition.merge)


def _applied_commit(setup: RunSetup, merge: Snapshot) -> str | None:
    """The first commit that a selected owner has applied, and that git has."""
    commits = dict.fromkeys(evaluation.before.applied_commit for evaluation in merge.selected if evaluation.before)
    return next((commit for commit in filter(None, commits) if setup.checkout.has(commit)), None)

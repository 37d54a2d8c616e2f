"""A diff against a cluster."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from kubectl_fluxdiff.compare.diff_report import diff_report
from kubectl_fluxdiff.compare.live.clusters import LiveClusters
from kubectl_fluxdiff.compare.live.objects import LiveObjects
from kubectl_fluxdiff.compare.live.state import LiveState
from kubectl_fluxdiff.concurrency import warm_up
from kubectl_fluxdiff.discover.before import InCluster
from kubectl_fluxdiff.discover.coverage import Unjudged, unjudged_since
from kubectl_fluxdiff.discover.evaluate import evaluate
from kubectl_fluxdiff.discover.past import evaluate_past, open_revisions
from kubectl_fluxdiff.discover.query import Query
from kubectl_fluxdiff.discover.run_setup import RunSetup
from kubectl_fluxdiff.discover.scope import QueryScope
from kubectl_fluxdiff.discover.snapshot import Snapshot, by_cluster
from kubectl_fluxdiff.forecast import provision
from kubectl_fluxdiff.forecast.causes import with_causes
from kubectl_fluxdiff.forecast.stalls import find_stalls
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.pipeline.outcomes import forecast_outcomes
from kubectl_fluxdiff.report import DiffReport


def against_cluster(
    setup: RunSetup, query: Query, local_sources: Mapping[ObjectId, Path], *, exhaustive: bool
) -> tuple[Snapshot, LiveState]:
    assert setup.cluster is not None
    live = InCluster(setup.cluster, setup.producers, setup.secrets)
    scope = QueryScope(setup, query, local_sources, live)
    expected = scope.expected()
    objects: dict[str | None, LiveObjects] = {None: LiveObjects(setup.cluster, expected)}
    warm_up(objects[None].prefetch)
    warm_up(lambda: open_revisions(setup, expected))
    merge = evaluate(setup, scope, live)
    # A run for named owners sees only part of the checkout. If something seems missing, another owner may provide it.
    if not scope.is_whole and find_stalls(merge, provision.InCluster(merge, objects[None]), setup.external).problems:
        scope.widen()
        merge = evaluate(setup, scope, live)
    unjudged = _unjudged(setup, merge)
    merge = replace(merge, problems=(*merge.problems, *unjudged.problems), unjudged=unjudged.files)
    provenance = evaluate_past(setup, merge, live, scope.locations)
    for name, members in by_cluster(merge.members.values()).items():
        if name and (remote := setup.remote(name)):
            objects[name] = LiveObjects(remote, [member.before for member in members if member.before])
    if len(objects) > 1:
        return merge, LiveClusters(provenance, objects, exhaustive=exhaustive)
    return merge, LiveState(provenance, objects[None], exhaustive=exhaustive)


def report(setup: RunSetup, merge: Snapshot, state: LiveState, cluster: str = "") -> DiffReport:
    merge, outcomes = forecast_outcomes(setup, merge, state, provision.InCluster(merge, state.objects))
    checkout = setup.checkout
    is_checkout = cache(
        lambda commit: bool(checkout.files_at(commit, checkout.root)) and not checkout.git.edited_since(commit)
    )
    return diff_report(merge, state, with_causes(outcomes, state.provenance, is_checkout), setup.secrets, cluster)


def _unjudged(setup: RunSetup, merge: Snapshot) -> Unjudged:
    """Find the changed files that no rendering reads. Changes count from the first applied commit that git has."""
    checkout = setup.checkout
    commits = dict.fromkeys(member.before.applied_commit for member in merge.selected if member.before)
    commit = next((commit for commit in filter(None, commits) if checkout.files_at(commit, checkout.root)), None)
    return unjudged_since(setup, commit, [merge], whole=False) if commit else Unjudged()

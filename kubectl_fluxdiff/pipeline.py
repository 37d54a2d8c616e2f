"""One cluster's diff: evaluate, compare, forecast, and report."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.compare.base_state import BaseState
from kubectl_fluxdiff.compare.comparison import Outcomes, compare
from kubectl_fluxdiff.compare.diff_report import diff_report, remote_name
from kubectl_fluxdiff.compare.helm.following import untouched_followers
from kubectl_fluxdiff.compare.live.clusters import LiveClusters
from kubectl_fluxdiff.compare.live.objects import LiveObjects
from kubectl_fluxdiff.compare.live.state import LiveState
from kubectl_fluxdiff.compare.state import State
from kubectl_fluxdiff.concurrency import warm_up
from kubectl_fluxdiff.discover.before import InCluster
from kubectl_fluxdiff.discover.coverage import Unjudged, unjudged_since
from kubectl_fluxdiff.discover.edited_charts import edited_charts
from kubectl_fluxdiff.discover.evaluate import evaluate, evaluate_review
from kubectl_fluxdiff.discover.past import evaluate_past, open_revisions
from kubectl_fluxdiff.discover.query import Query
from kubectl_fluxdiff.discover.run_setup import RunSetup
from kubectl_fluxdiff.discover.scope import QueryScope
from kubectl_fluxdiff.discover.snapshot import Snapshot, by_cluster
from kubectl_fluxdiff.forecast import provision
from kubectl_fluxdiff.forecast.admission import AdmittingBase
from kubectl_fluxdiff.forecast.causes import with_causes
from kubectl_fluxdiff.forecast.risks import with_risks
from kubectl_fluxdiff.forecast.stalls import find_stalls
from kubectl_fluxdiff.model.objects import HELM_RELEASE, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.render.delivery_producer import DELIVERY, Delivery, DeliveryProducer
from kubectl_fluxdiff.report import Action, DiffReport

LocalSources = Mapping[ObjectId, Path]


def against_cluster(
    setup: RunSetup, query: Query, local_sources: LocalSources, *, exhaustive: bool
) -> tuple[Snapshot, State]:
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


def against_base(
    setup: RunSetup, query: Query, local_sources: LocalSources, commit: str, *, exhaustive: bool
) -> tuple[Snapshot, BaseState]:
    base, merge = evaluate_review(setup, query, local_sources, commit, exhaustive=exhaustive)
    if HELM_RELEASE not in setup.producers and (charts := edited_charts(setup.checkout, commit)):
        warning = Problem.warning(f"only --helm shows what the edits to {', '.join(charts)} change")
        merge = replace(merge, problems=(*merge.problems, replace(warning, about_run=True)))
    merge = replace(merge, problems=(*merge.problems, *untouched_followers(base, merge)))
    return merge, AdmittingBase(base, merge, commit[:12], setup.kube_version)


def report(setup: RunSetup, merge: Snapshot, state: State, cluster: str = "") -> DiffReport:
    merge, outcomes = _forecast(setup, merge, state)
    return diff_report(merge, state, outcomes, setup.secrets, cluster)


def review(
    setup: RunSetup, query: Query, local_sources: LocalSources, commit: str, cluster: str, *, exhaustive: bool
) -> Iterator[tuple[DiffReport, Snapshot, Snapshot]]:
    """Yield the report, the base and the merge of a cluster.

    If it sends Flux objects to remote clusters, which run their own Flux, the same then follows for each of those.
    """
    merge, state = against_base(setup, query, local_sources, commit, exhaustive=exhaustive)
    merge, outcomes = _forecast(setup, merge, state)
    sent = replace(merge, selected=tuple(member for member in merge.selected if member.id.type != DELIVERY))
    yield diff_report(sent, state, outcomes, setup.secrets, cluster), state.base, merge
    if DELIVERY in setup.producers or (query.is_named and not query.recursive):
        return
    remotely = replace(setup, producers={**setup.producers, DELIVERY: DeliveryProducer()})
    for name in sorted(filter(None, by_cluster(merge.selected))):
        old, new = (_delivery(side, name, outcomes) for side in (state.base, merge))
        if any(rendered.id.type in setup.producers for side in (old, new) for rendered in side.rendering.objects):
            roots = Query(recursive=True, root={commit: old, None: new}.get)
            remote = remote_name(cluster, name)
            for found, remote_base, remote_merge in review(remotely, roots, {}, commit, remote, exhaustive=exhaustive):
                yield replace(found, clusters=()), remote_base, remote_merge


def _forecast(setup: RunSetup, merge: Snapshot, state: State) -> tuple[Snapshot, Outcomes]:
    """Gives the snapshot with the problems that will stall Flux, and the outcomes with their risks and causes."""
    provided: provision.Provision
    if isinstance(state, BaseState):
        provided = provision.AtBase(merge, state.base)
    elif isinstance(state, LiveState):
        provided = provision.InCluster(merge, state.objects)
    else:
        return merge, compare(merge, state)
    stalls = find_stalls(merge, provided, setup.external)

    def connection(remote: str | None) -> Cluster | None:
        return setup.remote(remote) if remote else setup.cluster

    outcomes = with_risks(merge, compare(merge, state, stalls.until), connection)
    if isinstance(state, LiveState):
        checkout = setup.checkout
        is_checkout = cache(
            lambda commit: bool(checkout.files_at(commit, checkout.root)) and not checkout.git.edited_since(commit)
        )
        outcomes = with_causes(outcomes, state.provenance, is_checkout)
    return replace(merge, problems=(*merge.problems, *stalls.problems)), outcomes


def _delivery(snapshot: Snapshot, remote: str, outcomes: Outcomes) -> Delivery:
    members = by_cluster(snapshot.members.values()).get(remote, [])
    own = (outcome for member in members for outcome in outcomes.get(member.id, ()))
    objects = tuple(rendered for member in members for rendered in member.objects)
    return Delivery.of(Rendering(objects), frozenset(o.id for o in own if o.action is Action.DELETED))


def _unjudged(setup: RunSetup, merge: Snapshot) -> Unjudged:
    """Find the changed files that no rendering reads. Changes count from the first applied commit that git has."""
    checkout = setup.checkout
    commits = dict.fromkeys(member.before.applied_commit for member in merge.selected if member.before)
    commit = next((commit for commit in filter(None, commits) if checkout.files_at(commit, checkout.root)), None)
    return unjudged_since(setup, commit, [merge], whole=False) if commit else Unjudged()

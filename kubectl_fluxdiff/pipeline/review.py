"""One cluster's diff against a base commit."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from kubectl_fluxdiff.compare.base_state import BaseState
from kubectl_fluxdiff.compare.comparison import Outcomes
from kubectl_fluxdiff.compare.diff_report import diff_report, remote_name
from kubectl_fluxdiff.compare.helm.following import untouched_followers
from kubectl_fluxdiff.discover.edited_charts import edited_charts
from kubectl_fluxdiff.discover.evaluate import evaluate_review
from kubectl_fluxdiff.discover.query import Query
from kubectl_fluxdiff.discover.run_setup import RunSetup
from kubectl_fluxdiff.discover.snapshot import Snapshot, by_cluster
from kubectl_fluxdiff.forecast import provision
from kubectl_fluxdiff.forecast.admission import AdmittingBase
from kubectl_fluxdiff.model.objects import HELM_RELEASE, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.pipeline.outcomes import forecast_outcomes
from kubectl_fluxdiff.render.delivery_producer import DELIVERY, Delivery, DeliveryProducer
from kubectl_fluxdiff.report import Action, DiffReport


def review(
    setup: RunSetup,
    query: Query,
    local_sources: Mapping[ObjectId, Path],
    commit: str,
    cluster: str,
    *,
    exhaustive: bool,
) -> Iterator[tuple[DiffReport, Snapshot, Snapshot]]:
    """Yield the report, the base and the merge of a cluster.

    If it sends Flux objects to remote clusters, which run their own Flux, the same then follows for each of those.
    """
    merge, state = _against_base(setup, query, local_sources, commit, exhaustive=exhaustive)
    merge, outcomes = forecast_outcomes(setup, merge, state, provision.AtBase(merge, state.base))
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


def _against_base(
    setup: RunSetup, query: Query, local_sources: Mapping[ObjectId, Path], commit: str, *, exhaustive: bool
) -> tuple[Snapshot, BaseState]:
    base, merge = evaluate_review(setup, query, local_sources, commit, exhaustive=exhaustive)
    if HELM_RELEASE not in setup.producers and (charts := edited_charts(setup.checkout, commit)):
        warning = Problem.warning(f"only --helm shows what the edits to {', '.join(charts)} change")
        merge = replace(merge, problems=(*merge.problems, replace(warning, about_run=True)))
    merge = replace(merge, problems=(*merge.problems, *untouched_followers(base, merge)))
    return merge, AdmittingBase(base, merge, commit[:12], setup.kube_version)


def _delivery(snapshot: Snapshot, remote: str, outcomes: Outcomes) -> Delivery:
    members = by_cluster(snapshot.members.values()).get(remote, [])
    own = (outcome for member in members for outcome in outcomes.get(member.id, ()))
    objects = tuple(rendered for member in members for rendered in member.objects)
    return Delivery.of(Rendering(objects), frozenset(o.id for o in own if o.action is Action.DELETED))

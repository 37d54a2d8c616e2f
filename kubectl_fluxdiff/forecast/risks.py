"""Marking each outcome with its risks."""

from collections.abc import Callable

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.compare.comparison import Outcomes
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Snapshot, by_cluster
from kubectl_fluxdiff.forecast.data_loss import with_data_loss
from kubectl_fluxdiff.forecast.malformed import with_malformed
from kubectl_fluxdiff.forecast.privileges import with_privilege
from kubectl_fluxdiff.forecast.restarts import with_restart
from kubectl_fluxdiff.forecast.users import Users, with_in_use
from kubectl_fluxdiff.model.report import CHANGES


def with_risks(merge: Snapshot, outcomes: Outcomes, connection: Callable[[str | None], Cluster | None]) -> Outcomes:
    marked = dict(outcomes)
    for remote, evaluations in by_cluster(merge.evaluations.values()).items():
        own = {evaluation.id: outcomes[evaluation.id] for evaluation in evaluations if evaluation.id in outcomes}
        cluster = connection(remote)
        users = Users(evaluations, {outcome.id: outcome for found in own.values() for outcome in found}, cluster)
        marked |= {id: [_marked(outcome, users, cluster) for outcome in found] for id, found in own.items()}
    return marked


def _marked(outcome: Outcome, users: Users, cluster: Cluster | None) -> Outcome:
    outcome = with_data_loss(outcome, cluster, users.outcomes.keys())
    if outcome.action not in CHANGES:
        return outcome
    outcome = with_malformed(outcome, users.outcomes.values())
    return with_restart(with_privilege(with_in_use(outcome, users)), users)

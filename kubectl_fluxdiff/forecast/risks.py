"""Marking each outcome with its risks."""

from collections.abc import Callable, Set

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.compare.comparison import Outcomes
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot, by_cluster
from kubectl_fluxdiff.engine.state import State
from kubectl_fluxdiff.forecast.dangling import Dangling
from kubectl_fluxdiff.forecast.data_loss import with_data_loss, with_loss_below
from kubectl_fluxdiff.forecast.malformed import with_malformed
from kubectl_fluxdiff.forecast.outages import with_outage
from kubectl_fluxdiff.forecast.privileges import with_privilege
from kubectl_fluxdiff.forecast.restarts import with_restart
from kubectl_fluxdiff.forecast.users import Users, with_in_use
from kubectl_fluxdiff.model.report import CHANGES


def with_risks(
    merge: Snapshot,
    before: State,
    outcomes: Outcomes,
    connection: Callable[[str | None], Cluster | None],
    external: Set[str],
) -> Outcomes:
    marked = dict(outcomes)
    for remote, evaluations in by_cluster(merge.evaluations.values()).items():
        own = {evaluation.id: outcomes[evaluation.id] for evaluation in evaluations if evaluation.id in outcomes}
        cluster = connection(remote)
        users = Users(evaluations, {outcome.id: outcome for found in own.values() for outcome in found}, cluster)
        dangling = Dangling(merge, None if remote else before, users, external)
        for id, found in own.items():
            below = found if remote else (with_loss_below(outcome, merge, before) for outcome in found)
            marked[id] = [_marked(outcome, merge.evaluations[id], users, dangling, cluster) for outcome in below]
    return marked


def _marked(outcome: Outcome, owner: Evaluation, users: Users, dangling: Dangling, cluster: Cluster | None) -> Outcome:
    outcome = with_data_loss(outcome, cluster, users.outcomes.keys())
    if outcome.action not in CHANGES:
        return outcome
    outcome = with_outage(with_malformed(dangling.marked(outcome, owner), users.outcomes.values()), users)
    return with_restart(with_privilege(with_in_use(outcome, users)), users)

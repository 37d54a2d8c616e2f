"""The steps that every diff shares, once both sides are evaluated."""

from dataclasses import replace

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.compare.comparison import Outcomes, compare
from kubectl_fluxdiff.compare.state import State
from kubectl_fluxdiff.discover.run_setup import RunSetup
from kubectl_fluxdiff.discover.snapshot import Snapshot
from kubectl_fluxdiff.forecast.provision import Provision
from kubectl_fluxdiff.forecast.risks import with_risks
from kubectl_fluxdiff.forecast.stalls import find_stalls, with_unset_variables


def forecast_outcomes(setup: RunSetup, merge: Snapshot, state: State, provided: Provision) -> tuple[Snapshot, Outcomes]:
    """Gives the snapshot with the problems that will stall Flux, and the outcomes with their risks."""
    merge, unset = with_unset_variables(merge, state)
    stalls = find_stalls(merge, provided, setup.external)

    def connection(remote: str | None) -> Cluster | None:
        return setup.remote(remote) if remote else setup.cluster

    outcomes = with_risks(merge, compare(merge, state, unset | stalls.until), connection)
    return replace(merge, problems=(*merge.problems, *stalls.problems)), outcomes

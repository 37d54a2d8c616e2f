"""Which state a run starts from. It needs only one kind, so only that one is loaded."""

from typing import TYPE_CHECKING

from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.state import State

if TYPE_CHECKING:
    from kubectl_fluxdiff.states.scratch.launch import Scratch


def state_of(setup: RunSetup, commit: str | None = None, scratch: "Scratch | None" = None) -> State:
    """The run's cluster if it has one. Otherwise it is `commit`, or with none the checkout."""
    if setup.cluster:
        from kubectl_fluxdiff.states.cluster.state import ClusterState

        return ClusterState(setup)
    from kubectl_fluxdiff.states.commit.state import CommitState

    return CommitState(setup, commit, scratch=scratch)

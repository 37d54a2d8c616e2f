"""Which state a run starts from."""

from typing import TYPE_CHECKING

from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.state import State
from kubectl_fluxdiff.states.cluster.state import ClusterState
from kubectl_fluxdiff.states.commit.state import CommitState

if TYPE_CHECKING:
    from kubectl_fluxdiff.states.scratch.launch import Scratch


def state_of(setup: RunSetup, commit: str | None = None, scratch: "Scratch | None" = None) -> State:
    """The run's cluster if it has one. Otherwise it is `commit`, or with none the checkout."""
    return ClusterState(setup) if setup.cluster else CommitState(setup, commit, scratch=scratch)

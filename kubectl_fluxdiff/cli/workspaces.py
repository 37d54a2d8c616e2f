"""From flags to the state that `trace`, `get values` and `get vars` ask: the cluster, or else the checkout."""

from dataclasses import replace

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.cli.options import RenderingOptions, ScopeOptions
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.cli.wiring import Wiring
from kubectl_fluxdiff.engine.cluster_folder import synced_sources
from kubectl_fluxdiff.engine.snapshot import run_warnings
from kubectl_fluxdiff.kinds.registry import tracers
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sources.resolver import Locations
from kubectl_fluxdiff.states.cluster.live_owners import live_instances
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.trace.resources import EVERYWHERE
from kubectl_fluxdiff.trace.workspace import CheckoutWorkspace, ClusterWorkspace, Workspace

# The cluster has the plaintext, so --decrypt is accepted and does nothing.
_WITH_A_CLUSTER = ("fetch", "no_cache", "in_memory_build", "decrypt", "helm")


def workspace_of(
    session: Session, scope: ScopeOptions, rendering: RenderingOptions, *, dry_run: bool
) -> tuple[Workspace, tuple[str, ...]]:
    """Return the workspace, and the namespaces in which to look for a name, in order."""
    given = [name for name, value in vars(rendering).items() if value and name not in _WITH_A_CLUSTER]
    if not dry_run and (scope.cluster_path or given):
        flag = "cluster-path" if scope.cluster_path else given[0].replace("_", "-")
        raise FluxdiffError(f"--{flag} needs --dry-run here; without it, the specs and values are the cluster's")
    everywhere = scope.all_namespaces or (dry_run and not session.options.namespace)
    cluster = None if dry_run else session.cluster
    namespaces = EVERYWHERE if everywhere else session.namespaces(cluster)
    if cluster is None:
        wiring = Wiring(session, replace(scope, all_namespaces=True), rendering)
        (run,), _ = wiring.runs((), None, one=True)
        snapshot = wiring.evaluate(run)
        session.console.problems(map(Gate(session.secrets).problem, run_warnings([snapshot])))
        return CheckoutWorkspace(run.setup, tracers(), snapshot), namespaces
    return cluster_workspace(session, cluster, scope, rendering), namespaces


def cluster_workspace(
    session: Session, cluster: Cluster, scope: ScopeOptions | None = None, rendering: RenderingOptions | None = None
) -> ClusterWorkspace:
    # A broken SOPS file must not keep the other objects from being traced.
    options = replace(rendering or RenderingOptions(), decrypt=False, failure_policy="skip")
    wiring = Wiring(session, scope or ScopeOptions(), options)
    setup = wiring.setup(cluster)
    sources = synced_sources(setup, live_instances(cluster)) | wiring.local_sources
    return ClusterWorkspace(setup, tracers(), Locations(sources))

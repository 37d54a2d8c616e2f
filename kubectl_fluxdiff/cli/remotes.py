"""`--remote-context` reaches the cluster that `spec.kubeConfig` names through a context of the user's kubeconfig.

The Secret that `spec.kubeConfig` refers to is never read.
"""

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.cli.arguments import comma_list
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError


class Remotes:
    def __init__(self, session: Session, entries: list[str] | None) -> None:
        self._clusters: dict[str, Cluster] = {}
        self._matches: dict[str, str] = {}
        for entry in comma_list(entries):
            name, _, context = entry.partition("=")
            if not (name and context):
                raise FluxdiffError(f"--remote-context takes SECRET=CONTEXT or NAMESPACE/SECRET=CONTEXT, not {entry!r}")
            self._clusters[name] = session.cluster_of(context)

    def get(self, remote: str) -> Cluster | None:
        name = next((name for name in (remote, remote.partition("/")[2]) if name in self._clusters), None)
        if name and self._matches.setdefault(name, remote) != remote:
            both = " and ".join(sorted((remote, self._matches[name])))
            raise ClusterError(
                f"--remote-context {name} fits both {both}, which may be different clusters; add the namespace"
            )
        return self._clusters[name] if name else None

    def unused(self) -> list[Problem]:
        names = self._clusters.keys() - self._matches.keys()
        return [
            Problem.aside(f"no spec.kubeConfig in this run names {name}, which --remote-context maps")
            for name in sorted(names)
        ]

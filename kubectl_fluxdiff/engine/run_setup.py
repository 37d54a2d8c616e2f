"""What all the evaluations of a run share."""

from collections.abc import Callable, Mapping
from dataclasses import field, replace
from pathlib import Path

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.engine.on_demand import Edits, OnDemand
from kubectl_fluxdiff.engine.producer import Producer
from kubectl_fluxdiff.engine.survey import Survey
from kubectl_fluxdiff.model.checks import Checks
from kubectl_fluxdiff.model.controllers import Versions
from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.store import SourceStore
from kubectl_fluxdiff.sources.trees import Tree
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.records import record


@record
class RunSetup:
    """The producers, the checkout, the cluster and the options of one run."""

    producers: Mapping[Kind, Producer]
    runtime: Runtime
    checkout: Checkout
    secrets: KnownSecrets
    cluster: Cluster | None = None
    for_diff: bool = False
    """Set for a diff, which skips other clusters' objects and must know where an object moves to or from."""
    on_progress: Callable[[Mapping[str, int]], None] = lambda counts: None
    """It is told how many owners of each kind are rendered so far."""
    remote: Callable[[str], Cluster | None] = lambda name: None
    """The user's own connection to a cluster that `spec.kubeConfig` names."""
    external: frozenset[str] = frozenset()
    """Objects that are made elsewhere, each as `kind/namespace/name` in lower case."""
    local_sources: Mapping[ObjectId, Path] = field(default_factory=dict)
    fallback_sources: Mapping[ObjectId, Path] = field(default_factory=dict)
    on_demand: OnDemand | None = None
    checks: Checks = field(default_factory=Checks)
    versions: Versions = field(default_factory=Versions)
    base_versions: Versions = field(default_factory=Versions)
    edits: Once[Edits] = field(default_factory=Once)
    store: SourceStore = field(default_factory=SourceStore)
    surveys: Once[Survey] = field(default_factory=Once)

    def files(self, commit: str | None) -> Tree:
        return (commit and self.checkout.files_at(commit, self.checkout.root)) or self.checkout.files_to_commit()

    def survey(self, commit: str | None) -> Survey:
        return self.surveys.get(commit, lambda: Survey(self.files(commit)))

    def edits_since(self, commit: str) -> Edits:
        def find() -> Edits:
            return Edits(frozenset(self.checkout.git.edited_since(commit)), self.files(commit), self.files(None))

        return self.edits.get(commit, find)

    def with_demanded(self) -> "RunSetup":
        """The setup once the change has reached an owner that is evaluated on demand."""
        assert self.on_demand is not None
        return replace(self, producers={**self.producers, self.on_demand.kind: self.on_demand.producer()})

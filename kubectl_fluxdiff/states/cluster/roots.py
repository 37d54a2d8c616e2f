"""Which live owners must be evaluated to answer a query. It starts with few, and widens where they depend on others."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from importlib import import_module

from kubectl_fluxdiff.engine.cluster_folder import synced_sources
from kubectl_fluxdiff.engine.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.engine.query import Query
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.scope import Scope
from kubectl_fluxdiff.engine.selection import freeze, required
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.engine.state import State
from kubectl_fluxdiff.engine.work_list import WorkList
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.objects import FLUX_INSTANCE, KUSTOMIZATION, ObjectId, labelled_owners, version_of
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.sources.resolver import SourceResolver
from kubectl_fluxdiff.states.cluster import live_owners
from kubectl_fluxdiff.support.concurrency import parallel_map, warm_up
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError

_COMMON_GROUPS = ("", "apps", "batch", "networking.k8s.io", "rbac.authorization.k8s.io", KUSTOMIZATION.group)


def connect_early(setup: RunSetup, query: Query) -> None:
    """Send the first requests now, so that their round trips overlap each other and the rest of start-up."""
    if setup.checkout.is_git:
        warm_up(lambda: setup.checkout.remotes and setup.cluster and setup.checkout.head)
    if cluster := setup.cluster:
        # The client loads in this thread, so that the remaining imports run during the handshake instead of before it.
        import_module("kubectl_fluxdiff.adapters.connection.transport")
        warm_up(partial(live_owners.live_flux, cluster))
        if query.kind == KUSTOMIZATION:
            for name in query.names:
                warm_up(partial(live_owners.read_with_source, cluster, query.candidates(name)[0]))
        kinds = setup.producers if query.recursive or not query.names else [FLUX_INSTANCE]
        for kind in kinds:
            warm_up(partial(live_owners.list_kind, cluster, kind))
        # Most diffs need these APIs, and asking for them opens connections that the later requests reuse.
        for group in _COMMON_GROUPS if setup.for_diff else ():
            warm_up(partial(cluster.served, group, "v1"))


class LiveRoots:
    def __init__(self, setup: RunSetup, live: State, query: Query) -> None:
        assert setup.cluster is not None
        self._setup = setup
        self._cluster = setup.cluster
        self._live = live
        self._query = query

    def scope(self) -> Scope:
        query = self._query
        found = () if query.kustomization_file else filter(None, map(self._find, query.names))
        scope = Scope.of(self._setup, query, None, found)
        for id in scope.fixed:
            if not query.ignore_not_found and self._cluster.get(id) is None:
                raise FluxdiffError(f"the cluster has no Kustomization {id.key}; if it is new, pass --ignore-not-found")
        sources = {**synced_sources(self._setup, self._live.instances), **scope.locations.sources}
        scope = replace(scope, locations=replace(scope.locations, sources=sources))
        if scope.is_whole:
            return self.widened(scope)
        others, problems = self._all(scope) if query.recursive else ([], [])
        below = (owner for owner in others if self._is_below_named(scope, owner.id))
        return self._with_roots(scope, [*self._with_ancestors(scope.named), *below], problems)

    def widened(self, scope: Scope) -> Scope:
        """The scope with every owner of the cluster."""
        return replace(self._with_roots(scope, *self._all(scope)), is_whole=True)

    def expected(self, scope: Scope) -> list[Owner]:
        """The live owners that will be selected, as far as can be told before rendering."""
        if self._query.names and not scope.named:
            return []
        owners = list(filter(None, (self._live.owner(root.id) for root in scope.roots)))
        owners = [o for o in owners if not o.cluster and (not scope.named or self._is_below_named(scope, o.id))]
        objects = RecordedInputs(World(self._cluster, self._setup.secrets), Reads())
        located = [owner for owner in owners if owner.id in scope.locations.folders]
        sources = SourceResolver(self._setup.checkout, self._setup.store, objects, scope.locations, None, located)
        return owners if len(owners) == 1 else [owner for owner in owners if _is_local(owner, sources)]

    def evaluate(self, scope: Scope) -> tuple[Snapshot, WorkList]:
        """Evaluate the merge, and return it with the work that this took."""
        work = WorkList(self._setup, scope, self._live, None)
        work.settle()
        while not work.scope.is_whole and self._add_needed(work):
            work.settle()
        return required(freeze(work), self._setup, work.scope), work

    def _add_needed(self, work: WorkList) -> bool:
        """Add the live owners that the evaluated ones turn out to depend on, and return whether there were any."""
        reads = [work.source_reads, *work.reads.values()]
        selected = self._query.select(work.evaluations, work.scope.named)
        holders = {holder for read in reads for holder in read.holders}
        if self._setup.for_diff:
            holders |= self._present_holders(selected)
        if found := [owner for owner in self._with_ancestors(holders) if owner.id not in work.evaluations]:
            return work.add_roots(found)
        # Any other owner may newly declare a missing object, or take over one that leaves, so all are needed.
        missing = any(work.world.declarations.get(id) is None for read in reads for id in read.absent)
        if missing or any(e.removed or (self._setup.for_diff and _drops_something(e)) for e in selected):
            work.widen(self.widened(work.scope))
        return work.is_pending

    def _find(self, name: str) -> ObjectId | None:
        id = live_owners.first_of(self._cluster, self._query.candidates(name))
        if id or not self._query.seeks_everywhere:
            return id
        with contextlib.suppress(ApiError):
            return self._query.find(name, live_owners.list_kind(self._cluster, self._query.kind))
        return None

    def _with_roots(self, scope: Scope, owners: list[Owner], problems: list[Problem]) -> Scope:
        # Their sources and variables are read side by side, so that each does not wait for its own round trip.
        needed = {id for owner in (*scope.fixed.values(), *owners) for id in owner.dependencies}
        warm_up(lambda: parallel_map(self._cluster.get, sorted(needed), self._cluster.concurrency))
        return replace(scope, roots=(*scope.roots, *owners), problems=(*scope.problems, *problems))

    def _is_below_named(self, scope: Scope, id: ObjectId) -> bool:
        return id in scope.named or (self._query.recursive and not scope.named.isdisjoint(_chain(self._live, id)))

    def _with_ancestors(self, ids: Iterable[ObjectId]) -> list[Owner]:
        chains = dict.fromkeys(link for id in sorted(ids) for link in _chain(self._live, id))
        return list(filter(None, map(self._live.owner, chains)))

    def _all(self, scope: Scope) -> tuple[list[Owner], list[Problem]]:
        """List the live owners. A kind that is reported with its parent is listed only if the query is about it."""
        ids, problems, query = [], [], self._query
        for kind, producer in self._setup.producers.items():
            if not producer.reported_with_parent or kind == query.kind:
                is_required = not scope.named and kind == query.kind
                found, warnings = live_owners.readable_ids(self._cluster, kind, query.namespaces, is_required)
                ids += found
                problems += warnings
        return list(filter(None, map(self._live.owner, ids))), problems

    def _present_holders(self, selected: list[Evaluation]) -> set[ObjectId]:
        """Return the live owners of the objects that are new to a selected owner, since those may be moving."""
        joining = [
            (id, version_of(rendered.content))
            for evaluation in selected
            if evaluation.is_complete
            for id, rendered in evaluation.placed.items()
            if evaluation.applied.inventory.keys().isdisjoint((id, id._replace(namespace="")))
        ]

        def holders(subject: tuple[ObjectId, str]) -> list[ObjectId]:
            with contextlib.suppress(ApiError):
                return labelled_owners(self._cluster.get(*subject) or {})
            return []

        return {holder for found in parallel_map(holders, joining, self._cluster.concurrency) for holder in found}


def _is_local(owner: Owner, sources: SourceResolver) -> bool:
    with contextlib.suppress(FluxdiffError):
        return isinstance(owner, Kustomization) and not owner.cluster and bool(sources.target(owner))
    return False


def _chain(live: State, id: ObjectId) -> list[ObjectId]:
    """An owner and its ancestors, by their labels in the cluster."""
    chain = [id]
    while (parent := live.parent(chain[-1])) and parent not in chain:
        chain.append(parent)
    return chain


def _drops_something(evaluation: Evaluation) -> bool:
    """Whether an owner no longer renders some object of its inventory."""
    # kustomize puts a namespace on cluster-scoped custom resources, which the inventory lists without one.
    rendered = {*evaluation.placed, *(id._replace(namespace="") for id in evaluation.placed)}
    return evaluation.is_complete and not evaluation.applied.inventory.keys() <= rendered

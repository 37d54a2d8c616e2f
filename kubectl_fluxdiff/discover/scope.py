"""Which owners must be evaluated to answer a query. It starts with few, and widens where they depend on others."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.concurrency import parallel_map, warm_up
from kubectl_fluxdiff.discover import live_owners
from kubectl_fluxdiff.discover.before import InCluster
from kubectl_fluxdiff.discover.cluster_path import cluster_roots, synced_sources
from kubectl_fluxdiff.discover.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.discover.query import Members, Query
from kubectl_fluxdiff.discover.run_setup import RunSetup
from kubectl_fluxdiff.discover.snapshot import Evaluation, ancestors
from kubectl_fluxdiff.discover.spec_file import read_spec_file
from kubectl_fluxdiff.discover.work_list import WorkList
from kubectl_fluxdiff.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import (
    FLUX_INSTANCE,
    KUSTOMIZATION,
    ObjectId,
    labelled_owners,
    version_of,
)
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.paths import clamp
from kubectl_fluxdiff.render.decryption.failure_policy import not_in_crd
from kubectl_fluxdiff.sources.resolver import Locations, SourceResolver

_COMMON_GROUPS = ("", "apps", "batch", "networking.k8s.io", "rbac.authorization.k8s.io", KUSTOMIZATION.group)


def connect_early(setup: RunSetup, query: Query) -> None:
    """Send the first requests now, so that their round trips overlap each other and the rest of start-up."""
    if setup.checkout.is_git:
        warm_up(lambda: setup.checkout.remotes and setup.cluster and setup.checkout.head)
    if cluster := setup.cluster:
        # The client loads in this thread, so that the remaining imports run during the handshake instead of before it.
        import_module("kubectl_fluxdiff.adapters.connection.transport")
        if query.kind == KUSTOMIZATION:
            for name in query.names:
                warm_up(partial(live_owners.read_with_source, cluster, query.candidates(name)[0]))
        kinds = setup.producers if query.recursive or not query.names else [FLUX_INSTANCE]
        for kind in kinds:
            warm_up(partial(live_owners.list_kind, cluster, kind))
        # Most diffs need these APIs, and asking for them opens connections that the later requests reuse.
        for group in _COMMON_GROUPS if setup.for_diff else ():
            warm_up(partial(cluster.served, group, "v1"))


class QueryScope:
    def __init__(
        self,
        setup: RunSetup,
        query: Query,
        local_sources: Mapping[ObjectId, Path],
        live: InCluster | None = None,
        commit: str | None = None,
        at_base: Sequence[Owner] = (),
    ) -> None:
        """Find where the evaluation begins. Under `--base`, `at_base` are the roots of the base."""
        self.query = query
        self.fixed: dict[ObjectId, Owner] = {}
        self.problems: list[Problem] = []
        self._setup = setup
        self._live = live
        self._named = self._find_named(commit)
        located = self._named or [id for name in query.names for id in query.candidates(name)]
        synced = synced_sources(setup, live.instances) if live else {}
        folders = dict.fromkeys(located, query.path) if query.path else {}
        self.locations = Locations({**synced, **local_sources}, folders, fallbacks=setup.fallback_sources)
        found_all = query.root or (query.names and len(self._named) == len(query.names))
        self.is_whole = not found_all or (query.cluster_path is not None and live is None)
        self.roots = list(self.fixed.values())
        if live:
            self.roots += self._all_live(live) if self.is_whole else self._around_named(live)
            self._prefetch(live, self.roots)
        elif self.is_whole and not self._is_new_cluster(commit):
            roots, self.locations = cluster_roots(setup, query.cluster_path, self.locations, commit, at_base)
            self.roots[:0] = roots

    def subjects(self, members: Members) -> set[ObjectId]:
        """Return the owners that the user named, including those that only rendering has revealed."""
        sought = set(self.query.names) - {id.name for id in self._named}
        return {*self._named, *filter(None, (self.query.find(name, members) for name in sought))}

    def follows(self, parent: Evaluation, child: ObjectId, members: Members) -> bool:
        if self.is_whole:
            return True
        if self._setup.producers[child.type].reported_with_parent and self.query.covers(parent, members, self._named):
            return True
        return self.query.recursive and any(link.id in self._named for link in (parent, *ancestors(parent, members)))

    def expected(self) -> list[Owner]:
        """The live owners that will be selected, as far as can be told before rendering."""
        if self._live is None or (self.query.names and not self._named):
            return []
        live = self._live
        owners = list(filter(None, (live.owner(root.id) for root in self.roots)))
        owners = [o for o in owners if not o.cluster and (not self._named or self._is_below_named(live, o.id))]
        objects = RecordedInputs(World(live.cluster, self._setup.secrets), Reads())
        located = [owner for owner in owners if owner.id in self.locations.folders]
        sources = SourceResolver(self._setup.checkout, objects, self.locations, None, located)
        owners = owners if len(owners) == 1 else [owner for owner in owners if _is_local(owner, sources)]
        # A file that was encrypted in what Flux applied stays secret, even if its plaintext is committed.
        if history := self._setup.secrets.history:
            history.applied = tuple(sorted({owner.applied_commit or "" for owner in owners} - {""}))
        return owners

    def more_roots(self, work: WorkList) -> list[Owner]:
        """The live owners that the evaluated ones turn out to depend on."""
        if self.is_whole or self._live is None:
            return []
        reads = [work.source_reads, *work.reads.values()]
        selected = self.query.select(work.members, self._named)
        holders = {holder for read in reads for holder in read.holders}
        if self._setup.for_diff:
            holders |= self._present_holders(self._live, selected)
        if found := [owner for owner in self._with_ancestors(self._live, holders) if owner.id not in work.members]:
            return found
        # Any other owner may newly declare a missing object, or take over one that leaves, so all are needed.
        missing = any(work.world.declarations.get(id) is None for read in reads for id in read.absent)
        leaving = any(m.removed or (self._setup.for_diff and _drops_something(m)) for m in selected)
        if not (missing or leaving):
            return []
        self.widen()
        work.wake_children()
        return self.roots

    def widen(self) -> None:
        """Widen the scope to every owner of the cluster."""
        assert self._live is not None
        self.is_whole = True
        everyone = self._all_live(self._live)
        self._prefetch(self._live, everyone)
        self.roots = [*self.roots, *(owner for owner in everyone if owner.id not in self.fixed)]

    def _is_new_cluster(self, commit: str | None) -> bool:
        folder, root = self.query.cluster_path, self._setup.checkout.root
        if not (commit and folder and self._setup.checkout.root_of(folder) == root):
            return False
        return self._setup.files(commit).kind(clamp(folder.relative_to(root).as_posix())) is None

    def _find_named(self, commit: str | None) -> set[ObjectId]:
        query, cluster = self.query, self._setup.cluster
        if query.root:
            root = query.root(commit)
            self.fixed = {root.id: root} if root else {}
            return set(self.fixed)
        if not query.kustomization_file:
            return set(filter(None, (self._find_live(cluster, name) for name in query.names))) if cluster else set()
        kustomization = read_spec_file(query.kustomization_file, query.candidates(query.names[0]))
        id = kustomization.id
        self.fixed[id] = kustomization
        self.problems += [replace(problem, kustomization=id.key) for problem in not_in_crd(kustomization.manifest)]
        if cluster and not query.ignore_not_found and cluster.get(id) is None:
            raise FluxdiffError(f"the cluster has no Kustomization {id.key}; if it is new, pass --ignore-not-found")
        return {id}

    def _find_live(self, cluster: Cluster, name: str) -> ObjectId | None:
        id = live_owners.first_of(cluster, self.query.candidates(name))
        if id or not self.query.seeks_everywhere:
            return id
        with contextlib.suppress(ApiError):
            return self.query.find(name, live_owners.list_kind(cluster, self.query.kind))
        return None

    def _around_named(self, live: InCluster) -> list[Owner]:
        others = self._all_live(live) if self.query.recursive else []
        return self._with_ancestors(live, self._named) + [o for o in others if self._is_below_named(live, o.id)]

    def _is_below_named(self, live: InCluster, id: ObjectId) -> bool:
        return id in self._named or (self.query.recursive and not self._named.isdisjoint(_chain(live, id)))

    def _with_ancestors(self, live: InCluster, ids: Iterable[ObjectId]) -> list[Owner]:
        chains = dict.fromkeys(link for id in sorted(ids) for link in _chain(live, id))
        return list(filter(None, map(live.owner, chains)))

    def _all_live(self, live: InCluster) -> list[Owner]:
        """List the live owners. A kind that is reported with its parent is listed only if the query is about it."""
        ids = []
        for kind, producer in self._setup.producers.items():
            if not producer.reported_with_parent or kind == self.query.kind:
                required = not self._named and kind == self.query.kind
                found, problems = live_owners.readable_ids(live.cluster, kind, self.query.namespaces, required)
                ids += found
                self.problems += problems
        return list(filter(None, map(live.owner, ids)))

    def _prefetch(self, live: InCluster, owners: list[Owner]) -> None:
        """Read the owners' sources and variables side by side, so that each does not wait for its own round trip."""
        needed = {id for owner in owners for id in owner.dependencies}
        warm_up(lambda: parallel_map(live.cluster.get, sorted(needed), live.cluster.concurrency))

    def _present_holders(self, live: InCluster, selected: list[Evaluation]) -> set[ObjectId]:
        """Return the live owners of the objects that are new to a selected owner, since those may be moving."""
        joining = [
            (id, version_of(rendered.content))
            for member in selected
            if member.is_complete
            for id, rendered in member.placed.items()
            if member.applied.inventory.keys().isdisjoint((id, id._replace(namespace="")))
        ]

        def holders(subject: tuple[ObjectId, str]) -> list[ObjectId]:
            with contextlib.suppress(ApiError):
                return labelled_owners(live.cluster.get(*subject) or {})
            return []

        return {holder for found in parallel_map(holders, joining, live.cluster.concurrency) for holder in found}


def _is_local(owner: Owner, sources: SourceResolver) -> bool:
    with contextlib.suppress(FluxdiffError):
        return isinstance(owner, Kustomization) and not owner.cluster and bool(sources.target(owner))
    return False


def _chain(live: InCluster, id: ObjectId) -> list[ObjectId]:
    """An owner and its ancestors, by their labels in the cluster."""
    chain = [id]
    while (parent := live.parent(chain[-1])) and parent not in chain:
        chain.append(parent)
    return chain


def _drops_something(member: Evaluation) -> bool:
    """Whether an owner no longer renders some object of its inventory."""
    # kustomize puts a namespace on cluster-scoped custom resources, which the inventory lists without one.
    rendered = {*member.placed, *(id._replace(namespace="") for id in member.placed)}
    return member.is_complete and not member.applied.inventory.keys() <= rendered

"""`Selection`: the Kustomizations that a query asks about."""

import re
from collections.abc import Iterable
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path

from kubectl_fluxdiff.discover import query as engine
from kubectl_fluxdiff.discover.before import Before
from kubectl_fluxdiff.discover.cluster_path import cluster_roots
from kubectl_fluxdiff.discover.evaluate import evaluate
from kubectl_fluxdiff.discover.scope import QueryScope, connect_early
from kubectl_fluxdiff.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.label_selectors import Selector
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import Problem, said_once
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.released.fleet import Fleet, Member
from kubectl_fluxdiff.released.live_kustomizations import readable, with_ancestors

DECLARES_KUSTOMIZATION = re.compile(rb"kustomize\.toolkit\.fluxcd\.io/v\d")


@record
class Query:
    """The engine's own takes several names."""

    name: str | None = None
    namespaces: tuple[str, ...] = ()
    only_namespace: str | None = None
    recursive: bool = False
    selector: Selector | None = None
    path: Path | None = None
    cluster_path: Path | None = None
    kustomization_file: Path | None = None
    ignore_not_found: bool = False

    @classmethod
    def of(cls, query: engine.Query) -> "Query":
        return cls(next(iter(query.names), None), *(getattr(query, field.name) for field in fields(cls)[1:]))

    def for_engine(self) -> engine.Query:
        shared = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return engine.Query(names=(self.name,) if self.name else (), **shared)


class Selection:
    def __init__(self, fleet: Fleet, query: Query) -> None:
        self.fleet = fleet
        self.query, fleet.query = query, query.for_engine()
        self.problems: list[Problem] = []
        self._cluster = fleet.catalog.cluster
        self._live = fleet.in_cluster()
        self._nothing_to_show: FluxdiffError | None = None

    def connect_early(self) -> None:
        connect_early(setup=self.fleet.setup(), query=self.fleet.query)

    def start(self) -> None:
        """Find where the search begins."""
        fleet, scope = self.fleet, self._scope
        fleet.roots |= _by_id(scope.roots)
        fleet.fixed |= _by_id(scope.fixed.values())
        fleet.live |= _by_id(self._live.owner(id) for id in fleet.roots) if self._live else {}
        _add_folders(fleet, scope.locations.folders.items())
        self.problems = said_once([*self.problems, *scope.problems])

    def settle(self) -> None:
        self.start()
        fleet, scope = self.fleet, self._scope
        scope.roots = list({**{root.id: root for root in scope.roots}, **fleet.roots}.values())
        scope.locations = fleet.sources.locations
        scope.fixed |= fleet.fixed
        self._nothing_to_show = None
        if fleet.sources.commit is None:
            try:
                fleet.record(evaluate(setup=fleet.setup(), scope=scope, before=self._live or Before()))
                return
            except ClusterError:
                raise
            except FluxdiffError as error:
                # An empty selection is an error only for `require_members`. Any other error is raised again below.
                self._nothing_to_show = error
        fleet.settle()
        members = fleet.snapshot.members
        fleet.snapshot = replace(fleet.snapshot, selected=tuple(fleet.query.select(members, scope.subjects(members))))

    def include(self, ids: Iterable[ObjectId]) -> bool:
        """Render these live Kustomizations too. False if there was none to add."""
        found = with_ancestors(self._cluster, ids) if self._cluster else []
        new = [kustomization for kustomization in found if kustomization.id not in self.fleet.members]
        if new:
            self.fleet.add_live(new)
            self.settle()
        return bool(new)

    def widen(self) -> None:
        """Render every Kustomization of the cluster."""
        if self._cluster:
            found, problems = readable(self._cluster, self.query.namespaces, required=False)
            self.problems += problems
            self.include(kustomization.id for kustomization in found)

    def expected(self) -> list[Kustomization]:
        return list(_by_id(self._scope.expected()).values())

    def members(self) -> list[Member]:
        """The selected, each parent before its children, and otherwise by name."""
        query = self.query
        # The engine also selects the children that a named Kustomization deletes, and `Diff` adds those again.
        asked = (m for m in self.fleet.snapshot.selected if query.recursive or query.name in (None, m.id.name))
        return [
            self.fleet.members.get(member.id) or self.fleet.member_of(member)
            for member in asked
            if member.id.type == KUSTOMIZATION
        ]

    def require_members(self) -> list[Member]:
        if self._nothing_to_show:
            raise FluxdiffError(self.fleet.gate.message(self._nothing_to_show.message))
        if not (members := self.members()):
            raise FluxdiffError(f"found no Kustomization {self.query.name or ''}".strip())
        return members

    def context_problems(self) -> list[Problem]:
        return said_once(map(self.fleet.gate.problem, (*self.problems, *self.fleet.snapshot.problems)))

    @cached_property
    def _scope(self) -> QueryScope:
        return QueryScope(
            setup=self.fleet.setup(),
            query=self.fleet.query,
            local_sources=self.fleet.sources.locations.sources,
            live=self._live,
            commit=self.fleet.sources.commit,
        )


def start_from_cluster_path(fleet: Fleet, folder: Path | None) -> None:
    sources = fleet.sources
    (*_, root), located = cluster_roots(
        setup=fleet.setup(), folder=folder, locations=sources.locations, commit=sources.commit
    )
    fleet.roots = _by_id([root]) | fleet.roots
    fleet.query = replace(fleet.query, cluster_path=folder)
    _add_folders(fleet, located.folders.items())


def _add_folders(fleet: Fleet, folders: Iterable[tuple[ObjectId, Path]]) -> None:
    locations = fleet.sources.locations
    fleet.sources.locations = replace(locations, folders={**dict(folders), **locations.folders})


def _by_id(owners: Iterable[Owner | None]) -> dict[ObjectId, Kustomization]:
    return {owner.id: owner for owner in owners if isinstance(owner, Kustomization)}

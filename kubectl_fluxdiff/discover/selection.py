"""Which Kustomizations the user asked about, and which others must be rendered to know them."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.concurrency import warm_up
from kubectl_fluxdiff.discover import live_kustomizations
from kubectl_fluxdiff.discover.cluster_path import start_from_cluster_path
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.member import Member
from kubectl_fluxdiff.discover.spec_file import read_spec_file
from kubectl_fluxdiff.documents import mapping_at
from kubectl_fluxdiff.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.label_selectors import Selector
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId, labelled_owner
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.render.decryption.failure_policy import not_in_crd


@dataclass(frozen=True)
class Query:
    name: str | None = None
    namespaces: tuple[str, ...] = ()
    """Where to seek the name, in order."""
    only_namespace: str | None = None
    recursive: bool = False
    selector: Selector | None = None
    path: Path | None = None
    cluster_path: Path | None = None
    kustomization_file: Path | None = None
    ignore_not_found: bool = False


class Selection:
    def __init__(self, fleet: Fleet, query: Query) -> None:
        self.fleet = fleet
        self.query = query
        self.problems: list[Problem] = []
        self._cluster = fleet.catalog.cluster
        self._named: ObjectId | None = None
        self._whole = False
        fleet.follows_children = lambda member: self._whole or (query.recursive and self._descends(member))

    def connect_early(self) -> None:
        """Send the first requests now, so that their round trips overlap each other and the rest of start-up."""
        if self._cluster and self.query.name:
            warm_up(partial(live_kustomizations.read_with_source, self._cluster, self._candidates()[0]))
        if self._cluster and (self.query.recursive or not self.query.name):
            warm_up(partial(live_kustomizations.listed, self._cluster))

    def start(self) -> None:
        """Find where the search begins. Nothing is rendered yet."""
        query = self.query
        if query.name and query.kustomization_file:
            self._fix_spec(query.kustomization_file)
        elif query.name and self._cluster:
            self._named = live_kustomizations.first_of(self._cluster, self._candidates())
        if query.name and query.path:
            for id in [self._named] if self._named else self._candidates():
                self.fleet.sources.locations.folders[id] = query.path
        if self._named is None or (query.cluster_path and not self._cluster):
            self._open_whole()
        else:
            self._add_with_ancestors([self._named])
            if query.recursive and self._cluster:
                self.fleet.live |= {k.id: k for k in self._list_live(self._cluster)}
                self.fleet.add_live(self.expected())

    def settle(self) -> None:
        """Render, and go on to the owners of whatever the renderings turn out to depend on."""
        self.fleet.settle()
        while not self._whole and self._cluster and self.include(self._owners_of_consulted()):
            pass
        if not self._whole and (any(m.removed for m in self.members()) or self._misses_something()):
            self.widen()

    def include(self, ids: Iterable[ObjectId]) -> bool:
        """Render these live Kustomizations too. False if there was none to add."""
        known = len(self.fleet.roots)
        self._add_with_ancestors(ids)
        if len(self.fleet.roots) > known:
            self.fleet.settle()
        return len(self.fleet.roots) > known

    def widen(self) -> None:
        """Render every Kustomization of the cluster: one of them may hold what is missing from the selected."""
        if not self._whole and self._cluster:
            self._open_whole()
            self.fleet.settle()

    def expected(self) -> list[Kustomization]:
        """The live Kustomizations that will be selected, as far as can be told before rendering."""
        live = self.fleet.live
        if self._named is None:
            return list(live.values()) if self.query.name is None else []
        found = {self._named} & live.keys()
        while self.query.recursive and (
            more := {id for id, k in live.items() if labelled_owner(k.manifest) in found} - found
        ):
            found |= more
        return [live[id] for id in sorted(found, key=lambda id: (id != self._named, id))]

    def members(self) -> list[Member]:
        """The selected, each parent before its children, and otherwise by name."""
        members = [member for member in self.fleet.members.values() if self._is_selected(member)]
        return sorted(members, key=lambda m: [a.id for a in reversed([m, *self.fleet.ancestors(m)])])

    def require_members(self) -> list[Member]:
        members = self.members()
        query = self.query
        if any(member.rendering or member.removed or member.target for member in members):
            return members
        if query.name and members and members[0].kustomization.spec.get("kubeConfig"):
            return members
        failures = [m for m in self.fleet.members.values() if m.rendering and m.rendering.failed]
        reasons = "".join(f"\n  {member.kustomization.shown_id.key}: {member.skip_reason}" for member in members[:10])
        reasons += "".join(
            f"\n  {m.kustomization.shown_id.key} could not be rendered: {_first_error(m)}" for m in failures[:10]
        )
        where = "the cluster or the checkout" if self._cluster else "the checkout"
        if query.name and not members and not (query.selector and self._subject()):
            raise FluxdiffError(
                f"no Kustomization {query.name} in {where} (namespace {' or '.join(query.namespaces)}){reasons}"
            )
        remotes = ", ".join(self.fleet.sources.checkout.remotes) or "it has none"
        scope = f" in the namespace {query.only_namespace}" * bool(query.only_namespace) + " with those labels" * bool(
            query.selector
        )
        raise FluxdiffError(
            f"found no Kustomization{scope} whose source is this checkout, by its git remotes ({remotes}) or by "
            f"--local-sources{reasons}"
        )

    def context_problems(self) -> list[Problem]:
        """A parent that is not selected is not reported, but its failure changes the answer."""
        selected = self.members()
        ids = {member.id for member in selected}
        parents = {
            a.id: a
            for m in selected
            if m.id not in self.fleet.fixed
            for a in self.fleet.ancestors(m)
            if a.id not in ids
        }
        problems = list(self.problems)
        for parent in parents.values():
            id = parent.kustomization.shown_id
            if parent.rendering and parent.rendering.failed:
                message = (
                    f"its parent {id.key} could not be rendered, so its live spec was used: {_first_error(parent)}"
                )
                problems.append(Problem.warning(message))
            if parent.kustomization.spec.get("suspend"):
                problems.append(
                    Problem.warning(f"its parent {id.key} is suspended: a new spec waits until that is resumed")
                )
        return problems

    def _is_selected(self, member: Member) -> bool:
        query = self.query
        labels = mapping_at(member.kustomization.manifest, "metadata", "labels")
        if query.selector and not query.selector.matches(labels):
            return False
        if query.name is None:
            return query.only_namespace in (None, member.id.namespace)
        return self._descends(member) if query.recursive else member.id == self._subject()

    def _descends(self, member: Member) -> bool:
        return self._subject() in (member.id, *(ancestor.id for ancestor in self.fleet.ancestors(member)))

    def _subject(self) -> ObjectId | None:
        return self._named or next((id for id in self._candidates() if id in self.fleet.members), None)

    def _candidates(self) -> list[ObjectId]:
        return [KUSTOMIZATION.id(namespace, self.query.name or "") for namespace in self.query.namespaces]

    def _fix_spec(self, file: Path) -> None:
        kustomization = read_spec_file(file, self._candidates())
        id = self._named = kustomization.id
        self.fleet.fixed[id] = self.fleet.roots[id] = kustomization
        self.problems += [replace(problem, kustomization=id.key) for problem in not_in_crd(kustomization.manifest)]
        if self._cluster and not self.query.ignore_not_found and self._cluster.get(id) is None:
            raise FluxdiffError(f"the cluster has no Kustomization {id.key}; if it is new, pass --ignore-not-found")

    def _add_with_ancestors(self, ids: Iterable[ObjectId]) -> None:
        if self._cluster:
            self.fleet.add_live(live_kustomizations.with_ancestors(self._cluster, ids))

    def _owners_of_consulted(self) -> list[ObjectId]:
        def owner(id: ObjectId) -> ObjectId | None:
            try:
                return labelled_owner(self.fleet.catalog.live(id) or {})
            except ApiError:
                return None

        return list(filter(None, map(owner, sorted(self.fleet.catalog.consulted))))

    def _misses_something(self) -> bool:
        """A source or variables that neither the cluster nor the rendered have may be new in another Kustomization."""
        catalog = self.fleet.catalog
        with contextlib.suppress(ApiError):
            return any(
                id not in catalog.declared and catalog.live(id) is None for id in sorted(catalog.consulted)
            ) or bool(catalog.pruned)
        return False

    def _open_whole(self) -> None:
        if self._cluster:
            self.fleet.add_live(found := self._list_live(self._cluster))
            live_kustomizations.prefetch_inputs(self._cluster, found)
        else:
            start_from_cluster_path(self.fleet, self.query.cluster_path)
        self._whole = True

    def _list_live(self, cluster: Cluster) -> list[Kustomization]:
        found, problems = live_kustomizations.readable(cluster, self.query.namespaces, required=self._named is None)
        self.problems += problems
        return found


def _first_error(member: Member) -> str:
    problem = next(problem for problem in member.rendering.problems if problem.is_error) if member.rendering else None
    return "" if problem is None else f"{problem.file}: {problem.message}" if problem.file else problem.message

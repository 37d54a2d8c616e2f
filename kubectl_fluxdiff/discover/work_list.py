"""Evaluating owners. They declare each other's specs, sources and values, so each is redone when those change."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import replace

from kubectl_fluxdiff import limits
from kubectl_fluxdiff.concurrency import CORES, parallel_map
from kubectl_fluxdiff.discover.before import Before
from kubectl_fluxdiff.discover.inputs import World
from kubectl_fluxdiff.discover.preparation import Preparation, Scope
from kubectl_fluxdiff.discover.run_setup import RunSetup
from kubectl_fluxdiff.discover.snapshot import Evaluation
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import listed
from kubectl_fluxdiff.model.rendering import Part, RenderedObject, Rendering
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.render.producer import Recipe
from kubectl_fluxdiff.sanitizer.gate import learn_from
from kubectl_fluxdiff.sources.resolver import Locations

_MOST_TURNS = 3 * limits.KUSTOMIZATION_DEPTH


@record
class RootsAlone:
    """A scope that follows no child."""

    locations: Locations
    fixed: Mapping[ObjectId, Owner]

    def follows(self, parent: Evaluation, child: ObjectId, members: Mapping[ObjectId, Evaluation]) -> bool:
        return False


class WorkList:
    """The owners of one snapshot, and those among them that wait to be evaluated, for the first time or again."""

    def __init__(
        self,
        setup: RunSetup,
        scope: Scope,
        before: Before,
        commit: str | None = None,
        needs_rendering: Callable[[Evaluation], bool] = lambda member: True,
    ) -> None:
        """With `commit`, the files are read from that commit, and not from the working tree."""
        self.members: dict[ObjectId, Evaluation] = {}
        self.before = before
        self.world = World(setup.cluster, setup.secrets, members=self.members, is_new=before.is_new)
        self._preparation = Preparation(setup, scope, before, commit, self.world)
        self.reads = self._preparation.reads
        self.source_reads = self._preparation.source_reads
        self._setup = setup
        self._needs_rendering = needs_rendering
        self._pending: set[ObjectId] = set()
        self._turns: Counter[ObjectId] = Counter()
        self._renderings: dict[ObjectId, tuple[Recipe, Rendering]] = {}

    @property
    def is_pending(self) -> bool:
        return bool(self._pending)

    def add_roots(self, owners: Iterable[Owner]) -> bool:
        """Add owners to start from, and return `is_pending`. Each keeps its spec unless a member declares another."""
        new = {owner.id: owner for owner in owners if owner.id not in self._preparation.roots}
        self._preparation.roots |= new
        self._pending |= new.keys() - self.members.keys()
        return self.is_pending

    def wake_children(self) -> None:
        """Put every declared owner that is not yet a member on the list. Call this after the scope has widened."""
        declared = (id for kind in self._setup.producers for id in self.world.declarations.of_kind(kind))
        self._pending.update(id for id in declared if id not in self.members)

    def wake(self, ids: Iterable[ObjectId]) -> None:
        self._pending.update(id for id in ids if id in self.members)

    def advance(self) -> set[ObjectId]:
        """Evaluate, side by side, each pending owner whose parent is not pending too. Return their ids."""
        preparation = self._preparation
        waiting = {id for id in self._pending if preparation.parent(id) in self._pending - {id}}
        # Owners that wait for each other form a cycle, and go together.
        wave = sorted(self._pending - waiting or self._pending)
        self._pending.difference_update(wave)
        self._turns.update(wave)
        if any(self._turns[id] > _MOST_TURNS for id in wave):
            # The owners of a cycle take turns, so each has had a fair share of them.
            restless = (m.owner.shown_id for id, m in self.members.items() if self._turns[id] > _MOST_TURNS // 4)
            names = listed(sorted(map(str, restless)), 10)
            raise FluxdiffError(f"{names} keep changing each other's specs or variables, and never settle")
        sources = preparation.sources()
        workers = max([2 * CORES, *(self._setup.producers[id.type].at_once for id in wave)])
        # With no server to wait for, preparing keeps the interpreter busy, and threads would only slow it down.
        waits = self.world.cluster or self._setup.checkout.fetcher
        prepared = parallel_map(lambda id: preparation.prepare(id, sources), wave, workers if waits else 1)
        parallel_map(self._render, self._prefetch(prepared), workers)
        for id, member in zip(wave, prepared, strict=True):
            self._record(id, member and self._with_rendering(member))
        if preparation.update_flags():
            self._pending |= self.members.keys()
        return set(wave)

    def prefetch(self) -> None:
        """Start the builds of the owners that wait for another turn, as they were last prepared."""
        self._prefetch(map(self.members.get, sorted(self._pending)))

    def _prefetch(self, members: Iterable[Evaluation | None]) -> list[Evaluation]:
        """Start the builds of the members that need rendering, and return those members."""
        wanted = [m for m in members if m and m.recipe and not self._is_rendered(m) and self._needs_rendering(m)]
        for producer in self._setup.producers.values():
            producer.prefetch([m.recipe for m in wanted if m.recipe and m.producer is producer])
        return wanted

    def _is_rendered(self, member: Evaluation) -> bool:
        return member.id in self._renderings and self._renderings[member.id][0] == member.recipe

    def _render(self, member: Evaluation) -> None:
        assert member.recipe is not None
        rendering = member.recipe.render()
        learn_from(rendering, self._setup.secrets)
        self._renderings[member.id] = (member.recipe, rendering)
        self._setup.on_progress(len(self._renderings))

    def _with_rendering(self, member: Evaluation) -> Evaluation:
        if member.recipe is None or not self._is_rendered(member):
            return member
        return replace(member, rendering=member.recipe.adopt(self._renderings[member.id][1], member.applied))

    def _record(self, id: ObjectId, member: Evaluation | None) -> None:
        """Store an evaluation, and put the owners that it affects back on the list."""
        old = self.members.pop(id, None)
        if member:
            self.members[id] = member
        changed = self.world.declarations.replace(id, self._declarations(member) if member else {})
        if _fate(old) != _fate(member):
            applied = {applied for side in (old, member) if side for applied in side.applied.inventory}
            if member:
                self._preparation.note_applied(id, applied)
            changed |= {other for other in applied if self.world.declarations.get(other) is None}
        self._pending |= {other for other in changed if other.type in self._setup.producers}
        self._pending |= set(self._readers(changed))

    def _readers(self, changed: Set[ObjectId]) -> Iterator[ObjectId]:
        read = {*changed, *(id._replace(name="") for id in changed)}
        if not read.isdisjoint(self.source_reads.ids):
            yield from self.reads
        elif read:
            yield from (id for id, reads in self.reads.items() if reads.ids and not read.isdisjoint(reads.ids))

    def _declarations(self, member: Evaluation) -> Mapping[ObjectId, RenderedObject]:
        if member.owner.cluster or member.removed:
            return {}
        if member.rendering and not member.rendering.failed:
            return {id: r for id, r in member.placed.items() if r.part is Part.MANIFEST or not r.skip_reason}
        # A failed owner keeps its earlier declarations of itself and of what it reads. They may be why it fails, so
        # dropping them would make it succeed, declare them again, and never settle.
        own = {member.id, *member.reads, *self.source_reads.ids}
        return {id: rendered for id, rendered in self.world.declarations.of_owner(member.id).items() if id in own}


def _fate(member: Evaluation | None) -> object:
    """Return all that decides what becomes of the objects that an owner has applied and no longer declares."""
    return member and (member.removed, member.orphans, member.is_complete, member.owner.spec, member.applied.inventory)

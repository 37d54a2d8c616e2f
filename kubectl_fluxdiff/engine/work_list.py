"""Evaluating owners. They declare each other's specs, sources and values, so each is redone when those change."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import replace

from kubectl_fluxdiff.engine.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.engine.preparation import Preparation
from kubectl_fluxdiff.engine.producer import Inputs, Recipe
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.scope import Scope
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.engine.state import State
from kubectl_fluxdiff.model.controllers import Flux
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import listed
from kubectl_fluxdiff.model.rendering import Part, RenderedObject, Rendering
from kubectl_fluxdiff.sanitizer.gate import learn_from
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.concurrency import CORES, parallel_map
from kubectl_fluxdiff.support.errors import FluxdiffError

_MOST_TURNS = 3 * limits.KUSTOMIZATION_DEPTH


class WorkList:
    """The owners of one snapshot, and those among them that wait to be evaluated, for the first time or again."""

    def __init__(
        self,
        setup: RunSetup,
        scope: Scope,
        before: State,
        commit: str | None = None,
        needs_rendering: Callable[[Evaluation], bool] = lambda evaluation: True,
    ) -> None:
        """With `commit`, the files are read from that commit, and not from the working tree."""
        self.evaluations: dict[ObjectId, Evaluation] = {}
        self.before = before
        self.world = World(setup.cluster, setup.secrets, evaluations=self.evaluations, is_new=before.is_new)
        self._preparation = Preparation(setup, scope, before, commit, self.world)
        self.reads = self._preparation.reads
        self.source_reads = self._preparation.source_reads
        self._setup = setup
        self._needs_rendering = needs_rendering
        self._pending: set[ObjectId] = set()
        self._turns: Counter[ObjectId] = Counter()
        self._renderings: dict[ObjectId, tuple[Recipe, Rendering]] = {}
        self.add_roots(scope.roots)

    @property
    def is_pending(self) -> bool:
        return bool(self._pending)

    def add_roots(self, owners: Iterable[Owner]) -> bool:
        """Add owners to start from, and return `is_pending`. Each keeps its spec unless another is declared."""
        new = {owner.id: owner for owner in owners if owner.id not in self._preparation.roots}
        self._preparation.roots |= new
        self._pending |= new.keys() - self.evaluations.keys()
        return self.is_pending

    @property
    def scope(self) -> Scope:
        return self._preparation.scope

    @property
    def flux(self) -> Flux:
        return self._preparation.flux

    @property
    def running_flux(self) -> Flux | None:
        return self._preparation.running_flux

    def widen(self, scope: Scope) -> None:
        """Go on with a wider scope: its roots and every declared owner are put on the list."""
        self._preparation.scope = scope
        self.add_roots(scope.roots)
        declared = (id for kind in self._setup.producers for id in self.world.declarations.of_kind(kind))
        self._pending.update(id for id in declared if id not in self.evaluations)

    def demand(self, ids: frozenset[ObjectId]) -> None:
        """Go on with some of the owners that are evaluated on demand."""
        preparation = self._preparation
        self._setup = preparation.setup = self._setup.with_demanded()
        preparation.scope = replace(self.scope, reached=self.scope.reached | ids)
        for evaluation in self.evaluations.values():
            preparation.note_applied(evaluation.id, evaluation.applied.inventory)
        self._pending |= ids

    def inputs(self) -> Inputs:
        """What the owners would read now. These reads put nobody back on the list."""
        return RecordedInputs(self.world, Reads(), sources=self._preparation.sources())

    def settle(self) -> None:
        while self.is_pending:
            self.advance()

    def wake(self, ids: Iterable[ObjectId]) -> None:
        self._pending.update(id for id in ids if id in self.evaluations)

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
            restless = (e.owner.shown_id for id, e in self.evaluations.items() if self._turns[id] > _MOST_TURNS // 4)
            names = listed(sorted(map(str, restless)), 10)
            raise FluxdiffError(f"{names} keep changing each other's specs or variables, and never settle")
        sources = preparation.sources()
        workers = max([2 * CORES, *(self._setup.producers[id.type].at_once for id in wave)])
        # With no server to wait for, preparing keeps the interpreter busy, and threads would only slow it down.
        waits = self.world.cluster or self._setup.store.fetcher
        prepared = parallel_map(lambda id: preparation.prepare(id, sources), wave, workers if waits else 1)
        parallel_map(self._render, self._prefetch(prepared), workers)
        for id, evaluation in zip(wave, prepared, strict=True):
            self._record(id, evaluation and self._with_rendering(evaluation))
        if preparation.update_flux():
            self._pending |= self.evaluations.keys()
        return set(wave)

    def prefetch(self) -> None:
        """Start the builds of the owners that wait for another turn, as they were last prepared."""
        self._prefetch(map(self.evaluations.get, sorted(self._pending)))

    def _prefetch(self, evaluations: Iterable[Evaluation | None]) -> list[Evaluation]:
        """Start the builds of the evaluations that need rendering, and return those evaluations."""
        wanted = [e for e in evaluations if e and e.recipe and not self._is_rendered(e) and self._needs_rendering(e)]
        for producer in self._setup.producers.values():
            producer.prefetch([e.recipe for e in wanted if e.recipe and e.producer is producer])
        return wanted

    def _is_rendered(self, evaluation: Evaluation) -> bool:
        return evaluation.id in self._renderings and self._renderings[evaluation.id][0] == evaluation.recipe

    def _render(self, evaluation: Evaluation) -> None:
        assert evaluation.recipe is not None
        rendering = evaluation.recipe.render()
        learn_from(rendering, self._setup.secrets)
        self._renderings[evaluation.id] = (evaluation.recipe, rendering)
        self._setup.on_progress(Counter(id.kind for id in list(self._renderings)))

    def _with_rendering(self, evaluation: Evaluation) -> Evaluation:
        if evaluation.recipe is None or not self._is_rendered(evaluation):
            return evaluation
        return replace(
            evaluation, rendering=evaluation.recipe.adopt(self._renderings[evaluation.id][1], evaluation.applied)
        )

    def _record(self, id: ObjectId, evaluation: Evaluation | None) -> None:
        """Store an evaluation, and put the owners that it affects back on the list."""
        old = self.evaluations.pop(id, None)
        if evaluation:
            self.evaluations[id] = evaluation
        changed = self.world.declarations.replace(id, self._declarations(evaluation) if evaluation else {})
        if _fate(old) != _fate(evaluation):
            applied = {applied for side in (old, evaluation) if side for applied in side.applied.inventory}
            if evaluation:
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

    def _declarations(self, evaluation: Evaluation) -> Mapping[ObjectId, RenderedObject]:
        if evaluation.owner.cluster or evaluation.removed:
            return {}
        if evaluation.rendering and not evaluation.rendering.failed:
            return {id: r for id, r in evaluation.placed.items() if r.part is Part.MANIFEST or not r.skip_reason}
        # A failed owner keeps its earlier declarations of itself and of what it reads. They may be why it fails, so
        # dropping them would make it succeed, declare them again, and never settle.
        own = {evaluation.id, *evaluation.reads, *self.source_reads.ids}
        return {id: rendered for id, rendered in self.world.declarations.of_owner(evaluation.id).items() if id in own}


def _fate(evaluation: Evaluation | None) -> object:
    """Return all that decides what becomes of the objects that an owner has applied and no longer declares."""
    return evaluation and (
        evaluation.removed,
        evaluation.orphans,
        evaluation.is_complete,
        evaluation.owner.spec,
        evaluation.applied.inventory,
    )

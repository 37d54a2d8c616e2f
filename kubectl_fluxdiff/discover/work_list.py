"""Evaluating owners. They declare each other's specs, sources and values, so each is redone when those change."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import replace
from typing import Protocol

from kubectl_fluxdiff import limits
from kubectl_fluxdiff.concurrency import CORES, parallel_map
from kubectl_fluxdiff.discover.before import Before, InCluster
from kubectl_fluxdiff.discover.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.discover.provenance import as_inherited
from kubectl_fluxdiff.discover.run_setup import RunSetup
from kubectl_fluxdiff.discover.snapshot import Evaluation, ancestors
from kubectl_fluxdiff.documents import Json, merge_maps
from kubectl_fluxdiff.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.model.controllers import ControllerFlags
from kubectl_fluxdiff.model.flux_instance import FluxInstance
from kubectl_fluxdiff.model.objects import DEPLOYMENT, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Part, RenderedObject, Rendering
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.render.producer import Recipe
from kubectl_fluxdiff.sanitizer.gate import learn_from
from kubectl_fluxdiff.sources.resolver import Locations, NotLocalError, SourceResolver

_MOST_TURNS = 3 * limits.KUSTOMIZATION_DEPTH
_CONTROLLERS = ("kustomize-controller", "helm-controller")


class Scope(Protocol):
    """Which owners a run needs."""

    @property
    def locations(self) -> Locations: ...

    @property
    def fixed(self) -> Mapping[ObjectId, Owner]:
        """The specs that the user gave, which override the declared and the live ones."""

    def follows(self, parent: Evaluation, child: ObjectId, members: Mapping[ObjectId, Evaluation]) -> bool: ...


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
        self.world = World(setup.cluster, setup.secrets, members=self.members, is_new=before.is_new)
        self.reads: dict[ObjectId, Reads] = {}
        self.source_reads = Reads()
        """What resolving the sources has read. It is kept once for all owners, since hundreds may share a source."""
        self._setup = setup
        self._scope = scope
        self._before = before
        self._commit = commit
        self._needs_rendering = needs_rendering
        self._roots: dict[ObjectId, Owner] = {}
        self._pending: set[ObjectId] = set()
        self._turns: Counter[ObjectId] = Counter()
        self._renderings: dict[ObjectId, tuple[Recipe, Rendering]] = {}
        self._appliers: dict[ObjectId, ObjectId] = {}
        self._flags = self._live_flags = self._controller_flags()

    @property
    def is_pending(self) -> bool:
        return bool(self._pending)

    def add_roots(self, owners: Iterable[Owner]) -> bool:
        """Add owners to start from, and return `is_pending`. Each keeps its spec unless a member declares another."""
        new = {owner.id: owner for owner in owners if owner.id not in self._roots}
        self._roots |= new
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
        waiting = {id for id in self._pending if self._parent(id) in self._pending - {id}}
        # Owners that wait for each other form a cycle, and go together.
        wave = sorted(self._pending - waiting or self._pending)
        self._pending.difference_update(wave)
        self._turns.update(wave)
        if any(self._turns[id] > _MOST_TURNS for id in wave):
            raise FluxdiffError("the Kustomizations keep changing each other's specs or variables, and never settle")
        sources = self._sources()
        workers = max([2 * CORES, *(self._setup.producers[id.type].at_once for id in wave)])
        # With no cluster to wait for, preparing keeps the interpreter busy, and threads would only slow it down.
        prepared = parallel_map(lambda id: self._prepare(id, sources), wave, workers if self.world.cluster else 1)
        parallel_map(self._render, self._prefetch(prepared), workers)
        for id, member in zip(wave, prepared, strict=True):
            self._record(id, member and self._with_rendering(member))
        if (flags := self._controller_flags()) != self._flags:
            self._flags = flags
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

    def _controller_flags(self) -> dict[str, ControllerFlags]:
        """Return the flags that the FluxInstance sets after the merge, or else those of the declared Deployments."""
        instances = [
            *(m.owner for m in self.members.values() if isinstance(m.owner, FluxInstance)),
            *self._before.instances,
        ]
        if instances:
            return {name: instances[0].flags_of(name) for name in _CONTROLLERS}
        declared = {name: self.world.declarations.get(DEPLOYMENT.id("flux-system", name)) for name in _CONTROLLERS}
        flags = {name: ControllerFlags.parse(str(rendered.content)) for name, rendered in declared.items() if rendered}
        return {name: found for name, found in flags.items() if found != ControllerFlags()}

    def _sources(self) -> SourceResolver:
        locations, objects = self._scope.locations, RecordedInputs(self.world, self.source_reads)
        self.source_reads.ids.update(locations.folders)
        located = [owner for id in locations.folders if (owner := self._spec(id, None))]
        return SourceResolver(self._setup.checkout, objects, locations, self._commit, located)

    def _parent(self, id: ObjectId) -> ObjectId | None:
        """Return the owner that declares `id` or, if none does, the one that applied it."""
        declarers = self.world.declarations.declarers(id)
        other = min((declarer for declarer in declarers if declarer != id), default=None)
        if declarers:
            return other or id
        return self._appliers.get(id) or self._before.parent(id)

    def _spec(self, id: ObjectId, before: Owner | None) -> Owner | None:
        """The owner as it will be after the merge."""
        if id in self._scope.fixed:
            return self._scope.fixed[id]
        declarations = self.world.declarations
        declared, declarer = declarations.get(id), self.members.get(declarations.declarer(id) or id)
        left_alone = (
            declared and declarer and before and declarer.owner.reason_to_skip(declared.content, before.manifest)
        )
        if declared and not (declared.skip_reason or left_alone):
            return self._setup.producers[id.type].owner(*_placed(declared, id.namespace))
        if before and isinstance(self._before, InCluster) and self._parent(id) != id:
            return as_inherited(before, declared, self._before)
        return before or self._roots.get(id)

    def _prepare(self, id: ObjectId, sources: SourceResolver) -> Evaluation | None:
        """Work out an owner's spec, fate and recipe, without rendering it. Return None if nothing leads to it."""
        parent_id = self._parent(id)
        parent = self.members.get(parent_id) if parent_id else None
        if id not in self._roots and not (parent and parent.id != id and self._leads_to(parent, id)):
            return None
        before, producer = self._before.owner(id), self._setup.producers[id.type]
        if (owner := self._spec(id, before)) is None:
            return None
        owner = _with_flags(owner, self._flags)
        if before and self.world.cluster:
            before = _with_flags(before, self._live_flags or self._flags)
        member = Evaluation(producer, owner, before, parent=parent_id)
        reads = self.reads[id] = Reads()
        try:
            if self._targets_unreachable_cluster(owner):
                elsewhere = "spec.kubeConfig sends its objects to another cluster; to diff them there, pass "
                elsewhere += f"--remote-context {owner.cluster}=CONTEXT"
                return replace(member, skip_reason=elsewhere, removed=self._is_removed(member))
            member = replace(member, applied=self._before.applied(before or owner))
            if self._is_removed(member):
                member = replace(member, removed=True, orphans=self._before.reason_to_orphan(before or owner))
                # An owner that prunes itself or its own ancestor is still rendered, since that rendering shows the
                # deletion.
                if not self._is_in_cycle(member):
                    return member
            elif reason := self._why_left_behind(member, parent):
                return replace(member, skip_reason=reason, left_behind=True)
            self._check_depth(member)
            recipe = producer.prepare(owner, RecordedInputs(self.world, reads, id, sources), member.applied)
            if self._is_foreign(member):
                return replace(member, skip_reason="the checkout declares neither it nor anything that it reads")
            member = replace(member, recipe=recipe)
        except ClusterError:
            raise
        except NotLocalError as error:
            # If the owner's own rendering has pointed its source elsewhere, keep that rendering: it is the change to
            # show.
            earlier = self.members.get(id)
            repoints = earlier and not self.source_reads.ids.isdisjoint(earlier.placed.keys() - {id})
            return earlier if repoints else replace(member, skip_reason=error.message)
        except FluxdiffError as error:
            member = replace(member, rendering=Rendering.failure(Problem.of(error)))
        return replace(member, reads=frozenset(reads.ids), data_reads=frozenset(reads.data))

    def _targets_unreachable_cluster(self, owner: Owner) -> bool:
        """Whether a diff against a cluster has no connection to the other cluster that `spec.kubeConfig` names."""
        if not (owner.cluster and self._setup.for_diff and self.world.cluster):
            return False
        return not self._setup.remote(owner.cluster)

    def _is_foreign(self, member: Evaluation) -> bool:
        """Whether a live owner without a source has nothing to do with the checkout."""
        if member.producer.has_source or self.world.cluster is None:
            return False
        return not any(map(self.world.declarations.get, (member.id, *self.reads[member.id].ids)))

    def _leads_to(self, parent: Evaluation, child: ObjectId) -> bool:
        """Whether `child` must be evaluated, because its parent declares it or may be about to delete it."""
        declares = parent.id in self.world.declarations.declarers(child)
        if declares:
            return self._scope.follows(parent, child, self.members)
        return child in parent.applied.inventory and (parent.is_complete or parent.removed) and not parent.owner.cluster

    def _is_removed(self, member: Evaluation) -> bool:
        """Whether the owner's parent will prune it."""
        parent = self.members.get(member.parent) if member.parent else None
        if not (member.before and parent) or member.id not in parent.applied.inventory or parent.owner.cluster:
            return False
        if member.id in self._scope.fixed or self.world.declarations.get(member.id):
            return False
        # Within a cycle, a deletion that the parent's rendering shows must outlast the parent's own deletion.
        readings = (parent, replace(parent, removed=False)) if parent.removed and parent.rendering else (parent,)
        return any(member.id not in p.placed and not p.reason_to_keep(member.before.manifest) for p in readings)

    def _why_left_behind(self, member: Evaluation, parent: Evaluation | None) -> str | None:
        """In a run with no cluster, say why an owner that has left the checkout is not deleted."""
        if self.world.cluster or member.id in self._roots or self.world.declarations.get(member.id):
            return None
        return parent.reason_to_keep(member.owner.manifest) if parent else None

    def _is_in_cycle(self, member: Evaluation) -> bool:
        return any(link.parent == member.id for link in (member, *ancestors(member, self.members)))

    def _check_depth(self, member: Evaluation) -> None:
        chain = [ancestor.owner for ancestor in ancestors(member, self.members)]
        if len(chain) >= limits.KUSTOMIZATION_DEPTH:
            raise FluxdiffError(f"Kustomizations nest deeper than the limit of {limits.KUSTOMIZATION_DEPTH}")
        own = member.owner
        alike = [
            o for o in chain if o.shown_path == own.shown_path and o.spec.get("sourceRef") == own.spec.get("sourceRef")
        ]
        if own.shown_path and len(alike) >= limits.KUSTOMIZATIONS_OF_ONE_PATH_IN_A_CHAIN:
            raise FluxdiffError(
                f"{own.shown_path} keeps creating Kustomizations of itself under new names, past the limit"
            )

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
                self._appliers |= {child: id for child in applied if child.type in self._setup.producers}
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


def _with_flags(owner: Owner, flags: Mapping[str, ControllerFlags]) -> Owner:
    return replace(owner, flags=flags[owner.field_manager]) if owner.field_manager in flags else owner


def _fate(member: Evaluation | None) -> object:
    """Return all that decides what becomes of the objects that an owner has applied and no longer declares."""
    return member and (member.removed, member.orphans, member.is_complete, member.owner.spec, member.applied.inventory)


def _placed(declared: RenderedObject, namespace: str) -> tuple[Json, Json | None]:
    """Return a declared object and its twin, both moved into `namespace`."""
    if declared.id.namespace == namespace:
        return declared.content, declared.masked
    place = {"metadata": {"namespace": namespace}}
    return merge_maps(declared.content, place), declared.masked and merge_maps(declared.masked, place)

"""One owner's spec, fate and recipe, as far as the owners that are evaluated so far can tell."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from kubectl_fluxdiff.engine.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.scope import Scope
from kubectl_fluxdiff.engine.snapshot import Evaluation, ancestors
from kubectl_fluxdiff.engine.state import State
from kubectl_fluxdiff.kinds.fluxinstance.owner import FluxInstance
from kubectl_fluxdiff.model.controllers import CONTROLLERS, Flux, Origin
from kubectl_fluxdiff.model.objects import DEPLOYMENT, OCI_REPOSITORY, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.sources.objects import NotLocalError
from kubectl_fluxdiff.sources.resolver import SourceResolver
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.documents import Json, merge_maps
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError


class Preparation:
    """It reads `world`, which only the work list changes."""

    def __init__(self, setup: RunSetup, scope: Scope, before: State, commit: str | None, world: World) -> None:
        self.roots: dict[ObjectId, Owner] = {}
        self.reads: dict[ObjectId, Reads] = {}
        self.source_reads = Reads()
        """What resolving the sources has read. It is kept once for all owners, since hundreds may share a source."""
        self.setup = setup
        self.scope = scope
        self._before = before
        self._commit = commit
        self._world = world
        self._evaluations = world.evaluations
        self._appliers: dict[ObjectId, ObjectId] = {}
        self.flux = self._merged_flux()

    def note_applied(self, owner: ObjectId, ids: Iterable[ObjectId]) -> None:
        """Remember the owners among `ids`, so that each still has a parent when nothing declares it."""
        self._appliers |= {child: owner for child in ids if child.type in self.setup.producers}

    def update_flux(self) -> bool:
        """Read again which controllers the merge runs, and return whether they have changed."""
        old, self.flux = self.flux, self._merged_flux()
        return (old.kustomize, old.helm) != (self.flux.kustomize, self.flux.helm)

    @cached_property
    def running_flux(self) -> Flux | None:
        running = self._before.flux
        return running and running.overridden(self.setup.versions)

    def _merged_flux(self) -> Flux:
        """What the checkout installs, by a FluxInstance, Deployments or an artifact, or else what runs now."""
        declarations, running = self._world.declarations, self._before.flux
        instance = next((e.owner for e in self._evaluations.values() if isinstance(e.owner, FluxInstance)), None)
        if instance:
            # The operator installs the same again as long as its instance asks for the same.
            is_kept = any(live.flux == instance.flux for live in self._before.instances)
            declared = None if is_kept and running else instance.flux
        else:
            ids = {id.name: id for id in sorted(declarations.of_kind(DEPLOYMENT)) if id.name in CONTROLLERS}
            found = (declarations.get(ids[name]) if name in ids else None for name in CONTROLLERS)
            declared = Flux.of_deployments([own.content if own else None for own in found], Origin.CHECKOUT)
            if not (declared or self._world.cluster):
                sources = filter(None, map(declarations.get, sorted(declarations.of_kind(OCI_REPOSITORY))))
                declared = Flux.of_artifacts(source.content for source in sources)
        if declared and running and declared.origin is Origin.ASSUMED and not instance:
            declared = declared.at(running.version, running.origin)
        return (declared or running or Flux()).overridden(self.setup.versions)

    def sources(self) -> SourceResolver:
        locations, objects = self.scope.locations, RecordedInputs(self._world, self.source_reads)
        self.source_reads.ids.update(locations.folders)
        located = [owner for id in locations.folders if (owner := self._spec(id, None))]
        return SourceResolver(
            self.setup.checkout, self.setup.store, objects, locations, self._commit, located, flux=lambda: self.flux
        )

    def parent(self, id: ObjectId) -> ObjectId | None:
        """Return the owner that declares `id` or, if none does, the one that applied it."""
        declarers = self._world.declarations.declarers(id)
        other = min((declarer for declarer in declarers if declarer != id), default=None)
        if declarers:
            return other or id
        return self._appliers.get(id) or self._before.parent(id)

    def _spec(self, id: ObjectId, before: Owner | None) -> Owner | None:
        """The owner as it will be after the merge."""
        if id in self.scope.fixed:
            return self.scope.fixed[id]
        declarations = self._world.declarations
        declared, declarer = declarations.get(id), self._evaluations.get(declarations.declarer(id) or id)
        left_alone = (
            declared and declarer and before and declarer.owner.reason_to_skip(declared.content, before.manifest)
        ) or (before and declarer and declarer.id != id and self._before.keeps_specs(declarer.owner))
        if declared and not (declared.skip_reason or left_alone):
            owner = self.setup.producers[id.type].owner(*_placed(declared, id.namespace))
            return owner.applied_over(before) if before else owner
        if before and self.parent(id) != id:
            return self._before.unchanged(before, declared)
        return before or self.roots.get(id)

    def prepare(self, id: ObjectId, sources: SourceResolver) -> Evaluation | None:
        """Work out an owner's spec, fate and recipe, without rendering it. Return None if nothing leads to it."""
        parent_id = self.parent(id)
        parent = self._evaluations.get(parent_id) if parent_id else None
        if id not in self.roots and not (parent and parent.id != id and self._leads_to(parent, id)):
            return None
        producer = self.setup.producers[id.type]
        if producer.is_on_demand and id not in self.scope.reached and not (parent and parent.producer.is_on_demand):
            return None
        before = self._before.owner(id)
        if (owner := self._spec(id, before)) is None:
            return None
        owner = _run_by(owner, self.flux)
        if before and self._world.cluster:
            before = _run_by(before, self.running_flux or self.flux)
        evaluation = Evaluation(producer, owner, before, parent=parent_id)
        reads = self.reads[id] = Reads(sources=sources)
        try:
            if self._targets_unreachable_cluster(owner):
                elsewhere = "spec.kubeConfig sends its objects to another cluster; to diff them there, pass "
                elsewhere += f"--remote-context {owner.cluster}=CONTEXT"
                return replace(evaluation, skip_reason=elsewhere, removed=self._is_removed(evaluation))
            evaluation = replace(evaluation, applied=self._before.applied(before or owner))
            if self._is_removed(evaluation):
                evaluation = replace(evaluation, removed=True, orphans=self._before.reason_to_orphan(before or owner))
                # An owner that prunes itself or its own ancestor is still rendered, since that rendering shows the
                # deletion.
                if not self._is_in_cycle(evaluation):
                    return evaluation
            elif reason := self._why_left_behind(evaluation, parent):
                return replace(evaluation, skip_reason=reason, left_behind=True)
            self._check_depth(evaluation)
            recipe = producer.prepare(owner, RecordedInputs(self._world, reads, id, sources), evaluation.applied)
            if self._is_foreign(evaluation):
                return replace(evaluation, skip_reason="the checkout declares neither it nor anything that it reads")
            evaluation = replace(evaluation, recipe=recipe)
        except ClusterError:
            raise
        except NotLocalError as error:
            # If the owner's own rendering has pointed its source elsewhere, keep that rendering: it is the change to
            # show.
            earlier = self._evaluations.get(id)
            repoints = earlier and not self.source_reads.ids.isdisjoint(earlier.placed.keys() - {id})
            return earlier if repoints else replace(evaluation, skip_reason=error.message)
        except FluxdiffError as error:
            evaluation = replace(evaluation, rendering=Rendering.failure(Problem.of(error)))
        return replace(evaluation, reads=frozenset(reads.ids), data_reads=frozenset(reads.data))

    def _targets_unreachable_cluster(self, owner: Owner) -> bool:
        """Whether a diff against a cluster has no connection to the other cluster that `spec.kubeConfig` names."""
        if not (owner.cluster and self.setup.for_diff and self._world.cluster):
            return False
        return not self.setup.remote(owner.cluster)

    def _is_foreign(self, evaluation: Evaluation) -> bool:
        """Whether a live owner without a source has nothing to do with the checkout."""
        if evaluation.producer.has_source or self._world.cluster is None:
            return False
        return not any(map(self._world.declarations.get, (evaluation.id, *self.reads[evaluation.id].ids)))

    def _leads_to(self, parent: Evaluation, child: ObjectId) -> bool:
        """Whether `child` must be evaluated, because its parent declares it or may be about to delete it."""
        declares = parent.id in self._world.declarations.declarers(child)
        if declares:
            return self.scope.follows(parent, self.setup.producers[child.type], self._evaluations)
        return child in parent.applied.inventory and (parent.is_complete or parent.removed) and not parent.owner.cluster

    def _is_removed(self, evaluation: Evaluation) -> bool:
        """Whether the owner's parent will prune it."""
        parent = self._evaluations.get(evaluation.parent) if evaluation.parent else None
        if not (evaluation.before and parent) or evaluation.id not in parent.applied.inventory or parent.owner.cluster:
            return False
        if evaluation.id in self.scope.fixed or self._world.declarations.get(evaluation.id):
            return False
        # Within a cycle, a deletion that the parent's rendering shows must outlast the parent's own deletion.
        readings = (parent, replace(parent, removed=False)) if parent.removed and parent.rendering else (parent,)
        return any(evaluation.id not in p.placed and not p.reason_to_keep(evaluation.before.manifest) for p in readings)

    def _why_left_behind(self, evaluation: Evaluation, parent: Evaluation | None) -> str | None:
        """In a run with no cluster, say why an owner that has left the checkout is not deleted."""
        if self._world.cluster or evaluation.id in self.roots or self._world.declarations.get(evaluation.id):
            return None
        return parent.reason_to_keep(evaluation.owner.manifest) if parent else None

    def _is_in_cycle(self, evaluation: Evaluation) -> bool:
        return any(link.parent == evaluation.id for link in (evaluation, *ancestors(evaluation, self._evaluations)))

    def _check_depth(self, evaluation: Evaluation) -> None:
        chain = [ancestor.owner for ancestor in ancestors(evaluation, self._evaluations)]
        if len(chain) >= limits.KUSTOMIZATION_DEPTH:
            raise FluxdiffError(f"Kustomizations nest deeper than the limit of {limits.KUSTOMIZATION_DEPTH}")
        own = evaluation.owner
        alike = [
            o for o in chain if o.shown_path == own.shown_path and o.spec.get("sourceRef") == own.spec.get("sourceRef")
        ]
        if own.shown_path and len(alike) >= limits.KUSTOMIZATIONS_OF_ONE_PATH_IN_A_CHAIN:
            raise FluxdiffError(
                f"{own.shown_path} keeps creating Kustomizations of itself under new names, past the limit"
            )


def _run_by(owner: Owner, flux: Flux) -> Owner:
    controller = flux.controller_of(owner.field_manager)
    return owner if controller == owner.controller else replace(owner, controller=controller)


def _placed(declared: RenderedObject, namespace: str) -> tuple[Json, Json | None]:
    """Return a declared object and its twin, both moved into `namespace`."""
    if declared.id.namespace == namespace:
        return declared.content, declared.masked
    place = {"metadata": {"namespace": namespace}}
    return merge_maps(declared.content, place), declared.masked and merge_maps(declared.masked, place)

"""The checkout, as a trace needs it: rendered with the specs and values that the cluster has."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.engine.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.scope import Scope
from kubectl_fluxdiff.engine.snapshot import Snapshot
from kubectl_fluxdiff.engine.work_list import WorkList
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kinds.kustomization.renderer import Renderer
from kubectl_fluxdiff.kinds.resourceset.owner import INPUT_PROVIDER
from kubectl_fluxdiff.kustomize.build import Builder
from kubectl_fluxdiff.model.objects import CONFIG_MAP, ObjectId, labelled_owners
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer.twins import hidden_values
from kubectl_fluxdiff.sources.resolver import Locations, SourceResolver
from kubectl_fluxdiff.states.cluster.provenance import Provenance, evaluate_past
from kubectl_fluxdiff.states.cluster.state import ClusterState
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.trace.history import MarkedBuild


class Workspace:
    def __init__(self, setup: RunSetup, renderer: Renderer, locations: Locations) -> None:
        self.checkout = setup.checkout
        self.secrets = setup.secrets
        self.renderer = renderer.without_key()
        world = World(setup.cluster, setup.secrets)
        self.sources = SourceResolver(setup.checkout, RecordedInputs(world, Reads()), locations)
        self.inputs = RecordedInputs(world, Reads(), sources=self.sources)
        self.proven_inputs = _ProvenInputs(world, self.sources, self.masked)
        """For values that will be shown. They may cost a build of whatever applied each input."""
        self._setup = setup
        self._locations = locations
        self._builder = Builder(renderer.kustomize)
        self._builds: Once[MarkedBuild] = Once()
        self._provenances: Once[Provenance] = Once()

    @property
    def cluster(self) -> Cluster:
        assert self._setup.cluster is not None
        return self._setup.cluster

    @cached_property
    def _live(self) -> ClusterState:
        return ClusterState(self._setup)

    def readable(self, id: ObjectId) -> Json | None:
        with contextlib.suppress(ApiError):
            return self.cluster.get(id)
        return None

    def marked_build(self, kustomization: Kustomization, kind: str) -> MarkedBuild:
        def prepare() -> MarkedBuild:
            plan = self.renderer.plan(self.sources.target(kustomization))
            # A parent may have put a secret in its patches, which must then reach kustomize through a pipe.
            doubted = Kustomization(kustomization.manifest, self._live.unchanged(kustomization, None).masked)
            return MarkedBuild(self._builder, plan, doubted, kind)

        return self._builds.get((kustomization.id, kind), prepare)

    def masked(self, manifest: Json, fields: Iterable[FieldPath]) -> Json | None:
        """The twin of a live object, if some of its `fields` hold what its owner may have decrypted or substituted."""
        owner = self._live.owner(ObjectId.of(manifest))
        twin = owner.masked if owner else None
        if present := [field for field in fields if dig(manifest, *field) is not None]:
            # Only the owner's files tell whether it runs a plugin, whose secrets a replacement may have copied.
            twin = self._provenance(manifest, read_files=True).twin(manifest, present, twin)
        return None if twin == manifest else twin

    def unproven_values(self, manifest: Json, fields: Iterable[FieldPath]) -> Iterator[str]:
        """The text in some `fields` of a live object that its owner may have decrypted or substituted."""
        return hidden_values(manifest, self._provenance(manifest).twin(manifest, fields))

    def _provenance(self, manifest: Json, *, read_files: bool = False) -> Provenance:
        setup, live, owners = self._setup, self._live, tuple(labelled_owners(manifest))
        unrendered = Provenance(Snapshot({}, {}), live, {})

        def evaluate() -> Provenance:
            work = WorkList(setup, Scope(locations=self._locations), live)
            roots = list(filter(None, map(live.owner, owners)))
            # A ResourceSet has no source, and is rendered only together with the owner that declares it.
            for owner in roots:
                parents = () if setup.producers[owner.id.type].has_source else labelled_owners(owner.manifest)
                roots += [parent for parent in map(live.owner, parents) if parent and parent not in roots]
            work.add_roots(roots)
            # An owner that cannot be rendered proves nothing, and so everything stays hidden.
            with contextlib.suppress(FluxdiffError):
                work.settle()
                snapshot = Snapshot(work.evaluations, work.world.declarations.all())
                return evaluate_past(setup, snapshot, live, self._locations)
            return unrendered

        is_proven = not read_files and unrendered.vouches_for(manifest)
        return unrendered if is_proven else self._provenances.get(owners, evaluate)


class _ProvenInputs(RecordedInputs):
    """Live objects. A ConfigMap or an input provider that Flux applied may hold secrets too, which are marked."""

    def __init__(
        self, world: World, sources: SourceResolver, masked: Callable[[Json, list[FieldPath]], Json | None]
    ) -> None:
        super().__init__(world, Reads(), sources=sources)
        self._masked = masked

    def declared(self, id: ObjectId) -> RenderedObject | None:
        live = self.live(id) if id.type in (CONFIG_MAP, INPUT_PROVIDER) else None
        return RenderedObject(live, self._masked(live, [("data",), ("spec", "defaultValues")])) if live else None

"""What a trace asks of a state: its objects, what is secret in them, and what each owner is rendered from."""

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping

from kubectl_fluxdiff.adapters.cluster import Cluster, Resource
from kubectl_fluxdiff.engine.inputs import Declarations, Reads, RecordedInputs, World
from kubectl_fluxdiff.engine.producer import Applied, Inputs, Recipe
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.scope import Scope
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.engine.work_list import WorkList
from kubectl_fluxdiff.gocompat import label_selectors
from kubectl_fluxdiff.model.builtin_kinds import builtin_kinds, is_cluster_scoped
from kubectl_fluxdiff.model.objects import (
    CONFIG_MAP,
    CRD,
    OWNER_KINDS,
    Kind,
    ObjectId,
    defined_kind,
    labelled_owners,
    unhashed,
    version_of,
)
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import listed
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer.twins import hidden_values, twin_pair
from kubectl_fluxdiff.sources.resolver import Locations, SourceResolver
from kubectl_fluxdiff.states.cluster.provenance import Provenance, evaluate_past
from kubectl_fluxdiff.states.cluster.state import ClusterState
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, list_at, mapping_at, merge_maps, text_at
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.trace.chain import ChainReader
from kubectl_fluxdiff.trace.tracer import Tracer

_SHORT_NAMES = {
    "ConfigMap": "cm",
    "CronJob": "cj",
    "CustomResourceDefinition": "crd",
    "DaemonSet": "ds",
    "Deployment": "deploy",
    "GitRepository": "gitrepo",
    "HelmRepository": "helmrepo",
    "HorizontalPodAutoscaler": "hpa",
    "Ingress": "ing",
    "Namespace": "ns",
    "NetworkPolicy": "netpol",
    "OCIRepository": "ocirepo",
    "PersistentVolume": "pv",
    "PersistentVolumeClaim": "pvc",
    "Pod": "po",
    "PodDisruptionBudget": "pdb",
    "Service": "svc",
    "ServiceAccount": "sa",
    "StatefulSet": "sts",
    "StorageClass": "sc",
}


class Workspace(ABC):
    name: str
    inputs: Inputs
    proven_inputs: Inputs
    """For values that will be shown. They may cost a build of whatever applied each input."""
    advice = ""
    """What to add to the message that an object was not found."""

    def __init__(self, setup: RunSetup, tracers: Mapping[Kind, Tracer]) -> None:
        self.cluster = setup.cluster
        self.checkout = setup.checkout
        self.secrets = setup.secrets
        self.producers = setup.producers
        self.tracers = tracers
        self.chains = ChainReader(self, tracers)

    @abstractmethod
    def resources(self) -> tuple[list[Resource], list[ApiError]]:
        """Its types of objects, and the error of each API that is down."""

    @abstractmethod
    def named(self, resource: Resource, namespace: str, name: str) -> list[Json]:
        """Here and in `labelled`, an empty namespace stands for all."""

    @abstractmethod
    def labelled(self, resource: Resource, namespace: str, labels: str) -> list[Json]: ...

    @abstractmethod
    def get(self, id: ObjectId) -> Json | None:
        """Raises ApiError if the object cannot be read."""

    def readable(self, id: ObjectId) -> Json | None:
        with contextlib.suppress(ApiError):
            return self.get(id)
        return None

    @abstractmethod
    def recipe(self, owner: Owner, inputs: Inputs) -> Recipe:
        """What an owner is rendered from."""

    @abstractmethod
    def masked(self, manifest: Json, fields: Iterable[FieldPath]) -> Json | None:
        """The twin of an object, if some of its `fields` hold what its owner may have decrypted or substituted."""

    def doubted(self, owner: Owner) -> Json | None:
        """Like `masked`, but it builds nothing to prove a value public."""
        return self.masked(owner.manifest, ())

    def unproven_values(self, manifest: Json, fields: Iterable[FieldPath]) -> Iterator[str]:
        """The text in some `fields` of an object that its owner may have decrypted or substituted."""
        return hidden_values(manifest, self.masked(manifest, fields) or manifest)

    def shown(self, manifest: Json) -> Json:
        """The object from which to print its name and the fields of its block. They must still pass the gate."""
        return manifest


class CheckoutWorkspace(Workspace):
    """What the checkout renders for one cluster."""

    name = "the checkout"

    def __init__(self, setup: RunSetup, tracers: Mapping[Kind, Tracer], snapshot: Snapshot) -> None:
        super().__init__(setup, tracers)
        self._evaluations = evaluations = snapshot.evaluations
        declarations = Declarations()
        for id, evaluation in evaluations.items():
            declarations.replace(id, {i: r for i, r in evaluation.placed.items() if snapshot.declared.get(i) is r})
        self.inputs = self.proven_inputs = RecordedInputs(World(None, self.secrets, declarations, evaluations), Reads())
        # Nothing may declare a root, and an object for another cluster gives way to its namesake in this one.
        roots = {id: RenderedObject(e.owner.manifest, e.owner.masked) for id, e in evaluations.items()}
        made = {id: rendered for e in evaluations.values() for id, rendered in e.placed.items()}
        self._objects = {id: _placed(own, id) for id, own in {**roots, **made, **snapshot.declared}.items()}
        incomplete = [f"{e.owner.shown_id} ({_gap(e)})" for e in evaluations.values() if not e.is_complete]
        if incomplete:
            self.advice = f"; it may belong to {listed(incomplete, 3)}"
        if any(id.type in OWNER_KINDS and id.type not in self.producers for id in self._objects):
            self.advice += "; --helm also searches the charts"

    def resources(self) -> tuple[list[Resource], list[ApiError]]:
        crds = {defined_kind(r.content): r.content for id, r in self._objects.items() if id.type == CRD}
        versions = {id.type: version_of(rendered.content) for id, rendered in self._objects.items()}
        # Every cluster serves these too, so asking for one is no mistake.
        others = [(kind, "v1") for kind in (*OWNER_KINDS, *builtin_kinds()) if kind not in versions]
        return [_resource(kind, version, crds.get(kind)) for kind, version in (*sorted(versions.items()), *others)], []

    def named(self, resource: Resource, namespace: str, name: str) -> list[Json]:
        """The hash in a generated name may be left out, since only a build tells it."""
        found = self._select(resource, namespace)
        return [own for id, own in found if id.name == name] or [own for id, own in found if unhashed(id).name == name]

    def labelled(self, resource: Resource, namespace: str, labels: str) -> list[Json]:
        matches = label_selectors.Selector(labels).matches
        return [own for _, own in self._select(resource, namespace) if matches(mapping_at(own, "metadata", "labels"))]

    def get(self, id: ObjectId) -> Json | None:
        return self._objects[id].content if id in self._objects else None

    def recipe(self, owner: Owner, inputs: Inputs) -> Recipe:
        evaluation = self._evaluations.get(owner.id)
        if evaluation is None or evaluation.recipe is None:
            raise FluxdiffError(f"{owner.id} was not rendered")
        return evaluation.recipe

    def masked(self, manifest: Json, fields: Iterable[FieldPath]) -> Json | None:
        return self._objects[ObjectId.of(manifest)].masked

    def shown(self, manifest: Json) -> Json:
        return twin_pair(self._objects[ObjectId.of(manifest)])[1]

    def _select(self, resource: Resource, namespace: str) -> list[tuple[ObjectId, Json]]:
        of_kind = ((id, rendered.content) for id, rendered in self._objects.items() if id.type == resource.kind)
        return [(id, manifest) for id, manifest in of_kind if not namespace or id.namespace in ("", namespace)]


def _gap(evaluation: Evaluation) -> str | None:
    if evaluation.failed and any(problem.is_error for problem in evaluation.problems):
        return evaluation.error
    return evaluation.rendering.gap if evaluation.rendering else evaluation.skip_reason


def _placed(rendered: RenderedObject, id: ObjectId) -> RenderedObject:
    """A chart may leave the namespace out of its objects."""
    if rendered.id == id:
        return rendered
    place = {"metadata": {"namespace": id.namespace}}
    return RenderedObject(merge_maps(rendered.content, place), rendered.masked and merge_maps(rendered.masked, place))


def _resource(kind: Kind, version: str, crd: Json | None) -> Resource:
    """With no CRD at hand, guess the plural as apimachinery's UnsafeGuessKindToResource does."""
    name = kind.name.lower()
    guess = f"{name}es" if name.endswith("s") else f"{name[:-1]}ies" if re.search("[^aeiou]y$", name) else f"{name}s"
    words = OWNER_KINDS[kind].words if kind in OWNER_KINDS else ()
    aliases = (_SHORT_NAMES.get(kind.name, name), *words, *list_at(crd, "spec", "names", "shortNames"))
    return Resource(
        kind, version, text_at(crd, "spec", "names", "plural") or guess, not is_cluster_scoped(kind), aliases
    )


class ClusterWorkspace(Workspace):
    """The cluster's objects. The checkout is rendered with the specs and the values that the cluster has."""

    name = "the server"
    cluster: Cluster

    def __init__(self, setup: RunSetup, tracers: Mapping[Kind, Tracer], locations: Locations) -> None:
        super().__init__(setup, tracers)
        world = World(setup.cluster, setup.secrets)
        self._live = ClusterState(setup)
        objects = RecordedInputs(world, Reads())
        sources = SourceResolver(setup.checkout, setup.store, objects, locations, flux=lambda: self._live.flux)
        self.inputs = RecordedInputs(world, Reads(), sources=sources)
        self.proven_inputs = _ProvenInputs(world, sources, self)
        self._setup = setup
        self._locations = locations
        self._provenances: Once[Provenance] = Once()

    def resources(self) -> tuple[list[Resource], list[ApiError]]:
        return self.cluster.resources()

    def named(self, resource: Resource, namespace: str, name: str) -> list[Json]:
        if resource.namespaced and not namespace:
            return self.cluster.namesakes(resource, name)
        return list(filter(None, [self.cluster.get(resource.kind.id(namespace, name), resource.version)]))

    def labelled(self, resource: Resource, namespace: str, labels: str) -> list[Json]:
        return list(self.cluster.select(resource, namespace, labels).values())

    def get(self, id: ObjectId) -> Json | None:
        return self.cluster.listed_or_get(id)

    def recipe(self, owner: Owner, inputs: Inputs) -> Recipe:
        return self.producers[owner.id.type].prepare(owner, inputs, Applied())

    def doubted(self, owner: Owner) -> Json | None:
        return self._live.unchanged(owner, None).masked

    def masked(self, manifest: Json, fields: Iterable[FieldPath]) -> Json | None:
        owner = self._live.owner(ObjectId.of(manifest))
        twin = owner.masked if owner else None
        if present := [field for field in fields if dig(manifest, *field) is not None]:
            # Only the owner's files tell whether it runs a plugin, whose secrets a replacement may have copied.
            twin = self._provenance(manifest, read_files=True).twin(manifest, present, twin)
        return None if twin == manifest else twin

    def unproven_values(self, manifest: Json, fields: Iterable[FieldPath]) -> Iterator[str]:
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

    def __init__(self, world: World, sources: SourceResolver, workspace: Workspace) -> None:
        super().__init__(world, Reads(), sources=sources)
        self._masked = workspace.masked
        self._fields: dict[Kind, FieldPath] = {CONFIG_MAP: ("data",)}
        for tracer in workspace.tracers.values():
            self._fields |= tracer.input_fields

    def declared(self, id: ObjectId) -> RenderedObject | None:
        live = self.live(id) if id.type in self._fields else None
        return RenderedObject(live, self._masked(live, [self._fields[id.type]])) if live else None

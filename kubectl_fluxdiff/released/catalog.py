"""`Catalog` and `Sources`, on top of the engine's inputs and its source resolver."""

from collections.abc import Mapping
from pathlib import Path

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.discover.inputs import Reads, RecordedInputs, World
from kubectl_fluxdiff.discover.snapshot import Snapshot
from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import ARTIFACT_GENERATOR, CONFIG_MAP, SECRET, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.render import variables
from kubectl_fluxdiff.render.producer import Value
from kubectl_fluxdiff.render.substitute import Variables
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.resolver import Locations, SourceResolver, Target
from kubectl_fluxdiff.sources.trees import Tree

_NO_OWNER = ObjectId("", "", "", "")


class Catalog:
    """Objects as they will be after the merge: as the checkout declares them, else as the cluster has them."""

    def __init__(self, cluster: Cluster | None) -> None:
        self.cluster = cluster
        self.declared: Mapping[ObjectId, RenderedObject] = {}
        self.generation = 0
        self.pruned: frozenset[ObjectId] = frozenset()
        self.consulted: set[ObjectId] = set()
        self._world = World(cluster=cluster, secrets=KnownSecrets())

    def declare(self, objects: Mapping[ObjectId, RenderedObject]) -> None:
        self.declared = objects
        self.generation += 1
        self._world = World(cluster=self.cluster, secrets=self._world.secrets)
        self._world.declarations.replace(_NO_OWNER, objects)

    def record(self, snapshot: Snapshot, secrets: KnownSecrets) -> None:
        """As `declare`, but with the owners, which tell what is pruned and what is left alone."""
        self.declared = snapshot.declared
        self.generation += 1
        self._world = World(cluster=self.cluster, secrets=secrets, members=snapshot.members)
        for member in snapshot.members.values():
            own = {id: rendered for id, rendered in member.placed.items() if snapshot.declared.get(id) is rendered}
            self._world.declarations.replace(member.id, own)
            self.consulted.update(id for id in member.reads if id.name)
        applied = {id for member in snapshot.members.values() for id in member.applied.inventory}
        left = (id for id in (self.consulted & applied) - self.declared.keys() if id.type in (CONFIG_MAP, SECRET))
        self.pruned = frozenset(id for id in left if self.live(id) and self.inputs().data(id) is None)

    def inputs(self, sources: SourceResolver | None = None) -> RecordedInputs:
        return RecordedInputs(world=self._world, reads=Reads(ids=self.consulted), sources=sources)

    def find(self, id: ObjectId) -> Json | None:
        return self.inputs().find(id)

    def live(self, id: ObjectId) -> Json | None:
        return self.inputs().live(id)

    def generators(self, namespace: str) -> list[Json]:
        return list(filter(None, map(self.find, self.inputs().select(ARTIFACT_GENERATOR, namespace))))

    def data(self, id: ObjectId) -> dict[str, Value] | None:
        """The entries of a ConfigMap or Secret, or None if there is none. Raises ApiError where it may not be read."""
        return None if id in self.pruned and id not in self.declared else self.inputs().data(id)


class Sources:
    """Which files each Flux source holds, where they are the user's."""

    def __init__(self, checkout: Checkout, catalog: Catalog, locations: Locations, commit: str | None = None) -> None:
        self.checkout = checkout
        self.locations = locations
        self.commit = commit
        self._catalog = catalog
        self._located: dict[ObjectId, Kustomization] = {}

    def locate(self, kustomization: Kustomization) -> None:
        """A Kustomization whose folder the user gave also tells where its source is."""
        if kustomization.id in self.locations.folders:
            self._located[kustomization.id] = kustomization

    def resolver(self, commit: str | None = None) -> SourceResolver:
        return SourceResolver(
            checkout=self.checkout,
            objects=self._catalog.inputs(),
            locations=self.locations,
            commit=commit or self.commit,
            located=list(self._located.values()),
            needs_commit=commit is not None,
        )

    def target(self, kustomization: Kustomization, commit: str | None = None) -> Target:
        """What to build. With `commit`, as it was then, or NotLocalError if git lacks that commit."""
        self.locate(kustomization)
        return self.resolver(commit).target(kustomization)

    def default_artifact(self, root: Path) -> Tree:
        return self.resolver().default_artifact(root)

    def tree(self, id: ObjectId, commit: str | None = None, via: tuple[ObjectId, ...] = ()) -> Tree:
        return self.resolver(commit).tree(id, via)

    def pin(self, id: ObjectId) -> str | None:
        return self.resolver().pin(id)


def variables_of(kustomization: Kustomization, catalog: Catalog, given: Mapping[str, str]) -> Variables:
    return variables.variables_of(kustomization, catalog.inputs(), given)

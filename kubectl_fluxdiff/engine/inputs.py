"""What a producer reads: objects as they will be after the merge, declared in the checkout or else live."""

import glob
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.engine.producer import Value
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.model.objects import SECRET, Kind, ObjectId, labelled_owners
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer.placeholders import secret_values
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sources.resolver import SourceResolver
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, same
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Cause, Unknown, as_written


class Declarations:
    def __init__(self) -> None:
        self._by_owner: dict[ObjectId, Mapping[ObjectId, RenderedObject]] = {}
        self._declarers: dict[ObjectId, list[ObjectId]] = {}
        self._by_kind: dict[Kind, set[ObjectId]] = {}

    def get(self, id: ObjectId) -> RenderedObject | None:
        declarer = self.declarer(id)
        return self._by_owner[declarer][id] if declarer else None

    def declarer(self, id: ObjectId) -> ObjectId | None:
        """Return the owner that declares `id`. Of several, the first by name wins, whichever was rendered first."""
        return min(self._declarers.get(id, ()), default=None)

    def declarers(self, id: ObjectId) -> list[ObjectId]:
        return self._declarers.get(id, [])

    def of_kind(self, kind: Kind) -> set[ObjectId]:
        return self._by_kind.get(kind, set())

    def of_owner(self, owner: ObjectId) -> Mapping[ObjectId, RenderedObject]:
        return self._by_owner.get(owner, {})

    def all(self) -> dict[ObjectId, RenderedObject]:
        return {id: self._by_owner[min(owners)][id] for id, owners in self._declarers.items()}

    def replace(self, owner: ObjectId, objects: Mapping[ObjectId, RenderedObject]) -> set[ObjectId]:
        """Set what `owner` declares, and return the ids of the objects that this adds, removes or alters."""
        old = self.of_owner(owner)
        self._by_owner[owner] = objects
        for id in objects.keys() - old.keys():
            self._declarers.setdefault(id, []).append(owner)
            self._by_kind.setdefault(id.type, set()).add(id)
        for id in old.keys() - objects.keys():
            self._declarers[id].remove(owner)
            if not self._declarers[id]:
                del self._declarers[id]
                self._by_kind[id.type].remove(id)
        return {id for id in old.keys() | objects.keys() if old.get(id) != objects.get(id)}


@dataclass
class Reads:
    """What one owner has read, so that the work list can evaluate it again when any of that changes."""

    ids: set[ObjectId] = field(default_factory=set)
    """An id with no name stands for all objects of its kind in its namespace."""
    data: set[ObjectId] = field(default_factory=set)
    """The ConfigMaps and Secrets among them whose values were read."""
    absent: set[ObjectId] = field(default_factory=set)
    """The objects that are not in the cluster, or will be pruned. An owner that was not rendered may declare them."""
    holders: set[ObjectId] = field(default_factory=set)
    """The owners of the live objects that were read, which may be about to change them."""
    sources: SourceResolver | None = None
    """What gave it its files."""


@record
class World:
    """What is known so far. It changes only between two waves of the work list, never while a producer reads it."""

    cluster: Cluster | None
    secrets: KnownSecrets
    declarations: Declarations = field(default_factory=Declarations)
    evaluations: Mapping[ObjectId, Evaluation] = field(default_factory=dict)
    is_new: Callable[[ObjectId, ObjectId], bool] = lambda id, reader: False
    """Answers `State.is_new`, for a run that has no cluster to ask."""


class RecordedInputs:
    """The `Inputs` of one owner. Each read is noted in its `Reads`."""

    def __init__(
        self, world: World, reads: Reads, reader: ObjectId | None = None, sources: SourceResolver | None = None
    ) -> None:
        self.cluster = world.cluster
        self._world = world
        self._reads = reads
        self._reader = reader
        self._sources = sources

    @property
    def sources(self) -> SourceResolver:
        assert self._sources is not None
        return self._sources

    def declared(self, id: ObjectId) -> RenderedObject | None:
        self._reads.ids.add(id)
        return self._world.declarations.get(id)

    def live(self, id: ObjectId) -> Json | None:
        return self._noted(id, self.cluster.get(id)) if self.cluster else None

    def find(self, id: ObjectId) -> Json | None:
        declared = self.declared(id)
        if declared and not declared.skip_reason:
            found: Json = as_written(declared.content)
            return found
        return self.live(id)

    def select(self, kind: Kind, namespace: str) -> list[ObjectId]:
        self._reads.ids.add(kind.id(namespace, ""))
        resource = self.cluster and self.cluster.resource(kind)
        live = self.cluster.select(resource, namespace) if self.cluster and resource else {}
        return sorted(id for id in {*live, *self._world.declarations.of_kind(kind)} if id.namespace == namespace)

    def data(self, id: ObjectId) -> dict[str, Value] | None:
        self._reads.data.add(id)
        entries = self._data(id)
        self._world.secrets.learn(value.text for value in (entries or {}).values() if value.secret and value.text)
        return entries

    def twin(self, live: Json) -> Json:
        """Return the object unmasked. It is read live only if no owner of the checkout declares it."""
        return live

    def is_missing(self, id: ObjectId) -> bool:
        """Whether an object is surely not there when the reader needs it. When in doubt, say no."""
        self._reads.ids.add(id)
        declarers = self._world.declarations.declarers(id)
        if self._reader is None or set(declarers) - {self._reader}:
            return False
        # An owner that applies itself gets its new spec together with its other objects.
        if declarers and self._applies_itself():
            return False
        if self.cluster is None:
            return bool(declarers) and self._world.is_new(id, self._reader)
        try:
            live = self._noted(id, self.cluster.metadata_of(id))
        except ApiError:
            return False
        return live is None or (not declarers and self._is_pruned(id, live))

    def _applies_itself(self) -> bool:
        return self._reader is not None and self._reader in self._world.declarations.of_owner(self._reader)

    def _data(self, id: ObjectId) -> dict[str, Value] | None:
        declared = self.declared(id)
        if declared is None:
            live = self.live(id)
            return None if live and self._is_pruned(id, live) else entries_of(live)
        if declared.skip_reason or declared.refusal:
            return entries_of(self.live(id))
        declarer = self._world.evaluations.get(self._world.declarations.declarer(id) or id)
        if declarer and declarer.owner.reason_to_skip(declared.content, {}) and (live := self.live(id)):
            return entries_of(live)
        known = entries_of(declared.content) or {}
        written = mapping_at(declared.content, "data") | mapping_at(declared.content, "stringData")
        return {key: self._declared_value(declared, key, value, known.get(key)) for key, value in written.items()}

    def _declared_value(self, declared: RenderedObject, key: str, written: object, known: Value | None) -> Value:
        if not isinstance(written, Unknown):
            return Value(known.text if known else str(written or ""), _is_secret_entry(declared, key))
        try:
            live = (entries_of(self.live(declared.id)) or {}).get(key)
        except ApiError:
            live = None
        if written.cause is not Cause.VARIABLE:
            return Value(live.text, True) if live else Value.unknown(written, declared.id)
        # The live value serves only if it still fits the text around the variables. Otherwise it would hide an edit.
        if live and fnmatchcase(live.text or "", "*".join(map(glob.escape, written.literals)) or "*"):
            return Value(live.text, True)
        return replace(Value.unknown(written, declared.id), secret=_is_secret_entry(declared, key))

    def _is_pruned(self, id: ObjectId, live: Json) -> bool:
        holders = filter(None, map(self._world.evaluations.get, labelled_owners(live)))
        pruned = any(id in holder.applied.inventory and not holder.reason_to_keep(live) for holder in holders)
        if pruned:
            self._reads.absent.add(id)
        return pruned

    def _noted(self, id: ObjectId, live: Json | None) -> Json | None:
        self._reads.holders.update(labelled_owners(live or {}))
        if live is None:
            self._reads.absent.add(id)
        return live


class LiveInputs(RecordedInputs):
    """The objects as the cluster has them now, for rendering an earlier revision."""

    def __init__(self, world: World, twin_of: Callable[[Json], Json], sources: SourceResolver | None = None) -> None:
        super().__init__(world, Reads(), sources=sources)
        self._twin_of = twin_of

    def twin(self, live: Json) -> Json:
        # The merge takes an object that no evaluated owner has made to be public, so the past does the same.
        return live if self._world.evaluations.keys().isdisjoint(labelled_owners(live)) else self._twin_of(live)

    def _data(self, id: ObjectId) -> dict[str, Value] | None:
        live = self.live(id)
        if live is None or id.type == SECRET:
            return entries_of(live)
        shown = mapping_at(self.twin(live), "data")
        return {key: Value(value.text, shown.get(key) != value.text) for key, value in (entries_of(live) or {}).items()}


def _is_secret_entry(holder: RenderedObject, key: str) -> bool:
    written = dig(holder.content, "data", key)
    derived = holder.masked is not None and not same(dig(holder.masked, "data", key), written)
    return holder.id.type == SECRET or derived


def entries_of(manifest: Json | None) -> dict[str, Value] | None:
    if manifest is None:
        return None
    if ObjectId.of(manifest).type == SECRET:
        return {key: Value(text, True) for key, text in secret_values(manifest).items()}
    return {key: Value(text, False) for key, text in mapping_at(manifest, "data").items() if isinstance(text, str)}

"""Following an object's owners and sources as far as they go."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from kubectl_fluxdiff.model.objects import (
    OWNER_KINDS,
    Kind,
    ObjectId,
    labelled_owner,
)
from kubectl_fluxdiff.model.owner import inventory_of
from kubectl_fluxdiff.support.documents import Json, dig, mappings_at
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.trace.fields import artifact_revision, concerns, referenced
from kubectl_fluxdiff.trace.tracer import Tracer

MISSING, FORBIDDEN = "Not found", "Forbidden"


@dataclass
class ChainEntry:
    id: ObjectId
    manifest: Json | None = None
    unreadable: str | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass
class Chain:
    owners: list[ChainEntry] = field(default_factory=list)
    """The objects that its ownerReferences lead to, nearest first."""
    links: list[ChainEntry] = field(default_factory=list)
    """Flux's objects, from the one that applied it up to the root."""
    made: list[tuple[Json, ChainEntry]] = field(default_factory=list)
    """Each object on the way, with the owner that applied it."""
    managed: Json | None = None
    """The object itself, or its nearest owner, that Flux applied."""

    @property
    def is_doubtful(self) -> bool:
        """Nothing leads to Flux, but an owner that could not be read might."""
        return not self.links and any(owner.unreadable not in (None, MISSING) for owner in self.owners)


class Objects(Protocol):
    def get(self, id: ObjectId, /) -> Json | None:
        """Raises ApiError if the object cannot be read."""


class ChainReader:
    def __init__(self, objects: Objects, tracers: Mapping[Kind, Tracer]) -> None:
        self._objects = objects
        self._tracers = tracers

    def tracer_of(self, id: ObjectId) -> Tracer:
        return self._tracers.get(id.type) or Tracer()

    def follow(self, manifest: Json) -> Chain:
        chain = Chain()
        managed = chain.managed = self._managed_ancestor(manifest, chain)
        seen: set[ObjectId] = set()
        while managed and (manager_id := self._manager_id(managed)) and manager_id not in seen:
            manager = self.read(manager_id)
            seen.add(manager_id)
            chain.links.append(manager)
            chain.made.append((managed, manager))
            if manager.manifest:
                managed_id = ObjectId.of(managed)
                if _is_unlisted(managed_id, manager.manifest):
                    manager.warnings.append(f"its inventory lacks {managed_id}, so it neither updates nor prunes it")
                chain.links += self._sources(manager, seen)
            managed = manager.manifest
        return chain

    def manager_of(self, manifest: Json) -> ChainEntry | None:
        """The Flux object that applied it."""
        id = self._manager_id(manifest)
        return self.read(id) if id else None

    def _managed_ancestor(self, manifest: Json, chain: Chain) -> Json | None:
        """Find the nearest object that Flux applied. Labels get copied, so an entry in an inventory beats a label."""
        labelled = None
        pending, seen = [manifest], {ObjectId.of(manifest)}
        for current in pending:
            if manager_id := self._manager_id(current):
                labelled = labelled or current
                if not self._disowns(manager_id, current):
                    return current
            for reference in mappings_at(current, "metadata", "ownerReferences"):
                owner = self.read(referenced(reference, ObjectId.of(current).namespace))
                if owner.id not in seen:
                    seen.add(owner.id)
                    chain.owners.append(owner)
                    if owner.manifest:
                        pending.append(owner.manifest)
        return labelled

    def _manager_id(self, manifest: Json) -> ObjectId | None:
        """Among the labelled managers, prefer one whose inventory lists the object, and then one other than itself."""
        managers = [manager for kind in OWNER_KINDS if (manager := labelled_owner(manifest, kind))]
        own_id = ObjectId.of(manifest)
        return min(managers, key=lambda manager: (self._disowns(manager, manifest), manager == own_id), default=None)

    def _disowns(self, manager: ObjectId, manifest: Json) -> bool:
        return _is_unlisted(ObjectId.of(manifest), self.read(manager).manifest or {})

    def _sources(self, entry: ChainEntry, seen: set[ObjectId]) -> Iterator[ChainEntry]:
        tracer, manifest = self.tracer_of(entry.id), entry.manifest or {}
        for id in tracer.sources(manifest) if manifest else ():
            source = self.read(id)
            if (latest := artifact_revision(source.manifest or {})) and tracer.lags(manifest, id, latest):
                entry.warnings.append(f"its revision lags behind its source, which is at {latest}")
            if id not in seen:
                seen.add(id)
                yield source
                yield from self._sources(source, seen)

    def read(self, id: ObjectId) -> ChainEntry:
        try:
            manifest = self._objects.get(id)
        except ApiError as error:
            return ChainEntry(id, unreadable=FORBIDDEN if error.status == 403 else f"Unreadable: {error.message}")
        if manifest is None:
            return ChainEntry(id, unreadable=MISSING)
        return ChainEntry(ObjectId.of(manifest), manifest, warnings=concerns(manifest))


def _is_unlisted(id: ObjectId, manager: Json) -> bool:
    return dig(manager, "status", "inventory") is not None and id not in inventory_of(manager)

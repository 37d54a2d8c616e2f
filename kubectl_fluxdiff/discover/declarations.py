"""What the owners have rendered so far, by object."""

from collections.abc import Mapping

from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject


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

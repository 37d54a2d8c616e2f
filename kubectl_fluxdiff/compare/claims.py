"""Who renders each object after the merge."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.rendering import Part
from kubectl_fluxdiff.regexes import regex
from kubectl_fluxdiff.render.hashed_names import unhashed

_EXPRESSION = regex(r"\$\{.*\}")


class Claims:
    def __init__(self, merge: Snapshot, identify: Callable[[ObjectId], ObjectId]) -> None:
        self._merge = merge
        self.selected = {member.id for member in merge.selected}
        self._claims: dict[tuple[Hashable, ObjectId], list[ObjectId]] = defaultdict(list)
        self._by_name: dict[tuple[Hashable, Kind, str], list[ObjectId]] = defaultdict(list)
        self._new: dict[tuple[Hashable, Kind], list[ObjectId]] = defaultdict(list)
        self._provisional: dict[tuple[Hashable, ObjectId], ObjectId] = {}
        self._leavers: dict[tuple[Hashable, ObjectId], list[ObjectId]] = defaultdict(list)
        for member in (*merge.selected, *(m for m in merge.members.values() if m.id not in self.selected)):
            cluster = member.owner.cluster
            if member.is_complete or member.removed:
                left = member.applied.inventory.keys() - member.placed.keys()
                for id in set(map(identify, left)).difference(map(identify, member.placed)) if left else ():
                    self._leavers[cluster, id].append(member.id)
            for id in (id for id, rendered in member.placed.items() if rendered.part is Part.MANIFEST):
                self._claims[cluster, identify(id)].append(member.id)
                self._by_name[cluster, id.type, id.name].append(member.id)
                if id not in member.applied.inventory:
                    self._new[cluster, id.type].append(id)
                    if member.placed[id].provisional_name:
                        self._provisional[cluster, unhashed(id)] = member.id

    def on(self, id: ObjectId, cluster: Hashable) -> list[ObjectId]:
        """The owners that render an object, the selected first."""
        # Where the kind's scope could not be learned, a claim still carries the namespace that kustomize gave it.
        unscoped = [] if id.namespace else self._by_name.get((cluster, id.type, id.name), [])
        return self._claims.get((cluster, id)) or unscoped

    def given_up(self, id: ObjectId, cluster: Hashable) -> list[ObjectId]:
        """The owners that have applied an object, and no longer render it."""
        return self._leavers.get((cluster, id), [])

    def may_be_renamed(self, id: ObjectId, cluster: Hashable) -> bool:
        """Whether an object that seems new may be this one, since an unknown variable is in one of their names."""
        return any(_may_be(id, other) for other in self._new.get((cluster, id.type), ()))

    def generator_of(self, id: ObjectId, cluster: Hashable) -> ObjectId | None:
        """The owner that starts to generate a Secret which may be this one, since its hashed name is unknown."""
        return self._provisional.get((cluster, unhashed(id))) if unhashed(id) != id else None

    def possible(self, id: ObjectId) -> Evaluation | None:
        """An owner that could not be rendered, and whose files name the object."""
        failed = (member for member in self._merge.members.values() if member.failed and member.recipe)
        return next((member for member in failed if member.recipe and member.recipe.outline.names(id)), None)


def _may_be(one: ObjectId, other: ObjectId) -> bool:
    if one == other or not any("${" in part for part in (*one, *other)):
        return False
    namespaces = not (one.namespace and other.namespace) or _may_equal(one.namespace, other.namespace)
    return namespaces and _may_equal(one.name, other.name)


def _may_equal(left: str, right: str) -> bool:
    """Compare only the text before the first variable and after the last, since the rest could be anything."""
    parts = [_EXPRESSION.split(text) for text in (left, right)]
    if len(parts[0]) == len(parts[1]) == 1:
        return left == right
    starts, ends = (sorted((side[end] for side in parts), key=len) for end in (0, -1))
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])

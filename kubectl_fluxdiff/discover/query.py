"""What the user asked about."""

from collections.abc import Callable, Iterable, Mapping, Set
from pathlib import Path

from kubectl_fluxdiff.discover.snapshot import Evaluation, ancestors
from kubectl_fluxdiff.documents import mapping_at
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.label_selectors import Selector
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, Kind, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.records import record

Members = Mapping[ObjectId, Evaluation]


@record
class Query:
    names: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    """The namespaces in which a name is sought, in order."""
    only_namespace: str | None = None
    recursive: bool = False
    selector: Selector | None = None
    path: Path | None = None
    cluster_path: Path | None = None
    kustomization_file: Path | None = None
    ignore_not_found: bool = False
    kind: Kind = KUSTOMIZATION
    seeks_everywhere: bool = False
    """A name that `namespaces` lack is taken from the one namespace that has it."""
    among_others: bool = False
    """The run has other clusters too."""
    root: Callable[[str | None], Owner | None] | None = None
    """Makes the owner to evaluate at a commit, when the user asks about a folder and not about a Flux object."""

    @property
    def is_named(self) -> bool:
        return bool(self.names or self.root)

    @property
    def is_whole(self) -> bool:
        return not (self.is_named or self.only_namespace or self.selector) and self.kind == KUSTOMIZATION

    def candidates(self, name: str) -> list[ObjectId]:
        return [self.kind.id(namespace, name) for namespace in self.namespaces]

    def find(self, name: str, ids: Iterable[ObjectId]) -> ObjectId | None:
        found = [id for id in ids if id.name == name and id.type == self.kind]
        first = next((id for id in self.candidates(name) if id in found), None)
        if first or not self.seeks_everywhere:
            return first
        if len(found) > 1:
            namespaces = ", ".join(sorted(id.namespace for id in found))
            raise FluxdiffError(f"there is a {self.kind.name} {name} in each of {namespaces}; choose one with -n")
        return next(iter(found), None)

    def select(self, members: Members, subjects: Set[ObjectId]) -> list[Evaluation]:
        """Return the owners to report, each parent before its children. `subjects` are those that the user named."""
        chosen = [member for member in members.values() if self.covers(member, members, subjects)]
        return sorted(chosen, key=lambda m: [link.id for link in reversed([m, *_listed_ancestors(m, members)])])

    def covers(self, member: Evaluation, members: Members, subjects: Set[ObjectId]) -> bool:
        """Whether an owner is selected, itself or as a release or a deleted child of a selected owner."""
        for link in (member, *ancestors(member, members)):
            if self._matches(link, members, subjects):
                return True
            if not (link.removed or link.producer.reported_with_parent):
                return False
        return False

    def _matches(self, member: Evaluation, members: Members, subjects: Set[ObjectId]) -> bool:
        if member.producer.reported_with_parent and member.id.type != self.kind:
            return False
        if self.selector and not self.selector.matches(mapping_at(member.owner.manifest, "metadata", "labels")):
            return False
        if not self.is_named:
            return self.only_namespace in (None, member.id.namespace) and self.kind in (KUSTOMIZATION, member.id.type)
        return member.id in subjects or (self.recursive and any(a.id in subjects for a in ancestors(member, members)))


def _listed_ancestors(member: Evaluation, members: Members) -> list[Evaluation]:
    """Return the ancestors by which to sort. A FluxInstance and its root form a cycle, which begins at the root."""
    chain = list(ancestors(member, members))
    return chain[:-1] if chain and chain[-1].producer.reported_with_parent and chain[-1].parent else chain

"""What the user asked about."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kubectl_fluxdiff.discover.snapshot import Evaluation, ancestors
from kubectl_fluxdiff.documents import mapping_at
from kubectl_fluxdiff.label_selectors import Selector
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, Kind, ObjectId

Members = Mapping[ObjectId, Evaluation]


@dataclass(frozen=True)
class Query:
    name: str | None = None
    namespaces: tuple[str, ...] = ()
    """Where to seek the name, in order."""
    only_namespace: str | None = None
    recursive: bool = False
    selector: Selector | None = None
    path: Path | None = None
    cluster_path: Path | None = None
    kustomization_file: Path | None = None
    ignore_not_found: bool = False
    kind: Kind = KUSTOMIZATION

    @property
    def candidates(self) -> list[ObjectId]:
        return [self.kind.id(namespace, self.name) for namespace in self.namespaces] if self.name else []

    def select(self, members: Members, subject: ObjectId | None) -> list[Evaluation]:
        """Each parent comes before its children, and the rest goes by name. `subject` is the owner that was named."""
        chosen = [member for member in members.values() if self.covers(member, members, subject)]
        return sorted(chosen, key=lambda m: [link.id for link in reversed([m, *ancestors(m, members)])])

    def covers(self, member: Evaluation, members: Members, subject: ObjectId | None) -> bool:
        """What goes with a selected owner is selected too: its releases, and the children that it deletes."""
        for link in (member, *ancestors(member, members)):
            if self._matches(link, members, subject):
                return True
            if not (link.removed or link.producer.reported_with_parent):
                return False
        return False

    def _matches(self, member: Evaluation, members: Members, subject: ObjectId | None) -> bool:
        if member.producer.reported_with_parent and member.id.type != self.kind:
            return False
        if self.selector and not self.selector.matches(mapping_at(member.owner.manifest, "metadata", "labels")):
            return False
        if self.name is None:
            return self.only_namespace in (None, member.id.namespace) and self.kind in (KUSTOMIZATION, member.id.type)
        return member.id == subject or (self.recursive and any(a.id == subject for a in ancestors(member, members)))

"""What the user asked about."""

from collections.abc import Callable, Iterable, Mapping, Set
from pathlib import Path

from kubectl_fluxdiff.engine.snapshot import Evaluation, ancestors
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.gocompat.label_selectors import Selector
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, Kind, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.sources.trees import read_file
from kubectl_fluxdiff.support.documents import mapping_at, merge_maps
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record

Evaluations = Mapping[ObjectId, Evaluation]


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

    def select(self, evaluations: Evaluations, subjects: Set[ObjectId]) -> list[Evaluation]:
        """Return the owners to report, each parent before its children. `subjects` are those that the user named."""
        chosen = [evaluation for evaluation in evaluations.values() if self.covers(evaluation, evaluations, subjects)]
        return sorted(chosen, key=lambda e: [link.id for link in reversed([e, *_listed_ancestors(e, evaluations)])])

    def covers(self, evaluation: Evaluation, evaluations: Evaluations, subjects: Set[ObjectId]) -> bool:
        """Whether an owner is selected, itself or as a release or a deleted child of a selected owner."""
        for link in (evaluation, *ancestors(evaluation, evaluations)):
            if self._matches(link, evaluations, subjects):
                return True
            if link.heads_section and not link.removed:
                return False
        return False

    def _matches(self, evaluation: Evaluation, evaluations: Evaluations, subjects: Set[ObjectId]) -> bool:
        if not evaluation.heads_section and evaluation.id.type != self.kind:
            return False
        if self.selector and not self.selector.matches(mapping_at(evaluation.owner.manifest, "metadata", "labels")):
            return False
        if not self.is_named:
            return self.only_namespace in (None, evaluation.id.namespace) and self.kind in (
                KUSTOMIZATION,
                evaluation.id.type,
            )
        return evaluation.id in subjects or (
            self.recursive and any(a.id in subjects for a in ancestors(evaluation, evaluations))
        )


def _listed_ancestors(evaluation: Evaluation, evaluations: Evaluations) -> list[Evaluation]:
    """Return the ancestors by which to sort. A FluxInstance and its root form a cycle, which begins at the root."""
    chain = list(ancestors(evaluation, evaluations))
    return chain[:-1] if chain and not chain[-1].heads_section and chain[-1].parent else chain


def read_spec_file(file: Path, candidates: list[ObjectId]) -> Kustomization:
    """Return the first of `candidates` that the file holds. A manifest without a namespace matches any namespace."""
    by_id = {ObjectId.of(document.value): document.value for document in yamlio.parse(read_file(file), str(file))}
    for id in candidates:
        if manifest := by_id.get(id) or by_id.get(id._replace(namespace="")):
            return Kustomization(merge_maps(manifest, {"metadata": {"namespace": id.namespace}}))
    sought = f"{candidates[0].kubectl_name} in the namespace {' or '.join(id.namespace for id in candidates)}"
    held = ", ".join(map(str, list(by_id)[:10])) or "no object"
    raise FluxdiffError(f"it has no {sought}; it holds {held}", file=str(file))

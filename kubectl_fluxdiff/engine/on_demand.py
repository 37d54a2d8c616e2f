"""Owners that cost a download, and that a diff therefore evaluates only where the change reaches them."""

from collections.abc import Callable, Iterable
from typing import Protocol

from kubectl_fluxdiff.engine.input_text import InputText
from kubectl_fluxdiff.engine.producer import Inputs, Producer
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sources.trees import Tree
from kubectl_fluxdiff.support.records import record


@record
class Edits:
    """The files of the checkout that differ from a commit's."""

    paths: frozenset[str]
    then: Tree
    now: Tree


class OnDemand(Protocol):
    """What a room tells of such owners before its producer is even loaded."""

    @property
    def kind(self) -> Kind: ...

    @property
    def reaches_all(self) -> bool:
        """Whether every owner counts as reached, as when the user asks for drift."""

    def producer(self) -> Producer: ...

    def may_declare_reader(self, text: InputText, edits: Edits) -> bool:
        """Whether a build of this text may hold an owner that reads an edited file."""

    def dependencies(self, declared: RenderedObject, inputs: Inputs) -> list[ObjectId]:
        """The objects that a declared owner is rendered from."""

    def reads(self, declared: RenderedObject, inputs: Inputs, edits: Edits | None) -> bool:
        """Whether a declared owner reads an edited file. Without `edits`, any file of the checkout may be one."""


def reached_owners(
    on_demand: OnDemand,
    parents: Iterable[Evaluation],
    inputs: Inputs,
    changed_among: Callable[[set[ObjectId]], set[ObjectId]],
    edits_for: Callable[[Evaluation], Edits | None],
) -> frozenset[ObjectId]:
    """The owners among the objects of `parents` that are removed or changed, or that read something which is."""
    found: set[ObjectId] = set()
    needs: dict[ObjectId, list[ObjectId]] = {}
    for parent in (parent for parent in parents if not parent.owner.cluster):
        if parent.is_complete or parent.removed:
            found.update(id for id in parent.applied.inventory if id.type == on_demand.kind and id not in parent.placed)
        for id, declared in parent.placed.items():
            if id.type != on_demand.kind or declared.skip_reason:
                continue
            if on_demand.reaches_all or on_demand.reads(declared, inputs, edits_for(parent)):
                found.add(id)
            else:
                needs[id] = [id, *on_demand.dependencies(declared, inputs)]
    changed = changed_among({id for ids in needs.values() for id in ids})
    return frozenset(found | {id for id, ids in needs.items() if not changed.isdisjoint(ids)})

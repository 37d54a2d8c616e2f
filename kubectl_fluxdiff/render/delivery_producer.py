"""What a cluster sends to a remote one, as the root from which the remote cluster's own Flux is evaluated."""

from collections.abc import Hashable
from dataclasses import field

from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.render.outline import Outline
from kubectl_fluxdiff.render.producer import Applied, Inputs, Producer, Recipe

DELIVERY = Kind("", "Delivery")


@record
class Delivery(Owner):
    rendering: Rendering = field(default_factory=Rendering)
    deleted: frozenset[ObjectId] = frozenset()
    """What the sending cluster deletes there."""

    @classmethod
    def of(cls, rendering: Rendering, deleted: frozenset[ObjectId]) -> "Delivery":
        return cls({"kind": DELIVERY.name, "metadata": {"name": "kubeConfig"}}, rendering=rendering, deleted=deleted)

    def reason_to_spare(self, stale: Json) -> str | None:
        return None if ObjectId.of(stale) in self.deleted else "the cluster that sent it does not prune it"


@record
class DeliveryRecipe(Recipe):
    rendering: Rendering

    def render(self) -> Rendering:
        return self.rendering

    @property
    def fingerprint(self) -> Hashable:
        return id(self.rendering)

    @property
    def outline(self) -> Outline:
        return Outline(unbounded=True)


class DeliveryProducer(Producer):
    kind = DELIVERY
    owner = Delivery

    def prepare(self, owner: Owner, inputs: Inputs, applied: Applied) -> Recipe:
        assert isinstance(owner, Delivery)
        return DeliveryRecipe(owner.rendering)

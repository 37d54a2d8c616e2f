"""ResourceSets, as the engine sees them."""

from collections.abc import Callable

from kubectl_fluxdiff.engine.producer import Applied, Inputs, Past, Producer, Recipe
from kubectl_fluxdiff.kinds.registry import Toolbox
from kubectl_fluxdiff.kinds.resourceset.owner import ResourceSet
from kubectl_fluxdiff.model.objects import RESOURCE_SET
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.rendering import Rendering


class ResourceSetProducer(Producer):
    kind = RESOURCE_SET
    owner = ResourceSet
    has_source = False

    def prepare(self, owner: Owner, inputs: Inputs, applied: Applied) -> Recipe:
        # Most repositories have no ResourceSet, and need not wait for the template language to load.
        from kubectl_fluxdiff.kinds.resourceset.renderer import ResourceSetRecipe, gather

        assert isinstance(owner, ResourceSet)
        return ResourceSetRecipe(gather(owner, inputs))

    def past(
        self, live: Owner, applied: Applied, now: tuple[Recipe, Rendering] | None, inputs_at: Callable[[str], Inputs]
    ) -> Past:
        """The operator keeps no revision, so its live spec and inputs stand for what it applied."""
        rendering = self.prepare(live, inputs_at(""), applied).render()
        has_secrets = live.masked or rendering.secret_inputs or any(rendered.masked for rendered in rendering.objects)
        public = live.is_settled and rendering.gap is None and not has_secrets
        return Past({} if rendering.failed else {"its last reconciliation": rendering}, public)


def producer(tools: Toolbox) -> Producer:
    return ResourceSetProducer()

"""What a Kustomization rendered at the revision that Flux last applied."""

from kubectl_fluxdiff.documents import same
from kubectl_fluxdiff.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.released.catalog import variables_of
from kubectl_fluxdiff.released.fleet import Fleet, Member, printable
from kubectl_fluxdiff.render.hashed_names import adopt_names
from kubectl_fluxdiff.render.plan import Plan
from kubectl_fluxdiff.sources.resolver import Target


class History:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._renderer = fleet.renderer.without_key()

    def rendering(self, member: Member) -> Rendering | None:
        """None if git or the build cannot tell."""
        try:
            if member.live is None or (prepared := self.prepare(member.live)) is None:
                return None
            variables = variables_of(member.live, self._fleet.catalog, self._fleet.given)
        except ClusterError:
            raise
        except FluxdiffError:
            return None
        rendering = self._renderer.render(target=prepared[0], variables=variables)
        return None if rendering.failed else printable(adopt_names(rendering, member.live.inventory), self._fleet.gate)

    def is_unedited(self, member: Member, rendered: RenderedObject) -> bool:
        earlier = self.rendering(member)
        found = earlier.by_id.get(rendered.id) if earlier else None
        return found is not None and same(found.content, rendered.content)

    def prepare(self, live: Kustomization) -> tuple[Target, Plan] | None:
        if not live.applied_commit:
            return None
        target = self._fleet.sources.target(live, live.applied_commit)
        return target, self._renderer.plan(target)

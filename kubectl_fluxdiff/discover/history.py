"""What a Kustomization rendered at the revision that Flux last applied."""

from kubectl_fluxdiff.concurrency import Once
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.hashed_names import adopt_names
from kubectl_fluxdiff.discover.member import Member
from kubectl_fluxdiff.discover.variables import variables_of
from kubectl_fluxdiff.documents import same
from kubectl_fluxdiff.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.render.decryption.inputs import encrypted_inputs
from kubectl_fluxdiff.render.plan import Plan
from kubectl_fluxdiff.render.renderer import Target


class History:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        # Ciphertext is all that the past is asked for, so no key service hears of it.
        self._renderer = fleet.renderer.without_key()
        self._renderings: Once[Rendering | None] = Once()

    def rendering(self, member: Member) -> Rendering | None:
        """As to ciphertexts and secret-derived fields only. None if git or the build cannot tell."""
        return self._renderings.get((member.id, False), lambda: self._render(member, exactly=False))

    def is_unedited(self, member: Member, rendered: RenderedObject) -> bool:
        """Whether an object is surely what it was at that revision."""
        earlier = self._renderings.get((member.id, True), lambda: self._render(member, exactly=True))
        found = earlier.by_id.get(rendered.id) if earlier else None
        return found is not None and same(found.content, rendered.content)

    def prepare(self, live: Kustomization) -> tuple[Target, Plan] | None:
        if not live.applied_commit:
            return None
        target = self._fleet.sources.target(live, live.applied_commit)
        return target, self._renderer.plan(target)

    def _render(self, member: Member, *, exactly: bool) -> Rendering | None:
        try:
            prepared = self.prepare(member.live) if member.live else None
            if prepared is None or member.live is None or member.target is None:
                return None
            target, plan = prepared
            now = self._renderer.plan(member.target)
            variables = variables_of(member.live, self._fleet.catalog, self._fleet.given)
        except ClusterError:
            raise
        except FluxdiffError:
            return None
        any_file_matters = exactly or variables.secret or variables.unread or member.variables.secret
        same_inputs = plan.inputs == now.inputs if any_file_matters else _encrypted(plan) == _encrypted(now)
        same_steps = all(
            member.live.spec.get(f) == member.kustomization.spec.get(f) for f in ("postBuild", "decryption")
        )
        if same_inputs and same_steps and plan.kustomizations == now.kustomizations:
            return member.rendering
        rendering = self._renderer.render(target, variables)
        return None if rendering.failed else adopt_names(rendering, member.live.inventory)


def _encrypted(plan: Plan) -> dict[str, bytes]:
    return {path: plan.inputs[path] for path in encrypted_inputs(plan)}

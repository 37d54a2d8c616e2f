"""HelmReleases, as the engine sees them."""

from collections.abc import Callable

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease, deployed_release
from kubectl_fluxdiff.errors import ApiError, ClusterError, FluxdiffError
from kubectl_fluxdiff.model.helm_release import HelmRelease, is_delete_hook
from kubectl_fluxdiff.model.objects import CRD, HELM_RELEASE, labelled_owners, version_of
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Part, Rendering
from kubectl_fluxdiff.render.helm.capabilities import crd_api_versions
from kubectl_fluxdiff.render.helm.gathering import public_values, release_inputs
from kubectl_fluxdiff.render.helm.recipes import (
    AfterBase,
    AfterDeployed,
    AtBase,
    Install,
    ReleaseRecipe,
    Unprepared,
)
from kubectl_fluxdiff.render.helm.remembering import RememberingRenderer
from kubectl_fluxdiff.render.helm.stored import Explanation, stored_objects
from kubectl_fluxdiff.render.producer import Applied, Inputs, Past, Producer, Recipe
from kubectl_fluxdiff.sources.objects import NotLocalError


class HelmProducer(Producer):
    kind = HELM_RELEASE
    owner = HelmRelease
    reported_with_parent = True
    # Releases spend much of their time waiting for a download.
    at_once = 8

    def __init__(self, renderer: RememberingRenderer, *, for_diff: bool) -> None:
        """A build prints every release. A diff renders only those that Flux will install or upgrade."""
        self._renderer = renderer
        self._for_diff = for_diff

    def applied(self, owner: Owner, cluster: Cluster) -> Applied:
        assert isinstance(owner, HelmRelease)
        try:
            deployed = None if owner.cluster else deployed_release(cluster, owner.storage_namespace, owner.release_name)
        except ApiError as error:
            if self._for_diff:
                raise
            return Applied(record=Problem.warning(f"{owner.id} was rendered as a first install: {error.message}"))
        if deployed is None:
            return Applied()
        objects = stored_objects(deployed)
        inventory = {owner.place(r.id): version_of(r.content) for r in objects if r.part is Part.MANIFEST}
        delete_hooks = tuple(rendered for rendered in objects if is_delete_hook(rendered.content))
        return Applied(inventory, Rendering(objects, delete_hooks=delete_hooks), deployed)

    def prepare(self, owner: Owner, inputs: Inputs, applied: Applied) -> Recipe:
        assert isinstance(owner, HelmRelease)
        before = applied.record
        if self._for_diff and owner.cluster and inputs.cluster:
            raise NotLocalError("spec.kubeConfig sends it to another cluster, where Helm's storage is not read")
        try:
            gathered = release_inputs(owner, inputs)
        except ClusterError:
            raise
        except FluxdiffError as error:
            unprepared = Unprepared(owner.id, Problem.of(error), excused=isinstance(error, NotLocalError))
            return unprepared.after(before)
        apis = _declared_apis(owner, inputs)
        if isinstance(before, DeployedRelease) and applied.rendering:
            live = inputs.live(owner.id)
            release = HelmRelease(live) if live else None
            return AfterDeployed(self._renderer, gathered, apis, release, before, applied.rendering, self._for_diff)
        if isinstance(before, ReleaseRecipe):
            return AfterBase(self._renderer, gathered, apis, before)
        if applied.is_itself:
            return AtBase(self._renderer, gathered, apis)
        return Install(self._renderer, gathered, apis, self._for_diff, (before,) if isinstance(before, Problem) else ())

    def past(
        self, live: Owner, applied: Applied, now: tuple[Recipe, Rendering] | None, inputs_at: Callable[[str], Inputs]
    ) -> Past:
        """Helm's record does not say where its values came from, so each must be found in a public place."""
        deployed = applied.record
        assert isinstance(live, HelmRelease) and isinstance(deployed, DeployedRelease) and applied.rendering
        recipe, rendering = now or (None, Rendering())
        revision = f"revision {deployed.revision}"
        if rendering.operation and not rendering.operation.acts:
            return Past({revision: rendering})
        explanation = Explanation(deployed, live).with_values(public_values(live, inputs_at("")))
        if isinstance(recipe, ReleaseRecipe) and not rendering.failed:
            explanation = explanation.with_values(recipe.inputs.values).with_upgrade(rendering, recipe.files())
        return Past({revision: explanation.masked(applied.rendering)}, public=explanation.is_complete)


def _declared_apis(release: HelmRelease, inputs: Inputs) -> frozenset[str]:
    """With no cluster to ask, a chart sees the CRDs of the checkout and of the other charts."""
    declared = () if inputs.cluster else filter(None, map(inputs.declared, inputs.select(CRD, "")))
    others = (crd.content for crd in declared if release.id not in labelled_owners(crd.content))
    return frozenset(api for crd in others for api in crd_api_versions(crd))

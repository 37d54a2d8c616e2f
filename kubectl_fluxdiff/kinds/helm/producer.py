"""HelmReleases, as the engine sees them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.helm import Capabilities, Helm
from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease, capabilities, deployed_release
from kubectl_fluxdiff.compare.applier import Applier
from kubectl_fluxdiff.compare.server.server_side import ApplyRequest, ServerSideApply
from kubectl_fluxdiff.engine.outcome import Explained, Outcome
from kubectl_fluxdiff.engine.producer import Applied, Inputs, Past, Producer, Recipe
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.kinds.helm import applying
from kubectl_fluxdiff.kinds.helm.capabilities import crd_api_versions, offline_capabilities
from kubectl_fluxdiff.kinds.helm.deployed import DeployedObjects
from kubectl_fluxdiff.kinds.helm.gathering import keeps_values, public_values, release_inputs
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease, is_delete_hook
from kubectl_fluxdiff.kinds.helm.recipes import (
    AfterBase,
    AfterDeployed,
    BaseRelease,
    Install,
    ReleaseRecipe,
    Unprepared,
)
from kubectl_fluxdiff.kinds.helm.release import ReleaseRenderer
from kubectl_fluxdiff.kinds.helm.remembering import RememberingRenderer
from kubectl_fluxdiff.kinds.helm.reporting import with_chart_labels_folded
from kubectl_fluxdiff.kinds.helm.stored import Explanation, stored_objects
from kubectl_fluxdiff.kinds.registry import Toolbox
from kubectl_fluxdiff.model.objects import CRD, HELM_RELEASE, labelled_owners, version_of
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Part, RenderedObject, Rendering
from kubectl_fluxdiff.model.stages import Stage
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sources.objects import NotLocalError
from kubectl_fluxdiff.support.concurrency import Once, parallel_map, warm_up
from kubectl_fluxdiff.support.errors import ApiError, ClusterError, FluxdiffError


class HelmProducer(Producer, Applier):
    kind = HELM_RELEASE
    owner = HelmRelease
    reported_with_parent = True
    # Releases spend much of their time waiting for a download.
    at_once = 8

    def __init__(self, renderer: RememberingRenderer, *, for_diff: bool, is_on_demand: bool, seeks_drift: bool) -> None:
        """A build prints every release. A diff renders only those that Flux will install or upgrade."""
        self._renderer = renderer
        self._for_diff = for_diff
        self._seeks_drift = seeks_drift
        self.is_on_demand = is_on_demand

    def applied(self, owner: Owner, cluster: Cluster) -> Applied:
        assert isinstance(owner, HelmRelease)
        try:
            deployed = None if owner.cluster else deployed_release(cluster, owner.storage_namespace, owner.release_name)
        except ApiError as error:
            if self._for_diff:
                raise
            return Applied(record=Problem.aside(f"{owner.id} was rendered as a first install: {error.message}"))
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
        given = (self._renderer, gathered, _declared_apis(owner, inputs), self.is_on_demand and not inputs.cluster)
        live = inputs.live(owner.id) if self._for_diff or isinstance(before, DeployedRelease) else None
        release = HelmRelease(live, controller=owner.controller) if live else None
        if isinstance(before, DeployedRelease) and applied.rendering:
            return AfterDeployed(*given, release, before, applied.rendering, self._for_diff)
        if isinstance(before, ReleaseRecipe):
            return AfterBase(*given, before)
        if applied.is_itself:
            return BaseRelease(*given)
        unchanged = release if release and keeps_values(owner, release, inputs) else None
        return Install(*given, self._for_diff, (before,) if isinstance(before, Problem) else (), unchanged)

    def prefetch(self, recipes: Sequence[Recipe]) -> None:
        """A review renders its base first, and the new charts can be downloaded meanwhile."""
        edited = [r for r in recipes if isinstance(r, AfterBase) and not r.inputs.release.is_suspended]
        if wanted := [r for r in edited if r.inputs.chart != r.base.inputs.chart and r.input_text.remote]:
            warm_up(lambda: parallel_map(ReleaseRecipe.files, wanted, self.at_once))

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

    def as_applied(
        self, evaluation: Evaluation, rendered: RenderedObject, predict: Callable[[RenderedObject], Outcome]
    ) -> Outcome:
        return applying.as_helm_applies(evaluation, rendered, predict)

    def needs_live(self, evaluation: Evaluation, rendered: RenderedObject) -> bool:
        operation = evaluation.rendering and evaluation.rendering.operation
        assert isinstance(evaluation.owner, HelmRelease)
        return not operation or self._seeks_drift or applying.needs_live(evaluation.owner, operation, rendered)

    def on_server(self, evaluation: Evaluation, server: ServerSideApply, subject: ApplyRequest) -> Outcome:
        is_rendered = evaluation.rendering and evaluation.rendering.operation
        if not is_rendered:
            return server.predict(subject)
        return DeployedObjects(server, evaluation, seeks_drift=self._seeks_drift).predict(subject)

    def stage_of_refusal(self, rendered: RenderedObject) -> int:
        """Helm goes on with its other objects when one is refused, but then deletes none."""
        return Stage.PRUNING

    def in_order(self, evaluation: Evaluation, outcomes: list[Outcome]) -> list[Outcome]:
        return applying.with_helms_order(evaluation, outcomes)

    def as_reported(self, evaluation: Evaluation, explained: Explained, secrets: KnownSecrets) -> Explained:
        if explained.outcome.id == evaluation.id:
            return explained
        return with_chart_labels_folded(replace(explained, helm_release=evaluation.owner.shown_id.key), secrets)


def _declared_apis(release: HelmRelease, inputs: Inputs) -> frozenset[str]:
    """With no cluster to ask, a chart sees the CRDs of the checkout and of the other charts."""
    declared = () if inputs.cluster else filter(None, map(inputs.declared, inputs.select(CRD, "")))
    others = (crd.content for crd in declared if release.id not in labelled_owners(crd.content))
    return frozenset(api for crd in others for api in crd_api_versions(crd))


def producer(tools: Toolbox) -> Producer:
    cluster, asked = tools.cluster, Once[Capabilities]()

    def find(kube_version: str | None) -> Capabilities:
        return capabilities(cluster) if cluster else offline_capabilities(kube_version or "", tools.api_versions)

    helm: Helm = tools.shared.get(Helm, partial(Helm, tools.runtime))
    helm.warm_up()
    renderer = ReleaseRenderer(
        helm,
        tools.renderer.kustomize,
        lambda kube_version: asked.get(kube_version, partial(find, kube_version)),
        cluster,
        use_cache=tools.renderer.options.use_cache,
        checks_values=tools.for_diff,
    )
    return HelmProducer(
        RememberingRenderer(renderer),
        for_diff=tools.for_diff,
        is_on_demand=tools.is_on_demand,
        seeks_drift=tools.seeks_drift,
    )

"""The wiring for Helm. It is a module of its own, so that runs without Helm do not load it."""

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.helm import Capabilities, Helm
from kubectl_fluxdiff.adapters.helm_storage import capabilities
from kubectl_fluxdiff.adapters.kustomize import Kustomize
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.cli.arguments import comma_list
from kubectl_fluxdiff.cli.options import RenderingOptions
from kubectl_fluxdiff.concurrency import Once
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.render.helm.capabilities import offline_capabilities
from kubectl_fluxdiff.render.helm.producer import HelmProducer
from kubectl_fluxdiff.render.helm.release import ReleaseRenderer
from kubectl_fluxdiff.render.helm.remembering import RememberingRenderer


def helm_producer(
    runtime: Runtime, kustomize: Kustomize, cluster: Cluster | None, options: RenderingOptions, *, for_diff: bool
) -> HelmProducer:
    return HelmProducer(RememberingRenderer(release_renderer(runtime, kustomize, cluster, options)), for_diff=for_diff)


def release_renderer(
    runtime: Runtime, kustomize: Kustomize, cluster: Cluster | None, options: RenderingOptions | None = None
) -> ReleaseRenderer:
    options = options or RenderingOptions()
    if cluster is None:
        offline = offline_capabilities(options.kube_version or "", comma_list(options.api_versions))
        return ReleaseRenderer(Helm(runtime), kustomize, lambda: offline)
    if options.kube_version or options.api_versions:
        flag = "--kube-version" if options.kube_version else "--api-versions"
        raise FluxdiffError(f"{flag} is for runs with no cluster: diff --base, or build --dry-run")
    asked: Once[Capabilities] = Once()
    return ReleaseRenderer(Helm(runtime), kustomize, lambda: asked.get(None, lambda: capabilities(cluster)), cluster)

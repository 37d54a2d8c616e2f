"""The parts that only --helm needs, and so only it loads."""

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.helm import Capabilities, Helm
from kubectl_fluxdiff.adapters.helm_storage import capabilities
from kubectl_fluxdiff.adapters.kustomize import Kustomize
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.concurrency import Once
from kubectl_fluxdiff.render.helm.release import ReleaseRenderer


def release_renderer(runtime: Runtime, kustomize: Kustomize, cluster: Cluster | None) -> ReleaseRenderer:
    asked: Once[Capabilities | None] = Once()
    return ReleaseRenderer(
        Helm(runtime), kustomize, lambda: asked.get(None, lambda: capabilities(cluster) if cluster else None)
    )

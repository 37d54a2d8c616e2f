"""Building on a guess while the client loads and the cluster answers. A wrong guess costs only a spare core's time."""

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.concurrency import CORES, parallel_map, warm_up
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import KUSTOMIZATION
from kubectl_fluxdiff.render.renderer import Renderer
from kubectl_fluxdiff.sources.resolver import Target
from kubectl_fluxdiff.sources.trees import Tree


def head_start(renderer: Renderer, tree: Tree, folder: str, *, recursive: bool) -> None:
    """Fill the build cache for `folder` before the real spec is known.

    The guess is usually right: most specs do not alter the build, and most children share their parent's source.
    """

    def build() -> None:
        try:
            texts = renderer.prebuild(Target(tree, folder, Kustomization({})))
        finally:
            renderer.kustomize.has_started.set()
        parsed = (Kustomization(yamlio.load(text)) for text in texts if recursive and KUSTOMIZATION.name in text)
        children = [Target(tree, child.folder, child) for child in parsed if child.id.type == KUSTOMIZATION]
        renderer.prefetch(children)
        parallel_map(renderer.prebuild, children, CORES)

    warm_up(build)
    # Writing the build's files is slow while this thread keeps the interpreter busy, so wait until that is done.
    renderer.kustomize.has_started.wait()

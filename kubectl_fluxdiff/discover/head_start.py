"""Building on a guess while the client loads and the cluster answers. A wrong guess costs only a spare core's time."""

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.concurrency import CORES, parallel_map, warm_up
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import KUSTOMIZATION
from kubectl_fluxdiff.render.outline import Outline
from kubectl_fluxdiff.render.renderer import Renderer
from kubectl_fluxdiff.sources.resolver import Target
from kubectl_fluxdiff.sources.trees import Tree


def head_start(renderer: Renderer, tree: Tree, folder: str, *, recursive: bool, parents: bool = False) -> None:
    """Fill the build cache for `folder` before the real spec is known.

    The guess is usually right: most specs do not alter the build, and most children share their parent's source.
    `recursive` builds its children too, and `parents` only those that have children of their own.
    """

    def build() -> None:
        try:
            texts = renderer.prebuild(Target(tree, folder, Kustomization({})))
        finally:
            renderer.kustomize.has_started.set()
        if not (recursive or parents):
            return
        parsed = (Kustomization(yamlio.load(text)) for text in texts if KUSTOMIZATION.name in text)
        children = [Target(tree, child.folder, child) for child in parsed if child.id.type == KUSTOMIZATION]
        if not recursive:
            children = [child for child in children if _has_children(renderer, child)]
        renderer.prefetch(children)
        parallel_map(renderer.prebuild, children, CORES)

    warm_up(build)
    # Writing the build's files is slow while this thread keeps the interpreter busy, so wait until that is done.
    renderer.kustomize.has_started.wait()


def _has_children(renderer: Renderer, target: Target) -> bool:
    try:
        return Outline(tuple(renderer.plan(target).files.values())).may_hold_kind(KUSTOMIZATION)
    except FluxdiffError:
        return False

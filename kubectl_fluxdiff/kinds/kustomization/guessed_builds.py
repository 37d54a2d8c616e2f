"""Building on a guess, while the cluster is still being read or the rest of the program loads."""

import contextlib
import threading
from collections.abc import Callable, Iterable

from kubectl_fluxdiff.engine.input_text import InputText
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kinds.kustomization.renderer import Renderer
from kubectl_fluxdiff.model.objects import KUSTOMIZATION
from kubectl_fluxdiff.sources.resolver import Target
from kubectl_fluxdiff.sources.trees import Tree
from kubectl_fluxdiff.support.concurrency import CORES, parallel_map, warm_up
from kubectl_fluxdiff.support.errors import FluxdiffError

_KIND_LINE = f"\nkind: {KUSTOMIZATION.name}".encode()


def start_guessed_builds(renderer: Renderer, top: Target, *, recursive: bool, parents: bool = False) -> None:
    """Fill the build cache for `top` before the real spec is known.

    The guess is usually right: most specs do not alter the build, and most children share their parent's source.
    `recursive` builds its children too, and `parents` only those that have children of their own.
    """

    def build_top() -> None:
        texts = renderer.prebuild(top)
        if recursive:
            # A cached build starts no process, and the caller must not wait for the children.
            renderer.kustomize.has_started.set()
            _build(renderer, _targets(top.tree, (text for text in texts if KUSTOMIZATION.name in text)))

    _start(build_top, renderer.kustomize.has_started)
    if parents:
        # With --fetch, finding them may have to wait for the network.
        _start(lambda: _build(renderer, _parents_in(renderer, top)), renderer.kustomize.has_started_again, timeout=0.1)


def start_builds(renderer: Renderer, targets: list[Target]) -> None:
    """Let kustomize use the other cores on the roots of later clusters, while the first ones are evaluated."""
    warm_up(lambda: parallel_map(renderer.prebuild, targets, CORES))


def _start(build: Callable[[], None], started: threading.Event, timeout: float | None = None) -> None:
    """Writing a build's files is slow while this thread keeps the interpreter busy, so wait until that is done."""

    def build_and_release() -> None:
        try:
            build()
        finally:
            started.set()

    warm_up(build_and_release)
    started.wait(timeout)


def _build(renderer: Renderer, targets: list[Target]) -> None:
    renderer.prefetch(targets)
    parallel_map(renderer.prebuild, targets, CORES)


def _targets(tree: Tree, texts: Iterable[str | bytes]) -> list[Target]:
    parsed = (Kustomization(yamlio.load(text)) for text in texts)
    return [Target(tree, child.folder, child) for child in parsed if child.id.type == KUSTOMIZATION]


def _parents_in(renderer: Renderer, top: Target) -> list[Target]:
    """The children that have children of their own, as the files declare them before they are built."""
    documents = (text for file in renderer.plan(top).inputs.values() for text in yamlio.document_texts(file))
    children = _targets(top.tree, (text for text in documents if _KIND_LINE in text))
    # A child that is written with no path most likely gets one from a patch.
    return [child for child in children if child.folder not in (top.folder, "") and _has_children(renderer, child)]


def _has_children(renderer: Renderer, target: Target) -> bool:
    with contextlib.suppress(FluxdiffError):
        return InputText(tuple(renderer.plan(target).files.values())).may_hold_kind(KUSTOMIZATION)
    return False

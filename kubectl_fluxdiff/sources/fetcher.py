"""What --fetch adds: the files of other git and OCI repositories. One fetcher serves a run."""

import threading
from collections.abc import Callable, Hashable

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.sources.git.fetched import GitFetcher
from kubectl_fluxdiff.sources.git.refs import GitRef
from kubectl_fluxdiff.sources.oci.fetched import OciFetcher, OciRef, Origin
from kubectl_fluxdiff.sources.trees import PendingTree, Tree
from kubectl_fluxdiff.support.concurrency import Once, warm_up
from kubectl_fluxdiff.support.documents import Json

_AT_ONCE = 8


class Fetcher:
    """Each moving reference is resolved once, so both sides of a review see the same revision of it."""

    def __init__(self, runtime: Runtime, on_progress: Callable[[str], None] = lambda text: None) -> None:
        self._git = GitFetcher(runtime)
        self._oci = OciFetcher(runtime)
        self._on_progress = on_progress
        self._trees: Once[PendingTree] = Once()
        self._slots = threading.Semaphore(_AT_ONCE)
        self._lock = threading.Lock()
        self._started = self._finished = 0

    def git(self, url: str, ref: GitRef, *, submodules: bool) -> PendingTree:
        return self._start((url, ref, submodules), lambda: self._git.tree(url, ref, submodules=submodules))

    def oci(self, spec: Json, digest: str | None = None) -> PendingTree:
        """An OCIRepository's layer. `digest` overrides its `spec.ref`."""
        ref = OciRef.of(spec, digest)
        return self._start(ref, lambda: self._oci.tree(ref))

    def origin(self, spec: Json, digest: str | None = None) -> Origin:
        """Where that layer was built from. This waits for the artifact's manifest."""
        return self._oci.origin(OciRef.of(spec, digest))

    def _start(self, key: Hashable, fetch: Callable[[], Tree]) -> PendingTree:
        def work() -> Tree:
            self._count(started=1)
            try:
                with self._slots:
                    return fetch()
            finally:
                self._count(finished=1)

        def begin() -> PendingTree:
            tree = PendingTree(work)
            warm_up(tree.wait)
            return tree

        return self._trees.get(key, begin)

    def _count(self, started: int = 0, finished: int = 0) -> None:
        """Progress names no source, because a name or a URL may come from a secret."""
        with self._lock:
            self._started += started
            self._finished += finished
            self._on_progress(f"fetched {self._finished} of {self._started} sources")

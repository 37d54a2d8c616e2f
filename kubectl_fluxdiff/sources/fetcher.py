"""The files of other git and OCI repositories, and single files by URL. One fetcher serves a run."""

import threading
from collections.abc import Callable, Hashable, Mapping

from kubectl_fluxdiff.adapters.remote_file import download, shown_url
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.sources.git.fetched import GitFetcher
from kubectl_fluxdiff.sources.git.refs import GitRef
from kubectl_fluxdiff.sources.oci.fetched import OciFetcher, OciRef, Origin
from kubectl_fluxdiff.sources.trees import Entry, PendingTree, Tree
from kubectl_fluxdiff.support.concurrency import Once, warm_up
from kubectl_fluxdiff.support.documents import Json

_AT_ONCE = 8


class Fetcher:
    """Each moving reference is resolved once, so both sides of a review see the same revision of it."""

    def __init__(self, runtime: Runtime, on_progress: Callable[[str], None] = lambda text: None) -> None:
        self.network = runtime.network
        self.on_start: Callable[[], None] = lambda: None
        """It is called when a fetch begins, which is the time to look for others that can run beside it."""
        self._runtime = runtime
        self._git = GitFetcher(runtime)
        self._oci = OciFetcher(runtime)
        self._on_progress = on_progress
        self._trees: Once[PendingTree] = Once()
        self._slots = threading.Semaphore(_AT_ONCE)
        self._lock = threading.Lock()
        self._started = self._finished = 0

    @property
    def is_busy(self) -> bool:
        return self._started > self._finished

    def git(self, url: str, ref: GitRef, *, submodules: bool) -> PendingTree:
        return self._start((url, ref, submodules), lambda: self._git.tree(url, ref, submodules=submodules))

    def oci(self, spec: Json, digest: str | None = None) -> PendingTree:
        """An OCIRepository's layer. `digest` overrides its `spec.ref`."""
        ref = OciRef.of(spec, digest)
        return self._start(ref, lambda: self._oci.tree(ref))

    def file(self, url: str, name: str) -> PendingTree:
        """A folder that holds only the download, as `name`."""
        return self._start((url, name), lambda: _OneFile(name, download(self._runtime, url), shown_url(url)))

    def origin(self, spec: Json, digest: str | None = None) -> Origin:
        """Where that layer was built from. This waits for the artifact's manifest."""
        return self._oci.origin(OciRef.of(spec, digest))

    def _start(self, key: Hashable, fetch: Callable[[], Tree]) -> PendingTree:
        def work() -> Tree:
            try:
                with self._slots:
                    return fetch()
            finally:
                self._count(finished=1)

        def begin() -> PendingTree:
            self._count(started=1)
            tree = PendingTree(work)
            warm_up(tree.wait)
            self.on_start()
            return tree

        return self._trees.get(key, begin)

    def _count(self, started: int = 0, finished: int = 0) -> None:
        """Progress names no source, because a name or a URL may come from a secret."""
        with self._lock:
            self._started += started
            self._finished += finished
            self._on_progress(f"fetched {self._finished} of {self._started} sources")


class _OneFile(Tree):
    def __init__(self, name: str, content: bytes, url: str) -> None:
        self._name = name
        self._content = content
        self._url = url

    def entries(self, folder: str) -> Mapping[str, Entry]:
        return {self._name: Entry.FILE}

    def read(self, path: str) -> bytes:
        return self._content

    def origin(self, path: str) -> str:
        return self._url

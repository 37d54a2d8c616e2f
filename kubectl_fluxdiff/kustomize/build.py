"""Running kustomize on a plan, by the cheapest way that gives the same output."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from kubectl_fluxdiff.adapters.build_cache import BuildCache
from kubectl_fluxdiff.adapters.kustomize import BuildError, Kustomize
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kustomize.cache_policy import output_may_be_cached
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.kustomize.shortcuts.batches import batches, build_together, can_share_a_process
from kubectl_fluxdiff.kustomize.shortcuts.crossings import SEPARATOR
from kubectl_fluxdiff.kustomize.shortcuts.idle_patches import build_without_idle_patches
from kubectl_fluxdiff.kustomize.shortcuts.job import Job
from kubectl_fluxdiff.kustomize.shortcuts.parts import PART_WEIGHT, build_in_parts
from kubectl_fluxdiff.kustomize.shortcuts.schema import without_built_in_schema
from kubectl_fluxdiff.support.concurrency import CORES, Once
from kubectl_fluxdiff.support.documents import to_bytes, to_text
from kubectl_fluxdiff.support.errors import FluxdiffError


class _Promise(NamedTuple):
    """A job that `prefetch` has taken on. `give` hands its output to whoever waits for it."""

    job: Job
    may_cache: bool
    give: Callable[[Callable[[], list[str]]], None]


class Builder:
    """Runs kustomize once for each distinct input, since the two sides of a review share most of theirs."""

    def __init__(self, kustomize: Kustomize, cache: BuildCache | None = None, part_weight: float = PART_WEIGHT) -> None:
        self._kustomize = kustomize
        self._cache = cache
        self._part_weight = part_weight
        self._outputs: Once[list[str]] = Once()
        self._parts: Once[list[str]] = Once()
        self._slots = threading.Semaphore(CORES + 1)
        self._background = ThreadPoolExecutor(CORES + 1)
        self.load = functools.cache(yamlio.load)
        """Parses an object's text. Most objects are the same on both sides of a review, and in every cluster."""

    def build(
        self,
        plan: Plan,
        files: Mapping[str, bytes],
        *,
        may_cache: bool = False,
        has_secret_spec: bool = False,
        secret_files: Sequence[str] = (),
    ) -> list[str]:
        """Return the text of each object. A BuildError may quote secrets, so pass it to `explain`."""
        job = Job(plan.folder, plan.kustomizations, files)

        def run() -> list[str]:
            _enforce_limits(plan, files)
            private = [
                path for path, content in files.items() if content != plan.files.get(path) or path in secret_files
            ]
            if has_secret_spec:
                private.append(job.by_folder[job.folder])
            # A shortcut moves text between files, and what is decrypted or secret must stay in its pipe.
            if private or not _allows_shortcuts(plan):
                return self._run(job, run_plugins=plan.runs_plugins, piped=private)
            with contextlib.suppress(BuildError):
                if (texts := build_without_idle_patches(job, shared)) is not None:
                    return texts
            return self._run_divided(job, may_cache)

        def shared(bare: Job) -> list[str]:
            divided = functools.partial(self._run_divided, bare, may_cache)
            return self._outputs.get(bare.key, lambda: self._through_cache(bare, divided, may_cache))

        return self._outputs.get(job.key, lambda: self._through_cache(job, run, may_cache))

    def prefetch(self, plans: Iterable[tuple[Plan, bool]], count: int) -> None:
        """Start to build `count` plans. Small ones share a process, and large ones start only if cores are spare.

        Each comes with its `may_cache`.
        """
        promised: dict[bytes, _Promise] = {}

        def unbuilt() -> Iterator[Job]:
            for plan, may_cache in plans:
                job = Job(plan.folder, plan.kustomizations, plan.files)
                if job.key in self._outputs or not _allows_shortcuts(plan):
                    continue
                if (cached := self._cached(job, may_cache)) is not None:
                    self._outputs.get(job.key, cached.copy)
                    continue
                fits_in_batch = _is_within_limits(plan) and can_share_a_process(job)
                if fits_in_batch and (give := self._outputs.promise(job.key)):
                    promised[job.key] = _Promise(job, may_cache, give)
                    yield job
                elif count <= CORES:
                    self._background.submit(self.build, plan, plan.files, may_cache=may_cache)

        try:
            for jobs in batches(unbuilt(), math.ceil(count / CORES)):
                self._background.submit(self._build_promised, [promised.pop(job.key) for job in jobs])
        finally:
            # If planning stops short, whoever waits for a promised job must still get it.
            for left in promised.values():
                self._background.submit(self._build_promised, [left])

    def _build_promised(self, promises: list[_Promise]) -> None:
        """Build the promised jobs in one process, and hand each its output."""
        built: dict[bytes, list[str]] = {}
        try:
            if len(promises) > 1:
                built = build_together([promise.job for promise in promises], self._run_lean)
        finally:
            # Whatever went wrong with the batch, a job's own build meets it again and reports it.
            for job, may_cache, give in promises:
                compute = built[job.key].copy if job.key in built else functools.partial(self._run_lean, job)
                give(functools.partial(self._through_cache, job, compute, may_cache))

    def _run_divided(self, job: Job, may_cache: bool) -> list[str]:
        try:
            texts = build_in_parts(job, functools.partial(self._build_part, may_cache=may_cache), self._part_weight)
        except BuildError:
            # Which fault kustomize reports depends on what it meets first, so only the whole build can tell.
            return self._run(job)
        return self._run_lean(job) if texts is None else texts

    def _build_part(self, job: Job, *, may_cache: bool) -> list[str]:
        return self._parts.get(
            job.key, lambda: self._through_cache(job, functools.partial(self._run_lean, job), may_cache)
        )

    def _cached(self, job: Job, may_cache: bool) -> list[str] | None:
        output = self._cache.get(job.key) if self._cache and may_cache else None
        return None if output is None else _texts(output)

    def _through_cache(self, job: Job, compute: Callable[[], list[str]], may_cache: bool) -> list[str]:
        if (texts := self._cached(job, may_cache)) is None:
            texts = compute()
            if self._cache and may_cache and output_may_be_cached(texts, self.load):
                self._cache.put(job.key, to_bytes("---\n".join(texts)))
        return texts

    def _run_lean(self, job: Job) -> list[str]:
        """Try the build without kustomize's built-in schema first, since that is much quicker."""
        if lean := without_built_in_schema(job):
            with contextlib.suppress(BuildError):
                return self._run(lean)
        return self._run(job)

    def _run(self, job: Job, *, run_plugins: bool = False, piped: Sequence[str] = ()) -> list[str]:
        with self._slots:
            return _texts(self._kustomize.build(job.files, job.folder, run_plugins=run_plugins, piped=piped))


def _texts(output: bytes) -> list[str]:
    return [text for text in SEPARATOR.split(to_text(output)) if text and not text.isspace()]


def _allows_shortcuts(plan: Plan) -> bool:
    """A shortcut may run kustomize twice, and rewrites kustomization files, which a generator might read as data."""
    return not (plan.runs_plugins or plan.has_remote_bases or plan.kustomizations.keys() & plan.inputs.keys())


def _enforce_limits(plan: Plan, files: Mapping[str, bytes]) -> None:
    for path, use in plan.uses.items():
        if not use.field.endswith("Generator"):
            yamlio.enforce_limits(files[path], plan.tree.origin(path))


def _is_within_limits(plan: Plan) -> bool:
    try:
        _enforce_limits(plan, plan.files)
    except FluxdiffError:
        return False
    return True

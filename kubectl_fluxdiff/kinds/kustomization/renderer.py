"""The one renderer: kustomize-controller's steps, in its order."""

import contextlib
import copy
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from kubectl_fluxdiff.adapters.build_cache import BuildCache
from kubectl_fluxdiff.adapters.caches import cache_folder
from kubectl_fluxdiff.adapters.kustomize import BuildError, Kustomize
from kubectl_fluxdiff.engine.input_text import InputText
from kubectl_fluxdiff.engine.unreached import Unreached
from kubectl_fluxdiff.kinds.kustomization.decryption import failure_policy
from kubectl_fluxdiff.kinds.kustomization.decryption.exposed import exposed_in
from kubectl_fluxdiff.kinds.kustomization.decryption.failure_policy import FailurePolicy
from kubectl_fluxdiff.kinds.kustomization.decryption.inputs import OpenedInputs, encrypted_inputs, open_inputs
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kinds.kustomization.post_build import PostBuild, inherited_secrets
from kubectl_fluxdiff.kinds.kustomization.substitute import Variables
from kubectl_fluxdiff.kustomize.build import Builder
from kubectl_fluxdiff.kustomize.cache_policy import inputs_may_be_cached
from kubectl_fluxdiff.kustomize.failures import explain
from kubectl_fluxdiff.kustomize.kustomization_file import REPLACES_IMAGES, SPEC_FIELDS, has_secret_spec
from kubectl_fluxdiff.kustomize.origins import with_remote_origins
from kubectl_fluxdiff.kustomize.plan import MissingFolderError, Plan, make_plan
from kubectl_fluxdiff.kustomize.references import Role
from kubectl_fluxdiff.kustomize.remote_bases import UnreachedError
from kubectl_fluxdiff.model.problems import FieldProblem, Problem
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.sanitizer.gate import learn_from
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sops.decryptor import Decryptor
from kubectl_fluxdiff.sources.resolver import Target
from kubectl_fluxdiff.sources.trees import Tree
from kubectl_fluxdiff.support.concurrency import Once, warm_up
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import as_written

if TYPE_CHECKING:
    from kubectl_fluxdiff.sources.fetcher import Fetcher

_PLANS_AHEAD = 8


@record
class RenderOptions:
    ignore_paths: tuple[str, ...] = ()
    strict_substitute: bool = False
    failure_policy: FailurePolicy | None = None
    fetcher: "Callable[[], Fetcher] | None" = None
    """It gives the fetcher of remote bases, which most runs never load."""
    use_cache: bool = False


class Renderer:
    def __init__(
        self, kustomize: Kustomize, decryptor: Decryptor | None, options: RenderOptions, seen: KnownSecrets
    ) -> None:
        """`seen` is the run's registry. What a rendering says is raw, and must pass the gate."""
        self.kustomize = kustomize
        cache = BuildCache(cache_folder("builds"), kustomize.version) if options.use_cache else None
        self._builder = Builder(kustomize, cache)
        self.decryptor = decryptor
        self.options = options
        self._seen = seen
        self.input_texts: Once[InputText] = Once()
        """The two sides of a review share these, and so share the answers that each keeps."""
        self._plans: Once[Plan] = Once()
        self._renderings: Once[Rendering] = Once()
        self._expected: deque[Target] = deque()
        self._in_use: Fetcher | None = None
        self._planners = threading.Semaphore(_PLANS_AHEAD)

    def plan(self, target: Target) -> Plan:
        spec = None
        if target.kustomization:
            spec = as_written({key: value for key, value in target.kustomization.spec.items() if key in SPEC_FIELDS})
            if spec.get("images") and not target.kustomization.controller.rules.merges_images:
                spec[REPLACES_IMAGES] = True
        return self._plan(target.tree, target.folder, spec)

    def expect(self, targets: Sequence[Target], *, may_wait: bool) -> None:
        """Say which targets will be planned, so that their remote bases are fetched side by side.

        Threads only slow down plans that wait for nothing, so none starts unless they `may_wait`, or a fetch runs.
        """
        self._expected += targets
        if may_wait or (self._in_use and self._in_use.is_busy):
            self._plan_ahead()

    def _plan_ahead(self) -> None:
        for _ in range(len(self._expected)):
            if not self._planners.acquire(blocking=False):
                break
            warm_up(self._plan_expected)

    def _plan_expected(self) -> None:
        try:
            while self._expected:
                with contextlib.suppress(IndexError, FluxdiffError):
                    self.plan(self._expected.popleft())
        finally:
            self._planners.release()

    def _fetcher(self) -> "Fetcher":
        assert self.options.fetcher is not None
        fetcher = self._in_use = self.options.fetcher()
        fetcher.on_start = self._plan_ahead
        return fetcher

    def without_key(self) -> "Renderer":
        """Return a copy that shares our plans and builds, but never decrypts and skips broken SOPS files."""
        keyless = copy.copy(self)
        keyless.decryptor = None
        keyless._renderings = Once()
        keyless.options = replace(self.options, strict_substitute=False, failure_policy=FailurePolicy.SKIP)
        return keyless

    def prebuild(self, target: Target) -> list[str]:
        """Run kustomize early, unless that could run a plugin or make it fetch something.

        Return each object's text, or nothing if the build is skipped or fails.
        """
        with contextlib.suppress(FluxdiffError):
            if not self.kustomize.plugins.alpha_plugins and not (plan := self.plan(target)).has_remote_bases:
                if exposed_in(plan, self._seen.history).files:
                    return []
                may_cache = inputs_may_be_cached(plan, plan.files, target.kustomization)
                return self._builder.build(plan, plan.files, may_cache=may_cache)
        return []

    def prefetch(self, targets: Sequence[Target]) -> None:
        """Say which targets are about to be rendered, so that the small ones can share kustomize processes."""

        def plans() -> Iterator[tuple[Plan, bool]]:
            for target in targets:
                try:
                    plan = self.plan(target)
                    exposed = exposed_in(plan, self._seen.history)
                except FluxdiffError:
                    continue
                # An encrypted patch or generator input is rewritten before the build, so a build of the files as they
                # are would be wasted.
                is_opened = any(use.role is not Role.RESOURCE for use in encrypted_inputs(plan).values())
                if not (is_opened or exposed.files or has_secret_spec(target.kustomization)):
                    yield plan, inputs_may_be_cached(plan, plan.files, target.kustomization)

        if not self.kustomize.plugins.alpha_plugins:
            self._builder.prefetch(plans(), len(targets))

    def render(self, target: Target, variables: Variables, plan: Plan | None = None) -> Rendering:
        """`plan` overrides the target's own."""
        kustomization = target.kustomization
        self._seen.learn(inherited_secrets(kustomization))
        try:
            chosen = plan or self.plan(target)
            # The two sides of a review share most of their renderings.
            stage = kustomization and sorted(kustomization.controller.flags.custom_stage_kinds)
            owner = kustomization and (kustomization.id, kustomization.spec, kustomization.masked, stage)
            key = (chosen.fingerprint, chosen.warnings, chosen.gap, chosen.tree.origin(""), repr(owner), variables.key)
            return self._renderings.get(key, lambda: self._render(chosen, kustomization, variables))
        except UnreachedError as error:
            return Rendering.failure(Unreached("error", error.message, error.file, is_ours=True, host=error.host))
        except FluxdiffError as error:
            if kustomization and isinstance(error, MissingFolderError):
                return Rendering.failure(
                    FieldProblem("error", error.message, subject=kustomization.id, path=("spec", "path"))
                )
            return Rendering.failure(Problem.of(error))

    def _render(self, plan: Plan, kustomization: Kustomization | None, variables: Variables) -> Rendering:
        decrypts = kustomization.decrypts if kustomization else self.decryptor is not None
        inputs = open_inputs(plan, self.decryptor, self._seen.history) if decrypts else OpenedInputs(plan.files)
        inputs.exposed = exposed_in(plan, self._seen.history, inputs.files)
        inputs.plaintexts |= inputs.exposed.texts
        inputs.problems += inputs.exposed.warnings
        self._seen.learn(inputs.plaintexts | inputs.exposed.keys)
        steps = PostBuild(
            plan, kustomization, inputs, decrypts, self.decryptor, variables, self.options.strict_substitute
        )
        rendering = self._build(plan, inputs, steps, kustomization)
        learn_from(rendering, self._seen)
        policy = self.options.failure_policy or failure_policy.policy_of(kustomization.spec if kustomization else {})
        return failure_policy.enforce(policy, rendering, inputs, len(kustomization.inventory) if kustomization else 0)

    def _plan(self, tree: Tree, folder: str, spec: Json | None) -> Plan:
        fetcher = self._fetcher if self.options.fetcher else None
        return self._plans.get(
            (tree, folder, repr(spec)),
            lambda: make_plan(tree, folder, spec, self.options.ignore_paths, self.kustomize, fetcher),
        )

    def _build(self, plan: Plan, inputs: OpenedInputs, steps: PostBuild, owner: Kustomization | None) -> Rendering:
        if not inputs.buildable:
            return Rendering.failure(Problem.error("a broken patch may alter any object, so none can be shown"))
        exposed = inputs.exposed.files
        may_cache = not exposed and inputs_may_be_cached(plan, inputs.files, owner)
        try:
            texts = self._builder.build(
                plan, inputs.files, may_cache=may_cache, has_secret_spec=has_secret_spec(owner), secret_files=exposed
            )
            return steps.run(with_remote_origins(texts, plan), self._builder.load)
        except BuildError as error:
            return Rendering.failure(*explain(error, plan, inputs.files, inputs.plaintexts | inherited_secrets(owner)))

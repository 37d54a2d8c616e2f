"""Kustomizations, as the engine sees them."""

import contextlib
import json
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import field, replace
from functools import cached_property

from kubectl_fluxdiff.engine.input_text import InputText
from kubectl_fluxdiff.engine.producer import Applied, Inputs, Past, Producer, Recipe
from kubectl_fluxdiff.kinds.kustomization import earlier_builds
from kubectl_fluxdiff.kinds.kustomization.earlier_builds import adopt_names
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kinds.kustomization.post_build import inherited_secrets
from kubectl_fluxdiff.kinds.kustomization.renderer import Renderer
from kubectl_fluxdiff.kinds.kustomization.spec_check import check_spec
from kubectl_fluxdiff.kinds.kustomization.substitute import Variables, variables_of
from kubectl_fluxdiff.kinds.registry import Toolbox
from kubectl_fluxdiff.kustomize import locating
from kubectl_fluxdiff.kustomize.locating import Place
from kubectl_fluxdiff.kustomize.plan import Plan, files_in_reach, fingerprint
from kubectl_fluxdiff.kustomize.plugins import PluginsOffError
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId, api_version
from kubectl_fluxdiff.model.owner import Owner, commit_of
from kubectl_fluxdiff.model.problems import Problem, UnsetVariable
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.sources.git.refs import digest_of
from kubectl_fluxdiff.sources.objects import NotLocalError
from kubectl_fluxdiff.sources.resolver import Target
from kubectl_fluxdiff.sources.trees import Entry
from kubectl_fluxdiff.support.documents import FieldPath, list_at
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.support.records import record

_LACKS_REVISION = "git lacks the applied revision to tell which were encrypted"


@record
class KustomizationRecipe(Recipe):
    renderer: Renderer
    target: Target
    variables: Variables
    found_obstacles: tuple[Problem, ...] = field(default=())
    unmerged: "tuple[str, KustomizationRecipe | None] | None" = None
    """Set if the files may lack commits that landed after the branch began.

    It holds the reason, and the recipe at the commit where the branch began.
    """
    suspended: ObjectId | None = None

    def render(self) -> Rendering:
        return self.renderer.render(self.target, self.variables)

    @cached_property
    def plan(self) -> Plan | None:
        with contextlib.suppress(FluxdiffError):
            return self.renderer.plan(self.target)
        return None

    @property
    def needs_plugins(self) -> bool:
        """Whether it cannot be planned because it lists a plugin that may not run."""
        try:
            self.renderer.plan(self.target)
        except FluxdiffError as error:
            return isinstance(error, PluginsOffError)
        return False

    @cached_property
    def fingerprint(self) -> Hashable:
        kustomization, plan = self.target.kustomization, self.plan
        spec = json.dumps(kustomization.spec if kustomization else None, sort_keys=True, default=repr)
        return spec, (plan.fingerprint, plan.warnings) if plan else self._unplanned, self.variables.key

    @cached_property
    def input_text(self) -> InputText:
        plan = self.plan
        if plan is None:
            paths = frozenset(map(self.target.tree.origin, self._files_in_reach))
            return InputText(tuple(self._files_in_reach.values()), unbounded=True, paths=paths)
        paths = frozenset(map(plan.tree.origin, (*plan.inputs, *plan.kustomizations)))
        unbounded = bool(plan.gap or plan.runs_plugins or plan.has_remote_bases)

        def text() -> InputText:
            files = (*plan.files.values(), *self.variables.spellings(plan.files.values()))
            return InputText(files, plan.adds_to_names or plan.copies_values, unbounded, paths=paths)

        return self.renderer.input_texts.get((plan.fingerprint, self.variables.key, unbounded, paths), text)

    def adopt(self, rendering: Rendering, applied: Applied) -> Rendering:
        rendering = adopt_names(rendering, applied.inventory)
        if self.unmerged is None or rendering.failed:
            return rendering
        why, at_fork = self.unmerged
        absent = [id for id in applied.inventory if not rendering.find(id)]
        before = at_fork.adopt(at_fork.render(), applied) if at_fork and absent else Rendering()
        reason = f"this branch lacks it but did not remove it, and {why}"
        kept = (_left_as_it_is(id, applied.inventory[id], reason) for id in absent if not before.find(id))
        return replace(rendering, objects=(*rendering.objects, *kept))

    def locate(self, id: ObjectId, path: FieldPath, line_in_field: int = 0) -> Place | None:
        return locating.locate(self.plan, id, path, line_in_field) if self.plan else None

    @property
    def shown_path(self) -> str | None:
        """The folder is shown only if --path chose another one than the spec names."""
        kustomization = self.target.kustomization
        return None if kustomization and kustomization.folder == self.target.folder else f"./{self.target.folder}"

    @property
    def suspended_source(self) -> ObjectId | None:
        return self.suspended

    @property
    def obstacles(self) -> tuple[Problem, ...]:
        kustomization = self.target.kustomization
        if kustomization and kustomization.controller.flags.no_remote_bases and self.plan and self.plan.lists_remotes:
            return (
                *self.found_obstacles,
                Problem.error("it lists a remote base, but Flux runs with --no-remote-bases"),
            )
        return self.found_obstacles

    @property
    def _unplanned(self) -> Hashable:
        """The error that keeps the plan from being made, and the files that the plan might have held.

        The error names the ref of a source or base that cannot be fetched, so a new ref still changes the fingerprint.
        """
        try:
            self.renderer.plan(self.target)
        except FluxdiffError as error:
            return error.message, fingerprint(self.target.folder, self._files_in_reach)
        return None

    @cached_property
    def _files_in_reach(self) -> dict[str, bytes]:
        kustomization = self.target.kustomization
        components = list_at(kustomization.spec, "components") if kustomization else []
        return files_in_reach(self.target.tree, self.target.folder, components)


class KustomizationProducer(Producer):
    kind = KUSTOMIZATION
    owner = Kustomization

    def __init__(self, renderer: Renderer, given: Mapping[str, str], defaults: Mapping[str, str] | None = None) -> None:
        """`given` are the variables that the user sets, and `defaults` those that any other source beats."""
        self._renderer = renderer
        # Earlier revisions are needed only as ciphertext, so rendering them never calls a key service.
        self._keyless = renderer.without_key()
        self.given = given
        self.defaults = defaults

    def prepare(self, owner: Owner, inputs: Inputs, applied: Applied) -> KustomizationRecipe:
        assert isinstance(owner, Kustomization)
        check_spec(owner)
        target = inputs.sources.target(owner)
        variables = variables_of(owner, inputs, self.given, self.defaults)
        unmerged = None
        if lag := inputs.sources.unmerged(owner.source):
            at_fork = self._at_fork(owner, inputs, lag.fork, variables)
            if applied.inventory and not _has_folder(target) and not (at_fork and _has_folder(at_fork.target)):
                raise NotLocalError(f"its folder is newer than this branch, and {lag.why}")
            unmerged = (lag.why, at_fork)
        self._renderer.expect([target], may_wait=bool(inputs.sources.store.fetcher))
        obstacles = tuple(_obstacles(owner, inputs))
        suspended = inputs.sources.suspended(owner.source)
        return KustomizationRecipe(self._renderer, target, variables, obstacles, unmerged, suspended)

    def _at_fork(
        self, owner: Kustomization, inputs: Inputs, commit: str, variables: Variables
    ) -> KustomizationRecipe | None:
        """Make the recipe at the commit where the branch began.

        It uses the live spec, since the branch may have changed the path.
        """
        try:
            target = inputs.sources.at(commit).target(Kustomization(inputs.live(owner.id) or owner.manifest))
        except ClusterError:
            raise
        except FluxdiffError:
            return None
        return KustomizationRecipe(self._keyless, target, variables)

    def prefetch(self, recipes: Sequence[Recipe]) -> None:
        self._renderer.prefetch([recipe.target for recipe in recipes if isinstance(recipe, KustomizationRecipe)])

    def past(
        self, live: Owner, applied: Applied, now: tuple[Recipe, Rendering] | None, inputs_at: Callable[[str], Inputs]
    ) -> Past:
        assert isinstance(live, Kustomization)
        commits = _commits_to_render(live, inputs_at)
        renderings: dict[str, Rendering] = {}
        doubt = ""
        # The objects count as public until something shows that a secret may have reached them.
        public = live.is_settled and not inherited_secrets(live) and not self._renderer.kustomize.plugins.alpha_plugins
        for revision, commit in commits.items():
            try:
                inputs = inputs_at(commit or "")
                variables = variables_of(live, inputs, self.given)
                if variables.secret or variables.unknown or variables.unread:
                    public = False
                if not commit:
                    raise NotLocalError("its revision is no commit")
                then = KustomizationRecipe(self._keyless, inputs.sources.target(live), variables)
            except ClusterError:
                raise
            except FluxdiffError as error:
                doubt = _LACKS_REVISION if isinstance(error, NotLocalError) else ""
                if live.decrypts or live.secret_sources:
                    public = False
                continue
            if live.decrypts and (then.plan is None or not earlier_builds.encrypts_only_secrets(then.plan)):
                public = False
            if then.needs_plugins:
                public = False
            rendering = _known_already(then, now, public=public) or then.adopt(then.render(), applied)
            if not rendering.failed:
                renderings[revision] = rendering
        return Past(renderings, public, doubt=doubt)


def _commits_to_render(live: Kustomization, inputs_at: Callable[[str], Inputs]) -> Mapping[str, str | None]:
    """Map the applied and the last attempted revision to the commit, or the digest, that holds its files."""
    commits = {live.applied_revision: live.applied_commit} if live.applied_revision else {}
    commits.setdefault(live.attempted_revision, commit_of(live.attempted_revision))
    # An OCI artifact that is fetched is found by its digest, and not by the commit that it was pushed from.
    if any(map(digest_of, commits)) and inputs_at("").sources.is_fetched(live.source):
        return {revision: digest_of(revision) for revision in commits}
    return commits


def _has_folder(target: Target) -> bool:
    return target.tree.kind(target.folder) is Entry.FOLDER


def _left_as_it_is(id: ObjectId, version: str, reason: str) -> RenderedObject:
    """Make a stand-in for an applied object whose manifest we lack, so that it is neither compared nor deleted."""
    metadata = {"name": id.name} | ({"namespace": id.namespace} if id.namespace else {})
    manifest = {"apiVersion": api_version(id.group, version), "kind": id.kind, "metadata": metadata}
    return RenderedObject(manifest, skip_reason=reason)


def _known_already(
    then: KustomizationRecipe, now: tuple[Recipe, Rendering] | None, *, public: bool
) -> Rendering | None:
    """Take an earlier rendering from the present one, to save a build.

    Return None if that is not possible. The result may lack the objects that were edited since, but only if `public`
    says that no secret can have reached them.
    """
    if now is None:
        return None
    recipe, rendering = now
    if rendering.failed or not isinstance(recipe, KustomizationRecipe):
        return None
    old, new = then.target.kustomization, recipe.target.kustomization
    if not (old and new and then.plan and recipe.plan) or then.variables != recipe.variables:
        return None
    if any(old.spec.get(field) != new.spec.get(field) for field in ("postBuild", "decryption", "commonMetadata")):
        return None
    if old.controller.differs_from(new.controller):
        return None
    if then.plan.fingerprint == recipe.plan.fingerprint and inherited_secrets(old) <= inherited_secrets(new):
        return rendering
    # Only a whole rendering tells whether a variable was unset before.
    may_be_partial = public and not any(isinstance(problem, UnsetVariable) for problem in rendering.problems)
    return earlier_builds.unedited_part(rendering, then.plan, recipe.plan) if may_be_partial else None


def _obstacles(kustomization: Kustomization, inputs: Inputs) -> Iterator[Problem]:
    if (id := kustomization.key_secret) and inputs.cluster and inputs.is_missing(id):
        yield Problem.error(f"decryption.secretRef names {id}, which will not exist; create it")
    for id, optional in kustomization.variable_sources:
        if not optional and inputs.declared(id) and inputs.is_missing(id):
            yield Problem.warning(
                f"postBuild.substituteFrom names {id}, which only this Kustomization creates. Flux reads it before "
                "applying anything, and fails unless it exists already; move it to another Kustomization"
            )
    if inputs.cluster and (pin := inputs.sources.pin(kustomization.source)):
        yield Problem.warning(f"its source follows the {pin}, which a merge does not move")
    if suspended := inputs.sources.suspended(kustomization.source):
        yield Problem.warning(f"{suspended} is suspended: Flux sees no new commit until it is resumed")


def producer(tools: Toolbox) -> Producer:
    return KustomizationProducer(tools.renderer, tools.variables, tools.default_variables)

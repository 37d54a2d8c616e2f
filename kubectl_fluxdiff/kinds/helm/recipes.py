"""A HelmRelease with all that it has read, for each state that it can start from."""

import contextlib
from abc import abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property

from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease
from kubectl_fluxdiff.engine.input_text import InputText
from kubectl_fluxdiff.engine.producer import Recipe
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.helm.capabilities import asked_apis
from kubectl_fluxdiff.kinds.helm.charts import LocalChart, files_at_hand
from kubectl_fluxdiff.kinds.helm.crd_index import may_define
from kubectl_fluxdiff.kinds.helm.decision import (
    BASE_REVISION,
    Decision,
    ReleaseAction,
    decide,
    decide_from_base,
    is_stalled_on,
)
from kubectl_fluxdiff.kinds.helm.gathering import ReleaseInputs
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.helm.record_size import size_problems
from kubectl_fluxdiff.kinds.helm.remembering import RememberingRenderer
from kubectl_fluxdiff.kinds.helm.stored import Explanation
from kubectl_fluxdiff.kinds.helm.values import resolved, unmarked
from kubectl_fluxdiff.kinds.helm.versions import ChartId, with_commit_of
from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.problems import FieldProblem, Problem, listed
from kubectl_fluxdiff.model.rendering import Operation, Part, RenderedObject, Rendering
from kubectl_fluxdiff.sanitizer.twins import shown_id
from kubectl_fluxdiff.support.documents import dotted, leaves, same, to_bytes, without
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown

_KEEPS_ITS_PACKAGE = (
    "Flux ignores edits to a chart whose version stays; "
    "raise the version in Chart.yaml, or set reconcileStrategy: Revision"
)
_IS_NULL = (
    "is emptied to {}, which the server stores as null. So the upgrade drops the chart's defaults there, until Flux "
    "applies the HelmRelease again. Remove the key to get the defaults at once"
)
_IS_STALLED = "is stalled: Flux has used up its retries, and tries again only when its spec, values or chart change"
_IF_VALUES_DIFFER = "Its changes happen only if one of the values that cannot be read here is new"


@record
class Unprepared(Recipe):
    """A release whose chart or values cannot be found."""

    id: ObjectId
    problem: Problem
    excused: bool
    """The chart is in someone else's repository, or the base has the same fault."""

    def after(self, base: object) -> "Unprepared":
        return replace(self, excused=True) if isinstance(base, Unprepared) and base.problem == self.problem else self

    def render(self) -> Rendering:
        failure = Rendering.failure(self.problem)
        return _excused(self.id, failure) if self.excused else failure

    @property
    def has_inputs(self) -> bool:
        return False

    @property
    def fingerprint(self) -> Hashable:
        return self.problem

    @property
    def input_text(self) -> InputText:
        return InputText(unbounded=True)


@record
class ReleaseRecipe(Recipe):
    renderer: RememberingRenderer
    inputs: ReleaseInputs
    apis: frozenset[str]
    is_alone: bool
    """The run has no cluster and renders few other charts, so one of those may define an API that this one asks for."""

    @abstractmethod
    def _render(self) -> Rendering: ...

    def render(self) -> Rendering:
        try:
            return self._render()
        except ClusterError:
            raise
        except FluxdiffError as error:
            return Rendering.failure(Problem.of(error))

    def render_definition(self, kind: Kind) -> Rendering:
        return self.render() if may_define(self.inputs.chart, kind.group, self.files) else Rendering()

    def files(self) -> dict[str, bytes]:
        return self.renderer.files(self.inputs.chart)

    @cached_property
    def fingerprint(self) -> Hashable:
        chart = self.inputs.chart
        origin = frozenset(self._local_files.items()) if isinstance(chart.origin, LocalChart) else chart.origin
        # An annotation can force an upgrade.
        forced = self.inputs.release.manifest["metadata"].get("annotations")
        return (
            repr((self.inputs.release.spec, forced, self.inputs.values, self.inputs.unread)),
            chart.helm_chart_spec,
            origin,
        )

    @cached_property
    def input_text(self) -> InputText:
        origin, files = self.inputs.chart.origin, self._local_files
        values = to_bytes(yamlio.dump(resolved(self.inputs.values)))
        if not isinstance(origin, LocalChart):
            return InputText((values,), renames=True, remote=True)
        paths = frozenset(origin.tree.origin(f"{origin.path}/{path}".lstrip("/")) for path in files)
        fetches = b"dependencies:" in files.get("Chart.yaml", b"") + files.get("requirements.yaml", b"")
        return InputText((*files.values(), values), renames=True, unbounded=not files, remote=fetches, paths=paths)

    @cached_property
    def _local_files(self) -> dict[str, bytes]:
        with contextlib.suppress(FluxdiffError):
            return files_at_hand(self.inputs.chart)
        return {}

    def _rendered(self, decision: Decision, chart: ChartId, old_version: str = "") -> Rendering:
        release = self.inputs.release
        rendering = self.renderer.render(self.inputs, decision, self.apis)
        if rendering.failed and rendering.seeks_crds and self.is_alone:
            rendering = self.renderer.render(
                self.inputs, decision, self.apis | asked_apis(b"\n".join(self.files().values()))
            )
        reinstalls = decision.reason if decision.action is ReleaseAction.REINSTALL else ""
        if rendering.failed:
            if not reinstalls:
                return rendering
            loss = Problem.warning(f"{release.id}: {reinstalls}. The install will fail, so its objects will be gone")
            return replace(rendering, problems=(*rendering.problems, loss))
        skipped = [r for r in rendering.objects if r.skip_reason]
        problems = [Problem.warning(f"{release.id}: a {r.id.kind} is left out, since {r.skip_reason}") for r in skipped]
        if not isinstance(self, BaseRelease):
            problems += size_problems(self.inputs, self.files(), rendering)
        skips_crds = release.crd_policy(upgrade=decision.upgrades) == "Skip"
        operation = Operation(
            acts=True,
            upgrades=decision.upgrades,
            server_side=decision.server_side,
            reinstalls=reinstalls,
            chart=chart.name,
            old_version=old_version,
            # A version that ends in the next commit would differ from the deployed one in every run.
            new_version=with_commit_of(chart.version, old_version),
            certain=decision.certain,
        )
        return replace(
            rendering,
            objects=tuple(_skipped(r) if skips_crds and r.part is Part.CRD else r for r in rendering.objects),
            problems=(*self._advice(decision), *rendering.problems, *problems),
            operation=operation,
        )

    def _left_alone(self, decision: Decision, before: Rendering) -> Rendering:
        """Keep the objects as they were `before`. `decision` is what Flux would do if nothing were suspended."""
        problems = list(self._advice(decision))
        if decision.action is not ReleaseAction.NOTHING and decision.certain:
            waits = f"{self.inputs.release.id} is suspended: Flux applies none of this until it is resumed"
            problems.append(Problem.warning(f"{waits} ({decision.reason})"))
        operation = Operation(False, decision.upgrades, decision.server_side, stalled=decision.stalled)
        return replace(before, problems=tuple(problems), operation=operation, seeks_crds=False)

    def _advice(self, decision: Decision) -> Iterator[Problem]:
        release = self.inputs.release
        for path in release.emptied_values:
            yield FieldProblem("warning", f"{release.id}: {dotted(path)} {_IS_NULL}", subject=release.id, path=path)
        if decision.stalled:
            yield Problem.warning(f"{self.inputs.release.id} {_IS_STALLED}")
        if decision.may_stay_stalled:
            yield Problem.warning(f"{release.id} {_IS_STALLED}. {_IF_VALUES_DIFFER}")
        if decision.ignores_edits:
            yield Problem.warning(f"{self.inputs.release.id}: {_KEEPS_ITS_PACKAGE}")

    @property
    def _resumed(self) -> ReleaseInputs:
        """The same inputs, as if the release were not suspended."""
        release = self.inputs.release
        manifest = release.manifest | {"spec": release.spec | {"suspend": False}}
        return replace(self.inputs, release=replace(release, manifest=manifest))

    def _installed(self, *, for_diff: bool) -> Rendering:
        server_side = self.inputs.release.applies_server_side(upgrade=False)
        decision = Decision(ReleaseAction.INSTALL, "it is not installed", server_side=server_side)
        if for_diff and self.inputs.release.is_suspended:
            return self._left_alone(decision, Rendering())
        return self._rendered(decision, self.renderer.identify(self.inputs.chart))

    def _installed_in_doubt(self) -> Rendering:
        """With no earlier rendering that works, a failure may come from the values that we lack."""
        rendering, values = self._installed(for_diff=True), unmarked(self.inputs.values)
        if rendering.failed and (self.inputs.unread or any(isinstance(leaf, Unknown) for _, leaf in leaves(values))):
            return replace(rendering, problems=tuple(replace(problem, is_ours=True) for problem in rendering.problems))
        return rendering


@record
class Install(ReleaseRecipe):
    """A release that is neither deployed nor in the base."""

    for_diff: bool
    doubts: tuple[Problem, ...]
    live: HelmRelease | None = None
    """The HelmRelease in the cluster, if the merge leaves its values alone. Flux may have uninstalled it."""

    def _render(self) -> Rendering:
        live, release = self.live, self.inputs.release
        if live and is_stalled_on(release, self.renderer.identify(self.inputs.chart).version, live):
            return self._left_alone(Decision(ReleaseAction.NOTHING, stalled=True), Rendering())
        rendering = self._installed_in_doubt() if self.for_diff else self._installed(for_diff=False)
        return replace(rendering, problems=(*self.doubts, *rendering.problems))


@record
class BaseRelease(ReleaseRecipe):
    """The base stands for the cluster, so its release is taken to have been upgraded before."""

    def _render(self) -> Rendering:
        decision = Decision(ReleaseAction.UPGRADE, revision=BASE_REVISION)
        return self._rendered(decision, self.renderer.identify(self.inputs.chart))


@record
class AfterBase(ReleaseRecipe):
    """A release that the base has too. The base stands for what is deployed."""

    base: ReleaseRecipe

    def _render(self) -> Rendering:
        before = self.base.render()
        if before.failed:
            untouched = self.fingerprint == self.base.fingerprint
            return _excused(self.inputs.release.id, before) if untouched else self._installed_in_doubt()
        assert before.operation is not None
        decision = decide_from_base(self._resumed, self.base.inputs, self.renderer.identify)
        if decision.action is ReleaseAction.NOTHING or self.inputs.release.is_suspended:
            rendering = self._left_alone(decision, before)
            rendering = replace(rendering, problems=(*rendering.problems, *self._at_next_upgrade(before)))
        else:
            chart = replace(self.inputs.chart, generation=decision.generation or self.inputs.chart.generation)
            rendering = self._rendered(decision, self.renderer.identify(chart), before.operation.new_version)
        return self._unless_broken(rendering) if decision.ignores_edits else rendering

    def _at_next_upgrade(self, before: Rendering) -> Iterator[Problem]:
        """A new Flux or Kubernetes upgrades no release, so what it does to one shows only later."""
        release = self.inputs.release
        if not release.controller.differs_from(self.base.inputs.release.controller):
            return
        after = self.renderer.render(self.inputs, Decision(ReleaseAction.UPGRADE, revision=BASE_REVISION), self.apis)
        if after.failed:
            said = [f"will fail at its next upgrade: {p.message}" for p in after.problems if p.is_error]
        else:
            old, new = ({r.id: r for r in side.objects if r.part is not Part.CRD} for side in (before, after))
            # Hooks gain or lose Flux's labels with the post-render strategy, which is no news.
            specs = [{id: without(r.content, "metadata") for id, r in side.items()} for side in (old, new)]
            ids = [id for id in old | new if not same(specs[0].get(id), specs[1].get(id))]
            names = listed(str(shown_id((old | new)[id])) for id in ids)
            said = [f"will render differently at its next upgrade: {names}"] if ids else []
        yield from (FieldProblem("warning", f"{release.id} {words}", subject=release.id) for words in said)

    def _unless_broken(self, rendering: Rendering) -> Rendering:
        """Fail a review whose edits break the chart, since the earlier package lasts only until it is built again."""
        edited = self.renderer.render(self.inputs, Decision(ReleaseAction.UPGRADE, revision=BASE_REVISION), self.apis)
        return replace(edited, problems=(*edited.problems, *rendering.problems)) if edited.failed else rendering


@record
class AfterDeployed(ReleaseRecipe):
    """A release that Helm's storage in the cluster has a record of."""

    live: HelmRelease | None
    deployed: DeployedRelease
    stored: Rendering
    for_diff: bool

    def _render(self) -> Rendering:
        explanation = Explanation(self.deployed, self.inputs.release).with_values(self.inputs.values)
        chart = self.renderer.identify(self.inputs.chart, self.deployed)
        decision = decide(self._resumed, self.live, self.deployed, chart, explanation.secrets.keys())
        if self.for_diff and (decision.action is ReleaseAction.NOTHING or self.inputs.release.is_suspended):
            manifest = tuple(rendered for rendered in self.stored.objects if rendered.part is Part.MANIFEST)
            return self._left_alone(decision, explanation.masked(Rendering(manifest)))
        return self._rendered(decision, chart, self.deployed.chart_version)


def _skipped(crd: RenderedObject) -> RenderedObject:
    return replace(crd, skip_reason="the crds policy is Skip")


def _excused(id: ObjectId, failure: Rendering) -> Rendering:
    """Turn the errors into warnings, for a failure that the change is not to blame for."""
    said = (replace(p, severity="warning", message=f"{id} was not rendered: {p.message}") for p in failure.problems)
    return replace(failure, problems=tuple(said))

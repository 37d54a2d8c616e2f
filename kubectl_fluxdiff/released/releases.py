"""HelmReleases: their inputs, their objects, and what a change does to those."""

import contextlib
from collections.abc import Callable
from dataclasses import field, replace
from functools import cached_property

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.compare.comparison import compare
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.concurrency import parallel_map
from kubectl_fluxdiff.documents import FieldPath, Json, dig, leaves, same, text_at
from kubectl_fluxdiff.errors import ApiError, ClusterError, FluxdiffError
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.objects import CONFIG_MAP, HELM_RELEASE, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Part, RenderedObject, Rendering, Unknown
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.released.baseline import Evaluated, evaluate_diff
from kubectl_fluxdiff.released.fleet import Fleet, printable
from kubectl_fluxdiff.released.helm_objects import fold_chart_labels
from kubectl_fluxdiff.released.masking import Exposure, explained
from kubectl_fluxdiff.render.helm import gathering
from kubectl_fluxdiff.render.helm.inputs import ReleaseInputs
from kubectl_fluxdiff.render.helm.producer import HelmProducer
from kubectl_fluxdiff.render.helm.release import ReleaseRenderer
from kubectl_fluxdiff.render.helm.remembering import RememberingRenderer
from kubectl_fluxdiff.render.helm.values import Confidential, ValuesEntry, compose, values_key
from kubectl_fluxdiff.report import Action
from kubectl_fluxdiff.sanitizer.gate import Gate, learn_from
from kubectl_fluxdiff.sanitizer.twins import leaf_text
from kubectl_fluxdiff.sources.resolver import NotLocalError

AT_ONCE = HelmProducer.at_once


def release_inputs(release: HelmRelease, fleet: Fleet) -> ReleaseInputs:
    return gathering.release_inputs(release=release, inputs=fleet.catalog.inputs(fleet.sources.resolver()))


def render_releases(renderings: list[Rendering], fleet: Fleet, renderer: ReleaseRenderer) -> list[Rendering]:
    """What each HelmRelease in `renderings` has in its manifest. Each fails alone."""

    def render(declared: RenderedObject) -> Rendering:
        try:
            rendering = renderer.render(release_inputs(HelmRelease(declared.content, declared.masked), fleet))
        except ClusterError:
            raise
        except FluxdiffError as error:
            return Rendering.failure(why_not_rendered(declared.id, error))
        objects = tuple(rendered for rendered in rendering.objects if rendered.part is Part.MANIFEST)
        left_out = (
            Problem.warning(f"{declared.id}: a {rendered.id.kind} is left out, since {rendered.skip_reason}")
            for rendered in objects
            if rendered.skip_reason
        )
        return replace(rendering, objects=objects, problems=(*rendering.problems, *left_out))

    releases = [r for found in renderings for r in found.objects if r.id.type == HELM_RELEASE and not r.skip_reason]
    results = parallel_map(render, releases, AT_ONCE)
    for rendering in (*renderings, *results):
        learn_from(rendering, fleet.secrets)
    gate = Gate(fleet.secrets, (*renderings, *results))
    return [printable(result, gate) for result in results]


def why_not_rendered(id: ObjectId, error: FluxdiffError) -> Problem:
    if isinstance(error, NotLocalError):
        return Problem.warning(f"{id} was not rendered: {error.message}")
    return Problem.error(f"{id} could not be rendered: {error.message}", error.file, error.line)


@record
class Comparison:
    outcomes: list[Outcome] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    exposure: Exposure = field(default_factory=Exposure)


class ReleaseComparer:
    def __init__(
        self,
        renderer: ReleaseRenderer,
        fleet: Fleet,
        baseline: Cluster | Fleet,
        identify: Callable[[ObjectId], ObjectId],
    ) -> None:
        """`identify` is not needed any more: the engine learns the scope of each kind from the same baseline."""
        self.producer = HelmProducer(RememberingRenderer(renderer), for_diff=True)
        self._fleet = fleet
        self._commit = None if isinstance(baseline, Cluster) else baseline.sources.commit or "HEAD"

    @cached_property
    def evaluated(self) -> Evaluated:
        return evaluate_diff(self._fleet, self._commit, self.producer, exhaustive=True)

    def compare_all(self, outcomes: list[Outcome], inherited: Exposure) -> list[Comparison]:
        """`inherited` is how secrets may have reached the HelmReleases themselves."""
        self._fleet.secrets.learn(inherited.values)
        acted_on = (o for o in outcomes if o.action not in (Action.SKIPPED, Action.FAILED))
        releases = (o for o in acted_on if o.id.type == HELM_RELEASE and (o.rendered or o.action is Action.DELETED))
        return [self._comparison(release.id, inherited) for release in releases]

    @cached_property
    def _outcomes(self) -> dict[ObjectId, list[Outcome]]:
        return compare(merge=self.evaluated.merge, state=self.evaluated.state)

    def _comparison(self, id: ObjectId, inherited: Exposure) -> Comparison:
        state, secrets, gate = self.evaluated.state, self._fleet.secrets, self._fleet.gate
        if id not in self._outcomes:
            unknown = Problem.warning(f"{id} was not rendered: no selected Kustomization declares it")
            return Comparison(problems=[gate.problem(unknown)])
        member = self.evaluated.merge.members[id]
        name = gate.text(member.owner.shown_id.key)
        found = (explained(replace(o, helm_release=name), state.origin(o, member), secrets) for o in self._outcomes[id])
        return Comparison(
            [fold_chart_labels(outcome, secrets) for outcome in found],
            [gate.problem(problem) for problem in (*member.problems, *state.problems(member))],
            Exposure(inherited.values | (member.rendering or Rendering()).secret_inputs, inherited.in_any_field),
        )


class DeployedValues:
    """Which of a deployed release's values may be shown. Helm's record does not say where they came from."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet

    def secrets(self, deployed: Json, live: HelmRelease | None, inputs: ReleaseInputs | None) -> dict[FieldPath, str]:
        """Each value that no public source accounts for, before the merge or after it."""
        new, old = inputs.values if inputs else {}, self._live_values(live) if live else {}
        doubted = set(self._fleet.unproven_values(live.manifest, [("spec", "values")])) if live else set()

        def is_public(path: FieldPath, value: object) -> bool:
            was_public = same(dig(old, *path), value) and leaf_text(value) not in doubted
            return not is_concealed(dig(new, *path)) and (was_public or same(dig(new, *path), value))

        texts = ((path, value) for path, value in leaves(deployed) if not isinstance(value, bool | None))
        return {path: leaf_text(value) for path, value in texts if not is_public(path, value)}

    def _live_values(self, live: HelmRelease) -> Json:
        entries = []
        for id, reference in live.values_from:
            field = ("data", values_key(reference))
            with contextlib.suppress(ApiError):
                holder = self._fleet.catalog.live(id) if id.type == CONFIG_MAP else None
                if holder and (text := text_at(holder, *field)):
                    entries.append(ValuesEntry(reference, text, any(self._fleet.unproven_values(holder, [field]))))
        try:
            return compose(live, entries)
        except FluxdiffError:
            return {}


def is_concealed(value: object) -> bool:
    return isinstance(value, Confidential | Unknown)

"""What a change does to the objects that HelmReleases install."""

from collections.abc import Callable, Set
from dataclasses import dataclass, field, replace

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.helm import HelmError, RemoteChart
from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease, deployed_release
from kubectl_fluxdiff.compare.helm.chart_labels import fold_chart_labels
from kubectl_fluxdiff.compare.helm.deployed_values import DeployedValues, is_concealed
from kubectl_fluxdiff.compare.helm.objects import (
    Side,
    crd_outcomes,
    object_outcomes,
    reason_to_reinstall,
    reinstalled,
)
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.reporting import Exposure
from kubectl_fluxdiff.concurrency import parallel_map
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.releases import AT_ONCE, release_inputs, why_not_rendered
from kubectl_fluxdiff.documents import FieldPath, Json, dig, leaves, map_leaves, same
from kubectl_fluxdiff.errors import ClusterError, FluxdiffError, ProgramError
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.objects import HELM_RELEASE, ObjectId, owner_labels
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.render.helm.charts import name_and_version
from kubectl_fluxdiff.render.helm.manifest import read_manifest
from kubectl_fluxdiff.render.helm.release import ReleaseInputs, ReleaseRenderer
from kubectl_fluxdiff.render.helm.values import Confidential, resolved
from kubectl_fluxdiff.render.labels import with_metadata
from kubectl_fluxdiff.report import CHANGES, Action
from kubectl_fluxdiff.sanitizer.masking import place_of
from kubectl_fluxdiff.sanitizer.text import KnownSecrets

_Guard = Callable[[Outcome], Outcome]


@dataclass(frozen=True)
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
        self._renderer = renderer
        self._fleet = fleet
        self._baseline = baseline
        self._identify = identify
        self._deployed_values = DeployedValues(fleet)

    def compare_all(self, outcomes: list[Outcome], inherited: Exposure) -> list[Comparison]:
        """`inherited` is how secrets may have reached the HelmReleases themselves."""
        releases = [
            o for o in outcomes if o.id.type == HELM_RELEASE and o.action not in (Action.SKIPPED, Action.FAILED)
        ]
        handled = [outcome for outcome in releases if outcome.rendered or outcome.action is Action.DELETED]
        return parallel_map(lambda outcome: self._attempt(outcome, inherited), handled, AT_ONCE)

    def _attempt(self, outcome: Outcome, inherited: Exposure) -> Comparison:
        id, rendered = outcome.id, outcome.rendered
        release = HelmRelease(rendered.content, rendered.masked) if rendered else None
        try:
            if isinstance(self._baseline, Cluster):
                found = self._against_cluster(self._baseline, id, release, inherited)
            else:
                found = self._against_base(self._baseline, id, release, inherited)
        except ClusterError:
            raise
        except FluxdiffError as error:
            found = Comparison(problems=[why_not_rendered(id, error)])
        problems = found.problems
        if release and release.spec.get("suspend") and any(o.action in CHANGES for o in found.outcomes):
            problems = [*problems, Problem.warning(f"{id} is suspended: Flux applies none of this until it is resumed")]
        return Comparison(
            [replace(outcome, helm_release=inherited.known.hide_within(id.key)) for outcome in found.outcomes],
            [replace(problem, message=inherited.known.hide_in_message(problem.message)) for problem in problems],
            found.exposure,
        )

    def _against_cluster(
        self, cluster: Cluster, id: ObjectId, release: HelmRelease | None, inherited: Exposure
    ) -> Comparison:
        manifest = cluster.get(id)
        live = HelmRelease(manifest) if manifest else None
        if any(side.spec.get("kubeConfig") for side in (live, release) if side):
            return _warning(f"{id} was not rendered: spec.kubeConfig installs it in another cluster")
        inputs = release_inputs(release, self._fleet) if release else None
        holder = live or release
        stored = deployed_release(cluster, holder.storage_namespace, holder.release_name) if holder else None
        if holder is None or stored is None:
            return self._compare(None, self._side(inputs) if inputs else None, inherited)
        secrets = self._deployed_values.secrets(stored.values, live, inputs)
        # A release that Flux adopted, or one from an older Flux, may lack the labels that it adds to every object.
        labels = {"labels": owner_labels(id)}
        objects = tuple(with_metadata(RenderedObject(found), labels) for found in read_manifest(stored.manifest))
        old = Side(holder, stored.chart_name, Rendering(objects, secret_inputs=frozenset(secrets.values())), True)
        new = self._upgrade(inputs, stored, live) if inputs else None
        if inputs is None or not secrets:
            return self._compare(old, new, inherited)
        return self._compare(old, new, inherited, self._old_secrets_guard(inputs, stored.values, secrets.keys()))

    def _old_secrets_guard(self, inputs: ReleaseInputs, deployed: Json, secret: Set[FieldPath]) -> _Guard:
        """The new rendering tells only where secrets will be. One from the deployed values tells where they were."""
        values = map_leaves(deployed, lambda path, leaf: Confidential(leaf) if path in secret else leaf)
        try:
            witnesses = self._side(replace(inputs, values=values, unread={})).by_id(self._identify)
        except HelmError:
            return _with_old_values_hidden
        still_secret = all(is_concealed(dig(inputs.values, *path)) for path in secret)

        def guard(outcome: Outcome) -> Outcome:
            witness = witnesses.get(outcome.id) if outcome.before else None
            outcome = replace(outcome, earlier=witness)
            return outcome if witness and still_secret else _with_old_values_hidden(outcome)

        return guard

    def _upgrade(self, inputs: ReleaseInputs, stored: DeployedRelease, live: HelmRelease | None) -> Side:
        """What the release becomes. Where Flux sees no reason to upgrade, it is rendered as it was deployed."""
        _, version = name_and_version(self._renderer.files(inputs.chart))
        # Flux appends a digest or a commit to some charts' versions.
        same_chart = version in (stored.chart_version, stored.chart_version.partition("+")[0])
        same_steps = live is not None and all(
            same(live.spec.get(step), inputs.release.spec.get(step)) for step in ("postRenderers", "commonMetadata")
        )
        idle = same_chart and same_steps and same(resolved(inputs.values), stored.values)
        return self._side(
            inputs, upgrade=stored.revision > 1 or not idle, version=stored.chart_version if same_chart else None
        )

    def _against_base(self, base: Fleet, id: ObjectId, release: HelmRelease | None, inherited: Exposure) -> Comparison:
        renderings = (member.rendering for member in base.members.values() if member.rendering)
        declared = next((rendering.by_id[id] for rendering in renderings if id in rendering.by_id), None)
        earlier = HelmRelease(declared.content, declared.masked) if declared else None
        before, after = _inputs_or_error(earlier, base), _inputs_or_error(release, self._fleet)
        if isinstance(after, FluxdiffError):
            if earlier and release and earlier.spec == release.spec and str(before) == str(after):
                return _warning(f"{id} was not rendered: {after.message}")  # This change is not to blame.
            raise after
        if isinstance(before, ReleaseInputs) and after and self._same(before, after):
            return Comparison()
        new = self._side(after, hooks=True) if after else None
        try:
            if isinstance(before, FluxdiffError):
                raise before
            old = self._side(before, hooks=True) if before else None
        except ProgramError:
            raise
        except FluxdiffError as error:
            effect = "its objects are shown as new" if new else "the objects that go with it are not shown"
            found = self._compare(None, new, inherited)
            broken = Problem.warning(f"{id} could not be rendered at the base, so {effect}: {error.message}")
            return replace(found, problems=[broken, *found.problems])
        found = self._compare(old, new, inherited)
        return self._with_chart_changes(found, before, after) if after else found

    def _with_chart_changes(self, found: Comparison, old: ReleaseInputs | None, new: ReleaseInputs) -> Comparison:
        files = self._renderer.files(old.chart) if old else {}, self._renderer.files(new.chart)
        edits = _unreleased_edits(new, *files) if old and old.chart.values_files == new.chart.values_files else []
        outcomes = [*found.outcomes, *crd_outcomes(*files, new.release)]
        return Comparison(outcomes, [*found.problems, *edits], found.exposure)

    def _same(self, old: ReleaseInputs, new: ReleaseInputs) -> bool:
        if not same([old.release.spec, old.values, old.unread], [new.release.spec, new.values, new.unread]):
            return False
        try:
            return old.chart == new.chart or self._renderer.files(old.chart) == self._renderer.files(new.chart)
        except FluxdiffError:
            return False  # Rendering meets the error again, and knows which side has it.

    def _side(
        self, inputs: ReleaseInputs, *, upgrade: bool = False, hooks: bool = False, version: str | None = None
    ) -> Side:
        rendering = self._renderer.render(inputs, upgrade=upgrade, hooks=hooks, version=version)
        return Side(inputs.release, name_and_version(self._renderer.files(inputs.chart))[0], rendering)

    def _compare(
        self, old: Side | None, new: Side | None, inherited: Exposure, guard: _Guard = lambda outcome: outcome
    ) -> Comparison:
        secrets = inherited.values.union(*(side.rendering.secret_inputs for side in (old, new) if side))
        known = KnownSecrets(secrets)
        outcomes = [fold_chart_labels(guard(outcome), known) for outcome in object_outcomes(old, new, self._identify)]
        if old and new and (reason := reason_to_reinstall(old, new)):
            outcomes = [reinstalled(outcome, reason) for outcome in outcomes]
        unsure = bool(old and old.deployed and (secrets or inherited.in_any_field))
        return Comparison(outcomes, list(new.rendering.problems) if new else [], Exposure(secrets, unsure))


def _warning(message: str) -> Comparison:
    return Comparison(problems=[Problem.warning(message)])


def _inputs_or_error(release: HelmRelease | None, fleet: Fleet) -> ReleaseInputs | FluxdiffError | None:
    try:
        return release_inputs(release, fleet) if release else None
    except FluxdiffError as error:
        return error


def _with_old_values_hidden(outcome: Outcome) -> Outcome:
    before = outcome.before or {}
    changed = {place_of(before, path) for path, old in leaves(before) if not same(dig(outcome.after, *path), old)}
    return replace(outcome, secret_places=outcome.secret_places | changed)


def _unreleased_edits(inputs: ReleaseInputs, old: dict[str, bytes], new: dict[str, bytes]) -> list[Problem]:
    """source-controller packages a chart from git again only for a new version, unless told otherwise."""
    if isinstance(inputs.chart.origin, RemoteChart) or inputs.chart.follows_revision or old == new:
        return []
    if name_and_version(old) != name_and_version(new):
        return []
    advice = "raise the version in Chart.yaml, or set reconcileStrategy: Revision"
    return [Problem.warning(f"{inputs.release.id}: Flux ignores edits to a chart whose version stays; {advice}")]

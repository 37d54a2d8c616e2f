"""What a change does to the objects that HelmReleases install."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.helm_storage import deployed_release
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.renderings import compare_renderings
from kubectl_fluxdiff.compare.reporting import Exposure
from kubectl_fluxdiff.concurrency import parallel_map
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.releases import release_inputs
from kubectl_fluxdiff.documents import Json, dig, leaves, mapping_at, merge_maps, same, text_at
from kubectl_fluxdiff.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.objects import HELM_RELEASE, SECRET, ObjectId, owner_labels
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering, Unknown
from kubectl_fluxdiff.render.helm.charts import chart_files
from kubectl_fluxdiff.render.helm.release import ReleaseInputs, ReleaseRenderer, read_manifest
from kubectl_fluxdiff.render.helm.values import Confidential
from kubectl_fluxdiff.render.labels import with_metadata
from kubectl_fluxdiff.report import Action
from kubectl_fluxdiff.sanitizer.text import hide_url_credentials
from kubectl_fluxdiff.sanitizer.twins import leaf_text

_CHART_LABELS = ("helm.sh/chart", "chart", "app.kubernetes.io/version")
_AT_ONCE = 8


@dataclass(frozen=True)
class Comparison:
    outcomes: list[Outcome] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    exposure: Exposure = field(default_factory=Exposure)


@dataclass(frozen=True)
class _Previous:
    release: HelmRelease
    rendering: Rendering
    deployed: bool = False
    """It was read from the cluster, so it does not know which of its fields are secret."""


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

    def compare_all(self, outcomes: list[Outcome], inherited: Exposure) -> list[Comparison]:
        """`inherited` is how secrets may have reached the HelmReleases themselves."""
        releases = [
            o for o in outcomes if o.id.type == HELM_RELEASE and o.action not in (Action.SKIPPED, Action.FAILED)
        ]
        handled = [outcome for outcome in releases if outcome.rendered or outcome.action is Action.DELETED]
        return parallel_map(lambda outcome: self._attempt(outcome, inherited), handled, _AT_ONCE)

    def _attempt(self, outcome: Outcome, inherited: Exposure) -> Comparison:
        try:
            return self._compare(outcome.id, outcome.rendered, inherited)
        except ClusterError:
            raise
        except FluxdiffError as error:
            message = inherited.known.hide_in_message(hide_url_credentials(error.message))
            return Comparison(
                problems=[Problem.error(f"{outcome.id} could not be rendered: {message}", error.file, error.line)]
            )

    def _compare(self, id: ObjectId, rendered: RenderedObject | None, inherited: Exposure) -> Comparison:
        release = HelmRelease(rendered.content, rendered.masked) if rendered else None
        if release and release.spec.get("kubeConfig") and isinstance(self._baseline, Cluster):
            return Comparison(
                problems=[Problem.warning(f"{id} was not rendered: spec.kubeConfig installs it in another cluster")]
            )
        inputs = release_inputs(release, self._fleet) if release else None
        problems = []
        if isinstance(self._baseline, Cluster):
            previous = _deployed(self._baseline, id, inputs)
        else:
            try:
                old_inputs = self._inputs_at_base(self._baseline, id)
                if inputs and old_inputs and self._same(inputs, old_inputs):
                    return Comparison()
                previous = _Previous(old_inputs.release, self._renderer.render(old_inputs)) if old_inputs else None
            except FluxdiffError as error:
                previous = None
                problems.append(
                    Problem.warning(f"{id} is broken at the base, so its objects are shown as new: {error.message}")
                )
        new = self._renderer.render(inputs, upgrade=bool(previous and previous.deployed)) if inputs else Rendering()
        outcomes = [replace(outcome, helm_release=id.key) for outcome in self._outcomes(previous, release, new)]
        values = inherited.values | new.secret_inputs | (previous.rendering.secret_inputs if previous else frozenset())
        unsure = bool(previous and previous.deployed and (values or inherited.in_any_field))
        return Comparison(outcomes, [*problems, *new.problems], Exposure(values, in_any_field=unsure))

    def _inputs_at_base(self, base: Fleet, id: ObjectId) -> ReleaseInputs | None:
        declared = base.catalog.declared.get(id)
        return release_inputs(HelmRelease(declared.content, declared.masked), base) if declared else None

    def _same(self, new: ReleaseInputs, old: ReleaseInputs) -> bool:
        if (new.release.spec, new.values, new.unread) != (old.release.spec, old.values, old.unread):
            return False
        return new.chart == old.chart or chart_files(new.chart, self._renderer.helm) == chart_files(
            old.chart, self._renderer.helm
        )

    def _outcomes(self, previous: _Previous | None, release: HelmRelease | None, new: Rendering) -> list[Outcome]:
        old = self._by_id(previous.rendering, previous.release) if previous else {}
        outcomes = []
        for id, rendered in (self._by_id(new, release) if release else {}).items():
            outcome = _fold(compare_renderings(id, old.pop(id, None), rendered, "the base", None))
            outcomes.append(replace(outcome, earlier=None) if previous and previous.deployed else outcome)
        for id, rendered in old.items():
            kept = text_at(rendered.content, "metadata", "annotations", "helm.sh/resource-policy") == "keep"
            suspended = release is None and previous is not None and previous.release.spec.get("suspend")
            reason = (
                (new.gap and f"it may have left the release, but {new.gap}")
                or (kept and "it stays: it is marked helm.sh/resource-policy: keep")
                or (suspended and "it stays: Flux does not uninstall a suspended HelmRelease")
            )
            action, notes = (Action.SKIPPED, (str(reason),)) if reason else (Action.DELETED, ())
            earlier = None if previous and previous.deployed else rendered
            outcomes.append(Outcome(id, rendered.content["apiVersion"], action, notes, earlier=earlier))
        return outcomes

    def _by_id(self, rendering: Rendering, release: HelmRelease) -> dict[ObjectId, RenderedObject]:
        return {
            self._identify(rendered.id._replace(namespace=rendered.id.namespace or release.release_namespace)): rendered
            for rendered in rendering.objects
        }


def _deployed(cluster: Cluster, id: ObjectId, inputs: ReleaseInputs | None) -> _Previous | None:
    live = cluster.get(id)
    release = HelmRelease(live) if live else inputs.release if inputs else None
    stored = deployed_release(cluster, release.storage_namespace, release.release_name) if release else None
    if release is None or stored is None:
        return None
    # A release that Flux adopted, or one from an older Flux, may lack the labels that it adds to every object.
    labels = {"labels": owner_labels(id)}
    objects = tuple(with_metadata(RenderedObject(manifest), labels) for manifest in read_manifest(stored.manifest))
    secrets = _old_secrets(stored.values, release, inputs.values if inputs else {})
    return _Previous(release, Rendering(objects, secret_inputs=secrets), deployed=True)


def _old_secrets(old: Json, release: HelmRelease, new: Json) -> frozenset[str]:
    """The deployed values that are secret now, or that only a Secret can have given."""
    from_secrets = any(id.type == SECRET for id, _ in release.values_from)
    return frozenset(
        leaf_text(value)
        for path, value in leaves(old)
        if isinstance(dig(new, *path), Confidential | Unknown)
        or (from_secrets and not any(same(dig(public, *path), value) for public in (new, release.spec.get("values"))))
    )


def _fold(outcome: Outcome) -> Outcome:
    """Take the labels that carry the chart's version out of the diff: they change on every object alike."""
    if outcome.before is None or outcome.after is None or outcome.rendered is None:
        return outcome
    old, new = (mapping_at(side, "metadata", "labels") for side in (outcome.before, outcome.after))
    shown = mapping_at(outcome.rendered.masked or outcome.rendered.content, "metadata", "labels")
    keys = [key for key in _CHART_LABELS if key in old and key in new and old[key] != new[key] == shown.get(key)]
    if not keys:
        return outcome
    before = merge_maps(outcome.before, {"metadata": {"labels": {key: new[key] for key in keys}}})
    # Flux adds a digest to some charts' versions, which only the cluster knows.
    changed = [f"{key} {old[key]} → {new[key]}" for key in keys if str(old[key]).partition("_")[0] != new[key]]
    if not same(before, outcome.after):
        return replace(outcome, before=before, chart_labels=", ".join(changed))
    action = Action.CONFIGURED if changed else Action.UNCHANGED
    return replace(outcome, action=action, before=None, after=None, chart_labels=", ".join(changed))

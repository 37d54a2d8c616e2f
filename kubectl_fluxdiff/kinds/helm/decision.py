"""Whether helm-controller installs, upgrades or leaves a release (its DetermineReleaseState and actionForState)."""

from collections.abc import Callable, Mapping, Set
from dataclasses import field, replace
from enum import Enum, auto
from typing import Any

from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease
from kubectl_fluxdiff.kinds.helm.charts import Chart, LocalChart, default_values, has_edited_subcharts
from kubectl_fluxdiff.kinds.helm.gathering import ReleaseInputs, comparable, template_spec
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.helm.values import Confidential, unmarked
from kubectl_fluxdiff.kinds.helm.versions import UNKNOWN_COMMIT, ChartId, with_commit_of
from kubectl_fluxdiff.support.documents import (
    FieldPath,
    Json,
    dig,
    leaves,
    map_leaves,
    mapping_at,
    mappings_at,
    same,
    text_at,
    to_bytes,
    without,
)
from kubectl_fluxdiff.support.errors import UnavailableError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown

BASE_REVISION = 2
"""With no cluster, the base's release is taken to be at this revision."""
_REASONS = ("RetriesExceeded", "MissingRollbackTarget")
# The API server fills these in.
_DEFAULTS: dict[FieldPath, str] = {
    ("chart", "spec", "reconcileStrategy"): "ChartVersion",
    ("chart", "spec", "verify", "provider"): "cosign",
    ("chart", "spec", "version"): "*",
    ("uninstall", "deletionPropagation"): "background",
}


class ReleaseAction(Enum):
    INSTALL = auto()
    UPGRADE = auto()
    REINSTALL = auto()
    NOTHING = auto()


@record
class Decision:
    action: ReleaseAction
    reason: str = ""
    revision: int = 1
    """The `.Release.Revision` to render with. It is the deployed one unless Flux is certain to make another."""
    certain: bool = True
    """This is False if the upgrade depends on something unknown, such as an encrypted value or the next commit."""
    server_side: bool = True
    ignores_edits: bool = False
    """A local chart was edited and kept its version, so source-controller goes on serving the earlier package."""
    previous: DeployedRelease | ReleaseInputs | None = field(default=None, repr=False)
    previous_values: Json = field(default_factory=dict, repr=False)
    """The previous release's values, with the secret ones marked. They are needed for preserveValues."""
    generation: int | None = None
    """This replaces the chart's generation, where comparing with the base showed that it rises."""
    stalled: bool = False
    may_stay_stalled: bool = False
    """Flux has given up, and tries again only if one of the values that we cannot read has changed."""

    @property
    def upgrades(self) -> bool:
        """Whether `spec.upgrade` applies rather than `spec.install`. For NOTHING, this describes the last action."""
        return self.action is ReleaseAction.UPGRADE or self.revision > 1


@record
class _Finding:
    """A reason to upgrade."""

    reason: str
    certain: bool = True


def decide(
    inputs: ReleaseInputs,
    live: HelmRelease | None,
    deployed: DeployedRelease | None,
    chart: ChartId,
    secret_paths: Set[FieldPath] | None = None,
) -> Decision:
    """`deployed` is stored under the names of `live` or, if there is none, of the new HelmRelease.

    `secret_paths` are the deployed values that must stay hidden if preserveValues keeps them. By default, all are.
    """
    release = inputs.release
    if deployed is None:
        return _install(release)
    if live and (reason := _why_reinstalled(release, chart.name, live, deployed.chart_name)):
        return _install(release, ReleaseAction.REINSTALL, reason)
    latest = max(deployed.revision, deployed.latest_revision)
    edited = bool(chart.files) and _differs_from_deployed(chart.files, deployed, live)
    edited = edited or has_edited_subcharts(inputs.chart)
    if inputs.unread:
        values_change: _Finding | None = _Finding("some of its values cannot be read", certain=False)
    else:
        values_change = _change("its values", inputs.values, deployed.values)
    findings = [
        _ownership(live, deployed, latest),
        _chart_change(chart, ChartId(deployed.chart_name, deployed.chart_version), inputs.chart, edited),
        values_change,
        *(_spec_changes(release, live) if live else ()),
    ]
    rebuilt = inputs.chart.rebuilt or live is None or _chart_spec(live) != _chart_spec(release)

    def mark(path: FieldPath, leaf: Any) -> Any:
        return Confidential(leaf) if secret_paths is None or path in secret_paths else leaf

    idle = Decision(
        ReleaseAction.NOTHING,
        revision=deployed.revision,
        server_side=release.applies_server_side(upgrade=True, last_time=deployed.server_side),
        ignores_edits=edited and not rebuilt and _keeps_package(inputs.chart, chart.version, deployed.chart_version),
        previous=deployed,
        previous_values=map_leaves(deployed.values, mark),
    )
    if live and deployed.failed_values is not None and is_stalled_on(release, chart.version, live):
        retry = _change("its values", inputs.values, deployed.failed_values)
        if not (retry or inputs.unread):
            return replace(idle, reason="it is stalled", stalled=True)
        idle = replace(idle, may_stay_stalled=not (retry and retry.certain))
    return _conclude(release, idle, findings, latest + 1)


def decide_from_base(
    inputs: ReleaseInputs, base: ReleaseInputs | None, identify: Callable[[Chart], ChartId]
) -> Decision:
    """With no cluster, take the base as deployed. A remote chart that is the same on both sides is not identified."""
    release = inputs.release
    if base is None:
        return _install(release)
    rebuilt = inputs.chart.helm_chart_spec != base.chart.helm_chart_spec
    generation = base.chart.generation + 1 if rebuilt else base.chart.generation
    if inputs.chart == base.chart and not isinstance(base.chart.origin, LocalChart):
        new = old = ChartId("", "")
    else:
        new, old = identify(replace(inputs.chart, generation=generation)), identify(base.chart)
    if reason := _why_reinstalled(release, new.name, base.release, old.name):
        return _install(release, ReleaseAction.REINSTALL, reason)
    edited = new.files != old.files
    findings = [
        _chart_change(new, old, inputs.chart, edited),
        _change("its values", inputs.values, base.values),
        None if inputs.unread == base.unread else _Finding("values that cannot be read change", certain=False),
        *_spec_changes(release, base.release),
    ]
    installed = base.release.applies_server_side(upgrade=False)
    last_time = base.release.applies_server_side(upgrade=True, last_time=installed)
    idle = Decision(
        ReleaseAction.NOTHING,
        revision=BASE_REVISION,
        server_side=release.applies_server_side(upgrade=True, last_time=last_time),
        ignores_edits=edited and not rebuilt and _keeps_package(inputs.chart, new.version, old.version),
        previous=base,
        previous_values=base.values,
        generation=generation,
    )
    return _conclude(release, idle, findings, BASE_REVISION + 1)


def _install(
    release: HelmRelease, action: ReleaseAction = ReleaseAction.INSTALL, reason: str = "it is not installed"
) -> Decision:
    if release.spec.get("suspend"):
        action, reason = ReleaseAction.NOTHING, "it is suspended"
    return Decision(action, reason, server_side=release.applies_server_side(upgrade=False))


def _conclude(release: HelmRelease, idle: Decision, findings: list[_Finding | None], next_revision: int) -> Decision:
    """Upgrade for the first certain finding, or else for the first uncertain one. With none, stay `idle`."""
    if release.spec.get("suspend"):
        return replace(idle, reason="it is suspended")
    finding = max(filter(None, findings), key=lambda found: found.certain, default=None)
    if finding is None:
        return replace(idle, reason="its chart's version, its values and its post-renderers stay")
    revision = next_revision if finding.certain else idle.revision
    return replace(
        idle, action=ReleaseAction.UPGRADE, reason=finding.reason, certain=finding.certain, revision=revision
    )


def _why_reinstalled(new: HelmRelease, chart_name: str, old: HelmRelease, old_chart_name: str) -> str | None:
    for name in ("releaseName", "targetNamespace", "storageNamespace"):
        now, before = new.spec.get(name), old.spec.get(name)
        if now != before and Unknown in (type(now), type(before)):
            raise UnavailableError(f"spec.{name} is unknown; see --substitute")
    in_place = new.options(upgrade=True).get("chartNameChangeStrategy") == "InPlaceUpdate"
    changes = {
        "storage namespace": new.storage_namespace != old.storage_namespace,
        "target namespace": new.release_namespace != old.release_namespace,
        "name": new.release_name != old.release_name,
        "chart's name": chart_name != old_chart_name and not in_place,
    }
    changed = next((what for what, differs in changes.items() if differs), None)
    return changed and f"the release's {changed} changes, so Flux uninstalls it and installs it again"


def _ownership(live: HelmRelease | None, deployed: DeployedRelease, latest: int) -> _Finding | None:
    """Flux upgrades a release whose latest revision it did not make, or that did not succeed."""
    if live is None:
        return _Finding("Flux takes over a release that exists")
    if deployed.status != "deployed":
        return _Finding(f"its latest revision is {deployed.status}")
    if (recorded := _recorded_revision(live)) is None:
        return _Finding("Flux has not recorded the release yet", certain=_was_reconciled(live))
    return None if recorded == latest else _Finding("its latest revision was not made by Flux")


def _recorded_revision(live: HelmRelease) -> object:
    """Before Flux 2.2, a HelmRelease had no history."""
    status = mapping_at(live.manifest, "status")
    return dig(status, "history", 0, "version") or status.get("lastReleaseRevision") or None


def _was_reconciled(live: HelmRelease) -> bool:
    """Until helm-controller has written a status, nothing shows what it makes of the release."""
    return bool(mappings_at(live.manifest, "status", "conditions"))


def _chart_change(new: ChartId, old: ChartId, chart: Chart, edited: bool) -> _Finding | None:
    # A repository's index may spell the version that the HelmRelease asks for with a v, or without it.
    version, earlier = new.version.removeprefix("v"), old.version.removeprefix("v")
    if new.name != old.name or with_commit_of(version, earlier) != earlier:
        return _Finding("its chart's name or version changes")
    if chart.follows_revision and UNKNOWN_COMMIT in version:
        return _Finding("its chart's version follows the revision of the source", certain=edited)
    return None


def _keeps_package(chart: Chart, version: str, earlier: str) -> bool:
    return isinstance(chart.origin, LocalChart) and not chart.follows_revision and version == earlier


def _chart_spec(release: HelmRelease) -> object:
    return release.chart_source, "chartRef" in release.spec or comparable(template_spec(release))


def _spec_changes(new: HelmRelease, old: HelmRelease) -> list[_Finding | None]:
    """Of the whole spec, only these make an upgrade. Another field takes effect at the next one."""
    return [
        _change("its post-renderers", *({"all": side.spec.get("postRenderers") or []} for side in (new, old))),
        _change("its common labels or annotations", *({"all": side.spec.get("commonMetadata")} for side in (new, old))),
        _Finding("an annotation forces an upgrade") if new.requests("forceAt", old) else None,
    ]


def _change(what: str, new: Json, old: Json) -> _Finding | None:
    new, old = unmarked(new), unmarked(old)
    if same(new, old):
        return None

    def assume_equal(path: FieldPath, leaf: Any) -> Any:
        earlier = dig(old, *path)
        return earlier if earlier is not None and Unknown in (type(leaf), type(earlier)) else leaf

    if same(map_leaves(new, assume_equal), old):
        return _Finding(f"{what} may change, since some are unknown", certain=False)
    return _Finding(f"{what} change")


def _differs_from_deployed(files: Mapping[str, bytes], deployed: DeployedRelease, live: HelmRelease | None) -> bool:
    """Whether the chart's files differ from the deployed ones, as far as Helm's record tells.

    That record lacks subcharts, and mixes their defaults with the chart's own.
    """
    stored = {**deployed.files, **deployed.templates}
    if any(files.get(path) != to_bytes(text) for path, text in stored.items() if path in files or "/" in path):
        return True
    if any(path.startswith("templates/") and "/." not in path and path not in stored for path in files):
        return True
    if live and live.preserves_values:
        return False
    defaults = default_values(files)
    if "requirements.yaml" in files or default_values(files, "Chart.yaml").get("dependencies"):
        return not all(same(dig(deployed.default_values, *path), leaf) for path, leaf in leaves(defaults))
    return not same(defaults, deployed.default_values)


def is_stalled_on(release: HelmRelease, version: str, live: HelmRelease) -> bool:
    """Whether Flux has given up on this spec and chart version, so that only new values make it try again."""
    conditions = mappings_at(live.manifest, "status", "conditions")
    return (
        any(entry.get("type") == "Stalled" and entry.get("reason") in _REASONS for entry in conditions)
        and not (release.requests("forceAt", live) or release.requests("resetAt", live))
        and version == text_at(live.manifest, "status", "lastAttemptedRevision")
        and _fields(release.spec) == _fields(live.spec)
    )


def _fields(spec: Json) -> dict[FieldPath, object]:
    return {path: leaf for path, leaf in leaves(without(spec, "suspend", "values")) if leaf != _DEFAULTS.get(path)}

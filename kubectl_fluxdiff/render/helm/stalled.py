"""A release that has used up its retries. Flux leaves it alone until something about it changes (MustResetFailures)."""

from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease
from kubectl_fluxdiff.documents import FieldPath, Json, leaves, mappings_at, same, text_at, without
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.render.helm.inputs import ReleaseInputs
from kubectl_fluxdiff.render.helm.values import unmarked

_REASONS = ("RetriesExceeded", "MissingRollbackTarget")
# The API server fills these in.
_DEFAULTS: dict[FieldPath, str] = {
    ("chart", "spec", "reconcileStrategy"): "ChartVersion",
    ("chart", "spec", "verify", "provider"): "cosign",
    ("chart", "spec", "version"): "*",
    ("uninstall", "deletionPropagation"): "background",
}


def stays_stalled(inputs: ReleaseInputs, version: str, live: HelmRelease, deployed: DeployedRelease) -> bool:
    """`version` is the chart's version after the merge. When unsure, assume that Flux tries again."""
    conditions = mappings_at(live.manifest, "status", "conditions")
    if not any(entry.get("type") == "Stalled" and entry.get("reason") in _REASONS for entry in conditions):
        return False
    release = inputs.release
    return (
        not (inputs.unread or release.requests("forceAt", live) or release.requests("resetAt", live))
        and version == text_at(live.manifest, "status", "lastAttemptedRevision")
        and same(unmarked(inputs.values), deployed.failed_values)
        and _fields(release.spec) == _fields(live.spec)
    )


def _fields(spec: Json) -> dict[FieldPath, object]:
    return {path: leaf for path, leaf in leaves(without(spec, "suspend", "values")) if leaf != _DEFAULTS.get(path)}

"""The HelmChart object that builds a release's chart. Its generation rises with each change to its spec."""

import contextlib
import json

import durationpy

from kubectl_fluxdiff.documents import Json, list_at, mapping_at, text_at
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.rendering import as_written


def template_spec(release: HelmRelease) -> Json:
    """The spec of the HelmChart that helm-controller makes from `spec.chart`."""
    spec: Json = as_written({"interval": release.spec.get("interval"), **mapping_at(release.spec, "chart", "spec")})
    return spec


def comparable(spec: Json) -> str:
    """A HelmChart's spec with the API server's defaults, so that git's and the cluster's are equal."""
    interval: object = spec.get("interval")
    with contextlib.suppress(ValueError):
        interval = durationpy.from_str(str(interval)).total_seconds()
    verify = mapping_at(spec, "verify")
    return json.dumps(
        [
            spec.get("chart"),
            spec.get("version") or "*",
            [text_at(spec, "sourceRef", key) for key in ("kind", "name")],
            interval,
            spec.get("reconcileStrategy") or "ChartVersion",
            list_at(spec, "valuesFiles"),
            bool(spec.get("ignoreMissingValuesFiles")),
            {"provider": "cosign", **verify} if verify else None,
        ],
        sort_keys=True,
    )

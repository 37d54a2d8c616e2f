"""A chart's name and version as helm-controller sees them: Flux appends a digest, a commit or a generation."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import field

from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease
from kubectl_fluxdiff.gocompat import semver
from kubectl_fluxdiff.kinds.helm.charts import (
    Chart,
    LocalChart,
    chart_files,
    files_at_hand,
    name_and_version,
    own_files,
)
from kubectl_fluxdiff.kinds.helm.downloads import Downloads, RemoteChart
from kubectl_fluxdiff.kinds.helm.oci import OciArtifact, resolve
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record

UNKNOWN_COMMIT = "x" * 12
"""In a chart's version, this stands for the commit that the merge will have."""


@record
class ChartId:
    name: str
    version: str
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    """A local chart's files, which can change while its version stays."""


def identify(chart: Chart, downloads: Downloads, deployed: DeployedRelease | None = None) -> ChartId:
    """Find the chart's name and version.

    Nothing is downloaded for a version that is a registry's tag, nor for the version or digest that the `deployed`
    release has. Any other version is looked up, because in an index `1.0.0` may select `1.0.0+up2`.
    """
    origin = chart.origin
    if isinstance(origin, RemoteChart) and semver.is_full(origin.version):
        version = flux_version(chart, origin.version, downloads)
        if not origin.name or (deployed and deployed.chart_version.removeprefix("v") == version.removeprefix("v")):
            return ChartId(origin.name or origin.url.rpartition("/")[2], version)
    if isinstance(origin, OciArtifact) and deployed:
        digest = resolve(origin, downloads).digest
        if deployed.chart_version.partition("+")[2] == _short(digest):
            return ChartId(deployed.chart_name, deployed.chart_version)
    files = own_files(chart)
    # A dependency that cannot be read stops only a release that is rendered.
    with contextlib.suppress(FluxdiffError):
        files = files_at_hand(chart)
    name, version = name_and_version(files or chart_files(chart, downloads))
    return ChartId(name, flux_version(chart, version, downloads), files)


def flux_version(chart: Chart, version: str, downloads: Downloads) -> str:
    """What `.Chart.Version` is for a chart whose Chart.yaml says `version`."""
    origin = chart.origin
    suffixes = [str(chart.generation)] if chart.values_files else []
    if isinstance(origin, LocalChart) and chart.follows_revision:
        suffixes.insert(0, _short(chart.commit) if chart.commit else UNKNOWN_COMMIT)
    elif isinstance(origin, OciArtifact):
        tag, digest, _ = resolve(origin, downloads)
        if semver.normalised(tag.replace("_", "+")) not in (None, semver.normalised(version)):
            raise FluxdiffError(f"Flux refuses the tag {tag}, since the chart in it has the version {version}")
        suffixes = [_short(digest)] if origin.tracks_digest else []
    plain = semver.normalised(version)
    return f"{plain}+{'.'.join(suffixes)}" if plain and suffixes else version


def with_commit_of(version: str, earlier: str) -> str:
    """Return `earlier` if it differs from `version` in the commit alone, and else `version`."""
    pattern = re.escape(version).replace(UNKNOWN_COMMIT, "[0-9a-fx]{12}")
    return earlier if re.fullmatch(pattern, earlier) else version


def _short(digest: str) -> str:
    return digest.rpartition(":")[2][:12]

"""Which artifact an OCIRepository points at (source-controller's getArtifactRef)."""

from typing import NamedTuple

from kubectl_fluxdiff.gocompat import patterns, semver
from kubectl_fluxdiff.kinds.helm.downloads import Downloads, RemoteChart
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record


@record
class OciArtifact:
    """An OCIRepository's `url` and `ref`."""

    url: str
    digest: str = ""
    semver: str = ""
    semver_filter: str = ""
    tag: str = ""
    plain_http: bool = False
    underscore_is_plus: bool = False
    """Flux reads `_` in a tag as `+` only if `layerSelector` names the media type of Helm charts."""
    tracks_digest: bool = True


class Resolved(NamedTuple):
    tag: str
    digest: str
    pinned: RemoteChart


def resolve(artifact: OciArtifact, downloads: Downloads) -> Resolved:
    if artifact.digest:
        tag = ""
    elif artifact.semver:
        what = f"the range {artifact.semver}"
        tag = downloads.resolved(artifact.url, artifact, what, lambda: _newest_tag(artifact, downloads))
    else:
        tag = artifact.tag or "latest"
    digest = artifact.digest or downloads.digest(artifact.url, tag, plain_http=artifact.plain_http)
    return Resolved(tag, digest, RemoteChart(artifact.url, plain_http=artifact.plain_http, digest=digest))


def _newest_tag(artifact: OciArtifact, downloads: Downloads) -> str:
    tags = downloads.tags(artifact.url, plain_http=artifact.plain_http)
    tags = [tag for tag in tags if patterns.search(artifact.semver_filter, tag)]
    versions = {tag: tag.replace("_", "+") if artifact.underscore_is_plus else tag for tag in tags}
    if not (tag := semver.newest(versions, artifact.semver)):
        criteria = "ref.semver and its filter" if artifact.semver_filter else "ref.semver"
        raise FluxdiffError(f"no tag of {artifact.url} matches {criteria}")
    return tag

"""Which artifact an OCIRepository points at (source-controller's getArtifactRef)."""

import json
import re
from typing import NamedTuple

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.adapters.helm import Helm, HelmError, ReleaseContext, RemoteChart
from kubectl_fluxdiff.documents import text_at
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.records import record

_NUMBER = r"(?:0|[1-9]\d{0,17})"
_IDENTIFIER = rf"(?:{_NUMBER}|\d*[A-Za-z-][0-9A-Za-z-]*)"
_VERSION = re.compile(
    rf"v?{_NUMBER}(?:\.{_NUMBER}){{2}}(?:-{_IDENTIFIER}(?:\.{_IDENTIFIER})*)?(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)
# Helm's template functions use the same Go libraries as Flux for ranges and patterns, so helm picks the tag.
_PICKER = {
    "Chart.yaml": b"{apiVersion: v2, name: picker, version: 1.0.0}",
    "templates/tag.yaml": b"""
{{- $best := dict }}
{{- range .Values.candidates }}
{{- if and (mustRegexMatch $.Values.filter .tag) (semverCompare $.Values.range .version) }}
{{- if or (not $best) (gt ((semver .version).Compare (semver $best.version)) 0) }}{{ $best = . }}{{ end }}
{{- end }}
{{- end }}
tag: {{ $best.tag | default "" | quote }}
""",
}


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


class Resolved(NamedTuple):
    tag: str
    digest: str
    pinned: RemoteChart


def resolve(artifact: OciArtifact, helm: Helm) -> Resolved:
    if artifact.digest:
        tag = ""
    elif artifact.semver:
        tag = _newest_tag(artifact, helm)
    else:
        tag = artifact.tag or "latest"
    digest = artifact.digest or helm.digest(artifact.url, tag, plain_http=artifact.plain_http)
    return Resolved(tag, digest, RemoteChart(f"{artifact.url.rstrip('/')}@{digest}", plain_http=artifact.plain_http))


def _newest_tag(artifact: OciArtifact, helm: Helm) -> str:
    tags = helm.tags(artifact.url, plain_http=artifact.plain_http)
    versions = {tag: tag.replace("_", "+") if artifact.underscore_is_plus else tag for tag in tags}
    candidates = [{"tag": tag, "version": version} for tag, version in versions.items() if _VERSION.fullmatch(version)]
    values = json.dumps({"candidates": candidates, "range": artifact.semver, "filter": artifact.semver_filter})
    try:
        output = helm.template(_PICKER, values, ReleaseContext("picker", "default", None, upgrade=False, hooks=False))
    except HelmError as error:
        raise FluxdiffError(
            f"ref.semver or ref.semverFilter is invalid: {error.message.rpartition('>: ')[2]}"
        ) from None
    if not (tag := text_at(yamlio.load(output), "tag")):
        criteria = "ref.semver and its filter" if artifact.semver_filter else "ref.semver"
        raise FluxdiffError(f"no tag of {artifact.url} matches {criteria}")
    return tag

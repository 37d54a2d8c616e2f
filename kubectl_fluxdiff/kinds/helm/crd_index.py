"""Which API groups a chart may define. The answer is cached, so a chart that has none is not fetched again for it."""

import re
from collections.abc import Callable, Mapping

from kubectl_fluxdiff.adapters import caches
from kubectl_fluxdiff.gocompat import semver
from kubectl_fluxdiff.kinds.helm.charts import Chart, LocalChart
from kubectl_fluxdiff.kinds.helm.oci import OciArtifact
from kubectl_fluxdiff.model.objects import CRD
from kubectl_fluxdiff.support.documents import to_bytes

_GROUP = re.compile(rb"""\bgroup"?: *["']?([a-z0-9.-]+)""")


def may_define(chart: Chart, group: str, files: Callable[[], Mapping[str, bytes]]) -> bool:
    place = caches.entry(repr(chart.origin), "groups", "crds") if _is_fixed(chart) else None
    groups = caches.read(place) if place else None
    if groups is None:
        texts = (content for content in files().values() if to_bytes(CRD.name) in content)
        groups = b" ".join(sorted({found for text in texts for found in _GROUP.findall(text)}))
        if place:
            caches.write(place, groups)
    return to_bytes(group) in groups.split()


def _is_fixed(chart: Chart) -> bool:
    """A range, or a tag such as `latest`, may name another chart tomorrow."""
    origin = chart.origin
    if isinstance(origin, LocalChart):
        return False
    if isinstance(origin, OciArtifact):
        return bool(origin.digest) or (not origin.semver and semver.is_full(origin.tag))
    return semver.is_full(origin.version)

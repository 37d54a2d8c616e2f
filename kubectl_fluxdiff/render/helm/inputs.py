"""All that one release is rendered from."""

from collections.abc import Mapping
from dataclasses import field

from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.rendering import Unknown
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.render.helm.charts import Chart


@record
class ReleaseInputs:
    release: HelmRelease
    chart: Chart
    values: Json
    unread: Mapping[str, Unknown | None] = field(default_factory=dict)
    """Each reason why some values are missing altogether, with what the checkout has in their place."""

"""What Helm has deployed, read from the Secrets in which it keeps its releases."""

import base64
import gzip
import json
import zlib
from dataclasses import dataclass

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.helm import Capabilities
from kubectl_fluxdiff.documents import Json, mapping_at, text_at
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.objects import SECRET, api_version


@dataclass(frozen=True)
class DeployedRelease:
    manifest: str
    values: Json
    revision: int
    chart_name: str
    chart_version: str


def deployed_release(cluster: Cluster, namespace: str, name: str) -> DeployedRelease | None:
    """The deployed revision or, if every attempt has failed, the latest."""
    resource = cluster.resource(SECRET)
    assert resource is not None
    for status in ("status=deployed", "status!=uninstalled"):
        if records := cluster.select(resource, namespace, f"owner=helm,name={name},{status}").values():
            try:
                latest = max(records, key=_revision)
                release = json.loads(
                    gzip.decompress(base64.b64decode(base64.b64decode(text_at(latest, "data", "release"))))
                )
            except (ValueError, OSError, EOFError, zlib.error):
                raise FluxdiffError(f"Helm's record of the release {namespace}/{name} is damaged") from None
            chart = mapping_at(release, "chart", "metadata")
            return DeployedRelease(
                text_at(release, "manifest"),
                mapping_at(release, "config"),
                _revision(latest),
                text_at(chart, "name"),
                text_at(chart, "version"),
            )
    return None


def _revision(record: Json) -> int:
    return int(text_at(record, "metadata", "labels", "version"))


def capabilities(cluster: Cluster) -> Capabilities:
    resources, _ = cluster.resources()
    served = [(api_version(resource.kind.group, resource.version), resource.kind.name) for resource in resources]
    apis = {name for version, kind in served for name in (version, f"{version}/{kind}")}
    return Capabilities(cluster.version(), tuple(sorted(apis)))

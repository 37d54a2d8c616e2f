"""What Helm has deployed, read from the Secrets in which it keeps its releases."""

import base64
import gzip
import json
import zlib
from collections.abc import Mapping
from dataclasses import field

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.helm import Capabilities
from kubectl_fluxdiff.model.objects import SECRET, api_version
from kubectl_fluxdiff.support.documents import Json, from_base64, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record


@record
class DeployedRelease:
    manifest: str
    values: Json
    revision: int
    chart_name: str
    chart_version: str
    app_version: str = ""
    hooks: tuple[str, ...] = ()
    """The manifest of each hook, whatever its events."""
    status: str = "deployed"
    """The status of the latest revision. After a failed upgrade, that is not the deployed one."""
    latest_revision: int = 0
    server_side: bool = False
    """The latest revision was applied with server-side apply."""
    templates: Mapping[str, str] = field(default_factory=dict)
    """The chart's templates by path. Helm stores nothing of subcharts."""
    files: Mapping[str, str] = field(default_factory=dict)
    """What `.Files` gives to the templates."""
    default_values: Json = field(default_factory=dict)
    """The chart's own values. After an upgrade with preserveValues they hold earlier values, which may be secret."""
    failed_values: Json | None = None
    """The values of the newest revision that failed."""


def deployed_release(cluster: Cluster, namespace: str, name: str) -> DeployedRelease | None:
    """The deployed revision or, if every attempt has failed, the latest. None if the release was uninstalled."""
    resource = cluster.resource(SECRET)
    assert resource is not None
    records = cluster.select(resource, namespace, f"owner=helm,name={name},status!=superseded").values()
    try:
        latest = max(records, key=_revision, default=None)
        if latest is None or _status(latest) == "uninstalled":
            return None
        current = max((record for record in records if _status(record) == "deployed"), key=_revision, default=latest)
        release = _decoded(current)
        apply_method = text_at(release if current is latest else _decoded(latest), "apply_method")
        failed = max((record for record in records if _status(record) == "failed"), key=_revision, default=None)
        failed_values = failed and mapping_at(_decoded(failed), "config")
    except (ValueError, OSError, EOFError, zlib.error):
        raise FluxdiffError(f"Helm's record of the release {namespace}/{name} is damaged") from None
    chart = mapping_at(release, "chart")
    return DeployedRelease(
        text_at(release, "manifest"),
        mapping_at(release, "config"),
        _revision(current),
        text_at(chart, "metadata", "name"),
        text_at(chart, "metadata", "version"),
        app_version=text_at(chart, "metadata", "appVersion"),
        hooks=tuple(text_at(hook, "manifest") for hook in mappings_at(release, "hooks")),
        status=_status(latest),
        latest_revision=_revision(latest),
        server_side=apply_method == "ssa",
        templates=_texts(chart, "templates"),
        files=_texts(chart, "files"),
        default_values=mapping_at(chart, "values"),
        failed_values=failed_values,
    )


def _decoded(record: Json) -> Json:
    packed = base64.b64decode(base64.b64decode(text_at(record, "data", "release")))
    return mapping_at(json.loads(gzip.decompress(packed)))


def _texts(chart: Json, field: str) -> dict[str, str]:
    return {text_at(file, "name"): from_base64(file.get("data")) or "" for file in mappings_at(chart, field)}


def _revision(record: Json) -> int:
    return int(text_at(record, "metadata", "labels", "version"))


def _status(record: Json) -> str:
    return text_at(record, "metadata", "labels", "status")


def capabilities(cluster: Cluster) -> Capabilities:
    resources, _ = cluster.resources()
    served = [(api_version(resource.kind.group, resource.version), resource.kind.name) for resource in resources]
    apis = {name for version, kind in served for name in (version, f"{version}/{kind}")}
    return Capabilities(cluster.version(), tuple(sorted(apis)))

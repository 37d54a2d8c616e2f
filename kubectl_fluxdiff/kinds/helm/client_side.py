"""How an upgrade without server-side apply differs from one with it."""

from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.compare.unknowns import fill
from kubectl_fluxdiff.engine.outcome import Outcome, drift_view
from kubectl_fluxdiff.model.objects import SECRET
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.support.documents import Json, item_name, mapping_at, merge_maps, same, without
from kubectl_fluxdiff.support.errors import ApiError

_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")


def with_fields_dropped(sent: Outcome, live: Json, old: RenderedObject, new: RenderedObject) -> Outcome:
    """Helm's patch removes what the chart no longer renders, whoever owns that field."""
    before = drift_view(live)
    after = sent.after or before
    # The record may name a namespace where the new manifest leaves it to Helm.
    dropped = drift_view(_dropped(after, old.content, merge_maps(new.content, {"metadata": {"namespace": ""}})))
    return sent if same(dropped, after) else replace(sent, action=Action.CONFIGURED, before=before, after=dropped)


def _dropped(value: Any, old: Any, new: Any) -> Any:
    if isinstance(value, dict) and isinstance(old, dict) and isinstance(new, dict):
        kept = (key for key in value if key in new or key not in old)
        return {key: _dropped(value[key], old.get(key), new.get(key)) for key in kept}
    if isinstance(value, list) and isinstance(old, list) and isinstance(new, list):
        olds, news = ({name: item for item in side if (name := item_name(item))} for side in (old, new))
        named = ((item_name(item) or "", item) for item in value)
        return [_dropped(item, olds.get(n), news.get(n)) for n, item in named if n in news or n not in olds]
    return value


def without_stale_string_data(stored: RenderedObject, new: RenderedObject) -> RenderedObject:
    """The server moves `stringData` into `data`, so a key that leaves `stringData` stays in the Secret."""
    if stored.id.type != SECRET:
        return stored
    stale = mapping_at(stored.content, "stringData").keys() - {
        *mapping_at(new.content, "stringData"),
        *mapping_at(new.content, "data"),
    }
    return _without_entries(stored, "stringData", stale)


def without_null_data(rendered: RenderedObject, except_in: Json | None = None) -> RenderedObject:
    """A null under `data` is an empty entry when Helm creates an object, and removes the entry in a patch."""
    nulls = {key for key, value in mapping_at(rendered.content, "data").items() if value is None}
    return _without_entries(rendered, "data", nulls - mapping_at(except_in, "data").keys())


def _without_entries(rendered: RenderedObject, field: str, keys: set[str]) -> RenderedObject:
    def trimmed(manifest: Json) -> Json:
        return manifest | {field: without(mapping_at(manifest, field), *keys)} if keys else manifest

    return replace(rendered, content=trimmed(rendered.content), masked=rendered.masked and trimmed(rendered.masked))


def replaced_whole(cluster: Cluster, sent: Outcome, rendered: RenderedObject, live: Json) -> Outcome | None:
    """Predict replacing the live object with the manifest. Return None if the user may not dry-run that."""
    filled = fill(rendered, live, None)
    manifest, resource = filled.manifest, cluster.resource_of(filled.manifest)
    fields = {f"/{key}": manifest.get(key) for key in without(live | manifest, *_NOT_CONTENT)}
    fields |= {f"/metadata/{key}": manifest["metadata"][key] for key in ("labels", "annotations")}
    operations = [{"op": "add", "path": path, "value": value} for path, value in fields.items()]
    try:
        result = resource and cluster.dry_run_patch(resource, sent.id, operations)
    except ApiError as error:
        if error.status != 422:
            return None
        return replace(sent, action=Action.FAILED, said_by_server=error.message, sent=(manifest, live))
    if not result:
        return None
    filled.mark_changes(result)
    before, after = drift_view(live), drift_view(result)
    if same(before, after):
        return replace(sent, action=Action.UNCHANGED, before=None, after=None)
    return replace(sent, action=Action.CONFIGURED, before=before, after=after)

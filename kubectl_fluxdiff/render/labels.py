"""The labels and annotations that a controller puts on its objects."""

from dataclasses import replace

from kubectl_fluxdiff.documents import Json, mapping_at
from kubectl_fluxdiff.model.rendering import RenderedObject, Unknown


def with_metadata(rendered: RenderedObject, additions: Json, shown_additions: Json | None = None) -> RenderedObject:
    """Add the labels and annotations in `additions`. If any is secret, `shown_additions` is their twin."""
    masked = rendered.masked
    if masked is not None or shown_additions is not None:
        masked = _add(masked or rendered.content, shown_additions or additions)
    return replace(rendered, content=_add(rendered.content, additions), masked=masked)


def mistyped_fields(manifest: Json, additions: Json) -> list[str]:
    """One value that is not text makes the controller discard all of an object's own labels or annotations."""
    return [field for field in ("labels", "annotations") if additions.get(field) and not _all_text(manifest, field)]


def _add(manifest: Json, additions: Json) -> Json:
    metadata = dict(mapping_at(manifest, "metadata"))
    for field in ("labels", "annotations"):
        if added := mapping_at(additions, field):
            own = mapping_at(metadata, field) if _all_text(manifest, field) else {}
            metadata[field] = {key: "" if value is None else value for key, value in own.items()} | added
    return manifest | {"metadata": metadata}


def _all_text(manifest: Json, field: str) -> bool:
    return all(isinstance(value, str | Unknown | None) for value in mapping_at(manifest, "metadata", field).values())

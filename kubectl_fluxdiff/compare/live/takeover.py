"""The controller's clean-up: it takes over what kubectl set, and its next apply drops it. No dry-run shows this."""

from kubectl_fluxdiff.adapters.cluster import FIELD_MANAGER
from kubectl_fluxdiff.compare.live import managed_fields
from kubectl_fluxdiff.documents import Json, mapping_at, text_at, without
from kubectl_fluxdiff.model.objects import KUSTOMIZE_GROUP

_REMOVED_METADATA = {
    "annotations": (
        "kubectl.kubernetes.io/last-applied-configuration",
        f"{KUSTOMIZE_GROUP}/checksum",
        "fluxcd.io/sync-checksum",
    ),
    "labels": ("fluxcd.io/sync-gc-mark",),
}


def description(live: Json) -> str:
    managers = sorted({text_at(entry, "manager") for entry in managed_fields.entries(live) if is_displaced(entry)})
    return f"Flux undoes what {', '.join(managers)} set" if managers else "Flux removes metadata left by kubectl"


def needs_clean_up(live: Json, desired: Json) -> bool:
    return any(map(is_displaced, managed_fields.entries(live))) or any(
        key in mapping_at(live, "metadata", field) and key not in mapping_at(desired, "metadata", field)
        for field, keys in _REMOVED_METADATA.items()
        for key in keys
    )


def clean_up(merged: Json, desired: Json) -> Json:
    entries = managed_fields.entries(merged)
    released = managed_fields.union(filter(is_displaced, entries))
    kept = managed_fields.union(
        [*(e for e in entries if not is_displaced(e)), {"fieldsV1": managed_fields.claim(desired, released)}]
    )
    cleaned: Json = managed_fields.release(merged, released, kept)
    for field, keys in _REMOVED_METADATA.items():
        if values := mapping_at(cleaned, "metadata", field):
            unwanted = [key for key in keys if key not in mapping_at(desired, "metadata", field)]
            cleaned["metadata"] = cleaned["metadata"] | {field: without(values, *unwanted)}
    return cleaned


def is_displaced(entry: Json) -> bool:
    manager = text_at(entry, "manager")
    updated = entry.get("operation") == "Update" and manager.startswith(("before-first-apply", FIELD_MANAGER))
    return not entry.get("subresource") and (manager.startswith("kubectl") or updated)

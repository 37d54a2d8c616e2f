"""The controller's clean-up: it takes over what kubectl set, and its next apply drops it. No dry-run shows this."""

from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.owner import TakeOver
from kubectl_fluxdiff.support.documents import Json, mapping_at, text_at, without

UNDOES = "Flux undoes"


def description(live: Json, rules: TakeOver) -> str:
    managers = sorted({text_at(e, "manager") for e in managed_fields.entries(live) if rules.displaces(e)})
    return f"{UNDOES} what {', '.join(managers)} set" if managers else "Flux removes metadata left by kubectl"


def needs_clean_up(live: Json, desired: Json, rules: TakeOver) -> bool:
    return any(rules.displaces(entry) for entry in managed_fields.entries(live)) or any(
        key in mapping_at(live, "metadata", field) and key not in mapping_at(desired, "metadata", field)
        for field, keys in rules.metadata.items()
        for key in keys
    )


def clean_up(merged: Json, desired: Json, rules: TakeOver) -> Json:
    entries = managed_fields.entries(merged)
    released = managed_fields.union(entry for entry in entries if rules.displaces(entry))
    kept = managed_fields.union(
        [*(e for e in entries if not rules.displaces(e)), {"fieldsV1": managed_fields.claim(desired, released)}]
    )
    cleaned: Json = managed_fields.release(merged, released, kept)
    for field, keys in rules.metadata.items():
        if values := mapping_at(cleaned, "metadata", field):
            unwanted = [key for key in keys if key not in mapping_at(desired, "metadata", field)]
            cleaned["metadata"] = cleaned["metadata"] | {field: without(values, *unwanted)}
    return cleaned

"""What a file's sops block says: who can decrypt it, and which fields it covers."""

from collections.abc import Iterator
from typing import Any

from kubectl_fluxdiff.gocompat import patterns
from kubectl_fluxdiff.support.documents import FieldPath, Json, keys_of, text_at

RULES = tuple(f"{side}_{how}" for side in ("encrypted", "unencrypted") for how in ("regex", "suffix", "comment_regex"))
_RECIPIENT_FORMS = {
    "age": "{recipient}",
    "pgp": "{fp}",
    "kms": "{arn}",
    "gcp_kms": "{resource_id}",
    "hckms": "{key_id}",
    "azure_kv": "{vault_url}/keys/{name}/{version}",
    "hc_vault": "{vault_address}/v1/{engine_path}/keys/{key_name}",
}
KEY_KINDS = tuple(_RECIPIENT_FORMS)


def recipients(metadata: Json) -> list[str]:
    """Each key, spelled as `.sops.yaml` spells it."""
    found = []
    for group in (metadata, *_entries(metadata.get("key_groups"))):
        for kind in KEY_KINDS:
            found += [spell_key(kind, key) for key in _entries(group.get(kind))]
    return list(dict.fromkeys(filter(None, found)))


def spell_key(kind: str, key: Json) -> str:
    try:
        return _RECIPIENT_FORMS[kind].format_map(key)
    except KeyError:
        return ""


def demands_ciphertext(metadata: Json, path: FieldPath) -> bool:
    """A rule that matches any key on the path covers the value. Rules about comments decide nothing here."""
    return not _rule(metadata).endswith("comment_regex") and is_decrypted_after_build(metadata, path)


def is_decrypted_after_build(metadata: Json, path: FieldPath) -> bool:
    """Kustomize discards comments, so a rule about them then matches nothing."""
    keys, rule = keys_of(path), _rule(metadata)
    argument = text_at(metadata, rule) or "_unencrypted"
    if rule.endswith("comment_regex"):
        matched = False
    elif rule.endswith("regex"):
        matched = any(patterns.search(argument, key) for key in keys)
    else:
        matched = any(key.endswith(argument) for key in keys)
    return matched == rule.startswith("encrypted")


def _rule(metadata: Json) -> str:
    return next((name for name in RULES if text_at(metadata, name)), "unencrypted_suffix")


def _entries(value: Any) -> Iterator[Json]:
    """dotenv and INI files flatten a list into a mapping by position."""
    if isinstance(value, dict):
        value = list(value.values())
    items = value if isinstance(value, list) else ()
    return (item for item in items if isinstance(item, dict))

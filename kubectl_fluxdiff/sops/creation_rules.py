"""`.sops.yaml`: which files should be encrypted, and for whom."""

import posixpath
from typing import Any

from kubectl_fluxdiff.gocompat import patterns, yamlio
from kubectl_fluxdiff.sops.metadata import KEY_KINDS, RULES, spell_key
from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import Json, mappings_at, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record

CONFIG_NAME = ".sops.yaml"
_SPELLED_KEYS = (*KEY_KINDS, "azure_keyvault", "hc_vault_transit_uri")


@record
class CreationRule:
    file: str
    recipients: frozenset[str]
    selection: Json
    """Which fields it encrypts, as a sops block would say that."""


class CreationRules:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._configs: Once[list[Json]] = Once()

    def rule_for(self, path: str) -> CreationRule | None:
        """The first rule that matches, in the nearest `.sops.yaml` above `path`."""
        folder = path
        while folder:
            folder = posixpath.dirname(folder)
            config = posixpath.join(folder, CONFIG_NAME)
            if self._tree.kind(config) is Entry.FILE:
                return self._match(config, posixpath.relpath(path, folder or "."))
        return None

    def _match(self, config: str, path: str) -> CreationRule | None:
        file = self._tree.origin(config)
        rules = self._configs.get(config, lambda: _read_rules(self._tree.read(config), file))
        try:
            rule = next((rule for rule in rules if patterns.search(text_at(rule, "path_regex"), path)), None)
        except FluxdiffError as error:
            raise FluxdiffError(error.message, file=file) from None
        if rule is None:
            return None
        return CreationRule(file, frozenset(_recipients(rule)), {name: rule[name] for name in RULES if rule.get(name)})


def _read_rules(content: bytes, file: str) -> list[Json]:
    config = yamlio.load(content, file) or {}
    if not isinstance(config, dict) or not isinstance(config.get("creation_rules") or [], list):
        raise FluxdiffError("it must be a mapping whose creation_rules is a list", file=file)
    return mappings_at(config, "creation_rules")


def names_key(wanted: str, actual: str) -> bool:
    """Whether a rule's recipient is the one in a sops block. An Azure key may be named without its version."""
    wanted, actual = _comparable(wanted), _comparable(actual)
    return wanted == actual or (wanted.split("/")[3:4] == ["keys"] and wanted == actual.rpartition("/")[0])


def _comparable(recipient: str) -> str:
    """Drop what `.sops.yaml` and a sops block spell differently: a fingerprint's spaces and a KMS key's role."""
    return recipient.partition("+arn:")[0].replace(" ", "").lower().rstrip("/")


def _recipients(rule: Json) -> list[str]:
    if groups := mappings_at(rule, "key_groups"):
        return [key for group in groups for part in (group, *mappings_at(group, "merge")) for key in _recipients(part)]
    return [key for kind in _SPELLED_KEYS for key in _spelled(kind, rule.get(kind)) if key]


def _spelled(kind: str, keys: Any) -> list[str]:
    if isinstance(keys, list):
        return [key for entry in keys for key in _spelled(kind, entry)]
    if isinstance(keys, dict):
        if kind == "azure_keyvault":
            return [f"{text_at(keys, 'vaultUrl').rstrip('/')}/keys/{keys.get('key')}/{keys.get('version') or ''}"]
        return [spell_key(kind, keys)] if kind in KEY_KINDS else []
    return [key.strip() for key in str(keys or "").split(",")]

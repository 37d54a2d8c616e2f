"""The five formats of a SOPS file, read into one shape."""

import posixpath
import re
from enum import StrEnum
from functools import lru_cache
from typing import Any

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.sops.values import PREFIX
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, leaves, mapping_at, to_text, without
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record


class Format(StrEnum):
    YAML = "yaml"
    JSON = "json"
    DOTENV = "dotenv"
    INI = "ini"
    BINARY = "binary"


_SUFFIXES = {
    "yaml": Format.YAML,
    "yml": Format.YAML,
    "json": Format.JSON,
    "dockerconfigjson": Format.JSON,
    "env": Format.DOTENV,
    "ini": Format.INI,
}
_MARKERS = {
    Format.JSON: b'"mac": "ENC[',
    Format.BINARY: b'"mac": "ENC[',
    Format.DOTENV: b"sops_mac=ENC[",
    Format.YAML: b"mac: ENC[",
    Format.INI: b"[sops]",
}
_INI_BLOCK = re.compile(r'"""([^"\n]*)(?s:.*?)"""')
_CIPHERTEXT_START = re.compile(re.escape(PREFIX) + r"data:[A-Za-z0-9+/=]*(?:,|$)")
_FLATTENED_STEP = re.compile(r"__(?:map|list)_")


def format_of(name: str) -> Format:
    """Choose the format by the end of the name, as sops and Flux do."""
    return _SUFFIXES.get(name.rpartition(".")[2], Format.BINARY) if "." in name else Format.BINARY


def likely_format(path: str) -> Format:
    """Guess the format from any suffix, so that names such as `app.env.prod` and `secret.yaml.enc` work too."""
    suffixes = reversed(posixpath.basename(path).lower().split(".")[1:])
    return next((_SUFFIXES[suffix] for suffix in suffixes if suffix in _SUFFIXES), Format.BINARY)


def has_marker(content: bytes, format: Format) -> bool:
    return _MARKERS[format] in content


def format_by_marker(content: bytes) -> Format | None:
    return next((format for format in _MARKERS if has_marker(content, format)), None)


def mentions_encryption(content: bytes) -> bool:
    return PREFIX.encode() in content


@record
class SopsDocument:
    tree: Any
    """Everything but the sops block."""
    metadata: Json | None
    line: int = 1
    lines: dict[FieldPath, int] | None = None

    @classmethod
    def of(cls, value: Any, line: int = 1, lines: dict[FieldPath, int] | None = None) -> "SopsDocument":
        if isinstance(value, dict) and "sops" in value:
            return cls(without(value, "sops"), mapping_at(value, "sops"), line, lines)
        return cls(value, None, line, lines)

    @property
    def is_encrypted(self) -> bool:
        """Text that only mentions SOPS does not count as encrypted, nor does another program's `sops` setting."""
        if (self.metadata or {}).keys() & {"mac", "lastmodified"}:
            return True
        return any(isinstance(value, str) and _CIPHERTEXT_START.match(value) for _, value in leaves(self.tree))

    def line_of(self, *path: str | int) -> int:
        return (self.lines or {}).get(path, self.line)


@lru_cache(maxsize=64)
def read_documents(content: bytes, format: Format) -> list[SopsDocument]:
    if format in (Format.DOTENV, Format.INI):
        return [_read_assignments(to_text(content), format)]
    # JSON is YAML, and the YAML parser knows its lines.
    return [SopsDocument.of(found.value, found.line, found.lines) for found in yamlio.parse(content, lines=True)]


def fits_format(tree: Any, format: Format) -> bool:
    """Whether sops can write a document's content in `format`, which need not be the one that it was read in."""
    values = list(tree.values()) if isinstance(tree, dict) else [[]]
    if format is Format.BINARY:
        return isinstance(dig(tree, "data"), str)
    if format is Format.DOTENV:
        return not any(isinstance(value, dict | list) for value in values)
    return format is not Format.INI or all(isinstance(value, dict) for value in values)


def _read_assignments(text: str, format: Format) -> SopsDocument:
    tree: Json = {}
    metadata: Json = {}
    lines: dict[FieldPath, int] = {}
    section: tuple[str, ...] = ()
    if format is Format.INI:
        # A quoted value may span lines. Keep its start, and the count of lines.
        text = _INI_BLOCK.sub(lambda block: block[1] + "\n" * block[0].count("\n"), text)
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.lstrip().startswith(("#", ";")):
            continue
        if format is Format.INI and line.strip().startswith("["):
            section = (line.strip().strip("[]"),)
            continue
        key, equals, value = line.partition("=")
        if not equals:
            raise FluxdiffError("this line is not KEY=VALUE", line=number)
        if format is Format.INI:
            key, value = key.strip(), value.strip()
        if section == ("sops",) or (format is Format.DOTENV and key.startswith("sops_")):
            *parents, last = _FLATTENED_STEP.split(key if section else key.removeprefix("sops_"))
            path, target = ("sops", *parents, last), _nested(metadata, parents)
        else:
            path, target, last = (*section, key), _nested(tree, section), key
        if path in lines:
            raise FluxdiffError(f'duplicate key "{key}"', line=number)
        target[last], lines[path] = value, number
    return SopsDocument(tree, metadata or None, 1, lines)


def _nested(mapping: Json, keys: tuple[str, ...] | list[str]) -> Json:
    for key in keys:
        if not isinstance(mapping.get(key), dict):
            mapping[key] = {}
        mapping = mapping[key]
    return mapping

"""What can be found wrong with a SOPS file without its key."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.sops.files import Format, SopsDocument, read_documents
from kubectl_fluxdiff.sops.metadata import RULES, demands_ciphertext, recipients
from kubectl_fluxdiff.sops.values import looks_encrypted, parse_value
from kubectl_fluxdiff.support.documents import FieldPath, dotted, keys_of, leaves, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError

MERGE_MARKER = re.compile(rb"^(?:<{7}|={7}|>{7})(?: .*)?\r?$", re.MULTILINE)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)")
_RESTORE = "restore it from git history, or encrypt it again"


def merge_conflict(content: bytes, file: str | None = None) -> Problem | None:
    if marker := MERGE_MARKER.search(content):
        line = content.count(b"\n", 0, marker.start()) + 1
        return Problem.error("merge conflict markers; resolve the conflict", file, line)
    return None


def check_file(content: bytes, format: Format, file: str) -> list[Problem]:
    return [replace(problem, file=file) for problem in _check_content(content, format)]


@lru_cache(maxsize=64)
def _check_content(content: bytes, format: Format) -> list[Problem]:
    if conflict := merge_conflict(content):
        return [conflict]
    if format is Format.DOTENV and re.search(rb"^sops_lastmodified=.*\r$", content, re.MULTILINE):
        return [Problem.error("sops cannot read a dotenv file with CRLF line endings; save it with LF", line=1)]
    try:
        documents = read_documents(content, format)
        encrypted = [document for document in documents if document.is_encrypted]
        return [problem for document in encrypted for problem in (*check_document(document), *_copied(document))]
    except FluxdiffError as error:
        return [Problem.of(error)]


def check_document(document: SopsDocument) -> Iterator[Problem]:
    metadata = document.metadata
    if metadata is None:
        yield Problem.error(
            f"encrypted values but no sops block, so nothing can decrypt them; {_RESTORE}", line=document.line
        )
    elif fault := _metadata_fault(document):
        yield Problem.error(f"the sops block {fault}; {_RESTORE}", line=document.line_of("sops"))
        metadata = None
    for path, value in leaves(document.tree):
        line = document.line_of(*path)
        covered = metadata is not None and demands_ciphertext(metadata, path)
        if looks_encrypted(value) or (covered and str(value).startswith("ENC[")):
            try:
                parse_value(value)
            except ValueError as fault:
                yield Problem.error(f"the encrypted value of {dotted(path)} is damaged: {fault}; {_RESTORE}", line=line)
        elif covered and value not in (None, ""):
            message = f"{dotted(path)} is plain text where the file's rule demands ciphertext; set it with `sops edit`"
            yield Problem.error(message, line=line)


def _copied(document: SopsDocument) -> Iterator[Problem]:
    """sops authenticates a value with the keys that lead to it, so one ciphertext cannot serve two keys."""
    first: dict[str, FieldPath] = {}
    for path, value in leaves(document.tree):
        if looks_encrypted(value) and keys_of(first.setdefault(value, path)) != keys_of(path):
            message = f"{dotted(path)} has the ciphertext of {dotted(first[value])}, which decrypts under one key only"
            yield Problem.error(f"{message}; set it with `sops edit`", line=document.line_of(*path))


def _metadata_fault(document: SopsDocument) -> str | None:
    metadata = document.metadata or {}
    if not text_at(metadata, "mac"):
        return "has no mac"
    if not _TIMESTAMP.fullmatch(text_at(metadata, "lastmodified")):
        return "has no valid lastmodified"
    if not recipients(metadata):
        return "names no key"
    if sum(bool(metadata.get(rule)) for rule in RULES) > 1:
        return "has more than one rule for what is encrypted"
    return None

"""Decryption with the user's sops: each file once, however many objects and Kustomizations hold its values."""

import json
from collections import defaultdict
from typing import Any

from kubectl_fluxdiff.adapters.sops import DamagedError, NoKeyError, Plaintext, Sops
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.sops.files import Format, SopsDocument, read_documents
from kubectl_fluxdiff.sops.metadata import is_decrypted_after_build, recipients
from kubectl_fluxdiff.sops.values import looks_encrypted
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, keys_of, leaves, map_leaves, text_at
from kubectl_fluxdiff.support.records import record

_STALE_MAC = "its MAC is stale: it was edited without sops. Flux ignores that, but `sops decrypt` refuses the file"


@record
class Opened:
    """The result of decrypting a file, which failed if `problem` is an error."""

    content: bytes = b""
    problem: Problem | None = None
    lacks_key: bool = False


class Decryptor:
    def __init__(self, sops: Sops) -> None:
        self._sops = sops
        self._plaintexts: Once[Plaintext] = Once()
        # A value is authenticated with the keys that lead to it, but not with its place in a list.
        self._values: dict[tuple[str, FieldPath, str], Any] = {}

    def open_file(self, content: bytes, format: Format, file: str) -> Opened:
        return self._open(content, format, file, 1)

    def open_manifests(self, content: bytes, format: Format, file: str) -> list[Opened]:
        """Decrypt a file of objects, and remember its values for `open_object`.

        Flux decrypts object by object, so one file may mix plain documents with those of several encryptions.
        """
        groups: dict[str, list[tuple[bytes, SopsDocument, int]]] = defaultdict(list)
        line = 1
        for text in yamlio.document_texts(content):
            for document in read_documents(text, format):
                if document.metadata:
                    groups[text_at(document.metadata, "mac")].append((text, document, line))
            line += text.count(b"\n")
        results = []
        for mac, members in groups.items():
            opened = self._open(b"".join(text for text, _, _ in members), format, file, members[0][2])
            results.append(opened)
            for (_, document, _), plain in zip(members, _values_of(opened.content, format), strict=False):
                for path, value in leaves(document.tree):
                    if looks_encrypted(value):
                        self._values[mac, keys_of(path), value] = dig(plain, *path)
        return results

    def open_object(self, manifest: Json) -> Json:
        """Decrypt an object that kustomize has built. Raises NoKeyError or DamagedError if sops fails."""
        document = SopsDocument.of(manifest)
        mac = text_at(document.metadata, "mac")

        def opened(path: FieldPath, leaf: Any) -> Any:
            covered = looks_encrypted(leaf) and is_decrypted_after_build(document.metadata or {}, path)
            return self._values[mac, keys_of(path), leaf] if covered else leaf

        try:
            plain: Json = map_leaves(document.tree, opened)
        except KeyError:
            # The build moved a value, or took it from elsewhere: only sops can say what Flux will make of that.
            plain = json.loads(self._decrypt(json.dumps(manifest).encode(), Format.JSON, Format.JSON).content)
        return plain

    def open_value(self, content: bytes, format: Format, output: Format) -> bytes:
        """Decrypt a whole SOPS file that a Secret holds as one value. Raises as `open_object` does."""
        return self._decrypt(content, format, output).content

    def _open(self, content: bytes, format: Format, file: str, line: int) -> Opened:
        try:
            plaintext = self._decrypt(content, format, format)
        except (NoKeyError, DamagedError) as error:
            return Opened(problem=Problem.error(error.message, file, line), lacks_key=isinstance(error, NoKeyError))
        return Opened(plaintext.content, Problem.warning(_STALE_MAC, file) if plaintext.stale_mac else None)

    def _decrypt(self, content: bytes, format: Format, output: Format) -> Plaintext:
        try:
            return self._plaintexts.get((content, format, output), lambda: self._sops.decrypt(content, format, output))
        except NoKeyError as error:
            keys = [key for document in read_documents(content, format) for key in recipients(document.metadata or {})]
            raise NoKeyError(f"{error.message}; it is encrypted for {', '.join(dict.fromkeys(keys))}") from None


def _values_of(plaintext: bytes, format: Format) -> list[Any]:
    if format is Format.JSON:
        return [json.loads(plaintext)] if plaintext else []
    return [document.value for document in yamlio.parse(plaintext)]

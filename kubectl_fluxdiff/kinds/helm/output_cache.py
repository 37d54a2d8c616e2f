"""What helm printed in earlier runs, sealed so that only the same inputs open it.

Most real charts render a Secret, with a default or a generated value, so keeping only the output that has none would
help few of them. Instead, an entry is encrypted with a key that is the digest of all its inputs and is stored nowhere.
Whoever has that key could as well run helm.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping

from kubectl_fluxdiff.adapters.build_cache import BuildCache
from kubectl_fluxdiff.adapters.caches import cache_folder
from kubectl_fluxdiff.adapters.helm import Helm
from kubectl_fluxdiff.support.documents import to_bytes

_NONCE_BYTES = 16


class OutputCache:
    def __init__(self, helm: Helm) -> None:
        self._entries = BuildCache(cache_folder("releases"), helm.identity)

    def get(self, key: bytes) -> bytes | None:
        entry = self._entries.get(_digest([b"name", key]))
        return None if entry is None else _crypted(entry[_NONCE_BYTES:], key, entry[:_NONCE_BYTES])

    def put(self, key: bytes, output: bytes) -> None:
        nonce = os.urandom(_NONCE_BYTES)
        self._entries.put(_digest([b"name", key]), nonce + _crypted(output, key, nonce))


def key_of(chart: Mapping[str, bytes], values: str, settings: object) -> bytes:
    """No input may be secret, since a guess at a weak password could be tested against an entry's name."""
    files = (part for path in sorted(chart) for part in (to_bytes(path), chart[path]))
    return _digest([to_bytes(repr(settings)), to_bytes(values), *files])


def _digest(parts: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).digest()


def _crypted(text: bytes, key: bytes, nonce: bytes) -> bytes:
    """Encrypt or decrypt, with SHAKE-256 as a stream cipher. The standard library has no other."""
    stream = hashlib.shake_256(key + nonce).digest(len(text))
    return (int.from_bytes(text) ^ int.from_bytes(stream)).to_bytes(len(text))

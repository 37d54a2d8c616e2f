"""A program's output from earlier runs. Any failure to read or write it counts as a cache miss."""

import contextlib
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

MOST_BYTES = 128 * 1024 * 1024
# Counting small entries as this large also bounds their number, and so the time that it takes to list them.
_LEAST_ENTRY_BYTES = 32 * 1024
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class BuildCache:
    """One file for each build: a checksum, then the output.

    The checksum covers the key and the builder's version too. So an entry that is damaged, that another run is still
    writing, or that another builder made, does not match it, and runs need no lock between them.
    """

    def __init__(self, folder: Path, version: Callable[[], str], most_bytes: int = MOST_BYTES) -> None:
        """`version` returns the builder's version, or an empty string if that is unknown."""
        self._folder = folder
        self._version = version
        self._most_bytes = most_bytes
        self._lock = threading.Lock()
        self._room = 0

    def get(self, key: bytes) -> bytes | None:
        with contextlib.suppress(OSError):
            if self._is_private:
                path = self._folder / key.hex()
                entry = path.read_bytes()
                checksum, output = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
                if checksum == self._checksum(key, output):
                    os.utime(path)
                    return output
        return None

    def put(self, key: bytes, output: bytes) -> None:
        size = max(_CHECKSUM_BYTES + len(output), _LEAST_ENTRY_BYTES)
        if size > self._most_bytes // 4 or not (self._is_private and self._version()):
            return
        with contextlib.suppress(OSError):
            with self._lock:
                if self._room < size:
                    self._room = self._make_room()
                self._room -= size
            with open(self._folder / key.hex(), "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(self._checksum(key, output) + output)

    @cached_property
    def _is_private(self) -> bool:
        """Whoever can write an entry decides what a diff shows, so a folder that is open to others is not used."""
        if not self._folder.is_absolute():
            return False
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = self._folder.lstat()
        except OSError:
            return False
        return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o077)

    def _checksum(self, key: bytes, output: bytes) -> bytes:
        return hashlib.sha256(b"%b\0%b%b" % (self._version().encode(), key, output)).digest()

    def _make_room(self) -> int:
        """Delete the least recently used entries until a quarter of the limit is free, and return that much."""
        entries = []
        for entry in os.scandir(self._folder):
            with contextlib.suppress(OSError):
                entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
        room, kept = self._most_bytes // 4, 0
        for _, size, path in sorted(entries, reverse=True):
            kept += max(size, _LEAST_ENTRY_BYTES)
            if kept > self._most_bytes - room:
                with contextlib.suppress(OSError):
                    os.unlink(path)
        return room

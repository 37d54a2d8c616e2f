"""Where this user's caches are kept, and the caches of what was downloaded."""

import contextlib
import functools
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from kubectl_fluxdiff.adapters.network import Network, OfflineError
from kubectl_fluxdiff.support.documents import to_bytes, to_text

MOST_BYTES = 1 << 30
# Counting small entries as this large also bounds their number, and so the time that it takes to list them.
_LEAST_ENTRY_BYTES = 64 * 1024
_IN_USE_SECONDS = 3600
"""Git reads a cached commit for as long as a run lasts, so an entry that was used this recently is not deleted."""


def cache_folder(name: str) -> Path:
    """Return the folder of the cache called `name`. It may not exist yet.

    A relative XDG_CACHE_HOME is ignored, as the XDG specification asks: it would put the cache into the checkout.
    """
    home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not home.is_absolute():
        home = Path(os.path.expanduser("~/.cache"))
    return home / "kubectl-fluxdiff" / name


def entry(repository: str, id: str, cache: str = "sources") -> Path:
    """The repository is part of the name, so that one source cannot ask for what was fetched from another."""
    return cache_folder(cache) / hashlib.sha256(to_bytes(f"{repository}\0{id}")).hexdigest()


def store(place: Path, write: Callable[[Path], object]) -> None:
    """`write` makes a file or a folder at the path that it is given."""
    with contextlib.suppress(OSError):
        place.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(prefix="partial-", dir=place.parent) as partial:
            write(Path(partial, "entry"))
            Path(partial, "entry").replace(place)
        mark_used(place)
        _trim_once(place.parent)


def mark_used(place: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(place)


def read(place: Path) -> bytes | None:
    """The content that `write` has kept, unless it is damaged."""
    with contextlib.suppress(OSError):
        checksum, _, content = place.read_bytes().partition(b"\n")
        if checksum == _checksum(content):
            mark_used(place)
            return content
    return None


def write(place: Path, content: bytes) -> None:
    if read(place) != content:
        store(place, lambda file: file.write_bytes(b"%b\n%b" % (_checksum(content), content)))


def resolved(network: Network, url: str, question: object, what: str, ask: Callable[[], str]) -> str:
    """What a name that can move, such as a tag, stands for. With `--offline` it is the answer that `ask` last gave."""
    place = entry(network.route(url), repr(question), "resolved")
    if not network.offline:
        write(place, to_bytes(answer := ask()))
        return answer
    if (kept := read(place)) is None:
        raise OfflineError(what)
    return to_text(kept)


def trim(folder: Path, most_bytes: int = MOST_BYTES) -> None:
    """Delete the least recently used entries that do not fit."""
    entries = []
    for place in folder.iterdir():
        with contextlib.suppress(OSError):
            size = sum(file.lstat().st_size for file in (place.rglob("*") if place.is_dir() else [place]))
            entries.append((place.lstat().st_mtime, max(size, _LEAST_ENTRY_BYTES), place))
    kept = 0
    for used, size, place in sorted(entries, reverse=True):
        kept += size
        if kept > most_bytes and used < time.time() - _IN_USE_SECONDS:
            discard(place)


_trim_once = functools.cache(trim)


def discard(place: Path) -> None:
    shutil.rmtree(place, ignore_errors=True)
    with contextlib.suppress(OSError):
        place.unlink()


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()

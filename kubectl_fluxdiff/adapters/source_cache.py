"""Fetched commits and layers, kept between runs.

An entry is named by its content and appears in one rename, so runs can share the cache without a lock. The cache only
saves time: one that cannot be written is no error.
"""

import contextlib
import hashlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from kubectl_fluxdiff.adapters.cache_home import cache_folder
from kubectl_fluxdiff.documents import to_bytes


def entry(repository: str, id: str) -> Path:
    """The repository is part of the name, so that one source cannot ask for what was fetched from another."""
    return cache_folder("sources") / hashlib.sha256(to_bytes(f"{repository}\0{id}")).hexdigest()


def store(place: Path, write: Callable[[Path], object]) -> None:
    """`write` makes a file or a folder at the path that it is given."""
    with contextlib.suppress(OSError):
        place.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(prefix="partial-", dir=place.parent) as partial:
            write(Path(partial, "entry"))
            Path(partial, "entry").replace(place)


def discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)

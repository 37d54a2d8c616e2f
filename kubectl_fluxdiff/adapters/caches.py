"""Where this user's caches are kept, and the cache of fetched commits, layers and charts."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from kubectl_fluxdiff.support.documents import to_bytes


def cache_folder(name: str) -> Path:
    """Return the folder of the cache called `name`. It may not exist yet.

    A relative XDG_CACHE_HOME is ignored, as the XDG specification asks: it would put the cache into the checkout.
    """
    home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not home.is_absolute():
        home = Path(os.path.expanduser("~/.cache"))
    return home / "kubectl-fluxdiff" / name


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

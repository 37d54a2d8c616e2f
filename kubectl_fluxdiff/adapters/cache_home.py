"""Where this user's caches are kept."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    """Return the folder of the cache called `name`. It may not exist yet.

    A relative XDG_CACHE_HOME is ignored, as the XDG specification asks: it would put the cache into the checkout.
    """
    home = Path(os.environ.get("XDG_CACHE_HOME", ""))
    if not home.is_absolute():
        home = Path(os.path.expanduser("~/.cache"))
    return home / "kubectl-fluxdiff" / name

"""Paths inside a source: relative, with slashes, and the empty string for the root."""

import posixpath
from collections.abc import Iterator
from functools import lru_cache


def clamp(path: str) -> str:
    """A path as Flux joins it to an artifact's root: `..` stops there."""
    return posixpath.normpath(f"/{path.lstrip('/')}")[1:]


@lru_cache(maxsize=1 << 16)
def joined(folder: str, target: str) -> str:
    """Where `target` leads from `folder`, which may be outside the root. Many builds follow the same steps."""
    path = posixpath.normpath(posixpath.join(folder, target))
    return "" if path == "." else path


def child_of(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def is_within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def leaves_root(path: str) -> bool:
    return posixpath.isabs(path) or is_within(posixpath.normpath(path), "..")


def parents(path: str) -> Iterator[str]:
    """The folders above a path, from the nearest to the root."""
    while path:
        path = posixpath.dirname(path)
        yield path

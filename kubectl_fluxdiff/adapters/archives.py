"""Reading a tar.gz into memory: nothing in it can name a place on the disk."""

import io
import tarfile
import zlib
from collections.abc import Iterator

from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp

_UNTAR_BYTES = 100 * 1024 * 1024


def unpack(archive: bytes, name: str) -> dict[str, bytes]:
    """The plain files, as helm reads a chart."""
    entries = _entries(archive, name, limits.EXTRACTED_BYTES, "the")
    return {clamp(entry.name): content for entry, content in entries if entry.isfile()}


def extract(
    archive: bytes, file: str, *, most_bytes: int | None = None, skip_links: bool = False
) -> list[tuple[str, bytes | None]]:
    """Each path and content in the archive's order, refusing what fluxcd/pkg tar.Untar does. A folder has no content.

    `most_bytes` is our own limit, for an archive on which Flux sets none.
    """
    found: list[tuple[str, bytes | None]] = []
    for entry, content in _entries(archive, file, most_bytes or _UNTAR_BYTES, "the" if most_bytes else "Flux's"):
        name = f"{entry.name}/" if entry.isdir() else entry.name
        if not name or name.startswith("/") or "\\" in name or "../" in name:
            raise FluxdiffError(f"{file} holds the path {name}; pack it with plain, relative paths")
        if entry.isdir():
            found.append((clamp(name), None))
        elif entry.isfile() or entry.islnk():
            found.append((clamp(name), content))  # Flux takes a hard link for an empty file.
        elif not (skip_links and entry.issym()):
            raise FluxdiffError(f"{file} holds {name}, a link or a device; pack only files and folders")
    return found


def _entries(archive: bytes, name: str, limit: int, whose: str) -> Iterator[tuple[tarfile.TarInfo, bytes]]:
    size = 0
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as tar:
            for entry in tar:
                size += max(entry.size, tarfile.BLOCKSIZE)
                if size > limit:
                    raise FluxdiffError(f"{name} unpacks past {whose} limit of {limit >> 20} MiB")
                content = tar.extractfile(entry) if entry.isfile() else None
                yield entry, content.read() if content else b""
    except (tarfile.TarError, zlib.error, EOFError, OSError):
        raise FluxdiffError(f"{name} is not a sound tar.gz archive") from None

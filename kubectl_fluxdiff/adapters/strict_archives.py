"""Reading a tar.gz into memory, and refusing what fluxcd/pkg tar.Untar refuses."""

import io
import zlib

from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.paths import clamp

_UNTAR_BYTES = 100 * 1024 * 1024


def extract(
    archive: bytes, file: str, *, most_bytes: int | None = None, skip_links: bool = False
) -> list[tuple[str, bytes | None]]:
    """Each member's path and content, in the archive's order. A folder has no content.

    `most_bytes` is our own limit, for an archive on which Flux sets none.
    """
    import tarfile

    members: list[tuple[str, bytes | None]] = []
    size = 0
    limit, whose = (most_bytes, "the") if most_bytes else (_UNTAR_BYTES, "Flux's")
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as tar:
            for member in tar:
                name = f"{member.name}/" if member.isdir() else member.name
                size += max(member.size, tarfile.BLOCKSIZE)
                if size > limit:
                    raise FluxdiffError(f"{file} unpacks past {whose} limit of {limit >> 20} MiB")
                if not name or name.startswith("/") or "\\" in name or "../" in name:
                    raise FluxdiffError(f"{file} holds the path {name}; pack it with plain, relative paths")
                if member.isdir():
                    members.append((clamp(name), None))
                elif member.islnk():
                    members.append((clamp(name), b""))  # Flux takes a hard link for an empty file.
                elif member.isfile() and (content := tar.extractfile(member)):
                    members.append((clamp(name), content.read()))
                elif not (skip_links and member.issym()):
                    raise FluxdiffError(f"{file} holds {name}, a link or a device; pack only files and folders")
    except (tarfile.TarError, zlib.error, EOFError, OSError):
        raise FluxdiffError(f"{file} is not a sound tar.gz archive") from None
    return members

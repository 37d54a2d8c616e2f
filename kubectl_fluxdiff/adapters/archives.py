"""Reading a tar.gz into memory: nothing in it can name a place on the disk."""

import io
import zlib

from kubectl_fluxdiff import limits
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.paths import clamp


def unpack(archive: bytes, name: str) -> dict[str, bytes]:
    import tarfile

    files = {}
    size = 0
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:gz") as tar:
            for member in tar:
                size += member.size + tarfile.BLOCKSIZE
                if size > limits.EXTRACTED_BYTES:
                    raise FluxdiffError(f"{name} unpacks past the limit of {limits.EXTRACTED_BYTES >> 20} MiB")
                if member.isfile() and (content := tar.extractfile(member)):
                    files[clamp(member.name)] = content.read()
    except (tarfile.TarError, zlib.error, EOFError, OSError):
        raise FluxdiffError(f"{name} is not a sound tar.gz archive") from None
    return files

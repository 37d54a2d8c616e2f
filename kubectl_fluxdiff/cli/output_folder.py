"""`build --output-dir`: a file for each object, in a folder that holds nothing else."""

import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.report import BuiltObject
from kubectl_fluxdiff.printers.structured import SOURCE_COMMENT, manifest_text
from kubectl_fluxdiff.support.errors import FluxdiffError

_LONGEST_NAME = 200


def write_objects(objects: Iterable[BuiltObject], folder: str, *, is_private: bool) -> None:
    """What an earlier run wrote is removed, so that a policy tool sees no object that is gone."""
    root, files = Path(folder), dict[Path, bytes]()
    for built in objects:
        id = ObjectId.of(built.manifest)
        parts = [*filter(None, built.cluster.split("/")), id.namespace or "_cluster"]
        stem = id.kubectl_name.replace("/", "_")
        # Two owners may apply one object, a hidden name may be any, and some disks ignore case.
        paths = (root.joinpath(*map(_safe, parts), f"{_safe(stem)}{f'_{n}' * (n > 1)}.yaml") for n in count(1))
        files[next(path for path in paths if path not in files)] = manifest_text(built).encode(errors="replace")
    try:
        earlier = sorted(root.rglob("*"), reverse=True)
        if foreign := next((path for path in earlier if not _is_ours(path)), None):
            raise FluxdiffError(
                "--output-dir holds this, which no build wrote; name an empty folder", file=str(foreign)
            )
        for path in earlier:
            path.rmdir() if path.is_dir() else path.unlink()
        root.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o600 if is_private else 0o666)
            path.write_bytes(content)
    except OSError as error:
        raise FluxdiffError(f"--output-dir cannot be written: {error.strerror}", file=folder) from None


def _is_ours(path: Path) -> bool:
    if path.is_symlink():
        return False
    if path.is_dir():
        return any(path.iterdir())
    if path.suffix != ".yaml" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(SOURCE_COMMENT)) == SOURCE_COMMENT.encode()


def _safe(name: str) -> str:
    """A name comes from the checkout, and must not lead out of the folder."""
    safe = re.sub(r"[^a-z0-9_.-]|^\.", "_", name.lower())
    return safe[:_LONGEST_NAME]

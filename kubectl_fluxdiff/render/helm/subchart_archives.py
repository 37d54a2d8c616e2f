"""Subcharts that a chart holds as archives. We read and edit their files, and helm gets archives again."""

import io
import re
from collections.abc import Mapping

from kubectl_fluxdiff import limits
from kubectl_fluxdiff.adapters.archives import unpack
from kubectl_fluxdiff.errors import FluxdiffError

_ARCHIVE = re.compile(r"(?:charts/[^/]+/)*?charts/[^/._][^/]*\.tgz(?=/|$)")
_INNERMOST_ARCHIVE = re.compile(r"(?:charts/[^/]+/)*charts/[^/._][^/]*\.tgz")


def opened(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Each `charts/NAME.tgz` becomes a folder of that name, at any depth."""
    result = {}
    waiting = list(files.items())
    size = 0
    while waiting:
        path, content = waiting.pop()
        if not _INNERMOST_ARCHIVE.fullmatch(path):
            result[path] = content
            continue
        inner = unpack(content, path)
        size += sum(map(len, inner.values()))
        if size > limits.EXTRACTED_BYTES or path.count(".tgz/") > limits.CHART_DEPTH:
            raise FluxdiffError(f"the subchart {path} unpacks past the limit of {limits.EXTRACTED_BYTES >> 20} MiB")
        waiting += [(f"{path}/{name.partition('/')[2]}", data) for name, data in inner.items() if "/" in name]
    return result


def packed(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The reverse of `opened`. As folders, the subcharts would be subject to their parent's .helmignore."""
    result = {}
    archives: dict[str, dict[str, bytes]] = {}
    for path, content in files.items():
        if archive := _ARCHIVE.match(path):
            archives.setdefault(archive[0], {})[path[archive.end() + 1 :]] = content
        else:
            result[path] = content
    return result | {path: _archive(packed(inner)) for path, inner in archives.items()}


def _archive(files: Mapping[str, bytes]) -> bytes:
    import tarfile

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=0) as tar:
        for path, content in files.items():
            member = tarfile.TarInfo(f"chart/{path}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()

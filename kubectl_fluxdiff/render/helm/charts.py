"""A chart's files, as source-controller builds them: with its dependencies, and its `valuesFiles` for defaults."""

import json
import posixpath
import re
from dataclasses import dataclass

from kubectl_fluxdiff import limits, yamlio
from kubectl_fluxdiff.adapters.archives import unpack
from kubectl_fluxdiff.adapters.helm import Helm, RemoteChart
from kubectl_fluxdiff.adapters.trees import Entry, Tree
from kubectl_fluxdiff.documents import Json, mapping_at, mappings_at, merge_maps, text_at
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.paths import clamp

_DEPENDENCY_LISTS = ("Chart.lock", "requirements.lock", "requirements.yaml", "Chart.yaml")
_LOCAL_SCHEMA = re.compile(rb'"\$(?:ref|id|schema)"\s*:\s*"(?:file:|/|\\)', re.IGNORECASE)


@dataclass(frozen=True)
class LocalChart:
    tree: Tree
    path: str


@dataclass(frozen=True)
class Chart:
    origin: LocalChart | RemoteChart
    values_files: tuple[str, ...] = ()
    ignore_missing_values_files: bool = False
    follows_revision: bool = True
    """Flux takes up an edit even if the chart's version stays."""


def chart_files(chart: Chart, helm: Helm) -> dict[str, bytes]:
    origin = chart.origin
    files = _unpacked(helm.pull(origin), "the chart") if isinstance(origin, RemoteChart) else _local(origin, helm, 0)
    if any(name.endswith("values.schema.json") and _LOCAL_SCHEMA.search(content) for name, content in files.items()):
        raise FluxdiffError("the chart's values.schema.json refers to a file outside the chart")
    defaults: Json = {}
    for name in chart.values_files:
        content = files.get(clamp(name))
        if isinstance(origin, LocalChart) and origin.tree.kind(origin.path) is Entry.FOLDER:
            content = origin.tree.read(clamp(name)) if origin.tree.kind(clamp(name)) is Entry.FILE else None
        if content is None and not chart.ignore_missing_values_files:
            raise FluxdiffError(f"valuesFiles lists {name}, which does not exist")
        defaults = merge_maps(defaults, mapping_at(yamlio.load(content or b"", name)))
    return files | {"values.yaml": yamlio.dump(defaults).encode()} if defaults else files


def name_and_version(files: dict[str, bytes]) -> tuple[str, str]:
    metadata = _metadata(files)
    return text_at(metadata, "name"), str(metadata.get("version"))


def with_version(files: dict[str, bytes], version: str) -> dict[str, bytes]:
    if name_and_version(files)[1] == version:
        return files
    line = f"version: {json.dumps(version)}".encode()
    return files | {"Chart.yaml": re.sub(rb"(?m)^version:.*", lambda _: line, files.get("Chart.yaml", b""))}


def _metadata(files: dict[str, bytes]) -> Json:
    return mapping_at(yamlio.load(files.get("Chart.yaml", b""), "Chart.yaml"))


def _local(chart: LocalChart, helm: Helm, depth: int) -> dict[str, bytes]:
    tree, path = chart.tree, chart.path
    if tree.kind(path) is Entry.FILE:
        return _unpacked(tree.read(path), tree.origin(path))
    manifest = posixpath.join(path, "Chart.yaml")
    if tree.kind(manifest) is not Entry.FILE:
        raise FluxdiffError(
            f"there is no chart at {tree.origin(path)}: {tree.why_absent(manifest) or 'it has no Chart.yaml'}"
        )
    if depth > limits.CHART_DEPTH:
        raise FluxdiffError(
            f"chart dependencies nest deeper than the limit of {limits.CHART_DEPTH}", file=tree.origin(manifest)
        )
    files = {posixpath.relpath(file, path or "."): tree.read(file) for file in tree.walk(path)}
    yamlio.enforce_limits(files.get("values.yaml", b""), tree.origin(posixpath.join(path, "values.yaml")))
    return files | _missing_dependencies(chart, files, helm, depth)


def _missing_dependencies(chart: LocalChart, files: dict[str, bytes], helm: Helm, depth: int) -> dict[str, bytes]:
    listing = next(name for name in _DEPENDENCY_LISTS if name in files)
    document = yamlio.load(files[listing], chart.tree.origin(posixpath.join(chart.path, listing)))
    wanted = dict.fromkeys(
        (clamp(text_at(entry, "name")), text_at(entry, "repository"), str(entry.get("version") or ""))
        for entry in mappings_at(document, "dependencies")
    )
    added: dict[str, bytes] = {}
    for number, (name, repository, version) in enumerate(wanted):
        vendored = re.compile(rf"charts/{re.escape(name)}(?:/Chart\.yaml|-v?\d.*\.tgz)")
        if not repository or any(map(vendored.fullmatch, files)):
            continue
        if repository.startswith("file://"):
            path = clamp(posixpath.join(chart.path, repository.removeprefix("file://")))
            inner = _local(LocalChart(chart.tree, path), helm, depth + 1)
        else:
            inner = _unpacked(helm.pull(in_repository(repository, name, version)), name)
        # Aliases may ask for two versions of one chart.
        added |= {f"charts/{name}-{number}/{file}": content for file, content in inner.items()}
    return added


def in_repository(url: str, name: str, version: str, *, plain_http: bool = False) -> RemoteChart:
    if url.startswith("oci://"):
        return RemoteChart(f"{url.rstrip('/')}/{name}", version=version, plain_http=plain_http)
    return RemoteChart(url, name, version)


def _unpacked(archive: bytes, name: str) -> dict[str, bytes]:
    return {path.partition("/")[2]: content for path, content in unpack(archive, name).items() if "/" in path}

"""A chart's files, as source-controller builds them: with its dependencies, and its `valuesFiles` for defaults."""

import posixpath
import re
from dataclasses import dataclass

from kubectl_fluxdiff import limits, yamlio
from kubectl_fluxdiff.adapters.archives import unpack
from kubectl_fluxdiff.adapters.helm import Helm, RemoteChart
from kubectl_fluxdiff.adapters.trees import Entry, Tree, clamp
from kubectl_fluxdiff.documents import Json, mapping_at, mappings_at, merge_maps, text_at
from kubectl_fluxdiff.errors import FluxdiffError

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
    for dependency in mappings_at(
        yamlio.load(files.get("Chart.lock") or files["Chart.yaml"], tree.origin(manifest)), "dependencies"
    ):
        name, repository = clamp(text_at(dependency, "name")), text_at(dependency, "repository")
        vendored = re.compile(rf"charts/{re.escape(name)}(?:/Chart\.yaml|-v?\d.*\.tgz)")
        if not repository or any(map(vendored.fullmatch, files)):
            continue
        if repository.startswith("file://"):
            inner = _local(
                LocalChart(tree, clamp(posixpath.join(path, repository.removeprefix("file://")))), helm, depth + 1
            )
        else:
            inner = _unpacked(helm.pull(in_repository(repository, name, str(dependency.get("version") or ""))), name)
        files |= {f"charts/{name}/{file}": content for file, content in inner.items()}
    return files


def in_repository(url: str, name: str, version: str, *, plain_http: bool = False) -> RemoteChart:
    if url.startswith("oci://"):
        return RemoteChart(f"{url.rstrip('/')}/{name}", version=version, plain_http=plain_http)
    return RemoteChart(url, name, version)


def _unpacked(archive: bytes, name: str) -> dict[str, bytes]:
    return {path.partition("/")[2]: content for path, content in unpack(archive, name).items() if "/" in path}

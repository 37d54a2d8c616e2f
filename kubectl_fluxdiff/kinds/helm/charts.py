"""A chart's files, as source-controller builds them: with its dependencies, and its `valuesFiles` for defaults."""

import io
import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from functools import lru_cache

from kubectl_fluxdiff.adapters.archives import unpack
from kubectl_fluxdiff.gocompat import semver, yamlio
from kubectl_fluxdiff.kinds.helm.downloads import Downloads, RemoteChart
from kubectl_fluxdiff.kinds.helm.oci import OciArtifact, resolve
from kubectl_fluxdiff.sources.trees import Entry, Tree
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.documents import Json, mapping_at, mappings_at, merge_maps, text_at, without
from kubectl_fluxdiff.support.errors import FluxdiffError, UnavailableError
from kubectl_fluxdiff.support.paths import clamp
from kubectl_fluxdiff.support.records import record

_DEPENDENCY_LISTS = ("Chart.lock", "requirements.lock", "requirements.yaml", "Chart.yaml")
_LOCAL_SCHEMA = re.compile(rb'"\$(?:ref|schema)"\s*:\s*"(?:file:|/|\\)', re.IGNORECASE)
_LOCAL_BASE = re.compile(rb'"\$id"\s*:\s*"(?:file:|/|\\)', re.IGNORECASE)
_RELATIVE_REFERENCE = re.compile(rb'"\$ref"\s*:\s*"(?!#|https?:)', re.IGNORECASE)
_TEMPLATE = re.compile(r"(?:charts/[^/]+/)*templates/")
_ARCHIVE = re.compile(r"(?:charts/[^/]+/)*?charts/[^/._][^/]*\.tgz(?=/|$)")
_INNERMOST_ARCHIVE = re.compile(r"(?:charts/[^/]+/)*charts/[^/._][^/]*\.tgz")


@record
class LocalChart:
    tree: Tree
    path: str


@record
class Chart:
    origin: LocalChart | RemoteChart | OciArtifact
    values_files: tuple[str, ...] = ()
    ignore_missing_values_files: bool = False
    follows_revision: bool = True
    """Flux takes up an edit even if the chart's version stays."""
    commit: str | None = None
    """The revision that a local chart's source will have after the merge, in hex, if that is known."""
    helm_chart_spec: str = ""
    """The spec of the HelmChart that builds it, in a form for comparing."""
    generation: int = 1
    """The generation that this HelmChart will have after the merge."""
    rebuilt: bool = False
    """The merge changes that HelmChart's spec, which makes source-controller package the chart again."""
    fetched: LocalChart | None = field(default=None, compare=False)
    """A local chart at the commit that its source has in the cluster now."""

    @property
    def at_source(self) -> "Chart":
        return replace(self, origin=self.fetched or self.origin)


def chart_files(chart: Chart, downloads: Downloads) -> dict[str, bytes]:
    """The whole chart. A subchart's archive is opened: `charts/NAME.tgz/` is a folder here."""
    origin = chart.origin
    if isinstance(origin, LocalChart):
        files = _local(origin, downloads, 0)
    else:
        remote = resolve(origin, downloads).pinned if isinstance(origin, OciArtifact) else origin
        files = _unpacked(downloads.archive(remote), "the chart")
    files = opened(files)
    if any(name.endswith("values.schema.json") and _reads_from_disk(content) for name, content in files.items()):
        raise UnavailableError("the chart's values.schema.json refers to a file outside the chart")
    return _with_values_files(chart, files)


def _reads_from_disk(schema: bytes) -> bool:
    """Generators write an `$id` such as `/properties/x`, which does no harm until a reference starts from it."""
    return bool(_LOCAL_SCHEMA.search(schema) or (_LOCAL_BASE.search(schema) and _RELATIVE_REFERENCE.search(schema)))


def own_files(chart: Chart) -> dict[str, bytes]:
    """Read a local chart without its missing dependencies. The result is empty for any other chart."""
    return _with_values_files(chart, _read(chart.origin)) if isinstance(chart.origin, LocalChart) else {}


def files_at_hand(chart: Chart) -> dict[str, bytes]:
    """Read a local chart as `own_files` does, and add the dependencies that lie in the same source."""
    return _with_values_files(chart, _local(chart.origin, None, 0)) if isinstance(chart.origin, LocalChart) else {}


def has_edited_subcharts(chart: Chart) -> bool:
    """Whether its subcharts differ from those in the cluster's source. If either cannot be read, they do not."""

    def subcharts(side: Chart) -> dict[str, bytes]:
        return {path: content for path, content in files_at_hand(side).items() if path.startswith("charts/")}

    try:
        return chart.fetched is not None and subcharts(chart) != subcharts(chart.at_source)
    except FluxdiffError:
        return False


def places_of(chart: Chart, depth: int = 0) -> Iterator[str]:
    """The folders and files of the checkout that a local chart is made from. Raises if there is no such chart."""
    origin = chart.origin
    assert isinstance(origin, LocalChart)
    tree = origin.tree
    yield from (tree.origin(clamp(name)) for name in chart.values_files)
    if tree.kind(origin.path) is Entry.FILE:
        yield tree.origin(origin.path)
        return
    files = _read(origin)
    # An artifact may be assembled from several folders.
    yield from {posixpath.dirname(tree.origin(posixpath.join(origin.path, name))) for name in files}
    for listing in _DEPENDENCY_LISTS if depth < limits.CHART_DEPTH else ():
        for entry in mappings_at(default_values(files, listing), "dependencies"):
            if (repository := text_at(entry, "repository")).startswith("file://"):
                path = clamp(posixpath.join(origin.path, repository.removeprefix("file://")))
                yield from places_of(Chart(LocalChart(tree, path)), depth + 1)


def _with_values_files(chart: Chart, files: dict[str, bytes]) -> dict[str, bytes]:
    """Replace the chart's default values with its merged `valuesFiles`.

    Their paths are relative to the source's root for a local chart, packaged or not. For any other chart they are
    relative to the chart's root.
    """
    if chart.values_files and "values.yaml" not in files:
        raise FluxdiffError(
            "Flux refuses valuesFiles for a chart that has no values.yaml; add one, even if it is empty"
        )
    defaults: Json = {}
    for name in chart.values_files:
        content, file = files.get(clamp(name)), None
        if isinstance(chart.origin, LocalChart):
            tree, path = chart.origin.tree, clamp(name)
            content, file = (tree.read(path), tree.origin(path)) if tree.kind(path) is Entry.FILE else (None, None)
        if content is None and not chart.ignore_missing_values_files:
            raise FluxdiffError(f"valuesFiles lists {name}, which does not exist")
        values = yamlio.load(content or b"", file)
        if not isinstance(values, dict | None):
            raise FluxdiffError(f"valuesFiles lists {name}, which is not a mapping", file=file)
        defaults = merge_maps(defaults, values or {})
    return files | {"values.yaml": yamlio.dump(defaults).encode()} if chart.values_files else files


def is_template(path: str) -> bool:
    return _TEMPLATE.match(path) is not None


def name_and_version(files: Mapping[str, bytes]) -> tuple[str, str]:
    documents = yamlio.parse(files.get("Chart.yaml", b""), "Chart.yaml", typed=False, unique_keys=False)
    metadata = documents[0].value if documents else {}
    return text_at(metadata, "name"), text_at(metadata, "version")


def default_values(files: Mapping[str, bytes], path: str = "values.yaml") -> Json:
    """Parse a values file. One that cannot be parsed counts as empty, since helm reports the fault better."""
    try:
        return mapping_at(yamlio.load(files.get(path, b"")))
    except yamlio.YamlError:
        return {}


def with_version(files: dict[str, bytes], version: str) -> dict[str, bytes]:
    if name_and_version(files)[1] == version:
        return files
    line = f"version: {json.dumps(version)}".encode()
    return files | {"Chart.yaml": re.sub(rb"(?m)^version:.*", lambda _: line, files.get("Chart.yaml", b""))}


def _local(chart: LocalChart, downloads: Downloads | None, depth: int) -> dict[str, bytes]:
    files = _read(chart)
    if chart.tree.kind(chart.path) is Entry.FILE:
        return files
    if depth > limits.CHART_DEPTH:
        manifest = chart.tree.origin(posixpath.join(chart.path, "Chart.yaml"))
        raise FluxdiffError(f"chart dependencies nest deeper than the limit of {limits.CHART_DEPTH}", file=manifest)
    return files | _missing_dependencies(chart, files, downloads, depth)


def _read(chart: LocalChart) -> dict[str, bytes]:
    tree, path = chart.tree, chart.path
    if tree.kind(path) is Entry.FILE:
        return _unpacked(tree.read(path), tree.origin(path))
    manifest = posixpath.join(path, "Chart.yaml")
    if tree.kind(manifest) is not Entry.FILE:
        lack = "it has no Chart.yaml" if tree.kind(path) else "there is no such folder"
        raise FluxdiffError(f"there is no chart at {tree.origin(path)}: {tree.why_absent(manifest) or lack}")
    files = {posixpath.relpath(file, path or "."): tree.read(file) for file in tree.walk(path)}
    # Chart.yaml is parsed here so that a syntax error names the file by its place in the checkout.
    yamlio.load(files["Chart.yaml"], tree.origin(manifest))
    yamlio.enforce_limits(files.get("values.yaml", b""), tree.origin(posixpath.join(path, "values.yaml")))
    return files


def _missing_dependencies(
    chart: LocalChart, files: dict[str, bytes], downloads: Downloads | None, depth: int
) -> dict[str, bytes]:
    listing = next(name for name in _DEPENDENCY_LISTS if name in files)
    place = chart.tree.origin(posixpath.join(chart.path, listing))
    document = yamlio.load(files[listing], place)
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
            inner = _local(LocalChart(chart.tree, path), downloads, depth + 1)
            _require_version(name, name_and_version(inner)[1], version, place)
        else:
            inner = _unpacked(downloads.archive(in_repository(repository, name, version)), name) if downloads else {}
        # Aliases may ask for two versions of one chart.
        added |= {f"charts/{name}-{number}/{file}": content for file, content in inner.items()}
    return added


def _require_version(name: str, found: str, wanted: str, file: str) -> None:
    """Source-controller's addLocalDependency fails the build of a chart whose dependency is out of its range."""
    try:
        fits = semver.satisfies(found, wanted, f"the version of the dependency {name}")
    except FluxdiffError as error:
        raise FluxdiffError(error.message, file=file) from None
    if not fits:
        fault = f"the dependency {name} has the version {found}, and Flux refuses it since this file asks for {wanted}"
        raise FluxdiffError(f"{fault}; change one of the two", file=file)


def in_repository(url: str, name: str, version: str, *, plain_http: bool = False) -> RemoteChart:
    if url.startswith("oci://"):
        return RemoteChart(f"{url.rstrip('/')}/{name}", version=version, plain_http=plain_http)
    return RemoteChart(url, name, version)


# A release asks for its chart several times, and many releases share one.
_entries = lru_cache(maxsize=64)(unpack)


def _unpacked(archive: bytes, name: str) -> dict[str, bytes]:
    """Unpack a chart, and leave out its .helmignore, which helm would obey in a folder but not in an archive."""
    files = {path.partition("/")[2]: content for path, content in _entries(archive, name).items() if "/" in path}
    return without(files, ".helmignore")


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
        inner = _entries(content, path)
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

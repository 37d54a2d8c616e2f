"""Which chart a version or a range selects in a repository, and its archive. One `Downloads` serves a run."""

import contextlib
import gzip
import json
import zlib
from collections.abc import Callable
from pathlib import Path

from kubectl_fluxdiff.adapters import caches
from kubectl_fluxdiff.adapters.helm_repository import HelmRepository
from kubectl_fluxdiff.adapters.network import OfflineError
from kubectl_fluxdiff.adapters.registry import OciRepository, helm_registry_config, is_digest
from kubectl_fluxdiff.adapters.remote_file import shown_url
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.gocompat import semver
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import mappings_at, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record

CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
_CHART_LAYERS = (CHART_LAYER, "application/tar+gzip")
_FIELD = "the chart's version"


@record
class RemoteChart:
    url: str
    """The address of an HTTP repository or, if there is no `name`, of one chart in an OCI registry."""
    name: str = ""
    version: str = ""
    """A version or a range."""
    plain_http: bool = False
    digest: str = ""


class Downloads:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._archives: Once[bytes] = Once()
        self._repositories: Once[HelmRepository] = Once()
        self._registries: Once[OciRepository] = Once()
        self._tags: Once[list[str]] = Once()
        self._resolved: Once[str] = Once()

    def archive(self, chart: RemoteChart) -> bytes:
        """One that has exactly the version or digest that was asked for is not downloaded again."""
        return self._archives.get(chart, lambda: self._cached(chart))

    def tags(self, url: str, *, plain_http: bool) -> list[str]:
        return self._tags.get((url, plain_http), lambda: self._registry(url, plain_http).tags())

    def digest(self, url: str, tag: str, *, plain_http: bool) -> str:
        return self.resolved(
            url, (tag, plain_http), f"the tag {tag}", lambda: self._registry(url, plain_http).digest(tag)
        )

    def resolved(self, url: str, question: object, what: str, ask: Callable[[], str]) -> str:
        """Ask a registry once in a run, and keep the answer for `--offline`."""
        network, missing = self._runtime.network, f"{what} of {shown_url(url)}"
        return self._resolved.get((url, question), lambda: caches.resolved(network, url, question, missing, ask))

    def _cached(self, chart: RemoteChart) -> bytes:
        network = self._runtime.network
        # A mirror may hold other content under the same version, so its address is part of the name.
        exact, latest = (caches.entry(network.route(chart.url), f"{how} {chart!r}", "charts") for how in ("=", "~"))
        if archive := _kept(exact) or (network.offline and _kept(latest)):
            return archive
        if network.offline:
            words = ("the chart", chart.name, chart.digest or chart.version, "of", shown_url(chart.url))
            raise OfflineError(" ".join(filter(None, words)))
        version, archive = self._from_index(chart) if chart.name else self._from_registry(chart)
        # `1.0.0` selects `1.0.0+up2` only until there is a `1.0.0+up3`, so it is as open as a range.
        is_exact = semver.is_full(version) and version.removeprefix("v") == chart.version.removeprefix("v")
        caches.store(exact if chart.digest or is_exact else latest, lambda place: place.write_bytes(archive))
        return archive

    def _from_index(self, chart: RemoteChart) -> tuple[str, bytes]:
        """As source-controller's ChartRepository.getChartVersion: the same text wins, and else the range decides."""
        url = chart.url.rstrip("/")
        repository = self._repositories.get(url, lambda: HelmRepository(self._runtime, url))
        wanted = chart.version or "*"
        if not (best := repository.entries_of_version(chart.name, wanted)):
            if not (versions := {entry: entry.version for entry in repository.entries(chart.name)}):
                raise FluxdiffError(f"{repository.name} has no chart named {chart.name}")
            if not (best := semver.highest(versions, wanted, _FIELD)):
                raise FluxdiffError(f"{repository.name} has no version of the chart {chart.name} that matches {wanted}")
        entry = max(best, key=lambda entry: entry.created)
        return entry.version, repository.archive(entry)

    def _from_registry(self, chart: RemoteChart) -> tuple[str, bytes]:
        registry = self._registry(chart.url, chart.plain_http)
        version = "" if chart.digest else self._version_in_registry(chart)
        # A tag cannot hold `+`, so Helm writes `_` in its place.
        digest = chart.digest or self.digest(chart.url, version.replace("+", "_"), plain_http=chart.plain_http)
        if not is_digest(digest):
            raise FluxdiffError(f"{digest!r} is not a digest, such as sha256: and 64 digits")
        try:
            layers = mappings_at(json.loads(registry.manifest(digest)), "layers")
        except (ValueError, RecursionError):
            layers = []
        found = (text_at(layer, "digest") for layer in layers if layer.get("mediaType") in _CHART_LAYERS)
        if not is_digest(layer := next(found, "")):
            raise FluxdiffError(f"the artifact {digest} in {chart.url} is not a chart, as `helm push` makes one")
        return version, registry.layer(layer)

    def _version_in_registry(self, chart: RemoteChart) -> str:
        """As source-controller's OCIChartRepository.getChartVersion, for which helm lists only strict versions."""
        if semver.is_full(chart.version):
            return chart.version
        tags = (tag.replace("_", "+") for tag in self.tags(chart.url, plain_http=chart.plain_http))
        wanted = chart.version or "*"
        if not (version := semver.newest({tag: tag for tag in tags if semver.is_strict(tag)}, wanted, _FIELD)):
            raise FluxdiffError(f"{chart.url} has no version that matches {wanted}")
        return version

    def _registry(self, url: str, plain_http: bool) -> OciRepository:
        return self._registries.get(
            (url, plain_http), lambda: OciRepository(self._runtime, url, helm_registry_config(), plain_http=plain_http)
        )


def _kept(file: Path) -> bytes | None:
    with contextlib.suppress(OSError, EOFError, zlib.error):
        if gzip.decompress(archive := file.read_bytes()):
            caches.mark_used(file)
            return archive
    return None

"""The user's helm program, 3 or 4, with the user's own credentials."""

import contextlib
import gzip
import hashlib
import json
import os
import threading
import zlib
from collections.abc import Mapping
from pathlib import Path

from kubectl_fluxdiff.adapters.cache_home import cache_folder
from kubectl_fluxdiff.adapters.registry import OciRepository
from kubectl_fluxdiff.adapters.runtime import Finished, Runtime
from kubectl_fluxdiff.concurrency import CORES, Once
from kubectl_fluxdiff.errors import FluxdiffError, ProgramError
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.regexes import regex

_FIXED_VERSION = regex(r"v?\d+\.\d+\.\d+(?:[-+_][\w.+-]+)?")
# Each of these could lead helm to the user's cluster, or give it the user's credentials.
_CLUSTER_VARIABLES = (
    *(f"HELM_KUBE{name}" for name in ("APISERVER", "ASGROUPS", "ASUSER", "CAFILE", "CONTEXT", "TOKEN")),
    "KUBERNETES_MASTER",
    "KUBERNETES_SERVICE_HOST",
)


class HelmError(FluxdiffError):
    """A failure in helm's own words. They may quote values, so they must be sanitized before they are shown."""


@record
class RemoteChart:
    url: str
    """The address of an HTTP repository or, if there is no `name`, of one chart in an OCI registry."""
    name: str = ""
    version: str = ""
    plain_http: bool = False

    @property
    def is_fixed(self) -> bool:
        return "@sha256:" in self.url or _FIXED_VERSION.fullmatch(self.version) is not None


@record
class Capabilities:
    kube_version: str
    """Empty for helm's own default."""
    api_versions: tuple[str, ...]


@record
class ReleaseContext:
    """All that a chart learns of its release, besides the values."""

    name: str
    namespace: str
    cluster: Capabilities | None
    upgrade: bool
    hooks: bool
    server: str = ""
    """The address of a `lookup_server`. With one, helm takes the capabilities from there, and adds none of its own."""


class Helm:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._charts: Once[bytes] = Once()
        self._repositories: Once[dict[str, str]] = Once()
        self._tags: Once[list[str]] = Once()
        self._digests: Once[str] = Once()
        self._facts: Once[str] = Once()
        self._slots = threading.Semaphore(CORES + 1)

    def pull(self, chart: RemoteChart) -> bytes:
        """The chart's archive. One of a fixed version or digest is kept for later runs."""
        return self._charts.get(chart, lambda: self._cached(chart) if chart.is_fixed else self._download(chart))

    def tags(self, url: str, *, plain_http: bool) -> list[str]:
        return self._tags.get((url, plain_http), lambda: self._oci_repository(url, plain_http).tags())

    def digest(self, url: str, tag: str, *, plain_http: bool) -> str:
        return self._digests.get((url, tag, plain_http), lambda: self._oci_repository(url, plain_http).digest(tag))

    def keeps_ends(self) -> bool:
        """Whether `template` prints the white space that each document ends in. Older versions trim it."""
        return not self._fact("version", "--short").startswith(("v3.", "v4.0.", "v4.1."))

    def template(
        self, chart: Mapping[str, bytes], values: str, context: ReleaseContext, *, later: bool = False
    ) -> bytes:
        """Render a chart. `later` changes the time zone, so that a chart which prints the time gives other output."""
        options = [f"--namespace={context.namespace}", "--values=-"]
        if not context.hooks:
            options.append("--no-hooks")
        if context.upgrade:
            options.append("--is-upgrade")
        environment = {"TZ": "Etc/GMT-14" if later else "UTC"}
        if context.server:
            options += ["--dry-run=server", "--disable-openapi-validation"]
            # Helm 3 reads the server's capabilities only with --validate, and Helm 4 refuses the two flags together.
            if self._fact("version", "--short").startswith("v3."):
                options.append("--validate")
            environment |= {"HELM_KUBEAPISERVER": context.server, "HELM_BURST_LIMIT": "10000"}
        elif cluster := context.cluster:
            if cluster.kube_version:
                options.append(f"--kube-version={cluster.kube_version}")
            options += [f"--api-versions={api}" for api in cluster.api_versions]
        with self._slots, self._runtime.folder({f"chart/{path}": content for path, content in chart.items()}) as folder:
            arguments = ["template", *options, "--", context.name, str(folder / "chart")]
            return self._run(folder, arguments, values.encode(), environment).stdout

    def _oci_repository(self, url: str, plain_http: bool) -> OciRepository:
        config = Path(self._fact("env", "HELM_REGISTRY_CONFIG"))
        return OciRepository(self._runtime, url, config, plain_http=plain_http)

    def _fact(self, *arguments: str) -> str:
        """What helm says about itself."""

        def ask() -> str:
            with self._runtime.folder() as folder:
                return self._run(folder, list(arguments)).stdout.decode(errors="replace").strip()

        return self._facts.get(arguments, ask)

    def _cached(self, chart: RemoteChart) -> bytes:
        cache = cache_folder("charts")
        file = cache / f"{hashlib.sha256(repr(chart).encode()).hexdigest()}.tgz"
        with contextlib.suppress(OSError, EOFError, zlib.error):
            if gzip.decompress(archive := file.read_bytes()):
                return archive
        archive = self._download(chart)
        # The cache only saves time, so a read-only home is no error.
        with contextlib.suppress(OSError):
            cache.mkdir(parents=True, exist_ok=True, mode=0o700)
            partial = file.with_suffix(f".{os.getpid()}")
            partial.write_bytes(archive)
            partial.replace(file)
        return archive

    def _download(self, chart: RemoteChart) -> bytes:
        if not chart.url.startswith(("http://", "https://") if chart.name else "oci://"):
            raise HelmError(f"{chart.url} is not an http, https or oci address")
        with self._runtime.folder() as folder:
            options = [f"--destination={folder}"]
            if chart.version:
                options.append(f"--version={chart.version}")
            reference = chart.name or chart.url
            # Helm uses the credentials of `helm repo add` only for a chart that is named through that repository.
            alias = chart.name and self._repositories.get(None, self._list_repositories).get(chart.url.rstrip("/"))
            if alias:
                self._run(folder, ["repo", "update", "--", alias])
                reference = f"{alias}/{chart.name}"
            elif chart.name:
                options.append(f"--repo={chart.url}")
            if chart.plain_http:
                options.append("--plain-http")
            self._run(folder, ["pull", *options, "--", reference])
            archive = next(folder.glob("*.tgz"), None)
            if archive is None:
                raise HelmError("helm pull gave no archive")
            return archive.read_bytes()

    def _list_repositories(self) -> dict[str, str]:
        try:
            with self._runtime.folder() as folder:
                listed = json.loads(self._run(folder, ["repo", "list", "--output=json"]).stdout or "[]")
        except HelmError:
            return {}  # Helm 3 calls an empty list an error.
        return {entry["url"].rstrip("/"): entry["name"] for entry in listed}

    def _run(
        self, folder: Path, arguments: list[str], stdin: bytes = b"", variables: Mapping[str, str] | None = None
    ) -> Finished:
        caches = ("HELM_CACHE_HOME", "HELM_REPOSITORY_CACHE", "HELM_CONTENT_CACHE", "KUBECACHEDIR")
        environment = {
            **dict.fromkeys(caches, str(folder / "cache")),
            **dict.fromkeys(_CLUSTER_VARIABLES, ""),
            "KUBECONFIG": str(folder / "none"),
            "TMPDIR": str(folder),
            "HELM_DEBUG": "false",
            "HELM_DRIVER": "secret",
            **(variables or {}),
        }
        done = self._runtime.run(["helm", *arguments], stdin=stdin, env=environment)
        if done.code == 0:
            return done
        if "unknown flag" in done.stderr:
            raise ProgramError("helm is too old; install 3.13 or later")
        said = done.stderr.replace(f"{folder}/", "").replace("Use --debug flag to render out invalid YAML", "")
        raise HelmError(" ".join((said.partition("Error: ")[2] or said).split()) or f"exit status {done.code}")

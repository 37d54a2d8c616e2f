"""The user's helm program, 3 or 4. It only renders, and downloads nothing."""

import re
import threading
from collections.abc import Mapping
from pathlib import Path

from kubectl_fluxdiff.adapters.runtime import Finished, Runtime
from kubectl_fluxdiff.support.concurrency import CORES, Once, warm_up
from kubectl_fluxdiff.support.errors import FluxdiffError, ProgramError
from kubectl_fluxdiff.support.records import record

_OLDEST = (3, 13)
"""The first with `template --dry-run=server`, which lets a chart call `lookup`."""
_UPGRADE = f"install {_OLDEST[0]}.{_OLDEST[1]} or later"
# Each of these could lead helm to the user's cluster, or give it the user's credentials.
_CLUSTER_VARIABLES = (
    *(f"HELM_KUBE{name}" for name in ("APISERVER", "ASGROUPS", "ASUSER", "CAFILE", "CONTEXT", "TOKEN")),
    "KUBERNETES_MASTER",
    "KUBERNETES_SERVICE_HOST",
)


class HelmError(FluxdiffError):
    """A failure in helm's own words. They may quote values, so they must be sanitized before they are shown."""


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
        self.runtime = runtime
        self._versions: Once[bytes] = Once()
        self._slots = threading.Semaphore(CORES + 1)

    def warm_up(self) -> None:
        """Ask helm for its version while other work goes on."""
        warm_up(self._said_version)

    def identity(self) -> str:
        """Text that tells this helm from any other: its version and its commit."""
        return repr(self._said_version())

    def keeps_ends(self) -> bool:
        """Whether `template` prints the white space that each document ends in. Older versions trim it."""
        return self._version() >= (4, 2)

    def template(
        self, chart: Mapping[str, bytes], values: str, context: ReleaseContext, *, later: bool = False
    ) -> bytes:
        """Render a chart. `later` changes the time zone, so that a chart which prints the time gives other output."""
        version = self._version()
        options = [f"--namespace={context.namespace}", "--values=-"]
        if not context.hooks:
            options.append("--no-hooks")
        if context.upgrade:
            options.append("--is-upgrade")
        environment = {"TZ": "Etc/GMT-14" if later else "UTC"}
        if context.server:
            options += ["--dry-run=server", "--disable-openapi-validation"]
            # Helm 3 reads the server's capabilities only with --validate, and Helm 4 refuses the two flags together.
            if version < (4, 0):
                options.append("--validate")
            environment |= {"HELM_KUBEAPISERVER": context.server, "HELM_BURST_LIMIT": "10000"}
        elif cluster := context.cluster:
            if cluster.kube_version:
                options.append(f"--kube-version={cluster.kube_version}")
            options += [f"--api-versions={api}" for api in cluster.api_versions]
        with self._slots, self.runtime.folder({f"chart/{path}": content for path, content in chart.items()}) as folder:
            arguments = ["template", *options, "--", context.name, str(folder / "chart")]
            return self._run(folder, arguments, values.encode(), environment).stdout

    def _version(self) -> tuple[int, int]:
        if not (numbers := re.search(rb"(\d+)\.(\d+)", self._said_version())):
            raise ProgramError(f"helm is too old or broken: it tells no version; {_UPGRADE}")
        if (version := (int(numbers[1]), int(numbers[2]))) < _OLDEST:
            raise ProgramError(f"helm {numbers[0].decode()} is too old; {_UPGRADE}")
        return version

    def _said_version(self) -> bytes:
        def ask() -> bytes:
            # Helm 2 prints its own version, and then fails for want of a Tiller.
            with self.runtime.folder() as folder:
                return self.runtime.run(["helm", "version", "--short"], env=_confined_to(folder)).stdout

        return self._versions.get(None, ask)

    def _run(self, folder: Path, arguments: list[str], stdin: bytes, variables: Mapping[str, str]) -> Finished:
        done = self.runtime.run(["helm", *arguments], stdin=stdin, env={**_confined_to(folder), **variables})
        if done.code == 0:
            return done
        said = done.stderr.replace(f"{folder}/", "").replace("Use --debug flag to render out invalid YAML", "")
        raise HelmError(" ".join((said.partition("Error: ")[2] or said).split()) or f"exit status {done.code}")


def _confined_to(folder: Path) -> dict[str, str]:
    caches = ("HELM_CACHE_HOME", "HELM_REPOSITORY_CACHE", "HELM_CONTENT_CACHE", "KUBECACHEDIR")
    return {
        **dict.fromkeys(caches, str(folder / "cache")),
        **dict.fromkeys(_CLUSTER_VARIABLES, ""),
        "KUBECONFIG": str(folder / "none"),
        "TMPDIR": str(folder),
        "HELM_DEBUG": "false",
        "HELM_DRIVER": "secret",
        # Collecting garbage less often saves a third of the time that helm takes to start.
        "GOGC": "400",
    }

"""Asking a registry whether it has a container image."""

import re
from typing import NamedTuple

from kubectl_fluxdiff.adapters import caches
from kubectl_fluxdiff.adapters.logins import DOCKER_HUB
from kubectl_fluxdiff.adapters.network import OfflineError, is_loopback
from kubectl_fluxdiff.adapters.registry import OciRepository, helm_registry_config
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.support.concurrency import Once

_REFERENCE = re.compile(
    r"(?:(?P<host>(?:[\w-]+(?:\.[\w-]+)+|localhost|\[[0-9a-f:]+\]|[\w-]+(?=:\d))(?::\d+)?)/)?"
    r"(?P<name>[a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*)"
    r"(?::(?P<tag>\w[\w.-]{0,127}))?(?:@(?P<digest>sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}))?",
    re.ASCII,
)


class Image(NamedTuple):
    host: str
    name: str
    version: str
    """The digest, which a node prefers, or else the tag. It may be empty."""

    @classmethod
    def parse(cls, text: str) -> "Image | None":
        """Complete a short name as a container runtime does."""
        if not (parts := _REFERENCE.fullmatch(text)):
            return None
        host, name = (parts["host"] or DOCKER_HUB[0]).lower(), parts["name"]
        if host in DOCKER_HUB:
            host, name = DOCKER_HUB[0], name if "/" in name else f"library/{name}"
        return cls(host, name, parts["digest"] or parts["tag"] or "")


class Registries:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._repositories: Once[OciRepository] = Once()
        self._answers: Once[bool] = Once()

    def has(self, image: Image) -> bool:
        """Raise an error if the registry does not say."""
        return self._answers.get(image, lambda: self._ask(image))

    def _ask(self, image: Image) -> bool:
        url, version, network = f"oci://{image.host}/{image.name}", image.version or "latest", self._runtime.network
        repository = self._repositories.get(
            url, lambda: OciRepository(self._runtime, url, helm_registry_config(), plain_http=is_loopback(image.host))
        )
        what = "the registry's answer"
        found = caches.resolved(network, url, ("image", version), what, lambda: "found" * repository.has(version))
        if network.offline and not found:
            raise OfflineError(what)  # It may have been pushed since.
        return bool(found)

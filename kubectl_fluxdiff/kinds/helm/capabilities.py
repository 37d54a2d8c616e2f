"""What `.Capabilities` holds when there is no cluster to ask."""

import re
from collections.abc import Iterable

from kubectl_fluxdiff.adapters.helm import Capabilities
from kubectl_fluxdiff.model.builtin_kinds import KUBE_VERSION, BuiltinKind, Release, builtin_kinds
from kubectl_fluxdiff.support.documents import Json, mappings_at, text_at

# Every cluster serves these, although client-go's scheme lacks them.
_EXTENSION_APIS = ("apiextensions.k8s.io/v1/CustomResourceDefinition", "apiregistration.k8s.io/v1/APIService")
_FIRST_WITH_NEW_BETAS_OFF = (1, 24)

_ASKED = re.compile(rb'APIVersions\.Has\s+"(([a-z0-9-]+(?:\.[a-z0-9-]+)+)/[A-Za-z0-9/]*)')
# No chart installs these groups: they come with Kubernetes or with the platform.
_PLATFORM_GROUP = re.compile(rb"(?!gateway\.|snapshot\.|autoscaling\.)[a-z.]+\.k8s\.io|.*\.(?:openshift|gke)\.io")


def offline_capabilities(kube_version: str = "", api_versions: Iterable[str] = ()) -> Capabilities:
    """The kinds that a default cluster of `kube_version` serves, or with no version every stable kind."""
    match = KUBE_VERSION.fullmatch(kube_version)
    release = (int(match[1]), int(match[2])) if match else None
    served = (entry for versions in builtin_kinds().values() for entry in versions if _is_served(entry, release))
    built_in = (f"{entry.api_version}/{entry.kind.name}" for entry in served)
    # Helm 4 would show a version without its third number to the chart as it is.
    version = f"{kube_version}.0" if kube_version.count(".") == 1 else kube_version
    return Capabilities(version, tuple(sorted(with_group_versions([*built_in, *_EXTENSION_APIS, *api_versions]))))


def crd_api_versions(crd: Json) -> list[str]:
    """What a CustomResourceDefinition adds, such as `example.com/v1/Widget`."""
    group, kind = text_at(crd, "spec", "group"), text_at(crd, "spec", "names", "kind")
    served = (text_at(version, "name") for version in mappings_at(crd, "spec", "versions") if version.get("served"))
    return [api for version in served if re.fullmatch(r"[\w.-]+/\w+/[\w-]+", api := f"{group}/{version}/{kind}")]


def with_group_versions(apis: Iterable[str]) -> set[str]:
    """A cluster that has `batch/v1/CronJob` has `batch/v1` too."""
    return {name for api in apis for name in (api, re.sub(r"/[A-Z][^/]*$", "", api))}


def _is_served(entry: BuiltinKind, release: Release | None) -> bool:
    if "alpha" in entry.api_version or (entry.introduced and release and release < entry.introduced):
        return False
    if "beta" not in entry.api_version:
        return True
    on_by_default = entry.introduced is not None and entry.introduced < _FIRST_WITH_NEW_BETAS_OFF
    return on_by_default and release is not None and (entry.removed is None or release < entry.removed)


def asked_apis(templates: bytes) -> frozenset[str]:
    """The APIs that a chart asks `.Capabilities` for, and that another chart may install."""
    return frozenset(api.decode() for api, group in _ASKED.findall(templates) if not _PLATFORM_GROUP.fullmatch(group))

"""The controllers that a cluster runs: their version, and the flags and feature gates that change a prediction."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import field, replace
from enum import StrEnum

from kubectl_fluxdiff.model.flux_releases import (
    NEWEST,
    STRICT,
    SUPPORTED,
    Rules,
    Version,
    parsed,
    release_with,
    rules_of,
)
from kubectl_fluxdiff.model.objects import Kind
from kubectl_fluxdiff.support.documents import Json, list_at, mappings_at, text_at
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import as_written

CONTROLLERS = ("kustomize-controller", "helm-controller")
VERSION_LABEL = "app.kubernetes.io/version"
_GATES = {
    "kustomize-controller": {STRICT, "ExternalArtifact", "MigrateAPIVersion", "ObjectLevelWorkloadIdentity"},
    "helm-controller": {
        *("AllowDNSLookups", "DefaultToRetryOnFailure", "DisableChartDigestTracking"),
        *("ExternalArtifact", "UseHelm3Defaults"),
    },
}
_SWITCH = re.compile(r"--(no-cross-namespace-refs|no-remote-bases)(?:=(\w+))?")
_OPTION = re.compile(
    r"--(default-service-account|override-manager|custom-apply-stage-kinds|feature-gates)(?:=| (?!-))([^\s\"'\]]*)"
)
_TRUE = ("", "1", "t", "true")


@record
class Flags:
    default_service_account: str = ""
    no_cross_namespace_refs: bool = False
    no_remote_bases: bool = False
    override_managers: tuple[str, ...] = ()
    custom_stage_kinds: frozenset[Kind] = frozenset()
    gates: frozenset[tuple[str, bool]] = frozenset()

    @classmethod
    def parse(cls, arguments: str, controller: str) -> "Flags":
        """Find the flags anywhere in a text, such as a patch. Of two that disagree, the later one counts."""
        switches = {name: value.lower() in _TRUE for name, value in _SWITCH.findall(arguments)}
        options: defaultdict[str, list[str]] = defaultdict(list)
        for name, value in _OPTION.findall(arguments):
            options[name].append(value.rstrip(","))
        pairs = (pair.partition("=") for text in options["feature-gates"] for pair in text.split(","))
        gates = {name: value.lower() in _TRUE for name, _, value in pairs if name in _GATES[controller]}
        kinds = [word.rpartition("/") for text in options["custom-apply-stage-kinds"][-1:] for word in text.split(",")]
        return cls(
            "".join(options["default-service-account"][-1:]),
            switches.get("no-cross-namespace-refs", False),
            switches.get("no-remote-bases", False) and controller == CONTROLLERS[0],
            tuple(filter(None, options["override-manager"])),
            frozenset(Kind(group, name) for group, _, name in kinds),
            frozenset(gates.items()),
        )


@record
class Controller:
    version: Version = NEWEST
    """The version of Flux that it is a part of."""
    flags: Flags = field(default_factory=Flags)
    is_seen: bool = False
    """Its flags are known. If not, nothing is refused for want of a gate."""
    kube_version: str | None = None
    """The Kubernetes that it runs on, where there is no cluster to ask."""

    @property
    def rules(self) -> Rules:
        return rules_of(self.version)

    def has(self, gate: str) -> bool:
        return dict(self.flags.gates).get(gate, gate in self.rules.gates_on)

    def lacks(self, gate: str) -> bool:
        return self.is_seen and not self.has(gate)

    def differs_from(self, other: "Controller") -> bool:
        """Whether one of the two may do with an owner what the other does not. Most patch releases do the same."""

        def behaviour(own: Controller) -> object:
            return own.version[:2], own.rules, own.flags, own.kube_version

        return behaviour(self) != behaviour(other)


class Origin(StrEnum):
    ASSUMED = "assumed"
    CLUSTER = "cluster"
    CHECKOUT = "checkout"
    GIVEN = "given"


@record
class Versions:
    """What the flags and the settings say of a cluster."""

    flux: Version | None = None
    kubernetes: str | None = None
    flux_at_least: Version | None = None
    """A branch's settings can raise the version, but not lower it, since that could hide a fault."""


@record
class Flux:
    """One cluster's controllers."""

    kustomize: Controller = field(default_factory=Controller)
    helm: Controller = field(default_factory=Controller)
    origin: Origin = Origin.ASSUMED
    """What tells its version."""

    @classmethod
    def of_deployments(cls, manifests: Sequence[Json | None], origin: Origin) -> "Flux | None":
        """`manifests` are the Deployments of the `CONTROLLERS`, with None for one that is absent."""
        versions = [_version_of(manifest, name) for name, manifest in zip(CONTROLLERS, manifests, strict=True)]
        known = next(filter(None, versions), None)
        kustomize, helm = (
            Controller(version or known or NEWEST, Flags.parse(_arguments(manifest), name), manifest is not None)
            for name, manifest, version in zip(CONTROLLERS, manifests, versions, strict=True)
        )
        return cls(kustomize, helm, origin if known else Origin.ASSUMED) if any(manifests) else None

    @classmethod
    def of_artifacts(cls, sources: Iterable[Json]) -> "Flux | None":
        """Flux may upgrade itself from its own OCI artifact, whose tag tells the version but no flags."""
        own = (source for source in sources if text_at(source, "spec", "url").endswith("/fluxcd/flux-manifests"))
        version = next(filter(None, (parsed(text_at(source, "spec", "ref", "tag")) for source in own)), None)
        return cls().at(version, Origin.CHECKOUT) if version else None

    @property
    def version(self) -> Version:
        return self.kustomize.version

    @property
    def is_known(self) -> bool:
        """Whether it is sure to be a supported release, whose schemas we have."""
        return self.origin is not Origin.ASSUMED and self.version[:2] in SUPPORTED

    def controller_of(self, field_manager: str) -> Controller:
        return dict(zip(CONTROLLERS, (self.kustomize, self.helm), strict=True)).get(field_manager, Controller())

    def at(self, version: Version, origin: Origin) -> "Flux":
        return Flux(replace(self.kustomize, version=version), replace(self.helm, version=version), origin)

    def overridden(self, given: Versions) -> "Flux":
        own = self.at(given.flux, Origin.GIVEN) if given.flux else self
        if given.flux_at_least and given.flux_at_least[:2] > own.version[:2]:
            own = self.at(given.flux_at_least, Origin.GIVEN)
        kustomize, helm = (replace(one, kube_version=given.kubernetes) for one in (own.kustomize, own.helm))
        return Flux(kustomize, helm, own.origin)

    def differs_from(self, other: "Flux") -> bool:
        return self.kustomize.differs_from(other.kustomize) or self.helm.differs_from(other.helm)


def _version_of(deployment: Json | None, controller: str) -> Version | None:
    """The image tells, unless it is pinned by a digest alone or has a tag of another scheme."""
    images = (text_at(container, "image") for container in _containers(deployment))
    tags = (parsed(image.partition("@")[0].rpartition(":")[2]) for image in images if controller in image)
    by_image = next((release_with(controller, tag) for tag in tags if tag), None)
    return by_image or labelled_version(deployment)


def labelled_version(manifest: Json | None) -> Version | None:
    version = parsed(text_at(manifest, "metadata", "labels", VERSION_LABEL))
    return version if version and version[0] == NEWEST[0] else None


def _containers(deployment: Json | None) -> list[Json]:
    return mappings_at(deployment, "spec", "template", "spec", "containers")


def _arguments(deployment: Json | None) -> str:
    return " ".join(str(as_written(word)) for own in _containers(deployment) for word in list_at(own, "args"))

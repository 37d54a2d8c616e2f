"""Whether a cluster serves the API version of a manifest."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from kubectl_fluxdiff.forecast.api_server.refusal import Refusal, has_variable, nearest
from kubectl_fluxdiff.model.builtin_kinds import Release, builtin_kinds, builtin_versions
from kubectl_fluxdiff.model.controllers import Flux
from kubectl_fluxdiff.model.flux_releases import SUPPORTED, name_of
from kubectl_fluxdiff.model.flux_schemas import flux_kinds, served_versions
from kubectl_fluxdiff.model.objects import ObjectId, defined_kind, version_of
from kubectl_fluxdiff.support.documents import Json, mappings_at, text_at

_VERSION = re.compile(r"v(\d+)(?:(alpha|beta)(\d+))?")


class _Span(NamedTuple):
    """The releases of Kubernetes that serve one version of a kind."""

    kind: str
    api_version: str
    introduced: Release | None
    removed: Release | None

    def covers(self, release: Release) -> bool:
        return (self.introduced or release) <= release and not (self.removed and self.removed <= release)


# k8s.io/api never had these, or has them no more. The removals are those of Kubernetes' deprecation guide.
_OUTSIDE_THE_TABLE = (
    _Span("APIService", "apiregistration.k8s.io/v1", (1, 10), None),
    _Span("APIService", "apiregistration.k8s.io/v1beta1", None, (1, 22)),
    _Span("CustomResourceDefinition", "apiextensions.k8s.io/v1", (1, 16), None),
    _Span("CustomResourceDefinition", "apiextensions.k8s.io/v1beta1", None, (1, 22)),
    _Span("HorizontalPodAutoscaler", "autoscaling/v2beta1", None, (1, 25)),
    _Span("HorizontalPodAutoscaler", "autoscaling/v2beta2", None, (1, 26)),
    _Span("PodSecurityPolicy", "extensions/v1beta1", None, (1, 16)),
    _Span("PodSecurityPolicy", "policy/v1beta1", None, (1, 25)),
)


def why_not_served(manifest: Json, kube_version: str | None, crd: Json | None = None) -> str | None:
    """Return None if the version is served, or if neither `kube_version` nor `crd` shows that it is not."""
    id, api_version = ObjectId.of(manifest), text_at(manifest, "apiVersion")
    if has_variable(api_version):
        return None
    if crd and defined_kind(crd) == id.type:
        return _not_by_crd(id, version_of(manifest), crd)
    if reason := _misspelt(id, api_version):
        return reason
    match = re.match(r"v?(\d+)\.(\d+)", kube_version or "")
    return _not_by_release(id, api_version, (int(match[1]), int(match[2]))) if match else None


def not_served_by_flux(manifest: Json, flux: Flux) -> Refusal | None:
    """Refuse a version of one of Flux's kinds that this release lacks."""
    id, api_version = ObjectId.of(manifest), text_at(manifest, "apiVersion")
    served = served_versions(id.type, flux.version) if id.type.is_of_toolkit else []
    if not served or api_version in served or flux.version[:2] not in SUPPORTED:
        return None
    message = (
        f"Flux {name_of(flux.version)} does not serve {id.kind} in {api_version}; use {max(served, key=_maturity)}"
    )
    refusal = Refusal(("apiVersion",), message)
    return refusal if flux.is_known else refusal.unless("the cluster runs another Flux")


def _not_by_crd(id: ObjectId, version: str, crd: Json) -> str | None:
    served = [text_at(entry, "name") for entry in mappings_at(crd, "spec", "versions") if entry.get("served")]
    if not served or version in served or "" in served:
        return None
    return f"the CRD of {id.kind} does not serve {id.group}/{version}; use {id.group}/{max(served, key=_maturity)}"


def _misspelt(id: ObjectId, api_version: str) -> str | None:
    """A CRD's group has a dot, so no cluster has other kinds in a group without one. A newer Kubernetes may."""
    if builtin_versions(id.type) or has_variable(id.kind):
        return None
    if id.type.is_of_flux:
        spans = [_Span(kind, api, None, None) for kind, api in flux_kinds(id.group)]
    else:
        spans = [span for span in _spans() if "." not in id.group or _group_of(span) == id.group]
    if any((_group_of(span), span.kind) == id.type for span in spans):
        return None
    # Only a slip of about one letter counts, so that a new kind does not pass for a misspelt one.
    served = [span for span in spans if not span.removed and abs(len(span.kind) - len(id.kind)) <= 1]
    if not (kind := nearest(id.kind, (span.kind for span in served))):
        return None
    meant = max((span.api_version for span in served if span.kind == kind), key=_maturity)
    maker = "Flux" if id.type.is_of_flux else "Kubernetes"
    return f"{maker} has no {id.kind} in {api_version}; did you mean {kind} in {meant}?"


def _group_of(span: _Span) -> str:
    return span.api_version.rpartition("/")[0]


def _not_by_release(id: ObjectId, api_version: str, release: Release) -> str | None:
    spans = [span for span in _spans() if span.kind == id.kind]
    own = next((span for span in spans if span.api_version == api_version), None)
    subject = f"{id.kind} in {api_version}"
    if own is None:
        # The table lacks some alpha and beta versions of the past, but no stable one.
        in_group = id.group in map(_group_of, spans)
        if not in_group or release > _newest() or not re.search(r"(^|/)v\d+$", api_version):
            return None
        reason = f"does not serve {subject}"
    elif own.removed and own.removed <= min(release, _newest()):
        # A removal after the newest known release is only a plan, and plans are often put off.
        reason = f"no longer serves {subject}, which was removed in {_text(own.removed)}"
    elif own.introduced and release < own.introduced:
        reason = f"does not serve {subject}, which arrives in {_text(own.introduced)}"
    else:
        return None
    others = [span.api_version for span in spans if span.covers(release) and span.introduced]
    advice = f"; use {max(others, key=_maturity)}" if others else ""
    return f"Kubernetes {_text(release)} {reason}{advice}"


def _each_span() -> Iterator[_Span]:
    for versions in builtin_kinds().values():
        yield from (_Span(entry.kind.name, entry.api_version, entry.introduced, entry.removed) for entry in versions)
    yield from _OUTSIDE_THE_TABLE


@cache
def _spans() -> list[_Span]:
    return list(_each_span())


@cache
def _newest() -> Release:
    return max(span.introduced for span in _spans() if span.introduced)


def _maturity(api_version: str) -> tuple[int, ...]:
    """Kubernetes' order of versions: stable above beta above alpha, and then by number."""
    match = _VERSION.fullmatch(api_version.rpartition("/")[2])
    return (("alpha", "beta", None).index(match[2]), int(match[1]), int(match[3] or 0)) if match else ()


def _text(release: Release) -> str:
    return f"{release[0]}.{release[1]}"

"""The kinds in client-go's scheme, and the fields of their Go types.

scripts/derive_builtin_types.py writes builtin_types.txt, which has two parts with an empty line between them:

    API_VERSION KIND STRUCT namespaced|cluster INTRODUCED REMOVED
    STRUCT NAME:TYPE NAME:TYPE ...

After a field's name, `?` means omitempty and `!` means omitzero. A type is a struct, a scalar of go_scalars.py, or
another type after `*` (a pointer), `[]` (a slice) or `{}` (a map). A release that the source does not give is `-`.
"""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from kubectl_fluxdiff.model.objects import CRD, Kind
from kubectl_fluxdiff.support.documents import Json, text_at

Release = tuple[int, int]
"""The major and minor number of a Kubernetes version."""
KUBE_VERSION = re.compile(r"v?(\d+)\.(\d+)(?:\.\d+(?:[-+][\w.+-]+)?)?")
# client-go's scheme lacks the first two, although every cluster serves them. The rest are common custom kinds.
_CLUSTER_SCOPED = frozenset(
    [
        CRD,
        Kind("apiregistration.k8s.io", "APIService"),
        Kind("cert-manager.io", "ClusterIssuer"),
        Kind("external-secrets.io", "ClusterExternalSecret"),
        Kind("external-secrets.io", "ClusterSecretStore"),
        Kind("gateway.networking.k8s.io", "GatewayClass"),
        Kind("kyverno.io", "ClusterPolicy"),
        Kind("nvidia.com", "ClusterPolicy"),
        Kind("snapshot.storage.k8s.io", "VolumeSnapshotClass"),
    ]
)


class BuiltinKind(NamedTuple):
    """One version of a built-in kind."""

    kind: Kind
    api_version: str
    struct: str
    namespaced: bool
    introduced: Release | None
    removed: Release | None
    """The first release that does not serve it. For an alpha or beta version, that may be a plan for the future."""


class Field(NamedTuple):
    type: str
    omit_empty: bool
    omit_zero: bool


def builtin_kind(manifest: Json) -> BuiltinKind | None:
    """The entry for the apiVersion and kind of `manifest`, if it has one."""
    api_version = text_at(manifest, "apiVersion")
    versions = builtin_versions(Kind(api_version.rpartition("/")[0], text_at(manifest, "kind")))
    return next((version for version in versions if version.api_version == api_version), None)


def builtin_versions(kind: Kind) -> tuple[BuiltinKind, ...]:
    """Return every version of `kind`. Custom kinds, CustomResourceDefinition and APIService have none."""
    return builtin_kinds().get(kind, ())


@cache
def builtin_kinds() -> Mapping[Kind, tuple[BuiltinKind, ...]]:
    kinds: dict[Kind, tuple[BuiltinKind, ...]] = {}
    for line in _parts()[0].splitlines():
        api_version, name, struct, scope, introduced, removed = line.split()
        kind = Kind(api_version.rpartition("/")[0], name)
        entry = BuiltinKind(kind, api_version, struct, scope == "namespaced", _release(introduced), _release(removed))
        kinds[kind] = (*kinds.get(kind, ()), entry)
    return kinds


@cache
def fields_of(struct: str) -> Mapping[str, Field]:
    """A struct's fields by their JSON names, with those of its inline structs."""
    pairs = (word.split(":") for word in _struct_lines()[struct].split())
    return {name.rstrip("?!"): Field(type, "?" in name, "!" in name) for name, type in pairs}


@cache
def _struct_lines() -> dict[str, str]:
    return {name: fields for name, _, fields in (line.partition(" ") for line in _parts()[1].splitlines())}


@cache
def _parts() -> list[str]:
    return Path(__file__).with_name("builtin_types.txt").read_text(encoding="utf-8").split("\n\n")


def _release(text: str) -> Release | None:
    major, _, minor = text.partition(".")
    return (int(major), int(minor)) if minor else None


def is_cluster_scoped(kind: Kind) -> bool:
    return kind in _CLUSTER_SCOPED or any(not version.namespaced for version in builtin_versions(kind))

"""What differs between the releases of Flux. To support the next one, add a row, and derive its schemas."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from kubectl_fluxdiff.support.records import record

Version = tuple[int, int, int]


@record
class Rules:
    """How the controllers behave. The defaults are those of the oldest supported release."""

    gates_on: frozenset[str] = frozenset()
    """The feature gates that are on unless a flag turns them off."""
    lists_skipped_objects: bool = False
    """The inventory also lists an object that is skipped, so that one is pruned when it leaves git."""
    is_strict_in_every_form: bool = False
    """StrictPostBuildSubstitutions also refuses an unset variable in a form such as `${name^^}`."""
    merges_images: bool = False
    """An entry of `spec.images` keeps the other fields of the kustomization file's entry."""
    has_helm_4: bool = False
    """A new release is applied on the server side."""
    post_renders_hooks: bool = False
    forces_under_server_side: bool = True
    """`upgrade.force` goes to Helm even with server-side apply, and Helm refuses the two together."""
    applies_any_kind_in_crds: bool = True
    """An object in a chart's `crds/` is applied even if it is no CRD."""
    reads_underscore_as_plus: bool = False
    """A range of versions matches the tags of an OCI chart in which `_` stands for `+`."""
    retries_refused_prunes: bool = False
    """An object that could not be deleted stays in the inventory, so its Kustomization keeps failing."""
    excludes_by_name: bool = False
    """An ArtifactGenerator's `exclude` pattern that has no slash fits a name at any depth."""
    excludes_from_either_root: bool = False
    """Such a pattern starts at the source's root or at the rule's folder, and not at each folder that is matched."""


class Row(NamedTuple):
    flux: Version
    kustomize_controller: Version
    helm_controller: Version
    changes: Mapping[str, Any]


STRICT = "StrictPostBuildSubstitutions"
RELEASES = (
    Row((2, 7, 0), (1, 7, 0), (1, 4, 0), {}),
    Row((2, 8, 0), (1, 8, 0), (1, 5, 0), {"has_helm_4": True, "excludes_by_name": True}),
    Row((2, 8, 6), (1, 8, 4), (1, 5, 4), {"forces_under_server_side": False}),
    Row((2, 8, 7), (1, 8, 5), (1, 5, 4), {"lists_skipped_objects": True}),
    Row((2, 8, 8), (1, 8, 5), (1, 5, 5), {"applies_any_kind_in_crds": False, "reads_underscore_as_plus": True}),
    Row(
        (2, 9, 0),
        (1, 9, 0),
        (1, 6, 0),
        {
            "gates_on": frozenset([STRICT]),
            "is_strict_in_every_form": True,
            "post_renders_hooks": True,
            "retries_refused_prunes": True,
            "excludes_from_either_root": True,
        },
    ),
    Row((2, 9, 3), (1, 9, 4), (1, 6, 3), {"merges_images": True}),
)

LATEST_PATCH = 999
"""Stands for the third number of a version that is given as `2.8`."""
SUPPORTED = tuple(dict.fromkeys(row.flux[:2] for row in RELEASES))
NEWEST: Version = (*SUPPORTED[-1], LATEST_PATCH)
_VERSION = re.compile(r"v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4})(?:[-+][\w.+-]+)?|\.x)?")


def parsed(text: str) -> Version | None:
    found = _VERSION.fullmatch(text)
    return (int(found[1]), int(found[2]), int(found[3] or LATEST_PATCH)) if found else None


def name_of(version: tuple[int, ...]) -> str:
    return f"{version[0]}.{version[1]}"


def nearest_supported(version: Version) -> tuple[int, int]:
    return min(max(version[:2], SUPPORTED[0]), SUPPORTED[-1])


@cache
def rules_of(version: Version) -> Rules:
    return Rules(**{name: value for row in RELEASES if row.flux <= version for name, value in row.changes.items()})


def release_with(controller: str, version: Version) -> Version | None:
    """The release of Flux that has a version of a controller. Their minor numbers rise together."""
    own = [(row.flux, getattr(row, controller.replace("-", "_"))) for row in RELEASES]
    if found := [flux for flux, since in own if since[:2] == version[:2] and since <= version]:
        return found[-1]
    (major, minor, _), first = own[0]
    return (major, minor + version[1] - first[1], LATEST_PATCH) if version[0] == first[0] else None

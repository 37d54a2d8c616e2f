"""The schemas of Flux's own kinds, for each supported release.

scripts/derive_flux_schemas.py writes flux_schemas.txt, in which each line is `RELEASES API_VERSION KIND SCHEMA`.
A schema is JSON as `reduced` in forecast/api_server/definitions.py gives it.
"""

import json
from functools import cache
from pathlib import Path

from kubectl_fluxdiff.model.flux_releases import NEWEST, Version, name_of, nearest_supported
from kubectl_fluxdiff.model.objects import Kind
from kubectl_fluxdiff.support.documents import Json

OPERATOR_RELEASE = "Flux Operator 0.58"
TABLE = Path(__file__).with_name("flux_schemas.txt")


@cache
def flux_schema(api_version: str, kind: str, version: Version = NEWEST) -> Json | None:
    text = _served(kind, version).get(api_version) if "fluxcd" in api_version else None
    return json.loads(text) if text else None


def served_versions(kind: Kind, version: Version) -> list[str]:
    """The API versions in which a release of Flux serves a kind."""
    return [own for own in _served(kind.name, version) if own.partition("/")[0] == kind.group]


def flux_kinds(group: str) -> set[tuple[str, str]]:
    """The kinds of one of Flux's groups in any release, each with an API version."""
    return {(name, api) for _, api, name, _ in _rows() if api.partition("/")[0] == group}


def _served(kind: str, version: Version) -> dict[str, str]:
    release = name_of(nearest_supported(version))
    return {api: schema for releases, api, name, schema in _rows() if name == kind and release in releases.split(",")}


@cache
def _rows() -> list[list[str]]:
    return [line.split(" ", 3) for line in TABLE.read_text(encoding="utf-8").splitlines()]

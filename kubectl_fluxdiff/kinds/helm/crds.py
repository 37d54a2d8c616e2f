"""The CRDs in the `crds/` folders of a chart and its subcharts. No post-renderer sees them."""

import codecs
import hashlib
import re
from collections.abc import Mapping, Set
from functools import lru_cache

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.helm.capabilities import crd_api_versions
from kubectl_fluxdiff.kinds.helm.manifest import read_manifest
from kubectl_fluxdiff.model.objects import CRD, ObjectId
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.errors import FluxdiffError

_CRD_FILE = re.compile(r"(?:charts/[^/]+/)*crds/.*\.(?i:ya?ml|json)")


class CrdFiles:
    """The parsed CRD files of one chart.

    The methods take `enabled`, which holds the SHA-256 of each file that belongs to the chart itself or to a subchart
    that is switched on.
    """

    def __init__(self, files: Mapping[str, bytes], *, any_kind: bool) -> None:
        """Without `any_kind`, whatever is no CRD is ignored."""
        self._parsed: dict[str, list[Json] | FluxdiffError] = {}
        # Helm applies a chart's own CRDs before those of its subcharts.
        for path in sorted(filter(_CRD_FILE.fullmatch, files), key=lambda path: (path.startswith("charts/"), path)):
            content = files[path].removeprefix(codecs.BOM_UTF8)
            self._parsed[hashlib.sha256(content).hexdigest()] = _parse(path, content, any_kind)

    def api_versions(self, enabled: Set[str] | None = None) -> set[str]:
        """Return the APIs that the CRDs add. With no `enabled`, every file counts."""
        files = (crds for digest, crds in self._parsed.items() if enabled is None or digest in enabled)
        return {api for crds in files if isinstance(crds, list) for crd in crds for api in crd_api_versions(crd)}

    def objects(self, enabled: Set[str], *, strict: bool) -> list[Json]:
        """`strict` makes a file that cannot be parsed an error, as it is for Flux unless the policy is Skip."""
        found: dict[ObjectId, Json] = {}
        for crds in (crds for digest, crds in self._parsed.items() if digest in enabled):
            if isinstance(crds, list):
                found |= {ObjectId.of(crd): crd for crd in crds}
            elif strict:
                raise crds
        return list(found.values())


# Both sides of a review have most of their CRDs in common, and these are a chart's largest files.
@lru_cache(maxsize=256)
def _parse(path: str, content: bytes, any_kind: bool) -> list[Json] | FluxdiffError:
    try:
        return [manifest for manifest in read_manifest(content) if any_kind or ObjectId.of(manifest).type == CRD]
    except yamlio.YamlError as error:
        return FluxdiffError(f"{path}: {error.message}", file=path, line=error.line)

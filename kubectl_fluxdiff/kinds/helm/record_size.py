"""Whether a release fits into the Secret in which Helm records it (helm's storage/driver encodeRelease)."""

import base64
import json
import zlib
from collections.abc import Callable, Iterator, Mapping

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.helm.charts import default_values
from kubectl_fluxdiff.kinds.helm.gathering import ReleaseInputs
from kubectl_fluxdiff.kinds.helm.values import resolved
from kubectl_fluxdiff.model.problems import FieldProblem, Problem
from kubectl_fluxdiff.model.rendering import Part, Rendering
from kubectl_fluxdiff.sources.ignore_rules import is_hidden, parse_rules
from kubectl_fluxdiff.support.documents import Json, to_bytes
from kubectl_fluxdiff.support.unknown import as_written

_SECRET_BYTES = 1 << 20
_DOUBT = 0.05
"""Our YAML and our compression differ a little from Helm's."""
_PARSED = ("Chart.yaml", "Chart.lock", "values.yaml")


def size_problems(inputs: ReleaseInputs, files: Mapping[str, bytes], rendering: Rendering) -> Iterator[Problem]:
    objects = [r.content for r in (*rendering.objects, *rendering.delete_hooks) if r.part in (Part.MANIFEST, Part.HOOK)]

    def share(dump: Callable[[Json], str], level: int) -> float:
        record = {
            "files": [{"name": name, "data": base64.b64encode(files[name]).decode()} for name in _recorded(files)],
            "values": default_values(files),
            "config": resolved(inputs.values),
            "manifest": "---\n".join(map(dump, objects)),
        }
        # The Secret holds the compressed record as base64 text.
        return len(zlib.compress(to_bytes(json.dumps(record, default=str)), level)) * 4 / 3 / _SECRET_BYTES

    # Each estimate is slower than the one before it, and nearly all releases stop at the first.
    plain = sum(map(len, files.values())) + len(repr((objects, inputs.values)))
    if plain < _SECRET_BYTES / 2 or share(repr, 1) < 0.8:
        return
    if (size := share(lambda manifest: yamlio.dump(as_written(manifest)), 9)) > 1 - _DOUBT:
        is_certain = size > 1 + _DOUBT
        yield FieldProblem(
            "error" if is_certain else "warning",
            f"{inputs.release.id}: Helm {'cannot' if is_certain else 'may fail to'} record the release, which takes "
            f"about {size:.2f} MiB where a Secret holds 1 MiB; leave large files out of the chart, or split it",
            subject=inputs.release.id,
        )


def _recorded(files: Mapping[str, bytes]) -> Iterator[str]:
    """Helm leaves the subcharts' files out of the record, and never packages what `.helmignore` lists."""
    ignored = parse_rules(files.get(".helmignore", b"").decode(errors="replace").splitlines(), "in .helmignore")
    own = (name for name in files if name not in _PARSED and not name.startswith("charts/"))
    return (name for name in own if not is_hidden(ignored, name, False))

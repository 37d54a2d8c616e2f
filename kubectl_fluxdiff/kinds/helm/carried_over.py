"""What an upgrade takes from the previous release: preserved values, and a chart that was not packaged again."""

import posixpath
from collections.abc import Callable, Mapping
from typing import Any

from kubectl_fluxdiff.adapters.helm_storage import DeployedRelease
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.helm.charts import Chart, default_values, has_edited_subcharts
from kubectl_fluxdiff.kinds.helm.decision import Decision
from kubectl_fluxdiff.kinds.helm.gathering import ReleaseInputs
from kubectl_fluxdiff.kinds.helm.values import Confidential, with_credentials_marked
from kubectl_fluxdiff.support.documents import FieldPath, Json, keys_of, leaves, map_leaves, merge_maps, to_bytes
from kubectl_fluxdiff.support.paths import clamp

Files = dict[str, bytes]


def files_and_values(inputs: ReleaseInputs, decision: Decision, read: Callable[[Chart], Files]) -> tuple[Files, Json]:
    """The chart that Helm renders, and the values that it gives to it."""
    files, values = _after_previous(inputs, decision, read)
    # A credential in `valuesFiles` is given as a value too, so that the twin hides what is made of it.
    secret = _split(with_credentials_marked(default_values(files)))[1] if inputs.chart.values_files else {}
    return files, merge_maps(secret, values)


def _after_previous(inputs: ReleaseInputs, decision: Decision, read: Callable[[Chart], Files]) -> tuple[Files, Json]:
    previous, values = decision.previous, inputs.values
    preserves = decision.upgrades and inputs.release.preserves_values
    if preserves:
        values = _over(decision.previous_values, values)
    if isinstance(previous, ReleaseInputs) and decision.ignores_edits:
        return read(previous.chart), values
    files = read(inputs.chart)
    # Helm's reuseValues keeps the previous chart's defaults too, in place of the new chart's.
    if isinstance(previous, ReleaseInputs) and preserves:
        return files | {"values.yaml": read(previous.chart).get("values.yaml", b"")}, values
    if not (isinstance(previous, DeployedRelease) and (preserves or decision.ignores_edits)):
        return files, values
    public, secret = _split(_marked_defaults(previous, files))
    if decision.ignores_edits:
        # Helm's record lacks the subcharts, so git must tell what they were.
        files = read(inputs.chart.at_source) if has_edited_subcharts(inputs.chart) else files
        files = {path: content for path, content in files.items() if not path.startswith("templates/")}
        files |= {clamp(path): to_bytes(text) for path, text in {**previous.files, **previous.templates}.items()}
    return files | {"values.yaml": yamlio.dump(public).encode()}, merge_maps(secret, values)


def _over(old: Json, new: Json) -> Json:
    """Merge `new` over `old`.

    A null does not remove a preserved value, because Helm makes the previous values the defaults as well.
    """
    merged = dict(old)
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            merged[key] = _over(old[key], value)
        elif key not in old or value not in (None, Confidential(None)):
            merged[key] = value
    return merged


def _marked_defaults(deployed: DeployedRelease, files: Mapping[str, bytes]) -> Json:
    """An earlier upgrade may have mixed secret values in, so a default is public only if the chart still has it."""
    if deployed.revision == 1:
        return deployed.default_values
    values_files = (default_values(files, path) for path in files if posixpath.basename(path) == "values.yaml")
    public = {(keys_of(path)[-1], leaf) for values in values_files for path, leaf in leaves(values)}

    def mark(path: FieldPath, leaf: Any) -> Any:
        return leaf if leaf is None or (keys_of(path)[-1], leaf) in public else Confidential(leaf)

    marked: Json = map_leaves(deployed.default_values, mark)
    return marked


def _split(values: Json) -> tuple[Json, Json]:
    """The public values, which may be written to the chart's folder, and the secret ones, which may not."""
    public: Json = {}
    secret: Json = {}
    for key, value in values.items():
        if not any(isinstance(leaf, Confidential) for _, leaf in leaves(value)):
            public[key] = value
        elif isinstance(value, dict):
            public[key], secret[key] = _split(value)
        else:
            secret[key] = value
    return public, secret

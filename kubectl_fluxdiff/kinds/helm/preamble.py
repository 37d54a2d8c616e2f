"""A template that we add to a chart, to set what `helm template` has no flag for.

It runs before the chart's own templates, and changes the maps that they all share.
"""

import json
import re
from collections.abc import Iterable

from kubectl_fluxdiff.support.documents import FieldPath

# Helm runs the templates with the most slashes in their paths first, counting those of subcharts.
PATH = f"templates/{'z/' * 32}fluxdiff.yaml"
SORTED_VALUES = "fluxdiff.sortedValues"
"""It takes a map that has another under `map`, adds that one's values in the order of their keys, and says where."""

_CRD_LINE = re.compile(r"^# enabled CRD file: ([0-9a-f]{64})$", re.MULTILINE)
_TEMPLATE = """\
{{- define "fluxdiff.sortedValues" }}{{ $list := list }}
{{- range keys .map | sortAlpha }}{{ $list = append $list (index $.map .) }}{{ end }}
{{- $_ := set . "list" $list }}list{{ end }}
{{- define "fluxdiff.eachChart" }}
GLOBALS
{{- range $path, $content := .Files }}{{ if hasPrefix "crds/" $path }}
# enabled CRD file: {{ toString $content | sha256sum }}
{{- end }}{{ end }}
{{- range .Subcharts }}{{ template "fluxdiff.eachChart" . }}{{ end }}
{{- end }}
SETTINGS
# This document follows every built-in kind, so that it is the one whose end helm trims.
{{ template "fluxdiff.eachChart" . }}
"""


def preamble(revision: int, is_upgrade: bool, integers: Iterable[FieldPath]) -> bytes:
    """`integers` are converted here because `--set` would put the values, which may be secret, on a command line."""
    release = {"Revision": revision, "IsUpgrade": is_upgrade, "IsInstall": not is_upgrade}
    settings = [f'(set .Release "{key}" {json.dumps(value)})' for key, value in release.items()]
    # Each subchart has its own copy of the global values.
    in_each_chart: list[str] = []
    for path in integers:
        expressions = in_each_chart if path[0] == "global" else settings
        expressions.append(_converted(".Values", path))
    before, between, after = re.split("GLOBALS|SETTINGS", _TEMPLATE)
    return "".join([before, _actions(in_each_chart), between, _actions(settings), after]).encode()


def enabled_crd_files(output: str) -> frozenset[str]:
    """The digests that the preamble printed. Only helm knows which subcharts the values switch on."""
    return frozenset(_CRD_LINE.findall(output))


def _actions(expressions: list[str]) -> str:
    return "".join(f"{{{{- $_ := {expression} }}}}" for expression in expressions)


def _converted(node: str, path: FieldPath) -> str:
    """An expression for `node` with an int64 at `path`. A map is changed in place, and a list has to be rebuilt."""
    if not path:
        return f"(int64 {node})"
    step = json.dumps(path[0], ensure_ascii=False)
    child = _converted(f"(index {node} {step})", path[1:])
    if isinstance(path[0], str):
        return f"(set {node} {step} {child})"
    return f"(concat (slice {node} 0 {step}) (list {child}) (slice {node} {path[0] + 1}))"

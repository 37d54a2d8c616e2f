"""KUBECTL_EXTERNAL_DIFF: the user's own program, on two folders of sanitized objects."""

import re
import shlex

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.printers.terminal import Line, render
from kubectl_fluxdiff.printers.yaml_lines import yaml_lines
from kubectl_fluxdiff.report import DiffReport


def run_external_diff(command: str, report: DiffReport, runtime: Runtime) -> str:
    sides = (report.baseline, "merged")
    files = {}
    for entry in report.objects():
        id = entry.id
        name = ".".join(filter(None, (entry.api_version, id.kind, id.namespace, id.name)))
        for side, manifest in zip(sides, (entry.before, entry.after), strict=True) if entry.after else ():
            text = render((Line(line) for line, _ in yaml_lines(manifest or {})), colour=False)
            files[f"{side}/{re.sub(r'[^A-Za-z0-9_-]', '.', name)[-200:]}"] = text.encode()
    if not files:
        return ""
    with runtime.folder(files) as folder:
        done = runtime.run([*shlex.split(command), *(folder / side for side in sides)], may_prompt=True)
    if done.code > 1:
        raise FluxdiffError(f"KUBECTL_EXTERNAL_DIFF failed with exit status {done.code}: {done.stderr}")
    return done.stdout.decode(errors="replace")

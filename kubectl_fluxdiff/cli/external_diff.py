"""KUBECTL_EXTERNAL_DIFF: the user's own program, on two folders of sanitized objects."""

import hashlib
import shlex
import sys
from urllib.parse import quote

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.model.report import DiffReport, ObjectReport
from kubectl_fluxdiff.printers.terminal import Line, render
from kubectl_fluxdiff.printers.unified import yaml_lines
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.errors import FluxdiffError

_LONGEST_FILE_NAME = 200


def run_external_diff(command: str, report: DiffReport, runtime: Runtime) -> str:
    """Return what the program printed. On a terminal it prints directly, so that its colours and keys work."""
    try:
        program = shlex.split(command) or ["diff", "-u"]
    except ValueError as error:
        raise FluxdiffError(f"cannot read KUBECTL_EXTERNAL_DIFF: {str(error).lower()}") from None
    # A side may be named after a cluster's folder, which must not become a path here.
    sides = [quote(side.replace("/", "."), safe="", errors="replace").lstrip(".") or "root" for side in report.sides]
    files = {
        f"{side}/{_file_name(entry, section.cluster if report.spans_clusters else '')}": _text(manifest)
        for section in report.kustomizations
        for entry in section.objects
        if entry.after
        for side, manifest in zip(sides, (entry.before, entry.after), strict=True)
    }
    if not files:
        return ""
    on_terminal = bool(sys.stdout and sys.stdout.isatty())
    with runtime.folder(files) as folder:
        done = runtime.run(
            [*program, *(folder / side for side in sides)],
            stdin=None if on_terminal else b"",
            may_prompt=True,
            show_stdout=on_terminal,
            show_stderr=True,
        )
    if done.code > 1:
        raise FluxdiffError(f"KUBECTL_EXTERNAL_DIFF failed with exit status {done.code}")
    return done.stdout.decode(errors="replace")


def _file_name(entry: ObjectReport, cluster: str) -> str:
    """kubectl's group.version.Kind.namespace.name, after the cluster if there are several."""
    parts = (
        cluster.replace("/", "."),
        entry.api_version.replace("/", "."),
        entry.id.kind,
        entry.id.namespace,
        entry.id.name,
    )
    name = quote(".".join(filter(None, parts)), safe="", errors="replace")
    if len(name) <= _LONGEST_FILE_NAME:
        return name
    return f"{name[:_LONGEST_FILE_NAME]}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def _text(manifest: Json | None) -> bytes:
    return render((Line(line) for line, _ in yaml_lines(manifest)), colour=False).encode() if manifest else b""

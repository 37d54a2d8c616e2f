"""The page carries the report as JSON, and page.js shows it. No text of the checkout ever becomes markup."""

import base64
import hashlib
import json
from pathlib import Path
from string import Template

from kubectl_fluxdiff.model.report import Action, DiffReport, KustomizationReport, ObjectReport, Risk
from kubectl_fluxdiff.printers.problems import describe, problems_of
from kubectl_fluxdiff.printers.sharing import charts_of, where
from kubectl_fluxdiff.printers.summary import all_clear
from kubectl_fluxdiff.printers.terminal import printable
from kubectl_fluxdiff.printers.text import message_of, skipped_by_reason
from kubectl_fluxdiff.printers.unified import has_diff, hunks
from kubectl_fluxdiff.support.documents import Json


def html(report: DiffReport, verdict: str) -> str:
    folder = Path(__file__).parent
    script, style, frame = (folder.joinpath(f"page.{end}").read_text(encoding="utf-8") for end in ("js", "css", "html"))
    data = json.dumps(_data(report, verdict), separators=(",", ":")).replace("<", "\\u003c")
    policy = f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}"
    return Template(frame).substitute(policy=policy, style=style, data=data, script=script)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _data(report: DiffReport, verdict: str) -> Json:
    objects = [
        _object(entry, section, report)
        for section in report.kustomizations
        for entry in section.objects
        if entry.action is not Action.UNCHANGED
    ]
    problems = [[problem.severity, printable(describe(problem))] for problem in problems_of(report)]
    skipped = [["skipped", printable(f"{', '.join(names)}: {why}")] for why, names in skipped_by_reason(report).items()]
    return {
        "verdict": printable(verdict),
        "allClear": all_clear(report),
        "problems": sorted(problems, key=lambda problem: problem[0]) + skipped,
        "charts": [[release + where(own, report), *rest] for (release, *rest), own in charts_of(report).items()],
        "riskOrder": list(Risk),
        "objects": objects,
    }


def _object(entry: ObjectReport, section: KustomizationReport, report: DiffReport) -> Json:
    lines = hunks(entry, report.context_lines, whole_lines=True) if has_diff(entry) else ()
    release = f" › HelmRelease {entry.helm_release}" if entry.helm_release else ""  # noqa: RUF001
    return {
        "cluster": printable(section.cluster),
        "owner": printable(f"{section.id.kind} {section.id.key}{release}"),
        "kind": printable(entry.id.kind),
        "name": printable(str(entry.id)),
        "action": entry.action,
        "word": printable(report.word_for(entry.action)),
        "message": printable("; ".join(filter(None, (message_of(entry), entry.chart_labels)))),
        "risks": [[risk, printable(reason)] for risk, reason in entry.risks],
        "diff": "\n".join(printable(line.text) for line in lines),
    }

"""Problems and risks as SARIF 2.1.0, for code scanning."""

import re
from dataclasses import replace
from urllib.parse import quote

from kubectl_fluxdiff import __version__
from kubectl_fluxdiff.model.report import DiffReport, Risk
from kubectl_fluxdiff.printers.problems import describe, problems_of
from kubectl_fluxdiff.printers.sharing import clusters_of, where
from kubectl_fluxdiff.printers.text import names_of, risks_of
from kubectl_fluxdiff.support.documents import Json

_RULES = {
    "error": "Flux will not get through the change",
    "warning": "The change may not do what its author means",
    "not-judged": "A part of the change could not be judged",
    Risk.DATA_LOSS: "Something that holds data is deleted or replaced",
    Risk.DANGLING: "A reference names something that nothing provides",
    Risk.MALFORMED: "A file in a ConfigMap does not parse",
    Risk.OUTAGE: "A workload or a Service is left without pods",
    Risk.IMMUTABLE: "A field that cannot change does",
    Risk.IN_USE: "Something that is deleted is still needed",
    Risk.PRIVILEGE: "Rights or access to the host grow",
    Risk.MAJOR: "A chart or an image moves to another major version, or goes back",
    Risk.RESTART: "Pods roll",
}


def sarif_document(report: DiffReport, verdict: str) -> Json:
    def result(rule: str, level: str, text: str, file: str | None, line: int | None) -> Json:
        # Code scanning drops a result that has no place, so the root of the checkout stands for the whole.
        place: Json = {"artifactLocation": {"uri": quote(file or ".", errors="replace"), "uriBaseId": "%SRCROOT%"}}
        place["region"] = {"startLine": (file and line) or 1}
        # SARIF reads braces as placeholders, and brackets as links.
        plain = re.sub(r"[\[\]\\]", r"\\\g<0>", text).replace("{", "{{").replace("}", "}}")
        return {"ruleId": rule, "level": level, "message": {"text": plain}, "locations": [{"physicalLocation": place}]}

    results = [
        result(problem.severity, problem.severity, describe(replace(problem, file=None)), problem.file, problem.line)
        for problem in problems_of(report)
    ]
    for (risk, reason), marked in risks_of(report).items():
        level, first = "note" if risk is Risk.RESTART else "warning", marked[0].entry
        text = f"{names_of(marked)}{where(clusters_of(marked), report)}: {reason}"
        results.append(result(risk.value, level, text, first.file, first.line))
    results += (result("not-judged", "warning", "this file was not judged", file, None) for file in report.unjudged)
    results += (result("not-judged", "warning", f"{id} was not judged", None, None) for id in report.owners_left_out())
    rules = [{"id": str(name), "shortDescription": {"text": text}} for name, text in _RULES.items()]
    tool = {"driver": {"name": "kubectl-fluxdiff", "version": __version__, "rules": rules}}
    run = {"tool": tool, "results": results, "properties": {"summary": verdict}}
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}

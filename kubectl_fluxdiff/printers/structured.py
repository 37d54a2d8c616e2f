"""Reports and manifests as JSON or YAML. docs/schema.json describes the reports."""

import json
from collections import Counter
from dataclasses import asdict

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import (
    Action,
    ChartChange,
    CheckReport,
    ComparisonReport,
    DiffReport,
    FieldChange,
    KustomizationReport,
    Link,
    ObjectReport,
    Row,
    TraceReport,
)
from kubectl_fluxdiff.printers.trace import field_document
from kubectl_fluxdiff.support.documents import Json, pointer_to

_REPEATED_FIELDS = {"Owner": "owners", "Patch": "patches", "Input": "inputs"}
_RESULTS = {
    Action.CONFIGURED: "different",
    Action.DELETED: "onlyInFirst",
    Action.CREATED: "onlyInSecond",
    Action.SKIPPED: "notCompared",
    Action.UNCHANGED: "same",
}


def serialise(document: Json, format: str) -> str:
    return json.dumps(document, indent=2) + "\n" if format == "json" else yamlio.dump(document, sort_keys=False)


def manifests_text(manifests: list[Json], format: str) -> str:
    if format == "json":
        return json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests}, indent=2, sort_keys=True) + "\n"
    return "".join(f"---\n{yamlio.dump(manifest)}" for manifest in manifests)


def diff_document(report: DiffReport) -> Json:
    return _report(
        "DiffReport",
        report.problems,
        summary={action.value: count for action, count in report.summary().items()},
        caveats=dict(Counter(key for entry in report.objects() for key in sorted({c.key for c in entry.caveats}))),
        **_present(unjudged=list(report.unjudged), unjudgedOwners=list(map(_identity, report.unjudged_owners))),
        **_present(unknownVariables=[{"name": name, "reason": why} for name, why in report.unknown_variables]),
        **_present(charts=list(map(_chart, report.charts))),
        kustomizations=[_kustomization(kustomization) for kustomization in report.kustomizations],
    )


def _chart(chart: ChartChange) -> Json:
    names = {"cluster": chart.cluster, "helmRelease": chart.release, "chart": chart.chart}
    return names | {"from": chart.old_version, "to": chart.new_version}


def comparison_document(report: ComparisonReport) -> Json:
    return _report(
        "ComparisonReport",
        report.problems,
        first=report.sides[0],
        second=report.sides[1],
        summary={_RESULTS[action]: count for action, count in report.summary().items()},
        versions=[
            {"type": v.type, "name": v.name, "object": _identity(v.id), "first": v.first, "second": v.second}
            for v in report.versions
        ],
        unrendered=[_identity(u.id) | {"cluster": u.cluster, "reason": u.reason} for u in report.unrendered],
        objects=[_compared(entry, section) for section in report.kustomizations for entry in section.objects],
    )


def _compared(entry: ObjectReport, section: KustomizationReport) -> Json:
    document = _object(entry)
    del document["action"]
    return (
        document | {"result": _RESULTS[entry.action], "owner": _identity(section.id)} | _present(remote=section.cluster)
    )


def check_document(report: CheckReport) -> Json:
    return _report("CheckReport", report.problems, files=report.files)


def rows_document(rows: list[Row], problems: tuple[Problem, ...]) -> Json:
    return _report("GetReport", problems, items=[row.cells for row in rows])


def trace_document(report: TraceReport) -> Json:
    traces = [
        {"object": _link(t.subject), "managed": t.managed, "chain": list(map(_link, t.chain))}
        | _present(blockers=list(map(_link, t.blockers)), field=t.field and field_document(t.field))
        for t in report.traces
    ]
    return _report("TraceReport", report.problems, traces=traces)


def _report(kind: str, problems: tuple[Problem, ...], **fields: object) -> Json:
    return {"apiVersion": "fluxdiff/v1", "kind": kind, **fields, "problems": list(map(_problem, problems))}


def _problem(problem: Problem) -> Json:
    place = _present(cluster=problem.cluster, kustomization=problem.kustomization, file=problem.file, line=problem.line)
    return {"severity": problem.severity, **place, "message": problem.message}


def _kustomization(kustomization: KustomizationReport) -> Json:
    return {
        "namespace": kustomization.id.namespace,
        "name": kustomization.id.name,
        "path": kustomization.path,
        "kind": kustomization.id.kind,
        "cluster": kustomization.cluster,
        **_present(skipped=kustomization.skip_reason, failed=kustomization.failed),
        "conditions": list(map(asdict, kustomization.conditions)),
        "objects": list(map(_object, kustomization.objects)),
    }


def _object(entry: ObjectReport) -> Json:
    return {
        "apiVersion": entry.api_version,
        **_identity(entry.id),
        "action": entry.action.value,
        "message": entry.message,
        "changes": list(map(_change, entry.changes)),
        **_present(
            manifest=entry.after if entry.before is None else None,
            caveats=sorted(caveat.key for caveat in entry.caveats),
            helmRelease=entry.helm_release,
            chartLabels=entry.chart_labels,
            heldUp=entry.held_up,
            risks=[risk.value for risk, _ in entry.risks],
            riskReasons={risk.value: reason for risk, reason in entry.risks},
            cause=entry.cause and entry.cause.value,
            driftedBy=entry.drifted_by,
            file=entry.file,
            line=entry.line,
        ),
    }


def _change(change: FieldChange) -> Json:
    document: Json = {"op": change.op, "path": pointer_to(change.path)}
    if change.op != "add":
        document["from"] = change.old
    if change.op != "remove":
        document["to"] = change.new
    return document


def _link(link: Link) -> Json:
    document = _identity(link.id)
    for name, value in link.fields:
        if name in _REPEATED_FIELDS:
            document.setdefault(_REPEATED_FIELDS[name], []).append(value)
        else:
            first, *rest = name.split()
            document[first.lower() + "".join(rest)] = value
    return document | _present(unreadable=link.unreadable, warnings=list(link.warnings))


def _identity(id: ObjectId) -> Json:
    return {"kind": id.kind, "namespace": id.namespace, "name": id.name}


def _present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}

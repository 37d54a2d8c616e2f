"""Reports and manifests as JSON or YAML. docs/schema.json describes the reports."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import (
    Action,
    BuiltObject,
    ChartChange,
    CheckReport,
    ComparisonReport,
    DiffReport,
    FieldChange,
    Judge,
    KustomizationReport,
    Link,
    ObjectReport,
    Row,
    TraceReport,
    ValidationReport,
)
from kubectl_fluxdiff.printers.terminal import printable
from kubectl_fluxdiff.printers.trace import field_document
from kubectl_fluxdiff.support.documents import Json, pointer_to

SOURCE_COMMENT = "# fluxdiff source: "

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


def manifests_text(objects: Iterable[BuiltObject], format: str) -> str:
    if format == "json":
        items = [built.manifest for built in objects]
        return json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=2, sort_keys=True) + "\n"
    return "".join(f"---\n{manifest_text(built)}" for built in objects)


def manifest_text(built: BuiltObject) -> str:
    comment = f"{SOURCE_COMMENT}{printable(built.source)}\n" if built.source else ""
    return comment + yamlio.dump(built.manifest)


def diff_document(report: DiffReport) -> Json:
    return report_document(
        "ValidationReport" if isinstance(report, ValidationReport) else "DiffReport",
        report.problems,
        judge=_judge(report.judge),
        flux=[
            {"cluster": f.cluster, "version": f.version, "origin": f.origin} | present(earlier=f.earlier)
            for f in report.flux
        ],
        summary={action.value: count for action, count in report.summary().items()},
        caveats=dict(Counter(key for entry in report.objects() for key in sorted({c.key for c in entry.caveats}))),
        **present(unjudged=list(report.unjudged), unjudgedOwners=list(map(identity, report.unjudged_owners))),
        **present(unknownVariables=[{"name": name, "reason": why} for name, why in report.unknown_variables]),
        **present(charts=list(map(_chart, report.charts))),
        kustomizations=[_kustomization(kustomization) for kustomization in report.kustomizations],
    )


def _judge(judge: Judge) -> Json:
    return {"name": judge.name} | present(context=judge.context, kubeVersion=judge.kube_version)


def _chart(chart: ChartChange) -> Json:
    names = {"cluster": chart.cluster, "helmRelease": chart.release, "chart": chart.chart}
    return names | {"from": chart.old_version, "to": chart.new_version}


def comparison_document(report: ComparisonReport) -> Json:
    return report_document(
        "ComparisonReport",
        report.problems,
        first=report.sides[0],
        second=report.sides[1],
        summary={_RESULTS[action]: count for action, count in report.summary().items()},
        versions=[
            {"type": v.type, "name": v.name, "object": identity(v.id), "first": v.first, "second": v.second}
            for v in report.versions
        ],
        unrendered=[identity(u.id) | {"cluster": u.cluster, "reason": u.reason} for u in report.unrendered],
        objects=[_compared(entry, section) for section in report.kustomizations for entry in section.objects],
    )


def _compared(entry: ObjectReport, section: KustomizationReport) -> Json:
    document = _object(entry)
    del document["action"]
    return (
        document | {"result": _RESULTS[entry.action], "owner": identity(section.id)} | present(remote=section.cluster)
    )


def check_document(report: CheckReport) -> Json:
    return report_document("CheckReport", report.problems, files=report.files)


def rows_document(rows: list[Row], problems: tuple[Problem, ...]) -> Json:
    return report_document("GetReport", problems, items=[row.cells for row in rows])


def trace_document(report: TraceReport) -> Json:
    traces = [
        {"object": _link(t.subject), "managed": t.managed, "chain": list(map(_link, t.chain))}
        | present(blockers=list(map(_link, t.blockers)), field=t.field and field_document(t.field), orphan=t.is_orphan)
        for t in report.traces
    ]
    return report_document("TraceReport", report.problems, traces=traces)


def report_document(kind: str, problems: tuple[Problem, ...], **fields: object) -> Json:
    return {"apiVersion": "fluxdiff/v1", "kind": kind, **fields, "problems": list(map(_problem, problems))}


def _problem(problem: Problem) -> Json:
    place = present(cluster=problem.cluster, kustomization=problem.kustomization, file=problem.file, line=problem.line)
    return {"severity": problem.severity, **place, "message": problem.message}


def _kustomization(kustomization: KustomizationReport) -> Json:
    return {
        "namespace": kustomization.id.namespace,
        "name": kustomization.id.name,
        "path": kustomization.path,
        "kind": kustomization.id.kind,
        "cluster": kustomization.cluster,
        **present(skipped=kustomization.skip_reason, failed=kustomization.failed),
        "conditions": list(map(asdict, kustomization.conditions)),
        "objects": list(map(_object, kustomization.objects)),
    }


def _object(entry: ObjectReport) -> Json:
    return {
        "apiVersion": entry.api_version,
        **identity(entry.id),
        "action": entry.action.value,
        "message": entry.message,
        "changes": list(map(_change, entry.changes)),
        **present(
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
            predecessor=entry.predecessor and entry.predecessor.id.name,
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
    document = identity(link.id)
    for name, value in link.fields:
        if name in _REPEATED_FIELDS:
            document.setdefault(_REPEATED_FIELDS[name], []).append(value)
        else:
            first, *rest = name.split()
            document[first.lower() + "".join(rest)] = value
    return document | present(unreadable=link.unreadable, warnings=list(link.warnings))


def identity(id: ObjectId) -> Json:
    return {"kind": id.kind, "namespace": id.namespace, "name": id.name}


def present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}

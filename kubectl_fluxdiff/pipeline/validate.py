"""An audit: all that the checkout renders is judged as if one change brought it into an empty cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace

from kubectl_fluxdiff.engine.clusters import ClusterRun, for_each
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.selection import require_names
from kubectl_fluxdiff.engine.snapshot import Snapshot
from kubectl_fluxdiff.forecast.absent_images import ImageCheck
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import ALARMS, Action, DiffReport, KustomizationReport, ValidationReport
from kubectl_fluxdiff.pipeline.diff import forecast, scratch_for
from kubectl_fluxdiff.pipeline.unmatched import unmatched_since
from kubectl_fluxdiff.report.diff import diff_report
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.states.commit.state import CommitState


def validate(runs: Sequence[ClusterRun], *, whole: bool) -> ValidationReport:
    """`whole` says that `runs` are all the clusters that the checkout has."""
    setup, query = runs[0].setup, runs[0].query
    images, scratch = ImageCheck(setup.runtime, setup.secrets), scratch_for(runs)
    scratch.start_early()

    def of_one(run: ClusterRun) -> tuple[DiffReport, Snapshot]:
        transition, outcomes = forecast(
            run.setup, CommitState(run.setup, None, scratch=scratch).from_nothing(run.query)
        )
        if setup.checks.images:
            outcomes = images.marked(transition.merge, outcomes)
        judged = {id: list(map(_without_change, own)) for id, own in outcomes.items()}
        return diff_report(transition, judged, setup.secrets, run.name), transition.merge

    results, failures = for_each(runs, of_one)
    merges = [merge for _, (_, merge) in results]
    require_names(query, merges)
    is_all = whole and query.is_whole and not failures
    unmatched = list(unmatched_since(setup, None, merges, every_cluster=is_all, every_owner=query.is_whole))
    report = DiffReport.joined([report for _, (report, _) in results])
    others = map(Gate(setup.secrets).problem, (*unmatched, *images.warnings(), *scratch.warnings()))
    problems = (*failures, *report.problems, *_alarms(report), *others)
    report = replace(_with_failures(report), problems=problems, charts=(), judge=scratch.as_judge())
    return ValidationReport(**{field.name: getattr(report, field.name) for field in fields(report)})


def _without_change(outcome: Outcome) -> Outcome:
    """That an object would be created is no news, and neither is a risk that only a change can have."""
    risks = tuple(risk for risk in outcome.risks if risk[0] in ALARMS)
    if outcome.action is Action.FAILED:
        outcome = replace(outcome, errors=(*outcome.errors, "; ".join(outcome.notes)))
    elif outcome.rendered and outcome.rendered.refusal:
        outcome = replace(outcome, errors=(*outcome.errors, outcome.rendered.refusal))
    return replace(outcome, action=Action.UNCHANGED, notes=(), before=None, after=None, held_up=False, risks=risks)


def _alarms(report: DiffReport) -> Iterator[Problem]:
    for section in report.kustomizations:
        for entry in section.objects:
            for risk, reason in entry.risks:
                found = Problem("warning", f"{entry.id}: {risk}: {reason}", entry.file, entry.line, section.id.key)
                yield replace(found, cluster=section.cluster or None, owner_kind=section.id.kind)


def _with_failures(report: DiffReport) -> DiffReport:
    blamed = {(p.cluster or "", p.message.partition(": ")[0]) for p in report.problems if p.is_error}

    def marked(section: KustomizationReport) -> KustomizationReport:
        entries = (
            replace(entry, action=Action.FAILED) if (section.cluster, str(entry.id)) in blamed else entry
            for entry in section.objects
        )
        return replace(section, objects=tuple(entries))

    return replace(report, kustomizations=tuple(map(marked, report.kustomizations)))

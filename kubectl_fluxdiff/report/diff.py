"""From a snapshot and its outcomes to a report. Everything in it has passed the gate."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from kubectl_fluxdiff.compare.applier import applier_of
from kubectl_fluxdiff.compare.comparison import Outcomes
from kubectl_fluxdiff.engine.outcome import Explained, OldSide, Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot, by_cluster
from kubectl_fluxdiff.engine.state import Baseline, Predictor, Transition
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.model.controllers import Flux
from kubectl_fluxdiff.model.flux_releases import SUPPORTED, name_of, nearest_supported
from kubectl_fluxdiff.model.objects import HELM_RELEASE, RESOURCE_SET, ObjectId
from kubectl_fluxdiff.model.problems import FieldProblem, Problem, UnknownVariables, said_once
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.model.report import (
    CHANGES,
    Action,
    Caveat,
    ChartChange,
    DiffReport,
    KustomizationReport,
    ObjectReport,
    Predecessor,
    PredictedFlux,
    Risk,
)
from kubectl_fluxdiff.report.objects import object_report, secrets_in
from kubectl_fluxdiff.report.predecessors import as_update, predecessors
from kubectl_fluxdiff.report.versions import with_versions
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.text import KnownSecrets

_FAILURE_STOPS_FLUX = Problem.warning("Flux stops at the stage in which an object fails, and then prunes nothing")
_NOT_EXPANDED = "its templates were not expanded, so its objects are not shown (-r shows them)"


def diff_report(transition: Transition, outcomes: Outcomes, secrets: KnownSecrets, cluster: str = "") -> DiffReport:
    merge, baseline = transition.merge, transition.baseline
    changed = {outcome.id for own in outcomes.values() for outcome in own if outcome.action in CHANGES}
    explained = {
        evaluation.id: [
            _explained(_annotated(o, merge, changed), evaluation, baseline, changed) for o in outcomes[evaluation.id]
        ]
        for evaluation in merge.selected
    }
    # All secrets are registered before any text passes the gate, so that the order of the objects does not matter.
    for one in chain.from_iterable(explained.values()):
        secrets.learn(secrets_in(one.outcome, one.old_side, secrets))
    gate = Gate(secrets, (evaluation.rendering for evaluation in merge.evaluations.values() if evaluation.rendering))
    reports, problems = (
        [],
        [*merge.problems, *_unread_variables(merge, transition.predictor), *_unsupported(merge.flux)],
    )
    sections = _sections(merge)
    for (_, remote), (head, evaluations) in sections.items():
        own = [outcome for evaluation in evaluations for outcome in outcomes[evaluation.id]]
        # A changed CRD or policy can find a fault in an object that stays as it is.
        affected = any(map(baseline.is_affected, evaluations)) or any(outcome.faults for outcome in own)
        if not affected and all(outcome.action is Action.UNCHANGED for outcome in own):
            continue
        entries: list[ObjectReport] = []
        found: list[Problem] = []
        for evaluation in evaluations:
            its_own = _problems(evaluation, outcomes[evaluation.id], transition, changed)
            found += (merge.located_in(problem, evaluation) for problem in its_own)
            for entry, said in _object_reports(evaluation, explained[evaluation.id], merge, gate, secrets):
                entries.append(entry)
                found += (merge.located(problem, evaluation) for problem in said)
        if affected or any(entry.action in CHANGES for entry in entries) or any(p.is_error for p in found):
            section = _section_report(head, entries, gate)
            place = gate.text(remote_name(cluster, remote))
            reports.append(
                replace(
                    section, cluster=place, untouched=bool(head.skip_reason) and baseline.has_new_inputs(head) is False
                )
            )
            problems += [
                replace(problem, kustomization=section.id.key, owner_kind=section.id.kind) for problem in found
            ]
    # Most clusters have variables that git lacks, so a warning of each would bury those that name a fault.
    unknown = {(name, p.reason) for p in problems if isinstance(p, UnknownVariables) for name in p.names}
    problems = [problem for problem in problems if not isinstance(problem, UnknownVariables)]
    problems = said_once(gate.problem(replace(problem, cluster=cluster or None)) for problem in problems)
    reports, charts = _with_versions(reports, transition, cluster, gate)
    unaffected = len(sections) - len(reports)
    return DiffReport(
        tuple(reports),
        tuple(problems),
        baseline.name,
        charts=tuple(charts),
        clusters=(cluster,),
        unknown_variables=tuple((gate.message(name), gate.message(reason)) for name, reason in sorted(unknown)),
        unaffected=unaffected,
        flux=(_predicted_flux(merge, cluster),),
        unjudged_owners=tuple(
            gate.name(e.owner.shown_id) for e in merge.selected if _is_unjudged(e, baseline, changed)
        ),
    )


def _object_reports(
    evaluation: Evaluation, explained: list[Explained], merge: Snapshot, gate: Gate, secrets: KnownSecrets
) -> Iterator[tuple[ObjectReport, list[Problem]]]:
    """The entry of each of an owner's objects, with the problems that concern it."""
    earlier = predecessors(explained)
    for own in explained:
        outcome = own.outcome
        entry, problems = object_report(
            applier_of(evaluation).as_reported(evaluation, own, secrets), evaluation.objects, gate
        )
        is_blamed = entry.action is Action.FAILED or any(risk is not Risk.RESTART for risk, _ in entry.risks)
        if is_blamed and outcome.rendered:
            # Only a problem can be located, so an empty one stands for the object.
            place = FieldProblem("error", "", subject=outcome.rendered.id, path=outcome.risky_field)
            found_at = merge.located(place, evaluation)
            entry = replace(entry, file=found_at.file, line=found_at.line)
        if (old := earlier.get(outcome.id)) and outcome.after:
            both, gone = (object_report(one, evaluation.objects, gate)[0] for one in (as_update(own, old), old))
            entry = replace(entry, predecessor=Predecessor(gone.id, both.before or {}, both.after or {}))
        yield entry, problems


def _predicted_flux(merge: Snapshot, cluster: str) -> PredictedFlux:
    old, new = (name_of(flux.version) for flux in (merge.earlier_flux, merge.flux))
    return PredictedFlux(cluster, new, merge.flux.origin.value, "" if old == new else old)


def _unsupported(flux: Flux) -> Iterator[Problem]:
    if flux.version[:2] not in SUPPORTED:
        own, taken, known = name_of(flux.version), name_of(nearest_supported(flux.version)), map(name_of, SUPPORTED)
        message = f"Flux {own} is not one of the supported {', '.join(known)}, so this predicts what {taken} does"
        yield Problem("warning", message, about_run=True)


def remote_name(cluster: str, remote: str | None) -> str:
    return f"{cluster} (kubeConfig {remote})" if remote else cluster


def _is_unjudged(evaluation: Evaluation, baseline: Baseline, changed: set[ObjectId]) -> bool:
    """Whether the change reaches an owner whose objects, or some of them, we lack."""
    rendering = evaluation.rendering
    # A release that lacks some values is still rendered, and a warning says which.
    is_partial = rendering and rendering.gap and not rendering.operation
    earlier = evaluation.applied.rendering
    lacks_old_side = earlier and earlier.failed and any(problem.is_ours for problem in earlier.problems)
    if evaluation.left_behind or not (evaluation.skip_reason or is_partial or lacks_old_side):
        return False
    if any(problem.is_error for problem in evaluation.problems):
        return False
    if evaluation.producer.is_on_demand or evaluation.removed:
        return True
    return baseline.has_new_inputs(evaluation) or not changed.isdisjoint(
        (evaluation.id, *evaluation.owner.dependencies)
    )


def _with_versions(
    reports: list[KustomizationReport], transition: Transition, cluster: str, gate: Gate
) -> tuple[list[KustomizationReport], list[ChartChange]]:
    marked, charts = list(reports), []
    base = by_cluster(transition.base.evaluations.values()) if transition.base else {}
    for remote, owners in by_cluster(transition.merge.evaluations.values()).items():
        place = gate.text(remote_name(cluster, remote))
        if own := {at: section for at, section in enumerate(reports) if section.cluster == place}:
            sections, found = with_versions(list(own.values()), base.get(remote, []), owners, gate)
            charts += found
            for at, section in zip(own, sections, strict=True):
                marked[at] = section
    return marked, charts


def _sections(merge: Snapshot) -> dict[tuple[ObjectId, str | None], tuple[Evaluation, list[Evaluation]]]:
    """For each owner that heads a part of the report, and each cluster, the selected owners that are listed there."""
    sections: dict[tuple[ObjectId, str | None], tuple[Evaluation, list[Evaluation]]] = {}
    for evaluation in merge.selected:
        head = merge.head_of(evaluation)
        sections.setdefault((head.id, evaluation.owner.cluster), (head, []))[1].append(evaluation)
    return sections


def _section_report(head: Evaluation, entries: list[ObjectReport], gate: Gate) -> KustomizationReport:
    conditions = (head.rendering or Rendering()).conditions
    return KustomizationReport(
        gate.name(head.owner.shown_id),
        head.shown_path,
        tuple(entries),
        tuple(replace(condition, message=gate.message(condition.message)) for condition in conditions),
        head.skip_reason and gate.message(head.skip_reason),
        head.failed,
    )


def _explained(outcome: Outcome, evaluation: Evaluation, baseline: Baseline, changed: set[ObjectId]) -> Explained:
    needs_no_mask = outcome.rendered is not None and outcome.before is None and not outcome.has_server_words
    old_side = OldSide() if needs_no_mask else baseline.old_side(outcome, evaluation)
    cause, drifted_by = baseline.cause(outcome, evaluation, changed) if outcome.action in CHANGES else (None, "")
    return Explained(outcome, old_side, cause, drifted_by)


def _problems(
    evaluation: Evaluation, outcomes: list[Outcome], transition: Transition, changed: set[ObjectId]
) -> Iterator[Problem]:
    if not evaluation.removed or (evaluation.skip_reason and not evaluation.heads_section):
        yield from (p for p in evaluation.problems if transition.baseline.is_news(p, evaluation, changed))
    if evaluation.rendering and not evaluation.removed:
        if evaluation.recipe:
            yield from evaluation.recipe.obstacles
        if transition.predictor.is_suspended(evaluation) and (
            evaluation.heads_section or any(outcome.held_up for outcome in outcomes)
        ):
            where = "" if evaluation.owner.is_suspended else " in the cluster"
            yield Problem.warning(
                f"{evaluation.subject} is suspended{where}: Flux applies none of this until it is resumed"
            )
    yield from transition.baseline.problems(evaluation)
    if any(outcome.stops_at and outcome.sent for outcome in outcomes):
        yield _FAILURE_STOPS_FLUX


def _annotated(outcome: Outcome, merge: Snapshot, changed: set[ObjectId]) -> Outcome:
    """Add a note or a caveat to a HelmRelease or ResourceSet whose own objects this run did not render."""
    if outcome.id.type not in (RESOURCE_SET, HELM_RELEASE):
        return outcome
    if evaluation := merge.evaluations.get(outcome.id):
        unrendered = not evaluation.heads_section and (evaluation.failed or evaluation.skip_reason)
        return replace(outcome, caveats=outcome.caveats | {Caveat.HELM_FAILED}) if unrendered else outcome
    if outcome.id.type == RESOURCE_SET:
        return replace(outcome, notes=(*outcome.notes, _NOT_EXPANDED)) if outcome.id in changed else outcome
    inputs = HelmRelease(outcome.rendered.content).dependencies if outcome.rendered else []
    reached = not changed.isdisjoint([outcome.id, *inputs])
    return replace(outcome, caveats=outcome.caveats | {Caveat.HELM_NOT_RENDERED}) if reached else outcome


def _unread_variables(merge: Snapshot, predictor: Predictor) -> Iterator[Problem]:
    """Warn when encrypted variables change. Their readers were rendered with the live values, so show no change."""
    readers: dict[ObjectId, list[str]] = {}
    for evaluation in merge.selected:
        for id in sorted(evaluation.data_reads):
            declared = merge.declared.get(id)
            if declared and declared.encrypted and declared.has_unknowns:
                readers.setdefault(id, []).append(evaluation.owner.shown_id.key)
    for id, names in readers.items():
        declarer = next(evaluation for evaluation in merge.evaluations.values() if id in evaluation.placed)
        if predictor.predict(declarer, id, declarer.placed[id]).action is Action.CONFIGURED:
            yield Problem.aside(
                f"the variables in {id} change; only --decrypt shows what that does to {', '.join(names)}"
            )

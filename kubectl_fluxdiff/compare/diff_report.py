"""From a snapshot and its outcomes to a report. Everything in it has passed the gate."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_fluxdiff.compare.comparison import Outcomes
from kubectl_fluxdiff.compare.helm.chart_labels import with_chart_labels_folded
from kubectl_fluxdiff.compare.object_report import object_report, secrets_in
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.state import Origin, State
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.objects import HELM_RELEASE, RESOURCE_SET, ObjectId
from kubectl_fluxdiff.model.problems import FieldProblem, Problem, by_cause, said_once
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.report import CHANGES, Action, Caveat, ChartChange, DiffReport, KustomizationReport, ObjectReport
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.text import KnownSecrets

_FAILURE_STOPS_FLUX = Problem.warning("Flux stops at the stage in which an object fails, and then prunes nothing")
_NOT_EXPANDED = "its templates were not expanded, so its objects are not shown (-r shows them)"


def diff_report(
    merge: Snapshot, state: State, outcomes: Outcomes, secrets: KnownSecrets, cluster: str = ""
) -> DiffReport:
    changed = {outcome.id for own in outcomes.values() for outcome in own if outcome.action in CHANGES}
    explained = {
        member.id: [(_annotated(o, merge, changed), _origin(o, member, state)) for o in outcomes[member.id]]
        for member in merge.selected
    }
    # All secrets are registered before any text passes the gate, so that the order of the objects does not matter.
    for outcome, origin in (pair for pairs in explained.values() for pair in pairs):
        secrets.learn(secrets_in(outcome, origin, secrets))
    gate = Gate(secrets, (member.rendering for member in merge.members.values() if member.rendering))
    reports, problems = [], [*merge.problems, *_unread_variables(merge, state)]
    sections = _sections(merge)
    for (_, remote), (head, members) in sections.items():
        affected = any(map(state.is_affected, members))
        if not affected and all(o.action is Action.UNCHANGED for member in members for o in outcomes[member.id]):
            continue
        entries: list[ObjectReport] = []
        found: list[Problem] = []
        for member in members:
            found += map(merge.located, _problems(member, outcomes[member.id], state, changed))
            for entry, said in _object_reports(member, explained[member.id], merge, gate, secrets):
                entries.append(entry)
                found += (merge.located(problem, member) for problem in said)
        if affected or any(entry.action in CHANGES for entry in entries) or any(p.is_error for p in found):
            section = _section_report(head, entries, gate)
            place = gate.text(remote_name(cluster, remote))
            reports.append(
                replace(section, cluster=place, untouched=bool(head.skip_reason) and state.is_untouched(head))
            )
            problems += [
                replace(problem, kustomization=section.id.key, owner_kind=section.id.kind) for problem in found
            ]
    problems = said_once(gate.problem(replace(problem, cluster=cluster or None)) for problem in problems)
    charts = tuple(_chart_changes(merge, gate))
    unaffected = len(sections) - len(reports)
    return DiffReport(
        tuple(reports),
        tuple(problems),
        state.name,
        charts=charts,
        clusters=(cluster,),
        unaffected=unaffected,
        unjudged=merge.unjudged,
        unjudged_owners=tuple(gate.name(m.owner.shown_id) for m in merge.selected if _is_unjudged(m, state, changed)),
    )


def _object_reports(
    member: Evaluation, explained: list[tuple[Outcome, Origin]], merge: Snapshot, gate: Gate, secrets: KnownSecrets
) -> Iterator[tuple[ObjectReport, list[Problem]]]:
    """The entry of each of an owner's objects, with the problems that concern it."""
    release = member.owner.shown_id.key if member.id.type == HELM_RELEASE else None
    for outcome, origin in explained:
        if release and outcome.id != member.id:
            outcome = with_chart_labels_folded(replace(outcome, helm_release=release), origin, secrets)
        entry, problems = object_report(outcome, origin, member.objects, gate)
        if entry.action is Action.FAILED and outcome.rendered:
            # Only a problem can be located, so an empty one stands for the object.
            found_at = merge.located(FieldProblem("error", "", subject=outcome.rendered.id), member)
            entry = replace(entry, file=found_at.file, line=found_at.line)
        yield entry, problems


def remote_name(cluster: str, remote: str | None) -> str:
    return f"{cluster} (kubeConfig {remote})" if remote else cluster


def _is_unjudged(member: Evaluation, state: State, changed: set[ObjectId]) -> bool:
    """Whether the change reaches an owner whose objects, or some of them, we lack."""
    rendering = member.rendering
    # A release that lacks some values is still rendered, and a warning says which.
    is_partial = rendering and rendering.gap and not rendering.operation
    if member.left_behind or not (member.skip_reason or is_partial):
        return False
    if any(problem.is_error for problem in member.problems):
        return False
    return state.has_new_inputs(member) or not changed.isdisjoint((member.id, *member.owner.dependencies))


def _chart_changes(merge: Snapshot, gate: Gate) -> Iterator[ChartChange]:
    for member in merge.selected:
        operation = member.rendering and not member.removed and member.rendering.operation
        if operation and operation.acts and operation.new_version != operation.old_version:
            texts = (member.owner.shown_id.key, operation.chart, operation.old_version, operation.new_version)
            yield ChartChange(*map(gate.text, texts))


def _sections(merge: Snapshot) -> dict[tuple[ObjectId, str | None], tuple[Evaluation, list[Evaluation]]]:
    """For each owner that heads a part of the report, and each cluster, the selected owners that are listed there."""
    sections: dict[tuple[ObjectId, str | None], tuple[Evaluation, list[Evaluation]]] = {}
    for member in merge.selected:
        head = merge.head_of(member)
        sections.setdefault((head.id, member.owner.cluster), (head, []))[1].append(member)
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


def _origin(outcome: Outcome, member: Evaluation, state: State) -> Origin:
    needs_no_mask = outcome.rendered is not None and outcome.before is None and not outcome.has_server_words
    return Origin() if needs_no_mask else state.origin(outcome, member)


def _problems(member: Evaluation, outcomes: list[Outcome], state: State, changed: set[ObjectId]) -> Iterator[Problem]:
    attached = member.producer.reported_with_parent
    if not member.removed or (attached and member.skip_reason):
        yield from by_cause(problem for problem in member.problems if state.is_news(problem, member, changed))
    if member.rendering and not member.removed:
        if member.recipe:
            yield from member.recipe.obstacles
        if state.is_suspended(member) and (not attached or any(outcome.held_up for outcome in outcomes)):
            subject = member.id if attached else "it"
            where = "" if member.owner.is_suspended else " in the cluster"
            yield Problem.warning(f"{subject} is suspended{where}: Flux applies none of this until it is resumed")
    yield from state.problems(member)
    if any(outcome.stops_at and outcome.sent for outcome in outcomes):
        yield _FAILURE_STOPS_FLUX


def _annotated(outcome: Outcome, merge: Snapshot, changed: set[ObjectId]) -> Outcome:
    """Add a note or a caveat to a HelmRelease or ResourceSet whose own objects this run did not render."""
    if outcome.id.type not in (RESOURCE_SET, HELM_RELEASE):
        return outcome
    if member := merge.members.get(outcome.id):
        unrendered = member.producer.reported_with_parent and (member.failed or member.skip_reason)
        return replace(outcome, caveats=outcome.caveats | {Caveat.HELM_FAILED}) if unrendered else outcome
    if outcome.id.type == RESOURCE_SET:
        return replace(outcome, notes=(*outcome.notes, _NOT_EXPANDED)) if outcome.id in changed else outcome
    inputs = HelmRelease(outcome.rendered.content).dependencies if outcome.rendered else []
    reached = not changed.isdisjoint([outcome.id, *inputs])
    return replace(outcome, caveats=outcome.caveats | {Caveat.HELM_NOT_RENDERED}) if reached else outcome


def _unread_variables(merge: Snapshot, state: State) -> Iterator[Problem]:
    """Warn when encrypted variables change. Their readers were rendered with the live values, so show no change."""
    readers: dict[ObjectId, list[str]] = {}
    for member in merge.selected:
        for id in sorted(member.data_reads):
            declared = merge.declared.get(id)
            if declared and declared.encrypted and declared.has_unknowns:
                readers.setdefault(id, []).append(member.owner.shown_id.key)
    for id, names in readers.items():
        declarer = next(member for member in merge.members.values() if id in member.placed)
        if state.predict(declarer, id, declarer.placed[id]).action is Action.CONFIGURED:
            yield Problem.warning(
                f"the variables in {id} change; only --decrypt shows what that does to {', '.join(names)}"
            )

"""A whole diff: each selected Kustomization against the baseline, then what follows from the deletions."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from kubectl_fluxdiff.compare.baseline import Baseline
from kubectl_fluxdiff.compare.consequences import held_up, pruned_on_the_way, stopping_stage, taken_along
from kubectl_fluxdiff.compare.exposure import present_exposure, with_history
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.ownership import Ownership
from kubectl_fluxdiff.compare.pruning import Pruner
from kubectl_fluxdiff.compare.reporting import sanitize
from kubectl_fluxdiff.compare.stages import Stage
from kubectl_fluxdiff.concurrency import CORES, parallel_map
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.member import Member
from kubectl_fluxdiff.documents import text_at
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.objects import (
    CRD,
    HELM_RELEASE,
    KUSTOMIZATION,
    NAMESPACE,
    RESOURCE_SET,
    Kind,
    ObjectId,
    is_marked,
)
from kubectl_fluxdiff.model.problems import Problem, said_once
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.report import CHANGES, Action, Caveat, DiffReport, KustomizationReport

if TYPE_CHECKING:
    from kubectl_fluxdiff.compare.helm.releases import ReleaseComparer

_FAILURE_STOPS_FLUX = Problem.warning("Flux stops at the stage in which an object fails, and then prunes nothing")
_NOT_APPLIED = (Action.SKIPPED, Action.FAILED)


@dataclass
class _Section:
    member: Member
    outcomes: list[Outcome] = field(default_factory=list)
    deleted: bool = False
    stopped: bool = False


class Diff:
    def __init__(
        self, fleet: Fleet, selected: list[Member], baseline: Baseline, releases: "ReleaseComparer | None"
    ) -> None:
        self._fleet = fleet
        self._selected = selected
        self._baseline = baseline
        self._releases = releases
        self._ownership = Ownership(fleet, selected, baseline)
        self._changed: set[ObjectId] = set()
        self._pruner = Pruner(baseline, self._ownership)

    def report(self, problems: list[Problem]) -> DiffReport:
        sections = self._apply()
        self._cascade(sections)
        self._hold_up(sections)
        self._follow_failed_moves(sections)
        self._take_along(sections)
        self._changed = {o.id for section in sections.values() for o in section.outcomes if o.action in CHANGES}
        finished = parallel_map(self._finish, sections.values(), 2 * CORES if self._releases else 1)
        kept = [
            (report, found)
            for section, (report, found) in zip(sections.values(), finished, strict=True)
            if self._baseline.is_affected(section.member)
            or any(entry.action in CHANGES for entry in report.objects)
            or any(p.is_error for p in found)
        ]
        problems = [*problems, *self._unread_variables(), *(problem for _, found in kept for problem in found)]
        return DiffReport(tuple(report for report, _ in kept), tuple(said_once(problems)), self._baseline.name)

    def _apply(self) -> dict[ObjectId, _Section]:
        sections = {member.id: _Section(member) for member in self._selected}
        pairs = [(member, rendered) for member in self._selected for rendered in member.objects]
        outcomes = parallel_map(lambda pair: self._baseline.predict(*pair), pairs, self._baseline.concurrency)
        for (member, _), outcome in zip(pairs, outcomes, strict=True):
            sections[member.id].outcomes += filter(None, [self._ownership.attribute(outcome, member)])
        for member in self._selected:
            if member.rendering and not member.rendering.failed:
                sections[member.id].outcomes += self._pruner.prune(member)
        return sections

    def _cascade(self, sections: dict[ObjectId, _Section]) -> None:
        def deleted_children(outcomes: list[Outcome]) -> list[ObjectId]:
            return [o.id for o in outcomes if o.action is Action.DELETED and o.id.type == KUSTOMIZATION]

        pending = [member.id for member in self._selected if member.removed]
        pending += [id for section in sections.values() for id in deleted_children(section.outcomes)]
        done = set()
        for id in pending:
            if id not in done and (kustomization := self._baseline.applier_of(id)):
                done.add(id)
                section = sections.setdefault(id, _Section(Member(kustomization, kustomization, removed=True)))
                if kustomization.spec.get("kubeConfig") and self._baseline.name == "live":
                    reason = "it is deleted, and spec.kubeConfig puts its objects in another cluster"
                    section.member = replace(section.member, skip_reason=reason)
                    continue
                # One that deletes itself, and its descendants, were rendered as if they would stay.
                self._ownership.withdraw(id)
                section.deleted = True
                section.outcomes = self._pruner.cascade(kustomization)
                pending += deleted_children(section.outcomes)

    def _hold_up(self, sections: dict[ObjectId, _Section]) -> None:
        waiting: set[ObjectId] = set()
        for id, section in sections.items():
            stage, until = stopping_stage(section.outcomes), "the failure in its Kustomization is mended"
            if id in waiting:
                stage, until = Stage.DEFINITIONS, "the change to its Kustomization goes ahead"
            elif section.member.kustomization.spec.get("suspend"):
                stage, until = Stage.DEFINITIONS, "its Kustomization is resumed"
            if stage:
                section.stopped, section.outcomes = True, held_up(section.outcomes, stage, until)
                waiting |= {o.id for o in section.outcomes if o.held_up and o.action is not Action.CONFIGURED}

    def _follow_failed_moves(self, sections: dict[ObjectId, _Section]) -> None:
        for id, section in sections.items():
            for index, outcome in enumerate(section.outcomes):
                if outcome.owner in (None, id) or not (outcome.held_up or outcome.action in _NOT_APPLIED):
                    continue
                assert outcome.owner is not None
                member = self._fleet.members.get(outcome.owner)
                old = sections.get(outcome.owner) or (member and _Section(member, deleted=member.removed))
                if not old or old.stopped or outcome.owner in self._ownership.claimants(outcome.id, section.member):
                    continue
                if self._pruner.would_delete(old.member, outcome.id, removed=old.deleted):
                    seeded = outcome.rendered is not None and is_marked(outcome.rendered.content, "ssa", "IfNotPresent")
                    names = (self._ownership.shown(owner).key for owner in (outcome.owner, id))
                    section.outcomes[index] = pruned_on_the_way(
                        outcome, *names, comes_back=seeded and not section.stopped
                    )

    def _take_along(self, sections: dict[ObjectId, _Section]) -> None:
        outcomes = [outcome for section in sections.values() for outcome in section.outcomes]
        deleted = [outcome.id for outcome in outcomes if outcome.action is Action.DELETED and not outcome.held_up]
        namespaces = {id.name: id for id in deleted if id.type == NAMESPACE}
        definitions = {id: self._baseline.current(id, "v1") for id in deleted if id.type == CRD}
        kinds = {
            Kind(text_at(crd, "spec", "group"), text_at(crd, "spec", "names", "kind")): id
            for id, crd in definitions.items()
        }
        for section in sections.values() if namespaces or kinds else ():
            section.outcomes = [taken_along(outcome, namespaces, kinds) for outcome in section.outcomes]

    def _finish(self, section: _Section) -> tuple[KustomizationReport, list[Problem]]:
        member, rendering = section.member, section.member.rendering or Rendering()
        problems = [*rendering.problems, *(self._baseline.problems(member) if member.rendering else ())]
        if any(outcome.action is Action.FAILED and outcome.sent for outcome in section.outcomes):
            problems.append(_FAILURE_STOPS_FLUX)
        entries = []
        for outcome in section.outcomes:
            outcome, exposure = with_history(self._annotated(outcome), member, self._baseline, self._fleet)
            entries.append(sanitize(outcome, exposure))
        if self._releases:
            for comparison in self._releases.compare_all(section.outcomes, present_exposure(member)):
                problems += comparison.problems
                entries += [sanitize(outcome, comparison.exposure) for outcome in comparison.outcomes]
        problems += [problem for _, found in entries for problem in found]
        id = self._ownership.shown(member.id)
        report = KustomizationReport(
            id,
            member.shown_path,
            tuple(entry for entry, _ in entries),
            rendering.conditions,
            member.skip_reason,
            rendering.failed,
        )
        return report, [replace(problem, kustomization=id.key) for problem in problems]

    def _unread_variables(self) -> Iterator[Problem]:
        """Encrypted variables fall back to their live values, which misleads once they have been rotated."""
        users: dict[ObjectId, list[str]] = {}
        for member in self._selected:
            for id, _ in member.kustomization.variable_sources:
                users.setdefault(id, []).append(member.kustomization.shown_id.key)
        for id, names in users.items():
            declared, owners = self._fleet.catalog.declared.get(id), self._ownership.claimants(id, None)
            sealed = declared is not None and declared.encrypted and declared.has_unknowns
            if (
                declared
                and sealed
                and owners
                and self._baseline.predict(self._fleet.members[owners[0]], declared).action is Action.CONFIGURED
            ):
                yield Problem.warning(
                    f"the variables in {id} change; only --decrypt shows what that does to {', '.join(names)}"
                )

    def _annotated(self, outcome: Outcome) -> Outcome:
        if outcome.action in CHANGES and outcome.id.type == RESOURCE_SET:
            return replace(
                outcome, notes=(*outcome.notes, "its templates were not expanded, so its objects are not shown")
            )
        if outcome.id.type == HELM_RELEASE and not self._releases:
            inputs = HelmRelease(outcome.rendered.content).dependencies if outcome.rendered else []
            if self._changed.intersection([outcome.id, *inputs]):
                return replace(outcome, caveats=outcome.caveats | {Caveat.HELM_NOT_RENDERED})
        return outcome

"""Predicts without a cluster what the API server would refuse. Faults that the base has too are not reported."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from kubectl_fluxdiff.compare.applier import applier_of
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot, by_cluster
from kubectl_fluxdiff.forecast.api_server.policies import BINDING, POLICY, ChangedPolicies
from kubectl_fluxdiff.model.objects import CRD, Kind, ObjectId, defined_kind
from kubectl_fluxdiff.model.problems import FieldProblem, listed
from kubectl_fluxdiff.model.rendering import Part, RenderedObject
from kubectl_fluxdiff.model.report import Action, Risk
from kubectl_fluxdiff.states.commit.predictor import RenderingPredictor
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import Json, dotted, keys_of

if TYPE_CHECKING:
    from kubectl_fluxdiff.forecast.api_server.schemas import Schemas


class CheckingPredictor(RenderingPredictor):
    def __init__(self, base: Snapshot, merge: Snapshot, revision: str, setup: RunSetup) -> None:
        super().__init__(base, merge, revision)
        self._kube_version = setup.kube_version
        self._known_schemas: Once[Schemas] = Once()

    def predict(self, evaluation: Evaluation, id: ObjectId, rendered: RenderedObject) -> Outcome:
        outcome = super().predict(evaluation, id, rendered)
        if outcome.action not in (Action.CREATED, Action.CONFIGURED):
            return outcome
        outcome = self._with_immutable(outcome, evaluation, rendered)
        faults = tuple(self._faults(outcome, evaluation, rendered))
        if not any(fault.is_error for fault in faults):
            return replace(outcome, faults=faults)
        stage = applier_of(evaluation).stage_of_refusal(rendered)
        return replace(outcome.noted("the server will refuse it"), faults=faults, stops_at=stage, held_up=True)

    def crd(self, side: Snapshot, cluster: str | None, kind: Kind) -> Json | None:
        """The CRD of a kind at the base or in the merge, wherever it comes from. `cluster` is an owner's."""
        return self._definitions.get((side is self.base, cluster), {}).get(kind)

    def has_new_rules(self, cluster: str | None, kind: Kind) -> bool:
        """Whether the change alters the CRD of a kind, or a policy that may cover it."""
        old, new = (self._definitions.get((is_base, cluster), {}).get(kind, {}) for is_base in (True, False))
        return bool(new and old.get("spec") != new.get("spec")) or self._policies[cluster].may_cover(kind)

    @cached_property
    def _policies(self) -> dict[str | None, ChangedPolicies]:
        def changed(owners: list[Evaluation]) -> Iterator[ObjectId]:
            for owner, id in ((e, id) for e in owners for id in e.placed if id.type in (POLICY, BINDING)):
                _, old = self.held(owner, self.identify(id))
                if old is None or old.content.get("spec") != owner.placed[id].content.get("spec"):
                    yield id

        return {
            cluster: ChangedPolicies({id: r for e in owners for id, r in e.placed.items()}, changed(owners))
            for cluster, owners in by_cluster(self._merge.evaluations.values()).items()
        }

    def _with_immutable(self, outcome: Outcome, evaluation: Evaluation, rendered: RenderedObject) -> Outcome:
        # The checks are imported here, so that a review without changes does not load them.
        from kubectl_fluxdiff.forecast.api_server.immutable import immutable_changes

        old, new = outcome.current, rendered.content
        if old is None or rendered.part is Part.HOOK or rendered.provisional_name:
            return outcome
        if not (paths := immutable_changes(old, new, self._crds(evaluation, self._merge).get(outcome.id.type))):
            return outcome
        fields = listed(map(dotted, paths), 3)
        if evaluation.owner.forces(new, old):
            reason = f"{fields} cannot change, so force deletes it and creates it again"
            return replace(outcome.marked(Risk.IMMUTABLE, reason), action=Action.REPLACED)
        return outcome.marked(Risk.IMMUTABLE, f"{fields} cannot change, so the server will refuse the update")

    def _faults(self, outcome: Outcome, evaluation: Evaluation, rendered: RenderedObject) -> Iterator[FieldProblem]:
        old_crd, crd = (self._crds(evaluation, side).get(outcome.id.type) for side in (self.base, self._merge))
        schemas = self._schemas(evaluation, self._merge)
        if outcome.current and old_crd == crd and schemas.judges_alike(outcome.current, rendered.content):
            return
        before = self._complaints(outcome.current, evaluation, self.base) if outcome.current else []
        # An item that moves in its list has the same fault under another index.
        known = Counter(_without_indices(problem) for problem in before)
        for problem in self._complaints(rendered.content, evaluation, self._merge):
            known[_without_indices(problem)] -= 1
            if known[_without_indices(problem)] < 0:
                yield replace(problem, subject=rendered.id)

    def _complaints(self, manifest: Json, evaluation: Evaluation, side: Snapshot) -> list[FieldProblem]:
        from kubectl_fluxdiff.forecast.api_server.served import why_not_served

        crd = self._crds(evaluation, side).get(ObjectId.of(manifest).type)
        if reason := why_not_served(manifest, self._kube_version, crd):
            return [FieldProblem("error", reason, path=("apiVersion",))]
        refusals = self._schemas(evaluation, side).refusals(manifest, by_helm=not evaluation.owner.normalises)
        return [FieldProblem("error" if r.certain else "warning", r.message, path=r.path) for r in refusals]

    def _schemas(self, evaluation: Evaluation, side: Snapshot) -> "Schemas":
        """The objects of one side and cluster share these, so that each CRD's schema is read once."""
        from kubectl_fluxdiff.forecast.api_server.schemas import Schemas

        key = (side is self.base, evaluation.owner.cluster)
        return self._known_schemas.get(key, lambda: Schemas(self._crds(evaluation, side).values()))

    def _crds(self, evaluation: Evaluation, side: Snapshot) -> dict[Kind, Json]:
        return self._definitions.get((side is self.base, evaluation.owner.cluster), {})

    @cached_property
    def _definitions(self) -> dict[tuple[bool, str | None], dict[Kind, Json]]:
        found: dict[tuple[bool, str | None], dict[Kind, Json]] = {}
        for side in (self.base, self._merge):
            for evaluation in side.evaluations.values():
                for crd in (r.content for r in evaluation.objects if r.id.type == CRD and not r.skip_reason):
                    kind = defined_kind(crd)
                    found.setdefault((side is self.base, evaluation.owner.cluster), {})[kind] = crd
        return found


def _without_indices(problem: FieldProblem) -> object:
    return keys_of(problem.path), re.sub(r"\[\d+\]", "", problem.message)

"""Predicts without a cluster what the API server would refuse. Faults that the base has too are not reported."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot, by_cluster
from kubectl_fluxdiff.forecast.api_server.policies import BINDING, POLICY, ChangedPolicies
from kubectl_fluxdiff.model.objects import CRD, OVERLAY, Kind, ObjectId, defined_kind
from kubectl_fluxdiff.model.problems import listed
from kubectl_fluxdiff.model.rendering import Part, RenderedObject
from kubectl_fluxdiff.model.report import Action, Caveat, Risk
from kubectl_fluxdiff.states.commit.predictor import RenderingPredictor
from kubectl_fluxdiff.support.documents import Json, dig, dotted

if TYPE_CHECKING:
    from kubectl_fluxdiff.states.commit.definitions import Definitions

_NO_NAMESPACE = (
    "metadata.namespace is required, since Flux gives it none; set one, or the Kustomization's spec.targetNamespace"
)
_KEEPS_ROLLING_UPDATE = "spec.strategy cannot become Recreate beside the rollingUpdate that the server has filled in"


class CheckingPredictor(RenderingPredictor):
    """The checks are imported late, so that a review without changes does not load them."""

    def __init__(self, base: Snapshot, merge: Snapshot, commit: str, setup: RunSetup) -> None:
        super().__init__(base, merge, commit)
        self._setup = setup
        if setup.checks.schemas:
            # A mistake in the flag shows at once, and not only in the first review that needs a schema.
            _ = self._definitions

    def predict(self, evaluation: Evaluation, id: ObjectId, rendered: RenderedObject) -> Outcome:
        outcome = super().predict(evaluation, id, rendered)
        if outcome.action in (Action.CREATED, Action.CONFIGURED):
            return self._checked(self._with_immutable(outcome, evaluation, rendered), evaluation, rendered)
        cluster = evaluation.owner.cluster
        is_redefined = (cluster, id.type) in self._redefined or (self._merge.is_upgrade and not cluster)
        if outcome.action is Action.UNCHANGED and is_redefined:
            return self._checked(outcome, evaluation, rendered)
        return outcome

    def crd(self, side: Snapshot, cluster: str | None, kind: Kind) -> Json | None:
        """The CRD of a kind at the base or in the merge, wherever it comes from. `cluster` is an owner's."""
        return self._definitions.crd(side, cluster, kind)

    def has_new_rules(self, cluster: str | None, kind: Kind) -> bool:
        """Whether the change alters the CRD of a kind, or a policy that may cover it."""
        return (cluster, kind) in self._redefined or self._policies[cluster].may_cover(kind)

    def _checked(self, outcome: Outcome, evaluation: Evaluation, rendered: RenderedObject) -> Outcome:
        from kubectl_fluxdiff.forecast.api_server.judging import new_refusals, with_refusals
        from kubectl_fluxdiff.forecast.api_server.refusal import Refusal

        owner, old, new = evaluation.owner, outcome.current, rendered.content
        after = self._definitions.schemas(self._merge, owner.cluster, new)
        before = self._definitions.schemas(self.base, owner.cluster, old) if old else after
        found = list(new_refusals(old, new, before, after, by_helm=not owner.normalises))
        if old is None and not outcome.id.namespace and after.needs_namespace(new) and self._gives_none(evaluation):
            found.append(Refusal(("metadata", "name"), _NO_NAMESPACE))
        if not after.knows(new) and outcome.action is not Action.UNCHANGED:
            failure = self._definitions.failures.get(outcome.id.type)
            warnings = (*outcome.warnings, f"it was not validated: {failure}") if failure else outcome.warnings
            outcome = replace(outcome, caveats=outcome.caveats | {Caveat.NOT_VALIDATED}, warnings=warnings)
        return with_refusals(outcome, evaluation, rendered, found)

    def _gives_none(self, evaluation: Evaluation) -> bool:
        """Whether an object with no namespace is sent so. Whoever applies a plain overlay may well pass one."""
        from kubectl_fluxdiff.forecast.api_server.schemas import Schemas

        # If the base has such objects too, the owner's live spec may give a namespace that the checkout does not show.
        old = self.base.evaluations.get(evaluation.id)
        lacking = (rendered.content for id, rendered in (old.placed if old else {}).items() if not id.namespace)
        return evaluation.id.type != OVERLAY and not any(map(Schemas([]).needs_namespace, lacking))

    def _with_immutable(self, outcome: Outcome, evaluation: Evaluation, rendered: RenderedObject) -> Outcome:
        from kubectl_fluxdiff.forecast.api_server.builtin_relations import keeps_rolling_update
        from kubectl_fluxdiff.forecast.api_server.immutable import immutable_changes

        old, new = outcome.current, rendered.content
        if old is None or rendered.part is Part.HOOK or rendered.provisional_name:
            return outcome
        operation = evaluation.rendering and evaluation.rendering.operation
        if paths := immutable_changes(old, new, self.crd(self._merge, evaluation.owner.cluster, outcome.id.type)):
            reason = f"{listed(map(dotted, paths), 3)} cannot change"
        elif keeps_rolling_update(old, new) and (not operation or operation.server_side):
            reason = _KEEPS_ROLLING_UPDATE
        else:
            return outcome
        if evaluation.owner.forces(new, old):
            outcome = outcome.marked(Risk.IMMUTABLE, f"{reason}, so force deletes it and creates it again")
            return replace(outcome, action=Action.REPLACED)
        return outcome.marked(Risk.IMMUTABLE, f"{reason}, so the server will refuse the update")

    @cached_property
    def _definitions(self) -> "Definitions":
        from kubectl_fluxdiff.states.commit.definitions import Definitions

        return Definitions(self.base, self._merge, self.commit, self._setup)

    @cached_property
    def _redefined(self) -> set[tuple[str | None, Kind]]:
        """The kinds whose CRD the change adds or alters, each with its cluster."""
        owners = self._merge.evaluations.values()
        return {(e.owner.cluster, defined_kind(e.placed[id].content)) for e in owners for id in self._changed(e, CRD)}

    @cached_property
    def _policies(self) -> dict[str | None, ChangedPolicies]:
        return {
            cluster: ChangedPolicies(
                {id: rendered for evaluation in owners for id, rendered in evaluation.placed.items()},
                (id for evaluation in owners for id in self._changed(evaluation, POLICY, BINDING)),
            )
            for cluster, owners in by_cluster(self._merge.evaluations.values()).items()
        }

    def _changed(self, evaluation: Evaluation, *kinds: Kind) -> list[ObjectId]:
        """An owner's objects that get a new spec. Helm may leave a CRD as it is, although its chart changes it."""

        def gets_new_spec(id: ObjectId) -> bool:
            rendered = evaluation.placed[id]
            outcome = RenderingPredictor.predict(self, evaluation, self.identify(id), rendered)
            is_applied = outcome.action in (Action.CREATED, Action.CONFIGURED)
            return is_applied and dig(outcome.current, "spec") != rendered.content.get("spec")

        return [id for id in evaluation.placed if id.type in kinds and gets_new_spec(id)]

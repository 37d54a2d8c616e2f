"""Adds to the built-in checks what a real API server says of each object that the change reaches."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from kubectl_fluxdiff.compare.applier import applier_of
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot, by_cluster
from kubectl_fluxdiff.forecast.api_server.policies import BINDING, POLICY
from kubectl_fluxdiff.forecast.api_server.schemas import PARTIAL
from kubectl_fluxdiff.model.builtin_kinds import builtin_versions, is_cluster_scoped
from kubectl_fluxdiff.model.objects import (
    CONFIG_MAP,
    CRD,
    HELM_RELEASE,
    NAMESPACE,
    SECRET,
    SECRET_FIELDS,
    Kind,
    ObjectId,
)
from kubectl_fluxdiff.model.problems import FieldProblem, listed
from kubectl_fluxdiff.model.rendering import Part, RenderedObject
from kubectl_fluxdiff.model.report import Action, Risk
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.states.commit.admission import CheckingPredictor
from kubectl_fluxdiff.states.scratch.cluster import Side, Trial, Verdict
from kubectl_fluxdiff.states.scratch.findings import Finding
from kubectl_fluxdiff.states.scratch.launch import Scratch
from kubectl_fluxdiff.states.scratch.policies import Policy, policies_in
from kubectl_fluxdiff.states.scratch.stand_ins import StandIn, stand_in
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import Json, dotted, mapping_at, without
from kubectl_fluxdiff.support.unknown import STAND_IN

_APPLIED = (Action.CREATED, Action.CONFIGURED, Action.REPLACED)
_REFUSED = "the server will refuse it"
# A quarter of the server's limit leaves room for characters of four bytes.
_SURELY_SMALL = 1024 * 1024 // 4


class _Rules:
    """What admits objects to one cluster, at the base or in the merge."""

    def __init__(self, predictor: CheckingPredictor, side: Snapshot, cluster: str | None) -> None:
        self._crd_of = partial(predictor.crd, side, cluster)
        self._crds: Once[Json | None] = Once()
        self._objects: dict[ObjectId, RenderedObject] = {}
        self.holders: dict[ObjectId, ObjectId] = {}
        for evaluation in by_cluster(side.evaluations.values()).get(cluster, ()):
            for id, rendered in evaluation.placed.items():
                if (
                    id.type in (NAMESPACE, POLICY, BINDING)
                    and rendered.part is Part.MANIFEST
                    and not rendered.skip_reason
                ):
                    self._objects[id._replace(namespace="")] = rendered
                    self.holders[id._replace(namespace="")] = evaluation.id
        self.policies = policies_in(self._objects)

    def namespace(self, name: str) -> StandIn | None:
        declared = self._objects.get(NAMESPACE.id("", name))
        return stand_in(declared) if declared else None

    def crd(self, kind: Kind) -> Json | None:
        def known() -> Json | None:
            found = None if builtin_versions(kind) else self._crd_of(kind)
            own = found and stand_in(RenderedObject({"apiVersion": f"{CRD.group}/v1", "kind": CRD.name} | found))
            return own.manifest if own and not any("versions" in path for path in own.placeholders) else None

        return self._crds.get(kind, known)


class ScratchPredictor(CheckingPredictor):
    def __init__(self, base: Snapshot, merge: Snapshot, commit: str, setup: RunSetup, scratch: Scratch) -> None:
        super().__init__(base, merge, commit, setup)
        self._scratch = scratch
        self._gate = Gate(setup.secrets)
        self._judged: Once[dict[tuple[ObjectId, ObjectId], Outcome]] = Once()

    def predict(self, evaluation: Evaluation, id: ObjectId, rendered: RenderedObject) -> Outcome:
        """A cluster's objects are judged all at once, so that it takes one turn on the server."""
        cluster = evaluation.owner.cluster
        judged = self._judged.get(cluster, partial(self._judge, cluster)).get((evaluation.id, rendered.id))
        return judged if judged and judged.id == id else super().predict(evaluation, id, rendered)

    def _judge(self, cluster: str | None) -> dict[tuple[ObjectId, ObjectId], Outcome]:
        before, after = (_Rules(self, side, cluster) for side in (self.base, self._merge))
        outcomes, trials = {}, {}
        for evaluation in by_cluster(self._merge.selected).get(cluster, ()):
            for id, rendered in evaluation.placed.items():
                key = evaluation.id, rendered.id
                outcomes[key] = outcome = super().predict(evaluation, self.identify(id), rendered)
                is_reached = outcome.action in _APPLIED or (
                    outcome.action is Action.UNCHANGED and self.has_new_rules(cluster, id.type)
                )
                if is_reached and (trial := self._trial(evaluation, outcome, rendered, before, after)):
                    trials[key] = trial
        # Once the server runs for some objects, the others cost little.
        if self._scratch.is_required or any(map(_needs_server, trials.values())):
            for (key, trial), verdict in zip(trials.items(), self._scratch.judge(list(trials.values())), strict=True):
                if verdict:
                    outcomes[key] = self._with_verdict(outcomes[key], trial, verdict)
        return outcomes

    def _trial(
        self, evaluation: Evaluation, outcome: Outcome, rendered: RenderedObject, before: _Rules, after: _Rules
    ) -> Trial | None:
        id, owner = outcome.id, evaluation.owner
        is_served = builtin_versions(id.type) or id.type == CRD or after.crd(id.type)
        if not (is_served and owner.field_manager) or rendered.part is Part.NAMESPACE:
            return None
        # The built-in checks tell whether an object may lack a namespace.
        namespace = "" if is_cluster_scoped(id.type) else id.namespace or "default"
        is_changed = outcome.action in _APPLIED

        def side(own: RenderedObject, applier: Evaluation, rules: _Rules, policies: list[Policy]) -> Side:
            subject = stand_in(own, self._gate.text(namespace).replace(HIDDEN, STAND_IN))
            covering = tuple(policy for policy in policies if policy.can_judge(subject))
            crd = rules.crd(id.type) or after.crd(id.type)
            return Side(subject, applier.owner, rules.namespace(subject.id.namespace), crd, covering)

        # Flux dry-runs a whole stage before it applies any of it, so an owner still meets its own old policies.
        outdated = [
            replace(policy, is_outdated=True)
            for policy in before.policies
            if is_changed and owner.normalises and policy not in after.policies
            if all(before.holders[part] == evaluation.id for part in policy.ids)
        ]
        new = side(rendered, evaluation, after, [*after.policies, *outdated])
        holder, earlier = self.held(evaluation, id)
        old = side(earlier, self.base.evaluations[holder], before, before.policies) if holder and earlier else None
        has_same_spec = old and old.subject.manifest.get("spec") == new.subject.manifest.get("spec")
        if id.type == CRD and has_same_spec and not new.policies:
            return None
        is_anew = outcome.action is Action.REPLACED or any(risk is Risk.IMMUTABLE for risk, _ in outcome.risks)
        is_update = not (is_anew or rendered.part is Part.HOOK or rendered.provisional_name)
        return Trial(evaluation, new, old, rendered.part, is_update)

    def _with_verdict(self, outcome: Outcome, trial: Trial, verdict: Verdict) -> Outcome:
        evaluation, rendered = trial.evaluation, outcome.rendered
        assert rendered is not None
        if verdict.is_replaced:
            reason = "the server refuses the update, so force deletes it and creates it again"
            return replace(outcome.marked(Risk.IMMUTABLE, reason), action=Action.REPLACED)
        found = list(_beyond_built_in_checks(outcome, verdict.findings))
        # The real object may be newer than the base, or gone, so a field that cannot change is only a risk.
        immutable = [f for f in found if f.is_immutable and trial.old and trial.is_update and not verdict.is_lost]
        if immutable:
            fields = listed((dotted(finding.path) for finding in immutable), 3)
            outcome = outcome.marked(Risk.IMMUTABLE, f"{fields} cannot change, so the server will refuse the update")
        # Helm does not send an object again unless its release changes.
        is_sent = evaluation.owner.normalises or outcome.action in _APPLIED
        faults = [self._problem(f, rendered, is_sent=is_sent) for f in found if f not in immutable]
        outcome = replace(outcome, faults=(*outcome.faults, *faults))
        if outcome.stops_at or not any(fault.is_error for fault in faults):
            return outcome
        notes = (*outcome.notes, *(verdict.notes if verdict.is_lost else [_REFUSED]))
        stage = applier_of(evaluation).stage_of_refusal(rendered)
        return replace(outcome, notes=notes, stops_at=stage, held_up=True, is_lost=verdict.is_lost)

    def _problem(self, finding: Finding, rendered: RenderedObject, *, is_sent: bool) -> FieldProblem:
        text = self._gate.server_message(finding.text.replace(STAND_IN, HIDDEN)) + finding.remark
        problem = FieldProblem("error", text, subject=rendered.id, path=finding.path)
        if not finding.refuses:
            return replace(problem, severity="warning", message=f"the server warns: {text}")
        if not is_sent:
            return replace(problem, severity="warning", message=f"{text} (at the next upgrade of its release)")
        return problem


def may_need_server(id: ObjectId, old: RenderedObject | None, new: RenderedObject | None) -> bool:
    """Whether to start the server as soon as this change is found. A changed release is about to bring objects."""
    if new is None or not (builtin_versions(id.type) or id.type in (CRD, HELM_RELEASE)):
        return False
    return not _is_plain_data(id.type, old.content if old else None, new.content)


def _needs_server(trial: Trial) -> bool:
    """The built-in checks know the rules of Flux's own kinds, and all that there are for a ConfigMap's data."""
    id = trial.new.subject.id
    old = trial.old.subject.manifest if trial.old else None
    is_known = id.type.is_of_flux or _is_plain_data(id.type, old, trial.new.subject.manifest)
    return bool(trial.new.policies) or not is_known


def _is_plain_data(kind: Kind, old: Json | None, new: Json) -> bool:
    """Whether it is a small ConfigMap that holds nothing but data, or a Secret in which only values change."""
    if kind == SECRET:
        shapes = [without(own, *SECRET_FIELDS, "sops") for own in (old or {}, new)]
        keys = [{*mapping_at(own, "data"), *mapping_at(own, "stringData")} for own in (old, new)]
        return shapes[0] == shapes[1] and keys[0] == keys[1]
    extras = without(new, "apiVersion", "kind", "metadata", "data", "sops") or without(
        mapping_at(new, "metadata"), "name", "namespace", "labels", "annotations"
    )
    return kind == CONFIG_MAP and not extras and len(str(new)) < _SURELY_SMALL


def _beyond_built_in_checks(outcome: Outcome, found: tuple[Finding, ...]) -> Iterator[Finding]:
    """Where both object to a field, the built-in check has the plainer words, and knows when to doubt."""
    known = [fault for fault in outcome.faults if isinstance(fault, FieldProblem)]
    is_refused = any(fault.is_error for fault in known)
    may_be_partial = any(PARTIAL in fault.message for fault in known)
    for finding in found:
        if finding.path and any(fault.path and finding.concerns(fault.path) for fault in known):
            continue
        # The server names some fields differently, and others only because of a fault elsewhere.
        if not (finding.refuses and (may_be_partial or (is_refused and POLICY.name not in finding.text))):
            yield finding

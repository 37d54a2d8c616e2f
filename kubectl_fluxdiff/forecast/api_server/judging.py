"""The faults that a change brings to one object, by editing the object or its CRD. Older faults are not reported."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from kubectl_fluxdiff.compare.applier import applier_of
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.forecast.api_server.refusal import Refusal
from kubectl_fluxdiff.forecast.api_server.schemas import Schemas
from kubectl_fluxdiff.model.problems import FieldProblem
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.support.documents import Json, keys_of

_RATCHETS = "the server lets it pass only while it stays as it is"
_WAITS = "Helm meets this at its next upgrade"


def new_refusals(old: Json | None, new: Json, before: Schemas, after: Schemas, *, by_helm: bool) -> Iterator[Refusal]:
    """`before` judged the old object, and `after` will judge the new one."""
    if old and before is after and after.judges_alike(old, new):
        return

    def of_old(schemas: Schemas) -> Counter[object]:
        return Counter(map(_without_indices, schemas.refusals(old, by_helm=by_helm) if old else ()))

    known = of_old(before)
    stored = known if before is after else of_old(after)
    for refusal in after.refusals(new, by_helm=by_helm):
        key = _without_indices(refusal)
        known[key] -= 1
        if known[key] < 0:
            passes = refusal.ratchets and before is not after and stored[key]
            yield refusal.for_later(_RATCHETS) if passes else refusal


def with_refusals(outcome: Outcome, evaluation: Evaluation, rendered: RenderedObject, found: list[Refusal]) -> Outcome:
    """Flux applies an unchanged object at each interval, so it can be refused too. Helm does so only in an upgrade."""
    operation = evaluation.rendering and evaluation.rendering.operation
    if outcome.action is Action.UNCHANGED and operation and not operation.acts:
        found = [refusal.for_later(_WAITS) for refusal in found]
    said = "it is not edited, but now " if outcome.action is Action.UNCHANGED else ""
    faults = tuple(
        FieldProblem("error" if r.certain else "warning", said + r.message, subject=rendered.id, path=r.path)
        for r in found
    )
    outcome = replace(outcome, faults=(*outcome.faults, *faults))
    if not any(refusal.certain for refusal in found):
        return outcome
    stage = applier_of(evaluation).stage_of_refusal(rendered)
    return replace(outcome.noted("the server will refuse it"), stops_at=stage, held_up=True)


def _without_indices(refusal: Refusal) -> object:
    """An item that moves in its list has the same fault under another index."""
    return keys_of(refusal.path), re.sub(r"\[\d+\]", "", refusal.message)

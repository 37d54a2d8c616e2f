"""How secrets may have reached an object."""

from dataclasses import replace

from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.state import Origin
from kubectl_fluxdiff.released.baseline import Baseline, EngineBaseline
from kubectl_fluxdiff.released.fleet import Fleet, Member
from kubectl_fluxdiff.released.masking import Explained, Exposure, explained
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.content import lines_of
from kubectl_fluxdiff.sanitizer.twins import shown_id


def present_exposure(member: Member) -> Exposure:
    """By the checkout alone."""
    values = member.rendering.secret_inputs if member.rendering else frozenset()
    unknown = member.variables.unread or member.variables.unknown
    return Exposure(values, in_any_field=bool(values or unknown or member.kustomization.secret_sources))


def with_history(outcome: Outcome, member: Member, baseline: Baseline, fleet: Fleet) -> tuple[Outcome, Exposure]:
    masked_ids = tuple(id for id in map(shown_id, member.objects) if HIDDEN in id.name)
    exposure = replace(present_exposure(member), masked_ids=masked_ids)
    if isinstance(outcome, Explained):
        return outcome, exposure
    # The engine can prove a live object's text public only by its managed fields, which `current` has.
    if isinstance(baseline, EngineBaseline) and outcome.current:
        return baseline.explain(outcome, member), exposure
    return explained(outcome, origin_by_rendering(outcome, member, baseline), fleet.secrets), exposure


def origin_by_rendering(outcome: Outcome, member: Member, baseline: Baseline) -> Origin:
    """Only the baseline's earlier rendering shows a departing line to be public."""
    rendering = baseline.earlier(outcome.owner or member.id)
    earlier = outcome.earlier or (rendering.find(outcome.id) if rendering else None)
    departing = set(lines_of(outcome.before or {})) - set(lines_of(outcome.after or {}))
    return Origin(renderings=(earlier,) if earlier else (), unproven=frozenset(departing))

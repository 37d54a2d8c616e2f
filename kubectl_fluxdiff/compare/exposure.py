"""How secrets may have reached an object. A field that is public now may hold one from an earlier revision."""

from dataclasses import replace

from kubectl_fluxdiff.compare.baseline import Baseline
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.reporting import Exposure
from kubectl_fluxdiff.discover.catalog import Catalog
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.member import Member
from kubectl_fluxdiff.discover.sources import NotLocalError
from kubectl_fluxdiff.discover.variables import variables_of
from kubectl_fluxdiff.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import SECRET
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.twins import shown_id


def present_exposure(member: Member) -> Exposure:
    """By the checkout alone."""
    values = member.rendering.secret_inputs if member.rendering else frozenset()
    unknown = member.variables.unread or member.variables.unknown
    return Exposure(values, in_any_field=bool(values or unknown) or _takes_secrets(member.kustomization))


def with_history(outcome: Outcome, member: Member, baseline: Baseline, fleet: Fleet) -> tuple[Outcome, Exposure]:
    present = present_exposure(member)
    if outcome.before is None and outcome.rendered is not None:
        return outcome, present
    owner = outcome.owner or member.id
    applier = baseline.applier_of(owner) or member.kustomization
    substitutes = present.in_any_field or _takes_secrets(applier)
    decrypts = applier.decrypts and outcome.before is not None and outcome.id.type != SECRET
    if not (substitutes or decrypts):
        return outcome, present
    if outcome.rendered is None:
        shown = map(shown_id, member.objects)
        present = replace(present, masked_ids=tuple(id for id in shown if HIDDEN in id.name))
    values = present.values | _applied_variables(applier, fleet)
    earlier = baseline.earlier(owner)
    if earlier is None:
        without_history = decrypts and _lacks_history(applier, fleet)
        return outcome, replace(present, values=values, in_any_field=True, without_history=without_history)
    found = earlier.by_id.get(outcome.rendered.id if outcome.rendered else outcome.id)
    exposure = replace(present, values=values | earlier.secret_inputs, in_any_field=substitutes)
    return replace(outcome, earlier=outcome.earlier or found), exposure


def _takes_secrets(kustomization: Kustomization) -> bool:
    return any(id.type == SECRET for id, _ in kustomization.variable_sources)


def _applied_variables(applier: Kustomization, fleet: Fleet) -> set[str]:
    """As the cluster has them, whatever the checkout makes of them."""
    try:
        variables = variables_of(applier, Catalog(fleet.catalog.cluster), {})
    except ClusterError:
        raise
    except FluxdiffError:
        return set()
    return {variables.values[name] for name in variables.secret}


def _lacks_history(applier: Kustomization, fleet: Fleet) -> bool:
    if not applier.applied_commit:
        return fleet.catalog.cluster is not None
    try:
        fleet.sources.target(applier, applier.applied_commit)
    except FluxdiffError as error:
        return isinstance(error, NotLocalError)
    return False

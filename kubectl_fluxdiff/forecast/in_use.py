"""Deletions of what something that stays still needs."""

from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.documents import mapping_at
from kubectl_fluxdiff.forecast.provision import is_made_by
from kubectl_fluxdiff.forecast.users import User, Users
from kubectl_fluxdiff.model.objects import CONFIG_MAP, NAMESPACE, SECRET, SERVICE, SERVICE_ACCOUNT, VOLUME_CLAIM
from kubectl_fluxdiff.model.problems import listed
from kubectl_fluxdiff.report import Action, Risk

_USED_KINDS = (CONFIG_MAP, SECRET, VOLUME_CLAIM, SERVICE, SERVICE_ACCOUNT)


def with_in_use(outcome: Outcome, users: Users) -> Outcome:
    id = outcome.id
    if outcome.action is not Action.DELETED or id.type not in _USED_KINDS:
        return outcome
    namespace = users.outcomes.get(NAMESPACE.id("", id.namespace))
    # Kubernetes makes the default ServiceAccount again, and an operator does so for what it makes.
    is_default_account = (id.type, id.name) == (SERVICE_ACCOUNT, "default")
    comes_back = is_default_account or any(is_made_by(maker, id) for maker in users.staying.values())
    if comes_back or (namespace and namespace.action is Action.DELETED):
        return outcome
    names = [f"{user.id.kind}/{user.id.name}" for user in (*users.declared(id), *users.live(id)) if _needs_it(user)]
    reason = f"it is deleted, but {listed(names)} still {'needs' if len(set(names)) == 1 else 'need'} it"
    return outcome.marked(Risk.IN_USE, reason) if names else outcome


def _needs_it(user: User) -> bool:
    annotations = mapping_at(user.manifest, "metadata", "annotations")
    # cert-manager issues the TLS Secret of an annotated Ingress again.
    is_issued = user.reference.path[:2] == ("spec", "tls") and any(
        key.startswith("cert-manager.io/") for key in annotations
    )
    return not (user.reference.optional or is_issued)

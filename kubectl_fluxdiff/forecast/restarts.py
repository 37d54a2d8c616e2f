"""Which pods roll, and which keep running although their configuration changes."""

from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.forecast.users import User, Users
from kubectl_fluxdiff.model.objects import CONFIG_MAP, SECRET
from kubectl_fluxdiff.model.problems import listed
from kubectl_fluxdiff.model.report import Action, Risk
from kubectl_fluxdiff.model.workloads import ROLLING, containers_of
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, same

_TEMPLATE = ("spec", "template")


def with_restart(outcome: Outcome, users: Users) -> Outcome:
    if reason := _why_pods_roll(outcome):
        return outcome.marked(Risk.RESTART, reason)
    if outcome.id.type not in (CONFIG_MAP, SECRET) or not (outcome.before and outcome.after and outcome.rendered):
        return outcome
    if outcome.rendered.provisional_name or all(
        same(outcome.before.get(f), outcome.after.get(f)) for f in ("data", "binaryData")
    ):
        return outcome
    names = {user.label: user for user in users.declared(outcome.id) if _keeps_running(user, users)}
    if not names:
        return outcome
    verbs = "uses it and does" if len(names) == 1 else "use it and do"
    return outcome.noted(f"{listed(names)} {verbs} not restart")


def _why_pods_roll(outcome: Outcome) -> str | None:
    before, after = outcome.before, outcome.after
    if outcome.id.type not in ROLLING or before is None or after is None or dig(after, "spec", "replicas") == 0:
        return None
    if outcome.action is Action.REPLACED:
        return "it is created again, with new pods"
    refused = outcome.stops_at is not None or any(risk is Risk.IMMUTABLE for risk, _ in outcome.risks)
    waits = refused or dig(after, "spec", "paused") or dig(after, "spec", "updateStrategy", "type") == "OnDelete"
    if waits or same(_template(before), _template(after)):
        return None
    old, new = ([c.get("image") for _, c in containers_of(side, (*_TEMPLATE, "spec"))] for side in (before, after))
    return f"its pods roll, since {'their template' if old == new else 'an image'} changes"


def _template(workload: Json) -> Json:
    template = mapping_at(workload, *_TEMPLATE)
    return template | {"metadata": {key: value for key, value in mapping_at(template, "metadata").items() if value}}


def _keeps_running(user: User, users: Users) -> bool:
    of_pods = mapping_at(user.manifest, *_TEMPLATE, "metadata", "annotations")
    annotations = mapping_at(user.manifest, "metadata", "annotations") | of_pods
    own = users.outcomes.get(user.id)
    starts = own is not None and (own.action is Action.CREATED or _why_pods_roll(own) is not None)
    # Reloader and Wave restart the workloads that ask them to.
    is_reloaded = any("reloader.stakater.com/" in key or "wave.pusher.com/" in key for key in annotations)
    return user.id.type in ROLLING and not (starts or is_reloaded or "imagePullSecrets" in user.reference.path)

"""Changes that apply without a fault, and then leave a workload or a Service without pods."""

from collections.abc import Mapping
from itertools import product

from kubectl_fluxdiff.compare.ignored_fields import pointers_ignored_by
from kubectl_fluxdiff.engine.input_text import Sought
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.forecast.dangling import new_references
from kubectl_fluxdiff.forecast.users import Users
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.objects import DEPLOYMENT, SERVICE, STATEFUL_SET, Kind, ObjectId
from kubectl_fluxdiff.model.problems import listed
from kubectl_fluxdiff.model.references import AUTOSCALERS
from kubectl_fluxdiff.model.report import CHANGES, Risk
from kubectl_fluxdiff.model.workloads import containers_of, pod_spec_path
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.unknown import Unknown

_SCALED = (DEPLOYMENT, STATEFUL_SET, Kind("apps", "ReplicaSet"))
_PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


def with_outage(outcome: Outcome, users: Users) -> Outcome:
    reasons = (
        _scaled_to_zero(outcome),
        _against_autoscaler(outcome, users),
        _without_pods(outcome, users),
        _probing_no_port(outcome),
        _without_target_port(outcome, users),
    )
    return outcome.marked(Risk.OUTAGE, reason) if (reason := "; ".join(filter(None, reasons))) else outcome


def _scaled_to_zero(outcome: Outcome) -> str | None:
    if outcome.id.type not in _SCALED or not (outcome.before and outcome.after):
        return None
    old, new = (dig(side, "spec", "replicas") for side in (outcome.before, outcome.after))
    return "it goes to no replicas" if new == 0 and old != 0 else None


def _against_autoscaler(outcome: Outcome, users: Users) -> str | None:
    """The risk goes to the workload if it newly sets its replicas, and else to the autoscaler that newly names it."""
    id, rendered = outcome.id, outcome.rendered
    if rendered and id.type in AUTOSCALERS:
        targets = (r.target for r in new_references(outcome.current, rendered.content, id) if r.target.type in _SCALED)
        held = next((t for t in targets if _holds_replicas(t, users) and not _gains_replicas(t, users)), None)
        return held and f"Flux keeps setting spec.replicas of {held.kind}/{held.name}, against this autoscaler"
    if id.type in _SCALED and _gains_replicas(id, users) and _holds_replicas(id, users):
        scalers = [
            user.label for user in (*users.declared(id), *users.live(id, AUTOSCALERS)) if user.id.type in AUTOSCALERS
        ]
        return f"Flux will keep setting spec.replicas, against {listed(scalers)}" if scalers else None
    return None


def _holds_replicas(id: ObjectId, users: Users) -> bool:
    """Helm sets a field only when it upgrades, so it does not fight an autoscaler."""
    if (owner := users.owner_of(id)) is None or not owner.normalises:
        return False
    manifest = users.staying[id].content
    is_ignored = any(
        "/spec/replicas".startswith(pointer) for pointer in pointers_ignored_by(owner.ignore_rules, manifest)
    )
    return dig(manifest, "spec", "replicas") is not None and not (
        is_ignored or owner.reason_to_skip(manifest, manifest)
    )


def _gains_replicas(id: ObjectId, users: Users) -> bool:
    outcome = users.outcomes.get(id)
    if outcome is None or outcome.action not in CHANGES:
        return False
    # A live object always has the field, so only its managers tell whether Flux has set it.
    owner, entries = users.owner_of(id), managed_fields.entries(outcome.current or {})
    if owner and entries:
        own = (entry for entry in entries if managed_fields.is_applied_by(entry, owner.field_manager))
        return all(dig(entry, "fieldsV1", "f:spec", "f:replicas") is None for entry in own)
    return dig(outcome.current, "spec", "replicas") is None


def _without_pods(outcome: Outcome, users: Users) -> str | None:
    """The risk goes to the Service if its selector changes, and else to the workload that no longer matches it."""
    id, new = outcome.id, outcome.rendered.content if outcome.rendered else None
    if id.type == SERVICE:
        old, selector = _selector(outcome.current), _selector(new)
        if old and selector and old != selector and _had_pods(old, id, users) and not _has_pods(selector, id, users):
            return "its new selector matches no pods"
    elif (labels := _pod_labels(outcome.current, id.type)) and labels != _pod_labels(new, id.type):
        services = [
            f"Service/{other.name}"
            for other, rendered in users.staying.items()
            if other.type == SERVICE and other.namespace == id.namespace
            if _matches(selector := _selector(rendered.content), labels) and not _has_pods(selector, other, users)
        ]
        return f"{listed(services)} {'loses its' if len(services) == 1 else 'lose their'} pods" if services else None
    return None


def _probing_no_port(outcome: Outcome) -> str | None:
    """The kubelet looks for a named port in the probe's own container."""

    def lacking(manifest: Json | None) -> set[str]:
        pod = pod_spec_path(outcome.id.type)
        return {
            name
            for _, container in (containers_of(manifest, pod) if pod else ())
            for probe, action in product(_PROBES, ("httpGet", "tcpSocket"))
            if (name := text_at(container, probe, action, "port")) and not _has_port(name, [container])
        }

    new = outcome.rendered and lacking(outcome.rendered.content) - lacking(outcome.current)
    return "a probe names a port that its container lacks" if new else None


def _without_target_port(outcome: Outcome, users: Users) -> str | None:
    """A Service that sent to a named port of its pods, and now names one that none of them has."""
    id, is_service = outcome.id, outcome.id.type == SERVICE
    if not (outcome.current and outcome.rendered):
        return None
    if not (is_service or _port_names(outcome.current, id.type) - _port_names(outcome.rendered.content, id.type)):
        return None
    workloads = list(users.workloads(id.namespace))
    before, after = {own: old for own, old, _ in workloads}, {own: new for own, _, new in workloads}

    def lacking(service: Json | None, side: Mapping[ObjectId, Json | None]) -> set[str]:
        pods = [(own, it) for own, it in side.items() if _matches(_selector(service), _pod_labels(it, own.type))]
        containers = [c for own, manifest in pods for _, c in containers_of(manifest, pod_spec_path(own.type))]
        names = {text_at(port, "targetPort") for port in mappings_at(service, "spec", "ports")} - {""}
        return {name for name in names if pods and not _has_port(name, containers)}

    if is_service:
        is_lost = lacking(outcome.rendered.content, after) - lacking(outcome.current, before)
        return "a targetPort names a port that its pods lack" if is_lost else None
    services = [
        f"Service/{other.name}"
        for other, rendered in users.staying.items()
        if other.type == SERVICE and other.namespace == id.namespace
        if _matches(_selector(rendered.content), _pod_labels(outcome.rendered.content, id.type))
        if lacking(rendered.content, after) - lacking(rendered.content, before)
    ]
    return f"it drops a port that {listed(services)} has as a targetPort" if services else None


def _has_port(name: str, containers: list[Json]) -> bool:
    """A name that we do not know may be any."""
    names = [port.get("name") for container in containers for port in mappings_at(container, "ports")]
    return name in names or any(isinstance(own, Unknown) for own in names)


def _port_names(workload: Json | None, kind: Kind) -> set[str]:
    containers = containers_of(workload, pod) if (pod := pod_spec_path(kind)) else ()
    return {text_at(port, "name") for _, container in containers for port in mappings_at(container, "ports")}


def _had_pods(selector: Json, service: ObjectId, users: Users) -> bool:
    return any(_matches(selector, _pod_labels(old, id.type)) for id, old, _ in users.workloads(service.namespace))


def _has_pods(selector: Json, service: ObjectId, users: Users) -> bool:
    workloads = users.workloads(service.namespace)
    matches = any(_matches(selector, _pod_labels(new, id.type)) for id, _, new in workloads)
    return matches or users.provision.may_run_pods(service.namespace, selector)


def _matches(selector: Json, labels: Json) -> bool:
    """A value that we do not know may be any."""
    return bool(selector) and all(
        key in labels and (labels[key] == value or Unknown in (type(value), type(labels[key])))
        for key, value in selector.items()
    )


def _selector(service: Json | None) -> Json:
    return mapping_at(service, "spec", "selector")


def _pod_labels(workload: Json | None, kind: Kind) -> Json:
    pod = pod_spec_path(kind)
    return mapping_at(workload, *pod[:-1], "metadata", "labels") if pod else {}


def sought_for_outages(id: ObjectId, old: Json | None, new: Json | None) -> Sought:
    """A Service and its pods spell the same label values, and an autoscaler spells the name of its workload."""
    sides = old, new
    before, after = (_selector(side) if id.type == SERVICE else _pod_labels(side, id.type) for side in sides)
    has_other_ports = _port_names(old, id.type) - _port_names(new, id.type) or (
        id.type == SERVICE and dig(old, "spec", "ports") != dig(new, "spec", "ports")
    )
    values = [*before.values(), *after.values()] if before and (before != after or has_other_ports) else []
    names = [id._replace(name=value) for value in values if isinstance(value, str)]
    gains_replicas = id.type in _SCALED and [dig(side, "spec", "replicas") is None for side in sides] == [True, False]
    return Sought(mentioned=(*names, *([id] if gains_replicas else [])))

"""Changes that let someone, or some pod, do more than before."""

from collections.abc import Iterator
from itertools import product

from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import listed
from kubectl_fluxdiff.model.report import Risk
from kubectl_fluxdiff.model.workloads import containers_of, pod_spec_path
from kubectl_fluxdiff.support.documents import Json, dig, list_at, mapping_at, mappings_at, text_at

_RBAC = "rbac.authorization.k8s.io"
Grant = tuple[str, str, str, str]
"""A verb, an API group, a resource or URL, and a name."""


def with_privilege(outcome: Outcome) -> Outcome:
    before, id, rendered = outcome.before or {}, outcome.id, outcome.rendered
    if outcome.after is None or not (gains := _gains(before, outcome.after, id)):
        return outcome
    if rendered and rendered.masked:
        # The gate does not know a short secret again, so only what the twin shows too is named.
        public = _gains(before, rendered.masked, id)
        gains = [gain if gain in public else "something that a secret names" for gain in gains]
    lead = "it now grants" if id.group == _RBAC else "its pods gain"
    return outcome.marked(Risk.PRIVILEGE, f"{lead} {listed(gains, 3)}")


def _gains(before: Json, after: Json, id: ObjectId) -> list[str]:
    if id.group == _RBAC:
        return list(_new_bindings(before, after, id) if id.kind.endswith("Binding") else _new_rights(before, after))
    had = set(_host_access(before, id))
    gains = [gain for container, gain in _host_access(after, id) if (container, gain) not in had]
    kept = {container for container, _ in _containers(after, id)}
    gains += [
        gain for container, gain in set(_restrictions(before, id)) - set(_restrictions(after, id)) if container in kept
    ]
    return sorted(gains)


def _new_rights(before: Json, after: Json) -> Iterator[str]:
    old = set(_grants(before))
    verbs: dict[str, list[str]] = {}
    for grant in _grants(after):
        if grant not in old and not any(all(map(_covers, had, grant)) for had in old):
            verbs.setdefault(".".join(filter(None, (grant[2], grant[1]))), []).append(grant[0])
    yield from (f"{'/'.join(dict.fromkeys(found))} on {resource}" for resource, found in verbs.items())
    selectors = [list_at(side, "aggregationRule", "clusterRoleSelectors") for side in (before, after)]
    if any(selector not in selectors[0] for selector in selectors[1]):
        yield "the rules of more roles, by aggregation"
    if not (before and after.get("rules")):
        return
    for key, value in mapping_at(after, "metadata", "labels").items():
        if "/aggregate-to-" in key and value == "true" and dig(before, "metadata", "labels", key) != "true":
            yield f"its rules to the role {key.rpartition('-to-')[2]}"


def _grants(role: Json) -> Iterator[Grant]:
    for rule in mappings_at(role, "rules"):
        verbs, groups, resources, names, urls = (
            list(map(str, list_at(rule, key)))
            for key in ("verbs", "apiGroups", "resources", "resourceNames", "nonResourceURLs")
        )
        yield from product(verbs, groups, resources, names or ["*"])
        yield from product(verbs, [""], urls, ["*"])


def _covers(had: str, wanted: str) -> bool:
    is_prefix = had.startswith("/") and had.endswith("*") and wanted.startswith(had[:-1])
    return had in ("*", wanted, f"*/{wanted.partition('/')[2]}") or is_prefix


def _new_bindings(before: Json, after: Json, id: ObjectId) -> Iterator[str]:
    def bound(binding: Json) -> list[str]:
        role = f"{text_at(binding, 'roleRef', 'kind')} {text_at(binding, 'roleRef', 'name')}"
        return [f"{role} to {_subject(subject, id.namespace)}" for subject in mappings_at(binding, "subjects")]

    return (grant for grant in bound(after) if grant not in bound(before))


def _subject(subject: Json, namespace: str) -> str:
    kind = text_at(subject, "kind")
    place = f"{text_at(subject, 'namespace') or namespace}/" if kind == "ServiceAccount" else ""
    return f"{kind} {place}{text_at(subject, 'name')}"


def _containers(workload: Json, id: ObjectId) -> Iterator[tuple[str, Json]]:
    """Each container with its name. Its security context is merged over that of the pod."""
    if not (path := pod_spec_path(id.type)):
        return
    for _, container in containers_of(workload, path):
        context = mapping_at(workload, *path, "securityContext") | mapping_at(container, "securityContext")
        yield text_at(container, "name"), container | {"securityContext": context}


def _host_access(workload: Json, id: ObjectId) -> Iterator[tuple[str, str]]:
    """Each kind of access to the host, with the name of its container. The name is empty if the whole pod has it."""
    pod = mapping_at(workload, *path) if (path := pod_spec_path(id.type)) else {}
    yield from (("", field) for field in ("hostNetwork", "hostPID", "hostIPC") if pod.get(field) is True)
    yield from (
        ("", f"the host's {text_at(v, 'hostPath', 'path')}") for v in mappings_at(pod, "volumes") if v.get("hostPath")
    )
    for name, container in _containers(workload, id):
        context = container["securityContext"]
        gains = [field for field in ("privileged", "allowPrivilegeEscalation") if context.get(field) is True]
        if context.get("runAsUser") == 0:
            gains.append("the right to run as root")
        gains += (f"the capability {added}" for added in list_at(context, "capabilities", "add"))
        gains += (f"hostPort {port['hostPort']}" for port in mappings_at(container, "ports") if port.get("hostPort"))
        yield from ((name, gain) for gain in gains)


def _restrictions(workload: Json, id: ObjectId) -> Iterator[tuple[str, str]]:
    """For each container, what it would gain by losing one of its restrictions."""
    for name, container in _containers(workload, id):
        context = container["securityContext"]
        held = {
            "the right to run as root": context.get("runAsNonRoot") is True or bool(context.get("runAsUser")),
            "allowPrivilegeEscalation": context.get("allowPrivilegeEscalation") is False,
            "the default capabilities": "ALL" in list_at(context, "capabilities", "drop"),
        }
        yield from ((name, gain) for gain, is_held in held.items() if is_held)

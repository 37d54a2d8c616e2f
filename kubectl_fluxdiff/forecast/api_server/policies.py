"""Which objects a ValidatingAdmissionPolicy may cover. Only a server can tell what the policy then says of them."""

import re
from collections.abc import Iterable, Iterator, Mapping

from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.support.documents import Json, list_at, mappings_at, text_at

POLICY = Kind("admissionregistration.k8s.io", "ValidatingAdmissionPolicy")
BINDING = Kind("admissionregistration.k8s.io", "ValidatingAdmissionPolicyBinding")
_ANY = Kind("", "")


def stems(policy_or_binding: Json) -> Iterator[Kind]:
    """For each resource that it may cover, the group and how the kind begins in lower case. A wildcard is empty."""
    place = "matchConstraints" if ObjectId.of(policy_or_binding).type == POLICY else "matchResources"
    rules = mappings_at(policy_or_binding, "spec", place, "resourceRules")
    if not rules:
        yield _ANY
    for rule in rules:
        for group in map(str, list_at(rule, "apiGroups")):
            for resource in map(str, list_at(rule, "resources")):
                if "/" not in resource or resource == "*/*":
                    yield Kind(group.strip("*"), re.sub(r"(ies|es|s|\*.*)$", "", resource))


class ChangedPolicies:
    """The policies of one cluster that a change adds or alters, or binds differently."""

    def __init__(self, declared: Mapping[ObjectId, RenderedObject], changed: Iterable[ObjectId]) -> None:
        manifests = [declared[id].content for id in changed if id.type in (POLICY, BINDING)]
        names = {text_at(it, "spec", "policyName") or ObjectId.of(it).name for it in manifests}
        policies = (rendered for id, rendered in declared.items() if id.type == POLICY and id.name in names)
        self._stems = {stem for policy in policies for stem in stems(policy.content)}

    def may_cover(self, kind: Kind) -> bool:
        return any(group in ("", kind.group) and kind.name.lower().startswith(stem) for group, stem in self._stems)

"""ValidatingAdmissionPolicies, rewritten so that those of every cluster and side can share one server.

Each is named after its content, and judges only the requests of the group that has this name. It warns where the real
one denies, since the server reports every warning, but only the first denial.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from kubectl_fluxdiff.forecast.api_server.policies import BINDING, POLICY
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.states.scratch.findings import Finding
from kubectl_fluxdiff.states.scratch.stand_ins import StandIn, stand_in
from kubectl_fluxdiff.support.documents import Json, keys_of, list_at, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.records import record

UNKNOWN_LABELS = "fluxdiff.invalid/unknown-labels"
"""This marks a Namespace whose real labels we lack."""
_OF_A_REAL_CLUSTER = re.compile(r"\b(userInfo|authorizer|params)\b")
_TOO_LATE = " (Flux dry-runs this before it changes the policy, so merge the policy first)"
_FAILED = re.compile(r"Validation failed for ValidatingAdmissionPolicy '(\S+)' with binding '\S+': (.*)", re.DOTALL)


@record
class Policy:
    """A policy with one of its bindings."""

    ids: tuple[ObjectId, ObjectId]
    spec: Json
    binding: Json
    is_outdated: bool = False
    """The change alters or removes it, but too late for the object in question."""

    @property
    def group(self) -> str:
        return "p" + hashlib.sha256(ascii((self.ids, self.spec, self.binding)).encode()).hexdigest()[:20]

    def can_judge(self, subject: StandIn) -> bool:
        """Whether it may cover the object, and reads none of the fields that hold a placeholder."""
        rules = mappings_at(self.spec, "matchConstraints", "resourceRules")
        groups = [group for rule in rules for group in list_at(rule, "apiGroups")]
        resources = " ".join(str(resource) for rule in rules for resource in list_at(rule, "resources"))
        stem = subject.id.kind.lower()[:-2]
        if not (("*" in groups or subject.id.group in groups) and ("*" in resources or stem in resources)):
            return False
        read = _expressions(self.spec) + " labels" * ("objectSelector" in str([self.spec, self.binding]))
        # A field is read by its own name or, in a map such as `labels`, by that of the map.
        names = {key for path in subject.placeholders for key in keys_of(path)[-2:]} - {"spec", "metadata"}
        return not any(re.search(rf"\b{re.escape(name)}\b", read) for name in names)

    def manifests(self) -> tuple[Json, Json]:
        condition = {"name": self.group, "expression": f"'{self.group}' in request.userInfo.groups"}
        # A warning cannot hold a line break, and a validation with no message would quote its expression.
        validations = [
            {"message": "failed expression: " + " ".join(text_at(validation, "expression").split())} | validation
            for validation in mappings_at(self.spec, "validations")
        ]
        spec = self.spec | {
            "matchConditions": [condition, *list_at(self.spec, "matchConditions")],
            "validations": validations,
        }
        binding = self.binding | {"policyName": self.group, "validationActions": ["Warn"]}
        if self._reads_namespace:
            match = mapping_at(binding, "matchResources")
            selector = mapping_at(match, "namespaceSelector")
            known = [*list_at(selector, "matchExpressions"), {"key": UNKNOWN_LABELS, "operator": "DoesNotExist"}]
            binding["matchResources"] = match | {"namespaceSelector": selector | {"matchExpressions": known}}
        header = {"apiVersion": f"{POLICY.group}/v1", "metadata": {"name": self.group}}
        return header | {"kind": POLICY.name, "spec": spec}, header | {"kind": BINDING.name, "spec": binding}

    @property
    def _reads_namespace(self) -> bool:
        """Whether it asks more of a Namespace than its name."""
        selectors = (
            mapping_at(self.spec, "matchConstraints", "namespaceSelector"),
            mapping_at(self.binding, "matchResources", "namespaceSelector"),
        )
        keys = [key for selector in selectors for key in mapping_at(selector, "matchLabels")]
        keys += (text_at(term, "key") for selector in selectors for term in mappings_at(selector, "matchExpressions"))
        return "namespaceObject" in str(self.spec) or any(key != "kubernetes.io/metadata.name" for key in keys)


def policies_in(objects: Mapping[ObjectId, RenderedObject]) -> list[Policy]:
    """Leave out those that depend on a parameter, on who asks, or on a value that we lack."""
    found = []
    for id, rendered in objects.items():
        name = text_at(rendered.content, "spec", "policyName")
        if id.type != BINDING or (bound := objects.get(POLICY.id("", name))) is None:
            continue
        policy, binding = stand_in(bound), stand_in(rendered)
        spec = mapping_at(policy.manifest, "spec")
        is_known = not any(
            path[:1] == ("spec",) or "name" in path for path in (*policy.placeholders, *binding.placeholders)
        )
        actions = list_at(binding.manifest, "spec", "validationActions")
        is_heard = "Deny" in actions or "Warn" in actions
        if is_known and is_heard and not (spec.get("paramKind") or _OF_A_REAL_CLUSTER.search(_expressions(spec))):
            found.append(Policy((POLICY.id("", name), id), spec, mapping_at(binding.manifest, "spec")))
    return found


def _expressions(spec: Json) -> str:
    fields = ("validations", "variables", "matchConditions")
    return " ".join(text_at(entry, "expression") for field in fields for entry in mappings_at(spec, field))


def failures(warnings: Iterable[str], policies: Sequence[Policy]) -> Iterator[Finding]:
    """What the real policies would say, given the warnings of their rewritten forms."""
    by_group = {policy.group: policy for policy in policies}
    for failed in filter(None, map(_FAILED.match, warnings)):
        policy = by_group[failed[1]]
        denies = "Deny" in policy.binding["validationActions"]
        verb = "denies it" if denies else "objects to it"
        when = _TOO_LATE if policy.is_outdated else ""
        if denies or not policy.is_outdated:
            yield Finding(f"{POLICY.name} {policy.ids[0].name} {verb}: {failed[2]}", refuses=denies, remark=when)

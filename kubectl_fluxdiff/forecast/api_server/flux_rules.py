"""The CEL rules of Flux's kinds that users trip on. No other CEL rule is checked."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from kubectl_fluxdiff.forecast.api_server.refusal import Refusal, has_unknown, has_variable, must
from kubectl_fluxdiff.model.objects import (
    FLUX_INSTANCE,
    GIT_REPOSITORY,
    HELM_RELEASE,
    KUSTOMIZATION,
    OPERATOR_GROUP,
    RESOURCE_SET,
    SOURCE_GROUP,
    Kind,
    ObjectId,
)
from kubectl_fluxdiff.support.documents import Json, dig, list_at
from kubectl_fluxdiff.support.unknown import Unknown


class Rule(NamedTuple):
    path: tuple[str, ...]
    fields: tuple[str, ...]
    """The rule holds only where the CRD has a CEL rule about these fields, which an older release may lack."""
    holds: Callable[[Json], bool]
    expectation: str


def _exactly_one(path: tuple[str, ...], first: str, second: str) -> Rule:
    return Rule(path, (first, second), lambda it: (first in it) != (second in it), f"have either {first} or {second}")


def _is_named_flux(instance: Json) -> bool:
    name = ObjectId.of(instance).name
    return name in ("flux", "") or has_variable(name)


_SPEC = ("spec",)
_KUBE_CONFIG = _exactly_one(("spec", "kubeConfig"), "secretRef", "configMapRef")
_RULES: dict[Kind, tuple[Rule, ...]] = {
    KUSTOMIZATION: (_KUBE_CONFIG,),
    HELM_RELEASE: (
        _KUBE_CONFIG,
        _exactly_one(_SPEC, "chart", "chartRef"),
        *(
            Rule(
                ("spec", action, "strategy"),
                ("name", "retryInterval"),
                lambda it: "retryInterval" not in it or it.get("name") != "RemediateOnFailure",
                "have the name RetryOnFailure if it has a retryInterval",
            )
            for action in ("install", "upgrade")
        ),
    ),
    GIT_REPOSITORY: (
        Rule(
            _SPEC,
            ("provider", "serviceAccountName"),
            lambda it: "serviceAccountName" not in it or it.get("provider", "generic") != "generic",
            "name a cloud provider if it has a serviceAccountName",
        ),
    ),
    Kind(SOURCE_GROUP, "Bucket"): (
        Rule(
            _SPEC,
            ("secretRef", "serviceAccountName"),
            lambda it: not {"secretRef", "serviceAccountName"} <= it.keys(),
            "not have both secretRef and serviceAccountName",
        ),
    ),
    Kind("image.toolkit.fluxcd.io", "ImagePolicy"): (
        Rule(
            _SPEC,
            ("digestReflectionPolicy", "interval"),
            lambda it: ("interval" in it) == (it.get("digestReflectionPolicy") == "Always"),
            "have an interval if, and only if, its digestReflectionPolicy is Always",
        ),
    ),
    FLUX_INSTANCE: (Rule((), ("metadata",), _is_named_flux, "be named flux"),),
    RESOURCE_SET: (
        Rule(
            _SPEC,
            ("resources", "resourcesTemplate", "steps"),
            lambda it: ("steps" in it) != ("resources" in it or "resourcesTemplate" in it),
            "have either steps, or else resources or resourcesTemplate",
        ),
    ),
    Kind(OPERATOR_GROUP, "ResourceSetInputProvider"): (
        Rule(
            _SPEC,
            ("type", "url"),
            lambda it: "url" not in it or it.get("type") != "Static",
            "have no url if its type is Static",
        ),
    ),
}


def broken_rules(stored: Json, schema: Json) -> Iterator[Refusal]:
    for rule in _RULES.get(ObjectId.of(stored).type, ()):
        value = dig(stored, *rule.path)
        ruled = list_at(schema, *(step for name in rule.path for step in ("properties", name)), "ruled")
        if not isinstance(value, dict) or not set(rule.fields) <= set(ruled) or has_unknown(dict.fromkeys(value)):
            continue
        if not any(isinstance(value.get(name), Unknown) for name in rule.fields) and not rule.holds(value):
            yield must(rule.path, rule.expectation)

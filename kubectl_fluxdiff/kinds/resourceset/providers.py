"""The input sets that the ResourceSet itself and each ResourceSetInputProvider give."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from kubectl_fluxdiff.engine.producer import Inputs
from kubectl_fluxdiff.gocompat.template.functions.encodings import adler32
from kubectl_fluxdiff.kinds.resourceset.owner import INPUT_PROVIDER, ResourceSet
from kubectl_fluxdiff.model.objects import OPERATOR_GROUP, ObjectId
from kubectl_fluxdiff.model.operator import is_disabled
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.credentials import hide_credentials
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.documents import Json, dig, leaves, list_at, mapping_at, mappings_at, same, text_at
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Cause, Unknown

_ALL_HIDDEN = {HIDDEN: HIDDEN}


@dataclass(frozen=True, eq=False)
class InputSet:
    values: Json
    shown: Json
    """The twin of `values`."""

    def __eq__(self, other: object) -> bool:
        # A template tells 1 from true, and Python's own equality does not.
        return isinstance(other, InputSet) and same([self.values, self.shown], [other.values, other.shown])


@record
class Provider:
    name: str
    shown_name: str
    input_sets: tuple[InputSet, ...] = ()
    why_unknown: str | None = None
    """A sentence that says which inputs are unknown, and why."""


def read_providers(resource_set: ResourceSet, inputs: Inputs) -> tuple[Provider, ...]:
    """The ResourceSet, and then its providers by name, whatever the order of `inputsFrom`."""
    references = resource_set.spec.get("inputsFrom") or []
    if _has_unknowns(references):
        return _inline(resource_set), _unknown("spec.inputsFrom", "it holds a value that is unknown")
    # A reference whose providers are unknown gets a key that starts with `~`, which sorts after every name.
    found: dict[str, Provider] = {}
    for index, reference in enumerate(mappings_at(references)):
        is_public = same(reference, dig(resource_set.shown, "spec", "inputsFrom", index))
        try:
            for id in _referred_to(reference, resource_set.id.namespace, inputs):
                found[id.name] = _read(id, inputs, is_public)
        except _UnknownInputs as unknown:
            found[f"~{index}"] = _unknown(f"spec.inputsFrom[{index}]", str(unknown))
        except ApiError as error:
            found[f"~{index}"] = _unknown(f"spec.inputsFrom[{index}]", f"the cluster answers {error.reason}")
    return _inline(resource_set), *(found[name] for name in sorted(found))


class _UnknownInputs(Exception):
    pass


def _has_unknowns(value: Any) -> bool:
    return any(isinstance(leaf, Unknown) for _, leaf in leaves(value))


def _unknown(subject: str, reason: str) -> Provider:
    return Provider("", "", why_unknown=f"the inputs from {subject} are unknown: {reason}")


def _inline(resource_set: ResourceSet) -> Provider:
    written = resource_set.spec.get("inputs") or []
    if isinstance(written, Unknown) or any(isinstance(item, Unknown) for item in list_at(written)):
        return _unknown("spec.inputs", "a whole input set is a value that is unknown")
    if not isinstance(written, list) or len(mappings_at(written)) != len(written):
        raise FluxdiffError("spec.inputs must be a list of maps")
    pairs = [(item, dig(resource_set.shown, "spec", "inputs", index)) for index, item in enumerate(written)]
    return _provider(resource_set.id, ObjectId.of(resource_set.shown), pairs)


def _provider(id: ObjectId, shown_id: ObjectId, pairs: list[tuple[Json, Any]]) -> Provider:
    def completed(values: Json, names: ObjectId) -> Json:
        reference = {"apiVersion": f"{OPERATOR_GROUP}/v1", "kind": id.kind}
        reference |= {"name": names.name, "namespace": names.namespace}
        # The API server drops a null input, though not a null inside one.
        return {key: value for key, value in values.items() if value is not None} | {"provider": reference}

    input_sets = (
        InputSet(
            completed(values, id),
            completed(hide_credentials(twin) if isinstance(twin, dict) else _ALL_HIDDEN, shown_id),
        )
        for values, twin in pairs
    )
    return Provider(id.name, shown_id.name, tuple(input_sets))


def _referred_to(reference: Json, namespace: str, inputs: Inputs) -> Iterator[ObjectId]:
    if ("name" in reference) == ("selector" in reference):
        raise FluxdiffError("each item of spec.inputsFrom needs either a name or a selector")
    if "name" in reference:
        yield INPUT_PROVIDER.id(namespace, text_at(reference, "name"))
        return
    selected = False
    for id in inputs.select(INPUT_PROVIDER, namespace):
        declared = inputs.declared(id)
        manifest = declared.content if declared and not declared.skip_reason else _live(id, inputs)
        if declared and manifest is None:
            raise _UnknownInputs("a ResourceSetInputProvider that it may select could not be rendered")
        if manifest and _selects(mapping_at(reference, "selector"), mapping_at(manifest, "metadata", "labels")):
            selected = True
            yield id
    if not selected and inputs.cluster is None:
        raise _UnknownInputs("it selects nothing in the checkout, and there is no cluster to ask")


def _selects(selector: Json, labels: Json) -> bool:
    terms = [(key, "In", [value]) for key, value in mapping_at(selector, "matchLabels").items()] + [
        (text_at(term, "key"), text_at(term, "operator"), list_at(term, "values"))
        for term in mappings_at(selector, "matchExpressions")
    ]
    verdicts = []
    for key, operator, values in terms:
        if operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            raise FluxdiffError("a selector in spec.inputsFrom has an operator that Kubernetes lacks")
        compares = operator in ("In", "NotIn")
        found = key in labels and (not compares or labels[key] in values)
        is_unknown = compares and isinstance(labels.get(key), Unknown)
        verdicts.append(None if is_unknown else found == (operator in ("In", "Exists")))
    if None in verdicts and False not in verdicts:
        raise _UnknownInputs("a label that it selects by is unknown")
    return all(verdicts)


def _read(id: ObjectId, inputs: Inputs, is_public: bool) -> Provider:
    """A provider that a secret refers to is hidden whole, since its inputs tell which one it is."""
    declared = inputs.declared(id)
    shown_id = ObjectId.of(declared.masked) if declared and declared.masked else id
    if not is_public:
        shown_id = id._replace(name=HIDDEN)
    try:
        live = inputs.live(id) if declared else _live(id, inputs)
    except ApiError:
        if not declared or dig(declared.content, "spec", "type") != "Static":
            raise
        live = None
    manifest = declared.content if declared else live
    if manifest is None:
        if inputs.cluster is not None:
            raise FluxdiffError(f"spec.inputsFrom names {shown_id}, which is in neither the checkout nor the cluster")
        return _unknown(str(shown_id), "it is not in the checkout, and there is no cluster to ask")
    if declared and declared.skip_reason:
        return _unknown(str(shown_id), declared.skip_reason)
    defaults = dig(manifest, "spec", "defaultValues") or {}
    if not isinstance(defaults, dict):
        return _unknown(str(shown_id), "its defaultValues are not known to be a map")
    if dig(manifest, "spec", "type") == "Static" and not is_disabled(manifest):
        exported = [defaults | {"id": _static_id(shown_id, live)}]
    elif reason := _why_not_exported(manifest, live, inputs.cluster is not None):
        return _unknown(str(shown_id), reason)
    else:
        exported = mappings_at(live, "status", "exportedInputs")
    masked = declared.masked if declared else inputs.twin(manifest)
    twin = dig(masked, "spec", "defaultValues") if masked and defaults else defaults
    return _provider(id, shown_id, [(item, _twin(item, defaults, twin) if is_public else None) for item in exported])


def _live(id: ObjectId, inputs: Inputs) -> Json | None:
    """Return the live provider, unless the merge prunes it. This is for one that the checkout does not declare."""
    live = inputs.live(id)
    return None if live is None or inputs.is_missing(id) else live


def _twin(exported: Json, defaults: Json, shown_defaults: Any) -> Json | None:
    """A provider's secrets reach its inputs through its default values."""
    if not isinstance(shown_defaults, dict) or not defaults.keys() <= shown_defaults.keys():
        return None
    secret = [key for key in defaults if key in exported and not same(defaults[key], shown_defaults[key])]
    return exported | {key: shown_defaults[key] if same(exported[key], defaults[key]) else HIDDEN for key in secret}


def _static_id(shown_id: ObjectId, live: Json | None) -> str | Unknown:
    uid = text_at(live, "metadata", "uid")
    return adler32(uid) if uid else Unknown(Cause.VARIABLE, f"<< id of {shown_id} >>")


def _why_not_exported(manifest: Json, live: Json | None, has_cluster: bool) -> str | None:
    if not has_cluster:
        return "only the operator can fetch them, and there is no cluster to ask"
    if live is None:
        return "only the operator can fetch them, and the provider is not in the cluster yet"
    if _has_unknowns(manifest.get("spec")):
        return "its spec holds a value that is unknown, so it may differ from the cluster's"
    if not same(_with_defaults(mapping_at(manifest, "spec")), _with_defaults(mapping_at(live, "spec"))):
        return "its spec differs from the cluster's, so the operator will fetch them again"
    conditions = mappings_at(live, "status", "conditions")
    is_ready = any(entry.get("type") == "Ready" and entry.get("status") == "True" for entry in conditions)
    return None if is_ready or dig(live, "status", "exportedInputs") else "the operator has not fetched them yet"


def _with_defaults(spec: Json) -> Json:
    """Add the defaults that the API server fills in from the CRD."""
    filled = {key: value for key, value in spec.items() if value is not None}
    if "filter" in filled:
        filled["filter"] = {"limit": 100} | mapping_at(spec, "filter")
    if "schedule" in filled:
        filled["schedule"] = [{"timeZone": "UTC", "window": "0s"} | item for item in mappings_at(spec, "schedule")]
    return filled


def combine(resource_set: ResourceSet, providers: Sequence[Provider]) -> list[InputSet]:
    """The input sets that are known. Under Permute, one provider whose inputs are unknown leaves none."""
    strategy = dig(resource_set.spec, "inputStrategy", "name") or "Flatten"
    if strategy == "Flatten":
        return [input_set for provider in providers for input_set in provider.input_sets]
    if strategy != "Permute":
        raise FluxdiffError("spec.inputStrategy.name must be Flatten or Permute")
    if any(provider.why_unknown for provider in providers):
        return []
    # With includeEmptyProviders, a ResourceSet without inputs of its own counts as an empty provider too.
    if not dig(resource_set.spec, "inputStrategy", "includeEmptyProviders"):
        providers = [provider for provider in providers if provider.input_sets]
    sizes = [len(provider.input_sets) for provider in providers]
    if prod(sizes) > limits.RESOURCE_SET_PERMUTATIONS:
        raise FluxdiffError(f"the inputs have more permutations than the limit of {limits.RESOURCE_SET_PERMUTATIONS:,}")
    return [_permutation(providers, choice) for choice in product(*map(range, sizes))] if providers else []


def _permutation(providers: Sequence[Provider], choice: Sequence[int]) -> InputSet:
    values: Json = {}
    shown: Json = {}
    terms = []
    for provider, index in zip(providers, choice, strict=True):
        key = "_".join(re.findall(r"[a-z0-9]+", provider.name.lower()))
        values[key] = provider.input_sets[index].values
        shown[key] = provider.input_sets[index].shown
        terms.append(f"{key}={index}")
    id = {"id": adler32("/".join(terms))}
    names_are_public = all(provider.name == provider.shown_name for provider in providers)
    return InputSet(values | id, shown | id if names_are_public else {HIDDEN: HIDDEN})

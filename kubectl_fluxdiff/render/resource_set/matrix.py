"""Combining the providers' input sets by `spec.inputStrategy`."""

import re
from collections.abc import Sequence
from itertools import product
from math import prod

from kubectl_fluxdiff import limits
from kubectl_fluxdiff.documents import Json, dig
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.gotemplate.functions.encodings import adler32
from kubectl_fluxdiff.model.resource_set import ResourceSet
from kubectl_fluxdiff.render.resource_set.providers import InputSet, Provider
from kubectl_fluxdiff.sanitizer import HIDDEN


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

"""The operations of a build that set one field, found by stopping the build early."""

from collections.abc import Callable, Iterator, Set
from itertools import pairwise
from typing import Any

from kubectl_fluxdiff.model.field_report import StepKind
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import Json, same, text_at
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.trace.field_path import Selector, value_at
from kubectl_fluxdiff.trace.history import History
from kubectl_fluxdiff.trace.operations import GENERATOR_FIELDS, PATCH_FIELDS, Operation
from kubectl_fluxdiff.trace.places import Place
from kubectl_fluxdiff.trace.values import as_stored
from kubectl_fluxdiff.trace.writes import Write, field_in, place_of, write_of

_NAME_REFERENCE = "kustomize's name reference"


@record
class BuildStep:
    kind: StepKind
    description: str
    place: Place
    state: Json
    """The object after this step."""
    copies: bool = False
    """It may have taken the value from another field or object."""


def build_steps(history: History, selector: Selector) -> list[BuildStep]:
    operations = history.operations
    result = as_stored(history.result)
    states: dict[int, Json] = {-1: as_stored(history.manifest[1].value) if history.manifest else {}}

    def state(index: int) -> Json:
        if index not in states:
            states[index] = as_stored(history.after(operations[index]) or {})
        return states[index]

    steps = []
    if history.manifest and (field := field_in(history.manifest[1], selector)):
        steps.append(BuildStep(StepKind.MANIFEST, "the manifest", field.place, state(-1)))
    named = {index for index, operation in enumerate(operations) if write_of(history, operation, selector, result)}
    parallel_map(state, sorted(named))
    for index, changed in changes(len(operations), named, lambda index: value_at(state(index), selector)):
        operation = operations[index]
        write = write_of(history, operation, selector, state(index))
        if changed or (write and write.is_sure):
            steps += _steps(history, operation, write, state(index))
    return steps


def changes(count: int, suspects: Set[int], value_after: Callable[[int], Any]) -> Iterator[tuple[int, bool]]:
    """Bisect `count` operations. Yield the index of each that changes the value or is a suspect, and whether it does.

    Each value costs a build, so a run of operations with the same value at both ends is passed over. The value
    before the first operation is `value_after(-1)`.
    """

    def search(low: int, high: int) -> Iterator[tuple[int, bool]]:
        changed = not same(value_after(low), value_after(high))
        if high == low + 1:
            if changed or high in suspects:
                yield high, changed
        elif changed or high in suspects:
            middle = high - 1 if high in suspects else (low + high) // 2
            yield from search(low, middle)
            yield from search(middle, high)

    ends = sorted({-1, *suspects, count - 1})
    for low, high in pairwise(ends):
        yield from search(low, high)


def _steps(history: History, operation: Operation, write: Write | None, state: Json) -> Iterator[BuildStep]:
    field, entry = operation.field, history.build.entry(operation)
    place, is_sure = (write.place, write.is_sure) if write else (None, False)
    if field == "resources":
        # Without a manifest of ours, this is where a remote base brings the object in.
        is_first = history.manifest is None and operation == history.operations[0]
        if is_first:
            yield BuildStep(StepKind.MANIFEST, "the manifest", history.definition, state)
        else:
            yield BuildStep(StepKind.TRANSFORMER, _NAME_REFERENCE, Place(), state)
        return
    kind, description = StepKind.TRANSFORMER, field
    if field in PATCH_FIELDS:
        kind, description = StepKind.PATCH, "a patch"
    elif field in (*GENERATOR_FIELDS.values(), "generators"):
        kind = StepKind.GENERATOR
    elif field == "replacements" and text_at(entry.value, "source", "kind"):
        source = "/".join(filter(None, (text_at(entry.value, "source", key) for key in ("kind", "name"))))
        description = f"a replacement from {text_at(entry.value, 'source', 'fieldPath') or 'metadata.name'} of {source}"
    if field == "images" and entry.place.field:
        yield from _merged_image(history, operation, entry.value)
    copies = field in ("replacements", "transformers", "vars") or (field in PATCH_FIELDS and not is_sure)
    if operation.within:
        description += f" of the component {history.build.entry(operation.within).value}"
    yield BuildStep(kind, description, place or place_of(history, operation), state, copies)


def _merged_image(history: History, operation: Operation, override: Json) -> Iterator[BuildStep]:
    """Flux merges an entry of `spec.images` into the file's entry of that name, of which a part may remain."""
    own = history.build.written(operation.file).at("images", operation.index or 0)
    for names in (("newName",), ("newTag", "digest")):
        if not any(map(override.get, names)):
            kept = (own.at(name) for name in names if own.at(name).value)
            yield from (BuildStep(StepKind.TRANSFORMER, "images", part.place, {}) for part in kept)

"""The operations of a build that set one field, found by stopping the build early.

A build shows that an operation changed a field. Only its text shows which line did so, and that it wrote the value
which the field had already.
"""

import posixpath
from collections.abc import Callable, Iterator, Set
from itertools import pairwise
from typing import Any

from kubectl_fluxdiff.kinds.kustomization.tracing.history import History
from kubectl_fluxdiff.kinds.kustomization.tracing.operations import (
    GENERATOR_FIELDS,
    PATCH_FIELDS,
    BuildOperation,
    listed_path,
)
from kubectl_fluxdiff.model.field_report import StepKind
from kubectl_fluxdiff.sops.values import PREFIX
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import (
    Json,
    same,
    text_at,
    to_bytes,
    to_text,
)
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.trace.field_path import Selector, value_at
from kubectl_fluxdiff.trace.field_values import as_stored
from kubectl_fluxdiff.trace.written import (
    Position,
    Write,
    Written,
    field_in,
    holding,
    new_image,
    write_in_image,
    write_in_patch,
)

_NAME_REFERENCE = "kustomize's name reference"


@record
class BuildStep:
    kind: StepKind
    description: str
    position: Position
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
        steps.append(BuildStep(StepKind.MANIFEST, "the manifest", field.position, state(-1)))
    named = {index for index, operation in enumerate(operations) if _write_of(history, operation, selector, result)}
    parallel_map(state, sorted(named))
    for index, changed in changes(len(operations), named, lambda index: value_at(state(index), selector)):
        operation = operations[index]
        write = _write_of(history, operation, selector, state(index))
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


def _steps(history: History, operation: BuildOperation, write: Write | None, state: Json) -> Iterator[BuildStep]:
    field, entry = operation.field, history.build.entry(operation)
    position, is_sure = (write.position, write.is_sure) if write else (None, False)
    if field == "resources":
        # Without a manifest of ours, this is where a remote base brings the object in.
        is_first = history.manifest is None and operation == history.operations[0]
        if is_first:
            yield BuildStep(StepKind.MANIFEST, "the manifest", history.definition, state)
        else:
            yield BuildStep(StepKind.TRANSFORMER, _NAME_REFERENCE, Position(), state)
        return
    kind, description = StepKind.TRANSFORMER, field
    if field in PATCH_FIELDS:
        kind, description = StepKind.PATCH, "a patch"
    elif field in (*GENERATOR_FIELDS.values(), "generators"):
        kind = StepKind.GENERATOR
    elif field == "replacements" and text_at(entry.value, "source", "kind"):
        source = "/".join(filter(None, (text_at(entry.value, "source", key) for key in ("kind", "name"))))
        description = f"a replacement from {text_at(entry.value, 'source', 'fieldPath') or 'metadata.name'} of {source}"
    if field == "images" and entry.position.field:
        yield from _merged_image(history, operation, entry.value)
    copies = field in ("replacements", "transformers", "vars") or (field in PATCH_FIELDS and not is_sure)
    if operation.within:
        description += f" of the component {history.build.entry(operation.within).value}"
    yield BuildStep(kind, description, position or _position_of(history, operation), state, copies)


def _merged_image(history: History, operation: BuildOperation, override: Json) -> Iterator[BuildStep]:
    """Flux merges an entry of `spec.images` into the file's entry of that name, of which a part may remain."""
    own = history.build.written(operation.file).at("images", operation.index or 0)
    for names in (("newName",), ("newTag", "digest")):
        if not any(map(override.get, names)):
            kept = (own.at(name) for name in names if own.at(name).value)
            yield from (BuildStep(StepKind.TRANSFORMER, "images", part.position, {}) for part in kept)


def _write_of(history: History, operation: BuildOperation, selector: Selector, state: Json) -> Write | None:
    """`state` is the object after the operation."""
    entry, field, value = history.build.entry(operation), operation.field, value_at(state, selector)
    if field in PATCH_FIELDS:
        writes = [write_in_patch(patch, selector, state) for patch in history.patches_in(operation)]
        return next(filter(None, reversed(writes)), None)
    if field in GENERATOR_FIELDS.values():
        return _in_generator(history, operation, entry, selector)
    if field in ("images", "imageTags") and selector[-1] == "image":
        return write_in_image(entry, value)
    if field == "replicas" and selector == ("spec", "replicas"):
        names = {
            text_at(manifest, "metadata", "name")
            for manifest in (state, history.manifest and history.manifest[1].value)
        }
        return holding(entry.at("count"), value) if entry.at("name").value in names else None
    if field == "namespace" and selector == ("metadata", "namespace"):
        return holding(entry, value)
    if field in ("labels", "commonLabels", "commonAnnotations"):
        pair = (entry.at("pairs") if field == "labels" else entry).at(selector[-1])
        holder = "annotations" if field == "commonAnnotations" else "labels"
        is_sure = selector[:-1] == ("metadata", holder) and same(pair.value, value)
        return None if pair.value is None else Write(pair.position, is_sure)
    return None


def _position_of(history: History, operation: BuildOperation) -> Position:
    """The nearest place to show for an operation that changed a field without naming it."""
    entry, plan = history.build.entry(operation), history.build.plan
    if operation.field in PATCH_FIELDS:
        return history.patches_in(operation)[-1].position
    if operation.field in ("images", "imageTags"):
        return new_image(entry).position
    path = listed_path(operation.file, text_at(entry.value, "path") or entry.value)
    documents = Written.in_file(plan.inputs[path], plan.tree.origin(path)) if path in plan.inputs else []
    if len(documents) == 1:
        return documents[0].position
    return Position(plan.tree.origin(path)) if documents else entry.position


def _in_generator(history: History, operation: BuildOperation, entry: Written, selector: Selector) -> Write | None:
    if len(selector) != 2 or selector[0] not in ("data", "binaryData"):
        return None
    plan, key = history.build.plan, str(selector[1])
    for literal in entry.at("literals").items():
        if str(literal.value).partition("=")[0] == key:
            return Write(literal.position, True)
    for file in entry.at("files").items():
        name, _, target = str(file.value).rpartition("=")
        if (name or posixpath.basename(target)) == key:
            path = listed_path(operation.file, target)
            # The lines of an encrypted file are not those of its plaintext.
            is_plain = to_bytes(PREFIX) not in plan.inputs.get(path, b"")
            return Write(Position(plan.tree.origin(path), 1, text_line=1 if is_plain else None), True)
    for file in (*entry.at("envs").items(), entry.at("env")):
        path = listed_path(operation.file, file.value)
        for number, line in enumerate(to_text(plan.inputs.get(path, b"")).removeprefix("\ufeff").split("\n"), 1):
            if line.strip().partition("=")[0] == key:
                return Write(Position(plan.tree.origin(path), number), True)
    return None

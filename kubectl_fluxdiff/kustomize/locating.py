"""The file and line of a field, told from a plan's files without a build. It is a best guess, for messages."""

import contextlib
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.kustomize.references import Role, references
from kubectl_fluxdiff.model.objects import CONFIG_MAP, HASH_SUFFIX, SECRET, ObjectId
from kubectl_fluxdiff.support.documents import FieldPath, dig, mappings_at, text_at, to_bytes, to_text
from kubectl_fluxdiff.support.paths import joined

_VARIABLE = re.compile(r"\$\{[^}]*\}")
_GENERATORS = {CONFIG_MAP: "configMapGenerator", SECRET: "secretGenerator"}


class _Fit(NamedTuple):
    """How well a document matches a field of an object. A greater one is better."""

    name: int
    """How much of the object's name the document spells, or 0 if its name cannot be the object's."""
    namespace: bool
    depth: int
    """How many steps of the field's path the document has."""


class Place(NamedTuple):
    file: str
    line: int | None
    has_variable: bool = False


def locate(plan: Plan, id: ObjectId, path: FieldPath, line_in_field: int = 0) -> Place | None:
    """Find the last manifest or patch that has the field or, if none has it, the one that comes nearest."""
    fits = ((_fit(document, id, path), file, document) for file, document in _documents(plan, id))
    found = [(fit, file, document) for fit, file, document in fits if fit.name]
    if not found:
        return _in_generator(plan, id, path, line_in_field)
    best = max(fit for fit, _, _ in found)
    depth = best.depth
    tied = [(file, document) for fit, file, document in found if fit == best]
    file, document = tied[-1] if path and depth == len(path) else tied[0]
    line = document.lines[path[:depth]] if depth else document.line
    value = dig(document.value, *path)
    is_block = isinstance(value, str) and "\n" in value
    return Place(plan.tree.origin(file), line + line_in_field if is_block else line, "${" in str(value))


def _in_generator(plan: Plan, id: ObjectId, path: FieldPath, line: int) -> Place | None:
    """Find the generator's file or line that gives the key which `path` ends in, or else its kustomization file."""
    names, field = (id.name, HASH_SUFFIX.sub("", id.name)), _GENERATORS.get(id.type, "")
    for file, kustomization in plan.kustomizations.items() if path else ():
        generators = [entry for entry in mappings_at(kustomization, field) if entry.get("name") in names]
        for reference in references({field: generators}):
            if (target := joined(posixpath.dirname(file), reference.target)) not in plan.inputs:
                continue
            if reference.key == path[-1]:
                return Place(plan.tree.origin(target), line or None)
            keys = [own.lstrip().partition("=")[0] for own in to_text(plan.inputs[target]).split("\n")]
            if not reference.key and path[-1] in keys:
                return Place(plan.tree.origin(target), keys.index(str(path[-1])) + 1)
        if generators:
            return Place(plan.tree.origin(file), None)
    return None


def _documents(plan: Plan, id: ObjectId) -> Iterator[tuple[str, yamlio.Document]]:
    for file, use in plan.uses.items():
        if (use.role is Role.RESOURCE or use.field.startswith("patches")) and to_bytes(id.kind) in plan.inputs[file]:
            with contextlib.suppress(yamlio.YamlError):
                documents = yamlio.parse(plan.inputs[file], lines=True, typed=False, unique_keys=False)
                yield from ((file, document) for document in documents if dig(document.value, "kind") == id.kind)


def _fit(document: yamlio.Document, id: ObjectId, path: FieldPath) -> _Fit:
    """A variable in the written name matches any text, and the build may have added a prefix or a suffix."""
    literals = _VARIABLE.split(text_at(document.value, "metadata", "name"))
    spelled = len("".join(literals)) + 1 if re.search(".*".join(map(re.escape, literals)), id.name) else 0
    depth = next((depth for depth in range(len(path), 0, -1) if path[:depth] in document.lines), 0)
    namespace = text_at(document.value, "metadata", "namespace")
    return _Fit(spelled, namespace in ("", id.namespace), depth)

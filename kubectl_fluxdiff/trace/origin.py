"""The file and line that define an object, and the patches that alter it."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from kubectl_fluxdiff import patterns, yamlio
from kubectl_fluxdiff.concurrency import parallel_map
from kubectl_fluxdiff.documents import Json, dig, list_at, merge_maps, text_at
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.render import kustomization_file
from kubectl_fluxdiff.render.decryption.objects import embedded_files, has_sops_block
from kubectl_fluxdiff.render.hashed_names import adopt_names
from kubectl_fluxdiff.render.plan import Plan
from kubectl_fluxdiff.render.variables import variables_of
from kubectl_fluxdiff.trace.workspace import Workspace

_PATCH_FIELDS = ("patches", "patchesJson6902", "patchesStrategicMerge")
_GENERATOR_FIELDS = {"ConfigMap": "configMapGenerator", "Secret": "secretGenerator"}


@dataclass(frozen=True)
class Origin:
    file: str
    patches: tuple[str, ...]
    encrypted: bool


@dataclass(frozen=True)
class _Patch:
    listed_in: str
    field: str
    index: int


class OriginFinder:
    """For one Kustomization, with the spec that the cluster has. Raises FluxdiffError with why it cannot tell."""

    def __init__(self, fleet: Workspace, kustomization: Kustomization) -> None:
        self._kustomization = kustomization
        self._renderer = fleet.renderer.without_key()
        self._target = fleet.sources.target(kustomization)
        self._variables = variables_of(kustomization, fleet.catalog, {})
        self._plan = self._renderer.plan(self._target)

    def find(self, id: ObjectId) -> Origin:
        # Origin tracking slows kustomize down badly, so only this build has it.
        tracking = Kustomization(
            merge_maps(self._kustomization.manifest, {"spec": {"buildMetadata": ["originAnnotations"]}})
        )
        rendering = self._render(self._renderer.plan(replace(self._target, kustomization=tracking)))
        if problem := next((problem for problem in rendering.problems if problem.is_error and rendering.failed), None):
            raise FluxdiffError(problem.message, file=problem.file, line=problem.line)
        rendered = rendering.find(id)
        if rendered is None:
            raise FluxdiffError("the checkout does not define it")
        origin = yamlio.load(text_at(rendered.content, "metadata", "annotations", "config.kubernetes.io/origin"))
        sealed = (
            rendered.encrypted
            or rendered.skip_reason
            or has_sops_block(rendered.content)
            or embedded_files(rendered.content)
        )
        file, written_name = self._place(origin, id)
        return Origin(file, tuple(self._patches(id, written_name)), bool(sealed))

    def _render(self, plan: Plan) -> Rendering:
        return adopt_names(self._renderer.render(self._target, self._variables, plan), self._kustomization.inventory)

    def _place(self, origin: Any, id: ObjectId) -> tuple[str, str]:
        """Where the object is defined, and its name as written there."""
        relative = text_at(origin, "path") or text_at(origin, "configuredIn")
        if repository := text_at(origin, "repo"):
            return f"{repository}//{relative}", id.name
        path = posixpath.normpath(posixpath.join(self._plan.folder, relative))
        tree = self._plan.tree
        if path not in self._plan.files:
            return relative, id.name
        try:
            documents = yamlio.parse(tree.read(path), lines=True, typed=False, unique_keys=False)
        except yamlio.YamlError:
            documents = []
        candidates = [candidate for document in documents for candidate in _definitions(document, id)]
        best = max(candidates, key=lambda candidate: _likeness(candidate[0], id), default=None)
        return (f"{tree.origin(path)}:{best[1]}", text_at(best[0], "name")) if best else (tree.origin(path), id.name)

    def _patches(self, id: ObjectId, written_name: str) -> list[str]:
        """Kustomize does not record which patch changed what, so each likely one is left out in turn."""
        candidates = [
            _Patch(path, field, index)
            for path, document in reversed(list(self._plan.kustomizations.items()))
            for field in _PATCH_FIELDS
            for index in range(len(list_at(document, field)))
        ]
        candidates = [
            patch for patch in candidates if any(_may_match(t, id, written_name) for t in self._targets(patch))
        ]
        if not candidates:
            return []
        plans = [self._plan, *map(self._without, candidates)]
        whole, *rest = parallel_map(lambda plan: self._render(plan).find(id), plans)
        return list(
            dict.fromkeys(self._name(patch) for patch, result in zip(candidates, rest, strict=True) if result != whole)
        )

    def _entry(self, patch: _Patch) -> Json:
        entry = self._plan.kustomizations[patch.listed_in][patch.field][patch.index]
        return entry if isinstance(entry, dict) else {"patch" if "\n" in str(entry) else "path": str(entry)}

    def _file(self, patch: _Patch) -> str | None:
        name = text_at(self._entry(patch), "path")
        return posixpath.normpath(posixpath.join(posixpath.dirname(patch.listed_in), name)) if name else None

    def _targets(self, patch: _Patch) -> list[tuple[str, str]]:
        """Patterns for the kind and name of what a patch applies to."""
        entry = self._entry(patch)
        if "target" in entry:
            return [(text_at(entry, "target", "kind"), text_at(entry, "target", "name"))]
        content = self._plan.inputs.get(self._file(patch) or "") or text_at(entry, "patch").encode()
        try:
            manifests = [document.value for document in yamlio.parse(content, typed=False, unique_keys=False)]
        except yamlio.YamlError:
            return []
        return [(text_at(manifest, "kind"), text_at(manifest, "metadata", "name")) for manifest in manifests]

    def _without(self, patch: _Patch) -> Plan:
        document = self._plan.kustomizations[patch.listed_in]
        entries = [entry for index, entry in enumerate(document[patch.field]) if index != patch.index]
        return replace(
            self._plan, kustomizations={**self._plan.kustomizations, patch.listed_in: document | {patch.field: entries}}
        )

    def _name(self, patch: _Patch) -> str:
        tree = self._plan.tree
        if file := self._file(patch):
            return tree.origin(file)
        written = (
            tree.read(patch.listed_in) if kustomization_file.find_in(tree, posixpath.dirname(patch.listed_in)) else b""
        )
        lines = [
            document.lines.get((patch.field, patch.index))
            for document in yamlio.parse(written, lines=True, unique_keys=False)
        ]
        return (
            f"{tree.origin(patch.listed_in)}:{lines[0]}" if any(lines) else f"spec.patches of {self._kustomization.id}"
        )


def _may_match(target: tuple[str, str], id: ObjectId, written_name: str) -> bool:
    """A patch may know the object under any name from the written one to the last, with its prefixes and suffixes."""
    kind, name = target
    if not patterns.fullmatch(kind or ".*", id.kind):
        return False
    return "${" in name or any(patterns.fullmatch(f".*(?:{name}).*", known) for known in (id.name, written_name))


def _definitions(document: yamlio.Document, id: ObjectId) -> Iterator[tuple[Any, int]]:
    """The metadata and line of each thing in a document that may be the object."""
    if dig(document.value, "kind") == id.kind:
        yield dig(document.value, "metadata"), document.line
    for index, item in enumerate(list_at(document.value, "items")):
        if dig(item, "kind") == id.kind:
            yield dig(item, "metadata"), document.lines["items", index]
    field = _GENERATOR_FIELDS.get(id.kind, "")
    for index, generator in enumerate(list_at(document.value, field)):
        yield generator, document.lines[field, index]


def _likeness(metadata: Any, id: ObjectId) -> tuple[bool, int, bool]:
    """Prefixes, suffixes, hashes and variables lie between the name as written and the name in the cluster."""
    literals = re.split(r"\$\{[^}]*\}", text_at(metadata, "name"))
    fits = re.search(".*".join(map(re.escape, literals)), id.name) is not None
    return fits, len("".join(literals)), text_at(metadata, "namespace") == id.namespace

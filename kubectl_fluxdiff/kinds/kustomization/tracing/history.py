"""One object's way through a build: where it is defined, the operations that it meets, and its state after each."""

import re
from dataclasses import replace
from functools import cached_property

from kubectl_fluxdiff.adapters.kustomize import BuildError
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.kustomization.decryption.inputs import open_inputs
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kinds.kustomization.post_build import unpack
from kubectl_fluxdiff.kinds.kustomization.substitute import Substitution, Variables
from kubectl_fluxdiff.kinds.kustomization.tracing.marks import (
    mark,
    marks_on,
    patch_documents,
    unmarked,
    with_marked_entries,
    with_marked_manifests,
)
from kubectl_fluxdiff.kinds.kustomization.tracing.operations import (
    GENERATOR_FIELDS,
    PATCH_FIELDS,
    BuildOperation,
    listed_path,
    operations_of,
    resources_of,
    stopped_after,
    top_file,
)
from kubectl_fluxdiff.kustomize import kustomization_file
from kubectl_fluxdiff.kustomize.build import Builder
from kubectl_fluxdiff.kustomize.failures import explain
from kubectl_fluxdiff.kustomize.kustomization_file import has_secret_spec
from kubectl_fluxdiff.kustomize.kustomization_schema import KUSTOMIZATION, conform
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.model.objects import HASH_SUFFIX, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.documents import Json, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.trace.written import Position, Written

_ORIGIN = "config.kubernetes.io/origin"
# Kustomize joins a remote file's URL to its folder as if it were a path, which drops one of the two slashes.
_CLEANED_URL = re.compile(r"(?:.*?/)??(https?):/+")
_SPEC_NAMES = {"namespace": "targetNamespace", "namePrefix": "namePrefix", "nameSuffix": "nameSuffix"}


class MarkedBuild:
    """The builds of one Kustomization with marks on one kind. They use no key and substitute nothing."""

    def __init__(self, builder: Builder, plan: Plan, kustomization: Kustomization, kind: str) -> None:
        self.plan = plan
        self.kustomization = kustomization
        self._builder = builder
        self._kind = kind
        self._outputs: Once[list[Json]] = Once()
        self._files: Once[Written] = Once()
        # A damaged SOPS file is replaced by a stand-in, so that the other objects can still be traced.
        opened = open_inputs(plan, None).files if kustomization.decrypts else plan.inputs
        usable = replace(plan, inputs={path: opened.get(path, content) for path, content in plan.inputs.items()})
        self.marked_plan, definitions = with_marked_manifests(usable, kind)
        self.definitions = {
            key: (path, manifest if opened[path] == plan.inputs[path] else _without_lines(manifest))
            for key, (path, manifest) in definitions.items()
        }

    def objects(self, plan: Plan | None = None) -> list[Json]:
        """`plan` is an edited `marked_plan`."""
        marked = with_marked_entries(plan or self.marked_plan, self._kind)
        return self._outputs.get(marked.fingerprint, lambda: self._build(marked))

    def written(self, file: str) -> Written:
        """A kustomization file as the user wrote it, without what Flux adds."""

        def read() -> Written:
            tree = self.plan.tree
            documents = Written.in_file(tree.read(file), tree.origin(file)) if tree.kind(file) else []
            value = conform(kustomization_file.read(tree, file), KUSTOMIZATION, []) if documents else {}
            return replace(documents[0], value=value) if documents else Written(value, lambda _: Position())

        return self._files.get(file, read)

    def entry(self, operation: BuildOperation) -> Written:
        """Where an operation is written: in its file, or in the spec of the Kustomization."""
        field, index = operation.field, operation.index
        own, spec = self.written(operation.file).at(field), Written.in_object(self.kustomization.manifest).at("spec")
        if operation.file == top_file(self.plan):
            if field in _SPEC_NAMES and spec.at(_SPEC_NAMES[field]).value:
                return spec.at(_SPEC_NAMES[field])
            if field == "images":
                name = text_at(self.plan.kustomizations[operation.file], field, index or 0, "name")
                if overrides := [image for image in spec.at(field).items() if image.at("name").value == name]:
                    return overrides[-1]
            elif index is not None and index >= len(own.items()):
                return spec.at(field, index - len(own.items()))
        return own if index is None else own.at(index)

    def _build(self, plan: Plan) -> list[Json]:
        try:
            texts = self._builder.build(plan, plan.files, has_secret_spec=has_secret_spec(self.kustomization))
        except BuildError as error:
            problem = explain(error, self.plan, self.plan.files, set())[0]
            raise FluxdiffError(problem.message, file=problem.file, line=problem.line) from None
        manifests = (RenderedObject(yamlio.load(text)) for text in texts if self._kind in text)
        return [item.content for manifest in manifests for item in unpack(manifest) if item.id.kind == self._kind]


@record
class History:
    build: MarkedBuild
    marked: Json
    """The object as kustomize gives it to Flux, with our marks."""

    @classmethod
    def of(cls, build: MarkedBuild, id: ObjectId, variables: Variables) -> "History":
        """Raises FluxdiffError if the build makes no such object."""
        named = [(_name_in_cluster(manifest, variables), manifest) for manifest in build.objects()]
        alike = [
            (own.name, manifest)
            for own, manifest in named
            if own.type == id.type and (own.namespace in ("", id.namespace) or not id.namespace)
        ]
        # The hash in a generated name is of ciphertext here, or of content that has been edited since.
        is_hashed = id.kind in GENERATOR_FIELDS and HASH_SUFFIX.search(id.name)
        stem = HASH_SUFFIX.sub("-", id.name) if is_hashed else None
        found = [manifest for name, manifest in alike if name == id.name]
        found += [manifest for name, manifest in alike if HASH_SUFFIX.sub("-", name) == stem]
        if not found:
            unknown = any("${" in own.key for own, _ in named) and (variables.unread or "a variable is unknown")
            why = f"it may be one whose name holds a variable, but {unknown}" if unknown else None
            raise FluxdiffError(why or build.plan.gap or "the checkout does not define it")
        return cls(build, found[0])

    @property
    def result(self) -> Json:
        return unmarked(self.marked)

    @cached_property
    def marks(self) -> frozenset[str]:
        return marks_on(self.marked)

    @cached_property
    def manifest(self) -> tuple[str, Written] | None:
        """The file and the document that define it, unless it is generated or comes from a remote base."""
        return next((self.build.definitions[key] for key in self.marks if key in self.build.definitions), None)

    @cached_property
    def operations(self) -> list[BuildOperation]:
        """The operations from the one that defines the object on, except patches and generators of other objects."""
        every = operations_of(self.build.plan, lambda file: mark(file) in self.marks)
        met = [operation for operation in every if self._meets(operation)]
        return met[next((index for index, operation in enumerate(met) if self.is_defined_by(operation)), 0) :]

    def is_defined_by(self, operation: BuildOperation) -> bool:
        if self.manifest is None:
            return operation.field in GENERATOR_FIELDS.values()
        entries = resources_of(self.build.plan.kustomizations[operation.file])
        return operation.field == "resources" and self.manifest[0] in (listed_path(operation.file, e) for e in entries)

    def patches_in(self, operation: BuildOperation) -> list[Written]:
        """The documents of a patch that select the object."""
        documents = patch_documents(self.build.plan, operation.file, self.build.entry(operation))
        place = (operation.file, operation.field, operation.index)
        return [document for number, document in enumerate(documents) if mark(*place, number) in self.marks]

    @cached_property
    def definition(self) -> Position:
        if self.manifest:
            return self.manifest[1].position
        if self.operations and self.is_defined_by(self.operations[0]):
            return self.build.entry(self.operations[0]).position
        return self._place_by_origin()

    def after(self, operation: BuildOperation) -> Json | None:
        if operation == self.operations[-1]:
            return self.result
        return self.in_build_of(stopped_after(self.build.marked_plan, operation))

    def in_build_of(self, plan: Plan) -> Json | None:
        """Find the same object in a partial build. Its name may differ there, so it is recognised by its marks."""
        name = text_at(self.marked, "metadata", "name")

        def likeness(manifest: Json) -> tuple[int, bool, int]:
            own = HASH_SUFFIX.sub("", text_at(manifest, "metadata", "name"))
            return len(marks_on(manifest)), own in name, len(own)

        first = self.marks & self.build.definitions.keys()
        alike = [manifest for manifest in self.build.objects(plan) if first <= marks_on(manifest) <= self.marks]
        return unmarked(max(alike, key=likeness)) if alike else None

    def _meets(self, operation: BuildOperation) -> bool:
        if operation.field in PATCH_FIELDS:
            return bool(self.patches_in(operation))
        is_generator = operation.field in GENERATOR_FIELDS.values()
        return not is_generator or mark(operation.file, operation.field, operation.index) in self.marks

    def _place_by_origin(self) -> Position:
        """Fall back on kustomize's own tracking for an object that we could not mark. It is slow and gives no line."""
        plan = self.build.marked_plan
        top = top_file(plan)
        tracking = plan.kustomizations[top] | {"buildMetadata": ["originAnnotations"]}
        objects = self.build.objects(replace(plan, kustomizations={**plan.kustomizations, top: tracking}))
        tracked = next((manifest for manifest in objects if ObjectId.of(manifest) == ObjectId.of(self.marked)), None)
        origin = yamlio.load(text_at(tracked, "metadata", "annotations", _ORIGIN))
        relative = text_at(origin, "path") or text_at(origin, "configuredIn")
        if repository := text_at(origin, "repo"):
            return Position(f"{repository}//{relative}")
        if _CLEANED_URL.match(relative):
            return Position(_CLEANED_URL.sub(r"\1://", relative, count=1))
        if relative:
            path = listed_path(top, relative)
            return Position(plan.tree.origin(path) if path in plan.files else relative)
        file, line = self.build.plan.locate_object(ObjectId.of(self.marked))
        if file is None:
            raise FluxdiffError("a patch replaces all of its metadata, and with that the record of where it came from")
        return Position(file, line)


def _without_lines(manifest: Written) -> Written:
    return Written(manifest.value, lambda _: Position(manifest.position.file))


def _name_in_cluster(manifest: Json, variables: Variables) -> ObjectId:
    identity = {key: manifest.get(key) for key in ("apiVersion", "kind")}
    identity["metadata"] = {key: text_at(manifest, "metadata", key) for key in ("name", "namespace")}
    return Substitution(variables).apply(RenderedObject(identity), None).id if variables else ObjectId.of(identity)

"""Running each template with each input set, and keeping one object of each name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from kubectl_fluxdiff.gocompat.template.budget import Budget
from kubectl_fluxdiff.gocompat.template.errors import TemplateError, Undecidable
from kubectl_fluxdiff.gocompat.template.executor import execute
from kubectl_fluxdiff.gocompat.template.expressions import Context
from kubectl_fluxdiff.gocompat.template.marks import Unknowns, holds_unknown
from kubectl_fluxdiff.gocompat.template.output import Output, Secrecy
from kubectl_fluxdiff.kinds.resourceset.manifests import Found, identified, is_named, read_objects
from kubectl_fluxdiff.kinds.resourceset.marking import Template, marked
from kubectl_fluxdiff.kinds.resourceset.owner import ResourceSet, Step
from kubectl_fluxdiff.kinds.resourceset.providers import InputSet, Provider, combine
from kubectl_fluxdiff.model.objects import RESOURCE_SET, ObjectId, owner_labels
from kubectl_fluxdiff.model.operator import is_disabled
from kubectl_fluxdiff.model.problems import FieldProblem, Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, mistyped_fields, with_metadata
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.twins import hidden_values, shown_id
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, dotted, leaves, list_at, mapping_at, same
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown, as_written

_UNKNOWN_INPUTS = "some of its inputs are unknown"
_UNKNOWN_OBJECTS = "which objects it makes depends on a value that is unknown"
_SHORTEST_RESULT = 6
"""A shorter text made from a secret, such as a length or `true`, is not searched for: it would hide unrelated text."""


@record
class TemplatePlace:
    template: FieldPath
    """Where its template is in the ResourceSet's manifest, as `spec.resources[2]` or `spec.resourcesTemplate`."""
    line: int
    """The line of a `resourcesTemplate`, from 1, where the object starts. It is 1 for an item of `resources`."""
    input: Json | None
    """Its input set, with secrets hidden. None if the ResourceSet takes no inputs."""
    step: str | None


@dataclass
class Expansion:
    objects: dict[ObjectId, RenderedObject] = field(default_factory=dict)
    origins: dict[ObjectId, TemplatePlace] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)
    gap: str | None = None


def expand(resource_set: ResourceSet, providers: Sequence[Provider]) -> Expansion:
    """Run the templates. The first error ends the work, and is returned among the problems."""
    expander = _Expander(resource_set)
    try:
        expander.run(providers)
    except FluxdiffError as error:
        expander.result.problems.append(Problem.of(error))
    return expander.result


class _Expander:
    def __init__(self, resource_set: ResourceSet) -> None:
        self._set = resource_set
        self._budget = Budget()
        self._unknowns = Unknowns()
        self._objects_made = 0
        self.result = Expansion(secrets=set(hidden_values(resource_set.manifest, resource_set.shown, whole=False)))

    def run(self, providers: Sequence[Provider]) -> None:
        for provider in providers:
            for input_set in provider.input_sets:
                self.result.secrets.update(hidden_values(input_set.values, input_set.shown, whole=False))
            if provider.why_unknown:
                self.result.problems.append(Problem.warning(provider.why_unknown))
                self.result.gap = _UNKNOWN_INPUTS
        if (path := _unknown_setting(self._set.manifest)) is not None:
            self.result.problems.append(Problem.warning(f"{dotted(path)} is unknown, so nothing can be rendered"))
            self.result.gap = _UNKNOWN_OBJECTS
            return
        _check(self._set.spec)
        takes_inputs = self._set.spec.get("inputs") or self._set.spec.get("inputsFrom")
        input_sets: Sequence[InputSet | None] = combine(self._set, providers) if takes_inputs else [None]
        runs = [(input_set, self._context(input_set)) for input_set in input_sets]
        if not runs and not self.result.gap:
            return
        for step in self._set.steps:
            made: set[ObjectId] = set()
            for path in step.templates:
                template = Template.at(self._set, path, self._unknowns)
                try:
                    self._run_template(template, runs, step, made)
                except TemplateError as error:
                    self._fail(template, error)
                    return

    def _context(self, input_set: InputSet | None) -> Context:
        inputs = marked(input_set.values, input_set.shown, self._unknowns) if input_set else {}
        return Context(inputs, self._budget, self._unknowns)

    def _run_template(
        self, template: Template, runs: list[tuple[InputSet | None, Context]], step: Step, made: set[ObjectId]
    ) -> None:
        # A template that cannot be parsed is reported even while its inputs are unknown.
        _ = template.source.tree
        for input_set, context in runs:
            self._budget.step()
            try:
                output = execute(template.source, context)
            except Undecidable:
                self._leave_gap(template, 0)
                continue
            self._note(template, output)
            shown_input = None if input_set is None else as_written(input_set.shown)
            for found in map(identified, read_objects(output, self._unknowns, is_item=template.is_item)):
                self._count()
                if not found.is_certain:
                    self._leave_gap(template, found.origin)
                line = 1 if template.is_item else template.source.line_of(found.origin)
                origin = TemplatePlace(template.path, line, shown_input, step.name)
                self._keep(found, template, origin, made)

    def _count(self) -> None:
        self._objects_made += 1
        if self._objects_made > limits.RESOURCE_SET_OBJECTS:
            raise FluxdiffError(f"the templates make more objects than the limit of {limits.RESOURCE_SET_OBJECTS:,}")

    def _keep(self, found: Found, template: Template, origin: TemplatePlace, made: set[ObjectId]) -> None:
        if (rendered := found.rendered) is None:
            return
        if not is_named(rendered.content):
            if template.is_item:
                raise TemplateError("the result has no apiVersion or metadata.name that is text", found.origin)
            self._warn(template, found.origin, "the operator drops an object with no apiVersion or name that is text")
            return
        # Without inputs, the operator applies each item of `resources` as it is: disabled or repeated ones too.
        is_filtered = origin.input is not None or not template.is_item
        if is_filtered and (is_disabled(rendered.content) or rendered.id in made):
            return
        if rendered.id not in made and rendered.id in self.result.objects:
            earlier = self.result.origins[rendered.id].step
            raise FluxdiffError(f'{shown_id(rendered)} is made by both step "{earlier}" and step "{origin.step}"')
        made.add(rendered.id)
        additions, shown = _metadata(self._set.manifest), _metadata(self._set.shown)
        for name in mistyped_fields(rendered.content, additions):
            self._warn(template, found.origin, f"the operator drops all its {name}, as one is not text; add `| quote`")
        self.result.objects[rendered.id] = with_metadata(rendered, additions, None if same(additions, shown) else shown)
        self.result.origins[rendered.id] = origin

    def _note(self, template: Template, output: Output) -> None:
        results = (piece.text.strip() for piece in output.pieces if piece.secrecy is Secrecy.SECRET)
        self.result.secrets.update(
            text for text in results if len(text) >= _SHORTEST_RESULT and not holds_unknown(text)
        )
        for offset in output.shuffled:
            self._warn(template, offset, "the operator loops over `keys` or `values` in random order; add `sortAlpha`")

    def _leave_gap(self, template: Template, offset: int) -> None:
        self.result.gap = self.result.gap or _UNKNOWN_OBJECTS
        self._warn(template, offset, _UNKNOWN_OBJECTS)

    def _warn(self, template: Template, offset: int, message: str) -> None:
        self.result.problems.append(_located(template, offset, message))

    def _fail(self, template: Template, error: TemplateError) -> None:
        offset = error.offset or 0
        text = template.source.text
        end = text.find(">>", offset)
        is_secret = template.source.is_secret(offset, end if end >= 0 else len(text))
        problem = _located(template, offset, error.naming(HIDDEN) if is_secret else error.message)
        self.result.problems.append(replace(problem, severity="error"))


def _located(template: Template, offset: int, message: str) -> FieldProblem:
    path, line = template.locate(offset)
    return FieldProblem("warning", f"{dotted(path)}, line {line}: {message}", path=path, line_in_field=line)


def _metadata(manifest: Json) -> Json:
    """In the operator, a common label beats an owner label."""
    common = mapping_at(manifest, "spec", "commonMetadata")
    owner = RESOURCE_SET.id(*ObjectId.of(manifest)[2:])
    return {
        "labels": owner_labels(owner) | mapping_at(common, "labels"),
        "annotations": mapping_at(common, "annotations"),
    }


def _unknown_setting(manifest: Json) -> FieldPath | None:
    return next((path for path in _settings(manifest) if isinstance(dig(manifest, *path), Unknown)), None)


def _settings(manifest: Json) -> Iterator[FieldPath]:
    """The fields that we cannot render without."""
    steps: list[FieldPath] = [("spec", "steps", index) for index in range(len(list_at(manifest, "spec", "steps")))]
    for holder in (("spec",), *steps):
        yield from (holder, (*holder, "resources"))
    yield from (("spec", "steps"), ("spec", "commonMetadata"))
    yield from (("spec", "commonMetadata", name) for name in ("labels", "annotations"))
    yield from (path for path, _ in leaves(dig(manifest, "spec", "inputStrategy"), ("spec", "inputStrategy")))


def _check(spec: Json) -> None:
    """Check what the CRD demands. With no cluster, a slip here would look like the removal of every object."""
    if "steps" in spec and spec.keys() & {"resources", "resourcesTemplate"}:
        raise FluxdiffError("spec.steps cannot stand beside spec.resources or spec.resourcesTemplate")
    holders = (list_at(spec, "steps") or [{}]) if "steps" in spec else [spec]
    for holder in holders:
        resources = dig(holder, "resources")
        has_only_template = resources is None and dig(holder, "resourcesTemplate") is not None
        if not (isinstance(resources, list) or has_only_template):
            raise FluxdiffError("the spec, or each of its steps, needs a list of resources or a resourcesTemplate")

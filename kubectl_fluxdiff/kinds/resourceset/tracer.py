"""The template and the input set from which a ResourceSet made an object, or one field of it."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import ClassVar

from kubectl_fluxdiff.gocompat.template.budget import Budget
from kubectl_fluxdiff.gocompat.template.executor import execute
from kubectl_fluxdiff.gocompat.template.expressions import Context
from kubectl_fluxdiff.gocompat.template.marks import Unknowns
from kubectl_fluxdiff.kinds.resourceset.expansion import TemplatePlace
from kubectl_fluxdiff.kinds.resourceset.marking import Template, marked
from kubectl_fluxdiff.kinds.resourceset.owner import INPUT_PROVIDER, ResourceSet
from kubectl_fluxdiff.kinds.resourceset.providers import InputSet, combine
from kubectl_fluxdiff.kinds.resourceset.renderer import Gathered, gather, origin_of, render
from kubectl_fluxdiff.model.field_report import FieldStep, NoValue, StepKind
from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer.text import hide_in_failure
from kubectl_fluxdiff.sanitizer.twins import twin_pair
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, leaves, same, to_bytes, without
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown, as_written
from kubectl_fluxdiff.trace.field_path import resolve, spelled, value_at
from kubectl_fluxdiff.trace.field_values import as_stored, shown_at
from kubectl_fluxdiff.trace.fields import referenced
from kubectl_fluxdiff.trace.tracer import Attribution, Question, Tracer
from kubectl_fluxdiff.trace.written import Written, field_in

_INPUT = re.compile(r"""\binputs((?:\.\w+)+)|\b(?:index|get)\s+inputs((?:\s+"[^"]*")+)""")


class ResourceSetTracer(Tracer):
    owner = ResourceSet
    has_templates = True
    input_fields: ClassVar[Mapping[Kind, FieldPath]] = {INPUT_PROVIDER: ("spec", "defaultValues")}

    def dependency(self, waiter: ObjectId, entry: Json) -> tuple[ObjectId, bool]:
        return referenced(entry, waiter.namespace), bool(entry.get("ready"))

    def field(self, question: Question, owner: Json) -> Attribution:
        made, selector = _Made.of(question, owner), question.selector
        real, twin = map(as_stored, twin_pair(made.rendered))
        shown = shown_at(real, selector, twin)
        steps = [*made.field_steps(shown), *question.metadata_steps(made.resource_set, "Flux Operator")]
        if made.rendered.skip_reason:
            question.notes.append(f"the value of {question.id} is unknown: {made.rendered.skip_reason}")
            return Attribution(steps)
        is_unknown = any(isinstance(leaf, Unknown) for _, leaf in leaves(value_at(made.rendered.content, selector)))
        return Attribution(steps, NoValue.UNKNOWN if is_unknown else value_at(real, selector), shown)

    def template(self, question: Question, owner: Json) -> Attribution:
        made = _Made.of(question, owner)
        origin = made.origin
        step = FieldStep(StepKind.TEMPLATE, f"{spelled(origin.template)} of {made.resource_set.id}")
        is_item = isinstance(origin.template[-1], int)
        template = question.follow(step, owner, origin.template, None if is_item else origin.line)
        return Attribution([template, *(made.input_step(source, ()) for source in made.sources())])


@record
class _Source:
    """One input set, and its place among those of its provider."""

    input_set: InputSet
    index: int
    prefix: FieldPath
    """Where a template finds it under `inputs`. Permute puts it under the provider's name."""


@record
class _Made:
    question: Question
    gathered: Gathered
    origin: TemplatePlace
    rendered: RenderedObject

    @classmethod
    def of(cls, question: Question, owner: Json) -> "_Made":
        workspace = question.workspace
        gathered = gather(ResourceSet(owner, workspace.masked(owner, [("spec",)])), workspace.proven_inputs)
        rendering = render(gathered)
        rendered = rendering.find(question.id)
        origin = origin_of(gathered, rendered.id) if rendered else None
        if rendered is None or origin is None:
            problem = max(rendering.problems, key=lambda problem: problem.is_error, default=None)
            said = problem.message if problem else f"{ObjectId.of(owner)} no longer makes it"
            # These secrets are hidden only in this message. In the run's registry, a spec that nothing proves public
            # would hide each of its names throughout the output.
            raise FluxdiffError(hide_in_failure(said, rendering.secret_inputs))
        return cls(question, gathered, origin, rendered)

    @property
    def resource_set(self) -> ResourceSet:
        return self.gathered.resource_set

    def field_steps(self, shown: object) -> Iterator[FieldStep]:
        owner, question = self.resource_set, self.question
        _, template, offset = self._run
        if offset is None:
            return
        path, line = template.locate(offset)
        is_text = "\n" in str(dig(owner.manifest, *path))
        actions = template.source.text.split("\n")[template.source.line_of(offset) - 1]
        inputs = list(dict.fromkeys(tuple(re.findall(r'[^."\s]+', m[1] or m[2])) for m in _INPUT.finditer(actions)))
        step = FieldStep(StepKind.TEMPLATE, f"{spelled(self.origin.template)} of {owner.id}", shown)
        yield question.follow(step, owner.manifest, path, line if is_text else None)
        for wanted in inputs:
            for source in self.sources():
                key = wanted[len(source.prefix) :]
                if wanted[: len(source.prefix)] == source.prefix and resolve(source.input_set.values, key):
                    yield self.input_step(source, key, hide=shown != value_at(self._state, question.selector))

    def sources(self) -> Iterator[_Source]:
        chosen = self._run[0]
        parts = [((), chosen.values), *(((key,), part) for key, part in chosen.values.items())] if chosen else []
        for provider in self.gathered.providers:
            for index, input_set in enumerate(provider.input_sets):
                yield from (_Source(input_set, index, prefix) for prefix, part in parts if part is input_set.values)

    def input_step(self, source: _Source, key: FieldPath, *, hide: bool = False) -> FieldStep:
        """The step for the input at `key`, or for the whole input set if `key` is empty."""
        values, owner = as_written(source.input_set.values), self.resource_set
        left_out = () if key else ("provider",)
        shown = shown_at(values, key, {} if hide else without(as_written(source.input_set.shown), *left_out))
        title = f"the input {spelled(key)} from " if key else ""
        holder: Json | None = owner.manifest
        path: FieldPath = ("spec", "inputs", source.index)
        name = f"{spelled(path)} of {owner.id}"
        if dig(values, "provider", "kind") == INPUT_PROVIDER.name:
            id = INPUT_PROVIDER.id(owner.id.namespace, values["provider"]["name"])
            holder, path, name = self.question.workspace.readable(id), ("spec", "defaultValues"), str(id)
            if not same(dig(source.input_set.shown, "provider", "name"), id.name):
                return FieldStep(StepKind.INPUT, f"{title}a provider whose name is secret", shown)
            # What a provider fetches is written in no file, so the provider itself is the nearest place.
            is_written = dig(holder, *path) is not None and (
                not key or same(dig(holder, *path, *key), dig(values, *key))
            )
            path, key = (path, key) if is_written else (("spec", "type"), ())
        elif dig(holder, *path, *key) is None:
            key = ()
        step = FieldStep(StepKind.INPUT, title + name, shown)
        return self.question.follow(step, holder, (*path, *key)) if holder else step

    @property
    def _state(self) -> Json:
        return as_stored(as_written(self.rendered.content))

    @cached_property
    def _run(self) -> tuple[InputSet | None, Template, int | None]:
        """Run the template again, for its input set and for the offset in the template of what wrote the field."""
        owner, unknowns = self.resource_set, Unknowns()
        template = Template.at(owner, self.origin.template, unknowns)
        every = combine(owner, self.gathered.providers) if self.origin.input is not None else []
        # Two input sets look the same if they differ only in a secret.
        alike = [input_set for input_set in every if same(as_written(input_set.shown), self.origin.input)]
        # A ResourceSet without inputs runs its template once.
        for input_set in (*alike,) or (None,):
            inputs = marked(input_set.values, input_set.shown, unknowns) if input_set else {}
            output = execute(template.source, Context(inputs, Budget(), unknowns))
            documents = Written.in_file(to_bytes(output.text), "")
            manifests = (manifest for document in documents for manifest in (document, *document.at("items").items()))
            manifest = next((m for m in manifests if ObjectId.of(m.value) == self.rendered.id), None)
            if manifest:
                field = field_in(manifest, self.question.selector) if self.question.selector else None
                line = field and field.position.within(self.question.line).line
                return input_set, template, output.origin_of(_last_character(output.text, line)) if line else None
        return next(iter(alike), None), template, None


def _last_character(text: str, line: int) -> int:
    """The end of a line belongs to its value, while its start belongs to the key."""
    return len("\n".join(text.split("\n")[:line]).rstrip()) - 1


def tracer() -> Tracer:
    return ResourceSetTracer()

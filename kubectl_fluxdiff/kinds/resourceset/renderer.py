"""The two steps of rendering a ResourceSet: `gather` reads, and `render` is a function of what was read."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from kubectl_fluxdiff.engine.input_text import InputText
from kubectl_fluxdiff.engine.producer import Inputs, Recipe, Template
from kubectl_fluxdiff.kinds.resourceset.expansion import Expansion, TemplatePlace, expand
from kubectl_fluxdiff.kinds.resourceset.owner import CHECKSUM_FROM, COPY_FROM, ResourceSet
from kubectl_fluxdiff.kinds.resourceset.providers import Provider, read_providers
from kubectl_fluxdiff.kinds.resourceset.references import (
    Data,
    DataReference,
    converted,
    copied,
    data_of,
    read_data,
    references_of,
    with_checksum,
)
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import FieldProblem, Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.model.stages import operator_stage
from kubectl_fluxdiff.sanitizer.twins import hidden_values, shown_id
from kubectl_fluxdiff.support.documents import FieldPath, dig, leaves, to_bytes
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.support.records import record, secret_record
from kubectl_fluxdiff.support.unknown import Cause, Unknown


@secret_record
class Gathered:
    """All that a ResourceSet has read.

    Equal ones give the same rendering. It holds secrets, so its `repr` shows no fields.
    """

    resource_set: ResourceSet
    providers: tuple[Provider, ...]
    data: dict[ObjectId, Data]
    error: Problem | None
    expansion: Expansion = field(compare=False)
    """It follows from the first two fields. Only the objects tell which data to read, so `gather` has to make them."""


def gather(resource_set: ResourceSet, inputs: Inputs) -> Gathered:
    providers: tuple[Provider, ...] = ()
    expansion = Expansion()
    try:
        providers = read_providers(resource_set, inputs)
        expansion = expand(resource_set, providers)
        wanted = dict.fromkeys(_wanted(expansion))
    except ClusterError:
        raise
    except FluxdiffError as error:
        return Gathered(resource_set, providers, {}, Problem.of(error), expansion)
    return Gathered(resource_set, providers, {id: read_data(id, inputs) for id in wanted}, None, expansion)


def _wanted(expansion: Expansion) -> Iterator[ObjectId]:
    for rendered in expansion.objects.values():
        for reference in references_of(rendered):
            # A checksum takes an object of the same ResourceSet as it is about to be applied. A copy does not.
            is_checksum = reference.annotation == CHECKSUM_FROM
            yield from (id for id in reference.targets or () if not (is_checksum and id in expansion.objects))


def render(gathered: Gathered) -> Rendering:
    expansion = gathered.expansion
    problems = [*expansion.problems, *filter(None, [gathered.error])]
    objects = dict(expansion.objects)
    secrets = set(expansion.secrets)
    for data in gathered.data.values():
        secrets.update(text for key, text in data.entries.items() if key in data.secret and isinstance(text, str))
    if not any(problem.is_error for problem in problems):
        _Annotations(objects, gathered.data, problems, secrets).obey()
    problems = list(dict.fromkeys(problems))
    if any(problem.is_error for problem in problems):
        return replace(Rendering.failure(*problems), secret_inputs=frozenset(secrets))
    finished = tuple(map(_flagged, objects.values()))
    return Rendering(finished, tuple(problems), gap=expansion.gap, secret_inputs=frozenset(secrets))


def origin_of(gathered: Gathered, id: ObjectId) -> TemplatePlace | None:
    """Which template and which input set made one of the rendered objects."""
    return gathered.expansion.origins.get(id)


def _flagged(rendered: RenderedObject) -> RenderedObject:
    causes = {leaf.cause for _, leaf in leaves(rendered.content) if isinstance(leaf, Unknown)}
    return replace(rendered, has_unknowns=bool(causes), encrypted=Cause.ENCRYPTED in causes)


@dataclass
class _Annotations:
    """Obeys the annotations that take data from elsewhere. It edits `objects`, and adds to the other fields."""

    objects: dict[ObjectId, RenderedObject]
    data: dict[ObjectId, Data]
    problems: list[Problem]
    secrets: set[str]

    def obey(self) -> None:
        found = [(id, reference) for id, rendered in self.objects.items() for reference in references_of(rendered)]
        # Checksums come last, because they cover what the other annotations copy.
        for id, reference in sorted(found, key=lambda pair: pair[1].annotation == CHECKSUM_FROM):
            obey = self._checksum if reference.annotation == CHECKSUM_FROM else self._fill
            try:
                self.objects[id] = obey(self.objects[id], reference)
            except FluxdiffError as error:
                place = f"{shown_id(self.objects[id])}: {reference.annotation}"
                self.problems.append(Problem.error(f"{place}: {error.message}"))

    def _source(self, reference: DataReference, id: ObjectId) -> Data:
        data, name = self.data[id], reference.name_of(id)
        if data.is_missing:
            raise FluxdiffError(f"{name} is in neither the checkout nor the cluster")
        if data.why_unknown:
            self.problems.append(Problem.warning(f"{reference.annotation} refers to {name}, which {data.why_unknown}"))
        return data

    def _checksum(self, rendered: RenderedObject, reference: DataReference) -> RenderedObject:
        sources = [
            (id, data_of(self.objects[id]) if id in self.objects else self._source(reference, id))
            for id in reference.targets or ()
        ]
        return with_checksum(rendered, reference, sources)

    def _fill(self, rendered: RenderedObject, reference: DataReference) -> RenderedObject:
        if not reference.targets:
            return replace(rendered, skip_reason="what it takes its data from depends on a value that is unknown")
        source, name = self._source(reference, reference.targets[0]), reference.name_of(reference.targets[0])
        if source.why_unknown:
            return replace(rendered, skip_reason=f"it takes its data from {name}, which {source.why_unknown}")
        if reference.annotation == COPY_FROM:
            return copied(rendered, reference, source)
        filled = converted(rendered, reference, source, name)
        self.secrets.update(hidden_values(filled.content["data"], (filled.masked or filled.content)["data"]))
        return filled


@record
class ResourceSetRecipe(Recipe):
    gathered: Gathered

    def render(self) -> Rendering:
        rendering = render(self.gathered)
        objects, problems = map(self._staged, rendering.objects), map(self._about_set, rendering.problems)
        return replace(rendering, objects=tuple(objects), problems=tuple(problems))

    @cached_property
    def fingerprint(self) -> Hashable:
        gathered = self.gathered
        return repr((gathered.resource_set.spec, gathered.providers, gathered.data, gathered.error))

    @cached_property
    def input_text(self) -> InputText:
        """Its templates have run already, so leaving it unrendered would save nothing."""
        return InputText((to_bytes(repr(self.gathered.resource_set.spec)),), unbounded=True)

    def locate(self, id: ObjectId, path: FieldPath, line_in_field: int = 0) -> Template | None:
        if (origin := origin_of(self.gathered, id)) is None:
            return None
        is_text = isinstance(dig(self.gathered.resource_set.manifest, *origin.template), str)
        return Template(origin.template, origin.line) if is_text else Template((*origin.template, *path), line_in_field)

    def _staged(self, rendered: RenderedObject) -> RenderedObject:
        template = self.gathered.expansion.origins[rendered.id].template
        step = template[2] if template[1] == "steps" else 0
        return replace(rendered, own_stage=operator_stage(rendered.id.type, int(step)))

    def _about_set(self, problem: Problem) -> Problem:
        located = problem if isinstance(problem, FieldProblem) else FieldProblem(problem.severity, problem.message)
        return replace(located, subject=self.gathered.resource_set.id)

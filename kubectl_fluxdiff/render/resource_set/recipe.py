"""A ResourceSet with all that it has read."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property

from kubectl_fluxdiff.documents import FieldPath, dig, to_bytes
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import FieldProblem, Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.model.stages import operator_stage
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.render.outline import Outline
from kubectl_fluxdiff.render.producer import Recipe, Template
from kubectl_fluxdiff.render.resource_set.renderer import Gathered, origin_of, render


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
    def outline(self) -> Outline:
        """Its templates have run already, so leaving it unrendered would save nothing."""
        return Outline((to_bytes(repr(self.gathered.resource_set.spec)),), unbounded=True)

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

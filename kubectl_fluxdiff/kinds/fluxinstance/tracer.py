"""Tracing the source and the Kustomization that a FluxInstance makes from its `spec.sync`."""

from collections.abc import Iterator

from kubectl_fluxdiff.kinds.fluxinstance.owner import FluxInstance
from kubectl_fluxdiff.model.field_report import FieldStep, NoValue, StepKind
from kubectl_fluxdiff.model.objects import KUSTOMIZATION
from kubectl_fluxdiff.sanitizer.twins import twin_pair
from kubectl_fluxdiff.support.documents import Json, merge_maps
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.trace.field_path import spelled, value_at
from kubectl_fluxdiff.trace.field_values import shown_at
from kubectl_fluxdiff.trace.tracer import Attribution, Question, Tracer
from kubectl_fluxdiff.trace.written import Written, writes_in_patches


class InstanceTracer(Tracer):
    owner = FluxInstance

    def field(self, question: Question, owner: Json) -> Attribution:
        workspace, selector = question.workspace, question.selector
        fields = [("spec", *field) for field in FluxInstance.value_fields]
        instance = FluxInstance(owner, workspace.masked(owner, fields))
        if (rendered := workspace.recipe(instance, workspace.inputs).render().find(question.id)) is None:
            raise FluxdiffError(f"Flux Operator makes it from {instance.id}")
        real, twin = twin_pair(rendered)
        steps = [*_sync_steps(question, instance), *question.metadata_steps(instance, "Flux Operator")]
        for write in writes_in_patches(Written.in_object(owner).at("spec", "kustomize", "patches"), selector, real):
            step = FieldStep(StepKind.PATCH, f"{spelled(write.position.field[:4])} of {instance.id}")
            steps.append(question.follow(step, owner, write.position.field, write.position.line))
        value, shown = value_at(real, selector), shown_at(real, selector, twin)
        if not steps:
            # We render only a part of what the operator sets.
            if value is NoValue.UNSET:
                return Attribution()
            steps = [FieldStep(StepKind.CONTROLLER, "Flux Operator", shown)]
        return Attribution(steps, value, shown)


def _sync_steps(question: Question, instance: FluxInstance) -> Iterator[FieldStep]:
    """A key of `spec.sync` sets the field if the field changes with it."""

    def value(sync: Json) -> object:
        source, root = FluxInstance(merge_maps(instance.manifest, {"spec": {"sync": sync}})).sync_objects()
        return value_at(root if question.id.type == KUSTOMIZATION else source, question.selector)

    for key in instance.sync:
        if value({key: "another"}) not in (value({}), NoValue.UNSET):
            path = ("spec", "sync", key)
            shown = shown_at(instance.manifest, path, instance.masked)
            step = FieldStep(StepKind.INPUT, f"{spelled(path)} of {instance.id}", shown)
            yield question.follow(step, instance.manifest, path)


def tracer() -> Tracer:
    return InstanceTracer()

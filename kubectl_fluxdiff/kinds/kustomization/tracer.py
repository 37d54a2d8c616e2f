"""Tracing what a Kustomization applies: through the build, then its variables, then `commonMetadata`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.gocompat import envsubst
from kubectl_fluxdiff.kinds.kustomization.decryption.objects import has_sops_block
from kubectl_fluxdiff.kinds.kustomization.decryption.stubs import stubbed_file
from kubectl_fluxdiff.kinds.kustomization.earlier_builds import adopt_names
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kinds.kustomization.post_build import inherited_secrets
from kubectl_fluxdiff.kinds.kustomization.producer import KustomizationProducer, KustomizationRecipe
from kubectl_fluxdiff.kinds.kustomization.substitute import variables_of
from kubectl_fluxdiff.kinds.kustomization.tracing.history import History, MarkedBuild
from kubectl_fluxdiff.kinds.kustomization.tracing.operations import PATCH_FIELDS, BuildOperation, listed_path
from kubectl_fluxdiff.kinds.kustomization.tracing.steps import build_steps
from kubectl_fluxdiff.kustomize.build import Builder
from kubectl_fluxdiff.model.field_report import FieldStep, NoValue, StepKind
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, KUSTOMIZE_GROUP, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.placeholders import is_secret, secret_values
from kubectl_fluxdiff.sanitizer.twins import twin_pair
from kubectl_fluxdiff.sops.values import PREFIX
from kubectl_fluxdiff.support.concurrency import Once, parallel_map
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, leaves, same, text_at
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError, ProgramError
from kubectl_fluxdiff.support.unknown import Unknown
from kubectl_fluxdiff.trace.field_path import spelled, value_at
from kubectl_fluxdiff.trace.field_values import as_stored, shown_at
from kubectl_fluxdiff.trace.fields import Field
from kubectl_fluxdiff.trace.tracer import Attribution, Definition, Input, Question, Tracer
from kubectl_fluxdiff.trace.written import Position

_VALUE_FIELDS = [("spec", *field) for field in (*Kustomization.value_fields, ("images",))]


class KustomizationTracer(Tracer):
    owner = Kustomization
    reads_files = True
    quoted_fields = Kustomization.value_fields
    failed = "reconciled"

    def __init__(self) -> None:
        self._builds: Once[MarkedBuild] = Once()

    def fields(self, manifest: Json) -> Iterator[Field]:
        yield "Target", text_at(manifest, "spec", "targetNamespace")
        yield "Path", Kustomization(manifest).path
        yield from super().fields(manifest)

    def lags(self, manifest: Json, source: ObjectId, revision: str) -> bool:
        return Kustomization(manifest).applied_revision not in ("", revision)

    def field(self, question: Question, owner: Json) -> Attribution:
        workspace = question.workspace
        kustomization = Kustomization(owner, workspace.masked(owner, _VALUE_FIELDS))
        recipe = workspace.recipe(kustomization, workspace.proven_inputs)
        assert isinstance(recipe, KustomizationRecipe)
        history = self._history(question, owner, recipe)
        field = _FieldTracer(question, recipe)
        steps = [*field.build_steps(history)]
        steps += field.variable_steps(history.result, steps[-1] if steps else None)
        steps += question.metadata_steps(kustomization, Kustomization.field_manager)
        try:
            value, shown = field.result(history)
        except ClusterError:
            raise
        except FluxdiffError as error:
            question.notes.append(f"the value of {question.id} is unknown: {error}")
            # Only a rendering tells which values a replacement has copied out of a Secret.
            copies = history.build.plan.copies_values
            return Attribution([replace(step, value=NoValue.UNKNOWN) for step in steps] if copies else steps)
        return Attribution(steps, value, shown)

    def definition(self, question: Question, owner: Json, *, with_patches: bool) -> Definition:
        recipe = question.workspace.recipe(Kustomization(owner), question.workspace.inputs)
        assert isinstance(recipe, KustomizationRecipe)
        history = self._history(question, owner, recipe)
        patches = _altering_patches(history) if with_patches else []
        names = dict.fromkeys(_name(history, patch) for patch in patches)
        return Definition(str(history.definition), tuple(names), _is_encrypted(history.result))

    def inputs(self, question: Question) -> Iterator[Input]:
        workspace, owner = question.workspace, question.manifest
        kustomization = Kustomization(owner, workspace.masked(owner, _VALUE_FIELDS))
        producer = workspace.producers[KUSTOMIZATION]
        assert isinstance(producer, KustomizationProducer)
        variables = variables_of(kustomization, workspace.proven_inputs, producer.given, producer.defaults)
        if variables.unread:
            question.notes.append(f"some variables may be missing or overridden, since {variables.unread}")
        shown = shown_at(
            {"substitute": {**variables.values, **dict.fromkeys(variables.secret, HIDDEN)}}, ("substitute",)
        )
        for name, origin in sorted(variables.origins.items()):
            # A Secret's value would be hidden even if it were known.
            value = shown.get(name, HIDDEN if origin in kustomization.secret_sources else NoValue.UNKNOWN)
            if value is NoValue.UNKNOWN:
                question.notes.append(f"${{{name}}} is unknown, since {variables.unknown[name]}")
            yield Input(name, value, origin, Position(field=_field_of(name, origin)))

    def _history(self, question: Question, owner: Json, recipe: KustomizationRecipe) -> History:
        def prepare() -> MarkedBuild:
            # A parent may have put a secret in its patches, which must then reach kustomize through a pipe.
            doubted = Kustomization(owner, question.workspace.doubted(Kustomization(owner)))
            plan = recipe.renderer.plan(recipe.target)
            return MarkedBuild(Builder(recipe.renderer.kustomize), plan, doubted, question.id.kind)

        build = self._builds.get((ObjectId.of(owner), question.id.kind), prepare)
        return History.of(build, question.id, recipe.variables)


class _FieldTracer:
    def __init__(self, question: Question, recipe: KustomizationRecipe) -> None:
        assert recipe.target.kustomization is not None
        self._question = question
        self._selector = question.selector
        self._recipe = recipe
        self._kustomization = recipe.target.kustomization
        self._variables = recipe.variables
        self._is_secret = False
        """A step has come from a part of the spec that may hold a secret, so every later value may hold it too."""

    def result(self, history: History) -> tuple[Any, Any]:
        """The value that Flux applies, and what may be shown of it."""
        rendered = self._rendered(history)
        real, twin = map(as_stored, twin_pair(rendered))
        shown = shown_at(real, self._selector, twin)
        shown = HIDDEN if self._is_secret and shown is not NoValue.UNSET else shown
        fields = (value_at(rendered.content, (name, *self._selector[1:])) for name in (self._selector[0], "stringData"))
        is_unknown = any(isinstance(leaf, Unknown) for field in fields for _, leaf in leaves(field))
        return NoValue.UNKNOWN if is_unknown else value_at(real, self._selector), shown

    def build_steps(self, history: History) -> Iterator[FieldStep]:
        found = build_steps(history, self._selector)
        for step in found:
            place = step.position.within(self._question.line) if step is found[-1] else step.position
            self._is_secret |= bool(place.field) and self._is_hidden(place.field)
            self._is_secret |= step.copies and bool(inherited_secrets(self._kustomization))
            value = shown_at(step.state, self._selector) if step.state else NoValue.UNKNOWN
            value = HIDDEN if self._is_secret and not isinstance(value, NoValue) else value
            if place.field:
                own = FieldStep(step.kind, f"{spelled(place.field[:3])} of {self._kustomization.id}", value)
                yield self._question.follow(own, self._kustomization.manifest, place.field, place.line)
            else:
                yield FieldStep(step.kind, step.description, value, place.file, place.line)

    def variable_steps(self, built: Json, last: FieldStep | None) -> Iterator[FieldStep]:
        switches = (dig(built, "metadata", at, f"{KUSTOMIZE_GROUP}/substitute") for at in ("labels", "annotations"))
        always = text_at(self._kustomization.spec, "postBuild", "substituteStrategy") == "Always"
        if "disabled" in switches or not (self._variables or always) or self._is_secret:
            return
        # Flux substitutes in the text of the manifest, so a variable inside base64 stays as it is.
        is_data = is_secret(built) and self._selector[0] == "data"
        selectors = [self._selector]
        if is_data:
            selectors.append(("stringData", *self._selector[1:]))
        texts = [leaf for at in selectors for _, leaf in leaves(value_at(built, at)) if isinstance(leaf, str)]
        if line := self._question.line:
            texts = [row for text in texts for row in text.split("\n")[line - 1 : line]]
        expressions = (part for text in texts for part in envsubst.parse(text) if not isinstance(part, str))
        used = {inner.name: inner for expression in expressions for inner in self._used(expression)}
        yield from (self._variable_step(expression, last, is_data) for expression in used.values())

    def _rendered(self, history: History) -> RenderedObject:
        rendering = self._recipe.render()
        if problem := next((problem for problem in rendering.problems if problem.is_error and rendering.failed), None):
            raise FluxdiffError(problem.message, file=problem.file, line=problem.line)
        if history.build.plan.copies_values:
            for secret in filter(is_secret, (rendered.content for rendered in rendering.objects)):
                self._question.workspace.secrets.learn(secret_values(secret).values())
        rendered = adopt_names(rendering, self._kustomization.inventory).find(self._question.id)
        if rendered is None or rendered.skip_reason:
            raise FluxdiffError((rendered and rendered.skip_reason) or "the checkout now gives it another name")
        return rendered

    def _used(self, expression: envsubst.Expression) -> Iterator[envsubst.Expression]:
        yield expression
        if not (expression.has_default and self._variables.values.get(expression.name)):
            inner = (argument for argument in expression.arguments if not isinstance(argument, str))
            yield from (used for argument in inner for used in self._used(argument))

    def _variable_step(self, expression: envsubst.Expression, last: FieldStep | None, in_secret: bool) -> FieldStep:
        variables, name = self._variables, expression.name
        title = f"${{{name}}}"
        if reason := variables.why_unknown(name):
            self._question.notes.append(f"{title} is unknown, since {reason}")
            return FieldStep(StepKind.VARIABLE, title)
        if name not in variables.values or (expression.has_default and not variables.values[name]):
            if not expression.has_default:
                return FieldStep(StepKind.VARIABLE, f"{title}, which nothing defines,", "")
            default = "".join(part if isinstance(part, str) else part.source for part in expression.arguments)
            step = FieldStep(StepKind.VARIABLE, f"the default of {title}", HIDDEN if in_secret else default)
            return replace(step, file=last.file, line=last.line) if last else step
        value = HIDDEN if in_secret or name in variables.secret else variables.values[name]
        origin = variables.origins[name]
        step = FieldStep(StepKind.VARIABLE, f"{title} from {origin}", value)
        holder = self._question.workspace.readable(origin) if isinstance(origin, ObjectId) else None
        return self._question.follow(step, holder, _field_of(name, origin)) if holder else step

    def _is_hidden(self, path: tuple[str | int, ...]) -> bool:
        masked = self._kustomization.masked
        return masked is not None and not same(dig(masked, *path[:3]), dig(self._kustomization.manifest, *path[:3]))


def _field_of(variable: str, origin: ObjectId | str) -> FieldPath:
    is_inline = isinstance(origin, ObjectId) and origin.type == KUSTOMIZATION
    return ("spec", "postBuild", "substitute", variable) if is_inline else ("data", variable)


def _altering_patches(history: History) -> list[BuildOperation]:
    """A patch that selects the object may leave it as it is, so each is emptied in turn."""
    plan = history.build.marked_plan

    def alters(patch: BuildOperation) -> bool:
        document = plan.kustomizations[patch.file]
        emptied = [None if index == patch.index else entry for index, entry in enumerate(document[patch.field])]
        edited = replace(plan, kustomizations={**plan.kustomizations, patch.file: document | {patch.field: emptied}})
        try:
            return history.in_build_of(edited) != history.result
        except ProgramError:
            raise
        except FluxdiffError:
            return True  # A later patch needs what this one adds.

    patches = [operation for operation in history.operations if operation.field in PATCH_FIELDS]
    return [patch for patch, does in zip(patches, parallel_map(alters, patches), strict=True) if does]


def _name(history: History, patch: BuildOperation) -> str:
    entry, plan = history.build.entry(patch), history.build.plan
    if entry.position.field:
        return f"spec.patches of {history.build.kustomization.id}"
    path = listed_path(patch.file, entry.at("path").value or entry.value)
    return plan.tree.origin(path) if path in plan.inputs else str(entry.position)


def _is_encrypted(manifest: Json) -> bool:
    holds_ciphertext = any(isinstance(leaf, str) and PREFIX in leaf for _, leaf in leaves(as_stored(manifest)))
    return holds_ciphertext or has_sops_block(manifest) or stubbed_file(manifest) is not None


def tracer() -> Tracer:
    return KustomizationTracer()

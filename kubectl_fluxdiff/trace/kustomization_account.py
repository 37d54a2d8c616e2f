"""Who set a field of an object that a Kustomization applies: the build, then variables, then `commonMetadata`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.gocompat import envsubst
from kubectl_fluxdiff.kinds.kustomization.earlier_builds import adopt_names
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kinds.kustomization.post_build import inherited_secrets
from kubectl_fluxdiff.kinds.kustomization.substitute import Variables, variables_of
from kubectl_fluxdiff.model.field_report import FieldStep, NoValue, StepKind
from kubectl_fluxdiff.model.objects import KUSTOMIZE_GROUP, ObjectId, owner_labels
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.placeholders import is_secret, secret_values
from kubectl_fluxdiff.sanitizer.twins import twin_pair
from kubectl_fluxdiff.support.documents import Json, dig, leaves, mapping_at, same, text_at
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.support.unknown import Unknown
from kubectl_fluxdiff.trace.account import Account, Question
from kubectl_fluxdiff.trace.build_steps import build_steps
from kubectl_fluxdiff.trace.field_path import spelled, value_at
from kubectl_fluxdiff.trace.history import History
from kubectl_fluxdiff.trace.values import as_stored, shown_at
from kubectl_fluxdiff.trace.workspace import Workspace

_VALUE_FIELDS = [("spec", *field) for field in (*Kustomization.value_fields, ("images",))]


def kustomization_account(question: Question, live: Json, workspace: Workspace) -> Account:
    build = workspace.marked_build(Kustomization(live), question.id.kind)
    kustomization = Kustomization(live, workspace.masked(live, _VALUE_FIELDS))
    variables = variables_of(kustomization, workspace.proven_inputs, {})
    history = History.of(build, question.id, variables)
    accountant = _FieldTracer(question, kustomization, variables, workspace)
    steps = [*accountant.build_steps(history)]
    steps += accountant.variable_steps(history.result, steps[-1] if steps else None)
    steps += accountant.metadata_steps()
    try:
        value, shown = accountant.result(history)
    except ClusterError:
        raise
    except FluxdiffError as error:
        question.notes.append(f"the value of {question.id} is unknown: {error}")
        # Only a rendering tells which values a replacement has copied out of a Secret.
        return Account([replace(step, value=NoValue.UNKNOWN) for step in steps] if build.plan.copies_values else steps)
    return Account(steps, value, shown)


class _FieldTracer:
    def __init__(
        self, question: Question, kustomization: Kustomization, variables: Variables, workspace: Workspace
    ) -> None:
        self._question = question
        self._selector = question.selector
        self._kustomization = kustomization
        self._variables = variables
        self._workspace = workspace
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
            place = step.place.within(self._question.line) if step is found[-1] else step.place
            self._is_secret |= bool(place.field) and self._is_hidden(place.field)
            self._is_secret |= step.copies and bool(inherited_secrets(self._kustomization))
            value = shown_at(step.state, self._selector) if step.state else NoValue.UNKNOWN
            value = HIDDEN if self._is_secret and not isinstance(value, NoValue) else value
            if place.field:
                own = FieldStep(step.kind, self._in_spec(place.field[:3]), value)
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

    def metadata_steps(self) -> Iterator[FieldStep]:
        selector, kustomization = self._selector, self._kustomization
        if selector[0] != "metadata":
            return
        own = {"labels": owner_labels(kustomization.id)}
        if (labels := value_at(own, selector[1:])) is not NoValue.UNSET:
            yield FieldStep(StepKind.CONTROLLER, Kustomization.field_manager, labels)
        path = ("spec", "commonMetadata", *selector[1:])
        if value_at(kustomization.manifest, path) is not NoValue.UNSET:
            value = shown_at(kustomization.manifest, path, kustomization.masked)
            step = FieldStep(StepKind.TRANSFORMER, self._in_spec(path[:2]), value)
            yield self._question.follow(step, kustomization.manifest, path)

    def _rendered(self, history: History) -> RenderedObject:
        kustomization, workspace = self._kustomization, self._workspace
        rendering = workspace.renderer.render(workspace.sources.target(kustomization), self._variables)
        if problem := next((problem for problem in rendering.problems if problem.is_error and rendering.failed), None):
            raise FluxdiffError(problem.message, file=problem.file, line=problem.line)
        if history.build.plan.copies_values:
            for secret in filter(is_secret, (rendered.content for rendered in rendering.objects)):
                workspace.secrets.learn(secret_values(secret).values())
        rendered = adopt_names(rendering, kustomization.inventory).find(self._question.id)
        if rendered is None or rendered.skip_reason:
            raise FluxdiffError((rendered and rendered.skip_reason) or "the checkout now gives it another name")
        return rendered

    def _used(self, expression: envsubst.Expression) -> Iterator[envsubst.Expression]:
        yield expression
        if not (expression.has_default and self._variables.values.get(expression.name)):
            inner = (argument for argument in expression.arguments if not isinstance(argument, str))
            yield from (used for argument in inner for used in self._used(argument))

    def _variable_step(self, expression: envsubst.Expression, last: FieldStep | None, in_secret: bool) -> FieldStep:
        variables, name, kustomization = self._variables, expression.name, self._kustomization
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
        if name in mapping_at(kustomization.spec, "postBuild", "substitute"):
            step = FieldStep(StepKind.VARIABLE, f"{title} from {kustomization.id}", value)
            return self._question.follow(step, kustomization.manifest, ("spec", "postBuild", "substitute", name))
        holders = (self._workspace.readable(id) for id in reversed(kustomization.value_sources))
        holder = next(holder for holder in holders if holder and name in mapping_at(holder, "data"))
        step = FieldStep(StepKind.VARIABLE, f"{title} from {ObjectId.of(holder)}", value)
        return self._question.follow(step, holder, ("data", name))

    def _is_hidden(self, path: tuple[str | int, ...]) -> bool:
        masked = self._kustomization.masked
        return masked is not None and not same(dig(masked, *path[:3]), dig(self._kustomization.manifest, *path[:3]))

    def _in_spec(self, path: tuple[str | int, ...]) -> str:
        return f"{spelled(path)} of {self._kustomization.id}"

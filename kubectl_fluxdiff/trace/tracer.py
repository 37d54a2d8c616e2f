"""The questions that a trace asks, and the `Tracer` by which each kind of owner answers them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

from kubectl_fluxdiff.model.field_report import FieldStep, NoValue, StepKind
from kubectl_fluxdiff.model.objects import SOURCE_GROUP, Kind, ObjectId, owner_labels
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.support.documents import FieldPath, Json, text_at
from kubectl_fluxdiff.support.errors import ApiError, ClusterError, FluxdiffError, ProgramError
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.trace.field_path import Selector, anchored, spelled, value_at
from kubectl_fluxdiff.trace.field_values import as_stored, holds, shown_at
from kubectl_fluxdiff.trace.fields import Field, source_fields, sources_of
from kubectl_fluxdiff.trace.written import Position

if TYPE_CHECKING:
    from kubectl_fluxdiff.trace.workspace import Workspace


@dataclass
class Attribution:
    """How a field got its value. The steps hide the secrets that their owner knows of, but must still pass the gate."""

    steps: list[FieldStep] = field(default_factory=list)
    value: Any = NoValue.UNKNOWN
    """What the owner applies. It may be secret."""
    shown: Any = NoValue.UNKNOWN
    """The same value with its secret parts hidden."""
    notes: list[str] = field(default_factory=list)

    @property
    def winner(self) -> FieldStep | None:
        """The last step that is written in a file."""
        return next((step for step in reversed(self.steps) if step.file), None)


@record
class Definition:
    """The file that defines an object, and the patches that alter it."""

    file: str
    patches: tuple[str, ...]
    encrypted: bool


@record
class Input:
    """One of the values that an owner renders its objects with, such as a variable."""

    name: str
    value: Any
    """What may be shown of it. It must still pass the gate."""
    origin: ObjectId | str
    position: Position = field(default_factory=Position)
    """If the origin is an object, this is the field that holds the value, and the line in that field."""


@record
class Question:
    """Who set a field of an object? With an empty `selector`, it is about the object as a whole."""

    workspace: "Workspace"
    manifest: Json
    selector: Selector = ()
    line: int | None = None
    """If the field holds text, such as a patch or a file of values, this is the line of it that we ask about."""
    asked: frozenset[tuple[ObjectId, Selector]] = frozenset()
    """The questions that led to this one."""
    notes: list[str] = field(default_factory=list)

    @property
    def id(self) -> ObjectId:
        return ObjectId.of(self.manifest)

    def answer(self, method: "Callable[[Question, Json], Attribution] | None" = None) -> Attribution:
        """Ask the object's owner, by default with its tracer's `field`. What cannot be found out becomes a note."""
        # A root Kustomization applies itself, so a field of its spec may lead back to that field.
        if (self.id, self.selector) in self.asked:
            return Attribution()
        chains = self.workspace.chains
        manager = chains.manager_of(self.manifest)
        try:
            if manager is None:
                raise FluxdiffError("Flux does not manage it")
            if manager.manifest is None:
                raise FluxdiffError(f"{manager.id} could not be read ({manager.unreadable})")
            answer = (method or chains.tracer_of(manager.id).field)(self, manager.manifest)
        except ClusterError:
            raise
        except FluxdiffError as error:
            # The user asked for a field, and another try may find it, so this is a failure and not an answer.
            if self.selector and _is_outage(error):
                raise
            return Attribution(notes=[f"the origin of {self.id} is unknown: {error}"])
        return replace(answer, notes=[*self.notes, *answer.notes])

    def follow(self, step: FieldStep, holder: Json, path: FieldPath, line: int | None = None) -> FieldStep:
        """The step comes from the field `path` of the object `holder`. Add the file and the steps behind that."""
        stored = as_stored(holder)
        selector = anchored(path, stored)
        answer = Question(self.workspace, holder, selector, line, self.asked | {(self.id, self.selector)}).answer()
        value = value_at(stored, selector)
        self.notes.extend(answer.notes)
        if answer.value is not NoValue.UNKNOWN and not holds(value, answer.value):
            field = f"{spelled(path)} of {ObjectId.of(holder)}"
            self.notes.append(f"{field} differs between the checkout and the cluster; the cluster's was used")
        # These steps may hold a whole patch or file as their value. That would bury the answer, so it is left out.
        is_part = line is not None or isinstance(value, dict | list)
        steps = tuple(replace(inner, value=NoValue.UNKNOWN) if is_part else inner for inner in answer.steps)
        winner = answer.winner or step
        return replace(step, file=winner.file, line=winner.line, steps=steps)

    def metadata_steps(self, owner: Owner, controller: str) -> Iterator[FieldStep]:
        """The steps for the labels that the `controller` adds, and then for the owner's `commonMetadata`."""
        own = {"metadata": {"labels": owner_labels(owner.id)}}
        if (labels := value_at(own, self.selector)) is not NoValue.UNSET:
            yield FieldStep(StepKind.CONTROLLER, controller, labels)
        yield from self.common_metadata_steps(owner)

    def common_metadata_steps(self, owner: Owner) -> Iterator[FieldStep]:
        path = ("spec", "commonMetadata", *self.selector[1:])
        value = shown_at(owner.manifest, path, owner.masked) if self.selector[0] == "metadata" else NoValue.UNSET
        if value is not NoValue.UNSET:
            step = FieldStep(StepKind.TRANSFORMER, f"spec.commonMetadata of {owner.id}", value)
            yield self.follow(step, owner.manifest, path)


class Tracer:
    """Each room overrides these in its `tracer.py`. As they stand, they are for an object that is no owner."""

    owner: ClassVar[type[Owner]] = Owner
    reads_files: ClassVar[bool] = False
    """It answers `definition`."""
    has_templates: ClassVar[bool] = False
    """It answers `template`."""
    managers: ClassVar[tuple[str, ...]] = ()
    """The field managers that write its objects, besides its controller."""
    quoted_fields: ClassVar[tuple[FieldPath, ...]] = ()
    """The parts of its spec that its status may quote."""
    input_fields: ClassVar[Mapping[Kind, FieldPath]] = {}
    """For each kind that it takes values from, other than ConfigMaps and Secrets, the field that holds them."""
    failed: ClassVar[str] = "reconciliation failed"
    """What `flux trace` calls its last attempt when it is not Ready."""

    # Its place in a chain.

    def fields(self, manifest: Json) -> Iterable[Field]:
        """The fields of its block, up to its status."""
        if ObjectId.of(manifest).group == SOURCE_GROUP:
            return source_fields(manifest)
        return [("Revision", text_at(manifest, "status", "lastAppliedRevision"))]

    def sources(self, manifest: Json) -> list[ObjectId]:
        return sources_of(manifest)

    def lags(self, manifest: Json, source: ObjectId, revision: str) -> bool:
        """Whether it has used another revision than the one that its source is at."""
        return False

    def dependency(self, waiter: ObjectId, entry: Json) -> tuple[ObjectId, bool]:
        """The object that an entry of `dependsOn` names, and whether that must be Ready and not only exist."""
        return waiter.type.id(text_at(entry, "namespace") or waiter.namespace, text_at(entry, "name")), True

    # The objects that it makes. Each of these raises a FluxdiffError that says why it cannot tell.

    def field(self, question: Question, owner: Json) -> Attribution:
        raise NotImplementedError

    def definition(self, question: Question, owner: Json, *, with_patches: bool) -> Definition:
        raise NotImplementedError

    def template(self, question: Question, owner: Json) -> Attribution:
        """The steps are the object's template, and then each of its input sets."""
        raise NotImplementedError

    def inputs(self, question: Question) -> Iterable[Input]:
        """The values that it renders with. Here the question is about the owner itself, and takes any doubts."""
        raise NotImplementedError


def _is_outage(error: FluxdiffError) -> bool:
    return isinstance(error, ProgramError) or (isinstance(error, ApiError) and error.status not in (403, 404))

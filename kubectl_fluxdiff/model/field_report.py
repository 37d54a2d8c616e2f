"""Who set one field of an object. As in `report`, everything here is already sanitized."""

from enum import Enum, StrEnum
from typing import Any

from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.support.records import record


class NoValue(Enum):
    """Stands in place of a value, since None is a value too."""

    UNSET = "not set"
    UNKNOWN = "unknown"


class StepKind(StrEnum):
    MANIFEST = "manifest"
    GENERATOR = "generator"
    PATCH = "patch"
    TRANSFORMER = "transformer"
    VARIABLE = "variable"
    TEMPLATE = "template"
    INPUT = "input"
    HELM_VALUE = "helmValue"
    CONTROLLER = "controller"


@record
class FieldStep:
    kind: StepKind
    description: str
    value: Any = NoValue.UNKNOWN
    """The field after this step. For a variable, an input or a Helm value, it is their own value."""
    file: str | None = None
    line: int | None = None
    steps: "tuple[FieldStep, ...]" = ()
    """Where the step is itself a field of another object, the steps that set that field."""


@record
class Commit:
    """The last change to a line. `id` is empty if that change is not committed."""

    file: str
    line: int
    id: str = ""
    author: str = ""
    time: str = ""
    subject: str = ""


@record
class Manager:
    name: str
    operation: str
    time: str
    subresource: str = ""


@record
class LiveField:
    value: Any
    managers: tuple[Manager, ...]


@record
class FieldTrace:
    object: ObjectId
    """For a Pod, this is the workload whose template holds the field."""
    path: str
    value: Any
    steps: tuple[FieldStep, ...] = ()
    commit: Commit | None = None
    live: LiveField | None = None
    """This is set only if the cluster holds something other than `value`."""
    notes: tuple[str, ...] = ()

"""The rows of `get values` and `get vars`: an owner's inputs, each with its origin. Every cell passes the gate here."""

from kubectl_fluxdiff.model.field_report import FieldStep, NoValue, StepKind
from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.problems import Problem, listed
from kubectl_fluxdiff.model.report import Row
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.trace import resources
from kubectl_fluxdiff.trace.field_reporting import sanitized_step
from kubectl_fluxdiff.trace.tracer import Input, Question
from kubectl_fluxdiff.trace.workspace import Workspace


def input_rows(
    workspace: Workspace, namespaces: tuple[str, ...], kind: Kind, name: str
) -> tuple[list[Row], list[Problem]]:
    ((resource, _),) = resources.requested(workspace, [f"{kind.name}.{kind.group}", name], None, None)
    owners = resources.find(workspace, resource, name, namespaces)
    if len(owners) > 1:
        places = listed(sorted(ObjectId.of(workspace.shown(owner)).namespace for owner in owners))
        raise FluxdiffError(f"there is a {kind.name} {name} in each of the namespaces {places}; choose one with -n")
    question = Question(workspace, owners[0])
    inputs = list(workspace.chains.tracer_of(question.id).inputs(question))
    steps = [_step(own, question) for own in inputs]
    # Only now does the gate know the secrets of every build on the way.
    gate = Gate(workspace.secrets)
    rows = (_row(own, sanitized_step(step, gate), gate) for own, step in zip(inputs, steps, strict=True))
    warnings = [Problem.warning(gate.message(note)) for note in dict.fromkeys(question.notes)]
    return list({row.name: row for row in rows}.values()), warnings


def _step(own: Input, question: Question) -> FieldStep:
    """The line is the one that writes the value, and not that of a variable or an input which it uses."""
    step = FieldStep(StepKind.INPUT, own.name, own.value)
    holder = question.workspace.readable(own.origin) if isinstance(own.origin, ObjectId) else None
    if holder is None or question.workspace.chains.manager_of(holder) is None:
        return step
    followed = question.follow(step, holder, own.position.field, own.position.line)
    writes = [inner for inner in followed.steps if inner.file and inner.kind not in (StepKind.VARIABLE, StepKind.INPUT)]
    last = writes[-1] if writes else followed
    return FieldStep(step.kind, step.description, step.value, last.file, last.line)


def _row(own: Input, step: FieldStep, gate: Gate) -> Row:
    cells: Json = {"name": step.description} | ({} if step.value is NoValue.UNKNOWN else {"value": step.value})
    origin, field, key = own.origin, own.position.field, None
    if isinstance(origin, ObjectId):
        origin, key = str(gate.name(origin)), gate.text(str(field[1])) if field[0] == "data" else None
    return Row(step.description, cells | {"from": origin, "key": key, "file": step.file, "line": step.line})

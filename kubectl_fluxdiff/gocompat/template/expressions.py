"""Evaluating pipelines."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kubectl_fluxdiff.gocompat.template.budget import Budget
from kubectl_fluxdiff.gocompat.template.calls import Call, unknown_result
from kubectl_fluxdiff.gocompat.template.errors import Refusal, TemplateError, Undecidable
from kubectl_fluxdiff.gocompat.template.functions import FUNCTIONS, LACKING
from kubectl_fluxdiff.gocompat.template.marks import Secret, Unknowns, conceal, holds_unknown, is_wholly_unknown, reveal
from kubectl_fluxdiff.gocompat.template.nodes import (
    Constant,
    Dot,
    Fields,
    Identifier,
    Operand,
    Pipeline,
    Variable,
    effects_of,
)
from kubectl_fluxdiff.gocompat.template.source import Source
from kubectl_fluxdiff.gocompat.template.values import type_of


@dataclass
class Context:
    """What the templates of one input set share. As in the operator, each sees what those before it did to `inputs`."""

    inputs: Any
    budget: Budget
    unknowns: Unknowns
    edited_by_secret: bool = False
    """A secret has decided how a map was changed. We cannot tell which values hold that map, so all are secret now."""
    edited_by_unknown: bool = False

    def unknown(self, operation: str, *arguments: Any) -> Any:
        return unknown_result(self.budget, self.unknowns, operation, *arguments)

    def undecidable(self) -> Undecidable:
        self.edited_by_unknown = True
        return Undecidable()


@dataclass
class Binding:
    name: str
    value: Any


class Scope:
    """The variables of one running template, the innermost last."""

    def __init__(self, context: Context, source: Source, dot: Any) -> None:
        self._context = context
        self._source = source
        self.bindings = [Binding("$", dot)]

    @contextmanager
    def block(self) -> Iterator[None]:
        declared = len(self.bindings)
        try:
            yield
        finally:
            del self.bindings[declared:]

    def binding(self, name: str) -> Binding:
        for binding in reversed(self.bindings):
            if binding.name == name:
                return binding
        raise TemplateError("the variable {name} is not defined", name=name)

    def evaluate(self, pipeline: Pipeline, dot: Any) -> Any:
        is_secret = bool(self._source.secret) and self._source.is_secret(pipeline.start, pipeline.end)
        self._context.edited_by_secret |= is_secret and effects_of(pipeline).edits_maps
        piped: list[Any] = []
        try:
            for command in pipeline.commands:
                piped = [self._command(command, piped, dot)]
            value = conceal(piped[0]) if is_secret or self._context.edited_by_secret else piped[0]
            for name in pipeline.variables:
                if pipeline.assigns:
                    self.binding(name).value = value
                else:
                    self.bindings.append(Binding(name, value))
        except TemplateError as error:
            error.offset = pipeline.start if error.offset is None else error.offset
            raise
        return value

    def _command(self, command: Sequence[Operand], piped: list[Any], dot: Any) -> Any:
        first, *operands = command
        if isinstance(first, Identifier):
            return self._call(first, operands, piped, dot)
        if operands or piped:
            if isinstance(first, Constant) and is_wholly_unknown(first.value):
                return self._context.unknown("call", *(self._operand(part, dot) for part in command), *piped)
            raise TemplateError("arguments are given to a value that is not a function")
        if isinstance(first, Constant) and first.value is None:
            raise TemplateError("nil cannot stand alone")
        return self._operand(first, dot)

    def _operand(self, operand: Operand, dot: Any) -> Any:
        self._context.budget.step()
        match operand:
            case Constant():
                return operand.value
            case Dot():
                return dot
            case Variable():
                return self.binding(operand.name).value
            case Identifier():
                return self._call(operand, [], [], dot)
            case Pipeline():
                return self.evaluate(operand, dot)
        value = self._operand(operand.receiver, dot)
        for name in operand.names:
            value = self._field(value, name, operand.start)
        return value

    def _field(self, marked: Any, name: str, offset: int) -> Any:
        value = reveal(marked)
        if is_wholly_unknown(value) or holds_unknown(name):
            return self._context.unknown("index", marked, name)
        if not isinstance(value, dict):
            raise TemplateError(f'the key "{{name}}" is looked up in {type_of(value)}, not in a map', offset, name=name)
        if name not in value:
            raise TemplateError('there is no key "{name}"', offset, name=name)
        return conceal(value[name]) if isinstance(marked, Secret) else value[name]

    def _call(self, function: Identifier, operands: Sequence[Operand], piped: list[Any], dot: Any) -> Any:
        context, name = self._context, function.name
        if name in LACKING:
            raise TemplateError('kubectl fluxdiff lacks the function "{name}"', function.start, name=name)
        _check_count(function, len(operands) + len(piped))
        if name == "inputs":
            return context.inputs
        if name in ("and", "or"):
            return self._short_circuit(name, operands, piped, dot)
        parameters = map(FUNCTIONS[name].parameter, range(len(operands)))
        arguments = [
            _as_parameter(operand, self._operand(operand, dot), parameter)
            for operand, parameter in zip(operands, parameters, strict=True)
        ]
        call = Call(name, [*arguments, *piped], context.budget, context.unknowns)
        try:
            result = call.result()
        except Refusal as refusal:
            raise TemplateError(f"`{{name}}` {refusal}", function.start, name=name) from None
        except Undecidable:
            raise context.undecidable() from None
        context.edited_by_secret |= call.edits_by_secret
        return result

    def _short_circuit(self, name: str, operands: Sequence[Operand], piped: list[Any], dot: Any) -> Any:
        """`and` and `or` give the first operand that decides them, and evaluate none after it."""
        secret = False
        value = None
        for position, operand in enumerate(operands):
            value, rest = self._operand(operand, dot), operands[position + 1 :]
            if not rest and not piped:
                break
            if is_wholly_unknown(reveal(value)):
                value = self._context.unknown(name, value, *self._perhaps(rest, dot), *piped)
                break
            if isinstance(value, Secret) and not secret:
                secret, effects = True, effects_of(*rest)
                self._context.edited_by_secret |= effects.edits_maps or bool(effects.assigned)
            if bool(reveal(value)) == (name == "or"):
                break
        else:
            value = piped[0]
        return conceal(value) if secret else value

    def _perhaps(self, operands: Sequence[Operand], dot: Any) -> Iterator[Any]:
        """The values of operands that the operator may never evaluate, so that an error in one does not count."""
        if (effects := effects_of(*operands)).edits_maps or effects.assigned:
            raise self._context.undecidable()
        for operand in operands:
            try:
                yield self._operand(operand, dot)
            except TemplateError:
                return


def _check_count(function: Identifier, given: int) -> None:
    if declared := FUNCTIONS.get(function.name):
        fewest, takes_more = len(declared.parameters), declared.repeated is not None
    else:
        fewest, takes_more = (0, False) if function.name == "inputs" else (1, True)
    if given < fewest or (given > fewest and not takes_more):
        wanted = f"{'at least ' if takes_more else ''}{fewest} argument{'' if fewest == 1 else 's'}"
        raise TemplateError(f"`{{name}}` takes {wanted}, and is given {given}", function.start, name=function.name)


def _as_parameter(operand: Operand, value: Any, parameter: str) -> Any:
    """A constant takes the type that the function asks for, if it can. A null field is not taken for an empty map."""
    if isinstance(operand, Constant) and type(value) in (int, float):
        if parameter == "float64":
            return float(value)
        return int(value) if parameter == "int" and value % 1 == 0 else value
    if isinstance(operand, Fields) and value is None and parameter == "map":
        raise TemplateError('the key "{name}" holds null, where a map is needed', operand.start, name=operand.names[-1])
    return value

"""Calling a function, so that the result carries the marks of every value that the function read."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from kubectl_fluxdiff.gocompat.template.budget import Budget
from kubectl_fluxdiff.gocompat.template.errors import LimitError, Refusal, Undecidable
from kubectl_fluxdiff.gocompat.template.functions import FUNCTIONS
from kubectl_fluxdiff.gocompat.template.functions.function import Function, Trait
from kubectl_fluxdiff.gocompat.template.marks import Secret, Unknowns, conceal, holds_unknown, is_wholly_unknown, reveal
from kubectl_fluxdiff.gocompat.template.printing import quoted
from kubectl_fluxdiff.gocompat.template.values import Unordered, like, type_of
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.documents import to_bytes, to_text
from kubectl_fluxdiff.support.unknown import STAND_IN

_TYPES: dict[str, type] = {"string": str, "int": int, "float64": float, "bool": bool, "map": dict}
_PLAIN_FORMAT = re.compile(r"(?:[^%]|%[svq%])*")


class _Unknowable(Exception):
    """The function needs a value that we lack."""


class Reader:
    """Takes the marks off values, and remembers what it saw."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self.saw_secret = False
        self.saw_unknown = False
        self.saw_unordered = False

    def top(self, value: Any) -> Any:
        self.saw_secret |= isinstance(value, Secret)
        value = reveal(value)
        self.saw_unordered |= isinstance(value, Unordered)
        if isinstance(value, str):
            self._budget.handle(len(value))
            self.saw_unknown |= holds_unknown(value)
        return value

    def deep(self, value: Any) -> Any:
        return self._copy(value, self.top)

    def twin(self, value: Any) -> Any:
        """The value as it may be shown. Nothing in it depends on a secret."""
        return self._copy(value, lambda part: part.shown or STAND_IN if isinstance(part, Secret) else part)

    def description(self, value: Any) -> str:
        value = self.deep(value)
        if isinstance(value, str):
            return value if is_wholly_unknown(value) else quoted(value)
        return json.dumps(value, sort_keys=True)

    def _copy(self, value: Any, unwrap: Callable[[Any], Any], depth: int = 0) -> Any:
        self._budget.step()
        if depth > limits.YAML_DEPTH:
            raise LimitError(f"a value holds itself, or nests deeper than the limit of {limits.YAML_DEPTH} levels")
        value = unwrap(value)
        if isinstance(value, list):
            return like(value, [self._copy(item, unwrap, depth + 1) for item in value])
        if isinstance(value, dict):
            self._budget.handle(sum(map(len, value)))
            return type(value)({key: self._copy(child, unwrap, depth + 1) for key, child in value.items()})
        return value


def unknown_result(budget: Budget, unknowns: Unknowns, name: str, *arguments: Any) -> Any:
    """Return the result of an operation that needs an unknown value. The same arguments give the same result."""
    reader = Reader(budget)
    word = unknowns.derive(" ".join([name, *map(reader.description, arguments)]))
    return Secret(word) if reader.saw_secret else word


class Call:
    def __init__(self, name: str, arguments: Sequence[Any], budget: Budget, unknowns: Unknowns) -> None:
        self._name = name
        self._function: Function = FUNCTIONS[name]
        self._arguments = arguments
        self._budget = budget
        self._unknowns = unknowns
        self._reader = Reader(budget)

    @property
    def edits_by_secret(self) -> bool:
        return Trait.EDITS in self._function.traits and self._reader.saw_secret

    def result(self) -> Any:
        try:
            value = self._run()
        except _Unknowable:
            if Trait.EDITS in self._function.traits:
                raise Undecidable from None
            return unknown_result(self._budget, self._unknowns, self._name, *self._arguments)
        if isinstance(value, str):
            self._budget.handle(len(value))
            # Bytes that were cut apart may now stand side by side again.
            value = value if value.isascii() else to_text(to_bytes(value))
        elif isinstance(value, list | dict) and Trait.EDITS not in self._function.traits:
            self._budget.step(len(value))
        if not self._reader.saw_secret:
            return value
        return Secret(value, self._shown()) if self._copies_text else conceal(value)

    def _run(self) -> Any:
        function = self._function
        plain = [self._argument(position, value) for position, value in enumerate(self._arguments)]
        self._check_known(passes_through=self._passes_unknowns(plain))
        value = function.body(self._read, *plain) if Trait.READS in function.traits else function.body(*plain)
        if Trait.RANDOM in function.traits:
            raise _Unknowable
        return value

    def _argument(self, position: int, marked: Any) -> Any:
        parameter = self._function.parameter(position)
        if parameter == "carried":
            return marked
        value = self._reader.deep(marked) if parameter == "deep" else self._reader.top(marked)
        if parameter in ("deep", "top") or (parameter == "slice" and isinstance(value, list)):
            return value
        if type(value) is _TYPES.get(parameter):
            return value
        if is_wholly_unknown(value):
            raise _Unknowable
        if value is None and parameter == "map":
            return {}
        raise Refusal(f"needs {parameter} as argument {position + 1}, and is given {type_of(value)}")

    def _read(self, value: Any, *, deep: bool = False) -> Any:
        value = self._reader.deep(value) if deep else self._reader.top(value)
        self._check_known()
        return value

    def _check_known(self, *, passes_through: bool = False) -> None:
        if self._reader.saw_unknown and not passes_through:
            raise _Unknowable
        if self._reader.saw_unordered and Trait.IGNORES_ORDER not in self._function.traits:
            raise _Unknowable

    @property
    def _copies_text(self) -> bool:
        if self._name == "printf":
            template = self._arguments[0]
            return isinstance(template, str) and bool(_PLAIN_FORMAT.fullmatch(template)) and not holds_unknown(template)
        return Trait.COPIES_TEXT in self._function.traits or Trait.WRITES_MEMBERS in self._function.traits

    def _passes_unknowns(self, arguments: list[Any]) -> bool:
        if Trait.WRITES_MEMBERS in self._function.traits:
            return not any(map(is_wholly_unknown, arguments))
        return self._copies_text

    def _shown(self) -> str | None:
        """The same call with stand-ins for the secrets tells which parts of the result are public."""
        twins = [self._reader.twin(argument) for argument in self._arguments]
        if any(self._function.parameter(index) == "int" and type(twin) is not int for index, twin in enumerate(twins)):
            return None
        return str(self._function.body(*twins))

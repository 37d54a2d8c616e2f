"""A parsed template. Every `start` and `end` is an offset in its text."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from kubectl_fluxdiff.support.records import record


@record
class Constant:
    value: str | int | float | bool | None


@record
class Dot:
    pass


@record
class Variable:
    name: str


@record
class Identifier:
    name: str
    start: int


@record
class Fields:
    """As in `inputs.app.name` or `$item.name`."""

    receiver: "Operand"
    names: tuple[str, ...]
    start: int


@record
class Pipeline:
    commands: tuple[tuple["Operand", ...], ...]
    variables: tuple[str, ...]
    assigns: bool
    """It sets its variables with `=`, where `:=` would declare them."""
    start: int
    end: int


Operand = Constant | Dot | Variable | Identifier | Fields | Pipeline


@record
class Text:
    start: int
    end: int


@record
class Jump:
    keyword: str


@record
class Include:
    name: str
    argument: Pipeline | None
    start: int


@record
class Effects:
    """What a part of a template may do besides writing, whether or not it is run."""

    assigned: frozenset[str]
    edits_maps: bool
    includes: bool


@record
class Branch:
    keyword: Literal["if", "with", "range"]
    condition: Pipeline
    body: tuple["Node", ...]
    otherwise: tuple["Node", ...]

    @cached_property
    def effects(self) -> Effects:
        return effects_of(*self.body, *self.otherwise, *([self.condition] if self.keyword == "range" else []))

    @cached_property
    def jumps(self) -> bool:
        """Whether it holds a `break` or `continue` that belongs to a `range` around it."""
        nodes = self.otherwise if self.keyword == "range" else (*self.body, *self.otherwise)
        return any(isinstance(node, Jump) or (isinstance(node, Branch) and node.jumps) for node in nodes)


Node = Text | Pipeline | Jump | Include | Branch


@record
class Tree:
    body: tuple[Node, ...]
    definitions: dict[str, tuple[Node, ...]]

    @cached_property
    def definitions_edit_maps(self) -> bool:
        return any(effects_of(*body).edits_maps for body in self.definitions.values())


def effects_of(*roots: Node | Operand) -> Effects:
    parts = [part for root in roots for part in _parts(root)]
    assignments = [part for part in parts if isinstance(part, Pipeline) and part.assigns]
    return Effects(
        frozenset(name for assignment in assignments for name in assignment.variables),
        any(isinstance(part, Identifier) and part.name in ("set", "unset") for part in parts),
        any(isinstance(part, Include) for part in parts),
    )


def _parts(node: Node | Operand) -> Iterator[Node | Operand]:
    yield node
    children: tuple[Node | Operand, ...] = ()
    match node:
        case Fields():
            children = (node.receiver,)
        case Pipeline():
            children = tuple(operand for command in node.commands for operand in command)
        case Include() if node.argument:
            children = (node.argument,)
        case Branch():
            children = (node.condition, *node.body, *node.otherwise)
    for child in children:
        yield from _parts(child)

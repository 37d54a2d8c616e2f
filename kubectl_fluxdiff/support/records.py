"""Frozen dataclasses that are quick to define.

`dataclass` compiles six methods for each class as its module loads, which for all our classes is a fifth of a short
run. A record has ordinary functions in their place, and is otherwise the same as `dataclass(frozen=True)`.
"""

from collections.abc import Callable
from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields, is_dataclass
from inspect import Parameter, Signature
from operator import attrgetter
from typing import Any, NoReturn, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    # Without a docstring, `dataclass` would work one out from the signature.
    cls.__doc__ = cls.__doc__ or cls.__name__
    made: Any = dataclass(init=False, eq=False, repr=False, frozen=is_dataclass(cls))(cls)
    made.__dataclass_params__.frozen = True
    compared = attrgetter("__class__", *(own.name for own in fields(made) if own.compare))
    members = {
        "__init__": _initialiser(made),
        "__eq__": lambda self, other: (
            compared(self) == compared(other) if type(other) is type(self) else NotImplemented
        ),
        "__hash__": lambda self: hash(compared(self)),
        "__repr__": _shown,
        "__setattr__": _refuse,
        "__delattr__": _refuse,
        "__signature__": _Signature(),
    }
    for name in members.keys() - vars(cls).keys():
        setattr(cls, name, members[name])
    return cls


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def secret_record(cls: type[T]) -> type[T]:
    """A record whose `repr` shows none of its fields."""
    cls.__repr__ = object.__repr__  # type: ignore[method-assign]
    return record(cls)


def _initialiser(cls: Any) -> Callable[..., None]:
    order = [own.name for own in fields(cls)]
    names = set(order)
    defaults = {own.name: own.default for own in fields(cls) if own.default is not MISSING}
    factories = {own.name: own.default_factory for own in fields(cls) if own.default_factory is not MISSING}

    def initialise(self: Any, /, *given: Any, **named: Any) -> None:
        values = dict(zip(order, given, strict=False), **named)
        state = vars(self)
        state.update(defaults, **values)
        for name in factories.keys() - values.keys() if factories else ():
            state[name] = factories[name]()
        if len(values) != len(given) + len(named) or state.keys() != names:
            raise TypeError(f"{cls.__name__} takes {', '.join(order)}, each once")

    return initialise


class _Signature:
    """A class's signature, worked out only when it is asked for. Typer makes flags from that of a group of options."""

    def __get__(self, _: object, cls: Any) -> Signature:
        def default(own: Field[Any]) -> object:
            given = own.default if own.default_factory is MISSING else own.default_factory
            return Parameter.empty if given is MISSING else given

        kind = Parameter.POSITIONAL_OR_KEYWORD
        return Signature([Parameter(own.name, kind, default=default(own), annotation=own.type) for own in fields(cls)])


def _shown(self: Any) -> str:
    values = (f"{own.name}={getattr(self, own.name)!r}" for own in fields(self) if own.repr)
    return f"{type(self).__qualname__}({', '.join(values)})"


def _refuse(self: Any, name: str, *_: object) -> NoReturn:
    raise FrozenInstanceError(f"cannot change the field {name!r}")

"""Frozen dataclasses that are quick to define.

`dataclass` compiles six methods for each class as its module loads, which for all our classes is a fifth of a short
run. A record compiles only its `__init__`, when that is first called. It is otherwise the same as
`dataclass(frozen=True)`.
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
    def at_first_use(self: Any, /, *given: Any, **named: Any) -> None:
        cls.__init__ = _compiled_initialiser(fields(cls), cls.__qualname__)
        cls.__init__(self, *given, **named)

    return at_first_use


def _compiled_initialiser(own: tuple[Field[Any], ...], owner: str) -> Any:
    """A large review makes some hundred thousand records, and only a function with named parameters is quick."""
    scope: dict[str, Any] = {"_MISSING": MISSING}
    parameters, entries = [], []
    for each in own:
        name, value = each.name, each.name
        if each.default_factory is not MISSING:
            scope[f"_{name}"], value = each.default_factory, f"_{name}() if {name} is _MISSING else {name}"
            parameters.append(f"{name}=_MISSING")
        else:
            scope[f"_{name}"] = each.default
            parameters.append(name if each.default is MISSING else f"{name}=_{name}")
        entries.append(f"{name!r}: {value}")
    exec(f"def made(_self, /, {', '.join(parameters)}): _self.__dict__.update({{{', '.join(entries)}}})", scope)
    scope["made"].__qualname__ = owner
    return scope["made"]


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

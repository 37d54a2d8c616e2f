"""Frozen dataclasses that are quick to define.

`dataclass` compiles each method of each class as its module loads, which was a tenth of a short run. A record shares
the methods that need no compiling, and is otherwise the same as `dataclass(frozen=True)`.
"""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    # Without a docstring, `dataclass` would work one out from the signature.
    cls.__doc__ = cls.__doc__ or cls.__name__
    made: Any = dataclass(frozen=True, eq=False, repr=False)(cls)
    compared = attrgetter("__class__", *(own.name for own in fields(made) if own.compare))

    def equals(self: T, other: object) -> Any:
        return compared(self) == compared(other) if other.__class__ is self.__class__ else NotImplemented

    def shown(self: T) -> str:
        values = (f"{own.name}={getattr(self, own.name)!r}" for own in fields(made) if own.repr)
        return f"{type(self).__qualname__}({', '.join(values)})"

    for name, method in {"__eq__": equals, "__hash__": lambda self: hash(compared(self)), "__repr__": shown}.items():
        if name not in vars(cls):
            setattr(cls, name, method)
    return cls

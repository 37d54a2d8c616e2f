"""How a function is declared. It is written for plain values, and `calls` deals with their marks."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, Protocol, TypeVar

from kubectl_fluxdiff.support.records import record

Body = TypeVar("Body", bound=Callable[..., Any])


class Read(Protocol):
    def __call__(self, value: Any, *, deep: bool = False) -> Any:
        """Return a carried value without its mark. The mark passes on to the function's result."""


class Trait(Enum):
    COPIES_TEXT = auto()
    """The text of its arguments appears in its result, so the parts that are public or known stay so."""
    WRITES_MEMBERS = auto()
    """The same holds for the members of a list or map, though not for a wholly unknown argument."""
    READS = auto()
    """Its body takes a `Read` before the arguments."""
    EDITS = auto()
    """It changes the map that it is given."""
    IGNORES_ORDER = auto()
    RANDOM = auto()
    """It gives another result on each run, so its body only checks the arguments."""


@record
class Function:
    body: Callable[..., Any]
    parameters: tuple[str, ...]
    """`string`, `int`, `float64`, `bool`, `map` and `slice` are Go's types, whose members the function only carries.

    The others take any type: `deep` is read throughout, `top` without its members, and `carried` not at all.
    """
    repeated: str | None
    """The type of any further arguments."""
    traits: tuple[Trait, ...]

    def parameter(self, position: int) -> str:
        return self.parameters[position] if position < len(self.parameters) else str(self.repeated)


class Table(dict[str, Function]):
    def add(self, names: str, signature: str, body: Callable[..., Any], *traits: Trait) -> None:
        """A `signature` is written as `string *deep`."""
        fixed, _, repeated = signature.partition("*")
        self.update(dict.fromkeys(names.split(), Function(body, tuple(fixed.split()), repeated or None, traits)))

    def define(self, names: str, signature: str, *traits: Trait) -> Callable[[Body], Body]:
        def register(body: Body) -> Body:
            self.add(names, signature, body, *traits)
            return body

        return register

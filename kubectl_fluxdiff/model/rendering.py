"""What rendering gives: objects, what is secret in them, and what could not be known."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

from kubectl_fluxdiff.documents import Json, map_leaves
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Condition, Problem


class Cause(Enum):
    ENCRYPTED = auto()
    VARIABLE = auto()
    GENERATED = auto()


@dataclass(frozen=True)
class Unknown:
    """Stands in an object where the controller will have a value that we lack."""

    cause: Cause
    text: str
    """As the checkout writes it. The same text means the same value."""
    sizes: range | None = None
    """The lengths, in bytes, that the value can have."""
    literals: tuple[str, ...] = ()
    """The text around the parts that we lack."""
    in_base64: bool = False
    """The cluster holds the base64 of the value that `sizes` and `literals` describe."""


def as_written(content: Any) -> Any:
    return map_leaves(content, lambda _, leaf: leaf.text if isinstance(leaf, Unknown) else leaf)


@dataclass(frozen=True)
class RenderedObject:
    content: Json
    masked: Json | None = None
    """A twin of `content` made from placeholders. Where the two differ, a field is secret-derived."""
    has_unknowns: bool = False
    encrypted: bool = False
    """SOPS protects some of it in git."""
    provisional_name: bool = False
    """Its name ends in a hash of ciphertext, where Flux will hash the plaintext."""
    skip_reason: str | None = None
    refusal: str | None = None
    """Why the controller will refuse it."""

    @cached_property
    def id(self) -> ObjectId:
        return ObjectId.of(self.content)


@dataclass(frozen=True)
class Rendering:
    objects: tuple[RenderedObject, ...] = ()
    problems: tuple[Problem, ...] = ()
    conditions: tuple[Condition, ...] = ()
    gap: str | None = None
    """Why objects may be missing. Only a rendering without a gap can show that something is deleted."""
    failed: bool = False
    secret_inputs: frozenset[str] = frozenset()
    """Secret values that may be in any field: variables, and what expressions made of them."""

    @classmethod
    def failure(cls, *problems: Problem) -> "Rendering":
        return cls(problems=problems, gap="it could not be rendered", failed=True)

    @cached_property
    def by_id(self) -> dict[ObjectId, RenderedObject]:
        return {rendered.id: rendered for rendered in self.objects}

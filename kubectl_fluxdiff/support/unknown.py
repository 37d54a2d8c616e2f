"""What stands in a document for a value that we lack, or that must stay hidden."""

from enum import Enum, auto
from typing import Any

from kubectl_fluxdiff.support.records import record

STAND_IN = "fluxdiffhidden"
"""This replaces a secret input. It is a plain YAML scalar and a valid name, and is easy to find afterwards."""


class Cause(Enum):
    ENCRYPTED = auto()
    VARIABLE = auto()
    GENERATED = auto()


@record
class Unknown:
    """Stands in an object where the controller will have a value that we lack."""

    cause: Cause
    text: str
    """The value as the checkout writes it. The same text means the same value."""
    sizes: range | None = None
    """The lengths, in bytes, that the value can have."""
    literals: tuple[str, ...] = ()
    """The text around the parts that we lack."""
    in_base64: bool = False
    """The cluster holds the base64 of the value that `sizes` and `literals` describe."""
    may_expand: bool = False
    """Flux expands any variable in it, so `sizes` hold only if it has none."""


def as_written(content: Any) -> Any:
    """Return a copy of `content` in which each `Unknown` is replaced by its text in the checkout."""
    if isinstance(content, dict):
        return {key: child if type(child) is str else as_written(child) for key, child in content.items()}
    if isinstance(content, list):
        return [as_written(child) for child in content]
    return content.text if isinstance(content, Unknown) else content

"""Lets a command take a dataclass of options, so that commands can share flags without repeating them."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any


def with_option_groups(command: Callable[..., int]) -> Callable[..., int]:
    """The command as typer must see it: with each group's fields in place of the group."""
    declared = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in declared.items() if dataclasses.is_dataclass(p.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def call(**values: Any) -> int:
        built = {name: group(**{field: values.pop(field) for field in members[name]}) for name, group in groups.items()}
        return command(**values, **built)

    parameters = [p for name, p in declared.items() if name not in groups]
    parameters += [p for fields in members.values() for p in fields.values()]
    call.__dict__["__signature__"] = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    call.__annotations__ = {p.name: p.annotation for p in parameters}
    call.__name__, call.__doc__ = command.__name__, command.__doc__
    return call

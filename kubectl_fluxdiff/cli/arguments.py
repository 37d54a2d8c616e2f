"""Go's spellings of a command line, as kubectl and flux take them."""

import csv
from collections.abc import Iterable
from typing import Any

from kubectl_fluxdiff.errors import FluxdiffError

_BOOLEANS = {**dict.fromkeys(("1", "t", "true"), True), **dict.fromkeys(("0", "f", "false"), False)}
_COLOUR_MODES = ("auto", "always", "never")


def options_of(command: Any) -> dict[str, Any]:
    return {name: option for option in command.params for name in option.opts if name.startswith("-")}


def normalised(arguments: list[str], root: Any) -> list[str]:
    """The command first, wherever it stood, and each flag as typer spells it."""
    options = {name: option for command in root.commands.values() for name, option in options_of(command).items()}
    words: list[str] = []
    flags: list[str] = []
    pending = list(arguments)
    while pending:
        argument = pending.pop(0)
        name, equals, value = argument.partition("=")
        following = pending[0] if pending else ""
        if argument == "--":
            words += pending
            break
        if not argument.startswith("-"):
            words.append(argument)
        elif name in ("-v", "--v"):
            level = value if equals else pending.pop(0) if following.isdecimal() else "1"
            flags += ["-v"] * (level not in ("0", "false"))
        elif name == "--color" and not equals and following not in _COLOUR_MODES:
            flags += [name, "always"]
        elif name not in options:
            flags.append(argument)
        elif options[name].is_flag:
            flags += _switch(name, value if equals else "true", options[name])
        else:
            flags += [name, *([value] if equals else [pending.pop(0)] if pending else [])]
    if words[:1] == ["help"] or not arguments:
        return [*words[1:2], "--help"]
    if flags == ["--version"]:
        return ["version"]
    return [*words[:1], *flags, *["--"] * any(word.startswith("-") for word in words[1:]), *words[1:]]


def _switch(name: str, value: str, option: Any) -> list[str]:
    if value.lower() not in _BOOLEANS:
        raise FluxdiffError(f"{name} takes true or false, not {value!r}")
    return [name] if _BOOLEANS[value.lower()] else option.secondary_opts[:1]


def comma_list(values: Iterable[str] | None) -> list[str]:
    return [item for row in csv.reader(values or ()) for item in row if item]


def seconds(flag: str, duration: str) -> float:
    """A Go duration such as `90s` or `1m30s`; a bare number counts seconds."""
    import durationpy

    try:
        parsed = float(duration) if duration.isdecimal() else durationpy.from_str(duration).total_seconds()
    except (ValueError, OverflowError):
        parsed = -1
    if parsed < 0:
        raise FluxdiffError(f"{flag} takes a duration such as 90s or 5m, not {duration!r}")
    return float(parsed)

"""Rewrites a command line for typer, so that the spellings that kubectl and flux accept work here too."""

import csv
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from kubectl_fluxdiff.support.errors import FluxdiffError

_BOOLEANS = {**dict.fromkeys(("1", "t", "true"), True), **dict.fromkeys(("0", "f", "false"), False)}
_COLOUR_MODES = ("auto", "always", "never")


def options_of(command: Any) -> dict[str, Any]:
    return {name: option for option in command.params for name in option.opts if name.startswith("-")}


def every_option(root: Any) -> dict[str, Any]:
    return {name: option for command in root.commands.values() for name, option in options_of(command).items()}


def normalised(arguments: list[str], root: Any) -> list[str]:
    """Move the command to the front, and spell each flag as typer expects."""
    words, flags = separated(arguments, every_option(root))
    if words[:1] == ["help"]:
        return [*words[1:2], "--help"]
    if not words:
        if "--version" in flags:
            return ["version"]
        wants_help = not flags or "-h" in flags or "--help" in flags
        return ["--help"] if wants_help else []
    command, *rest = words
    # Without `--`, typer would take a word that begins with a dash for a flag.
    separator = ["--"] if any(word.startswith("-") for word in rest) else []
    return [command, *flags, *separator, *rest]


def separated(arguments: list[str], options: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The words, and the flags with their values."""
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
        elif len(name) > 2 and name[:2] in options:
            pending[:0] = _unbundled(argument, options)
        elif name in ("-v", "--v"):
            # kubectl takes a log level here. We have only one, so any level but 0 turns logging on.
            if not equals:
                value = pending.pop(0) if following.isdecimal() else "1"
            if value not in ("0", "false"):
                flags.append("-v")
        elif name == "--color" and not equals and following not in _COLOUR_MODES:
            flags += [name, "always"]
        elif name not in options:
            flags.append(argument)
        elif options[name].is_flag:
            flags += _switch(name, value if equals else "true", options[name])
        elif equals or pending:
            flags += [name, value if equals else pending.pop(0)]
        else:
            raise FluxdiffError(f"{name} needs a value")
    return words, flags


def _unbundled(argument: str, options: dict[str, Any]) -> list[str]:
    """`-rA` is two switches, while `-ojson` and `-v6` are a flag and its value."""
    first, rest = argument[:2], argument[2:]
    return [first, f"-{rest}"] if options[first].is_flag and not rest.isdecimal() else [f"{first}={rest}"]


def _switch(name: str, value: str, option: Any) -> list[str]:
    if value.lower() not in _BOOLEANS:
        raise FluxdiffError(f"{name} takes true or false, not {value!r}")
    return [name] if _BOOLEANS[value.lower()] else option.secondary_opts[:1]


def colour_mode(arguments: list[str]) -> str:
    """Find `--color` without parsing, since the error to print may be that the command line cannot be parsed."""
    modes = re.findall(rf"--color\b(?:[= ]({'|'.join(_COLOUR_MODES)})\b)?", " ".join(arguments))
    return (modes[-1] or "always") if modes else "auto"


def comma_list(values: Iterable[str] | None) -> list[str]:
    lines = (line for value in values or () for line in value.splitlines())
    return [item for row in csv.reader(lines) for item in row if item]


def moment(flag: str, text: str) -> datetime:
    """A time in the past: a duration before now, such as `2h`, or an ISO 8601 date, which is local unless it says."""
    import durationpy

    now = datetime.now().astimezone()
    try:
        is_date = re.match(r"\d{4}-", text)
        time = datetime.fromisoformat(text).astimezone() if is_date else now - durationpy.from_str(text)
    except (ValueError, OverflowError):
        raise FluxdiffError(
            f"{flag} takes a duration such as 2h or 3d, or a date such as 2025-03-01 or 2025-03-01T14:30, not {text!r}"
        ) from None
    if time > now:
        raise FluxdiffError(f"{flag} {text} is in the future")
    return time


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

"""Shell completion, in the protocol that kubectl speaks with `kubectl_complete-fluxdiff`."""

from dataclasses import fields
from typing import Any

from kubectl_fluxdiff.cli.arguments import every_option, options_of, separated
from kubectl_fluxdiff.cli.options import GeneralOptions
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.cli.wiring import KIND_WORDS
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, NAMESPACE, Kind
from kubectl_fluxdiff.printers.terminal import Line

_FILES, _NO_FILES = ":0", ":4"
_PATIENCE = "3s"


def complete(root: Any, arguments: list[str]) -> int:
    *typed, partial = arguments or [""]
    if partial.startswith("-") and "=" in partial:
        # The shell puts the flag back in front of the value.
        flag, partial = partial.split("=", 1)
        typed.append(flag)
    try:
        candidates = _candidates(root, typed, partial)
    except FluxdiffError:
        candidates = []  # A shell has no place for an error.
    matching = [Line(candidate) for candidate in sorted(set(candidates or ())) if candidate.startswith(partial)]
    Session(GeneralOptions(color="never")).console.result(
        [*matching, Line(_FILES if candidates is None else _NO_FILES)]
    )
    return 0


def _candidates(root: Any, typed: list[str], partial: str) -> list[str] | None:
    """None where the shell should offer files."""
    pending = every_option(root).get(typed[-1]) if typed else None
    if pending and pending.is_flag:
        pending = None
    words, flags = separated(typed[:-1] if pending else typed, every_option(root))
    name = words.pop(0) if words else None
    # Every command has the flags of `version`, so those may come before the command.
    command = root.commands.get(name, root.commands["version"])
    values = command.make_context(name, flags, resilient_parsing=True).params
    if pending and pending.name == "namespace":
        return _names(values, NAMESPACE)
    if pending:
        pending = options_of(command).get(typed[-1], pending)
        return None if pending.metavar in ("PATH", "FILE") else list(map(str, getattr(pending.type, "choices", ())))
    if partial.startswith("-"):
        return [spelling for spelling, option in options_of(command).items() if not option.hidden]
    if name is None or (name == "help" and not words):
        return list(root.commands)
    if name in ("diff", "build") and all(word in KIND_WORDS for word in words):
        return [
            *([] if words else ["kustomization"]),
            *_names(values, KIND_WORDS[words[0]] if words else KUSTOMIZATION),
        ]
    return None if name == "check" else []


def _names(values: dict[str, Any], kind: Kind) -> list[str]:
    given = {field.name: values[field.name] for field in fields(GeneralOptions) if values.get(field.name)}
    session = Session(GeneralOptions(**{**given, "timeout": _PATIENCE, "progress_bar": False}))

    def work() -> list[str]:
        cluster = session.cluster
        resource = cluster.resource(kind)
        return (
            [id.name for space in session.namespaces(cluster) for id in cluster.select(resource, space)]
            if resource
            else []
        )

    try:
        return session.supervise(work)
    except FluxdiffError:
        return []

"""Shell completion, in the protocol that kubectl speaks with `kubectl_complete-fluxdiff`."""

from dataclasses import fields
from typing import Any

from kubectl_fluxdiff.cli.arguments import normalised, options_of
from kubectl_fluxdiff.cli.options import GeneralOptions
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.cli.wiring import KUSTOMIZATION_WORDS
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, NAMESPACE, Kind
from kubectl_fluxdiff.printers.terminal import Line

_FILES, _NO_FILES = ":0", ":4"
_PATIENCE = "3s"


def complete(root: Any, arguments: list[str]) -> int:
    *typed, partial = arguments or [""]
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
    name = next((word for word in typed if word in root.commands), None)
    if name is None:
        return list(root.commands)
    command = root.commands[name]
    options = options_of(command)
    if partial.startswith("-"):
        return [spelling for spelling, option in options.items() if not option.hidden]
    pending = options.get(typed[-1])
    pending = None if pending is None or pending.is_flag else pending
    values = command.make_context(
        name, normalised(typed[:-1] if pending else typed, root)[1:], resilient_parsing=True
    ).params
    if pending and pending.name == "namespace":
        return _names(values, NAMESPACE)
    if pending:
        return None if pending.metavar in ("PATH", "FILE") else list(map(str, getattr(pending.type, "choices", ())))
    words = list(values.get("words") or ())
    if name in ("diff", "build") and all(word in KUSTOMIZATION_WORDS for word in words):
        return [*([] if words else ["kustomization"]), *_names(values, KUSTOMIZATION)]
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

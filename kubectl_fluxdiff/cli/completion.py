"""Shell completion, in the protocol that kubectl speaks with `kubectl_complete-fluxdiff`."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from kubectl_fluxdiff.adapters.cluster import Resource
from kubectl_fluxdiff.adapters.connection.kubeconfig_files import load_kubeconfig
from kubectl_fluxdiff.cli.arguments import every_option, options_of, separated
from kubectl_fluxdiff.cli.gating import FAIL_ON
from kubectl_fluxdiff.cli.get import INPUTS_OF, TYPES
from kubectl_fluxdiff.cli.options import GeneralOptions
from kubectl_fluxdiff.cli.session import Session
from kubectl_fluxdiff.cli.subjects import KIND_WORDS
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, NAMESPACE
from kubectl_fluxdiff.printers.terminal import Line
from kubectl_fluxdiff.support.errors import FluxdiffError

# The last line of an answer is one of Cobra's directives, which tells the shell whether to offer files too.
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
    """The words that may come next, or None if the shell should offer files."""
    # `pending` is the flag whose value is being typed.
    pending = every_option(root).get(typed[-1]) if typed else None
    if pending and pending.is_flag:
        pending = None
    words, flags = separated(typed[:-1] if pending else typed, every_option(root))
    name = words.pop(0) if words else None
    # Every command has the flags of `version`, so those may come before the command.
    command = root.commands.get(name, root.commands["version"])
    values = command.make_context(name, flags, resilient_parsing=True).params
    if pending and pending.name in _VALUES:
        # Several values may stand in one word, with commas between.
        done = partial[: partial.rfind(",") + 1] if pending.name == "fail_on" else ""
        return [done + value for value in _ask(values, _VALUES[pending.name])]
    if pending:
        pending = options_of(command).get(typed[-1], pending)
        is_path = pending.metavar in ("PATH", "FILE", "DIR", "FOLDER|URL")
        return None if is_path else list(map(str, getattr(pending.type, "choices", ())))
    if partial.startswith("-"):
        options = (option for option in options_of(command).values() if not option.hidden)
        return list(
            dict.fromkeys(spelling for option in options for spelling in (*option.opts, *option.secondary_opts))
        )
    if name is None or (name == "help" and not words):
        return list(root.commands)
    if name == "trace":
        return _ask(values, lambda session: _traceable(session, words, partial))
    if name == "get" and not words:
        return list(TYPES)
    if name == "get" and words[0] in INPUTS_OF:
        return _ask(values, lambda session: _names(session, session.cluster.resource(INPUTS_OF[words[0]])))
    if name in ("diff", "build", "get", "split") and (not words or words[0] in KIND_WORDS):
        kind = KIND_WORDS[words[0]] if words else KUSTOMIZATION
        kinds = []
        if not words:
            kinds = ["kustomization"] if name == "split" else ["kustomization", "helmrelease", "resourceset"]
        names = _ask(values, lambda session: _names(session, session.cluster.resource(kind)))
        return [*kinds, *(name for name in names if name not in words)]
    return None if name == "check" or (name == "compare" and len(words) < 2) else []


def _ask(values: dict[str, Any], question: Callable[[Session], list[str]]) -> list[str]:
    given = {field.name: values[field.name] for field in fields(GeneralOptions) if values.get(field.name)}
    session = Session(GeneralOptions(**{**given, "timeout": _PATIENCE, "progress_bar": False}))
    try:
        return session.supervise(lambda: question(session))
    except FluxdiffError:
        return []


def _names(session: Session, resource: Resource | None) -> list[str]:
    cluster = session.cluster
    if not resource:
        return []
    return [id.name for namespace in session.namespaces(cluster) for id in cluster.select(resource, namespace)]


def _traceable(session: Session, words: list[str], partial: str) -> list[str]:
    from kubectl_fluxdiff.trace.resources import requested

    typed, slash, _ = partial.partition("/")
    if not slash and (not words or "/" in words[0]):
        return [f"{r.plural}.{r.kind.group}".rstrip(".") for r in session.cluster.resources()[0]]
    ((resource, _), *_) = requested(session.cluster, [typed if slash else words[0], "any"], None, None)
    prefix = f"{typed}/" if slash else ""
    return [prefix + name for name in _names(session, resource) if name not in words[1:]]


def _revisions(session: Session) -> list[str]:
    return session.checkout.git.revisions() if session.checkout.is_git else []


_VALUES: dict[str, Callable[[Session], list[str]]] = {
    "namespace": lambda session: _names(session, session.cluster.resource(NAMESPACE)),
    "context": lambda session: load_kubeconfig(session.options.kubeconfig).names("context"),
    "base": _revisions,
    "revision": _revisions,
    "fail_on": lambda session: list(FAIL_ON),
}

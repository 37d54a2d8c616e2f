"""What went wrong, or needs saying, without stopping the run."""

from collections.abc import Iterable
from dataclasses import field, replace
from typing import Literal

from kubectl_fluxdiff.model.controllers import Controller
from kubectl_fluxdiff.model.flux_releases import STRICT
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.support.documents import FieldPath
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record


@record
class Problem:
    severity: Literal["warning", "error"]
    message: str
    file: str | None = None
    line: int | None = None
    kustomization: str | None = None
    about_run: bool = False
    cluster: str | None = None
    about: str = field(default="", compare=False)
    """The object that the message begins with, where others may have the same message."""
    owner_kind: str = field(default="Kustomization", compare=False)
    """The kind of the owner that `kustomization` names."""
    objects: frozenset[ObjectId] = field(default=frozenset(), compare=False)
    """The objects whose comparison a warning limits."""
    is_ours: bool = field(default=False, compare=False)
    """Only this run has the problem, or it predates the change. It says nothing of what Flux will do."""

    @classmethod
    def warning(cls, message: str, file: str | None = None, line: int | None = None) -> "Problem":
        return cls("warning", message, file, line)

    @classmethod
    def aside(cls, message: str) -> "Problem":
        """A warning about how the run went, or about what was wrong before the change."""
        return cls("warning", message, is_ours=True)

    @classmethod
    def error(cls, message: str, file: str | None = None, line: int | None = None) -> "Problem":
        return cls("error", message, file, line)

    @classmethod
    def of(cls, error: FluxdiffError) -> "Problem":
        return cls("error", error.message, error.file, error.line, is_ours=error.is_ours)

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    @property
    def is_about_change(self) -> bool:
        """Whether its author can act on it, and so whether it may fail a pull request."""
        return not (self.about_run or self.is_ours)


@record
class FieldProblem(Problem):
    """A problem with a field of a rendered object. `Snapshot.located` turns the field into a file and a line."""

    subject: ObjectId | None = None
    path: FieldPath = ()
    line_in_field: int = 0
    """The line within the field, counted from 1, if the field is a block of text."""


@record
class UnsetVariable(Problem):
    name: str = ""
    is_bare: bool = True

    def stops(self, controller: Controller) -> bool:
        return controller.has(STRICT) and (self.is_bare or controller.rules.is_strict_in_every_form)

    @classmethod
    def named(cls, name: str, file: str | None, line: int | None) -> "UnsetVariable":
        message = f"the variable ${{{name}}} is not set and was left empty; Flux 2.9 and later refuse that by default"
        return cls("warning", message, file, line, name=name)

    def as_error(self) -> "UnsetVariable":
        message = f"the variable ${{{self.name}}} is not set; set it or give it a default"
        return replace(self, severity="error", message=message)


@record
class UnknownVariables(Problem):
    names: tuple[str, ...] = ()
    reason: str = ""

    @classmethod
    def named(cls, names: list[str], reason: str) -> "UnknownVariables":
        stay, them = ("stays", "it") if len(names) == 1 else ("stay", "them")
        message = (
            f"{listed(f'${{{name}}}' for name in names)} {stay} as written, since {reason}; --substitute sets {them}"
        )
        return cls("warning", message, names=tuple(names), reason=reason)


def by_cause(problems: Iterable[Problem]) -> list[Problem]:
    """Merge the warnings about variables that are unknown for the same reason, at the place of the first."""
    merged: dict[object, Problem] = {}
    for problem in problems:
        key = problem.reason if isinstance(problem, UnknownVariables) else problem
        first = merged.setdefault(key, problem)
        if isinstance(first, UnknownVariables) and isinstance(problem, UnknownVariables) and first is not problem:
            both = UnknownVariables.named([*first.names, *problem.names], first.reason)
            merged[key] = replace(both, file=first.file, line=first.line)
    return list(merged.values())


@record
class Condition:
    type: str
    status: str
    message: str


def said_once(problems: Iterable[Problem]) -> list[Problem]:
    """Drop repeated problems. A warning about the whole run counts as one, whichever Kustomizations raised it."""
    return list(dict.fromkeys(replace(p, kustomization=None, cluster=None) if p.about_run else p for p in problems))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], most: int = 5) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names) if len(names) <= most else f"{', '.join(names[:most])} and {len(names) - most} more"


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    """Return "; did you mean X?" for the candidate most like `word`, or an empty string if none is close."""
    import difflib

    found = difflib.get_close_matches(word, sorted(set(candidates) - {word}), 1, cutoff=0.7)
    return f"; did you mean {found[0]}?" if found else ""

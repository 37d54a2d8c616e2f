"""Results, already sanitized. Every output format is a view of these."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, StrEnum
from typing import Any, Literal

from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Condition, Problem


class Action(StrEnum):
    CREATED = "created"
    CONFIGURED = "configured"
    REPLACED = "replaced"
    MOVED = "moved"
    DELETED = "deleted"
    FAILED = "failed"
    SKIPPED = "skipped"
    UNCHANGED = "unchanged"


CHANGES = frozenset({Action.CREATED, Action.CONFIGURED, Action.REPLACED, Action.MOVED, Action.DELETED})


class Caveat(Enum):
    """What was not compared in full: its name in JSON, and its words for one object and for several."""

    ENCRYPTED_SECRET = ("encryptedSecret", "encrypted Secret was", "encrypted Secrets were", "not decrypted")
    ENCRYPTED_OBJECT = (
        "encryptedObject",
        "other encrypted object was",
        "other encrypted objects were",
        "not decrypted",
    )
    UNKNOWN_VARIABLE = ("unknownVariable", "object uses", "objects use", "variables whose values are unknown")
    GENERATED_VALUE = ("generatedValue", "object has", "objects have", "values that a chart generates afresh")
    CLIENT_SIDE = ("clientSide", "object was", "objects were", "compared client-side")
    HELM_NOT_RENDERED = (
        "helmNotRendered",
        "changed HelmRelease was",
        "changed HelmReleases were",
        "not rendered (--helm)",
    )
    HELM_FAILED = ("helmNotRendered", "HelmRelease was", "HelmReleases were", "not rendered")

    @property
    def key(self) -> str:
        return self.value[0]

    def sentence(self, count: int) -> str:
        _, one, several, predicate = self.value
        return f"{count} {one if count == 1 else several} {predicate}"


@dataclass(frozen=True)
class FieldChange:
    op: Literal["add", "remove", "replace"]
    path: tuple[str | int, ...]
    old: Any = None
    new: Any = None


@dataclass(frozen=True)
class ObjectReport:
    id: ObjectId
    api_version: str
    action: Action
    message: str = ""
    before: Json | None = None
    after: Json | None = None
    changes: tuple[FieldChange, ...] = ()
    caveats: frozenset[Caveat] = frozenset()
    helm_release: str | None = None
    chart_labels: str = ""
    """How its chart-version labels change. That is left out of `changes`, and said once for the release."""
    held_up: bool = False
    """Flux will not get to this change until what its message names is dealt with."""

    @property
    def is_folded(self) -> bool:
        return bool(self.chart_labels) and not (self.changes or self.message)


@dataclass(frozen=True)
class KustomizationReport:
    id: ObjectId
    path: str
    objects: tuple[ObjectReport, ...] = ()
    conditions: tuple[Condition, ...] = ()
    skip_reason: str | None = None
    failed: bool = False


@dataclass(frozen=True)
class ChartChange:
    release: str
    chart: str
    old_version: str
    """Empty for an install."""
    new_version: str


@dataclass(frozen=True)
class DiffReport:
    kustomizations: tuple[KustomizationReport, ...]
    problems: tuple[Problem, ...]
    baseline: str = "live"
    """What the checkout was compared with: `live` or `base`."""
    named: bool = False
    """The user named the first Kustomization."""
    charts: tuple[ChartChange, ...] = ()

    def objects(self) -> Iterator[ObjectReport]:
        return (entry for kustomization in self.kustomizations for entry in kustomization.objects)

    def summary(self) -> dict[Action, int]:
        counts = Counter(entry.action for entry in self.objects())
        return {action: counts[action] for action in Action if counts[action]}

    def caveats(self) -> dict[Caveat, int]:
        counts = Counter(caveat for entry in self.objects() for caveat in entry.caveats)
        return {caveat: counts[caveat] for caveat in Caveat if counts[caveat]}

    @property
    def has_errors(self) -> bool:
        return Action.FAILED in self.summary() or any(problem.is_error for problem in self.problems)


@dataclass(frozen=True)
class CheckReport:
    files: int
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Link:
    """One step from an object to its source. `fields` carry the names that `flux trace` gives them."""

    id: ObjectId
    fields: tuple[tuple[str, str], ...] = ()
    warnings: tuple[str, ...] = ()
    unreadable: str | None = None


@dataclass(frozen=True)
class Trace:
    subject: Link
    managed: bool | None
    """None where an owner that could not be read might be managed."""
    chain: tuple[Link, ...] = ()


@dataclass(frozen=True)
class TraceReport:
    traces: tuple[Trace, ...]
    problems: tuple[Problem, ...]

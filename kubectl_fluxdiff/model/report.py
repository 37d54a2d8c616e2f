"""Results, already sanitized. Every output format is a view of these."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import field, replace
from enum import Enum, StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Condition, Problem, said_once
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.records import record

if TYPE_CHECKING:
    from kubectl_fluxdiff.model.field_report import FieldTrace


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
    FORBIDDEN = ("forbidden", "object was", "objects were", "forbidden")
    NOT_VALIDATED = ("notValidated", "changed object was", "changed objects were", "not validated")
    HELM_NOT_RENDERED = (
        "helmNotRendered",
        "changed HelmRelease was",
        "changed HelmReleases were",
        "not rendered (--no-helm)",
    )
    HELM_FAILED = ("helmNotRendered", "HelmRelease was", "HelmReleases were", "not rendered")

    @property
    def key(self) -> str:
        return self.value[0]

    def sentence(self, count: int) -> str:
        _, one, several, predicate = self.value
        return f"{count} {one if count == 1 else several} {predicate}"


class Risk(StrEnum):
    DATA_LOSS = "data-loss"
    DANGLING = "dangling"
    MALFORMED = "malformed"
    OUTAGE = "outage"
    IMMUTABLE = "immutable"
    IN_USE = "in-use"
    PRIVILEGE = "privilege"
    MAJOR = "major"
    RESTART = "restart"


ALARMS = (Risk.DANGLING, Risk.MALFORMED, Risk.OUTAGE)
"""The risks that say that something will not work, and not only that it deserves a look."""


class ChangeCause(StrEnum):
    CHECKOUT = "checkout"
    DRIFT = "drift"
    BOTH = "both"


@record
class FieldChange:
    op: Literal["add", "remove", "replace"]
    path: tuple[str | int, ...]
    old: Any = None
    new: Any = None


@record
class Predecessor:
    """The deleted object that a created one takes the place of, and both of them, masked together."""

    id: ObjectId
    before: Json
    after: Json


@record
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
    risks: tuple[tuple[Risk, str], ...] = ()
    """Each risk comes with its reason."""
    cause: ChangeCause | None = None
    drifted_by: str = ""
    """Who changed it in the cluster, and when."""
    file: str | None = None
    line: int | None = None
    """Where an object that fails, or that has a risk, is written."""
    predecessor: Predecessor | None = None

    @property
    def is_folded(self) -> bool:
        return bool(self.chart_labels) and not (self.changes or self.message)

    @property
    def is_forbidden(self) -> bool:
        return Caveat.FORBIDDEN in self.caveats


@record
class KustomizationReport:
    id: ObjectId
    path: str
    objects: tuple[ObjectReport, ...] = ()
    conditions: tuple[Condition, ...] = ()
    skip_reason: str | None = None
    failed: bool = False
    cluster: str = ""
    untouched: bool = False
    """It is skipped, and nothing suggests that the change bears on it."""


@record
class ChartChange:
    release: str
    chart: str
    old_version: str
    """Empty for an install."""
    new_version: str
    cluster: str
    subject: ObjectId
    """The object whose change moves it: the HelmRelease, or what its `chartRef` points at."""


@record
class PredictedFlux:
    cluster: str
    version: str
    origin: str
    """What tells the version: `cluster`, `checkout` or `given`. With nothing, it is `assumed`."""
    earlier: str = ""
    """The version before the change, if that is another."""


@record
class Judge:
    """What said whether the API server takes the changed objects."""

    name: Literal["cluster", "scratchCluster", "builtIn"] = "builtIn"
    context: str = ""
    kube_version: str = ""
    """The scratch cluster's version."""
    wanted: tuple[str, ...] = ()
    """The versions that were asked for, and that the scratch cluster did not have."""


@record
class DiffReport:
    kustomizations: tuple[KustomizationReport, ...]
    problems: tuple[Problem, ...]
    baseline: str = "live"
    """What the checkout was compared with: `live` or `base`."""
    named: bool = False
    """The user named the first Kustomization."""
    charts: tuple[ChartChange, ...] = ()
    clusters: tuple[str, ...] = ()
    """The clusters that were compared, apart from remote ones."""
    unjudged: tuple[str, ...] = ()
    """Changed files that no rendering reads, although Flux may."""
    unjudged_owners: tuple[ObjectId, ...] = ()
    """The owners that the change reaches, and that could not be rendered in full."""
    unknown_variables: tuple[tuple[str, str], ...] = ()
    """The name of each variable that stays as it is written, with the reason."""
    unaffected: int = 0
    """How many owners are not listed, since the change does not alter them."""
    left_out: int = 0
    """How many changes --cause leaves out."""
    flux: tuple[PredictedFlux, ...] = ()
    judge: Judge = field(default_factory=Judge)
    context_lines: int = 3

    @classmethod
    def joined(cls, reports: "Sequence[DiffReport]") -> "DiffReport":
        return replace(
            reports[0],
            kustomizations=tuple(section for report in reports for section in report.kustomizations),
            problems=tuple(said_once(problem for report in reports for problem in report.problems)),
            charts=tuple(dict.fromkeys(chart for report in reports for chart in report.charts)),
            unjudged_owners=tuple(dict.fromkeys(id for report in reports for id in report.unjudged_owners)),
            unknown_variables=tuple(sorted({entry for report in reports for entry in report.unknown_variables})),
            flux=tuple(flux for report in reports for flux in report.flux),
            unaffected=sum(report.unaffected for report in reports),
            clusters=tuple(cluster for report in reports for cluster in report.clusters),
        )

    def with_objects(self, change: Callable[[ObjectReport], ObjectReport | None]) -> Self:
        """An object for which `change` gives None is left out."""
        sections = (replace(s, objects=tuple(filter(None, map(change, s.objects)))) for s in self.kustomizations)
        return replace(self, kustomizations=tuple(sections))

    @property
    def sides(self) -> tuple[str, str]:
        """What the headers of a diff call its two sides."""
        return self.baseline, "merged"

    def word_for(self, action: Action) -> str:
        return action.value

    @property
    def named_objects(self) -> list[ObjectId]:
        """What `-o name` prints. An object that changes in several clusters is named once."""
        return list(dict.fromkeys(entry.id for entry in self.objects() if entry.action in CHANGES))

    @cached_property
    def spans_clusters(self) -> bool:
        shown = (section.cluster for section in self.kustomizations if not section.skip_reason)
        return len({*self.clusters, *shown, *filter(None, (problem.cluster for problem in self.problems))}) > 1

    @property
    def is_all_skipped(self) -> bool:
        return self.baseline == "live" and bool(self.kustomizations) and all(s.skip_reason for s in self.kustomizations)

    def risks(self) -> set[Risk]:
        return {risk for entry in self.objects() for risk, _ in entry.risks}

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

    @property
    def is_partly_judged(self) -> bool:
        return bool(self.unjudged or self.unjudged_owners)

    def owners_left_out(self) -> tuple[ObjectId, ...]:
        return self.unjudged_owners


@record
class ValidationReport(DiffReport):
    """All that the checkout renders. An object is `failed` or `unchanged`, and the problems say what was found."""

    def word_for(self, action: Action) -> str:
        return "checked" if action is Action.UNCHANGED else action.value

    @property
    def named_objects(self) -> list[ObjectId]:
        owners = (section.id for section in self.kustomizations if section.failed)
        return list(dict.fromkeys((*owners, *(entry.id for entry in self.objects() if entry.action is Action.FAILED))))


@record
class VersionDifference:
    type: str
    """`chart` or `image`."""
    id: ObjectId
    name: str
    first: str
    second: str


@record
class Unrendered:
    """An owner whose objects, or some of them, are not known in one cluster."""

    id: ObjectId
    cluster: str
    reason: str


@record
class ComparisonReport(DiffReport):
    """Two clusters, as the diff that would make the first of `clusters` like the second."""

    versions: tuple[VersionDifference, ...] = ()
    unrendered: tuple[Unrendered, ...] = ()
    releases_by_spec: int = 0
    """How many HelmReleases were compared without rendering their charts."""

    @property
    def sides(self) -> tuple[str, str]:
        return self.clusters[0], self.clusters[1]

    def owners_left_out(self) -> tuple[ObjectId, ...]:
        return tuple(dict.fromkeys(owner.id for owner in self.unrendered))

    def word_for(self, action: Action) -> str:
        return {
            Action.CONFIGURED: "differs",
            Action.DELETED: f"only in {self.sides[0]}",
            Action.CREATED: f"only in {self.sides[1]}",
            Action.SKIPPED: "not compared",
        }.get(action, "same")


@record
class BuiltObject:
    manifest: Json
    cluster: str = ""
    source: str = ""
    """The file and line at which it is written, if that was asked for."""


@record
class BuildReport:
    objects: tuple[BuiltObject, ...]
    problems: tuple[Problem, ...]


@record
class Row:
    """One line of `get`."""

    name: str
    """As `-o name` prints it."""
    cells: Json
    id: ObjectId | None = None
    parent: ObjectId | None = None
    labels: Json = field(default_factory=dict)


def leaf_row(cluster: str, id: ObjectId, owner: ObjectId) -> Row:
    """An object that makes no others, in a tree."""
    return Row(id.kubectl_name, {"cluster": cluster, "namespace": owner.namespace, "name": id.name}, id, owner)


@record
class CheckReport:
    files: int
    problems: tuple[Problem, ...]


@record
class Link:
    """One step from an object to its source. `fields` carry the names that `flux trace` gives them."""

    id: ObjectId
    fields: tuple[tuple[str, str], ...] = ()
    warnings: tuple[str, ...] = ()
    unreadable: str | None = None


@record
class Trace:
    subject: Link
    managed: bool | None
    """This is None if an owner could not be read, since Flux might manage that owner."""
    chain: tuple[Link, ...] = ()
    blockers: tuple[Link, ...] = ()
    """The chain of `dependsOn` that the object's owner waits on. The last link is the cause."""
    field: "FieldTrace | None" = None
    is_orphan: bool = False


@record
class TraceReport:
    traces: tuple[Trace, ...]
    problems: tuple[Problem, ...]

"""The frozen result of an evaluation: who makes what, and whether each rendering is complete."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field, replace
from functools import cached_property

from kubectl_fluxdiff.engine.producer import Applied, Producer, Recipe, Template
from kubectl_fluxdiff.kustomize.locating import Place
from kubectl_fluxdiff.model.controllers import Flux
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import FieldProblem, Problem
from kubectl_fluxdiff.model.rendering import Part, RenderedObject, Rendering
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import as_written

_QUOTES_OF_A_VARIABLE = " inside the variable's value, since kustomize drops those around ${…}"
_UNTRACKED = {
    Part.HOOK: "it is a hook that no longer runs",
    Part.CRD: "it stays: Helm deletes nothing that came from crds/",
    Part.NAMESPACE: "it stays: Helm does not delete the namespace that it created",
}


@record
class Evaluation:
    """One owner of a run, with all that was learned about it."""

    producer: Producer
    owner: Owner
    """The owner with the spec that it will have after the merge."""
    before: Owner | None = None
    """The owner as the cluster or the base has it."""
    applied: Applied = field(default_factory=Applied)
    parent: ObjectId | None = None
    recipe: Recipe | None = None
    rendering: Rendering | None = None
    """None if it is skipped, removed, or of no concern to this run."""
    skip_reason: str | None = None
    removed: bool = False
    """Flux will delete it."""
    orphans: str | None = None
    """Why its deletion leaves its objects behind."""
    left_behind: bool = False
    """It leaves the checkout without being deleted, and there is no cluster to tell more."""
    reads: frozenset[ObjectId] = frozenset()
    data_reads: frozenset[ObjectId] = frozenset()

    @property
    def id(self) -> ObjectId:
        return self.owner.id

    @property
    def objects(self) -> tuple[RenderedObject, ...]:
        return self.rendering.objects if self.rendering and not self.removed else ()

    @cached_property
    def placed(self) -> dict[ObjectId, RenderedObject]:
        """Its objects, each under the namespace that it will be sent to."""
        return {self.owner.place(rendered.id): rendered for rendered in self.objects}

    @property
    def problems(self) -> tuple[Problem, ...]:
        """The problems of its rendering. If it is reported with its parent, they are reworded to name it."""
        found = self.rendering.problems if self.rendering else ()
        if self.heads_section:
            return found
        if self.skip_reason:
            return (Problem.warning(f"{self.id} was not rendered: {self.skip_reason}"),)
        if self.producer.is_on_demand and self.failed and any(p.is_ours and p.is_error for p in found):
            about = f"{self.id}: "
            return tuple(
                replace(p, severity="warning", message=f"{about}not rendered: {p.message}", about=about) for p in found
            )
        return tuple(
            replace(p, message=f"{self.id} could not be rendered: {p.message}") if p.is_error else p for p in found
        )

    @property
    def shown_path(self) -> str:
        return (self.recipe and self.recipe.shown_path) or self.owner.shown_path

    @property
    def is_upgraded(self) -> bool:
        """Whether the change gives it a controller, or a Kubernetes, that may treat it otherwise."""
        return self.before is not None and self.owner.controller.differs_from(self.before.controller)

    @property
    def is_complete(self) -> bool:
        return self.rendering is not None and self.rendering.gap is None

    @property
    def failed(self) -> bool:
        return self.rendering is not None and self.rendering.failed and not self.removed

    @property
    def fails_in_flux(self) -> bool:
        """Whether Flux cannot render it either."""
        return self.failed and not any(problem.is_ours for problem in self.problems)

    @property
    def error(self) -> str:
        """Why it failed."""
        assert self.rendering is not None
        problem = next(problem for problem in self.rendering.problems if problem.is_error)
        return f"{problem.file}: {problem.message}" if problem.file else problem.message

    @property
    def heads_section(self) -> bool:
        """Whether a report lists its objects under its own name, and not with those of its parent."""
        return not self.producer.reported_with_parent

    @property
    def subject(self) -> str:
        """How a message in its section of a report refers to it."""
        return "it" if self.heads_section else str(self.id)

    def reason_to_keep(self, stale: Json) -> str | None:
        """Say why an object that it applied, and no longer renders, stays. None means that Flux deletes it."""
        recorded = self.applied.rendering and self.applied.rendering.find(ObjectId.of(stale))
        if recorded and recorded.part in _UNTRACKED:
            return _UNTRACKED[recorded.part]
        if self.removed:
            # Helm uninstalls by its record, and not by what the objects say now.
            judged = as_written(recorded.content) if recorded else stale
            reason = self.orphans or (self.before or self.owner).reason_to_spare(judged)
            return reason and f"it stays: {reason}"
        if not self.is_complete:
            doubt = self.rendering.gap if self.rendering else "its owner was not rendered"
            return f"it may have left the checkout, but {doubt}"
        if recorded and self.rendering and self.rendering.operation and self.rendering.operation.reinstalls:
            reason = self.owner.reason_to_spare(as_written(recorded.content))
        else:
            reason = self.owner.reason_to_keep(stale)
        return reason and f"it left the checkout, but stays: {reason}"


@record
class Snapshot:
    evaluations: Mapping[ObjectId, Evaluation]
    declared: Mapping[ObjectId, RenderedObject]
    """What the owners render for their own cluster."""
    selected: tuple[Evaluation, ...] = ()
    """The owners that the user asked about, each parent before its children."""
    problems: tuple[Problem, ...] = ()
    """Problems of the whole run, and of owners that are not selected."""
    given_sources: frozenset[ObjectId] = frozenset()
    """The sources that we take to exist, whether or not anything declares them."""
    is_whole: bool = False
    """It has every owner of its cluster, and not only those that the user named."""
    flux: Flux = field(default_factory=Flux)
    earlier_flux: Flux = field(default_factory=Flux)
    """The controllers of the state that it is compared with."""

    @property
    def is_upgrade(self) -> bool:
        return self.flux.differs_from(self.earlier_flux)

    def ancestors(self, evaluation: Evaluation) -> Iterator[Evaluation]:
        return ancestors(evaluation, self.evaluations)

    def head_of(self, evaluation: Evaluation) -> Evaluation:
        """The owner under whose name the objects of `evaluation` are reported."""
        return next((link for link in (evaluation, *self.ancestors(evaluation)) if link.heads_section), evaluation)

    def located_in(self, problem: Problem, owner: Evaluation) -> Problem:
        """As `located`, but an error of an owner that names no place gets that of the owner's own manifest."""
        if type(problem) is Problem and problem.is_error and not (problem.file or problem.is_ours):
            place = self.located(FieldProblem("error", "", subject=owner.id))
            return replace(problem, file=place.file, line=place.line)
        return self.located(problem)

    def located(self, problem: Problem, maker: Evaluation | None = None) -> Problem:
        """Give a problem the file and line of its field.

        `maker` is the owner that renders the problem's subject. By default, that is the subject's parent if it is an
        owner, and else whichever owner renders it.
        """
        if not isinstance(problem, FieldProblem) or problem.subject is None:
            return problem
        id, template = problem.subject, Template(problem.path, problem.line_in_field)
        if not maker and id not in self.evaluations:
            renderers = (e for e in self.evaluations.values() if e.rendering and e.rendering.find(id))
            if not (maker := next(renderers, None)):
                return problem
        if not maker and self.evaluations[id].parent == id:
            maker = self.evaluations[id]
        makers = (maker, *self.ancestors(maker)) if maker else self.ancestors(self.evaluations[id])
        for link in makers:
            found = link.recipe and link.recipe.locate(id, *template)
            if isinstance(found, Place):
                asks_for_quotes = found.has_variable and problem.message.endswith("in quotes")
                message = problem.message + _QUOTES_OF_A_VARIABLE * asks_for_quotes
                return replace(problem, message=message, file=found.file, line=found.line, subject=None)
            id, template = link.id, found or Template(())
        return problem


def run_warnings(snapshots: Iterable[Snapshot]) -> list[Problem]:
    """The warnings about where their files came from. They must still pass the gate."""
    found = {problem for snapshot in snapshots for problem in snapshot.problems if problem.about_run}
    return sorted(found, key=lambda problem: problem.message)


def ancestors(evaluation: Evaluation, evaluations: Mapping[ObjectId, Evaluation]) -> Iterator[Evaluation]:
    seen = {evaluation.id}
    while evaluation.parent and evaluation.parent in evaluations and evaluation.parent not in seen:
        evaluation = evaluations[evaluation.parent]
        seen.add(evaluation.id)
        yield evaluation


def by_cluster(evaluations: Iterable[Evaluation]) -> dict[str | None, list[Evaluation]]:
    """Group owners by the cluster that they send their objects to. The key None is their own cluster."""
    groups: dict[str | None, list[Evaluation]] = {}
    for evaluation in evaluations:
        groups.setdefault(evaluation.owner.cluster, []).append(evaluation)
    return groups


def differs(old: Evaluation | None, new: Evaluation | None) -> bool:
    """Whether an owner is made from other inputs on the two sides."""
    return _inputs(old) != _inputs(new)


def _inputs(evaluation: Evaluation | None) -> object:
    return evaluation and (
        evaluation.owner.spec,
        evaluation.recipe and evaluation.recipe.fingerprint,
        evaluation.skip_reason,
    )

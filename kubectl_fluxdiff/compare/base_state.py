"""The base as the state before the merge: one rendering is compared with another."""

from collections.abc import Hashable, Set
from dataclasses import replace
from functools import partial

from kubectl_fluxdiff.compare.arrivals import Arrivals
from kubectl_fluxdiff.compare.helm.objects import as_helm_applies, with_generated_as_text
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.renderings import compare_rendered
from kubectl_fluxdiff.compare.state import Origin
from kubectl_fluxdiff.discover.reach import differs
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Part, RenderedObject, as_written
from kubectl_fluxdiff.model.scopes import is_cluster_scoped
from kubectl_fluxdiff.report import Action


class BaseState:
    name = "base"
    concurrency = 1

    def __init__(self, base: Snapshot, merge: Snapshot, revision: str) -> None:
        self.base = base
        self._merge = merge
        self._revision = revision
        self._arrivals = Arrivals([*base.declared.values(), *merge.declared.values()])
        self._objects: dict[tuple[Hashable, ObjectId], dict[ObjectId, RenderedObject]] = {}
        for member in base.members.values():
            for id, rendered in member.placed.items():
                self._objects.setdefault((member.owner.cluster, self.identify(id)), {})[member.id] = rendered

    def identify(self, id: ObjectId) -> ObjectId:
        namespaced = self._arrivals.is_namespaced(id.type)
        cluster_scoped = namespaced is False or (namespaced is None and is_cluster_scoped(id.type))
        return id._replace(namespace="") if cluster_scoped else id

    def current(self, member: Evaluation, id: ObjectId) -> Json | None:
        _, old = self._held(member, id)
        return as_written(old.content) if old else None

    def predict(self, member: Evaluation, id: ObjectId, rendered: RenderedObject) -> Outcome:
        holder, old = self._held(member, id)

        def compare(new: RenderedObject) -> Outcome:
            earlier = replace(old, skip_reason=None) if old and old.part is Part.CRD else old
            by_owner = partial(compare_rendered, id, since=self._revision, owner=member.owner, from_git=True)
            outcome = with_generated_as_text(earlier, new, by_owner)
            if outcome.action is Action.CREATED and self._unknown_at_base(member):
                return replace(outcome, notes=("it may exist already: the base could not be rendered",))
            return replace(outcome, owner=holder, current=old.content if old else None)

        return as_helm_applies(member, rendered, compare)

    def refusal_to_delete(self, member: Evaluation, id: ObjectId) -> str | None:
        return None

    def is_suspended(self, member: Evaluation) -> bool:
        return member.owner.is_suspended

    def is_not_ready(self, id: ObjectId) -> bool:
        return False

    def is_news(self, problem: Problem, member: Evaluation, changed: Set[ObjectId]) -> bool:
        old = self.base.members.get(member.id)
        if old is None or problem.is_error or not changed.isdisjoint(problem.objects):
            return True
        # A rendering that has a gap cannot show a deletion, so its reason matters whenever its inputs change.
        if member.rendering and member.rendering.gap and differs(old, member):
            return True
        return not any((problem.message, problem.file) == (other.message, other.file) for other in old.problems)

    def is_untouched(self, member: Evaluation) -> bool:
        old = self.base.members.get(member.id)
        if old is None or differs(old, replace(member, skip_reason=None) if old.failed else member):
            return False
        return all(self.base.declared.get(id) == self._merge.declared.get(id) for id in member.owner.dependencies)

    def has_new_inputs(self, member: Evaluation) -> bool:
        return not self.is_untouched(member)

    def earlier_problems(self, member: Evaluation) -> tuple[Problem, ...]:
        old = self.base.members.get(member.id)
        return old.problems if old else ()

    def is_affected(self, member: Evaluation) -> bool:
        old = self.base.members.get(member.id)
        if old is None or differs(old, member) or member.skip_reason or (member.rendering and member.rendering.gap):
            return True
        return old.objects != member.objects

    def origin(self, outcome: Outcome, member: Evaluation) -> Origin:
        _, old = self._held(member, outcome.id)
        return Origin((old,) if old else ())

    def problems(self, member: Evaluation) -> list[Problem]:
        problems = []
        old = self.base.members.get(member.id)
        if member.rendering and member.rendering.unread_files:
            problems.append(Problem.warning(f"some of it was not compared: {member.rendering.unread_files}"))
        if old and old.rendering and old.failed and member.rendering and not member.failed:
            prefix = f"broken at {self._revision}, so not compared"
            errors = (problem for problem in old.problems if problem.is_error)
            problems += [replace(error, severity="warning", message=f"{prefix}: {error.message}") for error in errors]
        if old and member.removed and not old.is_complete:
            why = f"it could not be rendered in full at {self._revision}"
            id = old.owner.shown_id
            name = id.key if id.type == KUSTOMIZATION else id
            problems.append(Problem.warning(f"{name} leaves the checkout, and its objects are not shown: {why}"))
        return problems

    def _held(self, member: Evaluation, id: ObjectId) -> tuple[ObjectId | None, RenderedObject | None]:
        """The owner that rendered an object at the base, and its rendering. Among several, `member` is preferred."""
        own = self._objects.get(((member.before or member.owner).cluster, id), {})
        holders = {member.id: own[member.id]} if member.id in own else self._objects.get((member.owner.cluster, id), {})
        return next(iter(holders.items()), (None, None))

    def _unknown_at_base(self, member: Evaluation) -> bool:
        olds = (self.base.members.get(link.id) for link in (member, *self._merge.ancestors(member)))
        return any(old and not old.is_complete for old in olds)

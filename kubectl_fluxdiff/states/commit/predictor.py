"""What the merge does to a commit: one rendering is compared with another."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

from kubectl_fluxdiff.compare.applier import applier_of
from kubectl_fluxdiff.compare.renderings import compare_rendered, with_generated_as_text
from kubectl_fluxdiff.compare.server.pending import PendingObjects
from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.model.builtin_kinds import is_cluster_scoped
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Part, RenderedObject
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.unknown import as_written


class RenderingPredictor:
    concurrency = 1

    def __init__(self, base: Snapshot, merge: Snapshot, commit: str) -> None:
        self.base = base
        self._merge = merge
        self.commit = commit
        self.revision = commit[:12]
        self._pending = PendingObjects([*base.declared.values(), *merge.declared.values()])
        self._objects: dict[tuple[Hashable, ObjectId], dict[ObjectId, RenderedObject]] = {}
        for evaluation in base.evaluations.values():
            for id, rendered in evaluation.placed.items():
                self._objects.setdefault((evaluation.owner.cluster, self.identify(id)), {})[evaluation.id] = rendered

    def identify(self, id: ObjectId) -> ObjectId:
        namespaced = self._pending.is_namespaced(id.type)
        cluster_scoped = namespaced is False or (namespaced is None and is_cluster_scoped(id.type))
        return id._replace(namespace="") if cluster_scoped else id

    def current(self, evaluation: Evaluation, id: ObjectId) -> Json | None:
        _, old = self.held(evaluation, id)
        return as_written(old.content) if old else None

    def predict(self, evaluation: Evaluation, id: ObjectId, rendered: RenderedObject) -> Outcome:
        holder, old = self.held(evaluation, id)

        def compare(new: RenderedObject) -> Outcome:
            earlier = replace(old, skip_reason=None) if old and old.part is Part.CRD else old
            by_owner = partial(compare_rendered, id, since=self.revision, owner=evaluation.owner, from_git=True)
            outcome = with_generated_as_text(earlier, new, by_owner)
            if outcome.action is Action.CREATED and self._unknown_at_base(evaluation):
                return replace(outcome, notes=("it may exist already: the base could not be rendered",))
            return replace(outcome, owner=holder, current=old.content if old else None)

        return applier_of(evaluation).as_applied(evaluation, rendered, compare)

    def refusal_to_delete(self, evaluation: Evaluation, id: ObjectId) -> str | None:
        return None

    def is_suspended(self, evaluation: Evaluation) -> bool:
        return evaluation.owner.is_suspended

    def is_not_ready(self, id: ObjectId) -> bool:
        return False

    def earlier_problems(self, evaluation: Evaluation) -> tuple[Problem, ...]:
        old = self.base.evaluations.get(evaluation.id)
        return old.problems if old else ()

    def held(self, evaluation: Evaluation, id: ObjectId) -> tuple[ObjectId | None, RenderedObject | None]:
        """The owner that rendered an object at the base, and its rendering. Of several, this owner comes first."""
        was, now = (evaluation.before or evaluation.owner).cluster, evaluation.owner.cluster
        own = self._objects.get((was if was and now else now, id), {})
        holders = (
            {evaluation.id: own[evaluation.id]}
            if evaluation.id in own
            else self._objects.get((evaluation.owner.cluster, id), {})
        )
        return next(iter(holders.items()), (None, None))

    def _unknown_at_base(self, evaluation: Evaluation) -> bool:
        olds = (self.base.evaluations.get(link.id) for link in (evaluation, *self._merge.ancestors(evaluation)))
        return any(old and not old.is_complete for old in olds)

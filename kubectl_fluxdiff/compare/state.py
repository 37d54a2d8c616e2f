"""The state before the merge, with which a snapshot is compared: the cluster, or the base."""

from collections.abc import Iterable, Set
from typing import Protocol

from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.discover.snapshot import Evaluation
from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.sanitizer.content import Line


@record
class Origin:
    """Where the text of an outcome's old side comes from."""

    renderings: tuple[RenderedObject, ...] = ()
    proven: frozenset[Line] = frozenset()
    unproven: frozenset[Line] = frozenset()
    """The lines that a controller wrote. They are hidden unless a rendering shows them to be public."""
    doubt: str = ""
    """Why there is no proof."""


class State(Protocol):
    name: str
    concurrency: int

    def identify(self, id: ObjectId) -> ObjectId:
        """Drop the namespace that kustomize puts on cluster-scoped custom resources."""

    def current(self, member: Evaluation, id: ObjectId) -> Json | None:
        """An object that `member` has applied. Raises ApiError if it cannot be read."""

    def predict(self, member: Evaluation, id: ObjectId, rendered: RenderedObject) -> Outcome:
        """What applying one object does to it."""

    def refusal_to_delete(self, member: Evaluation, id: ObjectId) -> str | None:
        """What the server says, if it will not let an owner delete an object."""

    def is_suspended(self, member: Evaluation) -> bool:
        """Whether the owner will be suspended after the merge."""

    def is_not_ready(self, id: ObjectId) -> bool:
        """Whether a Flux object fails now."""

    def is_news(self, problem: Problem, member: Evaluation, changed: Set[ObjectId]) -> bool:
        """Whether a warning about an owner bears on the change."""

    def is_untouched(self, member: Evaluation) -> bool:
        """Whether the change seems to leave a skipped owner alone."""

    def has_new_inputs(self, member: Evaluation) -> bool:
        """Whether the change is known to alter what an owner is made from."""

    def earlier_problems(self, member: Evaluation) -> Iterable[Problem]:
        """The problems of an owner's rendering before the merge."""

    def is_affected(self, member: Evaluation) -> bool:
        """Whether to list an owner even if nothing in it changes."""

    def origin(self, outcome: Outcome, member: Evaluation) -> Origin:
        """Where the old side of a diff comes from, which decides how much of it may be shown."""

    def problems(self, member: Evaluation) -> list[Problem]:
        """The warnings about how an owner was compared."""

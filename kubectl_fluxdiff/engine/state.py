"""A state: the cluster, a commit, or the working tree. Nothing else in the package knows which of them it asks."""

from collections.abc import Iterable, Set
from typing import Protocol

from kubectl_fluxdiff.engine.outcome import OldSide, Outcome
from kubectl_fluxdiff.engine.producer import Applied
from kubectl_fluxdiff.engine.query import Query
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.kinds.fluxinstance.owner import FluxInstance
from kubectl_fluxdiff.model.controllers import Flux
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import ChangeCause
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.records import record


class State:
    """What is there. These answers are those of an empty state, on which a build with no cluster rests."""

    # Its owners, as the engine asks for them.

    @property
    def instances(self) -> list[FluxInstance]:
        """The FluxInstances that run the controllers, whether or not the checkout declares them."""
        return []

    @property
    def flux(self) -> Flux | None:
        """The controllers that run now, if the state can tell without rendering anything."""
        return None

    def owner(self, id: ObjectId) -> Owner | None:
        return None

    def parent(self, id: ObjectId) -> ObjectId | None:
        return None

    def applied(self, owner: Owner) -> Applied:
        """What an owner, such as a release, has applied."""
        return Applied()

    def unchanged(self, owner: Owner, declared: RenderedObject | None) -> Owner:
        """One of its owners whose spec the merge keeps, masked wherever that spec may hold a secret."""
        return owner

    def reason_to_orphan(self, owner: Owner) -> str | None:
        return owner.reason_to_orphan()

    def keeps_specs(self, parent: Owner) -> bool:
        """Whether the owners that `parent` declares go on with the specs that they have."""
        return False

    # Its objects, and whether something provides them.

    def find(self, id: ObjectId) -> Json | None:
        """An object that may not be read is empty, so that it cannot pass for absent."""
        return None

    def holders(self, id: ObjectId) -> Iterable[ObjectId]:
        """The owners that may have applied an object."""
        return ()

    def is_new(self, id: ObjectId, reader: ObjectId) -> bool:
        """Whether git shows that the state lacks the object `id`, and that the owner `reader` does not read it."""
        return False

    def is_made_elsewhere(self, id: ObjectId) -> bool:
        """Whether something outside the checkout must provide an object that `find` does not give."""
        return False

    def doubt(self, id: ObjectId, merge: Snapshot) -> str | None:
        """Why an object may exist although neither the state nor the merge has it."""
        return None

    def may_gain_from(self, skipped: Evaluation, merge: Snapshot) -> bool:
        """Whether an owner that was not rendered may bring objects which `find` does not give."""
        return True

    # The state as a whole.

    def snapshot(self, query: Query) -> Snapshot:
        """Evaluate the checkout from the roots of this state."""
        raise NotImplementedError

    def changed_to_checkout(self, query: Query, *, exhaustive: bool) -> "Transition":
        """Evaluate what Flux makes of this state when it gets the files of the checkout."""
        raise NotImplementedError


class Predictor(Protocol):
    """What applying the merge does to a state."""

    @property
    def concurrency(self) -> int: ...

    def identify(self, id: ObjectId) -> ObjectId:
        """Drop the namespace that kustomize puts on cluster-scoped custom resources."""

    def current(self, evaluation: Evaluation, id: ObjectId) -> Json | None:
        """An object that the owner has applied. Raises ApiError if it cannot be read."""

    def predict(self, evaluation: Evaluation, id: ObjectId, rendered: RenderedObject) -> Outcome:
        """What applying one object does to it."""

    def refusal_to_delete(self, evaluation: Evaluation, id: ObjectId) -> str | None:
        """What the server says, if it will not let an owner delete an object."""

    def is_suspended(self, evaluation: Evaluation) -> bool:
        """Whether the owner will be suspended after the merge."""

    def is_not_ready(self, id: ObjectId) -> bool:
        """Whether a Flux object fails now."""

    def earlier_problems(self, evaluation: Evaluation) -> Iterable[Problem]:
        """The problems of an owner's rendering before the merge."""


class Baseline(Protocol):
    """What a report says of the state before the merge."""

    @property
    def name(self) -> str: ...

    def is_affected(self, evaluation: Evaluation) -> bool:
        """Whether to list an owner even if nothing in it changes."""

    def has_new_inputs(self, evaluation: Evaluation) -> bool | None:
        """Whether the change alters what an owner is made from, or None if only its outcomes can tell."""

    def is_news(self, problem: Problem, evaluation: Evaluation, changed: Set[ObjectId]) -> bool:
        """Whether a warning about an owner bears on the change."""

    def problems(self, evaluation: Evaluation) -> list[Problem]:
        """The warnings about an owner's present state, and about how it was compared."""

    def old_side(self, outcome: Outcome, evaluation: Evaluation) -> OldSide:
        """Where the old side of a diff comes from, which decides how much of it may be shown."""

    def cause(self, outcome: Outcome, evaluation: Evaluation, changed: Set[ObjectId]) -> tuple[ChangeCause | None, str]:
        """Whether a change comes from the checkout or undoes drift, and who made that drift."""


@record
class Transition:
    """Two states, evaluated as far as it takes to compare them."""

    before: State
    merge: Snapshot
    predictor: Predictor
    baseline: Baseline
    base: Snapshot | None = None
    """The old side, if it was rendered too."""

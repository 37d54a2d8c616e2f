"""What the checkout is compared with."""

from collections.abc import Mapping
from typing import Protocol

from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.discover.member import Member
from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering


class Baseline(Protocol):
    name: str
    concurrency: int

    def selected(self) -> list[Member]:
        """Raises where there is nothing to compare."""

    def is_affected(self, member: Member) -> bool:
        """Whether to list a Kustomization even if nothing in it changes."""

    def identify(self, id: ObjectId) -> ObjectId:
        """Without the namespace that kustomize puts on cluster-scoped custom resources."""

    def inventory(self, owner: ObjectId) -> Mapping[ObjectId, str]:
        """What a Kustomization has applied, each object with its version."""

    def current(self, id: ObjectId, version: str) -> Json | None:
        """Raises ApiError where it cannot be told."""

    def can_delete(self, kustomization: Kustomization) -> bool:
        """A Kustomization whose service account is gone deletes nothing."""

    def refusal_to_delete(self, kustomization: Kustomization, id: ObjectId, version: str) -> str | None:
        """What the server says, if it will not let a Kustomization delete an object."""

    def predict(self, member: Member, rendered: RenderedObject) -> Outcome: ...

    def gap(self, member: Member) -> str | None:
        """Why a complete rendering still cannot be matched with what is there."""

    def earlier(self, owner: ObjectId) -> Rendering | None:
        """The rendering that a Kustomization's current objects came from, if it can be had."""

    def applier_of(self, owner: ObjectId) -> Kustomization | None:
        """A Kustomization as it is before the merge."""

    def problems(self, member: Member) -> list[Problem]: ...

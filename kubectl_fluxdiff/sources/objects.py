"""What resolving a source needs of the run, and what it says when the files are not at hand."""

import contextlib
import os
from collections.abc import Callable
from typing import Protocol

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.model.objects import GIT_REPOSITORY, Kind, ObjectId
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.errors import ApiError, UnavailableError

BOOTSTRAP_SOURCE = GIT_REPOSITORY.id("flux-system", "flux-system")


class NotLocalError(UnavailableError):
    """The source's files are not at hand."""


class SourceObjects(Protocol):
    """Where the sources' own manifests come from."""

    @property
    def cluster(self) -> Cluster | None: ...

    def find(self, id: ObjectId) -> Json | None: ...

    def live(self, id: ObjectId) -> Json | None: ...

    def select(self, kind: Kind, namespace: str) -> list[ObjectId]: ...


class WithHandApplied:
    """The same objects, and also the sources that no owner declares because someone applies them by hand."""

    def __init__(self, objects: SourceObjects, hand_applied: Callable[[ObjectId], Json | None]) -> None:
        self.cluster = objects.cluster
        self._objects = objects
        self._hand_applied = hand_applied

    def find(self, id: ObjectId) -> Json | None:
        return self._objects.find(id) or self._hand_applied(id)

    def live(self, id: ObjectId) -> Json | None:
        return self._objects.live(id)

    def select(self, kind: Kind, namespace: str) -> list[ObjectId]:
        return self._objects.select(kind, namespace)


def flux_namespace() -> str:
    """Where Flux is installed, by the variable that the flux CLI reads."""
    return os.environ.get("FLUX_SYSTEM_NAMESPACE") or BOOTSTRAP_SOURCE.namespace


def peek(objects: SourceObjects, id: ObjectId) -> Json | None:
    """A live object, if it may be read. The read is not recorded, since no merge changes what the cluster has now."""
    with contextlib.suppress(ApiError):
        return objects.cluster.get(id) if objects.cluster else None
    return None


def not_local(id: ObjectId, why: str, *, can_fetch: bool = False) -> NotLocalError:
    or_fetch = " or --fetch" if can_fetch else ""
    return NotLocalError(f"the source {id} {why}; to include it, pass --local-sources {id}=PATH{or_fetch}")

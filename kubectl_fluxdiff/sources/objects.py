"""What resolving a source needs of the run, and what it says when the files are not at hand."""

import contextlib
from typing import Protocol

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.model.objects import GIT_REPOSITORY, Kind, ObjectId

BOOTSTRAP_SOURCE = GIT_REPOSITORY.id("flux-system", "flux-system")


class NotLocalError(FluxdiffError):
    """The source's files are not at hand."""


class SourceObjects(Protocol):
    """Where the sources' own manifests come from."""

    @property
    def cluster(self) -> Cluster | None: ...

    def find(self, id: ObjectId) -> Json | None: ...

    def live(self, id: ObjectId) -> Json | None: ...

    def select(self, kind: Kind, namespace: str) -> list[ObjectId]: ...


def peek(objects: SourceObjects, id: ObjectId) -> Json | None:
    """A live object, if it may be read. The read is not recorded, since no merge changes what the cluster has now."""
    with contextlib.suppress(ApiError):
        return objects.cluster.get(id) if objects.cluster else None
    return None


def not_local(id: ObjectId, why: str, *, can_fetch: bool = False) -> NotLocalError:
    or_fetch = " or --fetch" if can_fetch else ""
    return NotLocalError(f"the source {id} {why}; to include it, pass --local-sources {id}=PATH{or_fetch}")

"""All that a ResourceSet reads. `live`, `select` and `data` may raise ApiError, which makes what they read unknown."""

from collections.abc import Mapping
from typing import Protocol

from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.model.objects import Kind, ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject, Unknown


class Value(Protocol):
    """One entry of a ConfigMap or Secret."""

    @property
    def text(self) -> str | None:
        """None if it is unknown."""

    @property
    def secret(self) -> bool: ...

    @property
    def written(self) -> Unknown | None:
        """How the checkout writes an unknown value."""


class Inputs(Protocol):
    @property
    def has_cluster(self) -> bool: ...

    def declared(self, id: ObjectId) -> RenderedObject | None:
        """The object as the checkout renders it."""

    def live(self, id: ObjectId) -> Json | None: ...

    def select(self, kind: Kind, namespace: str) -> list[ObjectId]:
        """The objects of a kind, both declared and live."""

    def data(self, id: ObjectId) -> Mapping[str, Value] | None:
        """The entries of a ConfigMap or Secret, or None if there is no such object."""

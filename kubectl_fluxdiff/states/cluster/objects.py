"""Reading many live objects in few requests: a LIST for each kind, else for each namespace, else a GET."""

import contextlib
from collections import Counter
from collections.abc import Mapping
from functools import partial

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, KUSTOMIZE_GROUP, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.support.concurrency import Once, parallel_map
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError

_WORTH_A_LIST = 3
_NAMES_IN_A_SELECTOR = 25


class LiveObjects:
    def __init__(self, cluster: Cluster, owners: list[Owner]) -> None:
        """The objects of `owners` will be asked for. Only Kustomizations have enough of them to be worth a LIST."""
        owners = [owner for owner in owners if owner.id.type == KUSTOMIZATION]
        self.cluster = cluster
        self._inventory = {id: version for owner in owners for id, version in owner.inventory.items()}
        self._counts = Counter((id.type, version, "") for id, version in self._inventory.items())
        self._counts.update((id.type, version, id.namespace) for id, version in self._inventory.items() if id.namespace)
        self._listings: Once[Mapping[ObjectId, Json] | None] = Once()
        terms = {"namespace": {owner.id.namespace for owner in owners}, "name": {owner.id.name for owner in owners}}
        self._selector = ",".join(
            f"{KUSTOMIZE_GROUP}/{label}"
            + (f" in ({','.join(sorted(values))})" if len(values) <= _NAMES_IN_A_SELECTOR else "")
            for label, values in terms.items()
        )

    def prefetch(self) -> None:
        def fetch(id: ObjectId) -> None:
            with contextlib.suppress(FluxdiffError):
                self.get(id, self._inventory[id])

        listed = {
            (id.type, v): id for id, v in self._inventory.items() if self._counts[id.type, v, ""] >= _WORTH_A_LIST
        }
        single = [id for id, version in self._inventory.items() if (id.type, version) not in listed]
        parallel_map(fetch, [*listed.values(), *single], self.cluster.concurrency)

    def find(self, id: ObjectId) -> Json | None:
        """Get an object in any API version, preferring one that has been read already."""
        return self.get(id, self._inventory[id]) if id in self._inventory else self.cluster.listed_or_get(id)

    def get(self, id: ObjectId, version: str) -> Json | None:
        if id not in self._inventory:
            return self.cluster.get(id, version)
        # A user who may not list all namespaces may still be allowed to list this one.
        for namespace in dict.fromkeys(("", id.namespace)):
            listing = self._listings.get((id.type, version, namespace), partial(self._list, id, version, namespace))
            if listing is not None:
                # An object that lost its labels is not in the listing, yet exists.
                return listing.get(id) or self.cluster.get(id, version)
        return self.cluster.get(id, version)

    def _list(self, id: ObjectId, version: str, namespace: str) -> Mapping[ObjectId, Json] | None:
        resource = self.cluster.resource(id.type, version)
        if resource is None or self._counts[id.type, version, namespace] < _WORTH_A_LIST:
            return None
        try:
            return self.cluster.select(resource, namespace, self._selector)
        except ApiError as error:
            if error.status >= 429:
                raise  # Asking a server in trouble for each object in turn would only add to it.
            return None

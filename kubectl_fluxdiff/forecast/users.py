"""Who uses a ConfigMap, Secret, claim, ServiceAccount or Service after the merge."""

import contextlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.discover.snapshot import Evaluation
from kubectl_fluxdiff.documents import Json, dig
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model.objects import Kind, ObjectId, labelled_owners
from kubectl_fluxdiff.model.references import Reference, uses
from kubectl_fluxdiff.model.rendering import Part, RenderedObject
from kubectl_fluxdiff.model.workloads import CRON_JOB, POD, ROLLING
from kubectl_fluxdiff.report import CHANGES, Action

_LISTED_KINDS = (*ROLLING, CRON_JOB, POD, Kind("networking.k8s.io", "Ingress"))


class User(NamedTuple):
    id: ObjectId
    manifest: Json
    reference: Reference


class Users:
    """Finds users within one cluster. `members` are the owners that send their objects there."""

    def __init__(
        self, members: list[Evaluation], outcomes: Mapping[ObjectId, Outcome], cluster: Cluster | None
    ) -> None:
        self.outcomes = outcomes
        self._members = members
        self._cluster = cluster

    def declared(self, id: ObjectId) -> list[User]:
        return self._by_target.get(id, [])

    def live(self, id: ObjectId) -> Iterator[User]:
        """The live users that the run does not render, and that nothing in the change is about to update."""
        if not self._cluster:
            return
        for kind in _LISTED_KINDS:
            for own, manifest in self._listing(kind, id.namespace).items():
                settled = not any(map(self._changes, (own, *labelled_owners(manifest))))
                has_owner = dig(manifest, "metadata", "ownerReferences")
                has_ended = dig(manifest, "status", "phase") in ("Succeeded", "Failed")
                if settled and not (has_owner or has_ended) and own not in self.staying:
                    yield from (
                        User(own, manifest, reference) for reference in uses(manifest, own) if reference.target == id
                    )

    @cached_property
    def staying(self) -> dict[ObjectId, RenderedObject]:
        placed = (pair for member in self._members for pair in member.placed.items() if pair[1].part is Part.MANIFEST)
        spared = (o for o in self.outcomes.values() if o.action is Action.SKIPPED and o.current and not o.rendered)
        kept = {id: r for id, r in placed if id not in self.outcomes or self.outcomes[id].action is not Action.DELETED}
        return {outcome.id: RenderedObject(outcome.current or {}) for outcome in spared} | kept

    @cached_property
    def _by_target(self) -> dict[ObjectId, list[User]]:
        found: dict[ObjectId, list[User]] = {}
        for id, rendered in self.staying.items():
            for reference in uses(rendered.content, id):
                found.setdefault(reference.target, []).append(User(id, rendered.content, reference))
        return found

    def _changes(self, id: ObjectId) -> bool:
        return id in self.outcomes and self.outcomes[id].action in CHANGES and id.kind != "Kustomization"

    def _listing(self, kind: Kind, namespace: str) -> Mapping[ObjectId, Json]:
        assert self._cluster is not None
        with contextlib.suppress(ApiError):
            resource = self._cluster.resource(kind, "v1")
            return self._cluster.select(resource, namespace) if resource else {}
        return {}

"""Following an object's owners and sources as far as they go."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.objects import (
    ARTIFACT_GENERATOR,
    HELM_CHART,
    HELM_RELEASE,
    KUSTOMIZATION,
    OWNER_KINDS,
    ObjectId,
    labelled_owner,
    source_id,
)
from kubectl_fluxdiff.model.owner import inventory_of
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.trace.fields import artifact_revision, concerns

MISSING, FORBIDDEN = "Not found", "Forbidden"


@dataclass
class Step:
    id: ObjectId
    manifest: Json | None = None
    unreadable: str | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass
class Chain:
    owners: list[Step] = field(default_factory=list)
    """The objects that its ownerReferences lead to, nearest first."""
    links: list[Step] = field(default_factory=list)
    """Flux's objects, from the one that applied it up to the root."""
    applied: tuple[ObjectId, Kustomization] | None = None
    """The first object on the way that a Kustomization applied, and that Kustomization."""
    managed: Json | None = None
    """The object itself, or its nearest owner, that Flux applied."""

    @property
    def is_doubtful(self) -> bool:
        """Nothing leads to Flux, but an owner that could not be read might."""
        return not self.links and any(owner.unreadable not in (None, MISSING) for owner in self.owners)


class Tracer:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def follow(self, manifest: Json) -> Chain:
        chain = Chain()
        managed = chain.managed = self._managed_ancestor(manifest, chain)
        seen: set[ObjectId] = set()
        while managed and (manager_id := self._manager_id(managed)) and manager_id not in seen:
            manager = self.read(manager_id)
            seen.add(manager_id)
            chain.links.append(manager)
            if manager.manifest:
                managed_id = ObjectId.of(managed)
                if _is_unlisted(managed_id, manager.manifest):
                    manager.warnings.append(f"its inventory lacks {managed_id}, so it neither updates nor prunes it")
                if chain.applied is None and manager_id.type == KUSTOMIZATION:
                    chain.applied = (managed_id, Kustomization(manager.manifest))
                chain.links += self._sources(manager, seen)
            managed = manager.manifest
        return chain

    def manager_of(self, manifest: Json) -> Step | None:
        """The Flux object that applied it."""
        id = self._manager_id(manifest)
        return self.read(id) if id else None

    def _managed_ancestor(self, manifest: Json, chain: Chain) -> Json | None:
        """Find the nearest object that Flux applied. Labels get copied, so an entry in an inventory beats a label."""
        labelled = None
        pending, seen = [manifest], {ObjectId.of(manifest)}
        for current in pending:
            if manager_id := self._manager_id(current):
                labelled = labelled or current
                if not self._disowns(manager_id, current):
                    return current
            for reference in mappings_at(current, "metadata", "ownerReferences"):
                owner = self.read(referenced(reference, ObjectId.of(current).namespace))
                if owner.id not in seen:
                    seen.add(owner.id)
                    chain.owners.append(owner)
                    if owner.manifest:
                        pending.append(owner.manifest)
        return labelled

    def _manager_id(self, manifest: Json) -> ObjectId | None:
        """Among the labelled managers, prefer one whose inventory lists the object, and then one other than itself."""
        managers = [manager for kind in OWNER_KINDS if (manager := labelled_owner(manifest, kind))]
        own_id = ObjectId.of(manifest)
        return min(managers, key=lambda manager: (self._disowns(manager, manifest), manager == own_id), default=None)

    def _disowns(self, manager: ObjectId, manifest: Json) -> bool:
        return _is_unlisted(ObjectId.of(manifest), self.read(manager).manifest or {})

    def _sources(self, step: Step, seen: set[ObjectId]) -> Iterator[Step]:
        for id in inputs_of(step.manifest or {}):
            source = self.read(id)
            if step.manifest and source.manifest and (lag := _lag(step.manifest, source.manifest)):
                step.warnings.append(lag)
            if id not in seen:
                seen.add(id)
                yield source
                yield from self._sources(source, seen)

    def read(self, id: ObjectId) -> Step:
        try:
            manifest = self._cluster.get(id)
        except ApiError as error:
            return Step(id, unreadable=FORBIDDEN if error.status == 403 else f"Unreadable: {error.message}")
        if manifest is None:
            return Step(id, unreadable=MISSING)
        return Step(ObjectId.of(manifest), manifest, warnings=concerns(manifest))


def _is_unlisted(id: ObjectId, manager: Json) -> bool:
    return dig(manager, "status", "inventory") is not None and id not in inventory_of(manager)


def referenced(reference: Json, namespace: str) -> ObjectId:
    return ObjectId.of(
        reference | {"metadata": {"name": reference.get("name"), "namespace": reference.get("namespace", namespace)}}
    )


def inputs_of(manifest: Json) -> list[ObjectId]:
    id, spec = ObjectId.of(manifest), mapping_at(manifest, "spec")
    if id.type == HELM_RELEASE:
        namespace, _, chart = text_at(manifest, "status", "helmChart").partition("/")
        # The source is named too, so that it still shows when the HelmChart is missing.
        return [*([HELM_CHART.id(namespace, chart)] if chart else []), HelmRelease(manifest).chart_source]
    if id.type == ARTIFACT_GENERATOR:
        return [source_id(source, id.namespace) for source in mappings_at(spec, "sources")]
    if not (reference := mapping_at(spec, "sourceRef")):
        return []
    # An ExternalArtifact may come from an object of any kind.
    is_typed = id.kind == "ExternalArtifact" and "apiVersion" in reference
    return [referenced(reference, id.namespace) if is_typed else source_id(reference, id.namespace)]


def _lag(consumer: Json, source: Json) -> str | None:
    kinds, latest = (ObjectId.of(consumer).type, ObjectId.of(source).kind), artifact_revision(source)
    if kinds[0] == KUSTOMIZATION:
        used, offered = text_at(consumer, "status", "lastAppliedRevision"), latest
    elif kinds == (HELM_RELEASE, HELM_CHART.name):
        used, offered = text_at(consumer, "status", "lastAttemptedRevision"), latest
    elif kinds == (HELM_RELEASE, "OCIRepository"):
        used, offered = text_at(consumer, "status", "lastAttemptedRevisionDigest"), latest.rpartition("@")[2]
    else:
        return None
    return f"its revision lags behind its source, which is at {latest}" if used and offered not in ("", used) else None

"""What is the matter with Flux's objects. It still holds the cluster's own words: `reporting` lets them out."""

import contextlib
import re
from collections.abc import Set
from dataclasses import replace
from functools import cached_property
from itertools import compress

from kubectl_fluxdiff.model.objects import CRD, HELM_RELEASE, OWNER_KINDS, Kind, ObjectId, exclusion_marker, is_marked
from kubectl_fluxdiff.model.owner import Owner, inventory_of, ready_condition
from kubectl_fluxdiff.model.references import flux_references
from kubectl_fluxdiff.status.naming import short
from kubectl_fluxdiff.status.objects import FluxObjects, is_current
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import Json, mappings_at, text_at
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.graphs import needs_first
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.trace.chain import MISSING, ChainEntry
from kubectl_fluxdiff.trace.fields import artifact_revision, is_suspended, ready_message, why_not_ready
from kubectl_fluxdiff.trace.waiting import Wait, waits_of
from kubectl_fluxdiff.trace.workspace import ClusterWorkspace

# A failure in these words may pass by itself, as when something that another owner applies is not there yet.
_PASSING = re.compile(
    r"(?i)not found|no matches for kind|connection refused|timeout|timed out|deadline|failed calling webhook|i/o"
    r"|unavailable|too many requests|EOF|conflict|no such host|is being terminated"
)
_LASTING_REASONS = ("BuildFailed", "ReconciliationFailed", "AccessDenied", "ValuesError", "FeatureGateDisabled")
_UNSERVED = re.compile(r'no matches for kind "(\w+)" in version "(?:([\w.-]+)/)?(\w+)"')
_MOST_SHARED = 100


@record
class Root:
    wait: Wait
    waiting: tuple[ObjectId, ...]
    first_waiter: Json | None
    """The object that waits right behind it, whose message says why a missing object is needed."""

    @property
    def entry(self) -> ChainEntry:
        return self.wait.steps[-1]


class Diagnosis:
    def __init__(self, objects: FluxObjects, workspace: ClusterWorkspace) -> None:
        self.objects = objects
        self.workspace = workspace
        self._chains = workspace.chains
        self._manifests = objects.manifests
        self.suspended = [id for id, manifest in self._manifests.items() if is_suspended(manifest)]
        failing = [id for id, own in self._manifests.items() if why_not_ready(own) and not is_suspended(own)]
        waits = waits_of(map(self._chains.read, failing), self._chains)
        self.waits = {id: waits[id] for id in failing}

    @cached_property
    def roots(self) -> list[Root]:
        """Those that hold up the most come first, and of equals the one that began first."""
        groups: dict[ObjectId, list[Wait]] = {}
        for wait in self.waits.values():
            if wait.is_broken:
                groups.setdefault(min(wait.cycle, default=wait.steps[-1].id), []).append(wait)
        roots = []
        for root, waits in groups.items():
            # Any member of a cycle may end its steps, so the first by name stands for it.
            own = replace(waits[0], steps=(*waits[0].steps, self._chains.read(root))) if waits[0].cycle else waits[0]
            behind = [step.id for wait in waits for step in reversed(wait.steps)] + self._users_of(root)
            waiter = next((wait.steps[-2].manifest for wait in waits if len(wait.steps) > 1), None)
            roots.append(Root(own, tuple(id for id in dict.fromkeys(behind) if id != root), waiter))

        def rank(root: Root) -> tuple[int, str, ObjectId]:
            return (
                -len(root.waiting),
                text_at(ready_condition(root.entry.manifest), "lastTransitionTime"),
                root.entry.id,
            )

        return sorted(roots, key=rank)

    def roots_of(self, ids: Set[ObjectId]) -> list[Root]:
        return [root for root in self.roots if not ids.isdisjoint((root.entry.id, *root.waiting))]

    @cached_property
    def pending(self) -> set[ObjectId]:
        return {*self.waits, *self.lagging()}

    def is_stuck(self) -> bool:
        is_moving = self.lagging() or not all(map(self.is_lasting, self.roots))
        return bool(self.roots) and not is_moving

    def _users_of(self, source: ObjectId) -> list[ObjectId]:
        """A source that fails still serves its last artifact, so its users look Ready while they get nothing new."""
        return [id for id in needs_first([source], lambda id: self.users.get(id, ())) if id.type in OWNER_KINDS]

    @cached_property
    def users(self) -> dict[ObjectId, list[ObjectId]]:
        """For each source, the objects that read it."""
        found: dict[ObjectId, list[ObjectId]] = {}
        for id, manifest in self._manifests.items():
            for source in self._chains.tracer_of(id).sources(manifest):
                found.setdefault(source, []).append(id)
        return found

    def lag(self, id: ObjectId) -> str | None:
        """What an object that has no fault has still to do."""
        manifest, tracer = self._manifests[id], self._chains.tracer_of(id)
        if wait := self.waits.get(id):
            return wait.cause.removeprefix(f"{id} ")
        if not is_current(manifest):
            return "has a spec that Flux has not reconciled yet"
        for source in tracer.sources(manifest) if id.type in OWNER_KINDS else ():
            latest = artifact_revision(self._chains.read(source).manifest or {})
            if latest and tracer.lags(manifest, source, latest):
                return f"has not applied {short(latest)} of {source} yet"
        return None

    def lagging(self) -> dict[ObjectId, str]:
        said = {*self.suspended, *(id for root in self.roots for id in (root.entry.id, *root.waiting))}
        return {id: lag for id in self._manifests if id not in said and (lag := self.lag(id))}

    def fights(self) -> dict[tuple[ObjectId, ...], list[ObjectId]]:
        """The objects that the same owners all apply."""
        owners: dict[tuple[str | None, ObjectId], list[ObjectId]] = {}
        for id, manifest in self._manifests.items():
            if id.type in OWNER_KINDS and not is_suspended(manifest):
                remote = Owner(manifest).cluster
                # Helm lists the CRDs of a chart even where it leaves them as they are.
                for other in (o for o in inventory_of(manifest) if (id.type, o.type) != (HELM_RELEASE, CRD)):
                    owners.setdefault((remote, other), []).append(id)
        shared = [(remote, id) for (remote, id), own in owners.items() if len(own) > 1]
        local = [id for remote, id in shared if not remote][:_MOST_SHARED]
        spared = set(compress(local, parallel_map(self._is_left_alone, local, self.workspace.cluster.concurrency)))
        found: dict[tuple[ObjectId, ...], list[ObjectId]] = {}
        for remote, id in shared:
            if remote or id not in spared:
                found.setdefault(tuple(sorted(owners[remote, id])), []).append(id)
        return found

    def _is_left_alone(self, id: ObjectId) -> bool:
        with contextlib.suppress(ApiError):
            live = self.workspace.cluster.metadata_of(id)
            return bool(exclusion_marker(live)) or is_marked(live, "ssa", "IfNotPresent")
        return False

    def is_lasting(self, root: Root) -> bool:
        """Whether Flux will not get past a cause by trying again, once nothing else is on its way."""
        manifest = root.entry.manifest
        if manifest is None:
            return root.entry.unreadable == MISSING
        if root.wait.cycle or is_suspended(manifest):
            return True
        conditions = {
            own.get("type") for own in mappings_at(manifest, "status", "conditions") if own.get("status") == "True"
        }
        message = ready_message(manifest)
        if not is_current(manifest):
            return False
        if "Stalled" in conditions or "path not found" in message or "failed early" in message:
            return True
        if unserved := _UNSERVED.search(message):
            return self.workspace.cluster.resource(Kind(unserved[2] or "", unserved[1]), unserved[3]) is None
        is_own_fault = why_not_ready(manifest) in _LASTING_REASONS and not _PASSING.search(message)
        return is_own_fault or any(self._is_missing(r.target) for r in flux_references(manifest, root.entry.id))

    def _is_missing(self, id: ObjectId) -> bool:
        with contextlib.suppress(ApiError):
            return self.workspace.cluster.metadata_of(id) is None
        return False

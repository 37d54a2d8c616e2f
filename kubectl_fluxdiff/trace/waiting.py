"""Following an object that is not Ready to the first thing that is really broken."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from kubectl_fluxdiff.model.objects import OWNER_KINDS, ObjectId
from kubectl_fluxdiff.model.owner import inventory_of
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, mappings_at
from kubectl_fluxdiff.support.graphs import needs_first
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.trace.chain import MISSING, ChainEntry, ChainReader
from kubectl_fluxdiff.trace.fields import is_ready, is_suspended, ready_message, referenced, why_not_ready

_WAITING = "DependencyNotReady"
_IN_PROGRESS = ("Progressing", "Unknown")
_CHECKING_HEALTH = ("HealthCheckFailed", "Progressing")


@record
class Wait:
    steps: tuple[ChainEntry, ...]
    """Each waits for the next."""
    cause: str
    is_broken: bool = True
    """This is False if the wait should end by itself."""
    cycle: tuple[ObjectId, ...] = ()


def wait_of(waiter: ChainEntry, chains: ChainReader) -> Wait | None:
    """What `waiter` is waiting for, or None if it waits for no dependency. The first step is `waiter` itself."""
    return _Search(chains).follow(waiter, ()) if why_not_ready(waiter.manifest or {}) == _WAITING else None


def waits_of(entries: Iterable[ChainEntry], chains: ChainReader) -> dict[ObjectId, Wait]:
    """Follow each of many objects to its cause. What several of them wait for is followed once."""
    known: dict[ObjectId, Wait] = {}

    def awaited(id: ObjectId) -> list[ObjectId]:
        return [step.id for step in _Search(chains).awaited(chains.read(id).manifest or {})]

    for id in needs_first((entry.id for entry in entries), awaited):
        known[id] = _Search(chains, known).follow(chains.read(id), ())
    return known


class _Search:
    def __init__(self, chains: ChainReader, known: Mapping[ObjectId, Wait] | None = None) -> None:
        self._known = known or {}
        self._chains = chains
        self._seen: set[ObjectId] = set()

    def follow(self, step: ChainEntry, before: tuple[ChainEntry, ...]) -> Wait:
        if wait := self._known.get(step.id):
            return replace(wait, steps=(*before, *wait.steps))
        steps = (*before, step)
        self._seen.add(step.id)
        if step.manifest is None:
            why = "does not exist" if step.unreadable == MISSING else f"could not be read ({step.unreadable})"
            return Wait(steps, f"{step.id} {why}")
        if is_suspended(step.manifest):
            return Wait(steps, f"{step.id} is suspended")
        passing = None
        ids = [own.id for own in steps]
        for other in self.awaited(step.manifest):
            if other.id in ids:
                cycle = " -> ".join(map(str, (*ids[ids.index(other.id) :], other.id)))
                return Wait(steps, f"they wait for each other: {cycle}", cycle=tuple(ids[ids.index(other.id) :]))
            if other.id not in self._seen:
                # The controller names only the first dependency. A broken one explains more than one still at work.
                if (wait := self.follow(other, steps)).is_broken:
                    return wait
                passing = passing or wait
        own = _own_state(steps, step.manifest)
        return own if own.is_broken else passing or own

    def awaited(self, manifest: Json) -> Iterator[ChainEntry]:
        """The dependencies, sources and health-checked owners that this object needs and that are not ready."""
        id, reason = ObjectId.of(manifest), why_not_ready(manifest)
        tracer = self._chains.tracer_of(id)
        if reason == _WAITING:
            for entry in mappings_at(manifest, "spec", "dependsOn"):
                other, needs_ready = tracer.dependency(id, entry)
                step = self._chains.read(other)
                # An expression takes the place of the Ready condition.
                needs_ready = (needs_ready and not entry.get("readyExpr")) or f"'{other.key}'" in ready_message(
                    manifest
                )
                if step.manifest is None or (needs_ready and _holds_up(step.manifest, manifest)):
                    yield step
        sources = map(self._chains.read, tracer.sources(manifest))
        # A failing source still serves its last artifact, so it is the cause only where the object says so.
        blames_source = reason is None or any(word in reason for word in ("Artifact", "Source", "Chart"))
        yield from (step for step in sources if blames_source and _is_failing(step))
        if reason in _CHECKING_HEALTH:
            checked = [referenced(check, id.namespace) for check in mappings_at(manifest, "spec", "healthChecks")]
            if dig(manifest, "spec", "wait"):
                checked += inventory_of(manifest)
            owners = (self._chains.read(other) for other in checked if other.type in OWNER_KINDS and other != id)
            yield from filter(_is_failing, owners)


def _is_failing(step: ChainEntry) -> bool:
    return step.unreadable == MISSING or why_not_ready(step.manifest or {}) is not None


def _holds_up(dependency: Json, waiter: Json) -> bool:
    """This follows kustomize-controller's checkDependencies: one with the same source must be at the same revision."""
    if ObjectId.of(dependency).type not in OWNER_KINDS:
        return why_not_ready(dependency) is not None
    generation = dig(dependency, "metadata", "generation")
    is_current = mapping_at(dependency, "status").get("observedGeneration", generation) == generation
    lags = f"'{ObjectId.of(dependency).key}' revision is not up to date" in ready_message(waiter)
    return lags or not (is_current and is_ready(dependency))


def _own_state(steps: tuple[ChainEntry, ...], manifest: Json) -> Wait:
    id, reason = steps[-1].id, why_not_ready(manifest)
    if reason == _WAITING:
        if any(entry.get("readyExpr") for entry in mappings_at(manifest, "spec", "dependsOn")):
            return Wait(steps, f"{id} probably waits for a readyExpr, which is not evaluated here", False)
        return Wait(steps, f"the dependencies of {id} are ready now, so its next attempt should go ahead", False)
    if reason is None:
        return Wait(steps, f"{id} has not reconciled its latest spec or revision yet", False)
    if reason in _IN_PROGRESS:
        return Wait(steps, f"{id} is still reconciling", False)
    return Wait(steps, f"{id} is not Ready ({reason})")

"""Following an object that waits for its `dependsOn` to the first thing that is really broken."""

from collections.abc import Iterator

from kubectl_fluxdiff.model.objects import HELM_RELEASE, KUSTOMIZATION, RESOURCE_SET, ObjectId
from kubectl_fluxdiff.model.owner import inventory_of
from kubectl_fluxdiff.support.documents import Json, dig, mappings_at, text_at
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.trace.chain import MISSING, Step, Tracer, inputs_of, referenced
from kubectl_fluxdiff.trace.fields import is_ready, is_suspended, ready_message, why_not_ready

_WAITING = "DependencyNotReady"
_IN_PROGRESS = ("Progressing", "Unknown")
_CHECKING_HEALTH = ("HealthCheckFailed", "Progressing")
_OWNERS = (KUSTOMIZATION, HELM_RELEASE, RESOURCE_SET)


@record
class Wait:
    steps: tuple[Step, ...]
    """Each waits for the next."""
    cause: str
    is_broken: bool = True
    """This is False if the wait should end by itself."""


def wait_of(waiter: Step, tracer: Tracer) -> Wait | None:
    """What `waiter` is waiting for, or None if it waits for no dependency. The first step is `waiter` itself."""
    return _Search(tracer).follow(waiter, ()) if why_not_ready(waiter.manifest or {}) == _WAITING else None


class _Search:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._seen: set[ObjectId] = set()

    def follow(self, step: Step, before: tuple[Step, ...]) -> Wait:
        steps = (*before, step)
        self._seen.add(step.id)
        if step.manifest is None:
            why = "does not exist" if step.unreadable == MISSING else f"could not be read ({step.unreadable})"
            return Wait(steps, f"{step.id} {why}")
        if is_suspended(step.manifest):
            return Wait(steps, f"{step.id} is suspended")
        passing = None
        ids = [own.id for own in steps]
        for other in self._awaited(step.manifest):
            if other.id in ids:
                cycle = " -> ".join(map(str, (*ids[ids.index(other.id) :], other.id)))
                return Wait(steps, f"they wait for each other: {cycle}")
            if other.id not in self._seen:
                # The controller names only the first dependency. A broken one explains more than one still at work.
                if (wait := self.follow(other, steps)).is_broken:
                    return wait
                passing = passing or wait
        own = _own_state(steps, step.manifest)
        return own if own.is_broken else passing or own

    def _awaited(self, manifest: Json) -> Iterator[Step]:
        """The dependencies, sources and health-checked owners that this object needs and that are not ready."""
        id, reason = ObjectId.of(manifest), why_not_ready(manifest)
        if reason == _WAITING:
            for entry in mappings_at(manifest, "spec", "dependsOn"):
                names_kind = id.type == RESOURCE_SET
                own_kind = id.type.id(text_at(entry, "namespace") or id.namespace, text_at(entry, "name"))
                step = self._tracer.read(referenced(entry, id.namespace) if names_kind else own_kind)
                # An expression takes the place of the Ready condition, and a ResourceSet may ask for existence alone.
                needs_ready = not entry.get("readyExpr") and (entry.get("ready") or not names_kind)
                needs_ready = needs_ready or f"'{step.id.key}'" in ready_message(manifest)
                if step.manifest is None or (needs_ready and _holds_up(step.manifest, manifest)):
                    yield step
        sources = map(self._tracer.read, inputs_of(manifest))
        # A failing source still serves its last artifact, so it is the cause only where the object says so.
        blames_source = reason is None or any(word in reason for word in ("Artifact", "Source", "Chart"))
        yield from (step for step in sources if blames_source and _is_failing(step))
        if reason in _CHECKING_HEALTH:
            checked = [referenced(check, id.namespace) for check in mappings_at(manifest, "spec", "healthChecks")]
            if dig(manifest, "spec", "wait"):
                checked += inventory_of(manifest)
            owners = (self._tracer.read(other) for other in checked if other.type in _OWNERS and other != id)
            yield from filter(_is_failing, owners)


def _is_failing(step: Step) -> bool:
    return step.unreadable == MISSING or why_not_ready(step.manifest or {}) is not None


def _holds_up(dependency: Json, waiter: Json) -> bool:
    """This follows kustomize-controller's checkDependencies: one with the same source must be at the same revision."""
    if ObjectId.of(dependency).type not in _OWNERS:
        return why_not_ready(dependency) is not None
    is_current = dig(dependency, "status", "observedGeneration") == dig(dependency, "metadata", "generation")
    lags = f"'{ObjectId.of(dependency).key}' revision is not up to date" in ready_message(waiter)
    return lags or not (is_current and is_ready(dependency))


def _own_state(steps: tuple[Step, ...], manifest: Json) -> Wait:
    id, reason = steps[-1].id, why_not_ready(manifest)
    if reason == _WAITING:
        if any(entry.get("readyExpr") for entry in mappings_at(manifest, "spec", "dependsOn")):
            return Wait(steps, f"{id} probably waits for a readyExpr, which trace does not evaluate", False)
        return Wait(steps, f"the dependencies of {id} are ready now, so its next attempt should go ahead", False)
    if reason is None:
        return Wait(steps, f"{id} has not reconciled its latest spec or revision yet", False)
    if reason in _IN_PROGRESS:
        return Wait(steps, f"{id} is still reconciling", False)
    return Wait(steps, f"{id} is not Ready ({reason})")

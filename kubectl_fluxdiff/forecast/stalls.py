"""Finds what will keep a Flux object from reconciling. Only faults that the change brings in are reported."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.engine.state import Predictor, State
from kubectl_fluxdiff.forecast.providers import Providers, is_made_by
from kubectl_fluxdiff.model.controllers import CONTROLLERS, Controller
from kubectl_fluxdiff.model.objects import (
    CONFIG_MAP,
    HELM_RELEASE,
    KUSTOMIZATION,
    SECRET,
    SOURCE_GROUP,
    ObjectId,
)
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import FieldProblem, Problem, UnsetVariable, did_you_mean, listed
from kubectl_fluxdiff.model.references import Reference, flux_references
from kubectl_fluxdiff.support.documents import Json, dotted
from kubectl_fluxdiff.support.graphs import needs_first


@dataclass
class Stalls:
    until: dict[ObjectId, str] = field(default_factory=dict)
    """For each object that cannot begin, what must happen first."""
    problems: list[Problem] = field(default_factory=list)


def find_stalls(merge: Snapshot, before: State, external: Set[str]) -> Stalls:
    return _Finder(merge, before, external).find()


def with_unset_variables(merge: Snapshot, predictor: Predictor) -> tuple[Snapshot, dict[ObjectId, str]]:
    """Make an error of each variable that the change leaves unset. Also return what each such owner waits for.

    One that Flux refused before too stays a warning, since the change is not to blame.
    """
    evaluations, until = dict(merge.evaluations), {}
    for evaluation in merge.selected:
        problems = (
            evaluation.rendering.problems
            if evaluation.rendering and not (evaluation.removed or evaluation.failed)
            else ()
        )
        unset = _refused(problems, evaluation.owner)
        earlier = predictor.earlier_problems(evaluation) if unset else ()
        known = {problem.name for problem in _refused(earlier, evaluation.before or evaluation.owner)}
        if evaluation.rendering and (new := [problem for problem in unset if problem.name not in known]):
            said = tuple(p.as_error() if isinstance(p, UnsetVariable) and p in new else p for p in problems)
            evaluations[evaluation.id] = replace(evaluation, rendering=replace(evaluation.rendering, problems=said))
            until[evaluation.id] = f"${{{new[0].name}}} is set"
    return replace(
        merge, evaluations=evaluations, selected=tuple(evaluations.get(e.id, e) for e in merge.selected)
    ), until


def _refused(problems: Iterable[Problem], owner: Owner) -> list[UnsetVariable]:
    return [problem for problem in problems if isinstance(problem, UnsetVariable) and problem.stops(owner.controller)]


class _Finder:
    def __init__(self, merge: Snapshot, before: State, external: Set[str]) -> None:
        self._merge = merge
        self._before = before
        self._providers = Providers(merge, before)
        self._external = external
        self._selected = {evaluation.id for evaluation in merge.selected}
        self._makers = {
            id: evaluation
            for evaluation in merge.evaluations.values()
            for id, rendered in evaluation.placed.items()
            if id.type.is_of_flux
            and not (evaluation.owner.cluster or rendered.skip_reason or rendered.has_unknown_name)
        }
        manifests = {id: maker.placed[id].content for id, maker in self._makers.items()}
        manifests |= {
            id: evaluation.owner.manifest for id, evaluation in merge.evaluations.items() if not evaluation.removed
        }
        self._manifests = manifests
        self._earlier_flux = merge.earlier_flux
        self._references = {id: flux_references(manifest, id) for id, manifest in manifests.items()}
        self._stalls = Stalls()

    def find(self) -> Stalls:
        cycles: set[frozenset[ObjectId]] = set()
        for id, references in self._references.items():
            for reference in references:
                self._check_target(id, reference)
                self._check_lockdown(id, reference)
                cycle = self._cycle(id, reference.target) if reference.is_dependency and self._concerns(id) else None
                if cycle and frozenset(cycle) not in cycles and self._is_new(id, reference):
                    cycles.add(frozenset(cycle))
                    self._stalls.until |= dict.fromkeys(cycle, "the dependsOn cycle is broken")
                    circle = " → ".join(link.key for link in (*cycle, id))
                    self._say("error", id, reference, f"closes a cycle, in which none can begin: {circle}", cycle)
        for id in filter(self._concerns, self._manifests):
            self._check_gates(id, self._manifests[id])
        return self._stalls

    def _check_target(self, id: ObjectId, reference: Reference) -> None:
        target, merge, providers = reference.target, self._merge, self._providers
        evaluation = merge.evaluations.get(target)
        if target in merge.declared or target in merge.given_sources or (evaluation and not evaluation.removed):
            return
        # A ResourceSet can wait for any kind, and charts and operators make most of those.
        is_judged = target.type.is_of_flux or (target.type in (SECRET, CONFIG_MAP) and not reference.is_dependency)
        if not is_judged or str(target).lower() in self._external:
            return
        if not (self._concerns(id) and self._is_new(id, reference)) and not self._may_be_pruned(target):
            return
        exists = self._before.find(target) is not None
        if (exists and not providers.pruner(target)) or (not exists and self._before.is_made_elsewhere(target)):
            return
        if any(is_made_by(maker, target) for maker in merge.declared.values()):
            return
        shown = self._shown(id, reference)
        complaint = f"names {shown}, which " + ("this change deletes" if exists else "nothing provides")
        if doubt := providers.doubt(target, id):
            self._say("warning", id, reference, f"{complaint}, although {doubt}", [])
        elif not (id in merge.evaluations and merge.evaluations[id].failed and not reference.is_dependency):
            hint = "" if exists else self._hint(target)
            self._stalls.until[id] = f"{shown} exists"
            self._say("error", id, reference, complaint, [id], hint)

    def _shown(self, id: ObjectId, reference: Reference) -> ObjectId:
        """The gate does not know a short secret again, so the name comes from the twin."""
        twin = self._makers[id].placed[id].masked if id in self._makers else None
        return next((r.target for r in flux_references(twin or {}, id) if r.path == reference.path), reference.target)

    def _hint(self, target: ObjectId) -> str:
        alike = [other for other in self._merge.declared if other.type == target.type]
        if namespaces := [other.namespace for other in alike if other.name == target.name]:
            return f"; there is one in the namespace {listed(namespaces)}"
        names = (other.name for other in alike if other.namespace == target.namespace)
        return did_you_mean(target.name, names) or "; if it is made elsewhere, list it as external in .fluxdiff.yaml"

    def _check_lockdown(self, id: ObjectId, reference: Reference) -> None:
        target = reference.target
        if target.group != SOURCE_GROUP or target.namespace == id.namespace or not self._concerns(id):
            return
        old, new = self._controllers(id)
        is_new = self._is_new(id, reference) or not old.flags.no_cross_namespace_refs
        if new.flags.no_cross_namespace_refs and is_new:
            self._stalls.until[id] = "its source is in its own namespace"
            complaint = f"names {self._shown(id, reference)}, but Flux runs with --no-cross-namespace-refs"
            self._say("error", id, reference, complaint, [id])

    def _check_gates(self, id: ObjectId, manifest: Json) -> None:
        old, new = self._controllers(id)
        for path, gate in Owner(manifest, controller=new).gated_fields():
            if (path, gate) not in Owner(self._earlier(id) or {}, controller=old).gated_fields():
                self._stalls.until[id] = f"the feature gate {gate} is on"
                self._say("error", id, Reference(path, id), f"needs the feature gate {gate}, which is off", [id])

    def _controllers(self, id: ObjectId) -> tuple[Controller, Controller]:
        """The controller of a Flux object, before the merge and after."""
        name = {KUSTOMIZATION: CONTROLLERS[0], HELM_RELEASE: CONTROLLERS[1]}.get(id.type, "")
        return self._earlier_flux.controller_of(name), self._merge.flux.controller_of(name)

    def _earlier(self, id: ObjectId) -> Json | None:
        evaluation = self._merge.evaluations.get(id)
        return evaluation.before.manifest if evaluation and evaluation.before else self._before.find(id)

    def _concerns(self, id: ObjectId) -> bool:
        return id in self._selected or (id in self._makers and self._makers[id].id in self._selected)

    def _may_be_pruned(self, id: ObjectId) -> bool:
        return any(
            id in evaluation.applied.inventory and (evaluation.is_complete or evaluation.removed)
            for evaluation in self._merge.selected
        )

    def _is_new(self, id: ObjectId, reference: Reference) -> bool:
        if (before := self._earlier(id)) is None:
            return True
        # An empty object stands for one that we may not read, whose references are not known to be new.
        return bool(before) and all(r.target != reference.target for r in flux_references(before, id))

    def _dependencies(self, id: ObjectId) -> Iterator[ObjectId]:
        if (references := self._references.get(id)) is None:
            references = flux_references(self._before.find(id) or {}, id) if id.type.is_of_flux else []
        return (reference.target for reference in references if reference.is_dependency)

    @cached_property
    def _acyclic(self) -> set[ObjectId]:
        """The objects whose dependencies lead to no cycle."""
        found: set[ObjectId] = set()
        for id in needs_first(filter(self._concerns, self._references), self._dependencies):
            if found.issuperset(self._dependencies(id)):
                found.add(id)
        return found

    @cached_property
    def _dependents(self) -> dict[ObjectId, list[ObjectId]]:
        found: dict[ObjectId, list[ObjectId]] = {}
        for id in self._references:
            for dependency in self._dependencies(id):
                found.setdefault(dependency, []).append(id)
        return found

    def _cycle(self, id: ObjectId, target: ObjectId) -> list[ObjectId] | None:
        """The shortest way from `id`, through `target`, back to `id`."""
        if target in self._acyclic:
            return None
        ways, seen = [[id, target]], {target}
        for way in ways:
            if way[-1] == id:
                return way[:-1]
            ways += [[*way, other] for other in self._dependencies(way[-1]) if other not in seen]
            seen.update(self._dependencies(way[-1]))
        return None

    def _waiting_behind(self, stalled: list[ObjectId]) -> list[ObjectId]:
        found, seen = list(stalled), set(stalled)
        for id in found:
            found += dict.fromkeys(other for other in self._dependents.get(id, ()) if other not in seen)
            seen.update(self._dependents.get(id, ()))
        return found[len(stalled) :]

    def _say(
        self,
        severity: Literal["warning", "error"],
        id: ObjectId,
        reference: Reference,
        complaint: str,
        stalled: list[ObjectId],
        hint: str = "",
    ) -> None:
        waiting = [other.key for other in self._waiting_behind(stalled)]
        verb = "waits" if len(waiting) == 1 else "wait"
        behind = f"; {listed(waiting)} {verb} behind it" if waiting else ""
        maker: Evaluation | None = self._makers.get(id)
        head = self._merge.head_of(self._merge.evaluations.get(id) or self._makers[id])
        subject = f"{id}: " if head.id != id else ""
        message = f"{subject}{dotted(reference.path)} {complaint}{behind}{hint}"
        problem = FieldProblem(severity, message, subject=id, path=reference.path)
        self._stalls.problems.append(
            replace(self._merge.located(problem, maker), kustomization=head.owner.shown_id.key, owner_kind=head.id.kind)
        )

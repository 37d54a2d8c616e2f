"""The baselines, each of which holds a snapshot and the state that the engine compares it with."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.compare.base_state import BaseState
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.compare.state import State
from kubectl_fluxdiff.discover.edited_charts import edited_charts
from kubectl_fluxdiff.discover.evaluate import evaluate_review
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.documents import Json
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import ObjectId, version_of
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering, as_written
from kubectl_fluxdiff.pipeline.live import against_cluster
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.released.fleet import Fleet, Member
from kubectl_fluxdiff.released.history import History
from kubectl_fluxdiff.released.masking import explained
from kubectl_fluxdiff.released.selection import Selection
from kubectl_fluxdiff.render.producer import Applied, Producer


class Baseline(Protocol):
    """What the checkout is compared with."""

    name: str
    concurrency: int

    def selected(self) -> list[Member]: ...

    def is_affected(self, member: Member) -> bool: ...

    def identify(self, id: ObjectId) -> ObjectId: ...

    def inventory(self, owner: ObjectId) -> Mapping[ObjectId, str]: ...

    def current(self, id: ObjectId, version: str) -> Json | None: ...

    def can_delete(self, kustomization: Kustomization) -> bool: ...

    def predict(self, member: Member, rendered: RenderedObject) -> Outcome: ...

    def gap(self, member: Member) -> str | None: ...

    def earlier(self, owner: ObjectId) -> Rendering | None: ...

    def applier_of(self, owner: ObjectId) -> Kustomization | None: ...

    def problems(self, member: Member) -> list[Problem]: ...


@record
class Evaluated:
    merge: Snapshot
    state: State
    base: Snapshot | None = None


def evaluate_diff(fleet: Fleet, commit: str | None, *others: Producer, exhaustive: bool) -> Evaluated:
    """Against `commit`, or else the fleet's cluster. The renderer keeps its builds, so a second call repeats none."""
    setup, query, sources = fleet.setup(*others, for_diff=True), fleet.query, fleet.sources.locations.sources
    if commit is None:
        merge, state = against_cluster(setup=setup, query=query, local_sources=sources, exhaustive=exhaustive)
        return Evaluated(merge, state)
    base, merge = evaluate_review(setup=setup, query=query, local_sources=sources, commit=commit, exhaustive=exhaustive)
    return Evaluated(merge, BaseState(base=base, merge=merge, revision=commit[:12]), base)


def evaluation_of(member: Member, fleet: Fleet, baseline: Baseline) -> Evaluation:
    """The caller may have made or altered the member, so what it says beats what the fleet has."""
    known = fleet.snapshot.members.get(member.id)
    if known is None or not isinstance(baseline, EngineBaseline):
        known = Evaluation(
            producer=fleet.producer,
            owner=member.kustomization,
            before=baseline.applier_of(member.id),
            applied=Applied(inventory=baseline.inventory(member.id)),
            parent=member.parent,
            recipe=known.recipe if known else None,
        )
    elif member is fleet.members[member.id]:
        return known
    rendering = member.rendering
    if rendering and not rendering.gap and not isinstance(baseline, EngineBaseline):
        rendering = replace(rendering, gap=baseline.gap(member))
    evaluation = replace(known, owner=member.kustomization, rendering=rendering, skip_reason=member.skip_reason)
    return as_deleted(evaluation, baseline) if member.removed else replace(evaluation, removed=False)


def as_deleted(evaluation: Evaluation, baseline: Baseline) -> Evaluation:
    applier = evaluation.before or evaluation.owner
    assert isinstance(applier, Kustomization)
    unable = None if baseline.can_delete(applier) else "its Kustomization's service account is gone"
    return replace(evaluation, removed=True, orphans=applier.reason_to_orphan() or unable)


class EngineBaseline(Baseline):
    """What the two released baselines share. Creating one evaluates the selection."""

    def __init__(self, selection: Selection, commit: str | None, *, exhaustive: bool) -> None:
        self.commit = commit
        self.exhaustive = exhaustive
        self.evaluated = evaluate_diff(selection.fleet, commit, exhaustive=exhaustive)
        self._selection = selection
        self._fleet = selection.fleet
        self._state = self.evaluated.state
        self.concurrency = self._state.concurrency
        selection.start()
        self._fleet.record(self.evaluated.merge)

    def selected(self) -> list[Member]:
        return self._selection.require_members()

    def is_affected(self, member: Member) -> bool:
        return self._state.is_affected(evaluation_of(member, self._fleet, self))

    def identify(self, id: ObjectId) -> ObjectId:
        return self._state.identify(id)

    def predict(self, member: Member, rendered: RenderedObject) -> Outcome:
        evaluation = evaluation_of(member, self._fleet, self)
        return self.explain(self._state.predict(evaluation, self.identify(rendered.id), rendered), member)

    def explain(self, outcome: Outcome, member: Member) -> Outcome:
        origin = self._state.origin(outcome, evaluation_of(member, self._fleet, self))
        return explained(outcome, origin, self._fleet.secrets)

    def gap(self, member: Member) -> str | None:
        unnamed = any(rendered.has_unknown_name for rendered in member.objects)
        return "an object whose name depends on an unknown variable may be this one" if unnamed else None

    def problems(self, member: Member) -> list[Problem]:
        evaluation = evaluation_of(member, self._fleet, self)
        found = [*(evaluation.recipe.obstacles if evaluation.recipe else ()), *self._state.problems(evaluation)]
        if self._state.is_suspended(evaluation):
            where = "" if member.kustomization.is_suspended else " in the cluster"
            found.insert(0, Problem.warning(f"it is suspended{where}: Flux applies none of this until it is resumed"))
        return list(map(self._fleet.gate.problem, found))


class ClusterBaseline(EngineBaseline):
    name = "live"

    def __init__(self, cluster: Cluster, selection: Selection, *, exhaustive: bool) -> None:
        self.state = cluster
        selection.fleet.skips_other_clusters = True
        super().__init__(selection, None, exhaustive=exhaustive)
        self._history = History(selection.fleet)

    def inventory(self, owner: ObjectId) -> Mapping[ObjectId, str]:
        return Kustomization(self.state.get(owner) or {}).inventory

    def current(self, id: ObjectId, version: str) -> Json | None:
        return self.state.get(id, version)

    def can_delete(self, kustomization: Kustomization) -> bool:
        with contextlib.suppress(ApiError):
            return not kustomization.service_account or self.state.get(kustomization.service_account) is not None
        return True

    def earlier(self, owner: ObjectId) -> Rendering | None:
        member = self._fleet.members.get(owner)
        return self._history.rendering(member) if member else None

    def applier_of(self, owner: ObjectId) -> Kustomization | None:
        with contextlib.suppress(ApiError):
            manifest = self.state.listed_or_get(owner)
            return Kustomization(manifest) if manifest else None
        return None


class RevisionBaseline(EngineBaseline):
    name = "base"

    def __init__(self, base: Selection, head: Selection, revision: str, *, exhaustive: bool, helm: bool) -> None:
        self.state = base.fleet
        self.revision = revision
        commit = base.fleet.sources.commit or revision
        super().__init__(head, commit, exhaustive=exhaustive)
        assert self.evaluated.base is not None
        base.start()
        base.fleet.record(self.evaluated.base)
        members = base.fleet.members.values()
        self._objects = {self.identify(rendered.id): rendered for member in members for rendered in member.objects}
        if not helm and (charts := edited_charts(head.fleet.sources.checkout, commit)):
            head.problems.append(Problem.warning(f"only --helm shows what the edits to {', '.join(charts)} change"))

    def inventory(self, owner: ObjectId) -> Mapping[ObjectId, str]:
        objects = (self.earlier(owner) or Rendering()).objects
        return {self.identify(rendered.id): version_of(rendered.content) for rendered in objects}

    def current(self, id: ObjectId, version: str) -> Json | None:
        rendered = self.state.catalog.declared.get(id) or self._objects.get(id)
        return as_written(rendered.content) if rendered else None

    def can_delete(self, kustomization: Kustomization) -> bool:
        return True

    def earlier(self, owner: ObjectId) -> Rendering | None:
        member = self.state.members.get(owner)
        return member.rendering if member else None

    def applier_of(self, owner: ObjectId) -> Kustomization | None:
        member = self.state.members.get(owner)
        return member.kustomization if member else None

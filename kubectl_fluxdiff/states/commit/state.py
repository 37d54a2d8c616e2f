"""A commit or the working tree as a state. Each owner is taken to have applied what it renders there."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_fluxdiff.engine.cluster_folder import cluster_roots
from kubectl_fluxdiff.engine.inputs import World
from kubectl_fluxdiff.engine.producer import Applied
from kubectl_fluxdiff.engine.query import Query
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.scope import Scope
from kubectl_fluxdiff.engine.selection import freeze, required
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot, differs
from kubectl_fluxdiff.engine.state import State, Transition
from kubectl_fluxdiff.engine.unreached import skipping_unreached
from kubectl_fluxdiff.engine.work_list import WorkList
from kubectl_fluxdiff.model.objects import CONFIG_MAP, SECRET, ObjectId, version_of
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.references import flux_references
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.paths import clamp
from kubectl_fluxdiff.support.unknown import as_written

if TYPE_CHECKING:
    from kubectl_fluxdiff.states.commit.admission import CheckingPredictor
    from kubectl_fluxdiff.states.scratch.launch import Scratch

_COPIERS = re.compile(r"reflector|replicator|kubed")


class _SelfApplied(State):
    """What a base is evaluated against, since nothing came before it."""

    def applied(self, owner: Owner) -> Applied:
        return Applied(is_itself=True)


class _Nothing(State):
    """An empty cluster, but for what people put into one by hand."""

    def doubt(self, id: ObjectId, merge: Snapshot) -> str | None:
        return "it may be made outside git" if id.type in (SECRET, CONFIG_MAP) else None


class CommitState(State):
    def __init__(
        self, setup: RunSetup, commit: str | None, world: World | None = None, scratch: "Scratch | None" = None
    ) -> None:
        """With no `commit`, it is the checkout. `world` is what has been evaluated of it.

        `scratch` is the API server that judges a change to it.
        """
        self._scratch = scratch if scratch and scratch.is_available else None
        self._setup = setup
        self._commit = commit
        self._world = world or World(None, setup.secrets)
        self._evaluations = self._world.evaluations

    def owner(self, id: ObjectId) -> Owner | None:
        evaluation = self._evaluations.get(id)
        return evaluation.owner if evaluation else None

    def parent(self, id: ObjectId) -> ObjectId | None:
        evaluation = self._evaluations.get(id)
        return evaluation.parent if evaluation else None

    def applied(self, owner: Owner) -> Applied:
        evaluation = self._evaluations.get(owner.id)
        if evaluation is None:
            return Applied()
        inventory = {
            id: version_of(rendered.content)
            for id, rendered in evaluation.placed.items()
            if evaluation.owner.controller.rules.lists_skipped_objects
            or not evaluation.owner.reason_to_skip(rendered.content, rendered.content)
        }
        return Applied(inventory, evaluation.rendering, evaluation.recipe)

    def find(self, id: ObjectId) -> Json | None:
        declared = self._world.declarations.get(id)
        found: Json | None = as_written(declared.content) if declared else None
        return found

    def holders(self, id: ObjectId) -> Iterable[ObjectId]:
        return sorted(self._world.declarations.declarers(id))

    def is_new(self, id: ObjectId, reader: ObjectId) -> bool:
        evaluation = self._evaluations.get(reader)
        return self._world.declarations.get(id) is None and not (evaluation and id in evaluation.reads)

    def is_made_elsewhere(self, id: ObjectId) -> bool:
        """The commit refers to it without declaring it."""
        return id in self._lacking

    def doubt(self, id: ObjectId, merge: Snapshot) -> str | None:
        if not any(evaluation.is_complete for evaluation in self._evaluations.values()):
            return "the base has no such cluster to tell what is made elsewhere"
        copied = (
            o for o, r in merge.declared.items() if o.name == id.name and _COPIERS.search(str(r.content["metadata"]))
        )
        namesakes = (*self._lacking, *copied) if id.type in (SECRET, CONFIG_MAP) else ()
        other = next((other for other in namesakes if (other.type, other.name) == (id.type, id.name)), None)
        return other and f"something may copy it from the namespace {other.namespace}"

    @cached_property
    def _lacking(self) -> set[ObjectId]:
        from kubectl_fluxdiff.forecast.dangling import named_by

        declared = self._world.declarations.all()
        named = (flux_references(own.content, id) + named_by(own.content, id) for id, own in declared.items())
        return {reference.target for references in named for reference in references} - declared.keys()

    def snapshot(self, query: Query) -> Snapshot:
        work = WorkList(self._setup, self._scope(query), State(), self._commit)
        work.settle()
        return required(freeze(work), self._setup, work.scope)

    def changed_to_checkout(self, query: Query, *, exhaustive: bool) -> Transition:
        """Both sides are evaluated in step, and each is rendered only as far as the change reaches."""
        # These load while the first builds run, and a build needs none of them.
        import_module("kubectl_fluxdiff.states.commit.admission")
        from kubectl_fluxdiff.states.commit.baseline import CommitBaseline
        from kubectl_fluxdiff.states.commit.reach import Reach

        setup = self._setup
        assert self._commit is not None
        reach = Reach(
            setup, self._commit, exhaustive=exhaustive, among_others=query.among_others, on_change=self._on_change
        )
        at_base = replace(setup, versions=setup.base_versions)
        base = WorkList(at_base, self._scope(query), _SelfApplied(), self._commit, reach.needs_rendering)
        before = CommitState(setup, self._commit, base.world)
        scope = CommitState(setup, None)._scope(query, base.scope.roots)
        head = WorkList(setup, scope, before, None, reach.needs_rendering)
        reach.settle(base, head)
        earlier = freeze(base)
        merge = _excusing_old_failures(earlier, skipping_unreached(freeze(head), earlier), roots_too=query.among_others)
        merge = replace(merge, earlier_flux=earlier.flux)
        lost = tuple(_lost(earlier, merge))
        merge = replace(merge, selected=merge.selected + lost) if lost else required(merge, setup, scope)
        is_changed = merge.is_upgrade or any(
            differs(earlier.evaluations.get(e.id), e) for e in merge.evaluations.values()
        )
        predictor = self._predictor(earlier, merge, self._commit, is_changed=is_changed)
        return Transition(before, merge, predictor, CommitBaseline(predictor, merge), earlier)

    def from_nothing(self, query: Query) -> Transition:
        """Evaluate all of this state, as a change to an empty cluster."""
        from kubectl_fluxdiff.states.commit.baseline import CommitBaseline

        setup = self._setup
        work = WorkList(setup, self._scope(query), _Nothing(), self._commit)
        work.settle()
        while setup.on_demand:
            parents = [e for e in freeze(work).selected if e.rendering]
            releases = {id for parent in parents if not parent.owner.cluster for id in parent.placed}
            if not (new := {id for id in releases if id.type == setup.on_demand.kind} - work.scope.reached):
                break
            work.demand(frozenset(new))
            work.settle()
        merge = required(freeze(work), setup, work.scope)
        nothing = Snapshot({}, {}, flux=merge.flux)
        merge = skipping_unreached(merge)
        predictor = self._predictor(nothing, merge, "", is_changed=True)
        return Transition(_Nothing(), merge, predictor, CommitBaseline(predictor, merge), nothing)

    def _predictor(self, base: Snapshot, merge: Snapshot, commit: str, *, is_changed: bool) -> "CheckingPredictor":
        from kubectl_fluxdiff.states.commit.admission import CheckingPredictor

        if not (self._scratch and is_changed):
            return CheckingPredictor(base, merge, commit, self._setup)
        from kubectl_fluxdiff.states.commit.scratch_predictor import ScratchPredictor

        return ScratchPredictor(base, merge, commit, self._setup, self._scratch)

    def _on_change(self, id: ObjectId, old: RenderedObject | None, new: RenderedObject | None) -> None:
        """The scratch cluster starts while the rest is rendered."""
        if self._scratch:
            from kubectl_fluxdiff.states.commit.scratch_predictor import may_need_server

            if may_need_server(id, old, new):
                self._scratch.start_early()

    def _scope(self, query: Query, at_base: Sequence[Owner] = ()) -> Scope:
        """`at_base` are the roots of the state that this one is compared with."""
        scope = Scope.of(self._setup, query, self._commit)
        if not (scope.is_whole or query.cluster_path):
            return scope
        if self._lacks(query.cluster_path):
            return replace(scope, is_whole=True)
        roots, locations = cluster_roots(self._setup, query.cluster_path, scope.locations, self._commit, at_base)
        return replace(scope, roots=(*roots, *scope.roots), locations=locations, is_whole=True)

    def _lacks(self, folder: Path | None) -> bool:
        root = self._setup.checkout.root
        if not (self._commit and folder and self._setup.checkout.root_of(folder) == root):
            return False
        return self._setup.files(self._commit).kind(clamp(folder.relative_to(root).as_posix())) is None


def _excusing_old_failures(base: Snapshot, merge: Snapshot, *, roots_too: bool) -> Snapshot:
    """An owner that fails at the base, and that the change leaves alone, is skipped: it must not fail the branch."""

    def excused(evaluation: Evaluation) -> Evaluation:
        old = base.evaluations.get(evaluation.id)
        if not (evaluation.failed and old and old.failed) or differs(old, evaluation) or not evaluation.heads_section:
            return evaluation
        # A root that fails leaves nothing to compare, as when kustomize is missing, unless there are other clusters.
        is_root = not any(link.rendering for link in merge.ancestors(evaluation))
        is_in_files = all(problem.file for problem in evaluation.problems if problem.is_error)
        if old.problems != evaluation.problems or (is_root and not (roots_too and is_in_files)):
            return evaluation
        return replace(evaluation, rendering=None, skip_reason=f"it is broken at the base too: {evaluation.error}")

    evaluations = {id: excused(evaluation) for id, evaluation in merge.evaluations.items()}
    return replace(
        merge, evaluations=evaluations, selected=tuple(evaluations[evaluation.id] for evaluation in merge.selected)
    )


def _lost(base: Snapshot, merge: Snapshot) -> Iterator[Evaluation]:
    """Yield the owners that are selected at the base, and that the merge would otherwise not mention at all."""
    selected = {evaluation.id for evaluation in (*base.selected, *merge.selected)}
    for old in base.selected:
        if old.id in merge.evaluations or old.parent in selected:
            continue
        survivor = next((merge.evaluations[a.id] for a in base.ancestors(old) if a.id in merge.evaluations), None)
        if survivor and survivor.skip_reason:
            yield Evaluation(old.producer, old.owner, skip_reason=survivor.skip_reason)
        else:
            unsure = Problem.error("it may have left the checkout, but its parent could not be rendered in full")
            yield Evaluation(old.producer, old.owner, rendering=Rendering.failure(unsure))

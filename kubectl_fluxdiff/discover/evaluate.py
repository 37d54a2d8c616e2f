"""From a query to snapshots."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from kubectl_fluxdiff.discover.before import AtBase, Before, BeforeBase
from kubectl_fluxdiff.discover.query import Query
from kubectl_fluxdiff.discover.reach import Reach, differs
from kubectl_fluxdiff.discover.run_setup import RunSetup
from kubectl_fluxdiff.discover.scope import QueryScope
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot, ancestors
from kubectl_fluxdiff.discover.work_list import WorkList
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem, nearest
from kubectl_fluxdiff.model.rendering import Rendering

_MOST_REASONS = 10


class NothingSelectedError(FluxdiffError):
    """No owner matches the query. It has its own type because only some of a run's clusters may have a match."""


def evaluate(setup: RunSetup, scope: QueryScope, before: Before) -> Snapshot:
    """Evaluate the merge, starting from the cluster's live owners or from the cluster's folder."""
    work = WorkList(setup, scope, before)
    work.add_roots(scope.roots)
    while work.advance() or work.add_roots(scope.more_roots(work)):
        pass
    return _required(_freeze(work, scope), setup, scope)


def evaluate_review(
    setup: RunSetup, query: Query, local_sources: Mapping[ObjectId, Path], commit: str, *, exhaustive: bool
) -> tuple[Snapshot, Snapshot]:
    """Evaluate the base and the merge, and render each only as far as the change reaches."""
    reach = Reach(setup, commit, exhaustive=exhaustive, among_others=query.among_others)
    base_scope = QueryScope(setup, query, local_sources, commit=commit)
    scope = QueryScope(setup, query, local_sources, at_base=base_scope.roots)
    base = WorkList(setup, base_scope, BeforeBase(), commit, reach.needs_rendering)
    head = WorkList(setup, scope, AtBase(base.world), None, reach.needs_rendering)
    base.add_roots(base_scope.roots)
    head.add_roots(scope.roots)
    while base.is_pending or head.is_pending:
        # The base goes first, since the merge reads what each owner has applied there.
        if base.is_pending:
            head.wake(base.advance())
        else:
            head.advance()
        # Each way of widening is tried only when the earlier ones have found nothing more to render.
        for widen in (reach.widen, reach.widen_to_lacking, reach.widen_to_remote):
            if not (base.is_pending or head.is_pending):
                widen(base, head)
                head.prefetch()
    earlier, merge = _freeze(base, base_scope), _freeze(head, scope)
    merge = _excusing_old_failures(earlier, merge, roots_too=query.among_others)
    lost = tuple(_lost(earlier, merge))
    if lost:
        return earlier, replace(merge, selected=merge.selected + lost)
    return earlier, _required(merge, setup, scope)


def _freeze(work: WorkList, scope: QueryScope) -> Snapshot:
    members = dict(sorted(work.members.items()))
    selected = scope.query.select(members, scope.subjects(members))
    ids = {member.id for member in selected}
    # An owner that a selected parent leaves behind is already reported among that parent's objects.
    selected = [m for m in selected if not (m.left_behind and m.parent in ids)]
    parents = {a.id: a for m in selected if m.id not in scope.fixed for a in ancestors(m, members) if a.id not in ids}
    problems = (
        *scope.problems,
        *(problem for parent in parents.values() for problem in _about_parent(parent, work.before)),
    )
    sources = {root.source for root in scope.roots if isinstance(root, Kustomization) and not work.world.cluster}
    given = {*sources, *scope.locations.sources, *scope.locations.fallbacks}
    return Snapshot(members, work.world.declarations.all(), tuple(selected), problems, frozenset(given))


def _about_parent(parent: Evaluation, before: Before) -> Iterator[Problem]:
    """Warn of a parent that failed or is suspended. It is not in the report, but its state changes the answer."""
    name = parent.owner.shown_id.key
    if parent.failed:
        yield Problem.warning(f"its parent {name} could not be rendered, so its live spec was used: {_error(parent)}")
    if parent.owner.is_suspended or before.keeps_specs(parent.owner):
        yield Problem.warning(f"its parent {name} is suspended: a new spec waits until that is resumed")


def _excusing_old_failures(base: Snapshot, merge: Snapshot, *, roots_too: bool) -> Snapshot:
    """An owner that fails at the base, and that the change leaves alone, is skipped: it must not fail the branch."""

    def excused(member: Evaluation) -> Evaluation:
        old = base.members.get(member.id)
        if not (member.failed and old and old.failed) or differs(old, member) or member.producer.reported_with_parent:
            return member
        # A root that fails leaves nothing to compare, as when kustomize is missing, unless there are other clusters.
        is_root = not any(link.rendering for link in merge.ancestors(member))
        is_in_files = all(problem.file for problem in member.problems if problem.is_error)
        if old.problems != member.problems or (is_root and not (roots_too and is_in_files)):
            return member
        return replace(member, rendering=None, skip_reason=f"it is broken at the base too: {_error(member)}")

    members = {id: excused(member) for id, member in merge.members.items()}
    return replace(merge, members=members, selected=tuple(members[member.id] for member in merge.selected))


def _lost(base: Snapshot, merge: Snapshot) -> Iterator[Evaluation]:
    """Yield the owners that are selected at the base, and that the merge would otherwise not mention at all."""
    selected = {member.id for member in (*base.selected, *merge.selected)}
    for old in base.selected:
        if old.id in merge.members or old.parent in selected:
            continue
        survivor = next((merge.members[a.id] for a in base.ancestors(old) if a.id in merge.members), None)
        if survivor and survivor.left_behind:
            yield Evaluation(old.producer, old.owner, skip_reason=survivor.skip_reason)
        else:
            unsure = Problem.error("it may have left the checkout, but its parent could not be rendered in full")
            yield Evaluation(old.producer, old.owner, rendering=Rendering.failure(unsure))


def _required(snapshot: Snapshot, setup: RunSetup, scope: QueryScope) -> Snapshot:
    """Return the snapshot if it has something to show. Otherwise raise an error that says what was sought."""
    selected, query, kind = snapshot.selected, scope.query, scope.query.kind.name
    missing = sorted(set(query.names) - {id.name for id in scope.subjects(snapshot.members)})
    shown = any(
        m.rendering or m.removed or m.recipe or m.left_behind or (query.names and m.owner.cluster) for m in selected
    )
    if shown and not (missing and setup.cluster):
        return snapshot
    failures = [member for member in snapshot.members.values() if member.failed][:_MOST_REASONS]
    reasons = "".join(f"\n  {m.owner.shown_id.key}: {m.skip_reason}" for m in selected[:_MOST_REASONS] if m.skip_reason)
    reasons += "".join(f"\n  {m.owner.shown_id.key} could not be rendered: {_error(m)}" for m in failures)
    if missing:
        raise NothingSelectedError(
            absent(missing[0], query, snapshot.members.values(), live=bool(setup.cluster)) + reasons
        )
    limits = f" in the namespace {query.only_namespace}" if query.only_namespace else ""
    if query.selector:
        limits += " with those labels"
    raise NothingSelectedError(
        f"found no {kind}{limits} whose source is this checkout, by its git remotes "
        f"({', '.join(setup.checkout.remotes) or 'it has none'}) or by --local-sources{reasons}"
    )


def absent(name: str, query: Query, members: Iterable[Evaluation], *, live: bool = False) -> str:
    """Word the error for a name that was not found, with a hint at another namespace or a similar name."""
    where = "the cluster or the checkout" if live else "the checkout"
    ids = [member.owner.shown_id for member in members if member.id.type == query.kind]
    elsewhere = [f"; try -n {id.namespace}" for id in ids if id.name == name]
    hint = next(iter(elsewhere), "") or nearest(name, (id.name for id in ids))
    return f"no {query.kind.name} {name} in {where} (namespace {' or '.join(query.namespaces)}){hint}"


def _error(member: Evaluation) -> str:
    assert member.rendering is not None
    problem = next(problem for problem in member.rendering.problems if problem.is_error)
    return f"{problem.file}: {problem.message}" if problem.file else problem.message

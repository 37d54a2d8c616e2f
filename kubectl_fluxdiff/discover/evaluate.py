"""From a query to snapshots."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from kubectl_fluxdiff.discover.before import AtBase, Before, BeforeBase
from kubectl_fluxdiff.discover.query import Query
from kubectl_fluxdiff.discover.reach import Reach
from kubectl_fluxdiff.discover.scope import QueryScope
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot, ancestors
from kubectl_fluxdiff.discover.work_list import RootsAlone, Setting, WorkList
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.sources.resolver import Locations

_MOST_REASONS = 10
_NO_OWNER = ObjectId("", "", "", "")


def evaluate(setting: Setting, scope: QueryScope, before: Before) -> Snapshot:
    """The merge, from the cluster's owners or from the cluster's folder."""
    work = WorkList(setting, scope, before)
    work.add_roots(scope.roots)
    while work.advance() or work.add_roots(scope.more_roots(work)):
        pass
    return _required(_freeze(work, scope), setting, scope)


def evaluate_review(
    setting: Setting, query: Query, local_sources: Mapping[ObjectId, Path], commit: str, *, exhaustive: bool
) -> tuple[Snapshot, Snapshot]:
    """The base and the merge, each rendered as far as the change reaches."""
    reach = Reach(setting, commit, exhaustive=exhaustive)
    base_scope, scope = (QueryScope(setting, query, local_sources, commit=side) for side in (commit, None))
    base = WorkList(setting, base_scope, BeforeBase(), commit, reach.needs_rendering)
    head = WorkList(setting, scope, AtBase(base.world), None, reach.needs_rendering)
    base.add_roots(base_scope.roots)
    head.add_roots(scope.roots)
    while base.is_pending or head.is_pending:
        # The base goes first, since the merge reads what each owner has applied there.
        if base.is_pending:
            head.wake(base.advance())
        else:
            head.advance()
        for widen in (reach.widen, reach.widen_to_remote):
            if not (base.is_pending or head.is_pending):
                widen(base, head)
    earlier, merge = _freeze(base, base_scope), _freeze(head, scope)
    lost = tuple(_lost(earlier, merge))
    return earlier, replace(merge, selected=merge.selected + lost) if lost else _required(merge, setting, scope)


def evaluate_attached(setting: Setting, overlay: Rendering, local_sources: Mapping[ObjectId, Path]) -> list[Evaluation]:
    """The releases of a plain overlay, which has no owner to declare them."""
    work = WorkList(setting, RootsAlone(Locations(local_sources), {}), Before())
    work.world.declarations.replace(_NO_OWNER, overlay.by_id)
    producers = {kind: producer for kind, producer in setting.producers.items() if producer.reported_with_parent}
    declared = (rendered for rendered in overlay.objects if rendered.id.type in producers and not rendered.skip_reason)
    roots = [producers[rendered.id.type].owner(rendered.content, rendered.masked) for rendered in declared]
    work.add_roots(roots)
    while work.advance():
        pass
    return [work.members[root.id] for root in roots]


def _freeze(work: WorkList, scope: QueryScope) -> Snapshot:
    members = dict(sorted(work.members.items()))
    selected = scope.query.select(members, scope.subject(members))
    ids = {member.id for member in selected}
    # A selected parent's pruning tells what becomes of an owner that it leaves behind.
    selected = [m for m in selected if not (m.left_behind and m.parent in ids)]
    parents = {a.id: a for m in selected if m.id not in scope.fixed for a in ancestors(m, members) if a.id not in ids}
    problems = (*scope.problems, *(problem for parent in parents.values() for problem in _about_parent(parent)))
    return Snapshot(members, work.world.declarations.all(), tuple(selected), problems)


def _about_parent(parent: Evaluation) -> Iterator[Problem]:
    """A parent that is not selected is not reported, but its state changes the answer."""
    name = parent.owner.shown_id.key
    if parent.failed:
        yield Problem.warning(f"its parent {name} could not be rendered, so its live spec was used: {_error(parent)}")
    if parent.owner.is_suspended:
        yield Problem.warning(f"its parent {name} is suspended: a new spec waits until that is resumed")


def _lost(base: Snapshot, merge: Snapshot) -> Iterator[Evaluation]:
    """The owners that are selected at the base, and that the merge says nothing of, not even through a parent."""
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


def _required(snapshot: Snapshot, setting: Setting, scope: QueryScope) -> Snapshot:
    """Raises where there is nothing to show, with what was sought."""
    selected, query = snapshot.selected, scope.query
    if any(member.rendering or member.removed or member.recipe or member.left_behind for member in selected):
        return snapshot
    if query.name and selected and selected[0].owner.cluster:
        return snapshot
    failures = [member for member in snapshot.members.values() if member.failed][:_MOST_REASONS]
    reasons = "".join(f"\n  {m.owner.shown_id.key}: {m.skip_reason}" for m in selected[:_MOST_REASONS])
    reasons += "".join(f"\n  {m.owner.shown_id.key} could not be rendered: {_error(m)}" for m in failures)
    kind = query.kind.name
    if query.name and not selected and not (query.selector and scope.subject(snapshot.members)):
        where = "the cluster or the checkout" if setting.cluster else "the checkout"
        raise FluxdiffError(f"no {kind} {query.name} in {where} (namespace {' or '.join(query.namespaces)}){reasons}")
    limits = f" in the namespace {query.only_namespace}" * bool(query.only_namespace)
    limits += " with those labels" * bool(query.selector)
    raise FluxdiffError(
        f"found no {kind}{limits} whose source is this checkout, by its git remotes "
        f"({', '.join(setting.checkout.remotes) or 'it has none'}) or by --local-sources{reasons}"
    )


def _error(member: Evaluation) -> str:
    assert member.rendering is not None
    problem = next(problem for problem in member.rendering.problems if problem.is_error)
    return f"{problem.file}: {problem.message}" if problem.file else problem.message

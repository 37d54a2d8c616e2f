"""From a settled work list to the snapshot of what the user asked about."""

from collections.abc import Iterable, Iterator, Sequence

from kubectl_fluxdiff.engine.query import Query
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.scope import Scope
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot, ancestors
from kubectl_fluxdiff.engine.state import State
from kubectl_fluxdiff.engine.work_list import WorkList
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.problems import Problem, did_you_mean
from kubectl_fluxdiff.support.errors import FluxdiffError

_MOST_REASONS = 10


class NothingSelectedError(FluxdiffError):
    """No owner matches the query. It has its own type because only some of a run's clusters may have a match."""


def freeze(work: WorkList) -> Snapshot:
    scope = work.scope
    assert scope.query is not None
    evaluations = dict(sorted(work.evaluations.items()))
    selected = scope.query.select(evaluations, scope.subjects(evaluations))
    ids = {evaluation.id for evaluation in selected}
    # An owner that a selected parent leaves behind is already reported among that parent's objects.
    selected = [e for e in selected if not (e.left_behind and e.parent in ids)]
    parents = {
        a.id: a for e in selected if e.id not in scope.fixed for a in ancestors(e, evaluations) if a.id not in ids
    }
    problems = (
        *_about_sources(work),
        *scope.problems,
        *(problem for parent in parents.values() for problem in _about_parent(parent, work.before)),
    )
    sources = {root.source for root in scope.roots if isinstance(root, Kustomization) and not work.world.cluster}
    given = {*sources, *scope.locations.sources, *scope.locations.fallbacks}
    declared = work.world.declarations.all()
    return Snapshot(
        evaluations,
        declared,
        tuple(selected),
        problems,
        frozenset(given),
        is_whole=scope.is_whole,
        flux=work.flux,
        earlier_flux=work.running_flux or work.flux,
    )


def _about_sources(work: WorkList) -> list[Problem]:
    resolvers = filter(None, {work.reads[id].sources for id in work.evaluations})
    warnings = {warning for sources in resolvers for warning in sources.warnings()}
    return [Problem("warning", warning, about_run=True) for warning in sorted(warnings)]


def _about_parent(parent: Evaluation, before: State) -> Iterator[Problem]:
    """Warn of a parent that failed or is suspended. It is not in the report, but its state changes the answer."""
    name = parent.owner.shown_id.key
    if parent.failed:
        yield Problem.warning(f"its parent {name} could not be rendered, so its live spec was used: {parent.error}")
    if parent.owner.is_suspended or before.keeps_specs(parent.owner):
        yield Problem.warning(f"its parent {name} is suspended: a new spec waits until that is resumed")


def required(snapshot: Snapshot, setup: RunSetup, scope: Scope) -> Snapshot:
    """Return the snapshot if it has something to show. Otherwise raise an error that says what was sought."""
    assert scope.query is not None
    selected, query, kind = snapshot.selected, scope.query, scope.query.kind.name
    missing = sorted(set(query.names) - {id.name for id in scope.subjects(snapshot.evaluations)})
    shown = any(
        e.rendering or e.removed or e.recipe or e.left_behind or (query.names and e.owner.cluster) for e in selected
    )
    if shown and not (missing and setup.cluster):
        return snapshot
    failures = [evaluation for evaluation in snapshot.evaluations.values() if evaluation.failed][:_MOST_REASONS]
    reasons = "".join(f"\n  {e.owner.shown_id.key}: {e.skip_reason}" for e in selected[:_MOST_REASONS] if e.skip_reason)
    reasons += "".join(f"\n  {e.owner.shown_id.key} could not be rendered: {e.error}" for e in failures)
    if missing:
        raise NothingSelectedError(
            absent(missing[0], query, snapshot.evaluations.values(), live=bool(setup.cluster)) + reasons
        )
    limits = f" in the namespace {query.only_namespace}" if query.only_namespace else ""
    if query.selector:
        limits += " with those labels"
    raise NothingSelectedError(
        f"found no {kind}{limits} whose source is this checkout, by its git remotes "
        f"({', '.join(setup.checkout.remotes) or 'it has none'}) or by --local-sources{reasons}"
    )


def absent(name: str, query: Query, evaluations: Iterable[Evaluation], *, live: bool = False) -> str:
    """Word the error for a name that was not found, with a hint at another namespace or a similar name."""
    where = "the cluster or the checkout" if live else "the checkout"
    ids = [evaluation.owner.shown_id for evaluation in evaluations if evaluation.id.type == query.kind]
    elsewhere = [f"; try -n {id.namespace}" for id in ids if id.name == name]
    hint = next(iter(elsewhere), "") or did_you_mean(name, (id.name for id in ids))
    return f"no {query.kind.name} {name} in {where} (namespace {' or '.join(query.namespaces)}){hint}"


def require_names(query: Query, snapshots: Sequence[Snapshot]) -> None:
    if missing := set(query.names) - {evaluation.id.name for snapshot in snapshots for evaluation in snapshot.selected}:
        raise FluxdiffError(absent(min(missing), query, (e for own in snapshots for e in own.evaluations.values())))

"""Which owners a run evaluates, and where it begins."""

from collections.abc import Iterable, Mapping
from dataclasses import field, replace

from kubectl_fluxdiff.engine.producer import Producer
from kubectl_fluxdiff.engine.query import Evaluations, Query, read_spec_file
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.snapshot import Evaluation, ancestors
from kubectl_fluxdiff.kinds.kustomization.owner import not_in_crd
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.sources.resolver import Locations
from kubectl_fluxdiff.support.records import record


@record
class Scope:
    query: Query | None = None
    """With none, the roots are evaluated alone."""
    roots: tuple[Owner, ...] = ()
    locations: Locations = field(default_factory=Locations)
    fixed: Mapping[ObjectId, Owner] = field(default_factory=dict)
    """The specs that the user gave, which override the declared and the live ones."""
    named: frozenset[ObjectId] = frozenset()
    """The owners that the user named, as far as they are known before rendering."""
    is_whole: bool = False
    problems: tuple[Problem, ...] = ()
    reached: frozenset[ObjectId] = frozenset()
    """Those to evaluate among the owners that are evaluated on demand."""

    @classmethod
    def of(cls, setup: RunSetup, query: Query, commit: str | None, found: Iterable[ObjectId] = ()) -> "Scope":
        """The part of a scope that the command line settles. `found` are the named owners that the state has."""
        fixed: list[Owner] = []
        problems = []
        if query.root:
            fixed = list(filter(None, [query.root(commit)]))
        elif query.kustomization_file:
            fixed = [read_spec_file(query.kustomization_file, query.candidates(query.names[0]))]
            problems = [replace(problem, kustomization=fixed[0].id.key) for problem in not_in_crd(fixed[0].manifest)]
        named = frozenset([*found, *(owner.id for owner in fixed)])
        located = named or [id for name in query.names for id in query.candidates(name)]
        folders = dict.fromkeys(located, query.path) if query.path else {}
        found_all = query.root or (query.names and len(named) == len(query.names))
        locations = Locations(setup.local_sources, folders, fallbacks=setup.fallback_sources)
        return cls(query, tuple(fixed), locations, {o.id: o for o in fixed}, named, not found_all, tuple(problems))

    def subjects(self, evaluations: Evaluations) -> set[ObjectId]:
        """Return the owners that the user named, including those that only rendering has revealed."""
        assert self.query is not None
        sought = set(self.query.names) - {id.name for id in self.named}
        return {*self.named, *filter(None, (self.query.find(name, evaluations) for name in sought))}

    def follows(self, parent: Evaluation, child: Producer, evaluations: Evaluations) -> bool:
        """Whether to evaluate an owner that `parent` declares. `child` is the producer of its kind."""
        if self.is_whole or self.query is None:
            return self.is_whole
        if child.reported_with_parent and self.query.covers(parent, evaluations, self.named):
            return True
        return self.query.recursive and any(link.id in self.named for link in (parent, *ancestors(parent, evaluations)))

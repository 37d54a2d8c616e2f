"""The Kustomizations of a run. They declare each other's specs, sources and variables, so rendering repeats."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from kubectl_fluxdiff import limits
from kubectl_fluxdiff.adapters.trees import Entry
from kubectl_fluxdiff.concurrency import parallel_map
from kubectl_fluxdiff.discover.catalog import Catalog
from kubectl_fluxdiff.discover.hashed_names import adopt_names
from kubectl_fluxdiff.discover.member import Member
from kubectl_fluxdiff.discover.sources import NotLocalError, Sources
from kubectl_fluxdiff.discover.spec_check import check_spec
from kubectl_fluxdiff.discover.variables import variables_of
from kubectl_fluxdiff.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import (
    CONFIG_MAP,
    SECRET,
    ObjectId,
    exclusion_marker,
    is_marked,
    labelled_owner,
    version_of,
)
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.render.post_build import inherited_secrets
from kubectl_fluxdiff.render.renderer import Renderer
from kubectl_fluxdiff.sanitizer.text import KnownSecrets

_ROUNDS = 3 * limits.KUSTOMIZATION_DEPTH


class Fleet:
    def __init__(self, renderer: Renderer, catalog: Catalog, sources: Sources, given: Mapping[str, str]) -> None:
        self.renderer = renderer
        self.catalog = catalog
        self.sources = sources
        self.given = given
        self.members: dict[ObjectId, Member] = {}
        self.live: dict[ObjectId, Kustomization] = {}
        self.roots: dict[ObjectId, Kustomization] = {}
        """Where the search starts, each with the spec that serves unless a member declares another."""
        self.fixed: dict[ObjectId, Kustomization] = {}
        """Specs from the user, which beat any other."""
        self.skips_other_clusters = False
        self.follows_children: Callable[[Member], bool] = lambda _: True
        self.needs_rendering: Callable[[Member], bool] = lambda _: True
        self.applied_by: Callable[[Member], Collection[ObjectId]] = lambda member: (
            member.live.inventory if member.live else ()
        )
        self.on_progress: Callable[[int], None] = lambda _: None
        self._renderings: dict[ObjectId, tuple[object, Rendering]] = {}
        self._declarers: dict[ObjectId, ObjectId] = {}

    def add_live(self, kustomizations: Iterable[Kustomization]) -> None:
        for kustomization in kustomizations:
            self.live[kustomization.id] = self.roots[kustomization.id] = kustomization

    def settle(self) -> None:
        for _ in range(_ROUNDS):
            prepared = [self._prepare(member) for member in self._candidates()]
            stale = [member for member in prepared if self._is_stale(member)]
            parallel_map(self._render, stale)
            members = {member.id: self._with_rendering(member) for member in prepared}
            settled = not stale and members == self.members
            self.members = members
            if settled:
                return
            self._publish()
        raise FluxdiffError("the Kustomizations keep changing each other's specs or variables, and never settle")

    def ancestors(self, member: Member) -> Iterator[Member]:
        seen = {member.id}
        while member.parent in self.members and member.parent not in seen:
            member = self.members[member.parent]
            seen.add(member.id)
            yield member

    def likely_inputs(self, member: Member) -> list[bytes]:
        """The files of its build or, where those cannot be listed, the manifests in its folder."""
        target = member.target
        with contextlib.suppress(FluxdiffError):
            return list(self.renderer.plan(target).files.values()) if target else []
        with contextlib.suppress(FluxdiffError):
            if target and target.tree.kind(target.folder) is Entry.FOLDER:
                return [
                    target.tree.read(path)
                    for path in target.tree.walk(target.folder)
                    if path.endswith((".yaml", ".yml"))
                ]
        return []

    def version_of(self, id: ObjectId) -> str | None:
        declared = self.catalog.declared.get(id)
        return version_of(declared.content) if declared else None

    def _candidates(self) -> list[Member]:
        """The roots whose turn it is, and whatever the renderings so far lead to."""
        waiting = {id for id, root in self.roots.items() if self._waits_for_parent(root)}
        if not self.roots.keys() - waiting - self.members.keys():
            waiting = {id for id in waiting if not self._in_cycle(id)}
        order = [id for id in self.roots if id not in waiting]
        seen = set(order)
        for id in order:
            member = self.members.get(id)
            for child in member.children() if member and self.follows_children(member) else ():
                if child.id not in seen and child.id in self.catalog.declared:
                    seen.add(child.id)
                    order.append(child.id)
        return [self._candidate(id) for id in order]

    def _waits_for_parent(self, root: Kustomization) -> bool:
        parent = labelled_owner(root.manifest)
        return parent != root.id and parent in self.roots and parent not in self.members and root.id not in self.members

    def _in_cycle(self, start: ObjectId) -> bool:
        id: ObjectId | None = start
        for _ in self.roots:
            id = labelled_owner(self.roots[id].manifest) if id in self.roots else None
            if id in (start, None):
                break
        return id == start

    def _candidate(self, id: ObjectId) -> Member:
        live, declared = self.live.get(id), self.catalog.declared.get(id)
        parent = self._declarers.get(id) or (labelled_owner(live.manifest) if live else None)
        if id in self.fixed:
            return Member(self.fixed[id], live, parent)
        if declared and not declared.skip_reason and not (live and _is_left_alone(declared, live)):
            return Member(self._declared_kustomization(declared), live, parent)
        member = Member(self.roots[id], live, parent)
        return replace(member, removed=declared is None and self._is_removed(member))

    def _declared_kustomization(self, declared: RenderedObject) -> Kustomization:
        """The last round's, if nothing has changed: it has worked out its properties already."""
        known = self.members[declared.id].kustomization if declared.id in self.members else None
        return (
            known if known and known.manifest is declared.content else Kustomization(declared.content, declared.masked)
        )

    def _is_removed(self, member: Member) -> bool:
        parent = self.members.get(member.parent) if member.parent else None
        if not (member.live and parent and parent.live and member.id in parent.live.inventory):
            return False
        if member.id in (parent.id, *(ancestor.id for ancestor in self.ancestors(parent))):
            return False
        if parent.removed:
            return not (parent.live.reason_to_orphan() or parent.live.reason_to_spare(member.live.manifest))
        return parent.is_complete and not parent.kustomization.reason_to_keep(member.live.manifest)

    def _prepare(self, member: Member) -> Member:
        """Find what a member is built from."""
        kustomization = member.kustomization
        if member.removed:
            return member
        if kustomization.spec.get("kubeConfig") and self.skips_other_clusters:
            reason = (
                "spec.kubeConfig sends its objects to another cluster; to diff it there, pass --context, "
                "--ignore-not-found and --kustomization-file with a copy that lacks spec.kubeConfig"
            )
            return replace(member, skip_reason=reason)
        try:
            check_spec(kustomization)
            target = self.sources.target(kustomization)
            self._check_depth(member)
            return replace(member, target=target, variables=variables_of(kustomization, self.catalog, self.given))
        except ClusterError:
            raise
        except FluxdiffError as error:
            message = KnownSecrets(inherited_secrets(kustomization)).hide_in_message(error.message)
            if not isinstance(error, NotLocalError):
                return replace(member, rendering=Rendering.failure(Problem.error(message, error.file, error.line)))
            # One that points its own source elsewhere does so from this checkout, and that is the change to show.
            earlier = self.members.get(member.id)
            repoints = earlier and earlier.rendering and kustomization.source in earlier.rendering.by_id
            return earlier if earlier and repoints else replace(member, skip_reason=message)

    def _check_depth(self, member: Member) -> None:
        chain = [ancestor.kustomization for ancestor in self.ancestors(member)]
        if len(chain) >= limits.KUSTOMIZATION_DEPTH:
            raise FluxdiffError(f"Kustomizations nest deeper than the limit of {limits.KUSTOMIZATION_DEPTH}")
        own = member.kustomization
        if (
            sum((k.source, k.path) == (own.source, own.path) for k in chain)
            >= limits.KUSTOMIZATIONS_OF_ONE_PATH_IN_A_CHAIN
        ):
            raise FluxdiffError(
                f"{own.shown_path} keeps creating Kustomizations of itself under new names, past the limit"
            )

    def _is_stale(self, member: Member) -> bool:
        rendered_from = self._renderings.get(member.id, (None,))[0]
        return member.target is not None and rendered_from != _inputs(member) and self.needs_rendering(member)

    def _render(self, member: Member) -> None:
        assert member.target is not None
        self._renderings[member.id] = (_inputs(member), self.renderer.render(member.target, member.variables))
        self.on_progress(len(self._renderings))

    def _with_rendering(self, member: Member) -> Member:
        rendered_from, rendering = self._renderings.get(member.id, (None, None))
        if member.target is None or rendering is None or rendered_from != _inputs(member):
            return member
        return replace(member, rendering=adopt_names(rendering, self.applied_by(member)))

    def _publish(self) -> None:
        """Let the next round see what this one declares."""
        declared: dict[ObjectId, RenderedObject] = {}
        declarers = {}
        for member in self.members.values():
            for rendered in self._declarations(member):
                if declared.setdefault(rendered.id, rendered) is rendered:
                    declarers[rendered.id] = member.id
        self._declarers = declarers
        self.catalog.declare(declared)
        self.catalog.pruned = frozenset(
            id
            for member in self.members.values()
            if member.live and member.is_complete
            for id in member.live.inventory
            if id.type in (CONFIG_MAP, SECRET) and id not in declared and id in self.catalog.consulted
            if (live := self.catalog.live(id)) and not member.kustomization.reason_to_keep(live)
        )

    def _declarations(self, member: Member) -> Iterable[RenderedObject]:
        if member.kustomization.spec.get("kubeConfig"):
            return ()
        if member.rendering and not member.rendering.failed:
            return member.objects
        # What it said of itself may be why it fails now. Taking that back would mend it, and so on for ever.
        own = (member.id, member.kustomization.source, *(id for id, _ in member.kustomization.variable_sources))
        return [self.catalog.declared[id] for id in own if self._declarers.get(id) == member.id]


def _inputs(member: Member) -> object:
    assert member.target is not None
    kustomization = member.kustomization
    return (member.target.tree, member.target.folder, kustomization.spec, kustomization.masked, member.variables)


def _is_left_alone(declared: RenderedObject, live: Kustomization) -> bool:
    markers = exclusion_marker(declared.content) or exclusion_marker(live.manifest)
    return bool(markers) or is_marked(declared.content, "ssa", "IfNotPresent")

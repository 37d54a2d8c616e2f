"""`Fleet` and `Member`: the Kustomizations of a snapshot."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import field, replace

from kubectl_fluxdiff.discover.before import Before, InCluster
from kubectl_fluxdiff.discover.query import Query
from kubectl_fluxdiff.discover.run_setup import RunSetup
from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.discover.work_list import WorkList
from kubectl_fluxdiff.documents import FieldPath, Json
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import HELM_RELEASE, KUSTOMIZATION, ObjectId, version_of
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.released.catalog import Catalog, Sources
from kubectl_fluxdiff.render.hashed_names import adopt_names
from kubectl_fluxdiff.render.kustomization_producer import KustomizationProducer, KustomizationRecipe
from kubectl_fluxdiff.render.producer import Producer
from kubectl_fluxdiff.render.renderer import Renderer
from kubectl_fluxdiff.render.substitute import Variables
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sources.resolver import Locations, Target
from kubectl_fluxdiff.trace.workspace import Workspace


@record
class Member:
    """One Kustomization of a run, with all that was learned about it."""

    kustomization: Kustomization
    live: Kustomization | None = None
    parent: ObjectId | None = None
    target: Target | None = None
    variables: Variables = field(default_factory=Variables)
    rendering: Rendering | None = None
    skip_reason: str | None = None
    removed: bool = False

    @property
    def id(self) -> ObjectId:
        return self.kustomization.id

    @property
    def objects(self) -> tuple[RenderedObject, ...]:
        return self.rendering.objects if self.rendering else ()

    @property
    def shown_path(self) -> str:
        if self.target is None or self.target.folder == self.kustomization.folder:
            return self.kustomization.shown_path
        return f"./{self.target.folder}"

    @property
    def is_complete(self) -> bool:
        return self.rendering is not None and self.rendering.gap is None

    def children(self) -> list[RenderedObject]:
        return [rendered for rendered in self.objects if rendered.id.type == KUSTOMIZATION and not rendered.skip_reason]


class Fleet:
    """`trace` takes one too, and uses its `workspace`."""

    def __init__(self, renderer: Renderer, catalog: Catalog, sources: Sources, given: Mapping[str, str]) -> None:
        self.renderer = renderer
        self.catalog = catalog
        self.sources = sources
        self.given = given
        self.members: dict[ObjectId, Member] = {}
        self.live: dict[ObjectId, Kustomization] = {}
        self.roots: dict[ObjectId, Kustomization] = {}
        self.fixed: dict[ObjectId, Kustomization] = {}
        self.skips_other_clusters = False
        self.follows_children: Callable[[Member], bool] = lambda _: True
        self.needs_rendering: Callable[[Member], bool] = lambda _: True
        self.applied_by: Callable[[Member], Collection[ObjectId]] = lambda _: ()
        self.on_progress: Callable[[int], None] = lambda _: None
        # A run has one registry of secrets, and the renderer is the only argument that leads to it.
        self.secrets = renderer._seen
        self.producer = KustomizationProducer(renderer=renderer, given=given)
        self.wired = RunSetup(producers={}, checkout=sources.checkout, secrets=self.secrets, cluster=catalog.cluster)
        """`Wiring` puts its own here, which adds the other kinds of owner. Those are evaluated, but are no members."""
        self.snapshot = Snapshot(members={}, declared={})
        self.gate = Gate(self.secrets)
        self.query = Query()
        """What the fleet was opened for, so that it can be evaluated again together with its releases."""

    def setup(self, *others: Producer, for_diff: bool = False) -> RunSetup:
        """Releases are rendered only where the caller brings a renderer for them, in `others`."""
        wired = (producer for producer in self.wired.producers.values() if producer.kind != HELM_RELEASE)
        return replace(
            self.wired,
            producers={producer.kind: producer for producer in (*wired, self.producer, *others)},
            for_diff=for_diff or self.skips_other_clusters,
            on_progress=self.on_progress,
        )

    def in_cluster(self) -> InCluster | None:
        if (cluster := self.catalog.cluster) is None:
            return None
        return InCluster(cluster=cluster, producers=self.setup().producers, secrets=self.secrets)

    def add_live(self, kustomizations: Iterable[Kustomization]) -> None:
        for kustomization in kustomizations:
            self.live[kustomization.id] = self.roots[kustomization.id] = kustomization

    def settle(self) -> None:
        work = WorkList(
            setup=self.setup(),
            scope=_FleetScope(self),
            before=self.in_cluster() or Before(),
            commit=self.sources.commit,
            needs_rendering=lambda owner: owner.id.type != KUSTOMIZATION or self.needs_rendering(self.member_of(owner)),
        )
        work.add_roots(self.roots.values())
        while work.advance():
            pass
        self.record(Snapshot(members=work.members, declared=work.world.declarations.all()))

    def record(self, snapshot: Snapshot) -> None:
        """Take the result of an evaluation as the state of this fleet."""
        self.snapshot = snapshot
        self.gate = Gate(self.secrets, (member.rendering for member in snapshot.members.values() if member.rendering))
        self.members = {
            id: self.member_of(member) for id, member in snapshot.members.items() if id.type == KUSTOMIZATION
        }
        self.catalog.record(snapshot, self.secrets)
        for member in self.members.values():
            self.sources.locate(member.kustomization)
            self.live |= {member.id: member.live} if member.live else {}

    def member_of(self, evaluation: Evaluation) -> Member:
        """Released callers print a member's messages as they are, so those pass the gate here."""
        owner, before, recipe = evaluation.owner, evaluation.before, evaluation.recipe
        assert isinstance(owner, Kustomization)
        member = Member(
            kustomization=owner,
            live=before if self.catalog.cluster and isinstance(before, Kustomization) else None,
            parent=evaluation.parent,
            skip_reason=evaluation.skip_reason and self.gate.message(evaluation.skip_reason),
            removed=evaluation.removed,
        )
        if isinstance(recipe, KustomizationRecipe):
            member = replace(member, target=recipe.target, variables=recipe.variables)
        if evaluation.rendering is None or evaluation.removed:
            return member
        rendering = adopt_names(evaluation.rendering, self.applied_by(member))
        return replace(member, rendering=printable(rendering, self.gate))

    def ancestors(self, member: Member) -> Iterator[Member]:
        start = Evaluation(producer=self.producer, owner=member.kustomization, parent=member.parent)
        return (self.members[link.id] for link in self.snapshot.ancestors(start) if link.id in self.members)

    def likely_inputs(self, member: Member) -> list[bytes]:
        """The files of its build or, where those cannot be listed, the manifests in its folder."""
        if (target := member.target) is None:
            return []
        with contextlib.suppress(FluxdiffError):
            return list(self.renderer.plan(target).files.values())
        with contextlib.suppress(FluxdiffError):
            paths = target.tree.walk(target.folder) if target.tree.kind(target.folder) else ()
            return [target.tree.read(path) for path in paths if path.endswith((".yaml", ".yml"))]
        return []

    def version_of(self, id: ObjectId) -> str | None:
        declared = self.catalog.declared.get(id)
        return version_of(declared.content) if declared else None

    @property
    def workspace(self) -> Workspace:
        return Workspace(setup=self.setup(), renderer=self.renderer, locations=self.sources.locations)

    def unproven_values(self, manifest: Json, fields: Iterable[FieldPath]) -> Iterator[str]:
        return self.workspace.unproven_values(manifest, fields)


def printable(rendering: Rendering, gate: Gate) -> Rendering:
    conditions = tuple(replace(found, message=gate.message(found.message)) for found in rendering.conditions)
    return replace(rendering, problems=tuple(map(gate.problem, rendering.problems)), conditions=conditions)


@record
class _FleetScope:
    fleet: Fleet

    @property
    def locations(self) -> Locations:
        return self.fleet.sources.locations

    @property
    def fixed(self) -> Mapping[ObjectId, Owner]:
        return self.fleet.fixed

    def follows(self, parent: Evaluation, child: ObjectId, members: Mapping[ObjectId, Evaluation]) -> bool:
        return parent.id.type != KUSTOMIZATION or self.fleet.follows_children(self.fleet.member_of(parent))

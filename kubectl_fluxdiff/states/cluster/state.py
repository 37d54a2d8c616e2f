"""The cluster as a state."""

import contextlib
import copy
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING

from kubectl_fluxdiff.engine.inputs import entries_of
from kubectl_fluxdiff.engine.on_demand import Edits, reached_owners
from kubectl_fluxdiff.engine.producer import Applied
from kubectl_fluxdiff.engine.query import Query
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.scope import Scope
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot, by_cluster
from kubectl_fluxdiff.engine.state import Predictor, State, Transition
from kubectl_fluxdiff.engine.unreached import skipping_unreached
from kubectl_fluxdiff.engine.work_list import WorkList
from kubectl_fluxdiff.kinds.fluxinstance.owner import FluxInstance
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.controllers import Flux
from kubectl_fluxdiff.model.objects import SECRET, ObjectId, labelled_owners
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import CHANGES
from kubectl_fluxdiff.sanitizer.twins import copy_hider
from kubectl_fluxdiff.states.cluster.live_owners import live_flux, live_instances
from kubectl_fluxdiff.states.cluster.objects import LiveObjects
from kubectl_fluxdiff.states.cluster.provenance import Provenance, evaluate_past, open_revisions
from kubectl_fluxdiff.states.cluster.roots import LiveRoots
from kubectl_fluxdiff.support.concurrency import Once, parallel_map, warm_up
from kubectl_fluxdiff.support.documents import Json, dig, leaves, merge_maps, same
from kubectl_fluxdiff.support.errors import ApiError

if TYPE_CHECKING:
    from kubectl_fluxdiff.states.cluster.predictor import ClusterPredictor


class ClusterState(State):
    def __init__(self, setup: RunSetup) -> None:
        assert setup.cluster is not None
        self.cluster = setup.cluster
        self._setup = setup
        self._producers = setup.producers
        self._secrets = setup.secrets
        self._owners: Once[Owner | None] = Once()
        self._applied: Once[Applied] = Once()
        self._objects = LiveObjects(self.cluster, [])

    @property
    def instances(self) -> list[FluxInstance]:
        return live_instances(self.cluster)

    @cached_property
    def flux(self) -> Flux | None:
        return live_flux(self.cluster)

    def owner(self, id: ObjectId) -> Owner | None:
        """Return the live owner, or None if it does not exist or the user may not read it."""
        return self._owners.get(id, lambda: self._read(id)) if id.type in self._producers else None

    def parent(self, id: ObjectId) -> ObjectId | None:
        owners = labelled_owners(self._manifest(id) or {})
        return next((owner for owner in owners if owner.type in self._producers), None)

    def applied(self, owner: Owner) -> Applied:
        key = (owner.id, None if self.owner(owner.id) else repr(owner.spec))
        return self._applied.get(key, lambda: self._producers[owner.id.type].applied(owner, self.cluster))

    def unchanged(self, owner: Owner, declared: RenderedObject | None) -> Owner:
        """Its common labels are not masked. They often repeat its objects' names, which would then be hidden too."""
        merge = Snapshot({}, {owner.id: declared} if declared else {})
        return Provenance(merge, self, {}).with_twin(owner, sparing=(("commonMetadata",),))

    def reason_to_orphan(self, owner: Owner) -> str | None:
        with contextlib.suppress(ApiError):
            if not owner.reason_to_orphan() and owner.service_account and not self.cluster.get(owner.service_account):
                return f"its {owner.id.kind}'s service account is gone"
        return owner.reason_to_orphan()

    def is_suspended_by_hand(self, owner: Owner) -> bool:
        """`flux suspend` sets the field in the cluster, where it stays unless the checkout sets it too."""
        field, live = owner.suspend_field, self.owner(owner.id)
        if dig(owner.manifest, *field) is not None or not (live and live.is_suspended):
            return False
        entries = managed_fields.entries(live.manifest)
        setters = [entry for entry in entries if dig(entry, "fieldsV1", *(f"f:{step}" for step in field)) is not None]
        parent = self.owner(self.parent(owner.id) or owner.id) or owner
        return not setters or not all(
            managed_fields.is_applied_by(entry, parent.field_manager) or parent.take_over.displaces(entry)
            for entry in setters
        )

    def keeps_specs(self, parent: Owner) -> bool:
        return parent.is_suspended or self.is_suspended_by_hand(parent)

    def find(self, id: ObjectId) -> Json | None:
        try:
            return self.cluster.metadata_of(id) if id.type == SECRET else self._objects.find(id)
        except ApiError:
            return {}

    def holders(self, id: ObjectId) -> Iterable[ObjectId]:
        return labelled_owners(self.find(id) or {})

    def may_gain_from(self, skipped: Evaluation, merge: Snapshot) -> bool:
        """Whatever it provides is in the cluster already, unless the change edits it or its source."""

        def is_edited(id: ObjectId) -> bool:
            declared = merge.declared.get(id)
            written = leaves(declared.content.get("spec") or {}, ("spec",)) if declared else ()
            return any(not same(dig(self.find(id), *path), leaf) for path, leaf in written)

        return any(map(is_edited, (skipped.id, *skipped.owner.dependencies)))

    def snapshot(self, query: Query) -> Snapshot:
        roots = LiveRoots(self._setup, self, query)
        return roots.evaluate(roots.scope())[0]

    def changed_to_checkout(self, query: Query, *, exhaustive: bool) -> Transition:
        # These load while the first builds run, and a build needs none of them.
        from kubectl_fluxdiff.forecast.stalls import find_stalls
        from kubectl_fluxdiff.states.cluster.baseline import ClusterBaseline

        setup, roots = self._setup, LiveRoots(self._setup, self, query)
        scope = roots.scope()
        before = self._expecting(roots.expected(scope))
        merge, work = roots.evaluate(scope)
        # A run for named owners sees only part of the checkout. If something seems missing, another may provide it.
        if not work.scope.is_whole and find_stalls(merge, before, setup.external).problems:
            merge, work = roots.evaluate(roots.widened(work.scope))
        merge = skipping_unreached(merge)
        predictor = before._predictor(merge, work.scope, exhaustive=exhaustive)
        if reached := self._reached(merge, work, predictor):
            before = before._with_demanded()
            merge, work = LiveRoots(before._setup, before, query).evaluate(replace(work.scope, reached=reached))
            merge = skipping_unreached(merge)
            predictor = before._predictor(merge, work.scope, exhaustive=exhaustive)
        return Transition(before, merge, predictor, ClusterBaseline(predictor, setup.checkout))

    def _predictor(self, merge: Snapshot, scope: Scope, *, exhaustive: bool) -> "ClusterPredictor":
        from kubectl_fluxdiff.states.cluster.predictor import ClusterPredictor

        objects: dict[str | None, LiveObjects] = {None: self._objects}
        for name, evaluations in by_cluster(merge.evaluations.values()).items():
            if name and (remote := self._setup.remote(name)):
                objects[name] = LiveObjects(remote, [own.before for own in evaluations if own.before])
        provenance = evaluate_past(self._setup, merge, self, scope.locations)
        return ClusterPredictor(self, provenance, objects, exhaustive=exhaustive)

    def _reached(self, merge: Snapshot, work: WorkList, predictor: Predictor) -> frozenset[ObjectId]:
        """The owners that are evaluated on demand, and that the merge changes or gives other inputs."""
        setup, declarer = self._setup, work.world.declarations.declarer
        if setup.on_demand is None:
            return frozenset()

        def is_changed(id: ObjectId) -> bool:
            if (owner := declarer(id)) is None:
                return any(id in own.applied.inventory and own.is_complete for own in merge.selected)
            return predictor.predict(merge.evaluations[owner], id, merge.declared[id]).action in CHANGES

        def changed_among(ids: set[ObjectId]) -> set[ObjectId]:
            # With this gate, the version of every chart from an OCIRepository changes.
            old, new = (flux.helm.has("DisableChartDigestTracking") for flux in (merge.earlier_flux, merge.flux))
            moved = {id for id in ids if id.kind == "OCIRepository" and old != new}
            return moved.union(
                compress(ordered := sorted(ids), parallel_map(is_changed, ordered, predictor.concurrency))
            )

        def edits_for(parent: Evaluation) -> Edits | None:
            commit = parent.before and parent.before.applied_commit
            return setup.edits_since(commit) if commit and setup.checkout.has(commit) else None

        return reached_owners(setup.on_demand, merge.selected, work.inputs(), changed_among, edits_for)

    def _with_demanded(self) -> "ClusterState":
        state = ClusterState(self._setup.with_demanded())
        state._objects = self._objects
        return state

    def _expecting(self, owners: list[Owner]) -> "ClusterState":
        """The same state, which starts to read what these owners have applied."""
        # A file that was encrypted in what Flux applied stays secret, even if its plaintext is committed.
        if history := self._secrets.history:
            history.applied = tuple(sorted({owner.applied_commit or "" for owner in owners} - {""}))
        state = copy.copy(self)
        state._objects = LiveObjects(self.cluster, owners)
        warm_up(state._objects.prefetch)
        warm_up(lambda: open_revisions(self._setup, owners))
        return state

    def _manifest(self, id: ObjectId) -> Json | None:
        try:
            return self.cluster.listed_or_get(id)
        except ApiError as error:
            if error.status != 403:
                raise
            return None

    def _read(self, id: ObjectId) -> Owner | None:
        """Read a live owner, and mask the values of its parent's Secrets in its spec.

        The parent may have substituted them there, whether or not the checkout can render that parent.
        """
        if (manifest := self._manifest(id)) is None:
            return None
        parent = self.parent(id)
        applier = self._manifest(parent) if parent else None
        values: set[str] = set()
        if parent and applier:
            for source in self._producers[parent.type].owner(applier).secret_sources:
                with contextlib.suppress(ApiError):
                    entries = entries_of(self.cluster.get(source)) or {}
                    values |= {value.text or "" for value in entries.values()}
        self._secrets.learn(values)
        identity = {key: manifest["metadata"][key] for key in ("name", "namespace")}
        masked = merge_maps(manifest, copy_hider(values)({"metadata": identity, "spec": manifest.get("spec")}))
        return self._producers[id.type].owner(manifest, None if masked == manifest else masked)

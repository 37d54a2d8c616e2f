"""Under `--base`: which owners the change can reach. The others are prepared, but never rendered."""

from collections.abc import Callable

from kubectl_fluxdiff.engine.input_text import Wanted
from kubectl_fluxdiff.engine.on_demand import Edits, reached_owners
from kubectl_fluxdiff.engine.run_setup import RunSetup
from kubectl_fluxdiff.engine.snapshot import Evaluation, ancestors, differs
from kubectl_fluxdiff.engine.work_list import WorkList
from kubectl_fluxdiff.forecast.dangling import named_by, sought_for_references
from kubectl_fluxdiff.forecast.outages import sought_for_outages
from kubectl_fluxdiff.forecast.provision import Provision
from kubectl_fluxdiff.forecast.users import sought_for_risks
from kubectl_fluxdiff.model.controllers import CONTROLLERS
from kubectl_fluxdiff.model.objects import (
    CONFIG_MAP,
    DEPLOYMENT,
    HELM_RELEASE,
    SECRET,
    SOURCE_GROUP,
    Kind,
    ObjectId,
)
from kubectl_fluxdiff.model.references import flux_references
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sources.objects import BOOTSTRAP_SOURCE
from kubectl_fluxdiff.sources.trees import is_yaml
from kubectl_fluxdiff.states.commit.admission_inputs import sought_for_admission

OnChange = Callable[[ObjectId, RenderedObject | None, RenderedObject | None], None]


class Reach:
    def __init__(
        self, setup: RunSetup, commit: str, *, exhaustive: bool, among_others: bool = False, on_change: OnChange
    ) -> None:
        """`on_change` hears of each changed object as soon as it is found, with its old form and its new.

        It hears of a HelmRelease only once that is about to be rendered.
        """
        self._on_change = on_change
        self._among_others = among_others
        self._setup = setup
        self._commit = commit
        self._exhaustive = exhaustive
        self._changed: set[ObjectId] = set()
        self._at_stake: set[ObjectId] = set()
        """The objects below an owner that moves, and that may be deleted on the way."""
        self._sought = Wanted()
        """Any owner that may declare one of these objects must be rendered, because another's result depends on it."""
        self._sought.add(DEPLOYMENT.id(BOOTSTRAP_SOURCE.namespace, name) for name in CONTROLLERS)
        self._named = Wanted()
        """Any owner that mentions one of these must be rendered, because they are removed, changed or missing."""
        self._release_inputs = Wanted()
        """A release that reads one of these changed objects may be upgraded."""
        self._lacking: dict[ObjectId, ObjectId] = {}
        """The new references that nothing declares so far, each with a changed object that holds it."""
        self._targets: set[ObjectId] = set()
        """The other objects that changed objects newly name, and that are not yet known to be provided."""
        self._kinds: set[Kind] = set()
        """Custom kinds of changed objects, whose CRDs may be anywhere."""
        self._needs_remote = False

    def needs_rendering(self, evaluation: Evaluation) -> bool:
        assert evaluation.recipe is not None
        if evaluation.id in self._changed or evaluation.producer.is_on_demand:
            return evaluation.id in self._changed
        on_demand = self._setup.on_demand
        if self._exhaustive or (on_demand and on_demand.may_declare_reader(evaluation.recipe.input_text, self._edits)):
            return True
        text = evaluation.recipe.input_text
        makes_owners = any(map(text.may_hold_kind, self._setup.producers))
        if makes_owners or text.may_hold(self._sought) or (text.remote and self._needs_remote):
            return True
        if text.may_hold_kind(HELM_RELEASE) and text.may_name(self._release_inputs):
            return True
        return text.may_name(self._named) or any(map(text.may_define, self._kinds))

    def settle(self, base: WorkList, head: WorkList) -> None:
        while base.is_pending or head.is_pending:
            # The base goes first, since the merge reads what each owner has applied there.
            if base.is_pending:
                head.wake(base.advance())
            else:
                head.advance()
            # Each way of widening is tried only when the earlier ones have found nothing more to render.
            for widen in (
                self._widen,
                self._widen_to_lacking,
                self._widen_to_remote,
                self._widen_on_demand,
                self._widen_to_everything,
            ):
                if not (base.is_pending or head.is_pending):
                    widen(base, head)
                    head.prefetch()

    def _widen(self, base: WorkList, head: WorkList) -> None:
        """Put back on both lists whatever the evaluations so far show to be within reach."""
        pairs = [
            (id, base.evaluations.get(id), head.evaluations.get(id))
            for id in base.evaluations.keys() | head.evaluations.keys()
        ]
        self._changed.update(id for id, old, new in pairs if differs(old, new))
        if moved := {id for id, old, new in pairs if old and new and old.parent != new.parent}:
            for evaluation in head.evaluations.values():
                if not moved.isdisjoint(link.id for link in (evaluation, *ancestors(evaluation, head.evaluations))):
                    self._changed.add(evaluation.id)
                    self._at_stake.update(evaluation.placed)
        for id, _, new in pairs:
            if id.type == HELM_RELEASE and id in self._changed and new and new.recipe and new.recipe.has_inputs:
                self._on_change(id, None, RenderedObject(new.owner.manifest))
        # An upgrade is a change to everything.
        self._exhaustive |= head.flux.differs_from(base.flux)
        self._sought.add(base.source_reads.ids | head.source_reads.ids)
        followed: set[ObjectId] = set()
        for _, old, new in pairs:
            rendered = [evaluation for evaluation in (old, new) if evaluation and evaluation.rendering]
            self._sought.add(id for evaluation in rendered for id in evaluation.reads)
            self._sought.add(_ids(old) ^ _ids(new))
            if new is None or (old and old.rendering is new.rendering):
                continue
            before = old.placed if old else {}
            if new.rendering or new.removed:
                for id in before.keys() - _ids(new):
                    self._seek(id, before[id], None)
            for id, made in new.placed.items():
                if before.get(id) != made:
                    self._seek(id, before.get(id), made)
                    self._follow(id, made, before.get(id), head, followed)
        self._wake(base, head)

    def _seek(self, id: ObjectId, old: RenderedObject | None, new: RenderedObject | None) -> None:
        if id.type != HELM_RELEASE:
            self._on_change(id, old, new)
        before, after = (side.content if side else None for side in (old, new))
        references = sought_for_references(id, before, after)
        self._targets.update(references.declared)
        others = (
            sought_for_admission(id, old, new),
            sought_for_risks(id, old, new),
            sought_for_outages(id, before, after),
        )
        for sought in (references, *others):
            self._sought.add(sought.declared)
            self._named.add(sought.mentioned)
            self._kinds.update(sought.defined)

    def _follow(
        self, id: ObjectId, new: RenderedObject, old: RenderedObject | None, head: WorkList, followed: set[ObjectId]
    ) -> None:
        """Seek what it takes to tell whether a changed object will reconcile. Each dependency is `followed` once."""
        if id.type in (CONFIG_MAP, SECRET) or id.group == SOURCE_GROUP:
            self._release_inputs.add([id])
        known = {reference.target for reference in flux_references(old.content, id)} if old else set()
        pending = [r.target for r in flux_references(new.content, id) if r.target not in known]
        for target in pending:
            declared = head.world.declarations.get(target)
            if declared is None:
                self._lacking[target] = id
            self._sought.add([target])
            if declared and target not in followed:
                followed.add(target)
                pending += (r.target for r in flux_references(declared.content, target) if r.is_dependency)

    def _widen_to_lacking(self, base: WorkList, head: WorkList) -> None:
        """Render the other owners that mention a missing object.

        If they lacked it at the base already, it is made elsewhere, and the change is not to blame.
        """
        for target, reader in self._lacking.items():
            if head.world.declarations.get(target) is None and target != BOOTSTRAP_SOURCE:
                self._named.add([target, reader])
                self._needs_remote = True
        self._wake(base, head)

    def _widen_to_remote(self, base: WorkList, head: WorkList) -> None:
        """Render the owners that need a download, if they may hold what is still unaccounted for.

        That is the owner which reads some edited manifest, or a CRD that a changed chart asks for.
        """
        evaluations = [*base.evaluations.values(), *head.evaluations.values()]
        texts = [evaluation.recipe.input_text for evaluation in evaluations if evaluation.recipe]
        if not self._setup.on_demand and any(text.remote for text in texts):
            seeks = any(e.rendering and e.rendering.seeks_crds for e in evaluations if e.id in self._changed)
            unread = set(filter(is_yaml, self._edits.paths)).difference(*(text.paths for text in texts))
            if unread and self._among_others:
                unread -= self._setup.survey(None).reached
            self._needs_remote |= seeks or bool(unread)
            self._wake(base, head)

    def _widen_on_demand(self, base: WorkList, head: WorkList) -> None:
        def changed_among(ids: set[ObjectId]) -> set[ObjectId]:
            if head.flux.helm.differs_from(base.flux.helm):
                return ids
            edited = {id for id in ids if base.world.declarations.get(id) != head.world.declarations.get(id)}
            return edited | {id for id in ids & self._at_stake if id.type == HELM_RELEASE}

        if on_demand := self._setup.on_demand:
            parents = head.evaluations.values()
            found = reached_owners(on_demand, parents, head.inputs(), changed_among, lambda _: self._edits)
            if new := found - head.scope.reached:
                self._changed |= new if head.flux.helm.differs_from(base.flux.helm) else set()
                base.demand(new)
                head.demand(new)

    def _widen_to_everything(self, base: WorkList, head: WorkList) -> None:
        """A reference can be called dangling only once all that might provide its target has been seen."""
        if self._exhaustive or not self._targets:
            return
        manifests = {id: rendered.content for id, rendered in head.world.declarations.all().items()}
        provision = Provision(manifests, {id for id, e in head.evaluations.items() if e.is_complete})
        if lacking := {target for target in self._targets if not provision.may_have(target)}:
            olds = base.world.declarations.all().items()
            lacking -= {reference.target for id, old in olds for reference in named_by(old.content, id)}
        self._targets.clear()
        self._exhaustive = bool(lacking)
        self._wake(base, head)

    def _wake(self, *sides: WorkList) -> None:
        for work in sides:
            work.wake(
                [e.id for e in work.evaluations.values() if e.recipe and not e.rendering and self.needs_rendering(e)]
            )

    @property
    def _edits(self) -> Edits:
        return self._setup.edits_since(self._commit)


def _ids(evaluation: Evaluation | None) -> set[ObjectId]:
    return set(evaluation.placed) if evaluation else set()

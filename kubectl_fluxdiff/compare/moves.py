"""Who renders each object after the merge, and the objects that two owners claim or that pass from one to another."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

from kubectl_fluxdiff.compare.changes import field_changes
from kubectl_fluxdiff.engine.outcome import Outcome, drift_view
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.engine.state import Predictor
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, Kind, ObjectId, labelled_owners, owner_labels, unhashed
from kubectl_fluxdiff.model.problems import listed
from kubectl_fluxdiff.model.rendering import Part
from kubectl_fluxdiff.model.report import CHANGES, Action
from kubectl_fluxdiff.support.documents import Json, dotted, mapping_at, merge_maps, same, without
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.unknown import as_written

_EXPRESSION = re.compile(r"\$\{.*\}")


class Claims:
    def __init__(self, merge: Snapshot, identify: Callable[[ObjectId], ObjectId]) -> None:
        self._unrendered = [e for e in merge.evaluations.values() if e.failed or e.skip_reason]
        self.selected = {evaluation.id for evaluation in merge.selected}
        self._claims: dict[tuple[Hashable, ObjectId], list[ObjectId]] = defaultdict(list)
        self._by_name: dict[tuple[Hashable, Kind, str], list[ObjectId]] = defaultdict(list)
        self._new: dict[tuple[Hashable, Kind], list[ObjectId]] = defaultdict(list)
        self._provisional: dict[tuple[Hashable, ObjectId], ObjectId] = {}
        self._leavers: dict[tuple[Hashable, ObjectId], list[ObjectId]] = defaultdict(list)
        for evaluation in (*merge.selected, *(e for e in merge.evaluations.values() if e.id not in self.selected)):
            cluster = evaluation.owner.cluster
            if evaluation.is_complete or evaluation.removed:
                left = evaluation.applied.inventory.keys() - evaluation.placed.keys()
                for id in set(map(identify, left)).difference(map(identify, evaluation.placed)) if left else ():
                    self._leavers[cluster, id].append(evaluation.id)
            for id in (id for id, rendered in evaluation.placed.items() if rendered.part is Part.MANIFEST):
                self._claims[cluster, identify(id)].append(evaluation.id)
                self._by_name[cluster, id.type, id.name].append(evaluation.id)
                if id not in evaluation.applied.inventory:
                    self._new[cluster, id.type].append(id)
                    if evaluation.placed[id].provisional_name:
                        self._provisional[cluster, unhashed(id)] = evaluation.id

    def on(self, id: ObjectId, cluster: Hashable) -> list[ObjectId]:
        """The owners that render an object, the selected first."""
        # Where the kind's scope could not be learned, a claim still carries the namespace that kustomize gave it.
        unscoped = [] if id.namespace else self._by_name.get((cluster, id.type, id.name), [])
        return self._claims.get((cluster, id)) or unscoped

    def given_up(self, id: ObjectId, cluster: Hashable) -> list[ObjectId]:
        """The owners that have applied an object, and no longer render it."""
        return self._leavers.get((cluster, id), [])

    def may_be_renamed(self, id: ObjectId, cluster: Hashable) -> bool:
        """Whether an object that seems new may be this one, since an unknown variable is in one of their names."""
        return any(_may_be(id, other) for other in self._new.get((cluster, id.type), ()))

    def generator_of(self, id: ObjectId, cluster: Hashable) -> ObjectId | None:
        """The owner that starts to generate a Secret which may be this one, since its hashed name is unknown."""
        return self._provisional.get((cluster, unhashed(id))) if unhashed(id) != id else None

    def possible(self, id: ObjectId) -> Evaluation | None:
        """An owner that could not be rendered, and whose files name the object."""
        return next(
            (
                evaluation
                for evaluation in self._unrendered
                if evaluation.recipe and evaluation.recipe.input_text.names(id)
            ),
            None,
        )


def _may_be(one: ObjectId, other: ObjectId) -> bool:
    if one == other or not any("${" in part for part in (*one, *other)):
        return False
    namespaces = not (one.namespace and other.namespace) or _may_equal(one.namespace, other.namespace)
    return namespaces and _may_equal(one.name, other.name)


def _may_equal(left: str, right: str) -> bool:
    """Compare only the text before the first variable and after the last, since the rest could be anything."""
    parts = [_EXPRESSION.split(text) for text in (left, right)]
    if len(parts[0]) == len(parts[1]) == 1:
        return left == right
    starts, ends = (sorted((side[end] for side in parts), key=len) for end in (0, -1))
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])


class Moves:
    def __init__(self, merge: Snapshot, predictor: Predictor, claims: Claims) -> None:
        self._evaluations = merge.evaluations
        self._predictor = predictor
        self._claims = claims

    def name(self, owner: ObjectId) -> str:
        evaluation = self._evaluations.get(owner)
        key = (evaluation.owner.shown_id if evaluation else owner).key
        return key if owner.type == KUSTOMIZATION else f"{owner.kind} {key}"

    def attribute(self, applied: Iterable[tuple[Evaluation, Outcome]]) -> Iterator[tuple[Evaluation, Outcome]]:
        """Add any change of owner to each outcome. An object that several owners apply is kept under one of them."""
        rivals: dict[tuple[str | None, ObjectId], list[tuple[Evaluation, Outcome]]] = {}
        applied = list(applied)
        for evaluation, outcome in applied:
            if _is_tracked(outcome):
                rivals.setdefault((evaluation.owner.cluster, outcome.id), []).append((evaluation, outcome))
        for evaluation, outcome in applied:
            claimants = self._claims.on(outcome.id, evaluation.owner.cluster)
            if not _is_tracked(outcome):
                if not claimants or outcome.action is Action.CONFIGURED:
                    yield evaluation, outcome
            elif len(claimants) <= 1:
                yield evaluation, self._after_sharing(self._handed_over(outcome, evaluation), evaluation)
            elif max(rivals[evaluation.owner.cluster, outcome.id], key=self._rank)[0] is evaluation:
                yield evaluation, self._after_sharing(self._fought_over(outcome, claimants), evaluation)

    def _rank(self, claim: tuple[Evaluation, Outcome]) -> tuple[bool, ...]:
        """Prefer the claimant that does most to the object, and then one that the report lists anyway."""
        evaluation, outcome = claim
        is_newcomer = outcome.action in CHANGES and not self.has_applied(evaluation.id, outcome.id)
        alters = outcome.action in CHANGES and not _only_relabels(outcome)
        earlier = evaluation.applied.rendering
        is_affected = earlier is None or earlier.objects != evaluation.objects
        return outcome.action is Action.FAILED, is_newcomer, alters, is_affected, evaluation.id == outcome.owner

    def _fought_over(self, outcome: Outcome, claimants: list[ObjectId]) -> Outcome:
        warning = f"{' and '.join(map(self.name, claimants))} both claim it, and will undo each other"
        evaluations = [self._evaluations[id] for id in claimants]
        one, other, *rest = [e.rendering.find(outcome.id) if e.rendering else None for e in evaluations]
        # An owner that leaves an existing object alone undoes nothing.
        pairs = zip(evaluations, (one, other, *rest), strict=True)
        if sum(not (r and e.owner.reason_to_skip(r.content, r.content)) for e, r in pairs) < 2:
            return outcome
        earlier = [e.applied.rendering and e.applied.rendering.find(outcome.id) for e in evaluations]
        # A review does not repeat a quarrel that the change leaves as it is.
        if one and other and earlier == [one, other, *rest] and outcome.action is Action.UNCHANGED:
            return outcome
        if one and other:
            first, second = (_unlabelled(drift_view(as_written(r.content))) for r in (one, other))
            if fields := [dotted(change.path) for change in field_changes(first, second)]:
                warning += f": they differ in {listed(fields, 3)}"
        return _warned(outcome, warning)

    def _handed_over(self, outcome: Outcome, evaluation: Evaluation) -> Outcome:
        previous = outcome.owner
        if previous is None or previous == evaluation.id or outcome.action not in (Action.CONFIGURED, Action.REPLACED):
            return outcome
        old, name = self._evaluations.get(previous), self.name(previous)
        if old and old.before and not (old.is_complete or old.removed):
            return _warned(outcome, f"{name}, which was not rendered, has it now and may go on claiming it")
        action = Action.MOVED if outcome.action is Action.CONFIGURED else outcome.action
        moved = replace(outcome, action=action, notes=(f"from {name}", *outcome.notes))
        return self.with_race(moved, previous, evaluation.id)

    def _after_sharing(self, outcome: Outcome, evaluation: Evaluation) -> Outcome:
        """Say so if another owner has applied the object too, and may prune it now that it no longer does."""
        leavers = self._claims.given_up(outcome.id, evaluation.owner.cluster)
        if not leavers or outcome.action not in (Action.UNCHANGED, Action.CONFIGURED):
            return outcome
        pruners = (id for id in leavers if self.may_prune_shared(self._evaluations[id], outcome.id))
        pruner = next(pruners, None) if self.has_applied(evaluation.id, outcome.id) else None
        return self.with_shared_race(outcome, pruner, evaluation.id) if pruner else outcome

    def has_applied(self, owner: ObjectId, id: ObjectId) -> bool:
        inventory = self._evaluations[owner].applied.inventory
        return id in inventory or id in (
            self._predictor.identify(other) for other in inventory if other.name == id.name
        )

    def may_prune_shared(self, evaluation: Evaluation, id: ObjectId) -> bool:
        """Owners that share an object relabel it in turn, so its labels may name either when one of them prunes."""
        try:
            current = self._predictor.current(evaluation, id)
        except ApiError:
            return True
        own = {"metadata": {"labels": owner_labels(evaluation.id)}}
        return current is not None and not evaluation.reason_to_keep(merge_maps(current, own))

    def with_shared_race(self, outcome: Outcome, leaver: ObjectId, keeper: ObjectId) -> Outcome:
        old, new = self.name(leaver), self.name(keeper)
        notes = (f"from {old}, which has shared it, to {new} alone", *outcome.notes)
        warning = (
            f"it moves from {old} to {new}, and is deleted until {new} next applies it if {old} applied it last. "
            f"To avoid that, first merge the annotation {self._evaluations[leaver].owner.protection}"
        )
        return _warned(replace(outcome, action=Action.MOVED, notes=notes, may_be_recreated=True), warning)

    def with_race(self, outcome: Outcome, source: ObjectId, destination: ObjectId) -> Outcome:
        """Warn if the old owner may prune a moving object before the new one has taken it over."""
        if not self.is_pruned_by(source, outcome.id):
            return outcome
        old, new = self.name(source), self.name(destination)
        owner = self._evaluations[source].owner
        # A prune reads the object's labels and then deletes it, so it can miss a takeover between the two.
        otherwise = "if not" if owner.deletes_from_others else "if both reconcile at once"
        risk = (
            f"is deleted and recreated if {old} reconciles first, and deleted until {new} next applies it {otherwise}"
        )
        advice = f"To avoid that, first merge the annotation {owner.protection}"
        return _warned(replace(outcome, may_be_recreated=True), f"it moves from {old} to {new}, and {risk}. {advice}")

    def is_pruned_by(self, owner: ObjectId, id: ObjectId) -> bool:
        """Whether an object that has left `owner` is deleted, unless another owner takes it over first."""
        evaluation = self._evaluations.get(owner)
        if evaluation is None or not self.has_applied(evaluation.id, id):
            return False
        try:
            current = self._predictor.current(evaluation, id)
        except ApiError:
            return True
        return current is not None and not evaluation.reason_to_keep(current)


def _warned(outcome: Outcome, warning: str) -> Outcome:
    return replace(outcome, warnings=(*outcome.warnings, warning))


def _is_tracked(outcome: Outcome) -> bool:
    """Helm does not track hooks and the like, so it neither takes them over nor competes for them."""
    return outcome.rendered is None or outcome.rendered.part is Part.MANIFEST


def _only_relabels(outcome: Outcome) -> bool:
    before, after = outcome.before, outcome.after
    return before is not None and after is not None and same(_unlabelled(before), _unlabelled(after))


def _unlabelled(manifest: Json) -> Json:
    """The object without the labels that name its owner."""
    keys = (key for owner in labelled_owners(manifest) for key in owner_labels(owner))
    labels = without(mapping_at(manifest, "metadata", "labels"), *keys)
    return manifest | {"metadata": manifest["metadata"] | {"labels": labels}}

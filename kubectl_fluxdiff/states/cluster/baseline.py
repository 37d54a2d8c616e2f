"""What a report says of the cluster: what fails now, and whether a change is the checkout's or undoes drift."""

from collections.abc import Iterator, Set

from kubectl_fluxdiff.compare.changes import field_changes
from kubectl_fluxdiff.engine.outcome import OldSide, Outcome
from kubectl_fluxdiff.engine.producer import Past
from kubectl_fluxdiff.engine.snapshot import Evaluation
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.objects import SOURCE_GROUP, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import Action, ChangeCause
from kubectl_fluxdiff.sanitizer.statuses import public_part
from kubectl_fluxdiff.sanitizer.text import keep_only_prose
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.states.cluster.old_side import old_side_of
from kubectl_fluxdiff.states.cluster.predictor import ClusterPredictor
from kubectl_fluxdiff.states.cluster.provenance import Provenance
from kubectl_fluxdiff.support.documents import Json, leaves, same, text_at
from kubectl_fluxdiff.support.unknown import as_written


class ClusterBaseline:
    name = "live"

    def __init__(self, predictor: ClusterPredictor, checkout: Checkout) -> None:
        self._predictor = predictor
        self._provenance = predictor.provenance
        self._checkout = checkout

    def is_affected(self, evaluation: Evaluation) -> bool:
        return True

    def has_new_inputs(self, evaluation: Evaluation) -> bool | None:
        return True if evaluation.before is None else None

    def is_news(self, problem: Problem, evaluation: Evaluation, changed: Set[ObjectId]) -> bool:
        return True

    def problems(self, evaluation: Evaluation) -> list[Problem]:
        problems = list(self._failing_now(evaluation))
        if self._predictor.used_own_rights(evaluation) and (account := evaluation.owner.service_account):
            message = f"you may not impersonate its service account {account.name}, so your own rights were used"
            problems.append(Problem.aside(message))
        return problems

    def _failing_now(self, evaluation: Evaluation) -> Iterator[Problem]:
        owner = evaluation.before
        if owner is None or evaluation.removed or evaluation.skip_reason:
            return
        for id in (*(id for id in owner.dependencies if id.group == SOURCE_GROUP), owner.id):
            if (message := self._predictor.failure(id)) is not None:
                # The controller may echo a value that this run has not seen.
                if id == owner.id and not self._provenance.pasts.get(id, Past()).public:
                    message = keep_only_prose(message) if owner.decrypts else public_part(message, owner.manifest)
                yield Problem.aside(f"{evaluation.subject if id == owner.id else id} is not Ready now: {message}")

    def old_side(self, outcome: Outcome, evaluation: Evaluation) -> OldSide:
        return old_side_of(outcome, evaluation, self._predictor.recorders(evaluation, outcome.id), self._provenance)

    def cause(self, outcome: Outcome, evaluation: Evaluation, changed: Set[ObjectId]) -> tuple[ChangeCause | None, str]:
        editors = list(_editors(outcome, evaluation))
        cause = _cause(outcome, evaluation, self._provenance, bool(editors))
        commit = evaluation.before and evaluation.before.is_settled and evaluation.before.applied_commit
        # A spec or a variable that was edited in the cluster makes other objects from the same files.
        has_drifted_input = not changed.isdisjoint((evaluation.id, *evaluation.reads))
        if cause is not ChangeCause.DRIFT and commit and has_drifted_input and self._is_checkout(commit):
            cause = ChangeCause.DRIFT
        is_gone = outcome.action is Action.CREATED and outcome.id in evaluation.applied.inventory
        return cause, "deleted in the cluster" if is_gone else ", ".join(map(_changed_by, editors))

    def _is_checkout(self, commit: str) -> bool:
        """Whether a commit has the very files that the checkout has."""
        checkout = self._checkout
        return checkout.has(commit) and not checkout.git.edited_since(commit)


def _changed_by(entry: Json) -> str:
    when = f" at {text_at(entry, 'time')}" if "time" in entry else ""
    return f"changed by {text_at(entry, 'manager')}{when}"


def _cause(outcome: Outcome, evaluation: Evaluation, provenance: Provenance, is_edited: bool) -> ChangeCause | None:
    is_applied = outcome.id in evaluation.applied.inventory
    if outcome.rendered is None or not is_applied or outcome.action is Action.MOVED:
        return ChangeCause.CHECKOUT
    drifted = is_edited or outcome.action is Action.CREATED
    if operation := evaluation.rendering and evaluation.rendering.operation:
        unedited = not operation.acts
    elif (past := provenance.pasts.get(evaluation.id)) is None or not past.renderings:
        return None
    else:
        # An earlier rendering may leave out an object, but only one whose files were edited.
        earlier = [rendering.find(outcome.id) for rendering in past.renderings.values()]
        unedited = all(old and same(as_written(old.content), as_written(outcome.rendered.content)) for old in earlier)
    if unedited:
        return ChangeCause.DRIFT
    return ChangeCause.BOTH if drifted else ChangeCause.CHECKOUT


def _editors(outcome: Outcome, evaluation: Evaluation) -> Iterator[Json]:
    """The `managedFields` entries in which someone other than the controller holds a field that Flux will change."""
    live, before, after = outcome.current, outcome.before, outcome.after
    if not (live and before and after) or outcome.id not in evaluation.applied.inventory:
        return
    # The sides are swapped, so that the positions in each list are those of the live object.
    changes = [change for change in field_changes(after, before) if change.op != "remove"]
    paths = [list(map(str, path)) for change in changes for path, _ in leaves(change.new, change.path)]
    own = [e for e in managed_fields.entries(live) if managed_fields.is_applied_by(e, evaluation.owner.field_manager)]
    # A manager that changes a field takes it from the controller, so a field that both hold is as Flux left it.
    paths = [path for path in paths if not any(_holds(entry, live, path) for entry in own)]
    for entry in managed_fields.entries(live):
        is_other = text_at(entry, "manager") != evaluation.owner.field_manager and entry.get("subresource") != "status"
        if is_other and any(_holds(entry, live, path) for path in paths):
            yield entry


def _holds(entry: Json, live: Json, path: list[str]) -> bool:
    """An atomic list or map is held whole, so the tree of its manager ends above the field."""
    trees = (managed_fields.tree_at(entry.get("fieldsV1") or {}, live, path[:end]) for end in range(1, len(path) + 1))
    return any(tree == {} for tree in trees)

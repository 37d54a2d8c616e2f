"""Against a cluster: whether the checkout makes a change, or Flux undoes drift that was there already."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from kubectl_fluxdiff.compare.changes import field_changes
from kubectl_fluxdiff.compare.comparison import Outcomes
from kubectl_fluxdiff.compare.outcome import Outcome
from kubectl_fluxdiff.discover.provenance import Provenance
from kubectl_fluxdiff.discover.snapshot import Evaluation
from kubectl_fluxdiff.documents import Json, leaves, same, text_at
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.rendering import as_written
from kubectl_fluxdiff.report import CHANGES, Action, ChangeCause


def with_causes(outcomes: Outcomes, provenance: Provenance, is_checkout: Callable[[str], bool]) -> Outcomes:
    """`is_checkout` tells whether a commit has the very files that the checkout has."""
    members = provenance.merge.members
    changed = {outcome.id for own in outcomes.values() for outcome in own if outcome.action in CHANGES}

    def explained(outcome: Outcome, member: Evaluation) -> Outcome:
        if outcome.action not in CHANGES:
            return outcome
        editors = list(_editors(outcome, member))
        cause = _cause(outcome, member, provenance, bool(editors))
        commit = member.before and member.before.is_settled and member.before.applied_commit
        # A spec or a variable that was edited in the cluster makes other objects from the same files.
        has_drifted_input = not changed.isdisjoint((member.id, *member.reads))
        if cause is not ChangeCause.DRIFT and commit and has_drifted_input and is_checkout(commit):
            cause = ChangeCause.DRIFT
        is_gone = outcome.action is Action.CREATED and outcome.id in member.applied.inventory
        drifted_by = "deleted in the cluster" if is_gone else ", ".join(map(_changed_by, editors))
        return replace(outcome, cause=cause, drifted_by=drifted_by)

    return {id: [explained(outcome, members[id]) for outcome in own] for id, own in outcomes.items()}


def _changed_by(entry: Json) -> str:
    when = f" at {text_at(entry, 'time')}" if "time" in entry else ""
    return f"changed by {text_at(entry, 'manager')}{when}"


def _cause(outcome: Outcome, member: Evaluation, provenance: Provenance, is_edited: bool) -> ChangeCause | None:
    is_applied = outcome.id in member.applied.inventory
    if outcome.rendered is None or not is_applied or outcome.action is Action.MOVED:
        return ChangeCause.CHECKOUT
    drifted = is_edited or outcome.action is Action.CREATED
    if operation := member.rendering and member.rendering.operation:
        unedited = not operation.acts
    elif (past := provenance.pasts.get(member.id)) is None or not past.renderings:
        return None
    else:
        # An earlier rendering may leave out an object, but only one whose files were edited.
        earlier = [rendering.find(outcome.id) for rendering in past.renderings.values()]
        unedited = all(old and same(as_written(old.content), as_written(outcome.rendered.content)) for old in earlier)
    if unedited:
        return ChangeCause.DRIFT
    return ChangeCause.BOTH if drifted else ChangeCause.CHECKOUT


def _editors(outcome: Outcome, member: Evaluation) -> Iterator[Json]:
    """The `managedFields` entries in which someone other than the controller holds a field that Flux will change."""
    live, before, after = outcome.current, outcome.before, outcome.after
    if not (live and before and after) or outcome.id not in member.applied.inventory:
        return
    # The sides are swapped, so that the positions in each list are those of the live object.
    changes = [change for change in field_changes(after, before) if change.op != "remove"]
    paths = [list(map(str, path)) for change in changes for path, _ in leaves(change.new, change.path)]
    own = [e for e in managed_fields.entries(live) if managed_fields.is_applied_by(e, member.owner.field_manager)]
    # A manager that changes a field takes it from the controller, so a field that both hold is as Flux left it.
    paths = [path for path in paths if not any(_holds(entry, live, path) for entry in own)]
    for entry in managed_fields.entries(live):
        is_other = text_at(entry, "manager") != member.owner.field_manager and entry.get("subresource") != "status"
        if is_other and any(_holds(entry, live, path) for path in paths):
            yield entry


def _holds(entry: Json, live: Json, path: list[str]) -> bool:
    """An atomic list or map is held whole, so the tree of its manager ends above the field."""
    trees = (managed_fields.tree_at(entry.get("fieldsV1") or {}, live, path[:end]) for end in range(1, len(path) + 1))
    return any(tree == {} for tree in trees)

"""Asking an object's owner who set a field, and the owners above it about the fields that it used in turn."""

from collections.abc import Callable
from dataclasses import replace

from kubectl_fluxdiff.model.field_report import NoValue
from kubectl_fluxdiff.model.objects import HELM_RELEASE, KUSTOMIZATION, RESOURCE_SET, ObjectId
from kubectl_fluxdiff.support.documents import FieldPath, Json
from kubectl_fluxdiff.support.errors import ApiError, ClusterError, FluxdiffError, ProgramError
from kubectl_fluxdiff.trace.account import Account, Question
from kubectl_fluxdiff.trace.chain import Tracer
from kubectl_fluxdiff.trace.field_path import Selector, anchored, spelled, value_at
from kubectl_fluxdiff.trace.helm_account import helm_account
from kubectl_fluxdiff.trace.kustomization_account import kustomization_account
from kubectl_fluxdiff.trace.resource_set_account import resource_set_account, resource_set_origin
from kubectl_fluxdiff.trace.values import as_stored, holds
from kubectl_fluxdiff.trace.workspace import Workspace

Accountant = Callable[[Question, Json, Workspace], Account]
_Asked = frozenset[tuple[ObjectId, Selector]]

_ACCOUNTANTS: dict[object, Accountant] = {
    KUSTOMIZATION: kustomization_account,
    HELM_RELEASE: helm_account,
    RESOURCE_SET: resource_set_account,
}


def account_of(manifest: Json, selector: Selector, workspace: Workspace) -> Account:
    """Find who set a field. Whatever cannot be found out becomes a note, not an error."""
    return _answer(Question(manifest, selector), workspace, frozenset())


def template_of(manifest: Json, workspace: Workspace) -> Account:
    """Find the template and the inputs from which a ResourceSet made an object."""
    return _answer(Question(manifest, ()), workspace, frozenset(), resource_set_origin)


def _answer(question: Question, workspace: Workspace, asked: _Asked, accountant: Accountant | None = None) -> Account:
    id = question.id
    # A root Kustomization applies itself, so a field of its spec may lead back to that field.
    if (id, question.selector) in asked:
        return Account()

    def ask(holder: Json, path: FieldPath, line: int | None) -> Account:
        live = as_stored(holder)
        selector = anchored(path, live)
        account = _answer(Question(holder, selector, line), workspace, asked | {(id, question.selector)})
        if account.value is not NoValue.UNKNOWN and not holds(value_at(live, selector), account.value):
            field = f"{spelled(path)} of {ObjectId.of(holder)}"
            account.notes.append(f"{field} differs between the checkout and the cluster; the cluster's was used")
        # These steps may hold a whole patch or file as their value. That would bury the answer, so it is left out.
        is_part = line is not None or isinstance(value_at(live, selector), dict | list)
        return replace(account, steps=[replace(s, value=NoValue.UNKNOWN) if is_part else s for s in account.steps])

    question = replace(question, ask=ask)
    manager = Tracer(workspace.cluster).manager_of(question.manifest)
    try:
        if manager is None:
            raise FluxdiffError("Flux does not manage it")
        if manager.manifest is None:
            raise FluxdiffError(f"{manager.id} could not be read ({manager.unreadable})")
        if (accountant := accountant or _ACCOUNTANTS.get(manager.id.type)) is None:
            raise FluxdiffError(f"Flux Operator makes it from {manager.id}")
        account = accountant(question, manager.manifest, workspace)
    except ClusterError:
        raise
    except FluxdiffError as error:
        # The user asked for a field, and another try may find it, so this is a failure and not an answer.
        if question.selector and _is_outage(error):
            raise
        return Account(notes=[f"the origin of {id} is unknown: {error}"])
    return replace(account, notes=[*question.notes, *account.notes])


def _is_outage(error: FluxdiffError) -> bool:
    return isinstance(error, ProgramError) or (isinstance(error, ApiError) and error.status not in (403, 404))

"""From the answer about a field to a report. Every value and every word passes the gate here."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.adapters.git_history import blame
from kubectl_fluxdiff.model.field_report import Commit, FieldStep, FieldTrace, LiveField, NoValue
from kubectl_fluxdiff.model.objects import OWNER_KINDS, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.model.problems import did_you_mean
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.credentials import hide_credentials_in_message
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.placeholders import is_secret
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.trees import content_of
from kubectl_fluxdiff.support.documents import FieldPath, Json, dig, item_name, map_leaves, mapping_at, same
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.trace.chain import Chain
from kubectl_fluxdiff.trace.field_path import Selector, anchored, descend, resolve, spelled, value_at
from kubectl_fluxdiff.trace.field_values import as_stored, holds, managers_of, shown_at
from kubectl_fluxdiff.trace.tracer import Attribution, Question
from kubectl_fluxdiff.trace.workspace import Workspace

_JOB, _POD = ("spec", "jobTemplate"), ("spec", "template")
_TEMPLATES: dict[str, list[Selector]] = {"Pod": [_POD, (*_JOB, *_POD)], "Job": [_JOB], "ReplicaSet": [()]}
"""Where a workload keeps the fields of an object that it makes."""


def trace_field(subject: Json, typed: Selector, chain: Chain, workspace: Workspace) -> FieldTrace:
    if is_secret(subject) and typed[0] == "stringData":
        typed = ("data", *typed[1:])
    own = anchored(typed, as_stored(subject))
    manifest, selector = _in_managed_object(subject, own, chain.managed or subject)
    if (path := resolve(as_stored(subject), own)) and (manifest is None or chain.is_doubtful):
        note = f"{ObjectId.of(chain.managed or subject)} does not hold this field, so a controller set it"
        note = "an owner could not be read, so the origin of this field is unknown" if chain.is_doubtful else note
        # That controller may have made the value from a secret, so it is hidden.
        live = LiveField(HIDDEN, managers_of(subject, path))
        report = FieldTrace(ObjectId.of(subject), spelled(own, subject), NoValue.UNKNOWN, live=live, notes=(note,))
        return _sanitized(report, Gate(workspace.secrets))
    manifest = manifest or subject
    answer, stored = Question(workspace, manifest, selector).answer(), as_stored(manifest)
    id = ObjectId.of(workspace.shown(manifest))
    if resolve(stored, selector) is None and isinstance(answer.shown, NoValue) and not answer.steps:
        raise FluxdiffError(f"{id} has no field {_absence(as_stored(workspace.shown(manifest)), selector)}")
    is_in_both = manifest is not subject and resolve(subject, own) is not None
    value = value_at(subject, own)
    if is_in_both and not isinstance(value, dict | list) and not same(value, value_at(stored, selector)):
        answer.notes.append(f"{ObjectId.of(subject)} has another value than {id} has now")
    commit, live_value = _last_change(answer, chain, workspace.checkout), None
    if workspace.cluster:
        live_value = _live_field(manifest, selector, answer, workspace)
        answer.notes += _why_live_is_shown(answer, live_value)
    notes = tuple(dict.fromkeys(answer.notes))
    report = FieldTrace(id, spelled(selector, stored), answer.shown, tuple(answer.steps), commit, live_value, notes)
    return _sanitized(report, Gate(workspace.secrets))


def sanitized_step(step: FieldStep, gate: Gate) -> FieldStep:
    return replace(
        step,
        description=gate.text(step.description),
        value=_sanitized_value(step.value, gate),
        file=step.file and hide_credentials_in_message(step.file),
        steps=tuple(sanitized_step(inner, gate) for inner in step.steps),
    )


def _in_managed_object(subject: Json, selector: Selector, managed: Json) -> tuple[Json | None, Selector]:
    """Flux applies a Pod's workload, so a field of the Pod is traced in that workload's template."""
    if managed is subject:
        return subject, selector
    is_own = resolve(as_stored(subject), selector) is not None
    # A field that the subject lacks is looked for in the workload itself.
    prefixes = _TEMPLATES.get(subject["kind"], []) if is_own else [()]
    for prefix in prefixes:
        if resolve(managed, path := anchored((*prefix, *selector), managed)) is not None:
            return managed, path
    return None, selector


def _absence(stored: Json, selector: Selector) -> str:
    """Name the first step of the path that leads nowhere, with a hint."""
    path = descend(stored, selector)
    holder, missing = dig(stored, *path), selector[: len(path) + 1]
    names = filter(None, map(item_name, holder)) if isinstance(holder, list) else mapping_at(holder)
    hint = did_you_mean(str(missing[-1]), names)
    if isinstance(holder, list) and holder and not hint:
        hint = f"; pick one item of the list by its name or index, as in {spelled((*missing[:-1], 0), stored)}"
    return spelled(missing, stored) + hint


def _last_change(answer: Attribution, chain: Chain, checkout: Checkout) -> Commit | None:
    """The commit that last changed the line which sets the field. Any doubt is added to the notes of the `answer`."""
    winner = answer.winner
    if not (winner and winner.file and winner.line):
        return None
    try:
        if checkout.kind(path := checkout.resolved(checkout.root / winner.file)) is None:
            raise FluxdiffError(f"{winner.file} is not in this checkout")
        revision = checkout.revision if checkout.is_in_revision(path) else None
        found = blame(checkout.git.runtime, path, winner.line, revision)
        if found is None:
            return Commit(winner.file, winner.line)
        answer.notes += _unlike_applied(winner.file, chain, checkout)
    except FluxdiffError as error:
        answer.notes.append(f"the commit is unknown: {error}")
        return None
    if found.may_be_older:
        answer.notes.append("the line may be older than this commit, as the clone is shallow (git fetch --unshallow)")
    return Commit(winner.file, winner.line, found.commit, found.author, found.time, found.subject)


def _unlike_applied(file: str, chain: Chain, checkout: Checkout) -> Iterator[str]:
    """On another branch, or in a clone that lags, git names a commit that has nothing to do with the cluster."""
    root = checkout.root_of((path := checkout.resolved(checkout.root / file)).parent)
    owners = (Owner(link.manifest) for link in chain.links if link.manifest and link.id.type in OWNER_KINDS)
    commits = [commit for owner in owners if (commit := owner.applied_commit)]
    for commit in commits:
        if applied := checkout.files_at(commit, root, as_checked_out=True):
            inside = path.relative_to(root).as_posix()
            if content_of(applied, inside) != content_of(checkout.files(root), inside):
                yield f"Flux applied {commit[:12]}, where {file} differs; pass it as --revision to trace what is live"
            return
    if commits:
        yield f"Flux applied {commits[0][:12]}, which this clone lacks, so its files may be out of date (git fetch)"


def _live_field(manifest: Json, selector: Selector, answer: Attribution, workspace: Workspace) -> LiveField | None:
    """The field as the cluster has it, or None if that is the value which the `answer` arrives at."""
    live = as_stored(manifest)
    if answer.value is not NoValue.UNKNOWN and holds(value_at(live, selector), answer.value, str(selector[-1])):
        return None
    if (path := resolve(live, selector)) is None:
        return LiveField(NoValue.UNSET, ())
    managers = managers_of(manifest, path)
    is_public = answer.value is not NoValue.UNKNOWN and same(answer.shown, answer.value)
    if answer.shown is not NoValue.UNKNOWN and not is_public:
        return LiveField(HIDDEN, managers)
    # What Flux wrote may be a secret of an earlier revision, so it is shown only where something proves it public.
    flux = {name for tracer in workspace.tracers.values() for name in (tracer.owner.field_manager, *tracer.managers)}
    is_by_flux = any(manager.name in flux for manager in managers) or not managers_of(manifest, ())
    twin = (workspace.masked(live, [path]) if is_by_flux or not is_public else None) or live
    return LiveField(shown_at(live, selector, map_leaves(twin, _without_messages)), managers)


def _without_messages(path: FieldPath, leaf: Any) -> Any:
    """A controller may quote any value in a status message."""
    return HIDDEN if (path[0], path[-1]) == ("status", "message") else leaf


def _why_live_is_shown(answer: Attribution, live: LiveField | None) -> Iterator[str]:
    if answer.value is not NoValue.UNKNOWN:
        if live:
            yield "the cluster has another value; `kubectl fluxdiff diff` tells whether Flux will change it"
    elif answer.shown is not NoValue.UNKNOWN:
        yield "it is encrypted or uses an unknown value, so it was not compared with the cluster's"
    elif live and live.value == HIDDEN:
        yield "the live value is hidden, since nothing at hand proves that it is no secret"


def _sanitized(report: FieldTrace, gate: Gate) -> FieldTrace:
    commit, live = report.commit, report.live
    return FieldTrace(
        gate.name(report.object),
        gate.text(report.path),
        _sanitized_value(report.value, gate),
        tuple(sanitized_step(step, gate) for step in report.steps),
        commit and replace(commit, author=gate.text(commit.author), subject=gate.message(commit.subject)),
        live and replace(live, value=_sanitized_value(live.value, gate)),
        tuple(map(gate.message, report.notes)),
    )


def _sanitized_value(value: Any, gate: Gate) -> Any:
    if isinstance(value, dict):
        return {gate.text(key): _sanitized_value(child, gate) for key, child in value.items()}
    if isinstance(value, list):
        return [_sanitized_value(item, gate) for item in value]
    shown = gate.secrets.hide_copy(value)
    return hide_credentials_in_message(shown) if isinstance(shown, str) else shown

"""From the account of a field to a report. Every value and every word passes the gate here."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.model.field_report import FieldStep, FieldTrace, LiveField, NoValue
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.problems import nearest
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.credentials import hide_credentials_in_message
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.placeholders import is_secret
from kubectl_fluxdiff.support.documents import Json, dig, item_name, mapping_at, same
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.trace.account import Account
from kubectl_fluxdiff.trace.accounts import account_of
from kubectl_fluxdiff.trace.chain import Chain
from kubectl_fluxdiff.trace.field_path import Selector, anchored, descend, resolve, spelled, value_at
from kubectl_fluxdiff.trace.last_change import last_change
from kubectl_fluxdiff.trace.live_field import live_field, managers_of
from kubectl_fluxdiff.trace.values import as_stored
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
    account, id, stored = account_of(manifest, selector, workspace), ObjectId.of(manifest), as_stored(manifest)
    if resolve(stored, selector) is None and isinstance(account.shown, NoValue) and not account.steps:
        raise FluxdiffError(f"{id} has no field {_absence(stored, selector)}")
    is_in_both = manifest is not subject and resolve(subject, own) is not None
    value = value_at(subject, own)
    if is_in_both and not isinstance(value, dict | list) and not same(value, value_at(stored, selector)):
        account.notes.append(f"{ObjectId.of(subject)} has another value than {id} has now")
    commit = last_change(account, chain, workspace.checkout)
    live_value = live_field(manifest, selector, account, workspace)
    notes = tuple(dict.fromkeys([*account.notes, *_why_live_is_shown(account, live_value)]))
    report = FieldTrace(id, spelled(selector, stored), account.shown, tuple(account.steps), commit, live_value, notes)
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
    hint = nearest(str(missing[-1]), names)
    if isinstance(holder, list) and holder and not hint:
        hint = f"; pick one item of the list by its name or index, as in {spelled((*missing[:-1], 0), stored)}"
    return spelled(missing, stored) + hint


def _why_live_is_shown(account: Account, live: LiveField | None) -> Iterator[str]:
    if account.value is not NoValue.UNKNOWN:
        if live:
            yield "the cluster has another value; `kubectl fluxdiff diff` tells whether Flux will change it"
    elif account.shown is not NoValue.UNKNOWN:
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

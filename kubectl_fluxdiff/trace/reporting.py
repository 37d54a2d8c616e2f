"""From a chain to a report: the one place where a trace's content passes the sanitizer."""

import json
from collections.abc import Iterable, Iterator
from itertools import pairwise

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.model.field_report import StepKind
from kubectl_fluxdiff.model.objects import OWNER_KINDS, RESOURCE_SET, SECRET, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import Link, Trace
from kubectl_fluxdiff.sanitizer.credentials import hide_credentials_in_message
from kubectl_fluxdiff.sanitizer.placeholders import is_secret, secret_values
from kubectl_fluxdiff.support.documents import Json, text_at
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.trace.accounts import template_of
from kubectl_fluxdiff.trace.chain import FORBIDDEN, MISSING, Chain, Step, Tracer
from kubectl_fluxdiff.trace.field_path import Selector
from kubectl_fluxdiff.trace.field_reporting import sanitized_step, trace_field
from kubectl_fluxdiff.trace.fields import Field, concerns, fields_of
from kubectl_fluxdiff.trace.origin import OriginFinder
from kubectl_fluxdiff.trace.places import Place
from kubectl_fluxdiff.trace.secrets import StatusSecrets
from kubectl_fluxdiff.trace.waiting import wait_of
from kubectl_fluxdiff.trace.workspace import Workspace

_STATUS = {True: "Managed by Flux", False: "Not managed by Flux", None: "Unknown: an owner could not be read"}


def trace(manifest: Json, workspace: Workspace, field: Selector | None = None) -> Trace:
    return _Reporter(manifest, workspace.cluster, workspace).trace(field)


def problems_of(trace: Trace) -> Iterator[Problem]:
    """A missing or forbidden link is part of the answer. One that the server failed to give is an error."""
    if trace.managed is None:
        yield Problem.error(f"cannot tell whether Flux manages {trace.subject.id}")
    for link in trace.chain:
        if link.unreadable not in (None, MISSING, FORBIDDEN):
            yield Problem.error(f"the trace of {trace.subject.id} is incomplete: {link.id} could not be read")


def _owner_field(owner: Step) -> Field:
    return "Owner", f"{owner.id.kind}/{owner.id.name}" + (f" ({owner.unreadable})" if owner.unreadable else "")


class _Reporter:
    def __init__(self, manifest: Json, cluster: Cluster, workspace: Workspace) -> None:
        self._manifest = manifest
        self._id = ObjectId.of(manifest)
        self._cluster = cluster
        self._workspace = workspace
        self._tracer = Tracer(cluster)
        self._chain = self._tracer.follow(manifest)
        self._secrets = StatusSecrets(manifest, self._chain, cluster, workspace)

    def trace(self, field: Selector | None) -> Trace:
        manifest, chain = self._manifest, self._chain
        managed = None if chain.is_doubtful else bool(chain.links)
        fields = [("Status", _STATUS[managed]), *map(_owner_field, chain.owners)]
        if is_secret(manifest):
            keys = ", ".join(sorted(secret_values(manifest))) or "none"
            fields += [("Type", text_at(manifest, "type")), ("Keys", keys)]
        field_trace = trace_field(manifest, field, chain, self._workspace) if field else None
        if managed:
            # Finding the patches costs a build each, and the steps of a field name them anyway.
            fields += self._origin_fields(field_trace.notes if field_trace else (), with_patches=field is None)
        fields = _with_one_note([*fields, *self._template_fields(chain.managed)])
        warnings = concerns(manifest) if "fluxcd." in self._id.group else []
        links = tuple(
            _link(step, self._secrets, _with_one_note(self._template_fields(step.manifest))) for step in chain.links
        )
        return Trace(Link(self._id, tuple(fields), tuple(warnings)), managed, links, self._blockers(), field_trace)

    def _origin_fields(self, said: Iterable[str], *, with_patches: bool) -> list[Field]:
        try:
            if self._chain.applied is None:
                raise FluxdiffError(_why_not_applied(self._chain))
            id, kustomization = self._chain.applied
            origin = OriginFinder(self._workspace, kustomization).find(id, with_patches=with_patches)
        except ClusterError:
            raise
        except FluxdiffError as error:
            cause = self._secrets.gate.message(str(error))
            return [] if any(cause in note for note in said) else [("Note", f"its file is unknown: {cause}")]
        fields = [("File", hide_credentials_in_message(origin.file)), *(("Patch", patch) for patch in origin.patches)]
        if id == self._id and (origin.encrypted or id.type == SECRET):
            fields.append(("Encrypted", "yes, with SOPS" if origin.encrypted else "no"))
        return fields

    def _template_fields(self, manifest: Json | None) -> Iterator[Field]:
        manager = self._tracer.manager_of(manifest) if manifest else None
        if manifest is None or manager is None or manager.id.type != RESOURCE_SET:
            return
        account, gate = template_of(manifest, self._workspace), self._secrets.gate
        for step in (sanitized_step(step, gate) for step in account.steps):
            place = f"{Place(step.file, step.line)} ({step.description})" if step.file else step.description
            if step.kind is StepKind.TEMPLATE:
                yield "Template", place
            else:
                yield "Input", f"{place}: {json.dumps(step.value, ensure_ascii=False)}"
        yield from (("Note", gate.message(note)) for note in account.notes)

    def _blockers(self) -> tuple[Link, ...]:
        """What the object, or the nearest link that waits for a dependency, is waiting for."""
        own = Step(self._id, self._manifest, warnings=concerns(self._manifest))
        wait = next(filter(None, (wait_of(step, self._tracer) for step in (own, *self._chain.links))), None)
        if wait is None:
            return ()
        # A blocker's status may repeat its own secrets, or those that its parents put into its spec.
        parents = [link for step in wait.steps for link in self._tracer.follow(step.manifest or {}).links]
        secrets = StatusSecrets(self._manifest, Chain(links=[*wait.steps, *parents]), self._cluster, self._workspace)
        blockers = []
        for waiter, step in list(pairwise(wait.steps)) or [(wait.steps[0],) * 2]:
            fields: list[Field] = []
            if waiter is not step:
                fields.append(("Holds Up", secrets.hide_in_field(str(waiter.id))))
            if step is wait.steps[-1]:
                fields.append(("Cause", secrets.hide_in_field(wait.cause)))
            blockers.append(_link(step, secrets, fields))
        return tuple(blockers)


def _why_not_applied(chain: Chain) -> str:
    """The chain has no Kustomization, so it ends at something that Flux did not take from a file."""
    last = [step for step in chain.links if step.id.type in OWNER_KINDS][-1]
    if last.unreadable:
        return f"{last.id} could not be read ({last.unreadable})"
    return f"it comes from {last.id}, which no Kustomization applies"


def _with_one_note(fields: Iterable[Field]) -> list[Field]:
    """Join the notes into one field, because a block has only one `note` in JSON."""
    every = list(fields)
    notes = dict.fromkeys(value for name, value in every if name == "Note")
    others = [field for field in every if field[0] != "Note"]
    return [*others, ("Note", "\n".join(notes))] if notes else others


def _link(step: Step, secrets: StatusSecrets, added: list[Field]) -> Link:
    if step.manifest is None:
        return Link(secrets.gate.name(step.id), tuple(added), unreadable=step.unreadable)
    fields = tuple(
        (name, secrets.hide_in_status(value, step.manifest) if name == "Message" else secrets.hide_in_field(value))
        for name, value in fields_of(step.manifest)
    )
    return Link(secrets.gate.name(step.id), (*fields, *added), tuple(map(secrets.hide_in_field, step.warnings)))

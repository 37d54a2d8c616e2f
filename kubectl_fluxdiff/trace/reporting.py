"""From a chain to a report: the one place where a trace's content passes the sanitizer."""

import json
from collections.abc import Iterable, Iterator
from itertools import pairwise

from kubectl_fluxdiff.model.field_report import StepKind
from kubectl_fluxdiff.model.objects import SECRET, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.report import Link, Trace
from kubectl_fluxdiff.sanitizer.credentials import hide_credentials_in_message
from kubectl_fluxdiff.sanitizer.placeholders import is_secret
from kubectl_fluxdiff.support.documents import Json, mapping_at, text_at
from kubectl_fluxdiff.support.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.trace.chain import FORBIDDEN, MISSING, ChainEntry
from kubectl_fluxdiff.trace.field_path import Selector
from kubectl_fluxdiff.trace.field_reporting import sanitized_step, trace_field
from kubectl_fluxdiff.trace.field_values import as_stored
from kubectl_fluxdiff.trace.fields import Field, concerns, status_fields
from kubectl_fluxdiff.trace.messages import StatusSecrets
from kubectl_fluxdiff.trace.orphans import why_orphaned
from kubectl_fluxdiff.trace.tracer import Question
from kubectl_fluxdiff.trace.waiting import wait_of
from kubectl_fluxdiff.trace.workspace import Workspace
from kubectl_fluxdiff.trace.written import Position

_STATUS = {True: "Managed by Flux", False: "Not managed by Flux", None: "Unknown: an owner could not be read"}


def trace(manifest: Json, workspace: Workspace, field: Selector | None = None) -> Trace:
    return _Reporter(manifest, workspace).trace(field)


def file_of(manifest: Json, workspace: Workspace) -> str:
    """The file and line that define an object, or nothing if the checkout does not tell."""
    return dict(_Reporter(manifest, workspace).origin_fields((), with_patches=False)).get("File", "")


def problems_of(trace: Trace) -> Iterator[Problem]:
    """A missing or forbidden link is part of the answer. One that the server failed to give is an error."""
    if trace.managed is None:
        yield Problem.error(f"cannot tell whether Flux manages {trace.subject.id}")
    for link in trace.chain:
        if link.unreadable not in (None, MISSING, FORBIDDEN):
            yield Problem.error(f"the trace of {trace.subject.id} is incomplete: {link.id} could not be read")


def _owner_field(owner: ChainEntry) -> Field:
    return "Owner", f"{owner.id.kind}/{owner.id.name}" + (f" ({owner.unreadable})" if owner.unreadable else "")


class _Reporter:
    def __init__(self, manifest: Json, workspace: Workspace) -> None:
        self._manifest = manifest
        self._id = ObjectId.of(manifest)
        self._workspace = workspace
        self._chains = workspace.chains
        self._chain = self._chains.follow(manifest)
        self._secrets = StatusSecrets(self._chain.links, workspace, manifest)

    def trace(self, field: Selector | None) -> Trace:
        manifest, chain, shown = self._manifest, self._chain, self._workspace.shown(self._manifest)
        managed = None if chain.is_doubtful else bool(chain.links)
        orphaned = chain.managed and why_orphaned(chain.managed, self._chains.read)
        status = f"An orphan: {self._secrets.gate.text(orphaned)}" if orphaned else _STATUS[managed]
        fields = [("Status", status), *((n, self._secrets.gate.text(v)) for n, v in map(_owner_field, chain.owners))]
        if is_secret(manifest):
            keys = ", ".join(sorted(mapping_at(as_stored(shown), "data"))) or "none"
            fields += [("Type", text_at(shown, "type")), ("Keys", keys)]
        field_trace = trace_field(manifest, field, chain, self._workspace) if field else None
        if managed:
            # Finding the patches costs a build each, and the steps of a field name them anyway.
            fields += self.origin_fields(field_trace.notes if field_trace else (), with_patches=field is None)
        fields = _with_one_note([*fields, *self._template_fields(chain.managed)])
        warnings = concerns(manifest) if self._id.type.is_of_flux else []
        links = tuple(
            self._link(step, self._secrets, _with_one_note(self._template_fields(step.manifest)))
            for step in chain.links
        )
        subject = Link(self._secrets.gate.name(ObjectId.of(shown)), tuple(fields), tuple(warnings))
        return Trace(subject, managed, links, self._blockers(), field_trace, bool(orphaned))

    def origin_fields(self, said: Iterable[str], *, with_patches: bool) -> list[Field]:
        gate = self._secrets.gate
        try:
            manifest, owner = self._from_file()
            question, tracer = Question(self._workspace, manifest), self._chains.tracer_of(ObjectId.of(owner))
            origin = tracer.definition(question, owner, with_patches=with_patches)
        except ClusterError:
            raise
        except FluxdiffError as error:
            cause = gate.message(str(error))
            return [] if any(cause in note for note in said) else [("Note", f"its file is unknown: {cause}")]
        fields = [("File", hide_credentials_in_message(origin.file))]
        fields += (("Patch", gate.text(patch)) for patch in origin.patches)
        if question.id == self._id and (origin.encrypted or self._id.type == SECRET):
            fields.append(("Encrypted", "yes, with SOPS" if origin.encrypted else "no"))
        return fields

    def _from_file(self) -> tuple[Json, Json]:
        """The first object on the way that Flux took from a file, and its owner."""
        for manifest, owner in self._chain.made:
            if owner.manifest is None:
                raise FluxdiffError(f"{owner.id} could not be read ({owner.unreadable})")
            if self._chains.tracer_of(owner.id).reads_files:
                return manifest, owner.manifest
        if not self._chain.made:
            raise FluxdiffError("Flux does not manage it")
        raise FluxdiffError(f"it comes from {self._chain.made[-1][1].id}, which no Kustomization applies")

    def _template_fields(self, manifest: Json | None) -> Iterator[Field]:
        manager = self._chains.manager_of(manifest) if manifest else None
        if manifest is None or manager is None or not (tracer := self._chains.tracer_of(manager.id)).has_templates:
            return
        answer, gate = Question(self._workspace, manifest).answer(tracer.template), self._secrets.gate
        for step in (sanitized_step(step, gate) for step in answer.steps):
            place = f"{Position(step.file, step.line)} ({step.description})" if step.file else step.description
            if step.kind is StepKind.TEMPLATE:
                yield "Template", place
            else:
                yield "Input", f"{place}: {json.dumps(step.value, ensure_ascii=False)}"
        yield from (("Note", gate.message(note)) for note in answer.notes)

    def _blockers(self) -> tuple[Link, ...]:
        """What the object, or the nearest link that waits for a dependency, is waiting for."""
        own = ChainEntry(self._id, self._manifest, warnings=concerns(self._manifest))
        wait = next(filter(None, (wait_of(step, self._chains) for step in (own, *self._chain.links))), None)
        if wait is None:
            return ()
        # A blocker's status may repeat its own secrets, or those that its parents put into its spec.
        parents = [link for step in wait.steps for link in self._chains.follow(step.manifest or {}).links]
        secrets = StatusSecrets([*wait.steps, *parents], self._workspace, self._manifest)
        blockers = []
        for waiter, step in list(pairwise(wait.steps)) or [(wait.steps[0],) * 2]:
            fields: list[Field] = []
            if waiter is not step:
                fields.append(("Holds Up", secrets.gate.text(str(waiter.id))))
            if step is wait.steps[-1]:
                fields.append(("Cause", secrets.gate.text(wait.cause)))
            blockers.append(self._link(step, secrets, fields))
        return tuple(blockers)

    def _link(self, entry: ChainEntry, secrets: StatusSecrets, added: list[Field]) -> Link:
        gate, tracer = secrets.gate, self._chains.tracer_of(entry.id)
        if entry.manifest is None:
            return Link(gate.name(entry.id), tuple(added), unreadable=entry.unreadable)
        shown = self._workspace.shown(entry.manifest)
        status = status_fields(shown, tracer.failed) if self._workspace.cluster else ()
        fields = (
            (name, secrets.hide_in_status(value, shown) if name == "Message" else gate.text(value))
            for name, value in (*tracer.fields(shown), *status)
            if value
        )
        return Link(gate.name(ObjectId.of(shown)), (*fields, *added), tuple(map(gate.text, entry.warnings)))


def _with_one_note(fields: Iterable[Field]) -> list[Field]:
    """Join the notes into one field, because a block has only one `note` in JSON."""
    every = list(fields)
    notes = dict.fromkeys(value for name, value in every if name == "Note")
    others = [field for field in every if field[0] != "Note"]
    return [*others, ("Note", "\n".join(notes))] if notes else others

"""From a chain to a report: the one place where a trace's content passes the sanitizer."""

from collections.abc import Iterator

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.documents import Json, text_at
from kubectl_fluxdiff.errors import ClusterError, FluxdiffError
from kubectl_fluxdiff.model.objects import SECRET, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.report import Link, Trace
from kubectl_fluxdiff.sanitizer.placeholders import is_secret, secret_values
from kubectl_fluxdiff.sanitizer.text import hide_url_credentials
from kubectl_fluxdiff.sources.resolver import NotLocalError
from kubectl_fluxdiff.trace.chain import FORBIDDEN, MISSING, Chain, Step, Tracer
from kubectl_fluxdiff.trace.fields import Field, concerns, fields_of
from kubectl_fluxdiff.trace.origin import OriginFinder
from kubectl_fluxdiff.trace.secrets import StatusSecrets
from kubectl_fluxdiff.trace.workspace import Workspace

_STATUS = {True: "Managed by Flux", False: "Not managed by Flux", None: "Unknown: an owner could not be read"}


def trace(manifest: Json, cluster: Cluster, fleet: Workspace) -> Trace:
    id, chain = ObjectId.of(manifest), Tracer(cluster).follow(manifest)
    secrets = StatusSecrets(manifest, chain, cluster, fleet)
    blocked = any(owner.unreadable not in (None, MISSING) for owner in chain.owners)
    managed = True if chain.links else None if blocked else False
    fields = [("Status", _STATUS[managed]), *map(_owner_field, chain.owners)]
    if is_secret(manifest):
        fields += [("Type", text_at(manifest, "type")), ("Keys", ", ".join(sorted(secret_values(manifest))) or "none")]
    fields += _origin_fields(id, chain, fleet, secrets)
    warnings = concerns(manifest) if "fluxcd." in id.group else []
    links = tuple(_link(step, secrets) for step in chain.links)
    return Trace(Link(id, tuple(fields), tuple(warnings)), managed, links)


def problems_of(trace: Trace) -> Iterator[Problem]:
    """A missing or forbidden link is part of the answer. One that the server failed to give is an error."""
    if trace.managed is None:
        yield Problem.error(f"cannot tell whether Flux manages {trace.subject.id}")
    for link in trace.chain:
        if link.unreadable not in (None, MISSING, FORBIDDEN):
            yield Problem.error(f"the trace of {trace.subject.id} is incomplete: {link.id} could not be read")


def _owner_field(owner: Step) -> Field:
    return "Owner", f"{owner.id.kind}/{owner.id.name}" + (f" ({owner.unreadable})" if owner.unreadable else "")


def _origin_fields(subject: ObjectId, chain: Chain, fleet: Workspace, secrets: StatusSecrets) -> list[Field]:
    if chain.applied is None:
        return []
    id, kustomization = chain.applied
    try:
        origin = OriginFinder(fleet, kustomization).find(id)
    except NotLocalError:
        return []
    except ClusterError:
        raise
    except FluxdiffError as error:
        return [("Note", f"its file is unknown: {secrets.gate.message(str(error))}")]
    fields = [("File", hide_url_credentials(origin.file)), *(("Patch", patch) for patch in origin.patches)]
    if id == subject and (origin.encrypted or id.type == SECRET):
        fields.append(("Encrypted", "yes, with SOPS" if origin.encrypted else "no"))
    return fields


def _link(step: Step, secrets: StatusSecrets) -> Link:
    if step.manifest is None:
        return Link(step.id, unreadable=step.unreadable)
    fields = tuple(
        (name, secrets.hide_in_status(value, step.manifest) if name == "Message" else secrets.hide_in_field(value))
        for name, value in fields_of(step.manifest)
    )
    return Link(step.id, fields, tuple(map(secrets.hide_in_field, step.warnings)))

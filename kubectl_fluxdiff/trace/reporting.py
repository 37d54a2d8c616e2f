"""From a chain to a report: the one place where a trace's content passes the sanitizer."""

import contextlib
from collections.abc import Iterator

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.discover.fleet import Fleet
from kubectl_fluxdiff.discover.sources import NotLocalError
from kubectl_fluxdiff.documents import Json, leaves, text_at
from kubectl_fluxdiff.errors import ApiError, ClusterError, FluxdiffError
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import SECRET, ObjectId
from kubectl_fluxdiff.report import Link, Trace
from kubectl_fluxdiff.sanitizer.placeholders import is_secret, secret_values
from kubectl_fluxdiff.sanitizer.text import KnownSecrets, hide_reported_values, hide_url_credentials
from kubectl_fluxdiff.trace.chain import Chain, Step, Tracer
from kubectl_fluxdiff.trace.fields import Field, fields_of
from kubectl_fluxdiff.trace.origin import OriginFinder


def trace(manifest: Json, cluster: Cluster, fleet: Fleet) -> Trace:
    chain = Tracer(cluster).follow(manifest)
    known = KnownSecrets(_secrets(manifest, chain, cluster))
    blocked = any(owner.unreadable not in (None, "Not found") for owner in chain.owners)
    managed = True if chain.links else None if blocked else False
    status = {True: "Managed by Flux", False: "Not managed by Flux", None: "Unknown: an owner could not be read"}[
        managed
    ]
    fields = [("Status", status)]
    fields += [
        ("Owner", f"{o.id.kind}/{o.id.name}" + (f" ({o.unreadable})" if o.unreadable else "")) for o in chain.owners
    ]
    if is_secret(manifest):
        fields += [("Type", text_at(manifest, "type")), ("Keys", ", ".join(sorted(secret_values(manifest))) or "none")]
    fields += _origin_fields(ObjectId.of(manifest), chain, fleet, known)
    return Trace(Link(ObjectId.of(manifest), tuple(fields)), managed, tuple(_link(step, known) for step in chain.links))


def _origin_fields(subject: ObjectId, chain: Chain, fleet: Fleet, known: KnownSecrets) -> list[Field]:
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
        return [("Note", f"its file is unknown: {known.hide_in_message(str(error))}")]
    fields = [("File", hide_url_credentials(origin.file)), *(("Patch", patch) for patch in origin.patches)]
    if id == subject and (origin.encrypted or id.type == SECRET):
        fields.append(("Encrypted", "yes, with SOPS" if origin.encrypted else "no, git holds it in plain text"))
    return fields


def _link(step: Step, known: KnownSecrets) -> Link:
    if step.manifest is None:
        return Link(step.id, unreadable=step.unreadable)
    handles_secrets = bool(known or _secret_inputs(step.manifest) or Kustomization(step.manifest).decrypts)

    def sanitized(name: str, value: str) -> str:
        if name != "Message":
            return hide_url_credentials(value)
        return known.hide_in_message(hide_reported_values(value) if handles_secrets else value)

    return Link(
        step.id, tuple((name, sanitized(name, value)) for name, value in fields_of(step.manifest)), tuple(step.warnings)
    )


def _secret_inputs(manifest: Json) -> list[ObjectId]:
    inputs = [
        *(id for id, _ in Kustomization(manifest).variable_sources),
        *(id for id, _ in HelmRelease(manifest).values_from),
    ]
    return [id for id in inputs if id.type == SECRET]


def _secrets(subject: Json, chain: Chain, cluster: Cluster) -> Iterator[str]:
    """What a controller may have echoed in a status: the Secrets that it reads, where the user may read them too."""
    secrets = [subject] if is_secret(subject) else []
    for id in (id for step in chain.links for id in _secret_inputs(step.manifest or {})):
        with contextlib.suppress(ApiError):
            secrets.append(cluster.get(id) or {})
    for value in (value for secret in secrets for value in secret_values(secret).values()):
        yield value
        with contextlib.suppress(yamlio.YamlError):
            yield from (leaf for _, leaf in leaves(yamlio.load(value)) if isinstance(leaf, str))

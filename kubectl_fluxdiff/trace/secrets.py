"""The secrets that the controllers along a chain handle, and may have echoed in what a trace prints."""

import contextlib
from collections.abc import Iterator

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.objects import HELM_RELEASE, KUSTOMIZATION, SECRET, ObjectId
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.placeholders import is_secret, secret_values
from kubectl_fluxdiff.sanitizer.text import hide_reported_values, keep_only_prose
from kubectl_fluxdiff.support.documents import Json, dig, leaves
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.trace.chain import Chain
from kubectl_fluxdiff.trace.fields import why_not_ready
from kubectl_fluxdiff.trace.workspace import Workspace

_VALUE_FIELDS = {KUSTOMIZATION: Kustomization.value_fields, HELM_RELEASE: HelmRelease.value_fields}


class StatusSecrets:
    def __init__(self, subject: Json, chain: Chain, cluster: Cluster, workspace: Workspace) -> None:
        links = [step.manifest for step in chain.links if step.manifest]
        inputs = [id for link in links for id in _secret_inputs(link)]
        known = workspace.secrets
        known.learn(_values(subject) if is_secret(subject) else ())
        for link in filter(why_not_ready, links):
            fields = [("spec", *field) for field in _VALUE_FIELDS.get(ObjectId.of(link).type, ())]
            known.learn(workspace.unproven_values(link, fields) if any(dig(link, *f) for f in fields) else ())
        self._unread: set[ObjectId] = set()
        for id in inputs:
            try:
                known.learn(_values(cluster.get(id) or {}))
            except ApiError:
                self._unread.add(id)
        self.gate = Gate(known)
        # What a parent decrypts or substitutes may end up in the spec of any link below it.
        self._in_play = bool(known or inputs or any(Kustomization(link).decrypts for link in links))

    def hide_in_field(self, value: str) -> str:
        return self.gate.text(value)

    def hide_in_status(self, message: str, link: Json) -> str:
        if self._in_play or "Secret" in message:
            message = hide_reported_values(message)
        message = self.gate.message(message)
        may_echo_unknown = why_not_ready(link) and self._unread.intersection(_secret_inputs(link))
        return keep_only_prose(message) if may_echo_unknown else message


def _secret_inputs(link: Json) -> list[ObjectId]:
    inputs = (*Kustomization(link).variable_sources, *HelmRelease(link).values_from)
    return [id for id, _ in inputs if id.type == SECRET]


def _values(secret: Json) -> Iterator[str]:
    """Each value and, as one may be a file of Helm values, each text inside it."""
    for value in secret_values(secret).values():
        yield value
        with contextlib.suppress(yamlio.YamlError):
            yield from (leaf for _, leaf in leaves(yamlio.load(value)) if isinstance(leaf, str))

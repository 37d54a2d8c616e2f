"""The secrets that the controllers along a chain handle, and may have echoed in what a trace prints."""

import contextlib
from collections.abc import Iterator

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.documents import Json, leaves
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import SECRET, ObjectId
from kubectl_fluxdiff.sanitizer.placeholders import is_secret, secret_values
from kubectl_fluxdiff.sanitizer.text import KnownSecrets, hide_reported_values, hide_url_credentials, keep_only_prose
from kubectl_fluxdiff.trace.chain import Chain
from kubectl_fluxdiff.trace.fields import why_not_ready


class ChainSecrets:
    def __init__(self, subject: Json, chain: Chain, cluster: Cluster) -> None:
        links = [step.manifest for step in chain.links if step.manifest]
        inputs = [id for link in links for id in _secret_inputs(link)]
        self.known = KnownSecrets(_values(subject) if is_secret(subject) else ())
        self._unread: set[ObjectId] = set()
        for id in inputs:
            try:
                self.known.learn(_values(cluster.get(id) or {}))
            except ApiError:
                self._unread.add(id)
        # What a parent decrypts or substitutes may end up in the spec of any link below it.
        self._in_play = bool(self.known or inputs or any(Kustomization(link).decrypts for link in links))

    def hide_in_field(self, value: str) -> str:
        return hide_url_credentials(self.known.hide_within(value))

    def hide_in_status(self, message: str, link: Json) -> str:
        if self._in_play or "Secret" in message:
            message = hide_reported_values(message)
        message = self.known.hide_in_message(message)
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

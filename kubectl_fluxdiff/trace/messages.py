"""What a controller says of an object, with the secrets that it may have echoed hidden."""

import contextlib
from collections.abc import Iterator, Sequence

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.placeholders import is_secret, secret_values
from kubectl_fluxdiff.sanitizer.statuses import public_part
from kubectl_fluxdiff.sanitizer.text import hide_reported_values
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import Json, dig, leaves
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.trace.chain import ChainEntry
from kubectl_fluxdiff.trace.fields import why_not_ready
from kubectl_fluxdiff.trace.workspace import Workspace


class StatusSecrets:
    """The secrets that the controllers along a chain handle, and may have echoed in what a trace prints."""

    def __init__(self, links: list[ChainEntry], workspace: Workspace, subject: Json | None = None) -> None:
        known, tracer_of = workspace.secrets, workspace.chains.tracer_of
        known.learn(_values(subject) if subject and is_secret(subject) else ())
        owners = [tracer_of(link.id).owner(link.manifest) for link in links if link.manifest]
        self._without_secrets = learn_inputs(owners, workspace)
        for owner in owners:
            fields = [("spec", *field) for field in tracer_of(owner.id).quoted_fields]
            is_quoting = why_not_ready(owner.manifest) not in (None, "DependencyNotReady")
            if is_quoting and any(dig(owner.manifest, *field) for field in fields):
                known.learn(workspace.unproven_values(owner.manifest, fields))
        self.gate = Gate(known)
        # What a parent decrypts or substitutes may end up in the spec of any link below it.
        self._in_play = bool(known) or any(owner.decrypts or owner.secret_sources for owner in owners)

    def hide_in_status(self, message: str, link: Json) -> str:
        may_echo_unknown = bool(why_not_ready(link)) and ObjectId.of(link) in self._without_secrets
        return self.hidden(message, link, may_echo_unknown=may_echo_unknown)

    def hidden(self, message: str, link: Json, *, may_echo_unknown: bool) -> str:
        if self._in_play or "Secret" in message:
            message = hide_reported_values(message)
        message = self.gate.message(message)
        return public_part(message, link) if may_echo_unknown else message


def learn_inputs(owners: Sequence[Owner], workspace: Workspace) -> set[ObjectId]:
    """Learn the values of the Secrets that the owners read, and return the owners with one that we may not read."""

    def learn(id: ObjectId) -> bool:
        try:
            workspace.secrets.learn(_values(workspace.get(id) or {}))
        except ApiError:
            return False
        return True

    ids = list({id for owner in owners for id in owner.secret_sources})
    unread = {id for id, is_read in zip(ids, parallel_map(learn, ids, 16), strict=True) if not is_read}
    return {owner.id for owner in owners if not unread.isdisjoint(owner.secret_sources)}


def _values(secret: Json) -> Iterator[str]:
    """Each value and, as one may be a file of Helm values, each text inside it."""
    for value in secret_values(secret).values():
        yield value
        with contextlib.suppress(yamlio.YamlError):
            yield from (leaf for _, leaf in leaves(yamlio.load(value)) if isinstance(leaf, str))

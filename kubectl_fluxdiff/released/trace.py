"""`ChainSecrets`, which hides secrets in a trace without a checkout."""

from collections.abc import Iterable, Iterator
from typing import cast

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.documents import FieldPath, Json, dig, leaves
from kubectl_fluxdiff.model.objects import labelled_owners
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.trace.chain import Chain
from kubectl_fluxdiff.trace.secrets import StatusSecrets
from kubectl_fluxdiff.trace.workspace import Workspace


class ChainSecrets(StatusSecrets):
    def __init__(self, subject: Json, chain: Chain, cluster: Cluster) -> None:
        workspace = _NoCheckout()
        super().__init__(subject=subject, chain=chain, cluster=cluster, workspace=cast(Workspace, workspace))
        self.known = workspace.secrets


class _NoCheckout:
    """With no checkout to prove a value public, all text that an owner wrote may be secret."""

    def __init__(self) -> None:
        self.secrets = KnownSecrets()

    def unproven_values(self, manifest: Json, fields: Iterable[FieldPath]) -> Iterator[str]:
        for field in fields if labelled_owners(manifest) else ():
            yield from (leaf for _, leaf in leaves(dig(manifest, *field)) if isinstance(leaf, str))

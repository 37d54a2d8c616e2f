"""What helm printed in earlier runs. Output that holds a Secret's values or a credential is never kept."""

from collections.abc import Mapping

from kubectl_fluxdiff.adapters.build_cache import BuildCache
from kubectl_fluxdiff.adapters.caches import cache_folder
from kubectl_fluxdiff.adapters.helm import Helm
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kustomize.cache_policy import output_may_be_cached
from kubectl_fluxdiff.kustomize.plan import fingerprint
from kubectl_fluxdiff.support.documents import to_text


class OutputCache:
    def __init__(self, helm: Helm) -> None:
        self._entries = BuildCache(cache_folder("releases"), helm.identity)
        self.get = self._entries.get

    def put(self, key: bytes, output: bytes) -> None:
        if output_may_be_cached([f"\n{to_text(text)}" for text in yamlio.document_texts(output)]):
            self._entries.put(key, output)


def key_of(chart: Mapping[str, bytes], values: str, settings: object) -> bytes:
    """No input may be secret, since a guess at a weak password could be tested against an entry's name."""
    return fingerprint(repr((settings, values)), chart)

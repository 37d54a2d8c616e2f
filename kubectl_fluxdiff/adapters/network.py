"""Where downloads go: `--mirror` and `--offline`."""

from collections.abc import Iterable

from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.records import record


@record
class Network:
    mirrors: tuple[tuple[str, str], ...] = ()
    """Each prefix of an address, with what takes its place."""
    offline: bool = False

    @classmethod
    def of(cls, mirrors: Iterable[str], *, offline: bool) -> "Network":
        pairs = tuple(entry.partition("=")[::2] for entry in mirrors)
        if not all(old and new for old, new in pairs):
            raise FluxdiffError(
                "--mirror takes FROM=TO, as in https://charts.example.com=https://mirror.internal/charts"
            )
        return cls(pairs, offline)

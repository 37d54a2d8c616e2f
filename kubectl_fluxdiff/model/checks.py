"""What a diff may use, beyond the two states, to judge a change."""

from typing import Literal

from kubectl_fluxdiff.support.records import record

ScratchCluster = Literal["auto", "always", "never"]


@record
class Checks:
    images: bool = False
    """Whether to ask the registry for each new image."""
    scratch_cluster: ScratchCluster = "never"
    schemas: tuple[str, ...] = ()
    """The folders and URLs of --schemas."""

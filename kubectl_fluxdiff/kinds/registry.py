"""The producers of a run: one from each room that `OWNER_KINDS` names."""

from collections.abc import Container, Mapping
from importlib import import_module

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.engine.producer import Producer
from kubectl_fluxdiff.kinds.kustomization.renderer import Renderer
from kubectl_fluxdiff.model.objects import OWNER_KINDS, Kind
from kubectl_fluxdiff.support.records import record


@record
class Toolbox:
    """What a room may make its producer from."""

    runtime: Runtime
    renderer: Renderer
    cluster: Cluster | None
    for_diff: bool
    variables: Mapping[str, str]
    """The variables that the user sets."""
    default_variables: Mapping[str, str]
    """Those that any other source beats."""
    kube_version: str | None
    api_versions: tuple[str, ...]


def producers(tools: Toolbox, *, left_out: Container[Kind] = ()) -> dict[Kind, Producer]:
    """A room that is left out is not even loaded."""
    rooms = {kind: own.room for kind, own in OWNER_KINDS.items() if kind not in left_out}
    return {
        kind: import_module(f"kubectl_fluxdiff.kinds.{room}.producer").producer(tools) for kind, room in rooms.items()
    }

"""The producers of a run, each from the room that `OWNER_KINDS` names."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.engine.producer import Producer
from kubectl_fluxdiff.kinds.kustomization.renderer import Renderer
from kubectl_fluxdiff.model.objects import OWNER_KINDS, Kind
from kubectl_fluxdiff.support.concurrency import Once
from kubectl_fluxdiff.support.records import record

if TYPE_CHECKING:
    from kubectl_fluxdiff.trace.tracer import Tracer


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
    api_versions: tuple[str, ...]
    shared: Once[Any]
    """Where a room keeps what serves every cluster of the run, such as its program."""
    is_on_demand: bool = False
    seeks_drift: bool = False
    """The user asks for drift, and so also for drift that Flux leaves alone."""


def producer_of(kind: Kind, tools: Toolbox) -> Producer:
    """A room is loaded only here, so a run pays for no kind that it leaves out."""
    producer: Producer = import_module(f"kubectl_fluxdiff.kinds.{OWNER_KINDS[kind].room}.producer").producer(tools)
    return producer


def tracers() -> "dict[Kind, Tracer]":
    """They remember what they have built, so each cluster needs its own."""
    return {
        kind: import_module(f"kubectl_fluxdiff.kinds.{own.room}.tracer").tracer() for kind, own in OWNER_KINDS.items()
    }

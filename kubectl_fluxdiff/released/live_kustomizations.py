"""Reading the cluster's Kustomizations, as far as the user may."""

from collections.abc import Iterable

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.concurrency import parallel_map, warm_up
from kubectl_fluxdiff.discover.live_owners import list_kind, readable_ids
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId, labelled_owner
from kubectl_fluxdiff.model.problems import Problem


def with_ancestors(cluster: Cluster, ids: Iterable[ObjectId]) -> list[Kustomization]:
    found: dict[ObjectId, Kustomization] = {}
    pending = list(ids)
    for id in pending:
        for kustomization in () if id in found else _read(cluster, [id]):
            found[id] = kustomization
            pending += filter(None, [labelled_owner(kustomization.manifest)])
    return list(found.values())


def listed(cluster: Cluster, namespace: str = "") -> list[Kustomization]:
    return _read(cluster, list_kind(cluster=cluster, kind=KUSTOMIZATION, namespace=namespace))


def readable(
    cluster: Cluster, namespaces: tuple[str, ...], *, required: bool
) -> tuple[list[Kustomization], list[Problem]]:
    ids, problems = readable_ids(cluster=cluster, kind=KUSTOMIZATION, namespaces=namespaces, required=required)
    return _read(cluster, ids), problems


def prefetch_inputs(cluster: Cluster, kustomizations: list[Kustomization]) -> None:
    needed = {id for kustomization in kustomizations for id in kustomization.dependencies}
    warm_up(lambda: parallel_map(cluster.get, sorted(needed), cluster.concurrency))


def _read(cluster: Cluster, ids: list[ObjectId]) -> list[Kustomization]:
    """Those that exist and that the user may read."""
    manifests = []
    for id in ids:
        try:
            manifests.append(cluster.listed_or_get(id))
        except ApiError as error:
            if error.status != 403:
                raise
    return [Kustomization(manifest) for manifest in manifests if manifest]

"""Reading the cluster's Kustomizations, as far as the user may."""

import contextlib
from collections.abc import Iterable

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.concurrency import parallel_map, warm_up
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import KUSTOMIZATION, ObjectId, labelled_owner
from kubectl_fluxdiff.model.problems import Problem


def first_of(cluster: Cluster, candidates: list[ObjectId]) -> ObjectId | None:
    """A namespace that is closed to the user is passed over, unless it is the last."""
    for id in candidates:
        if cluster.get(id) if id == candidates[-1] else _if_permitted(cluster, id):
            return id
    return None


def with_ancestors(cluster: Cluster, ids: Iterable[ObjectId]) -> list[Kustomization]:
    found: dict[ObjectId, Kustomization] = {}
    pending = list(ids)
    for id in pending:
        if id not in found and (kustomization := _if_permitted(cluster, id)):
            found[id] = kustomization
            pending += filter(None, [labelled_owner(kustomization.manifest)])
    return list(found.values())


def listed(cluster: Cluster, namespace: str = "") -> list[Kustomization]:
    resource = cluster.resource(KUSTOMIZATION)
    return [Kustomization(manifest) for manifest in cluster.select(resource, namespace).values()] if resource else []


def readable(
    cluster: Cluster, namespaces: tuple[str, ...], *, required: bool
) -> tuple[list[Kustomization], list[Problem]]:
    """All of them or, with a warning, those in `namespaces`. If `required`, being allowed to list none is an error."""
    try:
        return listed(cluster), []
    except ApiError as error:
        if error.status != 403:
            raise
        found = {}
        for namespace in namespaces:
            with contextlib.suppress(ApiError):
                found[namespace] = listed(cluster, namespace)
        if required and not found:
            raise
    searched = f"only {' and '.join(found)} was searched" if found else "no other was looked at"
    warning = Problem.warning(f"you may not list Kustomizations in all namespaces, so {searched}")
    return [kustomization for some in found.values() for kustomization in some], [warning]


def read_with_source(cluster: Cluster, id: ObjectId) -> None:
    if manifest := cluster.get(id):
        cluster.get(Kustomization(manifest).source)


def prefetch_inputs(cluster: Cluster, kustomizations: list[Kustomization]) -> None:
    """Each source and each set of variables would otherwise wait its turn for a round trip."""
    needed = {id for k in kustomizations for id in (k.source, *(id for id, _ in k.variable_sources))}
    warm_up(lambda: parallel_map(cluster.get, sorted(needed), cluster.concurrency))


def _if_permitted(cluster: Cluster, id: ObjectId) -> Kustomization | None:
    try:
        manifest = cluster.get(id)
    except ApiError as error:
        if error.status != 403:
            raise
        return None
    return Kustomization(manifest) if manifest else None

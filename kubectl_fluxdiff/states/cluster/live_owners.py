"""Finding the cluster's owners, as far as the user may."""

import contextlib
from functools import partial

from kubectl_fluxdiff.adapters.cluster import WELL_KNOWN, Cluster
from kubectl_fluxdiff.kinds.fluxinstance.owner import FluxInstance
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.controllers import CONTROLLERS, Flux, Origin, labelled_version
from kubectl_fluxdiff.model.flux_releases import Version
from kubectl_fluxdiff.model.objects import CRD, DEPLOYMENT, FLUX_INSTANCE, KUSTOMIZATION, OPERATOR_GROUP, Kind, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.sources.objects import BOOTSTRAP_SOURCE
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import Json
from kubectl_fluxdiff.support.errors import ApiError


def first_of(cluster: Cluster, candidates: list[ObjectId]) -> ObjectId | None:
    """Return the first candidate that exists. A forbidden one is passed over, unless it is the last."""
    for id in candidates:
        found = cluster.get(id) if id == candidates[-1] else _is_readable(cluster, id)
        if found:
            return id
    return None


def list_kind(cluster: Cluster, kind: Kind, namespace: str = "") -> list[ObjectId]:
    resource = cluster.resource(kind)
    return list(cluster.select(resource, namespace)) if resource else []


def live_instances(cluster: Cluster) -> list[FluxInstance]:
    """Return the cluster's FluxInstances, or an empty list if the user may not list them."""
    with contextlib.suppress(ApiError):
        resource = cluster.resource(FLUX_INSTANCE)
        return list(map(FluxInstance, cluster.select(resource).values())) if resource else []
    return []


def live_flux(cluster: Cluster) -> Flux | None:
    """The controllers as their Deployments have them. If those are forbidden, a FluxInstance or a CRD may tell."""
    try:
        first = partial(_controller, cluster, BOOTSTRAP_SOURCE.namespace)
        found = parallel_map(first, CONTROLLERS)
        if not any(found):
            # Flux can be installed in any namespace.
            with contextlib.suppress(ApiError):
                ids = map(ObjectId.of, cluster.namesakes(WELL_KNOWN[DEPLOYMENT], CONTROLLERS[0]))
                found = next(([_controller(cluster, id.namespace, name) for name in CONTROLLERS] for id in ids), found)
        version = None
        if flux := Flux.of_deployments(found, Origin.CLUSTER):
            return flux
    except ApiError:
        version = _version_of_crds(cluster)
    flux = next((instance.flux for instance in live_instances(cluster)), None)
    return (flux or Flux()).at(version, Origin.CLUSTER) if version else flux


def _controller(cluster: Cluster, namespace: str, name: str) -> Json | None:
    return cluster.get(DEPLOYMENT.id(namespace, name))


def _version_of_crds(cluster: Cluster) -> Version | None:
    with contextlib.suppress(ApiError):
        return labelled_version(cluster.metadata_of(CRD.id("", f"kustomizations.{KUSTOMIZATION.group}")))
    return None


def readable_ids(
    cluster: Cluster, kind: Kind, namespaces: tuple[str, ...], required: bool
) -> tuple[list[ObjectId], list[Problem]]:
    """List a kind in all namespaces or, if that is forbidden, in `namespaces` with a warning.

    With `required`, it is an error if the user may not list any of those either.
    """
    try:
        return list_kind(cluster, kind), []
    except ApiError as error:
        if error.status != 403:
            raise
        # The server checks rights first, and so also forbids a kind that it does not have.
        if not required and cluster.resource(kind, "v1") is None and kind.group == OPERATOR_GROUP:
            return [], []
        found = {}
        for namespace in namespaces:
            with contextlib.suppress(ApiError):
                found[namespace] = list_kind(cluster, kind, namespace)
        if required and not found:
            raise
    searched = f"only {' and '.join(found)} was searched" if found else "no other was looked at"
    warning = Problem.aside(f"you may not list {kind.name}s in all namespaces, so {searched}")
    return [id for some in found.values() for id in some], [warning]


def read_with_source(cluster: Cluster, id: ObjectId) -> None:
    """Read a Kustomization and its source into the cluster's cache."""
    if manifest := cluster.get(id):
        cluster.get(Kustomization(manifest).source)


def _is_readable(cluster: Cluster, id: ObjectId) -> bool:
    try:
        return cluster.get(id) is not None
    except ApiError as error:
        if error.status != 403:
            raise
        return False

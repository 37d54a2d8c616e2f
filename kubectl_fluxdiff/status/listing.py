"""The rows of `get` that the cluster alone gives: its orphans and, outside a checkout, its owners and images."""

from kubectl_fluxdiff.adapters.cluster import Cluster, Resource
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.objects import (
    HELM_RELEASE,
    KUSTOMIZATION,
    OWNER_KINDS,
    RESOURCE_SET,
    SECRET,
    Kind,
    ObjectId,
    labelled_owners,
)
from kubectl_fluxdiff.model.owner import inventory_of, ready_condition
from kubectl_fluxdiff.model.problems import Problem, counted, listed
from kubectl_fluxdiff.model.report import Row, leaf_row
from kubectl_fluxdiff.model.workloads import CRON_JOB, ROLLING, images_in
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.status.history import helm_records
from kubectl_fluxdiff.status.naming import gate_for, gate_knowing
from kubectl_fluxdiff.status.objects import FluxObjects
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.trace.chain import MISSING
from kubectl_fluxdiff.trace.fields import is_suspended
from kubectl_fluxdiff.trace.messages import learn_inputs
from kubectl_fluxdiff.trace.orphans import why_orphaned
from kubectl_fluxdiff.trace.workspace import ClusterWorkspace

_STORAGE_WRITER = "helm-controller"


def orphan_rows(workspace: ClusterWorkspace, namespace: str) -> tuple[list[Row], list[Problem]]:
    cluster, chains = workspace.cluster, workspace.chains
    owners = FluxObjects.read(cluster, "", list(OWNER_KINDS))
    served, down = cluster.resources()
    best = {
        resource.kind: resource for resource in reversed(served) if resource.can_list and resource.kind.name != "Event"
    }
    # Objects that a Flux in another cluster applies have labels that name no kind of this one.
    labels = [f"{own.label_prefix}/name" for kind, own in OWNER_KINDS.items() if kind in best]
    unread: set[str] = set()

    def labelled(resource: Resource) -> list[Json]:
        try:
            return [own for label in labels for own in cluster.select_metadata(resource, namespace, label).values()]
        except ApiError:
            unread.add(resource.kind.name)
            return []

    searched = [resource for resource in best.values() if resource.namespaced or not namespace]
    found = {ObjectId.of(own): own for some in parallel_map(labelled, searched, cluster.concurrency) for own in some}
    found = {id: own for id, own in found.items() if all(owner.type in best for owner in labelled_owners(own))}
    orphans = {id: (own, why) for id, own in found.items() if (why := why_orphaned(own, chains.read))}
    if HELM_RELEASE in owners.served and SECRET.name not in unread:
        orphans |= _forgotten_releases(owners, helm_records(cluster, namespace))
    makers = {owner for own, _ in orphans.values() for owner in labelled_owners(own)}
    gate = gate_knowing(makers, workspace)

    def row(id: ObjectId, manifest: Json, why: str) -> Row:
        cells = {"namespace": id.namespace, "kind": id.kind, "name": id.name, "reason": gate.text(why)}
        cells["created"] = text_at(manifest, "metadata", "creationTimestamp")
        return Row(id.kubectl_name, cells, id, labels=mapping_at(manifest, "metadata", "labels"))

    unknown = {
        o for own in found.values() for o in labelled_owners(own) if chains.read(o).unreadable not in (None, MISSING)
    }
    problems = [Problem.aside(error.message) for error in down]
    if unread:
        problems.append(
            Problem.aside(f"{counted(len(unread), 'kind')} could not be searched: {listed(sorted(unread))}")
        )
    if unknown:
        said = f"{counted(len(unknown), 'owner')} could not be read, so no orphan of theirs is listed"
        problems.append(Problem.aside(f"{said}: {listed(sorted(map(str, unknown)))}"))
    return [row(gate.name(id), *orphans[id]) for id in sorted(orphans)], list(map(gate.problem, problems))


def _forgotten_releases(owners: FluxObjects, records: list[Json]) -> dict[ObjectId, tuple[Json, str]]:
    """The newest record of each release that helm-controller wrote, and that no HelmRelease names any more."""
    releases = [HelmRelease(own) for id, own in owners.manifests.items() if id.type == HELM_RELEASE]
    named = {(release.storage_namespace, release.release_name) for release in releases}
    named |= {
        (text_at(release.manifest, "status", "storageNamespace"), text_at(entry, "name"))
        for release in releases
        for entry in mappings_at(release.manifest, "status", "history")
    }
    newest: dict[tuple[str, str], Json] = {}
    for record in sorted(records, key=lambda own: text_at(own, "metadata", "labels", "version").zfill(12)):
        newest[ObjectId.of(record).namespace, text_at(record, "metadata", "labels", "name")] = record
    return {
        ObjectId.of(record): (record, f"the Helm release {name} has no HelmRelease")
        for (namespace, name), record in newest.items()
        if (namespace, name) not in named and text_at(record, "metadata", "labels", "status") != "uninstalled"
        if any(entry.get("manager") == _STORAGE_WRITER for entry in managed_fields.entries(record))
    }


def live_rows(
    workspace: ClusterWorkspace, what: str | Kind, namespace: str, *, tree: bool, with_objects: bool
) -> tuple[list[Row], list[Problem]]:
    """What `get` lists where there is no checkout. `what` is `images` or a kind."""
    kinds = [what] if isinstance(what, Kind) and not tree else [KUSTOMIZATION, RESOURCE_SET, HELM_RELEASE]
    objects = FluxObjects.read(workspace.cluster, "" if what == "images" else namespace, kinds)
    gate = gate_for(objects.manifests, workspace)
    if with_objects or what == "images":
        owners = (workspace.chains.tracer_of(id).owner(own) for id, own in objects.manifests.items())
        learn_inputs(list(owners), workspace)
    problems = objects.warnings(namespace)
    if what == "images":
        return _image_rows(workspace.cluster, namespace, gate), problems
    rows, context = [], workspace.cluster.connection.context
    for id, manifest in objects.manifests.items():
        shown, parent = gate.name(id), next((gate.name(p) for p in labelled_owners(manifest) if p != id), None)
        place = {"cluster": context, "namespace": shown.namespace, "name": shown.name}
        cells = {name: gate.text(cell) for name, cell in _spec_cells(manifest).items()}
        has_inventory = dig(manifest, "status", "inventory") is not None
        state: Json = {"objects": len(inventory_of(manifest)) if has_inventory else None}
        state |= {
            "status": "suspended" if is_suspended(manifest) else "live",
            "ready": ready_condition(manifest).get("status"),
        }
        made_by = {"madeBy": parent and f"{parent.kind}/{parent.name}"}
        rows.append(
            Row(
                shown.kubectl_name,
                place | cells | state | made_by,
                shown,
                parent,
                mapping_at(manifest, "metadata", "labels"),
            )
        )
        others = (
            gate.name(other) for other in inventory_of(manifest) if with_objects and other not in objects.manifests
        )
        rows += (leaf_row(context, other, shown) for other in others)
    return rows, problems


def _spec_cells(manifest: Json) -> dict[str, str]:
    kind = ObjectId.of(manifest).type
    if kind == KUSTOMIZATION:
        source = Kustomization(manifest).source
        return {"source": f"{source.kind}/{source.name}", "path": Kustomization(manifest).path}
    if kind != HELM_RELEASE:
        return {}
    source, deployed = HelmRelease(manifest).chart_source, mapping_at(manifest, "status", "history", 0)
    wanted = mapping_at(manifest, "spec", "chart", "spec")
    return {
        "chart": text_at(wanted, "chart") or text_at(deployed, "chartName"),
        "version": text_at(deployed, "chartVersion") or text_at(wanted, "version"),
        "source": f"{source.kind}/{source.name}",
    }


def _image_rows(cluster: Cluster, namespace: str, gate: Gate) -> list[Row]:
    users: dict[str, list[str]] = {}
    for resource in filter(None, (cluster.resource(kind, "v1") for kind in (*ROLLING, CRON_JOB))):
        for id, manifest in cluster.select(resource, namespace).items():
            for _, image in images_in(manifest["spec"]) if labelled_owners(manifest) else ():
                users.setdefault(gate.text(image), []).append(str(gate.name(id)))
    return [Row(image, {"name": image, "usedBy": list(dict.fromkeys(users[image]))}) for image in sorted(users)]

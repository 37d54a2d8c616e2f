"""The rows of `get`: what the checkout declares, and who makes what. Every cell has passed the gate."""

import contextlib
from collections.abc import Iterator

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.engine.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.kinds.helm.owner import HelmRelease
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.objects import (
    CONFIG_MAP,
    CRD,
    HELM_RELEASE,
    KUSTOMIZATION,
    RESOURCE_SET,
    SECRET,
    SOURCE_GROUP,
    Kind,
    ObjectId,
)
from kubectl_fluxdiff.model.owner import ready_condition
from kubectl_fluxdiff.model.problems import Problem, listed
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import Row, leaf_row
from kubectl_fluxdiff.model.workloads import images_in
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.twins import shown_id, twin_pair
from kubectl_fluxdiff.support.documents import Json, mapping_at, text_at
from kubectl_fluxdiff.support.errors import ApiError


class Listing:
    def __init__(self, cluster: str, snapshot: Snapshot, gate: Gate, live: Cluster | None) -> None:
        self._live = live
        self._cluster = cluster
        self._snapshot = snapshot
        self._gate = gate
        self._evaluations = [evaluation for evaluation in snapshot.selected if not evaluation.removed]

    def summary(self) -> Row:
        kinds = {"kustomizations": KUSTOMIZATION, "helmReleases": HELM_RELEASE, "resourceSets": RESOURCE_SET}
        counts = {title: len(list(self.owners(kind))) for title, kind in kinds.items()}
        return Row(
            self._cluster, {"name": self._cluster, **counts, "objects": sum(len(e.objects) for e in self._evaluations)}
        )

    def owners(self, kind: Kind) -> Iterator[Row]:
        if kind == HELM_RELEASE:
            made = (
                (evaluation, id, r)
                for evaluation in self._evaluations
                for id, r in evaluation.placed.items()
                if id.type == kind
            )
            yield from (self._release(rendered, id, maker) for maker, id, rendered in made)
        else:
            yield from (self._owner(evaluation) for evaluation in self._evaluations if evaluation.id.type == kind)

    def images(self) -> Iterator[tuple[str, ObjectId]]:
        """Each image, with an object that names it."""
        for rendered in (rendered for evaluation in self._evaluations for rendered in evaluation.objects):
            if rendered.id.type in (SECRET, CONFIG_MAP, CRD):
                continue
            for _, image in images_in(twin_pair(rendered)[1]):
                yield self._gate.text(image), self._gate.name(shown_id(rendered))

    def leaves(self) -> Iterator[Row]:
        """The objects that make no others."""
        for evaluation in (own for own in self._evaluations if not own.owner.rendered_in_part):
            owner = self._gate.name(evaluation.owner.shown_id)
            for id, rendered in evaluation.placed.items():
                if id.type not in (KUSTOMIZATION, RESOURCE_SET, HELM_RELEASE):
                    yield leaf_row(self._cluster, self._gate.name(evaluation.owner.place(shown_id(rendered))), owner)

    def failing_sources(self) -> Iterator[Problem]:
        """An owner stays Ready while its source cannot fetch."""
        ids = {id for e in self._evaluations if e.before for id in e.before.dependencies if id.group == SOURCE_GROUP}
        for id in sorted(ids):
            if ready_condition(self._listed(id)).get("status") == "False":
                yield Problem.aside(f"{id} is not Ready, so what reads it gets no new commit; `status` says why")

    def _listed(self, id: ObjectId) -> Json | None:
        with contextlib.suppress(ApiError):
            if self._live and (resource := self._live.resource(id.type)):
                with contextlib.suppress(ApiError):
                    self._live.select(resource)
                return self._live.listed_or_get(id)
        return None

    def _owner(self, evaluation: Evaluation) -> Row:
        shown = twin_pair(RenderedObject(evaluation.owner.manifest, evaluation.owner.masked))[1]
        cells: Json = {}
        if isinstance(evaluation.owner, Kustomization):
            cells = {"source": _reference(Kustomization(shown).source), "path": evaluation.shown_path}
        cells["objects"] = len(evaluation.objects) if evaluation.rendering and not evaluation.failed else None
        cells["status"] = _status(evaluation)
        if evaluation.before:
            cells["ready"] = ready_condition(evaluation.before.manifest).get("status")
        parent = next((link for link in self._snapshot.ancestors(evaluation) if link.heads_section), None)
        return self._row(shown, evaluation.owner.shown_id, cells, parent)

    def _release(self, rendered: RenderedObject, id: ObjectId, maker: Evaluation) -> Row:
        shown = twin_pair(rendered)[1]
        release = HelmRelease(shown)
        chart = mapping_at(release.spec, "chart", "spec")
        source = self._snapshot.declared.get(HelmRelease(rendered.content).chart_source)
        artifact = mapping_at(twin_pair(source)[1], "spec") if source and not chart else {}
        cells: Json = {
            "chart": text_at(chart or artifact, "chart") or text_at(artifact, "url").rpartition("/")[2],
            "version": str((chart or artifact).get("version") or next(iter(mapping_at(artifact, "ref").values()), "")),
            "source": _reference(release.chart_source),
        }
        if self._live:
            cells["ready"] = ready_condition(self._listed(id)).get("status")
        return self._row(
            shown, shown_id(rendered)._replace(namespace=release.id.namespace or id.namespace), cells, maker
        )

    def _row(self, manifest: Json, id: ObjectId, cells: Json, maker: Evaluation | None) -> Row:
        id, parent = self._gate.name(id), self._gate.name(maker.owner.shown_id) if maker else None
        cells = {name: self._gate.text(cell) if isinstance(cell, str) else cell for name, cell in cells.items()}
        named = {"cluster": self._cluster, "namespace": id.namespace, "name": id.name}
        return Row(
            id.kubectl_name,
            named | cells | {"madeBy": parent and _reference(parent)},
            id,
            parent,
            mapping_at(manifest, "metadata", "labels"),
        )


def _status(evaluation: Evaluation) -> str:
    if evaluation.failed:
        return "failed"
    if evaluation.skip_reason:
        return "skipped"
    return "suspended" if evaluation.owner.is_suspended else "rendered"


def omissions(snapshot: Snapshot) -> list[Problem]:
    """Warn of each owner that was not rendered in full, or a short list would pass for a complete one."""
    owners: dict[str, list[str]] = {}
    for evaluation in snapshot.selected:
        reason = evaluation.skip_reason or (evaluation.rendering and evaluation.rendering.gap)
        if reason and not (evaluation.removed or evaluation.failed):
            owners.setdefault(reason, []).append(str(evaluation.owner.shown_id))
    return [Problem.warning(f"the list may lack objects of {listed(ids)}: {why}") for why, ids in owners.items()]


def _reference(id: ObjectId) -> str:
    return f"{id.kind}/{id.name}"


def rows_of(
    listings: list[Listing], what: str | Kind, namespace: str | None, *, tree: bool, with_objects: bool
) -> list[Row]:
    """`what` is `clusters`, `images` or a kind. A tree has the owners of every kind."""
    if what == "images":
        users: dict[str, dict[str, None]] = {}
        for listing in listings:
            for image, id in listing.images():
                if namespace in (None, id.namespace):
                    users.setdefault(image, {})[str(id)] = None
        return [Row(image, {"name": image, "usedBy": list(users[image])}) for image in sorted(users)]
    if what == "clusters" and not tree:
        return [listing.summary() for listing in listings]
    kinds = [what] if isinstance(what, Kind) and not tree else [KUSTOMIZATION, RESOURCE_SET, HELM_RELEASE]
    rows = [row for listing in listings for kind in kinds for row in listing.owners(kind)]
    rows += (row for listing in listings if with_objects for row in listing.leaves())
    return [row for row in rows if namespace in (None, row.cells["namespace"])]


def named(rows: list[Row], names: list[str], *, with_descendants: bool) -> list[Row]:
    found = [row for row in rows if row.cells["name"] in names]
    if not with_descendants:
        return found
    # The list grows during the loop, so the children of each child are visited too.
    for parent in found:
        place = (parent.id, parent.cells["cluster"])
        found += [row for row in rows if (row.parent, row.cells["cluster"]) == place and row not in found]
    return found

"""The rows of `get`: what the checkout declares, and who makes what. Every cell has passed the gate."""

from collections.abc import Iterator

from kubectl_fluxdiff.discover.snapshot import Evaluation, Snapshot
from kubectl_fluxdiff.documents import Json, mapping_at, text_at
from kubectl_fluxdiff.model.helm_release import HelmRelease
from kubectl_fluxdiff.model.images import images_in
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import (
    CONFIG_MAP,
    CRD,
    HELM_RELEASE,
    KUSTOMIZATION,
    RESOURCE_SET,
    SECRET,
    Kind,
    ObjectId,
)
from kubectl_fluxdiff.model.owner import ready_condition
from kubectl_fluxdiff.model.problems import Problem, listed
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.report import Row
from kubectl_fluxdiff.sanitizer.gate import Gate
from kubectl_fluxdiff.sanitizer.twins import shown_id, twin_pair


class Listing:
    def __init__(self, cluster: str, snapshot: Snapshot, gate: Gate) -> None:
        self._cluster = cluster
        self._snapshot = snapshot
        self._gate = gate
        self._members = [member for member in snapshot.selected if not member.removed]

    def summary(self) -> Row:
        kinds = {"kustomizations": KUSTOMIZATION, "helmReleases": HELM_RELEASE, "resourceSets": RESOURCE_SET}
        counts = {title: len(list(self.owners(kind))) for title, kind in kinds.items()}
        return Row(
            self._cluster, {"name": self._cluster, **counts, "objects": sum(len(m.objects) for m in self._members)}
        )

    def owners(self, kind: Kind) -> Iterator[Row]:
        if kind == HELM_RELEASE:
            made = ((member, id, r) for member in self._members for id, r in member.placed.items() if id.type == kind)
            yield from (self._release(rendered, id, maker) for maker, id, rendered in made)
        else:
            yield from (self._owner(member) for member in self._members if member.id.type == kind)

    def images(self) -> Iterator[tuple[str, ObjectId]]:
        """Each image, with an object that names it."""
        for rendered in (rendered for member in self._members for rendered in member.objects):
            if rendered.id.type in (SECRET, CONFIG_MAP, CRD):
                continue
            for _, image in images_in(twin_pair(rendered)[1]):
                yield self._gate.text(image), self._gate.name(shown_id(rendered))

    def _owner(self, member: Evaluation) -> Row:
        shown = twin_pair(RenderedObject(member.owner.manifest, member.owner.masked))[1]
        cells: Json = {}
        if isinstance(member.owner, Kustomization):
            cells = {"source": _reference(Kustomization(shown).source), "path": member.shown_path}
        cells["objects"] = len(member.objects) if member.rendering and not member.failed else None
        cells["status"] = _status(member)
        if member.before:
            cells["ready"] = ready_condition(member.before.manifest).get("status")
        parent = next(
            (link for link in self._snapshot.ancestors(member) if not link.producer.reported_with_parent), None
        )
        return self._row(shown, member.owner.shown_id, cells, parent)

    def _release(self, rendered: RenderedObject, id: ObjectId, maker: Evaluation) -> Row:
        shown = twin_pair(rendered)[1]
        release = HelmRelease(shown)
        chart = mapping_at(release.spec, "chart", "spec")
        source = self._snapshot.declared.get(HelmRelease(rendered.content).chart_source)
        artifact = mapping_at(twin_pair(source)[1], "spec") if source and not chart else {}
        cells = {
            "chart": text_at(chart or artifact, "chart") or text_at(artifact, "url").rpartition("/")[2],
            "version": str((chart or artifact).get("version") or next(iter(mapping_at(artifact, "ref").values()), "")),
            "source": _reference(release.chart_source),
        }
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


def _status(member: Evaluation) -> str:
    if member.failed:
        return "failed"
    if member.skip_reason:
        return "skipped"
    return "suspended" if member.owner.is_suspended else "rendered"


def omissions(snapshot: Snapshot) -> list[Problem]:
    """Warn of each owner that was not rendered in full, or a short list would pass for a complete one."""
    owners: dict[str, list[str]] = {}
    for member in snapshot.selected:
        reason = member.skip_reason or (member.rendering and member.rendering.gap)
        if reason and not (member.removed or member.failed):
            owners.setdefault(reason, []).append(str(member.owner.shown_id))
    return [Problem.warning(f"the list may lack objects of {listed(ids)}: {why}") for why, ids in owners.items()]


def _reference(id: ObjectId) -> str:
    return f"{id.kind}/{id.name}"


def rows_of(listings: list[Listing], what: str | Kind, namespace: str | None, *, tree: bool) -> list[Row]:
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
    rows = (row for listing in listings for kind in kinds for row in listing.owners(kind))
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

"""What proves the text of a live object public. Whatever a controller wrote, and nothing explains, may be a secret."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.discover.before import InCluster
from kubectl_fluxdiff.discover.snapshot import Snapshot
from kubectl_fluxdiff.documents import FieldPath, Json, dig, keys_of, map_leaves, same, text_at
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model.objects import ObjectId, labelled_owners
from kubectl_fluxdiff.model.owner import Owner, inventory_of
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.records import record
from kubectl_fluxdiff.render.producer import Past
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.patches import hide_patch_values
from kubectl_fluxdiff.sanitizer.twins import hidden_values, twin_pair


@record
class Provenance:
    merge: Snapshot
    live: InCluster
    pasts: Mapping[ObjectId, Past]

    def earlier(self, id: ObjectId, owners: Iterable[ObjectId]) -> dict[str, RenderedObject]:
        """Return an object as its owners rendered it at each revision that the cluster may hold."""
        found = {}
        for owner in owners:
            for revision, rendering in self.pasts.get(owner, Past()).renderings.items():
                if rendered := rendering.find(id):
                    found[revision] = rendered
        return found

    def vouches_for(self, manifest: Json, seen: frozenset[ObjectId] = frozenset()) -> bool:
        """Whether the owners that wrote a live object had no secret to put in it."""
        owners = labelled_owners(manifest)
        return bool(owners) and all(self._vouches(owner, manifest, seen) for owner in owners)

    def twin(self, manifest: Json, fields: Iterable[FieldPath] = ((),), start: Json | None = None) -> Json:
        """Return a live object in which each value below `fields` is hidden, unless something proves it public.

        `start` is a twin that already hides the known secrets.
        """
        id, owners = ObjectId.of(manifest), labelled_owners(manifest)
        present = self.merge.declared.get(id)
        pairs = [twin_pair(rendered) for rendered in (*self.earlier(id, owners).values(), present) if rendered]
        doubted = [] if not owners or self.vouches_for(manifest) else list(fields)

        def shown(path: FieldPath, leaf: Any) -> Any:
            if any(same(dig(real, *path), leaf) and same(dig(twin, *path), leaf) for real, twin in pairs):
                return leaf
            if any(path[: len(field)] == field for field in doubted) and not isinstance(leaf, bool | None):
                return _unproven(manifest, path, dig(start or manifest, *path))
            return dig(start, *path) if start else leaf

        result: Json = map_leaves(manifest, shown)
        return result

    def with_twin(self, owner: Owner, sparing: tuple[FieldPath, ...] = ()) -> Owner:
        """Return a live owner, masked wherever its parent may have given it a secret to pass on."""
        fields = [("spec", *field) for field in owner.value_fields if field not in sparing and dig(owner.spec, *field)]
        if not (fields or owner.masked):
            return owner
        masked = self.twin(owner.manifest, fields, owner.masked)
        return replace(owner, masked=None if masked == owner.manifest else masked)

    def _vouches(self, id: ObjectId, manifest: Json, seen: frozenset[ObjectId]) -> bool:
        owner = self.live.owner(id)
        # An object or a field that its owner leaves alone may date from any revision.
        if owner is None or owner.reason_to_skip(manifest, manifest) or owner.ignore_rules:
            return False
        try:
            if ObjectId.of(manifest) not in self.live.applied(owner).inventory:
                return False
        except ApiError:
            return False
        if id in self.pasts:
            return self.pasts[id].public
        if not owner.is_settled or owner.handles_secrets or owner.masked:
            return False
        passes_values = any(dig(owner.spec, *field) for field in owner.value_fields) and labelled_owners(owner.manifest)
        return not passes_values or id in seen or self.vouches_for(owner.manifest, seen | {id})


def as_inherited(owner: Owner, declared: RenderedObject | None, live: InCluster) -> Owner:
    """Mask a live owner whose spec the merge keeps, as when its parent comes from another repository.

    Its common labels are not masked. They often repeat its objects' names, which would then be hidden too.
    """
    merge = Snapshot({}, {owner.id: declared} if declared else {})
    return Provenance(merge, live, {}).with_twin(owner, sparing=(("commonMetadata",),))


def _unproven(owner: Json, path: FieldPath, shown: Any) -> Any:
    """The twin of a value that nothing proves public. `shown` is that value with the known secrets hidden."""
    if keys_of(path)[:2] != ("spec", "patches"):
        return HIDDEN
    if path[-1] != "patch":
        return shown
    patch = text_at(owner, *path)
    twin = hide_patch_values(patch, {word for id in inventory_of(owner) for word in (id.name, id.namespace)})
    # A known secret may stand where the twin hides nothing, as in a name.
    return HIDDEN if any(value in twin for value in hidden_values(patch, shown, whole=False)) else twin

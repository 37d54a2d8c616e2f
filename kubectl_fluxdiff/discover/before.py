"""The owners as they are before the merge: in the cluster, at the base, or nowhere."""

import contextlib
from collections.abc import Mapping

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.concurrency import Once
from kubectl_fluxdiff.discover.inputs import World, entries_of
from kubectl_fluxdiff.discover.live_owners import live_instances
from kubectl_fluxdiff.documents import Json, dig, merge_maps
from kubectl_fluxdiff.errors import ApiError
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.flux_instance import FluxInstance
from kubectl_fluxdiff.model.objects import Kind, ObjectId, labelled_owners, version_of
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.render.producer import Applied, Producer
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import copy_hider


class Before:
    """What was there before the merge. This base class serves a build with no cluster, where nothing was."""

    @property
    def instances(self) -> list[FluxInstance]:
        """The FluxInstances that run the controllers, whether or not the checkout declares them."""
        return []

    def owner(self, id: ObjectId) -> Owner | None:
        return None

    def parent(self, id: ObjectId) -> ObjectId | None:
        return None

    def applied(self, owner: Owner) -> Applied:
        return Applied()

    def reason_to_orphan(self, owner: Owner) -> str | None:
        return owner.reason_to_orphan()

    def keeps_specs(self, parent: Owner) -> bool:
        """Whether the owners that `parent` declares go on with the specs that they have."""
        return False

    def is_new(self, id: ObjectId, reader: ObjectId) -> bool:
        """Whether the base lacks the object `id`, and the owner `reader` did not read it there."""
        return False


class BeforeBase(Before):
    """Serves while the base itself is evaluated. Each owner is taken to have applied what it renders."""

    def applied(self, owner: Owner) -> Applied:
        return Applied(is_itself=True)


class AtBase(Before):
    """Serves the merge under `--base`. Each owner has applied what it renders at the base."""

    def __init__(self, base: World) -> None:
        self._base = base

    def owner(self, id: ObjectId) -> Owner | None:
        member = self._base.members.get(id)
        return member.owner if member else None

    def parent(self, id: ObjectId) -> ObjectId | None:
        member = self._base.members.get(id)
        return member.parent if member else None

    def applied(self, owner: Owner) -> Applied:
        member = self._base.members.get(owner.id)
        if member is None:
            return Applied()
        inventory = {id: version_of(rendered.content) for id, rendered in member.placed.items()}
        return Applied(inventory, member.rendering, member.recipe)

    def is_new(self, id: ObjectId, reader: ObjectId) -> bool:
        member = self._base.members.get(reader)
        return self._base.declarations.get(id) is None and not (member and id in member.reads)


class InCluster(Before):
    """Serves a run against a cluster, whose live owners tell what they have applied."""

    def __init__(self, cluster: Cluster, producers: Mapping[Kind, Producer], secrets: KnownSecrets) -> None:
        self.cluster = cluster
        self._producers = producers
        self._secrets = secrets
        self._owners: Once[Owner | None] = Once()
        self._applied: Once[Applied] = Once()

    @property
    def instances(self) -> list[FluxInstance]:
        return live_instances(self.cluster)

    def owner(self, id: ObjectId) -> Owner | None:
        """Return the live owner, or None if it does not exist or the user may not read it."""
        return self._owners.get(id, lambda: self._read(id)) if id.type in self._producers else None

    def parent(self, id: ObjectId) -> ObjectId | None:
        owners = labelled_owners(self._manifest(id) or {})
        return next((owner for owner in owners if owner.type in self._producers), None)

    def applied(self, owner: Owner) -> Applied:
        key = (owner.id, None if self.owner(owner.id) else repr(owner.spec))
        return self._applied.get(key, lambda: self._producers[owner.id.type].applied(owner, self.cluster))

    def reason_to_orphan(self, owner: Owner) -> str | None:
        with contextlib.suppress(ApiError):
            if not owner.reason_to_orphan() and owner.service_account and not self.cluster.get(owner.service_account):
                return f"its {owner.id.kind}'s service account is gone"
        return owner.reason_to_orphan()

    def is_suspended_by_hand(self, owner: Owner) -> bool:
        """`flux suspend` sets the field in the cluster, where it stays unless the checkout sets it too."""
        field, live = owner.suspend_field, self.owner(owner.id)
        if dig(owner.manifest, *field) is not None or not (live and live.is_suspended):
            return False
        entries = managed_fields.entries(live.manifest)
        setters = [entry for entry in entries if dig(entry, "fieldsV1", *(f"f:{step}" for step in field)) is not None]
        parent = self.owner(self.parent(owner.id) or owner.id) or owner
        return not setters or not all(
            managed_fields.is_applied_by(entry, parent.field_manager) or parent.take_over.displaces(entry)
            for entry in setters
        )

    def keeps_specs(self, parent: Owner) -> bool:
        return parent.is_suspended or self.is_suspended_by_hand(parent)

    def _manifest(self, id: ObjectId) -> Json | None:
        try:
            return self.cluster.listed_or_get(id)
        except ApiError as error:
            if error.status != 403:
                raise
            return None

    def _read(self, id: ObjectId) -> Owner | None:
        """Read a live owner, and mask the values of its parent's Secrets in its spec.

        The parent may have substituted them there, whether or not the checkout can render that parent.
        """
        if (manifest := self._manifest(id)) is None:
            return None
        parent = self.parent(id)
        applier = self._manifest(parent) if parent else None
        values: set[str] = set()
        if parent and applier:
            for source in self._producers[parent.type].owner(applier).secret_sources:
                with contextlib.suppress(ApiError):
                    entries = entries_of(self.cluster.get(source)) or {}
                    values |= {value.text or "" for value in entries.values()}
        self._secrets.learn(values)
        identity = {key: manifest["metadata"][key] for key in ("name", "namespace")}
        masked = merge_maps(manifest, copy_hider(values)({"metadata": identity, "spec": manifest.get("spec")}))
        return self._producers[id.type].owner(manifest, None if masked == manifest else masked)

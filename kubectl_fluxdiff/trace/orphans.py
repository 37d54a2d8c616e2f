"""Whether an object that has Flux's labels has been forgotten by Flux."""

from collections.abc import Callable

from kubectl_fluxdiff.kinds.helm.owner import HOOK
from kubectl_fluxdiff.model import managed_fields
from kubectl_fluxdiff.model.objects import (
    CRD,
    HELM_RELEASE,
    NAMESPACE,
    ObjectId,
    exclusion_marker,
    is_marked,
    labelled_owners,
)
from kubectl_fluxdiff.model.owner import inventory_of
from kubectl_fluxdiff.support.documents import Json, dig, text_at
from kubectl_fluxdiff.trace.chain import MISSING, ChainEntry
from kubectl_fluxdiff.trace.fields import is_ready

_APPLIERS = ("kustomize-controller", "helm-controller", "flux-operator", "helm")


def why_orphaned(manifest: Json, read: Callable[[ObjectId], ChainEntry]) -> str | None:
    """Only an object's metadata is needed. An owner that cannot be read may still have it."""
    managers = [text_at(entry, "manager") for entry in managed_fields.entries(manifest)]
    # Controllers copy labels to what they make, as from a Service to its Endpoints.
    is_copy = dig(manifest, "metadata", "ownerReferences") or (managers and set(managers).isdisjoint(_APPLIERS))
    if is_copy or dig(manifest, "metadata", "deletionTimestamp"):
        return None
    reasons = [_why_dropped(manifest, read(id)) for id in labelled_owners(manifest)]
    return reasons[0] if reasons and all(reasons) else None


def _why_dropped(manifest: Json, owner: ChainEntry) -> str | None:
    if owner.manifest is None:
        return f"{owner.id} is gone" if owner.unreadable == MISSING else None
    id = ObjectId.of(manifest)
    # An inventory lacks Helm's hooks, what an older Flux skips, and what an attempt applied before it failed.
    is_untracked = (
        dig(manifest, "metadata", "annotations", HOOK)
        or (owner.id.type == HELM_RELEASE and id.type in (CRD, NAMESPACE))
        or exclusion_marker(manifest)
        or is_marked(manifest, "ssa", "IfNotPresent")
    )
    has_record = dig(owner.manifest, "status", "inventory") is not None and is_ready(owner.manifest)
    if is_untracked or not has_record or id in inventory_of(owner.manifest):
        return None
    return f"{owner.id} no longer lists it"

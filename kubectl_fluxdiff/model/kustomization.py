"""A Flux Kustomization, and its rules for pruning."""

import re
from dataclasses import dataclass
from functools import cached_property

from kubectl_fluxdiff.documents import Json, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.model.objects import SECRET, ObjectId, exclusion_marker, is_marked, labelled_owner, source_id
from kubectl_fluxdiff.paths import clamp

_COMMIT = re.compile(r"(?:sha1:|/|^)([0-9a-f]{40})$")


@dataclass(frozen=True)
class Kustomization:
    manifest: Json
    masked: Json | None = None
    """The manifest with its secret-derived values hidden, where its parent gave it any."""

    @cached_property
    def id(self) -> ObjectId:
        return ObjectId.of(self.manifest)

    @property
    def shown_id(self) -> ObjectId:
        return ObjectId.of(self.masked) if self.masked else self.id

    @cached_property
    def spec(self) -> Json:
        return mapping_at(self.manifest, "spec")

    @cached_property
    def path(self) -> str:
        return text_at(self.spec, "path") or "./"

    @cached_property
    def folder(self) -> str:
        return clamp(self.path)

    @property
    def shown_path(self) -> str:
        return text_at(self.masked, "spec", "path") or self.path

    @cached_property
    def source(self) -> ObjectId:
        return source_id(mapping_at(self.spec, "sourceRef"), self.id.namespace)

    @property
    def decrypts(self) -> bool:
        return text_at(self.spec, "decryption", "provider") == "sops"

    @property
    def key_secret(self) -> ObjectId | None:
        name = text_at(self.spec, "decryption", "secretRef", "name")
        return SECRET.id(self.id.namespace, name) if name else None

    @property
    def variable_sources(self) -> list[tuple[ObjectId, bool]]:
        """Each `substituteFrom` object, and whether it is optional."""
        return [
            (
                ObjectId("", text_at(entry, "kind"), self.id.namespace, text_at(entry, "name")),
                bool(entry.get("optional")),
            )
            for entry in mappings_at(self.spec, "postBuild", "substituteFrom")
        ]

    @cached_property
    def inventory(self) -> dict[ObjectId, str]:
        return inventory_of(self.manifest)

    @property
    def applied_revision(self) -> str:
        return text_at(self.manifest, "status", "lastAppliedRevision")

    @property
    def applied_commit(self) -> str | None:
        revisions = (text_at(self.manifest, "status", f) for f in ("lastAppliedRevision", "lastAppliedOriginRevision"))
        return next((match[1] for revision in revisions if (match := _COMMIT.search(revision))), None)

    def reason_to_keep(self, stale: Json) -> str | None:
        """Why an object that left the checkout stays in the cluster."""
        return self.reason_to_spare(stale) if self.spec.get("prune") else "spec.prune is false"

    def reason_to_orphan(self) -> str | None:
        """Why deleting this Kustomization leaves its objects behind."""
        policy = self.spec.get("deletionPolicy") or "MirrorPrune"
        if self.spec.get("suspend"):
            return "its Kustomization is suspended"
        if policy == "Orphan":
            return "deletionPolicy is Orphan"
        if policy == "MirrorPrune" and not self.spec.get("prune"):
            return "spec.prune is false"
        return None

    def reason_to_spare(self, stale: Json) -> str | None:
        """The exemptions of one object, which hold for pruning and for deletion alike."""
        if marker := exclusion_marker(stale) or (is_marked(stale, "prune", "disabled") and "prune: disabled"):
            return f"it is marked {marker}"
        if labelled_owner(stale) != self.id:
            return "its owner labels no longer name this Kustomization"
        return None


def inventory_of(owner: Json) -> dict[ObjectId, str]:
    """The objects that `owner` last applied, each with its version."""
    entries = mappings_at(owner, "status", "inventory", "entries")
    return {id: text_at(entry, "v") for entry in entries if (id := ObjectId.from_inventory(text_at(entry, "id")))}

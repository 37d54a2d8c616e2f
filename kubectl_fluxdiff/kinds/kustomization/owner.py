"""A Flux Kustomization, and kustomize-controller's rules for applying and pruning."""

from functools import cached_property

from kubectl_fluxdiff.model.objects import (
    KUSTOMIZATION,
    KUSTOMIZE_GROUP,
    LAST_APPLIED,
    SECRET,
    ObjectId,
    exclusion_marker,
    is_marked,
    source_id,
)
from kubectl_fluxdiff.model.owner import Owner, TakeOver
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.paths import clamp
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import as_written


@record
class Kustomization(Owner):
    field_manager = "kustomize-controller"
    standard_take_over = TakeOver(
        {"Apply": ("kubectl",), "Update": ("kubectl", "before-first-apply", field_manager)},
        {
            "annotations": (LAST_APPLIED, f"{KUSTOMIZE_GROUP}/checksum", "fluxcd.io/sync-checksum"),
            "labels": ("fluxcd.io/sync-gc-mark",),
        },
    )
    protection = f"{KUSTOMIZE_GROUP}/prune: disabled"
    value_fields = (("postBuild", "substitute"), ("patches",), ("commonMetadata",))

    @cached_property
    def path(self) -> str:
        return text_at(as_written(self.spec.get("path"))) or "./"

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

    @property
    def value_sources(self) -> list[ObjectId]:
        return [id for id, _ in self.variable_sources]

    @property
    def dependencies(self) -> list[ObjectId]:
        return [self.source, *self.value_sources]

    def reason_to_skip(self, desired: Json, current: Json | None) -> str | None:
        if marker := exclusion_marker(desired) or exclusion_marker(current):
            return f"it is marked {marker}"
        if current is not None and is_marked(desired, "ssa", "IfNotPresent"):
            return "it exists, and is marked ssa: IfNotPresent"
        return None

    @property
    def ignore_rules(self) -> list[Json]:
        return mappings_at(self.spec, "ignore")

    def forces(self, desired: Json, current: Json) -> bool:
        return bool(self.spec.get("force")) or any(is_marked(side, "force", "enabled") for side in (desired, current))

    def cleans_up(self, desired: Json, current: Json) -> bool:
        return not any(is_marked(side, "ssa", "Merge") for side in (desired, current))

    def reason_to_keep(self, stale: Json) -> str | None:
        return self.reason_to_spare(stale) if self.spec.get("prune") else "spec.prune is false"

    @property
    def forgets_refused_prunes(self) -> bool:
        return not self.controller.rules.retries_refused_prunes

    def reason_to_orphan(self) -> str | None:
        policy = self.spec.get("deletionPolicy") or "MirrorPrune"
        if policy == "Orphan":
            return "deletionPolicy is Orphan"
        if policy == "MirrorPrune" and not self.spec.get("prune"):
            return "spec.prune is false"
        return super().reason_to_orphan()

    def reason_to_spare(self, stale: Json) -> str | None:
        if marker := exclusion_marker(stale):
            return f"it is marked {marker}"
        if is_marked(stale, "prune", "disabled"):
            return "it is marked prune: disabled"
        return super().reason_to_spare(stale)


def not_in_crd(manifest: Json) -> list[Problem]:
    id = ObjectId.of(manifest)
    if id.type != KUSTOMIZATION or dig(manifest, "spec", "decryption", "failurePolicy") is None:
        return []
    message = (
        f"{id} sets spec.decryption.failurePolicy, which Flux's CRD lacks: the cluster will reject this manifest. "
        "Keep the field out of what Flux applies, or pass --failure-policy instead"
    )
    return [Problem.warning(message)]

"""Flux Operator's rules for applying and pruning, which hold for ResourceSets and FluxInstances alike."""

from typing import Any

from kubectl_fluxdiff.model.objects import KUSTOMIZE_GROUP, LAST_APPLIED, OPERATOR_GROUP, is_marked
from kubectl_fluxdiff.model.owner import Owner, TakeOver, ready_condition
from kubectl_fluxdiff.support.documents import Json, dig
from kubectl_fluxdiff.support.records import record

RECONCILE = f"{OPERATOR_GROUP}/reconcile"


@record
class OperatorOwner(Owner):
    field_manager = "flux-operator"
    protection = f"{OPERATOR_GROUP}/prune: disabled"
    suspend_field = ("metadata", "annotations", RECONCILE)
    standard_take_over = TakeOver(
        {"Apply": ("kubectl", "kustomize-controller"), "Update": ("kubectl", "helm", "before-first-apply")},
        {
            "annotations": (LAST_APPLIED, "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"),
            "labels": (f"{KUSTOMIZE_GROUP}/name", f"{KUSTOMIZE_GROUP}/namespace"),
        },
    )

    @property
    def is_suspended(self) -> bool:
        return is_disabled(self.manifest)

    @property
    def is_settled(self) -> bool:
        ready, generation = ready_condition(self.manifest), dig(self.manifest, "metadata", "generation")
        return ready.get("status") == "True" and ready.get("observedGeneration", generation) == generation

    def forces(self, desired: Json, current: Json) -> bool:
        marked = any(is_marked(side, "force", "enabled", group=OPERATOR_GROUP) for side in (desired, current))
        return marked or annotation(self.manifest, f"{OPERATOR_GROUP}/force") == "enabled"

    def cleans_up(self, desired: Json, current: Json) -> bool:
        return True

    def reason_to_spare(self, stale: Json) -> str | None:
        if is_marked(stale, "prune", "disabled", group=OPERATOR_GROUP):
            return "it is marked prune: disabled"
        return super().reason_to_spare(stale)


def annotation(manifest: Json | None, key: str) -> Any:
    return dig(manifest, "metadata", "annotations", key)


def is_disabled(manifest: Json | None) -> bool:
    """Whether reconciling is off. Unlike kustomize-controller, the operator reads no label, and minds the case."""
    return bool(annotation(manifest, RECONCILE) == "disabled")

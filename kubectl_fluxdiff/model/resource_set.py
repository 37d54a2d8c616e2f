"""Flux Operator's ResourceSet."""

from dataclasses import dataclass
from typing import Any

from kubectl_fluxdiff.documents import FieldPath, Json, dig, list_at, mapping_at, text_at
from kubectl_fluxdiff.model.objects import OPERATOR_GROUP, Kind, ObjectId

INPUT_PROVIDER = Kind(OPERATOR_GROUP, "ResourceSetInputProvider")
RECONCILE = f"{OPERATOR_GROUP}/reconcile"
COPY_FROM = f"{OPERATOR_GROUP}/copyFrom"
CHECKSUM = f"{OPERATOR_GROUP}/checksum"
CHECKSUM_FROM = f"{OPERATOR_GROUP}/checksumFrom"
CONVERT_KUBECONFIG_FROM = f"{OPERATOR_GROUP}/convertKubeConfigFrom"


@dataclass(frozen=True)
class Step:
    name: str | None
    """None for a ResourceSet without `steps`, whose templates make up one step."""
    templates: tuple[FieldPath, ...]
    """Where each is in the manifest: the items of `resources`, and then `resourcesTemplate`."""


@dataclass(frozen=True)
class ResourceSet:
    manifest: Json
    masked: Json | None = None

    @property
    def id(self) -> ObjectId:
        return ObjectId.of(self.manifest)

    @property
    def spec(self) -> Json:
        return mapping_at(self.manifest, "spec")

    @property
    def shown(self) -> Json:
        return self.manifest if self.masked is None else self.masked

    @property
    def steps(self) -> list[Step]:
        if "steps" not in self.spec:
            return [Step(None, self._templates("spec"))]
        return [
            Step(text_at(self.shown, "spec", "steps", index, "name"), self._templates("spec", "steps", index))
            for index in range(len(list_at(self.spec, "steps")))
        ]

    def _templates(self, *holder: str | int) -> tuple[FieldPath, ...]:
        count = len(list_at(self.manifest, *holder, "resources"))
        paths: list[FieldPath] = [(*holder, "resources", index) for index in range(count)]
        has_text = dig(self.manifest, *holder, "resourcesTemplate")
        return (*paths, (*holder, "resourcesTemplate")) if has_text else tuple(paths)


def annotation(manifest: Json | None, key: str) -> Any:
    return dig(manifest, "metadata", "annotations", key)


def is_disabled(manifest: Json | None) -> bool:
    """Unlike kustomize-controller, the operator takes no label and no other case of letters."""
    return bool(annotation(manifest, RECONCILE) == "disabled")

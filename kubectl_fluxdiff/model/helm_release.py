"""A Flux HelmRelease."""

import hashlib
from dataclasses import dataclass

from kubectl_fluxdiff.documents import Json, mapping_at, mappings_at, text_at, to_bytes
from kubectl_fluxdiff.model.objects import ObjectId, source_id

_LONGEST_NAME = 53


@dataclass(frozen=True)
class HelmRelease:
    manifest: Json
    masked: Json | None = None

    @property
    def id(self) -> ObjectId:
        return ObjectId.of(self.manifest)

    @property
    def spec(self) -> Json:
        return mapping_at(self.manifest, "spec")

    @property
    def release_name(self) -> str:
        target = text_at(self.spec, "targetNamespace")
        name = text_at(self.spec, "releaseName") or (f"{target}-{self.id.name}" if target else self.id.name)
        return name if len(name) <= _LONGEST_NAME else f"{name[:40]}-{hashlib.sha256(to_bytes(name)).hexdigest()[:12]}"

    @property
    def release_namespace(self) -> str:
        return text_at(self.spec, "targetNamespace") or self.id.namespace

    @property
    def storage_namespace(self) -> str:
        return text_at(self.spec, "storageNamespace") or self.id.namespace

    @property
    def chart_source(self) -> ObjectId:
        reference = mapping_at(self.spec, "chartRef") or mapping_at(self.spec, "chart", "spec", "sourceRef")
        return source_id(reference, self.id.namespace)

    @property
    def values_from(self) -> list[tuple[ObjectId, Json]]:
        entries = mappings_at(self.spec, "valuesFrom")
        return [
            (ObjectId("", text_at(entry, "kind"), self.id.namespace, text_at(entry, "name")), entry)
            for entry in entries
        ]

    @property
    def dependencies(self) -> list[ObjectId]:
        return [self.chart_source, *(id for id, _ in self.values_from)]

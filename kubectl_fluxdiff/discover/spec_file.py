"""The Flux Kustomization in a --kustomization-file."""

from pathlib import Path

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.documents import merge_maps
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.sources.trees import read_file


def read_spec_file(file: Path, candidates: list[ObjectId]) -> Kustomization:
    """Return the first of `candidates` that the file holds. A manifest without a namespace matches any namespace."""
    by_id = {ObjectId.of(document.value): document.value for document in yamlio.parse(read_file(file), str(file))}
    for id in candidates:
        if manifest := by_id.get(id) or by_id.get(id._replace(namespace="")):
            return Kustomization(merge_maps(manifest, {"metadata": {"namespace": id.namespace}}))
    sought = f"{candidates[0].kubectl_name} in the namespace {' or '.join(id.namespace for id in candidates)}"
    held = ", ".join(map(str, list(by_id)[:10])) or "no object"
    raise FluxdiffError(f"it has no {sought}; it holds {held}", file=str(file))

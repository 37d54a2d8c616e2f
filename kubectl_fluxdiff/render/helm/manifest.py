"""A release's manifest: reading it, and post-rendering it (helm-controller's internal/postrender)."""

import re
from collections.abc import Mapping

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.adapters.kustomize import Kustomize
from kubectl_fluxdiff.documents import Json, dig, list_at, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.render.kustomization_file import inline_patches

_CRD_FILE = re.compile(r"crds/.*\.(?:ya?ml|json)")


def read_manifest(text: str | bytes) -> list[Json]:
    objects: list[Json] = []
    for document in yamlio.parse(text, unique_keys=False):
        is_list = isinstance(dig(document.value, "items"), list)
        objects += mappings_at(document.value, "items") if is_list else [document.value]
    return [o for o in objects if text_at(o, "apiVersion") and text_at(o, "kind") and text_at(o, "metadata", "name")]


def crd_files(chart: Mapping[str, bytes]) -> set[bytes]:
    """Helm installs these as they are, apart from the manifest."""
    return {content for path, content in chart.items() if _CRD_FILE.fullmatch(path)}


def hook_events(manifest: Json) -> str:
    """Empty for an object that is not a hook."""
    return text_at(manifest, "metadata", "annotations", "helm.sh/hook")


def post_render(manifests: list[Json], spec: Json, kustomize: Kustomize) -> list[Json]:
    for renderer in mappings_at(spec, "postRenderers") if manifests else ():
        patches = inline_patches(mapping_at(renderer, "kustomize"))
        for patch in patches:
            yamlio.enforce_limits(text_at(patch, "patch").encode(), "spec.postRenderers")
        kustomization = {
            "resources": ["release.yaml"],
            "patches": patches,
            "images": list_at(renderer, "kustomize", "images"),
            "sortOptions": {"order": "fifo"},
        }
        files = {
            "kustomization.yaml": yamlio.dump(kustomization),
            "release.yaml": "---\n".join(map(yamlio.dump, manifests)),
        }
        manifests = read_manifest(kustomize.build({name: text.encode() for name, text in files.items()}, ""))
    return manifests

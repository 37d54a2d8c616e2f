"""Reading a build's output as objects (fluxcd/pkg ssa ReadObjects)."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_fluxdiff.documents import dig, text_at
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.sanitizer.twins import hide_all_but_identity


def unpack(rendered: RenderedObject) -> Iterator[RenderedObject]:
    """Flux takes any kind with an `items` array for a list, and drops kustomize's own Kustomizations."""
    items = rendered.content.get("items")
    if isinstance(items, list):
        for index, item in enumerate(items):
            if isinstance(item, dict):
                twin = dig(rendered.masked, "items", index)
                if rendered.masked is not None and not isinstance(twin, dict):
                    twin = hide_all_but_identity(item)
                yield from unpack(replace(rendered, content=item, masked=twin))
    elif rendered.id.group != "kustomize.config.k8s.io" or rendered.id.kind != "Kustomization":
        for path in (["apiVersion"], ["kind"], ["metadata", "name"]):
            if not text_at(rendered.content, *path):
                raise FluxdiffError(f"it has no {'.'.join(path)} that is text")
        yield rendered

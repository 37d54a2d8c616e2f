"""A Secret generated from encrypted files is named by a hash of their plaintext, which takes the key to compute."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.documents import map_leaves
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.render.decryption.objects import HASH_SUFFIX


def adopt_names(rendering: Rendering, applied: Collection[ObjectId]) -> Rendering:
    """Rename each such Secret, and every reference to it, to the name under which Flux applied it."""
    provisional = [
        rendered.id for rendered in rendering.objects if rendered.provisional_name and rendered.id not in applied
    ]
    if not provisional:
        return rendering
    candidates = {unhashed(id): id for id in applied if id not in rendering.by_id and HASH_SUFFIX.search(id.name)}
    names = {(id.namespace, id.name): candidates[unhashed(id)].name for id in provisional if unhashed(id) in candidates}
    anywhere = {old: new for (_, old), new in names.items()}

    def rename(rendered: RenderedObject) -> RenderedObject:
        def leaf(_: object, value: Any) -> Any:
            known = isinstance(value, str) and value in anywhere
            return names.get((rendered.id.namespace, value), anywhere[value]) if known else value

        has_no_match = rendered.provisional_name and (rendered.id.namespace, rendered.id.name) not in names
        if has_no_match or not anywhere:
            return rendered
        return replace(rendered, content=map_leaves(rendered.content, leaf), masked=map_leaves(rendered.masked, leaf))

    return replace(rendering, objects=tuple(map(rename, rendering.objects)))


def unhashed(id: ObjectId) -> ObjectId:
    """Return the id without the hash that kustomize appends to a generated name."""
    return id._replace(name=HASH_SUFFIX.sub("", id.name))

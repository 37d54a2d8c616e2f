"""What a rendering takes from an earlier revision: unedited objects, and the names that Flux applied."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.kustomization.decryption.inputs import encrypted_inputs
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.kustomize.references import Role
from kubectl_fluxdiff.model.objects import HASH_SUFFIX, SECRET_FIELDS, ObjectId, unhashed
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.sanitizer.placeholders import is_secret
from kubectl_fluxdiff.sops.files import Format, SopsDocument, read_documents
from kubectl_fluxdiff.support.documents import map_leaves, text_at, without
from kubectl_fluxdiff.support.errors import FluxdiffError


def encrypts_only_secrets(plan: Plan) -> bool:
    """Whether all that the controller decrypts in this build stays inside the values of Secrets."""
    if plan.has_remote_bases or plan.gap:
        return False
    encrypted = encrypted_inputs(plan)
    if encrypted and plan.copies_values:
        return False
    manifests = [plan.inputs[path] for path, use in encrypted.items() if use.role in (Role.RESOURCE, Role.PATCH)]
    try:
        return all(_is_confined(document) for content in manifests for document in read_documents(content, Format.YAML))
    except FluxdiffError:
        return False


def unedited_part(rendering: Rendering, old: Plan, new: Plan) -> Rendering | None:
    """Return the objects of `rendering`, which was made from `new`, that `old` would render in the same way.

    The result is None unless the two plans differ only in unencrypted manifests.
    """
    if old.copies_values or _steps(old) != _steps(new):
        return None
    removed, written = _edited_objects(old, new), _edited_objects(new, old)
    if removed is None or written is None:
        return None

    def is_built_from(id: ObjectId, kind: str, name: str) -> bool:
        return id.kind == kind and (name in id.name if new.adds_to_names else name == id.name)

    # If a patch has renamed an edited object, only a build can tell which one it is.
    if not all(any(is_built_from(r.id, *edited) for r in rendering.objects) for edited in written):
        return None
    kept = (r for r in rendering.objects if not any(is_built_from(r.id, *edited) for edited in (*removed, *written)))
    return replace(rendering, objects=tuple(kept))


def _edited_objects(plan: Plan, other: Plan) -> set[tuple[str, str]] | None:
    """The kind and name in each document that `other` lacks, or None if more than plain manifests differ."""
    encrypted, edited = encrypted_inputs(plan), set()
    for path, content in plan.inputs.items():
        if content == other.inputs.get(path):
            continue
        if path in encrypted or path not in plan.uses or plan.uses[path].role is not Role.RESOURCE:
            return None
        texts = _documents(content) - _documents(other.inputs.get(path, b""))
        try:
            manifests = [document.value for text in texts for document in yamlio.parse(text, typed=False)]
        except yamlio.YamlError:
            return None
        edited |= {(text_at(manifest, "kind"), text_at(manifest, "metadata", "name")) for manifest in manifests}
    return None if any(not name or "${" in name or kind.endswith("List") for kind, name in edited) else edited


def _documents(content: bytes) -> set[bytes]:
    return {text.removeprefix(b"---\n") for text in yamlio.document_texts(content)}


def _steps(plan: Plan) -> object:
    """What the kustomization files do to the manifests that they list."""
    return {path: without(document, "resources") for path, document in plan.kustomizations.items()}


def _is_confined(document: SopsDocument) -> bool:
    """Whether the document has no ciphertext outside the values of a Secret."""
    rest = SopsDocument(without(document.tree, *SECRET_FIELDS) if is_secret(document.tree) else document.tree, None)
    return not rest.is_encrypted


def adopt_names(rendering: Rendering, applied: Collection[ObjectId]) -> Rendering:
    """Rename each Secret whose name is provisional, and every reference to it, as Flux applied it."""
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

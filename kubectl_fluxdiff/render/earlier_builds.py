"""What the files of an earlier revision tell without a build, which takes far longer than reading them."""

from dataclasses import replace

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.documents import text_at, without
from kubectl_fluxdiff.errors import FluxdiffError
from kubectl_fluxdiff.model.rendering import Rendering
from kubectl_fluxdiff.render.decryption.inputs import encrypted_inputs
from kubectl_fluxdiff.render.plan import Plan
from kubectl_fluxdiff.render.references import Role
from kubectl_fluxdiff.sanitizer.placeholders import SECRET_FIELDS, is_secret
from kubectl_fluxdiff.sops.files import Format, SopsDocument, read_documents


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
    edited: list[tuple[str, str]] = []
    for plan, other in ((old, new), (new, old)):
        encrypted = encrypted_inputs(plan)
        for path, content in plan.inputs.items():
            if content == other.inputs.get(path):
                continue
            if path in encrypted or path not in plan.uses or plan.uses[path].role is not Role.RESOURCE:
                return None
            try:
                manifests = [document.value for document in yamlio.parse(content, typed=False)]
            except yamlio.YamlError:
                return None
            edited += [(text_at(manifest, "kind"), text_at(manifest, "metadata", "name")) for manifest in manifests]
    if any(not name or "${" in name or kind.endswith("List") for kind, name in edited):
        return None
    # The build may add a prefix or a suffix, so the written name is looked for inside the built one.
    kept = (r for r in rendering.objects if not any(r.id.kind == kind and name in r.id.name for kind, name in edited))
    return replace(rendering, objects=tuple(kept))


def _steps(plan: Plan) -> object:
    """What the kustomization files do to the manifests that they list."""
    return {path: without(document, "resources") for path, document in plan.kustomizations.items()}


def _is_confined(document: SopsDocument) -> bool:
    """Whether the document has no ciphertext outside the values of a Secret."""
    rest = SopsDocument(without(document.tree, *SECRET_FIELDS) if is_secret(document.tree) else document.tree, None)
    return not rest.is_encrypted

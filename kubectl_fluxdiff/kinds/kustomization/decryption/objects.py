"""SOPS after the build, object by object: decrypted with the key, else marked as unknown."""

import contextlib
import math
from collections.abc import Set
from dataclasses import replace
from typing import Any

from kubectl_fluxdiff.adapters.sops import DamagedError
from kubectl_fluxdiff.gocompat.yamlio import YamlError
from kubectl_fluxdiff.kinds.kustomization.decryption.inputs import OpenedInputs, encrypted_inputs, format_fault
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.kustomize.references import Role
from kubectl_fluxdiff.model.objects import HASH_SUFFIX, is_marked
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.round_trip import round_trip
from kubectl_fluxdiff.sanitizer import HIDDEN
from kubectl_fluxdiff.sanitizer.placeholders import is_secret
from kubectl_fluxdiff.sanitizer.twins import leaf_text
from kubectl_fluxdiff.sops.checks import check_document
from kubectl_fluxdiff.sops.decryptor import Decryptor
from kubectl_fluxdiff.sops.files import (
    Format,
    SopsDocument,
    format_by_marker,
    format_of,
    mentions_encryption,
    read_documents,
)
from kubectl_fluxdiff.sops.metadata import is_decrypted_after_build
from kubectl_fluxdiff.sops.values import looks_encrypted, parse_value
from kubectl_fluxdiff.support.documents import (
    FieldPath,
    Json,
    dig,
    dotted,
    from_base64,
    keys_of,
    leaves,
    map_leaves,
    mapping_at,
    text_at,
    to_base64,
    to_bytes,
    to_text,
    without,
)
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.unknown import Cause, Unknown

_NARROWEST_BASE64_LINE = 60
_FIX = "the Kustomization has no spec.decryption; add it with `provider: sops`"


def has_sops_block(manifest: Json) -> bool:
    return bool(text_at(manifest, "sops", "mac"))


def opted_out(manifest: Json) -> bool:
    return is_marked(manifest, "decrypt", "disabled", ("annotations",))


def embedded_files(manifest: Json) -> dict[str, tuple[bytes, Format]]:
    """The values of a Secret that are whole SOPS files."""
    values = mapping_at(manifest, "data") if is_secret(manifest) else {}
    contents = {key: to_bytes(from_base64(value) or "") for key, value in values.items()}
    marked = {key: content for key, content in contents.items() if mentions_encryption(content)}
    return {key: (content, format) for key, content in marked.items() if (format := format_by_marker(content))}


def verify(manifest: Json, patched: Set[tuple[FieldPath, str]] = frozenset()) -> None:
    """A sound file can still be spoiled by the build, which may add a plain value where ciphertext belongs.

    `patched` is what encrypted patches set. Flux decrypts those before the build, so they are plain values too.
    """
    if opted_out(manifest):
        return
    if not has_sops_block(manifest):
        for key, (content, format) in embedded_files(manifest).items():
            with contextlib.suppress(YamlError):
                if fault := format_fault(content, format, key):
                    raise DamagedError(fault)
        return
    document = SopsDocument.of(manifest)
    for path, leaf in leaves(document.tree):
        if leaf in (None, "") or not is_decrypted_after_build(manifest["sops"], path):
            continue
        if (keys_of(path), leaf_text(leaf)) in patched:
            raise DamagedError(
                f"an encrypted patch sets {dotted(path)}. Flux decrypts the patch first, and then cannot decrypt the "
                "patched object; keep the values in one of the two files"
            )
        if not looks_encrypted(leaf):
            raise DamagedError(
                f"after the build, {dotted(path)} is plain text where the file's rule demands ciphertext"
            )
    for problem in check_document(document):
        raise DamagedError(f"after the build, {problem.message.partition(';')[0]}")


def stays_encrypted(manifest: Json) -> list[FieldPath]:
    """The ciphertexts that the object's rule no longer covers after the build. Flux applies them as they are."""
    if not has_sops_block(manifest) or opted_out(manifest):
        return []
    found = leaves(without(manifest, "sops"))
    return [
        path for path, leaf in found if looks_encrypted(leaf) and not is_decrypted_after_build(manifest["sops"], path)
    ]


def decrypt(rendered: RenderedObject, inputs: OpenedInputs, decryptor: Decryptor) -> RenderedObject:
    sealed = content = rendered.content
    if not opted_out(sealed):
        if has_sops_block(sealed):
            content = decryptor.open_object(sealed)
        elif files := embedded_files(sealed):
            opened = {key: decryptor.open_value(*file, format_of(key)) for key, file in files.items()}
            content = sealed | {
                "data": sealed["data"] | {key: to_base64(to_text(text)) for key, text in opened.items()}
            }
    if content is sealed and not (inputs.patched or inputs.generated):
        return rendered

    def hide(path: FieldPath, leaf: Any) -> Any:
        if path in (("apiVersion",), ("kind",)):
            return leaf
        from_input = (keys_of(path), leaf_text(leaf)) in inputs.patched or _unwrapped(leaf) in inputs.generated
        return HIDDEN if from_input or dig(sealed, *path) != leaf else leaf

    masked = map_leaves(content, hide)
    return rendered if masked == sealed else replace(rendered, content=content, masked=masked, encrypted=True)


def seal(rendered: RenderedObject, inputs: OpenedInputs, *, substituted: bool) -> RenderedObject:
    """With no key, mark as unknown each value that the controller will decrypt.

    `substituted` is whether the controller will then expand variables in the object.
    """
    manifest = rendered.content
    whole = has_sops_block(manifest) and not opted_out(manifest)
    files = {} if whole or opted_out(manifest) else embedded_files(manifest)
    if not (whole or files or inputs.patched or inputs.generated):
        return rendered
    if whole and any(looks_encrypted(part) for part in rendered.id):
        raise FluxdiffError("even the kind or name of this object is encrypted; pass --decrypt")
    secret = is_secret(manifest)
    sealed_paths: list[FieldPath] = []
    generated_paths: list[FieldPath] = []

    def mark(path: FieldPath, leaf: Any) -> Any:
        if path[0] == "sops" or not isinstance(leaf, str):
            return leaf
        generated = _unwrapped(leaf) in inputs.generated
        if generated or (path[0] == "data" and path[-1] in files):
            sealed_paths.append(path)
            # A file that is decrypted only after the build is hashed as ciphertext, so its Secret's name is known.
            if generated:
                generated_paths.append(path)
            return _generated_value(leaf, str(path[-1]))
        covered = whole and is_decrypted_after_build(manifest["sops"], path)
        if looks_encrypted(leaf) and (covered or (keys_of(path), leaf) in inputs.patched):
            sealed_paths.append(path)
            return _encrypted_value(leaf, base64_text=secret and path[0] == "data", substituted=substituted)
        return leaf

    content = map_leaves(manifest, mark)
    if not sealed_paths:
        return replace(rendered, encrypted=whole)
    provisional = secret and bool(generated_paths) and HASH_SUFFIX.search(rendered.id.name) is not None
    return replace(
        rendered,
        content=content,
        has_unknowns=True,
        encrypted=True,
        provisional_name=provisional,
    )


def _encrypted_value(text: str, *, base64_text: bool, substituted: bool) -> Unknown:
    """A ciphertext is as long as its plaintext, unless that is wrapped, substituted or spelled anew."""
    value = parse_value(text)
    if base64_text:
        line_breaks = 2 * math.ceil(value.size / _NARROWEST_BASE64_LINE)
        return Unknown(Cause.ENCRYPTED, text, range(value.size - line_breaks, value.size + 1))
    sizes = range(value.size, value.size + 1) if value.type in ("str", "int") else None
    return Unknown(Cause.ENCRYPTED, text, sizes, may_expand=substituted)


def _generated_value(encoded: str, key: str) -> Unknown:
    decoded = from_base64(encoded) or ""
    sizes = None
    if looks_encrypted(decoded):
        # Kustomize drops the carriage return that an env file's line may end in.
        size = parse_value(decoded).size
        sizes = range(size - 1, size + 1)
    elif format_of(key) is Format.BINARY and format_by_marker(content := to_bytes(decoded)) is Format.JSON:
        sizes = _binary_size(content)
    return Unknown(Cause.ENCRYPTED, encoded, sizes, in_base64=True)


def _binary_size(content: bytes) -> range | None:
    try:
        size = parse_value(text_at(read_documents(content, Format.BINARY)[0].tree, "data")).size
    except (FluxdiffError, ValueError):
        return None
    return range(size, size + 1)


def _unwrapped(leaf: Any) -> str | None:
    """Kustomize breaks long base64 into lines."""
    return leaf.replace("\n", "") if isinstance(leaf, str) else None


def left_encrypted(rendered: RenderedObject) -> tuple[RenderedObject, str | None]:
    """Return the object, marked if Flux will refuse it, and a warning if it holds ciphertext."""
    if not has_sops_block(rendered.content) or opted_out(rendered.content):
        return rendered, None
    # The controller converts a Secret to Go's type, which drops the sops block, before it looks for that block. So it
    # notices the block only if encrypted `data` makes the conversion fail.
    if is_secret(rendered.content) and round_trip(rendered.content).result is None:
        refusal = f"it is SOPS-encrypted, but {_FIX}"
        return replace(rendered, refusal=refusal), refusal
    return rendered, f"Flux will apply its ciphertext as it is, since {_FIX}"


def undecrypted_inputs(plan: Plan) -> list[Problem]:
    return [
        Problem.warning(f"Flux will use this file's ciphertext as it is, since {_FIX}", plan.tree.origin(path))
        for path, use in encrypted_inputs(plan).items()
        if use.role is not Role.RESOURCE
    ]

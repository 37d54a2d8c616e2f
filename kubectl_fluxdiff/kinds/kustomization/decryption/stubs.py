"""Stand-ins for a SOPS file that cannot be used. The build gives them the final names of its objects."""

import re

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kustomize.references import FileReference, Role
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.sanitizer.placeholders import is_secret
from kubectl_fluxdiff.sops.values import looks_encrypted
from kubectl_fluxdiff.support.documents import Json, from_base64, map_leaves, mapping_at, text_at, to_text, without

_MARK = "fluxdiff.stub"
_CONFLICT = re.compile(r"^<{7}.*\n((?s:.*?))(?:^\|{7}.*\n(?s:.*?))?^={7}\r?\n((?s:.*?))^>{7}.*\n?", re.MULTILINE)
_IDENTITY_BLOCK = re.compile(r"^(?:---.*\n|(?:apiVersion|kind|metadata):.*\n(?:[ \t].*\n)*)", re.MULTILINE)


def stub_for(content: bytes, use: FileReference, file: str) -> tuple[bytes | None, bool]:
    """Return the stand-in, or None if none can be made, and whether it surely has every object of the file."""
    if use.role is Role.SECRET_ENV:
        return f"{_MARK}={_MARK}={file}\n".encode(), True
    if use.role is Role.SECRET_FILE:
        return f"{_MARK}={file}".encode(), True
    # A file with merge conflicts is read once for each side. If neither side parses, only its identity is read.
    ours, theirs = (_CONFLICT.sub(side, to_text(content)) for side in (r"\1", r"\2"))
    our_manifests, their_manifests = _manifests(ours), _manifests(theirs)
    manifests = our_manifests or their_manifests or _manifests("".join(_IDENTITY_BLOCK.findall(ours)))
    if use.role is Role.PATCH and not manifests:
        return None, False
    sides_agree = [*map(ObjectId.of, our_manifests)] == [*map(ObjectId.of, their_manifests)]
    certain = _is_whole(ours) and _is_whole(theirs) and sides_agree and bool(our_manifests)
    stubs = [_stub(manifest, file, with_shape=use.role is Role.RESOURCE) for manifest in manifests]
    return "---\n".join(map(yamlio.dump, stubs)).encode() or b"# nothing\n", certain


def stubbed_file(manifest: Json) -> str | None:
    """The unusable file that an object, or a part of it, comes from."""
    if file := text_at(manifest, _MARK):
        return file
    if not is_secret(manifest):
        return None
    values = (from_base64(value) or "" for value in mapping_at(manifest, "data").values())
    return next((value.removeprefix(f"{_MARK}=") for value in values if value.startswith(f"{_MARK}=")), None)


def _manifests(text: str) -> list[Json]:
    """Parse the manifests. Return none at all if any document lacks a readable apiVersion, kind or name."""
    try:
        manifests = [document.value for document in yamlio.parse(text, unique_keys=False)]
    except yamlio.YamlError:
        return []
    identities = [(text_at(m, "apiVersion"), text_at(m, "kind"), text_at(m, "metadata", "name")) for m in manifests]
    return manifests if all(part and not looks_encrypted(part) for parts in identities for part in parts) else []


def _is_whole(text: str) -> bool:
    """Whether the file seems to have all of its documents.

    A lost `---` shows as a repeated key, and a lost end shows as a sops block without its last field.
    """
    try:
        documents = yamlio.parse(text)
    except yamlio.YamlError:
        return False
    return bool(documents) and bool(text_at(documents[-1].value, "sops", "version"))


def _stub(manifest: Json, file: str, *, with_shape: bool) -> Json:
    """The stub keeps the metadata and the empty fields, because patches may select it and address those fields."""
    identity = {key: manifest[key] for key in ("apiVersion", "kind", "metadata")}
    shape = map_leaves(without(manifest, "sops"), lambda path, leaf: leaf if path[-1] == "name" else "")
    return (shape if with_shape else {}) | identity | {_MARK: file}

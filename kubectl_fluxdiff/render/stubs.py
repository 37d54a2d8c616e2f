"""Stand-ins for a SOPS file that cannot be used. The build gives them the final names of its objects."""

import re

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.documents import Json, from_base64, mapping_at, text_at, to_text
from kubectl_fluxdiff.render.references import Reference, Role
from kubectl_fluxdiff.sanitizer.placeholders import is_secret
from kubectl_fluxdiff.sops.values import looks_encrypted

_MARK = "fluxdiff.stub"
_CONFLICT = re.compile(r"^<{7}.*\n((?s:.*?))(?:^\|{7}.*\n(?s:.*?))?^={7}\r?\n((?s:.*?))^>{7}.*\n?", re.MULTILINE)
_IDENTITY_BLOCK = re.compile(r"^(?:---.*\n|(?:apiVersion|kind|metadata):.*\n(?:[ \t].*\n)*)", re.MULTILINE)


def stub_for(content: bytes, use: Reference, file: str) -> tuple[bytes | None, bool]:
    """The stand-in, if one can be made, and whether it surely accounts for every object of the file."""
    if use.role is Role.SECRET_ENV:
        return f"{_MARK}={_MARK}={file}\n".encode(), True
    if use.role is Role.SECRET_FILE:
        return f"{_MARK}={file}".encode(), True
    text = to_text(content)
    ours, theirs = (_stubs(_CONFLICT.sub(side, text), file) for side in (r"\1", r"\2"))
    certain = ours is not None and _identities(ours) == _identities(theirs or [])
    stubs = ours or theirs or _stubs("".join(_IDENTITY_BLOCK.findall(_CONFLICT.sub(r"\1", text))), file) or []
    if use.role is Role.PATCH and not stubs:
        return None, False
    return "---\n".join(map(yamlio.dump, stubs)).encode() or b"# nothing\n", certain


def stubbed_file(manifest: Json) -> str | None:
    """The unusable file that an object, or a part of it, comes from."""
    if file := text_at(manifest, "metadata", "annotations", _MARK):
        return file
    values = (
        (from_base64(value) or "" for value in mapping_at(manifest, "data").values()) if is_secret(manifest) else ()
    )
    return next((value.removeprefix(f"{_MARK}=") for value in values if value.startswith(f"{_MARK}=")), None)


def _stubs(text: str, file: str) -> list[Json] | None:
    try:
        manifests = [document.value for document in yamlio.parse(text, unique_keys=False)]
    except yamlio.YamlError:
        return None
    stubs = []
    for manifest in manifests:
        api_version, kind, name = (
            text_at(manifest, *path) for path in (["apiVersion"], ["kind"], ["metadata", "name"])
        )
        if not (api_version and kind and name) or looks_encrypted(kind) or looks_encrypted(name):
            return None
        # Labels and annotations stay, since patches may select by them.
        own = {key: value for key, value in manifest["metadata"].items() if key in ("name", "namespace", "labels")}
        annotations = mapping_at(manifest, "metadata", "annotations") | {_MARK: file}
        stubs.append({"apiVersion": api_version, "kind": kind, "metadata": own | {"annotations": annotations}})
    return stubs


def _identities(stubs: list[Json]) -> list[tuple[str, ...]]:
    return [(stub["kind"], text_at(stub, "metadata", "namespace"), stub["metadata"]["name"]) for stub in stubs]

"""SOPS before the build: every encrypted input is checked, and generator inputs and patches are opened."""

import json
import re
from dataclasses import dataclass, field

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.kustomization.decryption.exposed import Exposed
from kubectl_fluxdiff.kinds.kustomization.decryption.stubs import stub_for
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.kustomize.references import FileReference, Role
from kubectl_fluxdiff.model.objects import is_marked
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.sanitizer.twins import leaf_text
from kubectl_fluxdiff.sops.checks import check_file
from kubectl_fluxdiff.sops.decryptor import Decryptor, Opened
from kubectl_fluxdiff.sops.files import (
    Format,
    SopsDocument,
    fits_format,
    format_by_marker,
    format_of,
    has_marker,
    mentions_encryption,
    read_documents,
)
from kubectl_fluxdiff.sops.history import FileHistory
from kubectl_fluxdiff.sops.values import looks_encrypted
from kubectl_fluxdiff.support.concurrency import parallel_map
from kubectl_fluxdiff.support.documents import FieldPath, dig, keys_of, leaves, to_base64, to_bytes, to_text
from kubectl_fluxdiff.support.errors import FluxdiffError

_CONTROLLER_LIMIT = 5 * 1024 * 1024
_SOPS_BLOCK = re.compile(rb"^sops:.*\n?(?:[ \t].*\n?|\r?\n)*", re.MULTILINE)
_MAX_PARALLEL = 16


@dataclass
class OpenedInputs:
    files: dict[str, bytes]
    problems: list[Problem] = field(default_factory=list)
    keyless_files: set[str] = field(default_factory=set)
    """Files that are unusable only because the user lacks their key, which Flux may well have."""
    gap: str | None = None
    buildable: bool = True
    generated: set[str] = field(default_factory=set)
    """The values that encrypted generator inputs put under `data`.

    Each is the base64 of the plaintext or, with no key, of the ciphertext.
    """
    patched: set[tuple[FieldPath, str]] = field(default_factory=set)
    """What encrypted patches set: the keys that lead to each value, and its text."""
    plaintexts: set[str] = field(default_factory=set)
    exposed: Exposed = field(default_factory=Exposed)


def encrypted_inputs(plan: Plan) -> dict[str, FileReference]:
    return {
        path: use
        for path, use in plan.uses.items()
        if use.role is not Role.OTHER and mentions_encryption(plan.inputs[path])
    }


def open_inputs(plan: Plan, decryptor: Decryptor | None, history: FileHistory | None = None) -> OpenedInputs:
    for path, use in plan.uses.items():
        if use.role not in (Role.OTHER, Role.RESOURCE) and len(plan.inputs[path]) > _CONTROLLER_LIMIT:
            raise FluxdiffError("Flux refuses a patch or secret input over 5 MiB", file=plan.tree.origin(path))
    inputs = OpenedInputs(dict(plan.files))
    uses = {path: use for path, use in encrypted_inputs(plan).items() if not _opted_out(plan.inputs[path], use)}

    def inspect(path: str) -> list[Opened]:
        content, file = plan.inputs[path], plan.tree.origin(path)
        opened = _inspect(content, path, uses[path], file, decryptor)
        if opened or decryptor or history is None:
            return opened
        return [Opened(problem=problem) for problem in history.moved_ciphertext(file, content)]

    results = parallel_map(inspect, uses, _MAX_PARALLEL) if decryptor else map(inspect, uses)
    for (path, use), opened in zip(uses.items(), results, strict=True):
        file = plan.tree.origin(path)
        problems = [result.problem for result in opened if result.problem]
        inputs.problems += problems
        if any(problem.is_error for problem in problems):
            if all(result.lacks_key for result in opened if result.problem and result.problem.is_error):
                inputs.keyless_files.add(file)
            _replace_by_stub(inputs, path, use, file)
        elif use.role is not Role.RESOURCE and has_marker(inputs.files[path], _format(path, use)):
            _open_in_place(inputs, path, use, file, opened[0].content if decryptor else None)
    return inputs


def _format(path: str, use: FileReference) -> Format:
    """The format in which the controller reads this input."""
    if use.role is Role.SECRET_FILE:
        return format_of(use.key)
    format = format_of(path)
    if use.role is Role.SECRET_ENV:
        return Format.DOTENV if format is Format.BINARY else format
    return Format.YAML if use.role is Role.RESOURCE and format is not Format.JSON else format


def _opted_out(content: bytes, use: FileReference) -> bool:
    if use.role is not Role.RESOURCE or b"/decrypt" not in content:
        return False
    try:
        documents = [document for document in read_documents(content, Format.YAML) if document.is_encrypted]
    except FluxdiffError:
        return False
    return all(is_marked(document.tree, "decrypt", "disabled", ("annotations",)) for document in documents)


def _inspect(content: bytes, path: str, use: FileReference, file: str, decryptor: Decryptor | None) -> list[Opened]:
    format = _format(path, use)
    marked = has_marker(content, format)
    actual = format if marked or use.role is Role.RESOURCE else format_by_marker(content) or format
    if problems := check_file(content, actual, file):
        return [Opened(problem=problem) for problem in problems]
    if use.role is Role.SECRET_FILE and (fault := format_fault(content, actual, use.key)):
        return [Opened(problem=Problem.error(fault, file))]
    if decryptor and use.role is Role.RESOURCE:
        return decryptor.open_manifests(content, format, file)
    return [decryptor.open_file(content, format, file)] if decryptor and marked else []


def format_fault(content: bytes, format: Format, key: str) -> str | None:
    """Flux decrypts a file into the format that the name of its key in the Secret suggests."""
    documents = [document for document in read_documents(content, format) if document.metadata]
    if all(fits_format(document.tree, format_of(key)) for document in documents):
        return None
    return (
        f"the key {key} makes Flux write this {format} file as {format_of(key)}, which its content does not fit; "
        "give the key the file's own suffix"
    )


def _replace_by_stub(inputs: OpenedInputs, path: str, use: FileReference, file: str) -> None:
    stub, certain = stub_for(inputs.files[path], use, file)
    inputs.files[path] = stub or b""
    if stub is None:
        inputs.buildable = False
    if not certain:
        inputs.gap = f"{file} cannot be read, and may define it"


def _open_in_place(inputs: OpenedInputs, path: str, use: FileReference, file: str, plaintext: bytes | None) -> None:
    """Replace an encrypted patch or generator input with its plaintext.

    With no key, each ciphertext stays, and stands for its own value through the build.
    """
    content, format = inputs.files[path], _format(path, use)
    documents = read_documents(content, format)
    if use.role is Role.PATCH:
        _open_patch(inputs, path, use, file, documents, plaintext)
    elif use.role is Role.SECRET_ENV:
        _open_env_file(inputs, path, format, file, documents, plaintext)
    else:
        inputs.generated.add(to_base64(to_text(content if plaintext is None else plaintext)))
        if plaintext:
            inputs.plaintexts.add(to_text(plaintext))
    if plaintext is not None:
        inputs.files[path] = plaintext


def _open_patch(
    inputs: OpenedInputs,
    path: str,
    use: FileReference,
    file: str,
    documents: list[SopsDocument],
    plaintext: bytes | None,
) -> None:
    """Record the values that the patch sets. With no key, also drop its sops block, which is no part of the patch."""
    if plaintext is None:
        if not use.has_selector and any(looks_encrypted(dig(d.tree, "metadata", "name")) for d in documents):
            raise FluxdiffError("even the name of this patch's object is encrypted; pass --decrypt", file=file)
        if _format(path, use) is Format.JSON:
            inputs.files[path] = json.dumps(documents[0].tree).encode()
        else:
            inputs.files[path] = _SOPS_BLOCK.sub(b"", inputs.files[path])
    trees = [document.value for document in yamlio.parse(plaintext or inputs.files[path], file)]
    for document, tree in zip(documents, trees, strict=False):
        encrypted = [place for place, value in leaves(document.tree) if looks_encrypted(value)]
        values = {(keys_of(place), leaf_text(dig(tree, *place))) for place in encrypted}
        inputs.patched |= values
        if plaintext:
            inputs.plaintexts.update(text for _, text in values)


def _open_env_file(
    inputs: OpenedInputs, path: str, format: Format, file: str, documents: list[SopsDocument], plaintext: bytes | None
) -> None:
    """Record the values that the file gives to its Secret, and drop the lines that belong to sops."""
    if plaintext is None and format is not Format.DOTENV:
        raise FluxdiffError(f"an env file in {format} format cannot be read without its key; pass --decrypt", file=file)
    lines = to_text(plaintext or inputs.files[path]).splitlines()
    kept = [line for line in lines if not line.startswith("sops_")]
    inputs.files[path] = to_bytes("\n".join(kept) + "\n")
    secret_keys = {key for key, value in documents[0].tree.items() if looks_encrypted(value)}
    assignments = (line.partition("=") for line in kept)
    secrets = {value for key, _, value in assignments if key in secret_keys or format is not Format.DOTENV}
    inputs.generated.update(map(to_base64, secrets))
    if plaintext:
        inputs.plaintexts |= secrets

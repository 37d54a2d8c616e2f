"""Saying why a kustomize build failed."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from kubectl_fluxdiff.adapters.kustomize import BuildError
from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.kustomize.plugins import plugin_failure
from kubectl_fluxdiff.kustomize.references import Role
from kubectl_fluxdiff.model.objects import SECRET_FIELDS, ObjectId
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.sanitizer.placeholders import is_secret
from kubectl_fluxdiff.sanitizer.text import hide_in_failure
from kubectl_fluxdiff.sanitizer.twins import leaf_text
from kubectl_fluxdiff.sops.checks import merge_conflict
from kubectl_fluxdiff.sops.values import looks_encrypted
from kubectl_fluxdiff.support.documents import leaves, list_at, mappings_at, text_at, to_text

# Kustomize tries each entry as a file before it tries it as a folder, and reports both attempts.
_TRIED_AS_FILE = re.compile(
    r"accumulation err='accumulating resources from '[^']*': "
    r"(?:'[^']*' must resolve to a file|read [^']*: is a directory)': "
)
# It tries an address as a repository once it has failed to download it as a file.
_TRIED_AS_REPOSITORY = re.compile(r"(?s)accumulation err='accumulating resources from \S+ (Get .*?)': failed to run .*")
_UNREACHED = re.compile(
    r"dial tcp|proxyconnect|unable to access|Could not read from remote|could not read Username|Authentication failed"
    r"|hit \S+ timeout|tls: |status code (?:40[138]|429|5\d\d)|connection reset|: EOF"
)
_VERSIONS = {"Kustomization": "kustomize.config.k8s.io/v1beta1", "Component": "kustomize.config.k8s.io/v1alpha1"}
_ENTERED = re.compile(r"recursed accumulation of path '([^']*)': ")
_WRAPPING = re.compile(r'accumulating (?:resources|components): |accumulateDirectory: "?')


def explain(error: BuildError, plan: Plan, files: Mapping[str, bytes], secrets: set[str]) -> list[Problem]:
    """Report each faulty manifest with its line. If there is none, report kustomize's error without secrets."""
    manifests = {path: files[path] for path, use in plan.uses.items() if use.role is Role.RESOURCE}
    faults = [fault for path, content in manifests.items() for fault in _faults(content, plan.tree.origin(path))]
    if faults := [*_wrong_versions(plan), *faults, *_broken_patches(plan, files)]:
        return faults
    if "number of previous names" in error.message and (sealed := list(_encrypted_names(plan, manifests))):
        return sealed
    if plan.runs_plugins:
        return [Problem.error(plugin_failure(error.message))]
    # A server may send anything in place of a file, such as a page that quotes a login.
    sent = (to_text(files[path]) for path in plan.downloads if path not in manifests)
    said = hide_in_failure(error.message, [*secrets, *_plain_secrets(plan, files), *sent])
    return [replace(_unnested(said, plan), is_ours=plan.has_remote_bases and bool(_UNREACHED.search(error.message)))]


def _encrypted_names(plan: Plan, manifests: Mapping[str, bytes]) -> Iterator[Problem]:
    """Kustomize keeps an object's earlier names in a list with commas, and a ciphertext holds commas too."""
    message = (
        "its kind or name is encrypted, and kustomize needs those before Flux decrypts it; "
        "encrypt it again with --encrypted-regex '^(data|stringData)$'"
    )
    for path, content in manifests.items():
        for document in yamlio.parse(content, typed=False):
            if any(map(looks_encrypted, ObjectId.of(document.value))):
                yield Problem.error(message, plan.tree.origin(path), document.line)


def _wrong_versions(plan: Plan) -> Iterator[Problem]:
    """Name every file that kustomize's Kustomization.EnforceFields refuses, where kustomize stops at the first."""
    for path, document in plan.kustomizations.items():
        version, kind = text_at(document, "apiVersion"), text_at(document, "kind") or "Kustomization"
        if version and kind in _VERSIONS and version != _VERSIONS[kind]:
            message = f"kustomize has no {kind} of apiVersion {version}; write {_VERSIONS[kind]}"
            yield Problem.error(message, plan.tree.origin(path))


def _broken_patches(plan: Plan, files: Mapping[str, bytes]) -> Iterator[Problem]:
    for path in (path for path, use in plan.uses.items() if use.field.startswith("patches")):
        try:
            yamlio.parse(files[path], plan.tree.origin(path), typed=False, unique_keys=False)
        except yamlio.YamlError as error:
            yield merge_conflict(files[path], plan.tree.origin(path)) or Problem.of(error)


def _faults(content: bytes, file: str) -> Iterator[Problem]:
    try:
        documents = yamlio.parse(content, file, typed=False)
    except yamlio.YamlError as error:
        yield merge_conflict(content, file) or Problem.of(error)
        return
    for document in documents:
        if lacking := _lacking_field(document.value):
            message = f"not a Kubernetes object: it has no {lacking}. If Flux should skip it, add it to .sourceignore"
            yield Problem.error(message, file, document.line)


def _lacking_field(manifest: object) -> str | None:
    kind = text_at(manifest, "kind")
    if not kind:
        return "kind"
    return None if kind.endswith("List") or text_at(manifest, "metadata", "name") else "metadata.name"


def _plain_secrets(plan: Plan, files: Mapping[str, bytes]) -> Iterator[str]:
    """Yield the unencrypted secret values in a build's files, which kustomize's error may quote."""
    for document in plan.kustomizations.values():
        for generator in mappings_at(document, "secretGenerator"):
            yield from (str(literal).partition("=")[2] or str(literal) for literal in list_at(generator, "literals"))
    for path, use in plan.uses.items():
        if use.field == "secretGenerator":
            lines = to_text(files[path]).splitlines()
            yield from (*lines, *(line.partition("=")[2] for line in lines))
        elif b"Secret" in files[path]:
            try:
                manifests = [document.value for document in yamlio.parse(files[path], typed=False, unique_keys=False)]
            except yamlio.YamlError:
                continue
            for secret in filter(is_secret, manifests):
                yield from (leaf_text(value) for field in SECRET_FIELDS for _, value in leaves(secret.get(field, {})))


def _unnested(said: str, plan: Plan) -> Problem:
    """Reduce kustomize's error to its cause, its file, and the chain of bases that leads there.

    Kustomize wraps a failure once for each of those bases. `said` must hold no secret any more, and its paths are
    relative to the plan's tree.
    """
    folders = [plan.folder, *("" if folder == "." else folder for folder in _ENTERED.findall(said))]
    cause = _WRAPPING.sub("", _ENTERED.sub("", _TRIED_AS_FILE.sub("", said)))
    if 'accumulateDirectory: "' in said:
        cause = cause.removesuffix('"')
    cause = _TRIED_AS_REPOSITORY.sub(r"\1", cause)
    files = {posixpath.dirname(path): path for path in plan.kustomizations if plan.tree.kind(path)}
    chain = " → ".join(plan.tree.origin(folder) for folder in folders)
    file = files.get(folders[-1])
    reached = f" (reached through {chain})" if len(folders) > 1 else ""
    return Problem.error(f"kustomize build failed: {cause}{reached}", file and plan.tree.origin(file))

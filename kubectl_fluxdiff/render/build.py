"""Running kustomize on a plan, and saying why it failed."""

import re
import threading
from collections.abc import Iterator, Mapping

from kubectl_fluxdiff import yamlio
from kubectl_fluxdiff.adapters.kustomize import BuildError, Kustomize
from kubectl_fluxdiff.concurrency import CORES, Once
from kubectl_fluxdiff.documents import leaves, list_at, mappings_at, text_at, to_text
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.render.plan import Plan, fingerprint
from kubectl_fluxdiff.render.plugins import plugin_failure
from kubectl_fluxdiff.render.references import Role
from kubectl_fluxdiff.sanitizer.placeholders import SECRET_FIELDS, is_secret
from kubectl_fluxdiff.sanitizer.text import hide_in_failure
from kubectl_fluxdiff.sanitizer.twins import leaf_text
from kubectl_fluxdiff.sops.checks import merge_conflict

_SEPARATOR = re.compile(r"^---\n", re.MULTILINE)


class Builder:
    """Equal inputs are built once: the two sides of a review share most of theirs."""

    def __init__(self, kustomize: Kustomize) -> None:
        self._kustomize = kustomize
        self._outputs: Once[bytes] = Once()
        self._slots = threading.Semaphore(CORES + 1)

    def build(self, plan: Plan, files: Mapping[str, bytes]) -> list[str]:
        """The text of each object. Raises BuildError, unsanitized: pass it to `explain`."""

        def run() -> bytes:
            for path, use in plan.uses.items():
                if not use.field.endswith("Generator"):
                    yamlio.enforce_limits(files[path], plan.tree.origin(path))
            with self._slots:
                return self._kustomize.build(files, plan.folder, run_plugins=plan.runs_plugins)

        output = self._outputs.get(fingerprint(plan.folder, files), run)
        return [text for text in _SEPARATOR.split(to_text(output)) if text.strip()]


def explain(error: BuildError, plan: Plan, files: Mapping[str, bytes], secrets: set[str]) -> list[Problem]:
    """Every faulty manifest, with its line; failing that, kustomize's own words without any secret."""
    manifests = {path: files[path] for path, use in plan.uses.items() if use.role is Role.RESOURCE}
    if faults := [fault for path, content in manifests.items() for fault in _faults(content, plan.tree.origin(path))]:
        return faults
    if plan.runs_plugins:
        return [Problem.error(plugin_failure(error.message))]
    said = hide_in_failure(error.message, [*secrets, *_plain_secrets(plan, files)])
    return [Problem.error(f"kustomize build failed: {said}")]


def _faults(content: bytes, file: str) -> Iterator[Problem]:
    try:
        documents = yamlio.parse(content, file, typed=False)
    except yamlio.YamlError as error:
        yield merge_conflict(content, file) or Problem.of(error)
        return
    for document in documents:
        kind = text_at(document.value, "kind")
        lacking = "kind" if not kind else None if kind.endswith("List") else _lacking_name(document.value)
        if lacking:
            message = f"not a Kubernetes object: it has no {lacking}. If Flux should skip it, add it to .sourceignore"
            yield Problem.error(message, file, document.line)


def _lacking_name(manifest: object) -> str | None:
    return None if text_at(manifest, "metadata", "name") else "metadata.name"


def _plain_secrets(plan: Plan, files: Mapping[str, bytes]) -> Iterator[str]:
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

"""Leaving out the patches that match nothing, so that builds which differ only in those share one output.

A parent often gives the same patches to every Kustomization, itself included, with each cluster's values in them.
"""

import re
from collections.abc import Callable
from typing import Any

from kubectl_fluxdiff.kustomize.shortcuts.crossings import header
from kubectl_fluxdiff.kustomize.shortcuts.job import Job, parsed_patch
from kubectl_fluxdiff.support.documents import dig, list_at, mapping_at, text_at, to_bytes, without

# Kustomize compiles these fields of a target as patterns even if nothing can match. It reads the selectors later.
_PATTERNS = ("group", "version", "kind", "name", "namespace")
_SELECTORS = ("labelSelector", "annotationSelector")
_PLAIN = re.compile(r"[\w.-]+")


def build_without_idle_patches(job: Job, build: Callable[[Job], list[str]]) -> list[str] | None:
    """Return the text of each object, or None if no patch can be left out. Errors of `build` are not caught."""
    patches, kinds = list(list_at(job.top, "patches")), set()
    while patches and (kind := _only_kind(patches[-1])) and not _seems_to_hold(job, kind):
        patches.pop()
        kinds.add(kind)
    if not (kinds and job.is_transparent):
        return None
    top = job.top | {"patches": patches} if patches else without(job.top, "patches")
    texts = build(job.amended({job.by_folder[job.folder]: top}, {}))
    return texts if kinds.isdisjoint(header(text)[0].strip("\"'") for text in texts) else None


def _only_kind(entry: Any) -> str | None:
    """The one kind that a patch can match, if kustomize is sure to accept the patch."""
    target = mapping_at(entry, "target")
    if not (text_at(target, "kind").isalnum() and entry.keys() == {"patch", "target"}):
        return None
    for field, text in target.items():
        if not (isinstance(text, str) and (field in _SELECTORS or (field in _PATTERNS and _PLAIN.fullmatch(text)))):
            return None
    documents = parsed_patch(to_bytes(text_at(entry, "patch")))
    is_object = (
        len(documents) == 1 and dig(documents[0], "kind") == target["kind"] and not target["kind"].endswith("List")
    )
    return target["kind"] if is_object and _PLAIN.fullmatch(text_at(documents[0], "metadata", "name")) else None


def _seems_to_hold(job: Job, kind: str) -> bool:
    """A wrong guess only costs a build."""
    line = f"kind: {kind}".encode()
    is_generated = any(
        document.get(f"{kind[0].lower()}{kind[1:]}Generator") for document in job.kustomizations.values()
    )
    return is_generated or any(content.startswith(line) or b"\n" + line in content for content in job.files.values())

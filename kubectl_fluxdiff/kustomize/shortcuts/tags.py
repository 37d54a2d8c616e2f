"""Telling apart the objects of a batch that get their names from a variable.

Applications that share a component all hold, say, a claim named `${APP}`, and kustomize refuses a name twice. So each
job's copy gets a tag at the end of that name, which is taken out of the output again.
"""

import re

from kubectl_fluxdiff.kustomize.references import Role, references
from kubectl_fluxdiff.kustomize.shortcuts.crossings import FOUND_BY_NAME, SEPARATOR, header
from kubectl_fluxdiff.kustomize.shortcuts.job import Job, resolve
from kubectl_fluxdiff.support.documents import Json, dig, mappings_at, to_bytes, to_text

_MARK = "-fluxdiff-tag-"
_TAG = re.compile(rf"{_MARK}\d+")
# The name must be plain text on one line, which nothing continues in the next.
_NAME_LINE = re.compile(
    r"^metadata:\n(?:  (?!name:).*\n)*  name: [\w.-]*(?:\$\{\w+\}[\w.-]*)+(?=\n(?!   |\s*\n))", re.M
)
_PLAIN_NAME = re.compile(r"[\w-]*")


def tagged(job: Job, number: int) -> Job:
    """Return the job itself if a tag might alter what it builds."""
    files = {path: _with_tag(job.files[path], number) for path in _manifests(job)}
    if all(content == job.files[path] for path, content in files.items()) or _may_pick_by_name(job):
        return job
    # Two objects of one name must still clash, so each name with a variable gets the tag, or none does.
    texts = (text for content in files.values() for text in SEPARATOR.split(to_text(content)))
    if any(map(_may_have_untagged_name, texts)):
        return job
    is_marked = any(_MARK.encode() in content for content in job.files.values())
    return job if is_marked else Job(job.folder, job.kustomizations, {**job.files, **files})


def untagged(text: str) -> str:
    return _TAG.sub("", text)


def _manifests(job: Job) -> set[str]:
    """The files that hold a variable, and that are listed as resources and as nothing else."""
    roles: dict[str, set[Role]] = {}
    for path, document in job.kustomizations.items():
        for reference in references(document):
            roles.setdefault(resolve(path, reference.target), set()).add(reference.role)
    return {path for path, own in roles.items() if own == {Role.RESOURCE} and b"${" in job.files.get(path, b"")}


def _with_tag(content: bytes, number: int) -> bytes:
    def tag(text: str) -> str:
        kind = header(text)[0]
        may_tag = kind.isalnum() and kind not in FOUND_BY_NAME
        return _NAME_LINE.sub(rf"\g<0>{_MARK}{number}", text, count=1) if may_tag else text

    return to_bytes("---\n".join(map(tag, SEPARATOR.split(to_text(content)))))


def _may_have_untagged_name(text: str) -> bool:
    kind, _, name = header(text)
    is_plain = kind.isalnum() and not kind.endswith("List") and name and _PLAIN_NAME.fullmatch(name.replace(".", ""))
    return "${" in text and not (_MARK in text or is_plain or kind in FOUND_BY_NAME)


def _may_pick_by_name(job: Job) -> bool:
    """Whether a patch or a count of replicas might find a tagged object by its name, or by a pattern of names."""

    def names(path: str, document: Json) -> list[object]:
        entries = (*mappings_at(document, "patches"), *mappings_at(document, "patchesJson6902"))
        return [
            *(dig(entry, "target", "name") for entry in entries),
            *(dig(patch, "metadata", "name") for patch in job.patches_of(path)),
            *(entry.get("name") for entry in mappings_at(document, "replicas")),
            # These patches may be inline, and are not read.
            "*" if document.get("patchesStrategicMerge") else "",
        ]

    found = (name for path, document in job.kustomizations.items() for name in names(path, document))
    return not all(_PLAIN_NAME.fullmatch(str(name or "")) for name in found)

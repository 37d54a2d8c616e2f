"""The fields of each block, under the names and in the order of `flux trace`."""

from collections.abc import Iterator

from kubectl_fluxdiff.model.objects import (
    HELM_CHART,
    HELM_RELEASE,
    KUSTOMIZATION,
    OPERATOR_GROUP,
    SOURCE_GROUP,
    ObjectId,
    source_id,
)
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, mappings_at, text_at

Field = tuple[str, str]

# The field that the controller obeys comes first, which is not always the one that `flux trace` prints.
_REFERENCES = {
    "GitRepository": (("commit", "Commit"), ("name", "Ref"), ("semver", "Tag"), ("tag", "Tag"), ("branch", "Branch")),
    "OCIRepository": (("digest", "Digest"), ("semver", "Tag"), ("tag", "Tag")),
}


def fields_of(manifest: Json) -> list[Field]:
    return [(name, value) for name, value in (*_particulars(manifest), *_readiness(manifest)) if value]


def concerns(manifest: Json) -> list[str]:
    found = []
    if is_suspended(manifest):
        found.append("suspended: Flux is not reconciling it")
    if reason := why_not_ready(manifest):
        found.append(f"not Ready ({reason})")
    return found


def is_suspended(manifest: Json) -> bool:
    paused = dig(manifest, "metadata", "annotations", f"{OPERATOR_GROUP}/reconcile") == "disabled"
    return bool(dig(manifest, "spec", "suspend") or paused)


def is_ready(manifest: Json) -> bool:
    return text_at(_ready(manifest), "status") == "True"


def ready_message(manifest: Json) -> str:
    return text_at(_ready(manifest), "message")


def why_not_ready(manifest: Json) -> str | None:
    ready = _ready(manifest)
    return text_at(ready, "reason") or "Unknown" if ready and ready.get("status") != "True" else None


def artifact_revision(source: Json) -> str:
    return text_at(source, "status", "artifact", "revision")


def _particulars(manifest: Json) -> Iterator[Field]:
    id, spec = ObjectId.of(manifest), mapping_at(manifest, "spec")
    if id.type == KUSTOMIZATION:
        yield "Target", text_at(spec, "targetNamespace")
        yield "Path", text_at(spec, "path") or "./"
    if id.type == HELM_RELEASE:
        yield "Target", text_at(spec, "targetNamespace")
        yield "Revision", text_at(manifest, "status", "lastAttemptedRevision")
    elif id.group != SOURCE_GROUP:
        yield "Revision", text_at(manifest, "status", "lastAppliedRevision")
    else:
        yield from _source_particulars(id, spec)
        yield "Revision", artifact_revision(manifest)
        for name, key in (("Origin Revision", "revision"), ("Origin Source", "source")):
            yield name, text_at(manifest, "status", "artifact", "metadata", f"org.opencontainers.image.{key}")


def _source_particulars(id: ObjectId, spec: Json) -> Iterator[Field]:
    if id.type == HELM_CHART:
        yield "Chart", text_at(spec, "chart")
        yield "Version", text_at(spec, "version")
    elif "sourceRef" in spec:
        yield "Source", str(source_id(spec["sourceRef"], id.namespace))
    yield "URL", text_at(spec, "url")
    yield "Endpoint", text_at(spec, "endpoint")
    yield "Bucket Name", text_at(spec, "bucketName")
    references = [(label, text_at(spec, "ref", key)) for key, label in _REFERENCES.get(id.kind, ())]
    yield from [reference for reference in references if reference[1]][:1]


def _readiness(manifest: Json) -> Iterator[Field]:
    ready = _ready(manifest)
    if ready is None:
        yield "Status", "Unknown"
        return
    time = text_at(ready, "lastTransitionTime").replace("T", " ").replace("Z", " +0000 UTC")
    failed = ready.get("status") == "False" and ObjectId.of(manifest).type not in (KUSTOMIZATION, HELM_RELEASE)
    yield "Status", f"Last {'reconciliation failed' if failed else 'reconciled'} at {time}"
    yield "Message", text_at(ready, "message")


def _ready(manifest: Json) -> Json | None:
    return next(
        (entry for entry in mappings_at(manifest, "status", "conditions") if entry.get("type") == "Ready"), None
    )

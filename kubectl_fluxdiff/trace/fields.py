"""What a Flux object says of its sources and its status. Fields have the names and the order of `flux trace`."""

from collections.abc import Iterator

from kubectl_fluxdiff.model.objects import (
    ARTIFACT_GENERATOR,
    HELM_CHART,
    OPERATOR_GROUP,
    ObjectId,
    source_id,
)
from kubectl_fluxdiff.model.owner import ready_condition
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, mappings_at, text_at

Field = tuple[str, str]

# The field that the controller obeys comes first, which is not always the one that `flux trace` prints.
_REFERENCES = {
    "GitRepository": (("commit", "Commit"), ("name", "Ref"), ("tag", "Tag"), ("semver", "Tag"), ("branch", "Branch")),
    "OCIRepository": (("digest", "Digest"), ("semver", "Tag"), ("tag", "Tag")),
}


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
    return text_at(ready_condition(manifest), "status") == "True"


def ready_message(manifest: Json) -> str:
    return text_at(ready_condition(manifest), "message")


def why_not_ready(manifest: Json) -> str | None:
    ready = ready_condition(manifest)
    return text_at(ready, "reason") or "Unknown" if ready and ready.get("status") != "True" else None


def artifact_revision(source: Json) -> str:
    return text_at(source, "status", "artifact", "revision")


def referenced(reference: Json, namespace: str) -> ObjectId:
    return ObjectId.of(
        reference | {"metadata": {"name": reference.get("name"), "namespace": reference.get("namespace", namespace)}}
    )


def sources_of(manifest: Json) -> list[ObjectId]:
    id, spec = ObjectId.of(manifest), mapping_at(manifest, "spec")
    if id.type == ARTIFACT_GENERATOR:
        return [source_id(source, id.namespace) for source in mappings_at(spec, "sources")]
    if not (reference := mapping_at(spec, "sourceRef")):
        return []
    # An ExternalArtifact may come from an object of any kind.
    is_typed = id.kind == "ExternalArtifact" and "apiVersion" in reference
    return [referenced(reference, id.namespace) if is_typed else source_id(reference, id.namespace)]


def source_fields(manifest: Json) -> Iterator[Field]:
    id, spec = ObjectId.of(manifest), mapping_at(manifest, "spec")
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
    yield "Revision", artifact_revision(manifest)
    for name, key in (("Origin Revision", "revision"), ("Origin Source", "source")):
        yield name, text_at(manifest, "status", "artifact", "metadata", f"org.opencontainers.image.{key}")


def status_fields(manifest: Json, failed: str) -> Iterator[Field]:
    ready = ready_condition(manifest)
    if not ready:
        yield "Status", "Unknown"
        return
    time = text_at(ready, "lastTransitionTime").replace("T", " ").replace("Z", " +0000 UTC")
    yield "Status", f"Last {failed if ready.get('status') == 'False' else 'reconciled'} at {time}"
    yield "Message", text_at(ready, "message")

"""The Kustomization of each application, with the old spec and the top kustomization file carried over."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from kubectl_fluxdiff.gocompat import yamlio
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.kustomize.plan import Plan
from kubectl_fluxdiff.model.objects import (
    KUSTOMIZATION,
    LAST_APPLIED,
    OPERATOR_GROUP,
    OWNER_KINDS,
    RESOURCE_SET,
    ObjectId,
    owner_labels,
)
from kubectl_fluxdiff.sanitizer.credentials import holds_credentials
from kubectl_fluxdiff.split.applications import Application, top_of
from kubectl_fluxdiff.support.documents import (
    Json,
    list_at,
    map_leaves,
    mapping_at,
    mappings_at,
    merge_maps,
    text_at,
    to_text,
    without,
)
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp

# The fields of a kustomization file that a Flux Kustomization has too, each under its name there.
CARRIED = {"namespace": "targetNamespace", "namePrefix": "namePrefix", "nameSuffix": "nameSuffix", "images": "images"}
_LONGEST_NAME = 63
_SECRET_KIND = re.compile(r"\bkind\W+Secret\b")
_SECRET_FIELD = re.compile(r"\b(?:data|stringData)\b")
_BOOKKEEPING = (LAST_APPLIED, "reconcile.fluxcd.io/requestedAt", "config.kubernetes.io/origin")


def name_of(old: Kustomization, application: Application) -> str:
    """A Kustomization's name becomes a label, which limits its length."""
    name = f"{old.id.name}-{application.name}"
    return name if len(name) <= _LONGEST_NAME else application.name


def kustomization_of(application: Application, old: Kustomization, plan: Plan) -> Json:
    file, top = top_of(plan)
    spec = without(old.spec, "patches", "components", "healthChecks", "suspend") | {"path": f"./{application.folder}"}
    spec |= {name: top[field] for field, name in CARRIED.items() if top.get(field)}
    # Where these also reach selectors or pod templates, the proof finds the difference.
    labels = {key: value for entry in mappings_at(top, "labels") for key, value in mapping_at(entry, "pairs").items()}
    common = {"labels": mapping_at(top, "commonLabels") | labels, "annotations": mapping_at(top, "commonAnnotations")}
    if common := {field: own for field, own in common.items() if own}:
        spec["commonMetadata"] = merge_maps(common, mapping_at(spec, "commonMetadata"))
    if patches := list(_patches(top, plan, file)):
        spec["patches"] = patches
    if components := list_at(top, "components"):
        places = (clamp(posixpath.join(plan.folder, component)) for component in components)
        spec["components"] = [posixpath.relpath(place or ".", application.folder or ".") for place in places]
    if application.files:
        spec["sourceRef"] = mapping_at(old.spec, "sourceRef") | {"name": name_of(old, application)}
        spec["path"] = "./"
        if components:
            raise FluxdiffError(
                "its components cannot reach the loose manifests; move those into a folder of their own"
            )
    return _object(f"{KUSTOMIZATION.group}/v1", KUSTOMIZATION.name, name_of(old, application), old.manifest, spec)


def shared_source(application: Application, old: Kustomization, source: Json | None) -> Json:
    """A second source with just the loose manifests, since a path cannot pick files out of a folder."""
    if source is None or old.source.kind == "ExternalArtifact":
        raise FluxdiffError(
            f"{', '.join(application.files)} belongs to no application, and {old.source} cannot be copied to serve it "
            "alone; move it into a folder of its own"
        )
    if holds_credentials(text_at(source, "spec", "url")):
        raise FluxdiffError(f"the URL of {old.source} holds a login, which cannot be printed; move it into a secretRef")
    spec = without(mapping_at(source, "spec"), "suspend") | {"ignore": only(application.files)}
    return _object(source["apiVersion"], old.source.kind, name_of(old, application), source, spec)


def only(files: tuple[str, ...]) -> str:
    return "".join(["/*\n", *(f"!/{file}\n" for file in files)])


def resource_set_of(old: Kustomization, manifests: list[Json]) -> Json:
    """The most common Kustomization becomes the template. Whatever differs in more than name and path stays apart."""

    def template(manifest: Json) -> Json:
        if manifest["kind"] != KUSTOMIZATION.name:
            return manifest
        metadata, spec = (
            manifest["metadata"] | {"name": "<< inputs.name >>"},
            manifest["spec"] | {"path": "<< inputs.path >>"},
        )
        return manifest | {"metadata": metadata, "spec": spec}

    templates = list(map(template, manifests))
    common = max(reversed(templates), key=templates.count)
    alike = [manifest for manifest, own in zip(manifests, templates, strict=True) if own == common]
    inputs = [{"name": manifest["metadata"]["name"], "path": manifest["spec"]["path"]} for manifest in alike]
    spec = {"inputs": inputs, "resources": [*(manifest for manifest in manifests if manifest not in alike), common]}
    metadata = {"name": old.id.name, "namespace": old.id.namespace}
    return {"apiVersion": f"{OPERATOR_GROUP}/v1", "kind": RESOURCE_SET.name, "metadata": metadata, "spec": spec}


def escaped(manifest: Json) -> Json:
    """Escape `${…}`, so that a parent which substitutes variables leaves those of the applications alone."""

    def escape(_: object, leaf: Any) -> Any:
        return re.sub(r"\$(?=[${])|(?<=\$)\$", "$$", leaf) if isinstance(leaf, str) else leaf

    result: Json = map_leaves(manifest, escape)
    return result


def _object(api_version: str, kind: str, name: str, like: Json, spec: Json) -> Json:
    """Labels are kept, because one may choose the controller's shard."""
    owners = (key for owner in OWNER_KINDS for key in owner_labels(owner.id("", "")))
    kept = {"labels": without(mapping_at(like, "metadata", "labels"), *owners)}
    kept["annotations"] = without(mapping_at(like, "metadata", "annotations"), *_BOOKKEEPING)
    metadata = {"name": name, "namespace": ObjectId.of(like).namespace} | {key: own for key, own in kept.items() if own}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _patches(top: Json, plan: Plan, file: str) -> Iterator[Json]:
    """Each patch gets a target, since a patch without one fails in every application that lacks its object."""
    for entry in mappings_at(top, "patches"):
        path = clamp(posixpath.join(posixpath.dirname(file), text_at(entry, "path")))
        text = to_text(plan.inputs[path]) if entry.get("path") else text_at(entry, "patch")
        if "ENC[" in text:
            raise FluxdiffError(
                "an encrypted patch cannot go into a spec; list it in its application", file=plan.tree.origin(path)
            )
        if _SECRET_KIND.search(f"{text}\nkind: {text_at(entry, 'target', 'kind')}") and _SECRET_FIELD.search(text):
            raise FluxdiffError(
                "a patch of a Secret's values cannot go into a spec; list it in its application",
                file=plan.tree.origin(path if entry.get("path") else file),
            )
        if "target" in entry:
            yield {"patch": text, "target": entry["target"]}
            continue
        for document in yamlio.parse(text, plan.tree.origin(path), unique_keys=False):
            id = ObjectId.of(document.value)
            target = {key: part.replace(".", r"\.") for key, part in id._asdict().items() if part}
            yield {"patch": yamlio.dump(document.value), "target": target}

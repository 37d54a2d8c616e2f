"""From a source's files to its artifact, by the fields of its spec."""

import json

from kubectl_fluxdiff.model.objects import GIT_REPOSITORY, ObjectId
from kubectl_fluxdiff.sources.artifact import Artifact
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.clone import BrokenSourceError, Include
from kubectl_fluxdiff.sources.trees import Entry, PendingTree, Tree
from kubectl_fluxdiff.support.documents import Json, dig, list_at, mapping_at, text_at
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp

_FIELDS_THAT_SHAPE_AN_ARTIFACT = ("ignore", "recurseSubmodules", "sparseCheckout", "include", "layerSelector")


def artifact_of(checkout: Checkout, id: ObjectId, spec: Json, files: Tree, includes: tuple[Include, ...]) -> Tree:
    """Return the artifact that `spec` makes of `files`. Equal sources share one tree, and no fetch is waited for."""
    shape = {field: spec[field] for field in _FIELDS_THAT_SHAPE_AN_ARTIFACT if field in spec}
    if isinstance(files, PendingTree):

        def when_fetched() -> Tree:
            try:
                fetched = files.wait()
            except FluxdiffError as error:
                # Naming the ref lets a review tell a bump that failed from a failure that the base has too.
                ref = ", ".join(f"{field} {value}" for field, value in mapping_at(spec, "ref").items())
                at_ref = f" ({ref})" if ref else ""
                raise error.reworded(f"cannot fetch the source {id}: {error}{at_ref}") from None
            return artifact_of(checkout, id, spec, fetched, includes)

        return checkout.artifacts.get(
            (files, id, json.dumps(shape), repr(spec.get("ref")), includes), lambda: PendingTree(when_fetched)
        )
    if dig(shape, "layerSelector", "operation") == "copy":
        return files
    submodules = _submodules(checkout, files)
    why_no_submodules = _why_no_submodules(id, spec) if submodules else None

    def make() -> Tree:
        gaps, left_out = {}, {}
        for path in submodules:
            if why_no_submodules:
                left_out[path] = f"{path} is a submodule, and {why_no_submodules}"
            elif files.kind(path) is not Entry.FOLDER or not files.entries(path):
                gaps[path] = f"the submodule {path} is not checked out (`git submodule update --init`)"
        return Artifact(
            files,
            spec_ignore=text_at(shape, "ignore"),
            bucket=id.kind == "Bucket",
            left_out=left_out,
            only=tuple(map(str, list_at(shape, "sparseCheckout"))),
            gaps=gaps,
            includes=includes,
            keeps_links=id.kind != "OCIRepository",
        )

    try:
        return checkout.artifacts.get((files, json.dumps(shape), id.kind, why_no_submodules, includes), make)
    except BrokenSourceError as error:
        raise FluxdiffError(f"Flux cannot update the source {id}: {error.message}") from None


def _submodules(checkout: Checkout, files: Tree) -> list[str]:
    if files.kind(".gitmodules") is not Entry.FILE:
        return []
    return [clamp(path) for path in checkout.submodules(files.read(".gitmodules"))]


def _why_no_submodules(id: ObjectId, spec: Json) -> str | None:
    if not spec or id.type != GIT_REPOSITORY:
        return None
    if not spec.get("recurseSubmodules"):
        return f"{id} does not set spec.recurseSubmodules"
    return f"{id} fetches none while it has spec.sparseCheckout" if spec.get("sparseCheckout") else None

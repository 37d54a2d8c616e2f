"""Which files each Flux source holds, where they are the user's."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kubectl_fluxdiff.adapters.trees import Entry, Tree
from kubectl_fluxdiff.concurrency import Once
from kubectl_fluxdiff.discover.artifact_generator import Generator, is_disabled
from kubectl_fluxdiff.discover.assembled import AssembledTree
from kubectl_fluxdiff.discover.catalog import Catalog
from kubectl_fluxdiff.discover.checkout import Checkout, repository_of
from kubectl_fluxdiff.discover.generated_artifacts import GeneratedArtifacts
from kubectl_fluxdiff.documents import Json, dig, list_at, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.errors import ApiError, ClusterError, FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import GIT_REPOSITORY, ObjectId
from kubectl_fluxdiff.paths import clamp
from kubectl_fluxdiff.render.artifact import Artifact
from kubectl_fluxdiff.render.clone import BrokenSourceError, Include
from kubectl_fluxdiff.render.renderer import Target

BOOTSTRAP_SOURCE = GIT_REPOSITORY.id("flux-system", "flux-system")
_FIELDS_THAT_SHAPE_AN_ARTIFACT = ("ignore", "recurseSubmodules", "sparseCheckout", "include", "layerSelector")


class NotLocalError(FluxdiffError):
    """The source's files are not at hand."""


@dataclass(frozen=True)
class Locations:
    """What the user says about where things are."""

    sources: Mapping[ObjectId, Path] = field(default_factory=dict)
    folders: dict[ObjectId, Path] = field(default_factory=dict)
    """The folders of Kustomizations, whatever their `spec.path`."""


class Sources:
    def __init__(self, checkout: Checkout, catalog: Catalog, locations: Locations, commit: str | None = None) -> None:
        self.checkout = checkout
        self._catalog = catalog
        self.locations = locations
        self._commit = commit
        self._trees: Once[Tree] = Once()
        self._resolved: dict[object, Tree] = {}
        self._generators: dict[object, GeneratedArtifacts] = {}
        self._implied: dict[ObjectId, Path] = {}

    def target(self, kustomization: Kustomization, commit: str | None = None) -> Target:
        """What to build. With `commit`, as it was then, or NotLocalError if git lacks that commit."""
        folder = self.locations.folders.get(kustomization.id)
        if folder is None or self._is_assembled_from(kustomization, folder):
            return Target(self.tree(kustomization.source, commit), kustomization.folder, kustomization)
        source, path = kustomization.source, kustomization.folder
        root = self.locations.sources.get(source)
        if root is None or not folder.is_relative_to(root):
            root = self.checkout.root_of(folder, path)
        # With no cluster, the checkout's own definition of the bootstrap source decides for its other users.
        if (
            folder == root / path
            and source.kind != "ExternalArtifact"
            and (self._catalog.cluster or source != BOOTSTRAP_SOURCE)
        ):
            self._implied[source] = root
        tree = self._artifact(source, self._spec_if_readable(source), root, commit, ())
        return Target(tree, clamp(folder.relative_to(root).as_posix()), kustomization)

    def _is_assembled_from(self, kustomization: Kustomization, folder: Path) -> bool:
        """Whether `folder` is where an ArtifactGenerator takes the Kustomization's files from, or some of them."""
        if kustomization.source.kind != "ExternalArtifact" or not folder.is_relative_to(self.checkout.root):
            return False
        try:
            tree = self.tree(kustomization.source)
        except NotLocalError:
            return False
        files = tree.walk(kustomization.folder) if tree.kind(kustomization.folder) is Entry.FOLDER else ()
        return any((self.checkout.root / tree.origin(path)).is_relative_to(folder) for path in files)

    def default_artifact(self, root: Path) -> Tree:
        return self._artifact(BOOTSTRAP_SOURCE, {}, root, None, ())

    def tree(self, id: ObjectId, commit: str | None = None, via: tuple[ObjectId, ...] = ()) -> Tree:
        if id in via:
            raise FluxdiffError(f"{id} is made from itself")
        # Hundreds of Kustomizations share a source, whose meaning changes only with what is declared or implied.
        key = (id, commit, self._catalog.generation, len(self._implied))
        if key not in self._resolved:
            self._resolved[key] = self._resolve(id, commit, via)
        return self._resolved[key]

    def _resolve(self, id: ObjectId, commit: str | None, via: tuple[ObjectId, ...]) -> Tree:
        if root := self.locations.sources.get(id) or self._implied.get(id):
            return self._artifact(id, self._spec_if_readable(id), root, commit, via)
        if not (id.kind and id.name):
            raise FluxdiffError("its sourceRef needs a kind and a name")
        if id.kind == "ExternalArtifact":
            return self._maker(id, commit, via).tree(id.name)
        if id.type != GIT_REPOSITORY:
            raise _not_local(id, "is not a git repository")
        try:
            source = self._catalog.find(id)
        except ApiError as error:
            if error.status != 403:
                raise
            raise _not_local(id, "is one that you may not read") from None
        offline_bootstrap = id == BOOTSTRAP_SOURCE and self._catalog.cluster is None
        if source is None and not offline_bootstrap:
            raise _not_local(id, "was not found")
        url = text_at(source, "spec", "url")
        unverifiable = offline_bootstrap and not (url and self.checkout.remotes)
        if not unverifiable and repository_of(url) not in self.checkout.remotes:
            raise _not_local(id, "is not a git remote of this checkout")
        return self._artifact(id, mapping_at(source, "spec"), self.checkout.root, commit, via)

    def pin(self, id: ObjectId) -> str | None:
        """The fixed revision that a source follows, which no merge moves."""
        reference = mapping_at(self._spec_if_readable(id), "ref") if id.type == GIT_REPOSITORY else {}
        if text_at(reference, "name").startswith("refs/tags/"):
            return f"tag {reference['name'].removeprefix('refs/tags/')}"
        return next(
            (f"{field} {reference[field]}" for field in ("commit", "semver", "tag") if reference.get(field)), None
        )

    def suspended(self, id: ObjectId, via: tuple[ObjectId, ...] = ()) -> ObjectId | None:
        """A suspended source or ArtifactGenerator that the files of `id` pass through, which holds a merge back."""
        if id in via:
            return None
        if id.kind == "ExternalArtifact":
            try:
                generator = self._maker(id, None, ()).generator
                upstream = generator.source_ids(generator.artifacts[id.name])
            except ClusterError:
                raise
            except FluxdiffError:
                return None
            if generator.is_disabled or is_disabled(self._live_if_readable(generator.id)):
                return generator.id
        else:
            spec = self._spec_if_readable(id)
            # `flux suspend` sets the field in the cluster, where it stays unless the checkout sets it too.
            if spec["suspend"] if "suspend" in spec else dig(self._live_if_readable(id), "spec", "suspend"):
                return id
            upstream = [_included_id(entry, id) for entry in mappings_at(spec, "include")]
        return next(filter(None, (self.suspended(source, (*via, id)) for source in upstream)), None)

    def _live_if_readable(self, id: ObjectId) -> Json | None:
        with contextlib.suppress(ApiError):
            return self._catalog.live(id)
        return None

    def _spec_if_readable(self, id: ObjectId) -> Json:
        """For a source that the user has located, the object only adds detail."""
        try:
            return mapping_at(self._catalog.find(id), "spec") if id.kind != "ExternalArtifact" else {}
        except ApiError as error:
            if error.status != 403:
                raise
            return {}

    def _files(self, id: ObjectId, root: Path, commit: str | None) -> Tree:
        """Other sources than a git repository are pushed from the disk, whatever git makes of those files."""
        is_git, revision = id.type == GIT_REPOSITORY, commit or self._commit
        files = self.checkout.files_at(revision, root, as_checked_out=not is_git) if revision else None
        if commit and files is None:
            raise NotLocalError(f"git does not have the commit {commit}")
        return files or (self.checkout.files_to_commit(root) if is_git else self.checkout.files(root))

    def _artifact(self, id: ObjectId, spec: Json, root: Path, commit: str | None, via: tuple[ObjectId, ...]) -> Tree:
        files = self._files(id, root, commit)
        shape = {field: spec[field] for field in _FIELDS_THAT_SHAPE_AN_ARTIFACT if field in spec}
        if dig(shape, "layerSelector", "operation") == "copy":
            return files
        includes = tuple(self._include(entry, id, commit, via) for entry in mappings_at(shape, "include"))
        submodules = self._submodules(files)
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
            )

        try:
            return self._trees.get((files, json.dumps(shape), id.kind == "Bucket", why_no_submodules, includes), make)
        except BrokenSourceError as error:
            raise FluxdiffError(f"Flux cannot update the source {id}: {error.message}") from None

    def _include(self, entry: Json, id: ObjectId, commit: str | None, via: tuple[ObjectId, ...]) -> Include:
        other = _included_id(entry, id)
        try:
            artifact = self.tree(other, commit, (*via, id))
        except NotLocalError as error:
            why = f"{id} includes files from elsewhere: {error.message}"
            artifact = self._trees.get(why, lambda: _unknown_files(why))
        from_path, to_path = text_at(entry, "fromPath"), text_at(entry, "toPath") or other.name
        return Include(other.name, artifact, clamp(from_path), clamp(to_path))

    def _submodules(self, files: Tree) -> list[str]:
        if files.kind(".gitmodules") is not Entry.FILE:
            return []
        return [clamp(path) for path in self.checkout.submodules(files.read(".gitmodules"))]

    def _maker(self, id: ObjectId, commit: str | None, via: tuple[ObjectId, ...]) -> GeneratedArtifacts:
        """The generator of an ExternalArtifact. Another generator's fault matters only if no sound one makes it."""
        try:
            manifests = self._catalog.generators(id.namespace)
        except ApiError as error:
            raise _not_local(id, f"cannot be followed ({error.message})") from None
        failure = None
        for manifest in manifests:
            made = self._artifacts_of(manifest, commit, via)
            try:
                if made.generator.id in via:
                    if id.name in made.generator.name_templates:
                        raise FluxdiffError(f"{id} is made from itself")
                elif made.generator.rules_for(id.name) is not None:
                    self._catalog.consulted.add(made.generator.id)
                    return made
            except ClusterError:
                raise
            except FluxdiffError as error:
                self._catalog.consulted.add(made.generator.id)
                failure = failure or error
        raise failure or _not_local(id, "is not made by an ArtifactGenerator")

    def _artifacts_of(self, manifest: Json, commit: str | None, via: tuple[ObjectId, ...]) -> GeneratedArtifacts:
        id = ObjectId.of(manifest)
        key = (id, commit, via, self._catalog.generation, len(self._implied))
        if key not in self._generators:
            generator = Generator(manifest, lambda source: self.tree(source, commit, (*via, id)))
            self._generators[key] = GeneratedArtifacts(generator, self._trees)
        return self._generators[key]


def _unknown_files(why: str) -> Tree:
    tree = AssembledTree()
    tree.add_gap("", why)
    return tree


def _included_id(entry: Json, includer: ObjectId) -> ObjectId:
    return GIT_REPOSITORY.id(includer.namespace, text_at(entry, "repository", "name"))


def _why_no_submodules(id: ObjectId, spec: Json) -> str | None:
    if not spec or id.type != GIT_REPOSITORY:
        return None
    if not spec.get("recurseSubmodules"):
        return f"{id} does not set spec.recurseSubmodules"
    return f"{id} fetches none while it has spec.sparseCheckout" if spec.get("sparseCheckout") else None


def _not_local(id: ObjectId, why: str) -> NotLocalError:
    return NotLocalError(f"the source {id} {why}; to include it, pass --local-sources {id}=PATH")

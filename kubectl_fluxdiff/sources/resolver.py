"""Which files each Flux source holds, where they are the user's."""

import contextlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from kubectl_fluxdiff.adapters.cluster import Cluster
from kubectl_fluxdiff.documents import Json, dig, list_at, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.errors import ApiError, ClusterError, FluxdiffError
from kubectl_fluxdiff.model.kustomization import Kustomization
from kubectl_fluxdiff.model.objects import ARTIFACT_GENERATOR, GIT_REPOSITORY, Kind, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.paths import clamp
from kubectl_fluxdiff.sources.artifact import Artifact
from kubectl_fluxdiff.sources.artifact_generator import Generator, is_disabled
from kubectl_fluxdiff.sources.assembled import AssembledTree
from kubectl_fluxdiff.sources.checkout import Checkout, repository_of
from kubectl_fluxdiff.sources.clone import BrokenSourceError, Include
from kubectl_fluxdiff.sources.generated_artifacts import GeneratedArtifacts
from kubectl_fluxdiff.sources.trees import Entry, Tree

BOOTSTRAP_SOURCE = GIT_REPOSITORY.id("flux-system", "flux-system")
_FIELDS_THAT_SHAPE_AN_ARTIFACT = ("ignore", "recurseSubmodules", "sparseCheckout", "include", "layerSelector")


class NotLocalError(FluxdiffError):
    """The source's files are not at hand."""


@dataclass(frozen=True)
class Locations:
    """What the user says about where things are."""

    sources: Mapping[ObjectId, Path] = field(default_factory=dict)
    folders: Mapping[ObjectId, Path] = field(default_factory=dict)
    """The folders of Kustomizations, whatever their `spec.path`."""
    fallbacks: Mapping[ObjectId, Path] = field(default_factory=dict)
    """Folders for sources whose files would otherwise not be at hand."""


@dataclass(frozen=True)
class Target:
    tree: Tree
    folder: str
    kustomization: Kustomization | None
    """None for a plain kustomize overlay."""


class SourceObjects(Protocol):
    """Where the sources' own manifests come from."""

    @property
    def cluster(self) -> Cluster | None: ...

    def find(self, id: ObjectId) -> Json | None: ...

    def live(self, id: ObjectId) -> Json | None: ...

    def select(self, kind: Kind, namespace: str) -> list[ObjectId]: ...


class SourceResolver:
    """For one state of `objects`: it keeps its answers."""

    def __init__(
        self,
        checkout: Checkout,
        objects: SourceObjects,
        locations: Locations,
        commit: str | None = None,
        located: Iterable[Owner] = (),
        *,
        needs_commit: bool = False,
    ) -> None:
        """`located` are the owners whose folders the user gave, which also tell where their sources are.

        A folder that lacks `commit` is read as it is now, unless `needs_commit` makes that a NotLocalError.
        """
        self.checkout = checkout
        self._objects = objects
        self._locations = locations
        self._commit = commit
        self._needs_commit = needs_commit
        self._resolved: dict[ObjectId, Tree] = {}
        self._generators: dict[object, GeneratedArtifacts] = {}
        implied = (self._implied_root(owner) for owner in located if isinstance(owner, Kustomization))
        self._roots = {**dict(filter(None, implied)), **locations.sources}

    def target(self, kustomization: Kustomization) -> Target:
        """What to build."""
        folder, source = self._locations.folders.get(kustomization.id), kustomization.source
        if folder is None or self._is_assembled_from(kustomization, folder):
            return Target(self.tree(source), kustomization.folder, kustomization)
        root = self._root_of(kustomization, folder)
        tree = self._artifact(source, self._spec_if_readable(source), root, ())
        return Target(tree, clamp(folder.relative_to(root).as_posix()), kustomization)

    def _root_of(self, kustomization: Kustomization, folder: Path) -> Path:
        root = self._locations.sources.get(kustomization.source)
        return root if root and folder.is_relative_to(root) else self.checkout.root_of(folder, kustomization.folder)

    def _implied_root(self, kustomization: Kustomization) -> tuple[ObjectId, Path] | None:
        folder, source = self._locations.folders[kustomization.id], kustomization.source
        root = self._root_of(kustomization, folder)
        # With no cluster, the checkout's own definition of the bootstrap source decides for its other users.
        decides = source.kind != "ExternalArtifact" and (self._objects.cluster or source != BOOTSTRAP_SOURCE)
        return (source, root) if decides and folder == root / kustomization.folder else None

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
        return self._artifact(BOOTSTRAP_SOURCE, {}, root, ())

    def tree(self, id: ObjectId, via: tuple[ObjectId, ...] = ()) -> Tree:
        if id in via:
            raise FluxdiffError(f"{id} is made from itself")
        if id not in self._resolved:
            try:
                self._resolved[id] = self._resolve(id, via)
            except NotLocalError:
                if (root := self._locations.fallbacks.get(id)) is None:
                    raise
                self._resolved[id] = self._artifact(id, self._spec_if_readable(id), root, via)
        return self._resolved[id]

    def _resolve(self, id: ObjectId, via: tuple[ObjectId, ...]) -> Tree:
        if root := self._roots.get(id):
            return self._artifact(id, self._spec_if_readable(id), root, via)
        if not (id.kind and id.name):
            raise FluxdiffError("its sourceRef needs a kind and a name")
        if id.kind == "ExternalArtifact":
            return self._maker(id, via).tree(id.name)
        if id.type != GIT_REPOSITORY:
            raise _not_local(id, "is not a git repository")
        try:
            source = self._objects.find(id)
        except ApiError as error:
            if error.status != 403:
                raise
            raise _not_local(id, "is one that you may not read") from None
        offline_bootstrap = id == BOOTSTRAP_SOURCE and self._objects.cluster is None
        if source is None and not offline_bootstrap:
            raise _not_local(id, "was not found")
        url = text_at(source, "spec", "url")
        unverifiable = offline_bootstrap and not (url and self.checkout.remotes)
        if not unverifiable and repository_of(url) not in self.checkout.remotes:
            raise _not_local(id, "is not a git remote of this checkout")
        return self._artifact(id, mapping_at(source, "spec"), self.checkout.root, via)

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
                generator = self._maker(id, ()).generator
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
            return self._objects.live(id)
        return None

    def _spec_if_readable(self, id: ObjectId) -> Json:
        """For a source that the user has located, the object only adds detail."""
        try:
            return mapping_at(self._objects.find(id), "spec") if id.kind != "ExternalArtifact" else {}
        except ApiError as error:
            if error.status != 403:
                raise
            return {}

    def _files(self, id: ObjectId, root: Path) -> Tree:
        """Other sources than a git repository are pushed from the disk, whatever git makes of those files."""
        is_git, commit = id.type == GIT_REPOSITORY, self._commit
        files = self.checkout.files_at(commit, root, as_checked_out=not is_git) if commit else None
        if self._needs_commit and files is None:
            raise NotLocalError(f"git does not have the commit {commit}")
        return files or (self.checkout.files_to_commit(root) if is_git else self.checkout.files(root))

    def _artifact(self, id: ObjectId, spec: Json, root: Path, via: tuple[ObjectId, ...]) -> Tree:
        files = self._files(id, root)
        shape = {field: spec[field] for field in _FIELDS_THAT_SHAPE_AN_ARTIFACT if field in spec}
        if dig(shape, "layerSelector", "operation") == "copy":
            return files
        includes = tuple(self._include(entry, id, via) for entry in mappings_at(shape, "include"))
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
            return self.checkout.artifacts.get(
                (files, json.dumps(shape), id.kind == "Bucket", why_no_submodules, includes), make
            )
        except BrokenSourceError as error:
            raise FluxdiffError(f"Flux cannot update the source {id}: {error.message}") from None

    def _include(self, entry: Json, id: ObjectId, via: tuple[ObjectId, ...]) -> Include:
        other = _included_id(entry, id)
        try:
            artifact = self.tree(other, (*via, id))
        except NotLocalError as error:
            why = f"{id} includes files from elsewhere: {error.message}"
            artifact = self.checkout.artifacts.get(why, lambda: _unknown_files(why))
        from_path, to_path = text_at(entry, "fromPath"), text_at(entry, "toPath") or other.name
        return Include(other.name, artifact, clamp(from_path), clamp(to_path))

    def _submodules(self, files: Tree) -> list[str]:
        if files.kind(".gitmodules") is not Entry.FILE:
            return []
        return [clamp(path) for path in self.checkout.submodules(files.read(".gitmodules"))]

    def _maker(self, id: ObjectId, via: tuple[ObjectId, ...]) -> GeneratedArtifacts:
        """The generator of an ExternalArtifact. Another generator's fault matters only if no sound one makes it."""
        try:
            manifests = list(
                filter(None, map(self._objects.find, self._objects.select(ARTIFACT_GENERATOR, id.namespace)))
            )
        except ApiError as error:
            raise _not_local(id, f"cannot be followed ({error.message})") from None
        failure = None
        for manifest in manifests:
            made = self._artifacts_of(manifest, via)
            try:
                if made.generator.id in via:
                    if id.name in made.generator.name_templates:
                        raise FluxdiffError(f"{id} is made from itself")
                elif made.generator.rules_for(id.name) is not None:
                    return made
            except ClusterError:
                raise
            except FluxdiffError as error:
                failure = failure or error
        raise failure or _not_local(id, "is not made by an ArtifactGenerator")

    def _artifacts_of(self, manifest: Json, via: tuple[ObjectId, ...]) -> GeneratedArtifacts:
        id = ObjectId.of(manifest)
        key = (id, via)
        if key not in self._generators:
            generator = Generator(manifest, lambda source: self.tree(source, (*via, id)))
            self._generators[key] = GeneratedArtifacts(generator, self.checkout.artifacts)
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

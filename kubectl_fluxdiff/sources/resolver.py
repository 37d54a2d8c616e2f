"""From a Flux source's id to the tree of files that its artifact would hold."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.objects import ARTIFACT_GENERATOR, GIT_REPOSITORY, ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.sources.assembled import AssembledTree
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.addresses import repository_of
from kubectl_fluxdiff.sources.git.clone import Include
from kubectl_fluxdiff.sources.git.lag import Unmerged
from kubectl_fluxdiff.sources.git.refs import GitRef
from kubectl_fluxdiff.sources.locator import Found, Locator
from kubectl_fluxdiff.sources.objects import BOOTSTRAP_SOURCE, NotLocalError, SourceObjects, WithHandApplied, not_local
from kubectl_fluxdiff.sources.shaping import artifact_of
from kubectl_fluxdiff.sources.trees import Entry, PendingTree, Tree
from kubectl_fluxdiff.support.documents import Json, dig, leaves, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.errors import ApiError, ClusterError, FluxdiffError
from kubectl_fluxdiff.support.paths import clamp
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown

if TYPE_CHECKING:
    from kubectl_fluxdiff.sources.generator.generator import GeneratedArtifacts


@record
class Locations:
    """What the user says about where things are."""

    sources: Mapping[ObjectId, Path] = field(default_factory=dict)
    folders: Mapping[ObjectId, Path] = field(default_factory=dict)
    """The folders of Kustomizations, whatever their `spec.path`."""
    fallbacks: Mapping[ObjectId, Path] = field(default_factory=dict)
    """Folders for sources whose files would otherwise not be at hand."""
    hand_applied: Callable[[ObjectId], Json | None] | None = None
    """With no cluster, finds the manifest of a source that no owner declares."""


@record
class Target:
    """What to build: a folder of a tree, and the Kustomization that builds it."""

    tree: Tree
    folder: str
    kustomization: Kustomization | None
    """None for a plain kustomize overlay."""


class SourceResolver:
    """Resolves sources and caches the answers, so a new one is needed whenever `objects` change."""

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
        self._objects = WithHandApplied(objects, locations.hand_applied) if locations.hand_applied else objects
        self._locations = locations
        self._needs_commit = needs_commit
        self._located = [owner for owner in located if isinstance(owner, Kustomization)]
        self._locator = Locator(checkout, self._objects, commit, self._located, is_past=needs_commit)
        self._found: dict[ObjectId, Found] = {}
        self._unmerged: dict[ObjectId, Unmerged] = {}
        self._resolved: dict[ObjectId, Tree] = {}
        self._generators: dict[object, GeneratedArtifacts] = {}
        implied = map(self._implied_root, self._located)
        self._roots = {**dict(filter(None, implied)), **locations.sources}

    def target(self, kustomization: Kustomization) -> Target:
        """Return the tree and the folder that a Kustomization builds."""
        folder, source = self._locations.folders.get(kustomization.id), kustomization.source
        if folder is None:
            _require_known_location(kustomization)
        if folder is None or self._is_assembled_from(kustomization, folder):
            tree = self.tree(source)
            if (found := self._found.get(source)) and found.other_revision:
                found.other_revision.used(kustomization.folder)
            return Target(tree, kustomization.folder, kustomization)
        root = self._root_of(kustomization, folder)
        tree = self._in_folder(source, root, ())
        return Target(tree, clamp(folder.relative_to(root).as_posix()), kustomization)

    def unmerged(self, id: ObjectId) -> Unmerged | None:
        """Say why the files of an already resolved source may lack what has landed since the branch began."""
        if self._unmerged and id.kind == "ExternalArtifact" and id not in self._found:
            return self._unmerged.get(self._maker(id, ()).generator.id)
        return self._unmerged.get(id)

    def merged_tree(self, id: ObjectId) -> Tree:
        """Return a source's tree, but raise if it could not be merged in full.

        This is for a caller that cannot tell which of its objects the branch has removed. It also waits for a fetch, so
        that a failure is raised here.
        """
        tree = self.tree(id)
        if unmerged := self.unmerged(id):
            raise NotLocalError(f"its files may be older than the cluster's, since {unmerged.why}")
        return tree.wait() if isinstance(tree, PendingTree) else tree

    def at(self, commit: str) -> "SourceResolver":
        """The same sources, with the checkout as it was at `commit`."""
        return SourceResolver(self.checkout, self._objects, self._locations, commit, self._located)

    def _root_of(self, kustomization: Kustomization, folder: Path) -> Path:
        root = self._locations.sources.get(kustomization.source)
        return root if root and folder.is_relative_to(root) else self.checkout.root_of(folder, kustomization.folder)

    def _implied_root(self, kustomization: Kustomization) -> tuple[ObjectId, Path] | None:
        """Infer where a Kustomization's source is from its given folder, if that folder ends in its `spec.path`."""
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
        return self._artifact(BOOTSTRAP_SOURCE, self._locator.in_folder(BOOTSTRAP_SOURCE, {}, root), ())

    def tree(self, id: ObjectId, via: tuple[ObjectId, ...] = ()) -> Tree:
        """Return a source's artifact. `via` are the sources and generators that led here, to detect a cycle."""
        if id in via:
            raise FluxdiffError(f"{id} is made from itself")
        if id not in self._resolved:
            try:
                self._resolved[id] = self._resolve(id, via)
            except NotLocalError:
                if (root := self._locations.fallbacks.get(id)) is None:
                    raise
                self._resolved[id] = self._in_folder(id, root, via)
        if id in self._unmerged:
            self._unmerged |= dict.fromkeys(via, self._unmerged[id])
        return self._resolved[id]

    def _resolve(self, id: ObjectId, via: tuple[ObjectId, ...]) -> Tree:
        if root := self._roots.get(id):
            return self._in_folder(id, root, via)
        if not (id.kind and id.name):
            raise FluxdiffError("its sourceRef needs a kind and a name")
        if id.kind == "ExternalArtifact":
            return self._maker(id, via).tree(id.name)
        if self._needs_commit and via and self.is_fetched(id):
            raise NotLocalError(f"the earlier revision of {id} is not on record")
        return self._artifact(id, self._locator.find(id), via)

    def is_fetched(self, id: ObjectId) -> bool:
        """Whether --fetch reads this source, because it is another repository than the checkout's."""
        if self.checkout.fetcher is None or id in self._roots:
            return False
        url = text_at(self._spec_if_readable(id), "url")
        return bool(url) and (id.type != GIT_REPOSITORY or repository_of(url) not in self.checkout.remotes)

    def pin(self, id: ObjectId) -> str | None:
        """Return the tag, commit or range that a resolved source is pinned to, if it was given the working tree."""
        found = self._found.get(id)
        if id.type != GIT_REPOSITORY or not (found and found.is_working_tree):
            return None
        ref = GitRef.of(found.spec)
        return str(ref) if ref.field in ("commit", "semver", "tag") else None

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
            if generator.is_disabled(self._live_if_readable(generator.id)):
                return generator.id
        else:
            spec = self._spec_if_readable(id)
            # `flux suspend` sets the field in the cluster, where it stays unless the checkout sets it too.
            is_suspended = spec["suspend"] if "suspend" in spec else dig(self._live_if_readable(id), "spec", "suspend")
            if is_suspended:
                return id
            upstream = [_included_id(entry, id) for entry in mappings_at(spec, "include")]
        return next(filter(None, (self.suspended(source, (*via, id)) for source in upstream)), None)

    def _live_if_readable(self, id: ObjectId) -> Json | None:
        with contextlib.suppress(ApiError):
            return self._objects.live(id)
        return None

    def _spec_if_readable(self, id: ObjectId) -> Json:
        """Return a source's spec, or an empty one if that is forbidden. A source with a given folder works without."""
        try:
            return mapping_at(self._objects.find(id), "spec") if id.kind != "ExternalArtifact" else {}
        except ApiError as error:
            if error.status != 403:
                raise
            return {}

    def _in_folder(self, id: ObjectId, root: Path, via: tuple[ObjectId, ...]) -> Tree:
        return self._artifact(id, self._locator.in_folder(id, self._spec_if_readable(id), root), via)

    def _artifact(self, id: ObjectId, found: Found, via: tuple[ObjectId, ...]) -> Tree:
        self._found[id] = found
        if found.unmerged:
            self._unmerged[id] = found.unmerged
        includes = tuple(self._include(entry, id, via) for entry in mappings_at(found.spec, "include"))
        return artifact_of(self.checkout, id, found.spec, found.files, includes)

    def _include(self, entry: Json, id: ObjectId, via: tuple[ObjectId, ...]) -> Include:
        other = _included_id(entry, id)
        try:
            artifact = self.tree(other, (*via, id))
        except NotLocalError as error:
            why = f"{id} includes files from elsewhere: {error.message}"
            artifact = self.checkout.artifacts.get(why, lambda: _unknown_files(why))
        from_path, to_path = text_at(entry, "fromPath"), text_at(entry, "toPath") or other.name
        return Include(other.name, artifact, clamp(from_path), clamp(to_path))

    def _maker(self, id: ObjectId, via: tuple[ObjectId, ...]) -> "GeneratedArtifacts":
        """Find the generator of an ExternalArtifact. A broken generator is reported only if no other one makes it."""
        try:
            generator_ids = self._objects.select(ARTIFACT_GENERATOR, id.namespace)
            manifests = list(filter(None, map(self._objects.find, generator_ids)))
        except ApiError as error:
            raise not_local(id, f"cannot be followed ({error.message})") from None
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
        raise failure or not_local(id, "is not made by an ArtifactGenerator")

    def _artifacts_of(self, manifest: Json, via: tuple[ObjectId, ...]) -> "GeneratedArtifacts":
        id = ObjectId.of(manifest)
        key = (id, via)
        if key not in self._generators:
            # Few repositories have an ArtifactGenerator, so its code loads only here.
            from kubectl_fluxdiff.sources.generator.generator import GeneratedArtifacts, Generator

            generator = Generator(manifest, lambda source: self.tree(source, (*via, id)))
            self._generators[key] = GeneratedArtifacts(generator, self.checkout.artifacts)
        return self._generators[key]


def _require_known_location(kustomization: Kustomization) -> None:
    for name in ("path", "sourceRef"):
        if any(isinstance(leaf, Unknown) for _, leaf in leaves(kustomization.spec.get(name))):
            raise NotLocalError(f"its spec.{name} holds a value that is unknown; --substitute or --decrypt may tell it")


def _unknown_files(why: str) -> Tree:
    tree = AssembledTree()
    tree.add_gap("", why)
    return tree


def _included_id(entry: Json, includer: ObjectId) -> ObjectId:
    return GIT_REPOSITORY.id(includer.namespace, text_at(entry, "repository", "name"))

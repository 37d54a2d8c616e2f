"""From a Flux source's id to the tree of files that its artifact would hold."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field
from pathlib import Path

from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.controllers import Flux
from kubectl_fluxdiff.model.flux_releases import Rules
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.owner import Owner
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.generator.source import ExternalArtifacts
from kubectl_fluxdiff.sources.git.commit_tree import CommitTree
from kubectl_fluxdiff.sources.git.merging import Unmerged
from kubectl_fluxdiff.sources.git.source import GitRepositories
from kubectl_fluxdiff.sources.kind import Buckets, Found, Lookup, SourceKind, Via
from kubectl_fluxdiff.sources.objects import BOOTSTRAP_SOURCE, NotLocalError, SourceObjects, WithHandApplied
from kubectl_fluxdiff.sources.oci.source import OciRepositories
from kubectl_fluxdiff.sources.store import SourceStore
from kubectl_fluxdiff.sources.trees import Entry, PendingTree, Tree
from kubectl_fluxdiff.support.documents import Json, leaves
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import clamp
from kubectl_fluxdiff.support.records import record
from kubectl_fluxdiff.support.unknown import Unknown

KINDS: Mapping[str, type[SourceKind]] = {
    "GitRepository": GitRepositories,
    "OCIRepository": OciRepositories,
    "Bucket": Buckets,
    "ExternalArtifact": ExternalArtifacts,
}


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
        store: SourceStore,
        objects: SourceObjects,
        locations: Locations,
        commit: str | None = None,
        located: Iterable[Owner] = (),
        *,
        needs_commit: bool = False,
        flux: Callable[[], Flux | None] = Flux,
    ) -> None:
        """`located` are the owners whose folders the user gave, which also tell where their sources are.

        A folder that lacks `commit` is read as it is now, unless `needs_commit` makes that a NotLocalError.
        `flux` is asked only for an ArtifactGenerator, since the answer may cost requests.
        """
        self._checkout = checkout
        self.store = store
        self._objects = WithHandApplied(objects, locations.hand_applied) if locations.hand_applied else objects
        self._locations = locations
        self._needs_commit = needs_commit
        self._located = [owner for owner in located if isinstance(owner, Kustomization)]
        sources = {owner.id: owner.source for owner in self._located}
        self._flux = flux

        def rules() -> Rules:
            return (flux() or Flux()).kustomize.rules

        lookup = Lookup(checkout, self.store, self._objects, self.tree, commit, needs_commit, sources, rules)
        self._kinds = {name: kind(lookup) for name, kind in KINDS.items()}
        self._other_kinds = SourceKind(lookup)
        self._found: dict[ObjectId, Found] = {}
        self._unmerged: dict[ObjectId, Unmerged] = {}
        self._resolved: dict[ObjectId, Tree] = {}
        self._built: dict[ObjectId, set[str]] = {}
        implied = map(self._implied_root, self._located)
        self._roots = {**dict(filter(None, implied)), **locations.sources}

    def target(self, kustomization: Kustomization) -> Target:
        """Return the tree and the folder that a Kustomization builds."""
        folder, source = self._locations.folders.get(kustomization.id), kustomization.source
        if folder is None:
            _require_known_location(kustomization)
        if folder is None or self._is_assembled_from(kustomization, folder):
            tree = self.tree(source)
            self._built.setdefault(source, set()).add(kustomization.folder)
            return Target(tree, kustomization.folder, kustomization)
        root = self._root_of(kustomization, folder)
        tree = self._in_folder(source, root, ())
        return Target(tree, clamp(folder.relative_to(root).as_posix()), kustomization)

    def unmerged(self, id: ObjectId) -> Unmerged | None:
        """Say why the files of an already resolved source may lack what has landed since the branch began."""
        found = self._found.get(id)
        return self._unmerged.get((found and found.generator) or id)

    def warnings(self) -> Iterator[str]:
        """What the user should know about the sources that were resolved. Ask once their files have been read."""
        for id, found in self._found.items():
            yield from found.warnings
            if found.other_revision:
                read = found.files.read_paths if isinstance(found.files, CommitTree) else set()
                yield from found.other_revision.warnings(read | self._built.get(id, set()))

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
        return SourceResolver(
            self._checkout, self.store, self._objects, self._locations, commit, self._located, flux=self._flux
        )

    def _kind(self, id: ObjectId) -> SourceKind:
        return self._kinds.get(id.kind, self._other_kinds)

    def _root_of(self, kustomization: Kustomization, folder: Path) -> Path:
        root = self._locations.sources.get(kustomization.source)
        return root if root and folder.is_relative_to(root) else self._checkout.root_of(folder, kustomization.folder)

    def _implied_root(self, kustomization: Kustomization) -> tuple[ObjectId, Path] | None:
        """Infer where a Kustomization's source is from its given folder, if that folder ends in its `spec.path`."""
        folder, source = self._locations.folders[kustomization.id], kustomization.source
        root = self._root_of(kustomization, folder)
        # With no cluster, the checkout's own definition of the bootstrap source decides for its other users.
        decides = not self._kind(source).is_assembled and (self._objects.cluster or source != BOOTSTRAP_SOURCE)
        return (source, root) if decides and folder == root / kustomization.folder else None

    def _is_assembled_from(self, kustomization: Kustomization, folder: Path) -> bool:
        """Whether `folder` is where an ArtifactGenerator takes the Kustomization's files from, or some of them."""
        if not self._kind(kustomization.source).is_assembled or not folder.is_relative_to(self._checkout.root):
            return False
        try:
            tree = self.tree(kustomization.source)
        except NotLocalError:
            return False
        files = tree.walk(kustomization.folder) if tree.kind(kustomization.folder) is Entry.FOLDER else ()
        return any((self._checkout.root / tree.origin(path)).is_relative_to(folder) for path in files)

    def default_artifact(self, root: Path) -> Tree:
        return self._artifact(BOOTSTRAP_SOURCE, self._kind(BOOTSTRAP_SOURCE).in_folder(BOOTSTRAP_SOURCE, {}, root), ())

    def tree(self, id: ObjectId, via: Via = ()) -> Tree:
        """Return a source's artifact."""
        if id in via:
            raise FluxdiffError(f"{id} is made from itself")
        if id not in self._resolved:
            try:
                self._resolved[id] = self._resolve(id, via)
            except NotLocalError:
                if (root := self._locations.fallbacks.get(id)) is None:
                    raise
                self._resolved[id] = self._in_folder(id, root, via)
        if unmerged := self.unmerged(id):
            self._unmerged |= dict.fromkeys(via, unmerged)
        return self._resolved[id]

    def _resolve(self, id: ObjectId, via: Via) -> Tree:
        if root := self._roots.get(id):
            return self._in_folder(id, root, via)
        if not (id.kind and id.name):
            raise FluxdiffError("its sourceRef needs a kind and a name")
        if self._needs_commit and via and self.is_fetched(id):
            raise NotLocalError(f"the earlier revision of {id} is not on record")
        return self._artifact(id, self._kind(id).find(id, via), via)

    def is_fetched(self, id: ObjectId) -> bool:
        """Whether --fetch reads this source, because it is another repository than the checkout's."""
        return self.store.fetcher is not None and id not in self._roots and self._kind(id).is_elsewhere(id)

    def pin(self, id: ObjectId) -> str | None:
        """Return the tag, commit or range that a resolved source is pinned to, if it was given the working tree."""
        found = self._found.get(id)
        return found.pin if found else None

    def suspended(self, id: ObjectId, via: Via = ()) -> ObjectId | None:
        """A suspended source or ArtifactGenerator that the files of `id` pass through, which holds a merge back."""
        if id in via:
            return None
        kind = self._kind(id)
        if own := kind.suspended(id):
            return own
        return next(filter(None, (self.suspended(source, (*via, id)) for source in kind.made_from(id))), None)

    def _in_folder(self, id: ObjectId, root: Path, via: Via) -> Tree:
        kind = self._kind(id)
        return self._artifact(id, kind.in_folder(id, kind.spec(id), root), via)

    def _artifact(self, id: ObjectId, found: Found, via: Via) -> Tree:
        self._found[id] = found
        if found.unmerged:
            self._unmerged[id] = found.unmerged
        if found.generator:
            return found.files
        packing = self._kind(id).packing(id, found.spec, via)
        return self.store.artifact(self._checkout.git, id, found.spec, found.files, packing)


def _require_known_location(kustomization: Kustomization) -> None:
    for name in ("path", "sourceRef"):
        if any(isinstance(leaf, Unknown) for _, leaf in leaves(kustomization.spec.get(name))):
            raise NotLocalError(f"its spec.{name} holds a value that is unknown; --substitute or --decrypt may tell it")

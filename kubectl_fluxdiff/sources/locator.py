"""Where a source's files come from: the working tree, another revision of the clone, or a fetch."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.objects import GIT_REPOSITORY, SOURCE_GROUP, Kind, ObjectId, labelled_owner, source_id
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.addresses import repository_of
from kubectl_fluxdiff.sources.git.lag import Unmerged, as_merged
from kubectl_fluxdiff.sources.git.other_revisions import OtherRevision
from kubectl_fluxdiff.sources.git.refs import GitRef, digest_of, status_commit, status_digest
from kubectl_fluxdiff.sources.git.working_branch import WorkingBranch
from kubectl_fluxdiff.sources.objects import BOOTSTRAP_SOURCE, NotLocalError, SourceObjects, not_local, peek
from kubectl_fluxdiff.sources.oci.own_artifacts import OwnArtifact
from kubectl_fluxdiff.sources.trees import Tree
from kubectl_fluxdiff.support.documents import Json, mapping_at, text_at
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError
from kubectl_fluxdiff.support.records import record

OCI_REPOSITORY = Kind(SOURCE_GROUP, "OCIRepository")


@record
class Found:
    """A source's files, before its ignore rules and includes."""

    files: Tree
    spec: Json
    is_working_tree: bool = False
    unmerged: Unmerged | None = None
    other_revision: OtherRevision | None = None


class Locator:
    def __init__(
        self,
        checkout: Checkout,
        objects: SourceObjects,
        commit: str | None,
        located: Iterable[Kustomization],
        *,
        is_past: bool,
    ) -> None:
        """`located` are the Kustomizations whose folders were given. With `is_past`, all sources are at `commit`."""
        self._checkout = checkout
        self._objects = objects
        self._commit = commit
        self._located = {owner.id: owner.source for owner in located}
        self._is_past = is_past

    def in_folder(self, id: ObjectId, spec: Json, root: Path) -> Found:
        """Return a source's files from the folder `root`.

        A git repository gets the files that git would commit. Any other source is pushed from the disk, so it gets all.
        """
        checkout, commit = self._checkout, self._commit
        is_git = id.type == GIT_REPOSITORY
        files = checkout.files_at(commit, root, as_checked_out=not is_git) if commit else None
        if self._is_past and files is None:
            raise NotLocalError(f"git does not have the commit {commit}")
        if files:
            return Found(files, spec, is_working_tree=True)
        files = checkout.files_to_commit(root) if is_git else checkout.files_to_push(root)
        merged, unmerged = self._merged(id, root, files)
        return Found(merged, spec, is_working_tree=True, unmerged=unmerged)

    def find(self, id: ObjectId) -> Found:
        """Find the files of a source whose folder the user has not given, or raise NotLocalError."""
        if id.type != GIT_REPOSITORY and not (id.type == OCI_REPOSITORY and self._checkout.fetcher):
            raise not_local(id, "is not a git repository", can_fetch=id.type == OCI_REPOSITORY)
        try:
            source = self._objects.find(id)
        except ApiError as error:
            if error.status != 403:
                raise
            raise not_local(id, "is one that you may not read") from None
        offline_bootstrap = id == BOOTSTRAP_SOURCE and self._objects.cluster is None
        if source is None and not offline_bootstrap:
            raise not_local(id, "was not found")
        spec, remotes = mapping_at(source, "spec"), self._checkout.remotes
        if offline_bootstrap and not (text_at(spec, "url") and remotes):
            return self.in_folder(id, spec, self._checkout.root)
        if id.type == GIT_REPOSITORY and repository_of(text_at(spec, "url")) in remotes:
            return self._in_clone(id, source or {})
        if self._checkout.fetcher is None:
            outside = "has no files here, since you are not in its git clone"
            raise not_local(
                id, "is not a git remote of this checkout" if self._checkout.is_git else outside, can_fetch=True
            )
        if peek(self._objects, id) and not self._untouched(id, spec) and self._applies_itself(id, source):
            raise not_local(id, "points itself at another repository or revision")
        return self._fetched(id, spec)

    @cached_property
    def _working_branch(self) -> WorkingBranch:
        return WorkingBranch(self._checkout, self._objects, self._located.values())

    def _in_clone(self, id: ObjectId, source: Json) -> Found:
        """Find the files of a source that has this repository's URL: the working tree, or another revision."""
        checkout, spec = self._checkout, mapping_at(source, "spec")
        if self._is_past:
            if checkout.fetcher and self._commit and not checkout.files_at(self._commit, checkout.root):
                return self._fetched(id, spec)
            return self.in_folder(id, spec, checkout.root)
        live = peek(self._objects, id)
        if live is None and id == BOOTSTRAP_SOURCE and self._applies_itself(id, source):
            return self.in_folder(id, spec, checkout.root)
        if live and GitRef.of(mapping_at(live, "spec")) != GitRef.of(spec) and self._applies_itself(id, source):
            checkout.warn(f"{id} will follow the {GitRef.of(spec)}; what Flux then finds there is not shown")
            spec = spec | {"ref": mapping_at(live, "spec", "ref")}
        if self._working_branch.stands_for(id, spec):
            return self.in_folder(id, spec, checkout.root)
        ref, fetched = GitRef.of(spec), status_commit(self._untouched(id, spec))
        revision = OtherRevision(checkout, ref)
        commit = fetched or checkout.branches.commit(text_at(spec, "url"), ref)
        files = revision.files(commit) if commit else None
        needs_submodules = (
            files and _takes_submodules(spec) and any(not files.entries(s.path) for s in files.submodules())
        )
        if checkout.fetcher and (files is None or needs_submodules):
            return Found(self._fetched(id, spec).files, spec, other_revision=revision)
        if files is None:
            lacking = f"whose commit {fetched[:12]} this clone lacks" if fetched else "which this clone lacks"
            raise not_local(id, f"follows the {ref}, {lacking} (`git fetch` may bring it)", can_fetch=True)
        return Found(files, spec, other_revision=revision)

    def _fetched(self, id: ObjectId, spec: Json) -> Found:
        fetcher, url = self._checkout.fetcher, text_at(spec, "url")
        assert fetcher is not None
        if "${" in f"{url}{spec.get('ref')}":
            raise not_local(id, "has an unknown variable in its URL or ref")
        live, past = self._untouched(id, spec), self._commit or ""
        # The revision of an OCIRepository is a digest, and that of a GitRepository is not.
        fits_kind = (digest_of(past) is not None) == (id.type == OCI_REPOSITORY)
        if self._is_past and not (past and fits_kind):
            raise NotLocalError(f"{past} is no revision of {id}")
        if id.type == OCI_REPOSITORY:
            return Found(fetcher.oci(spec, past) if self._is_past else self._layer(id, spec, status_digest(live)), spec)
        commit = past if self._is_past else status_commit(live)
        ref = GitRef("commit", commit) if commit else GitRef.of(spec)
        return Found(fetcher.git(url, ref, submodules=_takes_submodules(spec)), spec)

    def _layer(self, id: ObjectId, spec: Json, digest: str | None) -> Tree:
        """Return an OCI artifact's files, with the checkout's edits if it is built from this repository."""
        checkout, fetcher = self._checkout, self._checkout.fetcher
        assert fetcher is not None
        layer = fetcher.oci(spec, digest)
        # No push changes what a digest names.
        if text_at(spec, "ref", "digest") or not checkout.remotes:
            return layer
        try:
            origin = fetcher.origin(spec, digest)
            if repository_of(origin.url) not in checkout.remotes:
                return layer
            files = layer.wait()
        except FluxdiffError:
            return layer  # Whatever reads it reports the failure.
        own = OwnArtifact(checkout, id, text_at(spec, "url"), files, origin.commit)
        edited: Tree | None = checkout.answers.get((id, files, self._commit), lambda: own.with_edits(self._commit))
        return edited or layer

    def _untouched(self, id: ObjectId, spec: Json) -> Json | None:
        """The live source, if the merge leaves its URL and ref as they are."""
        live = peek(self._objects, id)
        now = mapping_at(live, "spec")
        return live if now.get("url") == spec.get("url") and mapping_at(now, "ref") == mapping_at(spec, "ref") else None

    def _applies_itself(self, id: ObjectId, source: Json | None) -> bool:
        """Whether a source is declared in its own files.

        Its new ref is then not followed, because the files there may declare the old ref again. An owner with a given
        folder does not count, because it is read from there whatever its source says.
        """
        owner = labelled_owner(source or {})
        return owner is not None and owner not in self._located and self._source_of(owner) == id

    def _source_of(self, kustomization: ObjectId) -> ObjectId | None:
        manifest = peek(self._objects, kustomization) if self._objects.cluster else self._objects.find(kustomization)
        return source_id(mapping_at(manifest, "spec", "sourceRef"), kustomization.namespace) if manifest else None

    def _merged(self, id: ObjectId, root: Path, files: Tree) -> tuple[Tree, Unmerged | None]:
        """Merge what the live source has fetched into `files`, where the run asks for that and git can do it."""
        checkout = self._checkout
        if not (checkout.merges and checkout.is_git and checkout.root_of(root) == checkout.root):
            return files, None
        live = peek(self._objects, id) if id.kind != "ExternalArtifact" else None
        spec, commit = mapping_at(live, "spec"), status_commit(live)
        url, ref = text_at(spec, "url"), GitRef.of(spec)
        # A merge moves no tag, so there is nothing to merge with.
        if live is None or (id.type == GIT_REPOSITORY and not ref.is_branch):
            return files, None

        def merge() -> tuple[Tree, Unmerged | None]:
            if id.type == GIT_REPOSITORY and repository_of(url) in checkout.remotes:
                return as_merged(checkout, root, files, ref.value, commit, lambda: checkout.branches.commit(url, ref))
            # The user has mapped the source to this folder, but its history is the source's only if it has that commit.
            is_related = commit and checkout.git.offline().commit(commit)
            return as_merged(checkout, root, files, "its source", commit, lambda: None) if is_related else (files, None)

        merged: tuple[Tree, Unmerged | None] = checkout.answers.get((files, url, ref, commit), merge)
        return merged


def _takes_submodules(spec: Json) -> bool:
    return bool(spec.get("recurseSubmodules")) and not spec.get("sparseCheckout")

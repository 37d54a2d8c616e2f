"""Where an OCIRepository's files come from: its registry or, if it is built from this repository, the checkout."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.sources.artifact import Artifact
from kubectl_fluxdiff.sources.git.addresses import repository_of
from kubectl_fluxdiff.sources.git.merging import Merge, as_merged
from kubectl_fluxdiff.sources.git.refs import digest_of, status_digest
from kubectl_fluxdiff.sources.kind import Found, Lookup, SourceKind, Via
from kubectl_fluxdiff.sources.objects import not_local
from kubectl_fluxdiff.sources.store import Packing
from kubectl_fluxdiff.sources.trees import Entry, Tree, content_of
from kubectl_fluxdiff.support.documents import Json, mapping_at, text_at, to_bytes
from kubectl_fluxdiff.support.errors import FluxdiffError
from kubectl_fluxdiff.support.paths import is_within


class OciRepositories(SourceKind):
    def find(self, id: ObjectId, via: Via) -> Found:
        if (fetcher := self._lookup.store.fetcher) is None:
            raise not_local(id, "is not a git repository", can_fetch=True)
        if (source := self._manifest(id)) is None:
            raise not_local(id, "was not found")
        self._check_fetchable(id, source)
        lookup, remotes, spec = self._lookup, self._checkout.remotes, mapping_at(source, "spec")
        live = self._live_to_fetch(id, spec, digest_of)
        digest = lookup.commit if lookup.is_past else status_digest(live)
        layer = fetcher.oci(spec, digest)
        # No push changes what a digest names.
        if lookup.is_past or text_at(spec, "ref", "digest") or not remotes:
            return Found(layer, spec)
        try:
            origin = fetcher.origin(spec, digest)
            if repository_of(origin.url) not in remotes:
                return Found(layer, spec)
            files = layer.wait()
        except FluxdiffError:
            return Found(layer, spec)  # Whatever reads it reports the failure.
        own = OwnArtifact(lookup, id, text_at(spec, "url"), files, origin.commit)
        edited = lookup.store.answers.get((id, files, lookup.commit), lambda: own.with_edits(lookup.commit))
        return Found(edited.files, spec, edited.warnings) if edited else Found(layer, spec)

    def packing(self, id: ObjectId, spec: Json, via: Via) -> Packing:
        is_copy = text_at(spec, "layerSelector", "operation") == "copy"
        return Packing(text_at(spec, "ignore"), keeps_links=False, is_copy=is_copy)

    def is_elsewhere(self, id: ObjectId) -> bool:
        return bool(text_at(self.spec(id), "url"))


class OwnArtifact:
    """A fetched artifact that was built from this repository. The registry's copy cannot hold the user's edits."""

    def __init__(self, lookup: Lookup, id: ObjectId, url: str, layer: Tree, origin: str | None) -> None:
        """`origin` is the commit that the artifact says it was built from."""
        self._checkout = lookup.checkout
        self._store = lookup.store
        self._id = id
        self._url = url
        self._layer = layer
        self._origin = origin and lookup.checkout.git.offline().commit(origin)

    def with_edits(self, commit: str | None) -> Merge | None:
        """Return what would be pushed from `commit` or the working tree, or None if no edit can reach the artifact.

        Raise NotLocalError if an edit may reach it, and no folder is proved to be what is pushed.
        """
        checkout = self._checkout
        is_review = checkout.revisions.is_review
        since = checkout.base_commit() if is_review else self._origin and checkout.git.fork_point(self._origin)
        if not since:
            raise not_local(self._id, "is built from this repository, but from a commit that this clone lacks")
        proofs = ((at, self._folder_at(at)) for at in (since if is_review else None, self._origin) if at)
        proved_at, folder = next((proof for proof in proofs if proof[1] is not None), (None, None))
        if not any(self._edits(since, commit, folder)):
            return None
        if folder is None:
            raise not_local(self._id, "is built from this repository, but is not a plain copy of one folder")
        root = checkout.root / folder
        outdated = not_local(self._id, f"was pushed from ./{folder}, which has changed since")
        if (is_review and proved_at != since) or checkout.kind(root) is not Entry.FOLDER:
            raise outdated
        files = self._files(commit, root)
        if not checkout.merges or is_review or commit:
            return Merge(files)
        merged = as_merged(checkout, root, files, "its source", self._origin, lambda: None)
        if merged.unmerged:
            raise outdated
        return merged

    def _edits(self, since: str, commit: str | None, folder: str | None) -> Iterator[str]:
        """Yield the changed files that may go into the artifact."""
        git, root = self._checkout.git, self._checkout.root
        then, now = self._files(since, root), self._files(commit, root)
        for path in git.changes(since, commit) if commit else git.edited_since(since):
            if not is_within(path, folder or "") or (content := content_of(now, path)) == content_of(then, path):
                continue
            # The file that points at the artifact, as in a change of its tag, is not what it is built from.
            if folder is not None or not (path.endswith(".md") or to_bytes(self._url) in (content or b"")):
                yield path

    def _folder_at(self, commit: str) -> str | None:
        """The one folder of `commit` that holds just the artifact's files, less those that Flux ignores in both."""

        def find() -> str | None:
            root, pushed = self._checkout.root, _contents(self._layer)
            if not pushed:
                return None
            first, tree = next(iter(pushed)), self._files(commit, root)
            holders = (path for path in tree.find(posixpath.basename(first)) if f"/{path}".endswith(f"/{first}"))
            folders = [path.removesuffix(first).rstrip("/") for path in holders]
            found = [
                folder
                for folder in folders
                if all(tree.kind(posixpath.join(folder, path)) is Entry.FILE for path in pushed)
                and self._checkout.kind(root / folder) is Entry.FOLDER
                and _contents(self._files(commit, root / folder)) == pushed
            ]
            return found[0] if len(found) == 1 else None

        folder: str | None = self._store.answers.get((self._layer, commit), find)
        return folder

    def _files(self, commit: str | None, folder: Path) -> Tree:
        return (commit and self._checkout.files_at(commit, folder)) or self._checkout.files_to_commit(folder)


def _contents(files: Tree) -> dict[str, bytes | None]:
    artifact = Artifact(files)
    return {path: content_of(artifact, path) for path in artifact.walk()}

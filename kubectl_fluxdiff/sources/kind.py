"""The one interface of a kind of source. Each kind's folder has a `source.py`, and `resolver.py` has the table."""

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path

from kubectl_fluxdiff.model.flux_releases import Rules
from kubectl_fluxdiff.model.objects import ObjectId, labelled_owner, source_id
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.merging import Merge, Unmerged, as_merged
from kubectl_fluxdiff.sources.git.refs import status_commit
from kubectl_fluxdiff.sources.git.working_branch import OtherRevision
from kubectl_fluxdiff.sources.objects import NotLocalError, SourceObjects, not_local, peek
from kubectl_fluxdiff.sources.store import Packing, SourceStore
from kubectl_fluxdiff.sources.trees import Tree
from kubectl_fluxdiff.support.documents import Json, dig, mapping_at, text_at
from kubectl_fluxdiff.support.errors import ApiError
from kubectl_fluxdiff.support.records import record

Via = tuple[ObjectId, ...]
"""The sources and generators that led to a source, by which a cycle is detected."""


@record
class Found:
    """A source's files, before they are packed."""

    files: Tree
    spec: Json
    warnings: tuple[str, ...] = ()
    unmerged: Unmerged | None = None
    pin: str | None = None
    """The tag, commit or range that the source follows, although it was given the working tree."""
    other_revision: OtherRevision | None = None
    generator: ObjectId | None = None
    """What has assembled the files. They are then the artifact already."""


@record
class Lookup:
    """What every kind is given to find files with."""

    checkout: Checkout
    store: SourceStore
    objects: SourceObjects
    tree: Callable[[ObjectId, Via], Tree]
    """Resolves another source, of any kind."""
    commit: str | None
    is_past: bool
    """Every source is wanted at `commit`, and not only those that are the checkout."""
    located: Mapping[ObjectId, ObjectId]
    """The source of each Kustomization whose folder the user gave."""
    rules: Callable[[], Rules]


class SourceKind:
    """By itself, it is a kind whose files are at hand only if the user names their folder."""

    is_pushed = True
    """Its files are sent from the disk as they are, and do not pass through git."""
    is_assembled = False
    """Its files are copied together from other sources, so its paths are not those of any folder."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._checkout = lookup.checkout
        self._objects = lookup.objects

    def find(self, id: ObjectId, via: Via) -> Found:
        """Find the files of a source whose folder the user has not given, or raise NotLocalError."""
        raise not_local(id, "is not a git repository")

    def in_folder(self, id: ObjectId, spec: Json, root: Path) -> Found:
        checkout, commit = self._checkout, self._lookup.commit
        if commit and (files := checkout.files_at(commit, root, as_checked_out=self.is_pushed)):
            return Found(files, spec)
        if self._lookup.is_past:
            raise NotLocalError(f"git does not have the commit {commit}")
        files = checkout.files_to_push(root) if self.is_pushed else checkout.files_to_commit(root)
        may_merge = checkout.merges and checkout.is_git and checkout.root_of(root) == checkout.root
        live = peek(self._objects, id) if may_merge and not self.is_assembled else None
        if live is None:
            return Found(files, spec, files.warnings())
        key = (files, text_at(live, "spec", "url"), repr(dig(live, "spec", "ref")), status_commit(live))
        merge: Merge = self._lookup.store.answers.get(key, lambda: self._merge(root, files, live))
        return Found(merge.files, spec, (*files.warnings(), *merge.warnings), merge.unmerged)

    def packing(self, id: ObjectId, spec: Json, via: Via) -> Packing:
        return Packing(text_at(spec, "ignore"))

    def is_elsewhere(self, id: ObjectId) -> bool:
        """Whether its files can be fetched, and are not the checkout's."""
        return False

    def made_from(self, id: ObjectId) -> list[ObjectId]:
        """The other sources that its files pass through."""
        return []

    def suspended(self, id: ObjectId) -> ObjectId | None:
        """The source itself or what makes it, if that is suspended."""
        spec = self.spec(id)
        # `flux suspend` sets the field in the cluster, where it stays unless the checkout sets it too.
        is_suspended = spec["suspend"] if "suspend" in spec else dig(self._live_if_readable(id), "spec", "suspend")
        return id if is_suspended else None

    def spec(self, id: ObjectId) -> Json:
        """Return a source's spec, or an empty one if that is forbidden. A source with a given folder works without."""
        try:
            return mapping_at(self._manifest(id), "spec")
        except NotLocalError:
            return {}

    def _manifest(self, id: ObjectId) -> Json | None:
        try:
            return self._objects.find(id)
        except ApiError as error:
            if error.status != 403:
                raise
            raise not_local(id, "is one that you may not read") from None

    def _live_if_readable(self, id: ObjectId) -> Json | None:
        with contextlib.suppress(ApiError):
            return self._objects.live(id)
        return None

    def _merge(self, root: Path, files: Tree, live: Json) -> Merge:
        """Merge what the live source has fetched into `files`."""
        commit = status_commit(live)
        # The user has mapped the source to this folder, but its history is the source's only if it has that commit.
        if commit and self._checkout.git.offline().commit(commit):
            return as_merged(self._checkout, root, files, "its source", commit, lambda: None)
        return Merge(files)

    def _check_fetchable(self, id: ObjectId, source: Json) -> None:
        spec = mapping_at(source, "spec")
        if peek(self._objects, id) and not self._untouched(id, spec) and self._applies_itself(id, source):
            raise not_local(id, "points itself at another repository or revision")

    def _live_to_fetch(self, id: ObjectId, spec: Json, fits: Callable[[str], object]) -> Json | None:
        """Check that what to fetch is known, and return `_untouched`. `fits` tells a revision of this kind."""
        if "${" in f"{text_at(spec, 'url')}{spec.get('ref')}":
            raise not_local(id, "has an unknown variable in its URL or ref")
        past = self._lookup.commit or ""
        if self._lookup.is_past and not (past and fits(past)):
            raise NotLocalError(f"{past} is no revision of {id}")
        return self._untouched(id, spec)

    def _untouched(self, id: ObjectId, spec: Json) -> Json | None:
        """The live source, if the merge leaves its URL and ref as they are."""
        live = peek(self._objects, id)
        now = mapping_at(live, "spec")
        return live if now.get("url") == spec.get("url") and mapping_at(now, "ref") == mapping_at(spec, "ref") else None

    def _applies_itself(self, id: ObjectId, source: Json) -> bool:
        """Whether a source is declared in its own files.

        Its new ref is then not followed, because the files there may declare the old ref again. An owner with a given
        folder does not count, because it is read from there whatever its source says.
        """
        owner = labelled_owner(source)
        if owner is None or owner in self._lookup.located:
            return False
        manifest = peek(self._objects, owner) if self._objects.cluster else self._objects.find(owner)
        return source_id(mapping_at(manifest, "spec", "sourceRef"), owner.namespace) == id


class Buckets(SourceKind):
    """Nothing fetches a Bucket, so it needs no folder of its own."""

    def packing(self, id: ObjectId, spec: Json, via: Via) -> Packing:
        return Packing(text_at(spec, "ignore"), is_bucket=True)

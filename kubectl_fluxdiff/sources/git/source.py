"""Where a GitRepository's files come from: the working tree, another revision of the clone, or a fetch."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from kubectl_fluxdiff.model.objects import GIT_REPOSITORY, ObjectId, labelled_owner
from kubectl_fluxdiff.sources.assembled import AssembledTree
from kubectl_fluxdiff.sources.git.clone import Include
from kubectl_fluxdiff.sources.git.merging import Merge, as_merged
from kubectl_fluxdiff.sources.git.refs import GitRef, digest_of, status_commit
from kubectl_fluxdiff.sources.git.working_branch import OtherRevision, WorkingBranch
from kubectl_fluxdiff.sources.kind import Found, SourceKind, Via
from kubectl_fluxdiff.sources.objects import BOOTSTRAP_SOURCE, NotLocalError, not_local, peek
from kubectl_fluxdiff.sources.store import Packing
from kubectl_fluxdiff.sources.trees import Tree
from kubectl_fluxdiff.support.documents import Json, list_at, mapping_at, mappings_at, text_at
from kubectl_fluxdiff.support.paths import clamp


class GitRepositories(SourceKind):
    is_pushed = False

    def find(self, id: ObjectId, via: Via) -> Found:
        checkout, source = self._checkout, self._manifest(id) or {}
        spec = mapping_at(source, "spec")
        if id == BOOTSTRAP_SOURCE and self._objects.cluster is None and not (text_at(spec, "url") and checkout.remotes):
            return self.in_folder(id, spec, checkout.root)
        if not source:
            raise not_local(id, "was not found")
        if self._checkout.is_source(spec):
            return self._in_clone(id, source)
        if id == BOOTSTRAP_SOURCE and self._objects.cluster is None and self._is_declared_by_root(id, source):
            # A fork, or a repository that was renamed, still holds the folder that this source bootstraps.
            doubt = f"{id} has the URL of no git remote, and is taken for this checkout since it is bootstrapped here"
            return replace(self.in_folder(id, spec, checkout.root), warnings=(doubt,))
        if self._lookup.store.fetcher is None:
            outside = "has no files here, since you are not in its git clone"
            raise not_local(id, "is not a git remote of this checkout" if checkout.is_git else outside, can_fetch=True)
        self._check_fetchable(id, source)
        return Found(self._fetched(id, spec), spec)

    def in_folder(self, id: ObjectId, spec: Json, root: Path) -> Found:
        ref = GitRef.of(spec)
        pin = str(ref) if ref.field in ("commit", "semver", "tag") else None
        return replace(super().in_folder(id, spec, root), pin=pin)

    def packing(self, id: ObjectId, spec: Json, via: Via) -> Packing:
        return Packing(
            text_at(spec, "ignore"),
            only=tuple(map(str, list_at(spec, "sparseCheckout"))),
            includes=tuple(self._include(entry, id, via) for entry in mappings_at(spec, "include")),
            why_no_submodules=_why_no_submodules(id, spec) if spec else None,
        )

    def is_elsewhere(self, id: ObjectId) -> bool:
        spec = self.spec(id)
        return bool(text_at(spec, "url")) and not self._checkout.is_source(spec)

    def made_from(self, id: ObjectId) -> list[ObjectId]:
        return [_included_id(entry, id) for entry in mappings_at(self.spec(id), "include")]

    @cached_property
    def _working_branch(self) -> WorkingBranch:
        return WorkingBranch(self._checkout, self._objects, self._lookup.located.values())

    def _is_declared_by_root(self, id: ObjectId, source: Json) -> bool:
        """Whether a Kustomization of this very source, which is read from the checkout, declares it."""
        owner = labelled_owner(source)
        return bool(owner and self._lookup.located.get(owner) == id and self._objects.find(owner))

    def _in_clone(self, id: ObjectId, source: Json) -> Found:
        """Find the files of a source that has this repository's URL: the working tree, or another revision."""
        lookup, checkout, spec = self._lookup, self._checkout, mapping_at(source, "spec")
        if lookup.is_past:
            if lookup.store.fetcher and lookup.commit and not checkout.has(lookup.commit):
                return Found(self._fetched(id, spec), spec)
            return self.in_folder(id, spec, checkout.root)
        live, warnings = peek(self._objects, id), []
        if live is None and id == BOOTSTRAP_SOURCE and self._applies_itself(id, source):
            return self.in_folder(id, spec, checkout.root)
        if live and GitRef.of(mapping_at(live, "spec")) != GitRef.of(spec) and self._applies_itself(id, source):
            warnings.append(f"{id} will follow the {GitRef.of(spec)}; what Flux then finds there is not shown")
            spec = spec | {"ref": mapping_at(live, "spec", "ref")}
        stands_for, doubts = self._working_branch.stands_for(id, spec)
        found = self.in_folder(id, spec, checkout.root) if stands_for else self._at_other_revision(id, spec)
        return replace(found, warnings=(*warnings, *doubts, *found.warnings))

    def _at_other_revision(self, id: ObjectId, spec: Json) -> Found:
        ref, fetched = GitRef.of(spec), status_commit(self._untouched(id, spec))
        revision = OtherRevision(self._checkout, self._lookup.store, ref)
        commit = fetched or self._checkout.branches.commit(text_at(spec, "url"), ref)
        files = revision.files(commit) if commit else None
        needs_submodules = (
            files and not _why_no_submodules(id, spec) and any(not files.entries(s.path) for s in files.submodules())
        )
        if self._lookup.store.fetcher and (files is None or needs_submodules):
            return Found(self._fetched(id, spec), spec, other_revision=revision)
        if files is None:
            lacking = f"whose commit {fetched[:12]} this clone lacks" if fetched else "which this clone lacks"
            raise not_local(id, f"follows the {ref}, {lacking} (`git fetch` may bring it)", can_fetch=True)
        return Found(files, spec, other_revision=revision)

    def _fetched(self, id: ObjectId, spec: Json) -> Tree:
        fetcher = self._lookup.store.fetcher
        assert fetcher is not None
        live = self._live_to_fetch(id, spec, lambda revision: not digest_of(revision))
        commit = self._lookup.commit if self._lookup.is_past else status_commit(live)
        ref = GitRef("commit", commit) if commit else GitRef.of(spec)
        return fetcher.git(text_at(spec, "url"), ref, submodules=not _why_no_submodules(id, spec))

    def _merge(self, root: Path, files: Tree, live: Json) -> Merge:
        checkout, spec = self._checkout, mapping_at(live, "spec")
        url, ref = text_at(spec, "url"), GitRef.of(spec)
        # A merge moves no tag, so there is nothing to merge with.
        if not ref.is_branch:
            return Merge(files)
        if not self._checkout.is_source(spec):
            return super()._merge(root, files, live)
        return as_merged(
            checkout, root, files, ref.value, status_commit(live), lambda: checkout.branches.commit(url, ref)
        )

    def _include(self, entry: Json, id: ObjectId, via: Via) -> Include:
        other = _included_id(entry, id)
        try:
            artifact = self._lookup.tree(other, (*via, id))
        except NotLocalError as error:
            why = f"{id} includes files from elsewhere: {error.message}"
            artifact = self._lookup.store.artifacts.get(why, lambda: _unknown_files(why))
        from_path, to_path = text_at(entry, "fromPath"), text_at(entry, "toPath") or other.name
        return Include(other.name, artifact, clamp(from_path), clamp(to_path))


def _why_no_submodules(id: ObjectId, spec: Json) -> str | None:
    if not spec.get("recurseSubmodules"):
        return f"{id} does not set spec.recurseSubmodules"
    return f"{id} fetches none while it has spec.sparseCheckout" if spec.get("sparseCheckout") else None


def _unknown_files(why: str) -> Tree:
    tree = AssembledTree()
    tree.add_gap("", why)
    return tree


def _included_id(entry: Json, includer: ObjectId) -> ObjectId:
    return GIT_REPOSITORY.id(includer.namespace, text_at(entry, "repository", "name"))

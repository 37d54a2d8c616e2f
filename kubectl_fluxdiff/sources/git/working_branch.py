"""Which of the branches that a cluster's sources follow the working tree stands for."""

import contextlib
from collections.abc import Iterable
from functools import cached_property

from kubectl_fluxdiff.model.objects import GIT_REPOSITORY, ObjectId
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.addresses import repository_of
from kubectl_fluxdiff.sources.git.branches import USUAL_NAMES
from kubectl_fluxdiff.sources.git.refs import DEFAULT_BRANCH, GitRef
from kubectl_fluxdiff.sources.objects import BOOTSTRAP_SOURCE, SourceObjects, peek
from kubectl_fluxdiff.support.documents import Json, mapping_at, text_at
from kubectl_fluxdiff.support.errors import ApiError


class WorkingBranch:
    def __init__(self, checkout: Checkout, objects: SourceObjects, root_sources: Iterable[ObjectId]) -> None:
        self._checkout = checkout
        self._branches = checkout.branches
        self._objects = objects
        self._root_sources = [id for id in (*root_sources, BOOTSTRAP_SOURCE) if id.type == GIT_REPOSITORY]

    def is_ours(self, spec: Json) -> bool:
        return repository_of(text_at(spec, "url")) in self._checkout.remotes

    def stands_for(self, id: ObjectId, spec: Json) -> bool:
        """Whether a source with this repository's URL gets the working tree. When unsure, say yes to hide no edit."""
        ref, base = GitRef.of(spec), self._branches.base
        if ref == base or "${" in ref.value:
            return True
        if not mapping_at(spec, "ref") and not self._branches.commit(text_at(spec, "url"), DEFAULT_BRANCH):
            return True
        # A root source that only `flux bootstrap` declares follows the trunk, unless it was told otherwise.
        root_follows_base = base and base.value in USUAL_NAMES and not self._objects.cluster and self._root is None
        # The working tree stands for one branch only, so if a source follows the base, no other branch gets it.
        if self._branches.is_base_followed or (root_follows_base and ref.value not in USUAL_NAMES):
            return False
        if not self._is_chosen(id, ref):
            return False
        if base:
            self._checkout.warn(f"no source follows the {base}, so the working tree stands for the {ref}")
        return True

    def _is_chosen(self, id: ObjectId, ref: GitRef) -> bool:
        """Whether `ref` is the one that the work will be merged into: the root source's, or the nearest branch."""
        root = self._root
        if root and (ref == root or root.is_branch):
            return ref == root
        followed = self._followed
        if branches := {other for other in followed if other.is_branch}:
            # A source that only a template or a patch declares is missing from `followed`, so its branch is added.
            unseen = ref.is_branch and peek(self._objects, id) is None
            return branches == {ref} or ref == self._branches.nearest(branches | {ref} if unseen else branches)
        return ref.is_branch or (self._objects.cluster is not None and followed <= {ref})

    @cached_property
    def _root(self) -> GitRef | None:
        """The ref that the root source follows. In a cluster the live ref counts, since the work is merged there."""
        for id in self._root_sources:
            spec = mapping_at(peek(self._objects, id) if self._objects.cluster else self._objects.find(id), "spec")
            if self.is_ours(spec):
                return GitRef.of(spec)
        return None

    @cached_property
    def _followed(self) -> set[GitRef]:
        if cluster := self._objects.cluster:
            with contextlib.suppress(ApiError):
                resource = cluster.resource(GIT_REPOSITORY)
                specs = (mapping_at(live, "spec") for live in (cluster.select(resource).values() if resource else ()))
                return {GitRef.of(spec) for spec in specs if self.is_ours(spec)}
        return self._branches.declared

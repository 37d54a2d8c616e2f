"""Which of the branches that a cluster's sources follow the working tree stands for, and how the others are read."""

import contextlib
from collections.abc import Iterable, Set
from functools import cached_property

from kubectl_fluxdiff.model.objects import GIT_REPOSITORY, ObjectId
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.branches import USUAL_NAMES
from kubectl_fluxdiff.sources.git.commit_tree import CommitTree
from kubectl_fluxdiff.sources.git.refs import DEFAULT_BRANCH, GitRef
from kubectl_fluxdiff.sources.git.trees import WorkingTree
from kubectl_fluxdiff.sources.objects import BOOTSTRAP_SOURCE, SourceObjects, peek
from kubectl_fluxdiff.sources.store import SourceStore
from kubectl_fluxdiff.sources.trees import is_yaml
from kubectl_fluxdiff.support.documents import Json, mapping_at, text_at
from kubectl_fluxdiff.support.errors import ApiError, FluxdiffError, ProgramError
from kubectl_fluxdiff.support.paths import is_within


class WorkingBranch:
    def __init__(self, checkout: Checkout, objects: SourceObjects, root_sources: Iterable[ObjectId]) -> None:
        self._checkout = checkout
        self._branches = checkout.branches
        self._objects = objects
        self._root_sources = [id for id in (*root_sources, BOOTSTRAP_SOURCE) if id.type == GIT_REPOSITORY]

    def stands_for(self, id: ObjectId, spec: Json) -> tuple[bool, list[str]]:
        """Whether a source with this repository's URL gets the working tree, and a warning if that is a guess.

        When unsure, say yes to hide no edit.
        """
        ref, base = GitRef.of(spec), self._branches.base
        if ref == base or "${" in ref.value:
            return True, []
        if not mapping_at(spec, "ref") and not self._branches.commit(text_at(spec, "url"), DEFAULT_BRANCH):
            return True, []
        # A root source that only `flux bootstrap` declares follows the trunk, unless it was told otherwise.
        root_follows_base = base and base.value in USUAL_NAMES and not self._objects.cluster and self._root is None
        # The working tree stands for one branch only, so if a source follows the base, no other branch gets it.
        if self._branches.is_base_followed or (root_follows_base and ref.value not in USUAL_NAMES):
            return False, []
        if not self._is_chosen(id, ref):
            return False, []
        return True, [f"no source follows the {base}, so the working tree stands for the {ref}"] if base else []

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
            if self._checkout.is_source(spec):
                return GitRef.of(spec)
        return None

    @cached_property
    def _followed(self) -> set[GitRef]:
        if cluster := self._objects.cluster:
            with contextlib.suppress(ApiError):
                resource = cluster.resource(GIT_REPOSITORY)
                specs = (mapping_at(live, "spec") for live in (cluster.select(resource).values() if resource else ()))
                return {GitRef.of(spec) for spec in specs if self._checkout.is_source(spec)}
        return self._branches.declared


class OtherRevision:
    """A revision of this repository that the working tree does not stand for, read from the clone."""

    def __init__(self, checkout: Checkout, store: SourceStore, ref: GitRef) -> None:
        self._checkout = checkout
        self._store = store
        self._ref = ref

    def files(self, commit: str) -> CommitTree | None:
        """Return the commit's files, or None if the clone lacks any. Submodules are read from their own clones."""

        def open_tree(working: WorkingTree, commit: str, prefix: str) -> CommitTree | None:
            label = f"{self._ref.value if self._ref.field in ('branch', 'tag') else commit[:7]}{prefix}"
            try:
                tree = CommitTree(working.git.offline(), commit, label)
            except ProgramError:
                raise
            except FluxdiffError:
                return None
            for path, _, pinned in tree.submodules():
                if (clone := working.submodule(path)) and (inner := open_tree(clone, pinned, f"{prefix}/{path}")):
                    tree.mount(path, inner)
            return tree

        working = self._checkout.on_disk(self._checkout.root)
        assert isinstance(working, WorkingTree)
        tree: CommitTree | None = self._store.answers.get((self._ref, commit), lambda: open_tree(working, commit, ""))
        return tree

    def warnings(self, used: Set[str]) -> list[str]:
        """Warn if the working tree has edited a file or folder that was `used`, since that would pass for no change."""
        edits: set[str] = self._store.answers.get("edits", self._edits)
        folders = [path for path in used if not is_yaml(path)]
        if edits.isdisjoint(used) and not any(is_within(edit, folder) for edit in edits for folder in folders):
            return []
        return [
            f"sources that follow the {self._ref} were read from there, so this checkout's edits to their files "
            "are not shown; to take the working tree for one, pass --local-sources GitRepository/NAMESPACE/NAME=."
        ]

    def _edits(self) -> set[str]:
        """Return the paths edited since the base or, with no base, since the last commit known to have been pushed."""
        checkout, git = self._checkout, self._checkout.git
        if checkout.revisions.is_review:
            return git.edited_since(checkout.base_commit())
        return git.edited_since(git.last_pushed()) if checkout.head else set()

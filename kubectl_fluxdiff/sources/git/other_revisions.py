"""A revision of this repository that the working tree does not stand for, read from the clone."""

from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.commit_tree import CommitTree
from kubectl_fluxdiff.sources.git.refs import GitRef
from kubectl_fluxdiff.sources.git.trees import WorkingTree
from kubectl_fluxdiff.sources.trees import is_yaml
from kubectl_fluxdiff.support.errors import FluxdiffError, ProgramError
from kubectl_fluxdiff.support.paths import is_within


class OtherRevision:
    """Reads another revision, and warns where the working tree has edits, since those would pass for no change."""

    def __init__(self, checkout: Checkout, ref: GitRef) -> None:
        self._checkout = checkout
        self._ref = ref

    def files(self, commit: str) -> CommitTree | None:
        """Return the commit's files, or None if the clone lacks any. Submodules are read from their own clones."""

        def open_tree(working: WorkingTree, commit: str, prefix: str) -> CommitTree | None:
            label = f"{self._ref.value if self._ref.field in ('branch', 'tag') else commit[:7]}{prefix}"
            try:
                tree = CommitTree(working.git.offline(), commit, label, (lambda path: None) if prefix else self.used)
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
        tree: CommitTree | None = self._checkout.answers.get(
            (self._ref, commit), lambda: open_tree(working, commit, "")
        )
        return tree

    def used(self, path: str) -> None:
        """Note that a file or a folder was read from this revision, and warn if the working tree has edited it."""
        edits: set[str] = self._checkout.answers.get("edits", self._edits)
        if path in edits or (not is_yaml(path) and any(is_within(edit, path) for edit in edits)):
            self._checkout.warn(
                f"sources that follow the {self._ref} were read from there, so this checkout's edits to their files "
                "are not shown; to take the working tree for one, pass --local-sources GitRepository/NAMESPACE/NAME=."
            )

    def _edits(self) -> set[str]:
        """Return the paths edited since the base or, with no base, since the last commit known to have been pushed."""
        checkout, git = self._checkout, self._checkout.git
        if checkout.revisions.is_review:
            return git.edited_since(checkout.base_commit())
        return git.edited_since(git.last_pushed()) if checkout.head else set()

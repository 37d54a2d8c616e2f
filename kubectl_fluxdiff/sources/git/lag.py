"""Against a cluster: the working tree as it will be once it is merged with what its source has fetched."""

from collections.abc import Callable
from pathlib import Path

from kubectl_fluxdiff.model.problems import counted
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.merging import MergedTree
from kubectl_fluxdiff.sources.git.trees import WorkingTree
from kubectl_fluxdiff.sources.trees import Tree
from kubectl_fluxdiff.support.errors import FluxdiffError, ProgramError
from kubectl_fluxdiff.support.records import record

_CONFLICTS_NAMED = 3
_CONSEQUENCE = "so only what this branch removes is shown as deleted, and a difference may be someone else's change"


@record
class Unmerged:
    """The merge could not be made in full, so the files may lack objects that have landed since."""

    why: str
    fork: str
    """The commit that the branch began at, as far as the clone knows."""


def as_merged(
    checkout: Checkout, root: Path, files: Tree, branch: str, commit: str | None, find_tip: Callable[[], str | None]
) -> tuple[Tree, Unmerged | None]:
    """Return the files merged with the source's branch, and why that merge is incomplete if it is.

    `commit` is what the source has fetched. `find_tip` tells where the clone has the `branch` that the source follows.
    """
    git = checkout.git.offline()
    if commit and commit == checkout.head:
        return files, None
    if commit and git.commit(commit) and git.commit("HEAD") and (fork := git.fork_point(commit)):
        return _merged(checkout, root, files, branch, commit, fork)
    head = git.commit("HEAD")
    # In CI, HEAD is often the merge of a pull request, in a clone that has none of its parents.
    if head is None or (commit and commit in git.parents_of_head()):
        return files, None
    # The source's commit is unknown or out of reach, so the clone's own copy of the branch is the best there is.
    tip = find_tip()
    fork = tip and git.fork_point(tip)
    merged = _merged(checkout, root, files, branch, tip, fork) if tip and fork else (files, None)
    if commit is None:
        return merged
    why = f"git {'finds no common history with' if git.commit(commit) else 'lacks'} the source's commit {commit[:12]}"
    checkout.warn(f"{why}, {_CONSEQUENCE}; run `git fetch` (with --unshallow in a shallow clone), or pass --no-merge")
    return merged[0], Unmerged(why, fork or head)


def _merged(
    checkout: Checkout, root: Path, files: Tree, branch: str, commit: str, fork: str
) -> tuple[Tree, Unmerged | None]:
    if fork == commit:
        return files, None
    working = checkout.files(root)
    before, theirs = (checkout.files_at(side, root, as_checked_out=files is working) for side in (fork, commit))
    assert isinstance(working, WorkingTree) and before and theirs
    lag = counted(checkout.git.commits_between("HEAD", commit), "commit")
    behind = f"this branch is {lag} behind {branch} ({commit[:12]})"
    try:
        tree = MergedTree(working.git, files, (fork, before), (commit, theirs))
    except ProgramError:
        raise
    except FluxdiffError as error:
        checkout.warn(f"{behind} and cannot be merged with it ({error}), {_CONSEQUENCE}")
        return files, Unmerged(f"the branch cannot be merged with {branch}", fork)
    if tree.conflicts:
        named = ", ".join(map(tree.origin, tree.conflicts[:_CONFLICTS_NAMED]))
        if len(tree.conflicts) > _CONFLICTS_NAMED:
            named += f" and {len(tree.conflicts) - _CONFLICTS_NAMED} more"
        checkout.warn(f"{behind}, and the merge has a conflict in {named}, {_CONSEQUENCE}; merge or rebase first")
        return tree, Unmerged(f"the merge with {branch} has a conflict", fork)
    if not tree.differs:
        return files, None
    checkout.warn(f"{behind}, so it was diffed as merged with that; --no-merge takes the working tree as it is")
    return tree, None

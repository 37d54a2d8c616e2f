"""The merge that is made in memory, judged by `git merge`."""

import shutil

import pytest

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.git.merging import as_merged
from tests.support.sources import contents

TEXT = "".join(f"line {number}\n" for number in range(20))


def edit(line, path="apps/a"):
    return lambda repo: repo.edit(path, f"line {line}\n", f"line {line} of {repo.git('branch', '--show-current')}\n")


def add(path, text="new\n"):
    return lambda repo: repo.write(path, text)


def remove(path):
    return lambda repo: repo.git("rm", "--quiet", "-r", path)


def move(old, new):
    return lambda repo: repo.git("mv", old, new)


def diverge(repo, ours, theirs):
    """Returns the merged tree and what is unmerged, with our changes not committed."""
    repo.write("apps/a", TEXT)
    repo.write("other/b", "b\n")
    repo.commit()
    repo.git("branch", "topic")
    for change in theirs:
        change(repo)
    repo.commit()
    repo.git("switch", "--quiet", "topic")
    for change in ours:
        change(repo)
    checkout = Checkout(Runtime(60), repo.root)
    merge = as_merged(
        checkout, repo.root, checkout.files_to_commit(), "main", repo.git("rev-parse", "main"), lambda: None
    )
    return merge.files, merge.unmerged


CLEAN = {
    "other files": ([edit(1)], [add("new/deep/c"), remove("other")]),
    "other lines": ([edit(1)], [edit(15)]),
    "the same change": ([add("c"), remove("other")], [add("c"), remove("other")]),
    "they rename what we edit": ([edit(1)], [move("apps/a", "other/a"), edit(15, "other/a")]),
    "we rename what they edit": ([move("apps/a", "other/a")], [edit(15)]),
    "a file becomes a folder": ([edit(1)], [remove("other/b"), add("other/b/c")]),
    "a folder becomes a file": ([edit(1)], [remove("other"), add("other")]),
}
CONFLICTING = {
    "the same line": ([edit(1)], [edit(1)]),
    "two new files": ([add("c", "ours\n")], [add("c", "theirs\n")]),
    "they remove what we edit": ([edit(1)], [remove("apps")]),
    "we remove what they edit": ([remove("apps")], [edit(1)]),
    "they add to a folder that we move": ([move("apps", "moved")], [add("apps/c")]),
    "a file where we have a folder": ([add("c/d")], [add("c")]),
    "binary files": ([add("other/b", "\0ours")], [add("other/b", "\0theirs")]),
}


@pytest.mark.parametrize("case", CLEAN)
def test_a_clean_merge_is_gits(repo, case):
    tree, unmerged = diverge(repo, *CLEAN[case])
    predicted = contents(tree)
    repo.commit()
    repo.git("merge", "main")

    assert (predicted, unmerged) == (contents(Checkout(Runtime(60), repo.root).files()), None)


@pytest.mark.parametrize("case", CONFLICTING)
def test_a_conflict_is_gits_and_keeps_our_side(repo, case):
    tree, unmerged = diverge(repo, *CONFLICTING[case])

    assert "conflict" in unmerged.why
    assert contents(tree) == contents(Checkout(Runtime(60), repo.root).files())
    repo.commit()
    with pytest.raises(RuntimeError, match="exited with 1"):
        repo.git("merge", "main")


def test_a_shallow_clone_of_a_merge_with_the_sources_commit_needs_nothing(repo):
    parent = repo.commit().rpartition(":")[2]
    repo.commit("Merge the pull request")
    repo.git("clone", "--quiet", "--depth=1", f"file://{repo.root}", "../shallow")
    shutil.rmtree(repo.root)
    checkout = Checkout(Runtime(60), repo.folder / "shallow")

    merge = as_merged(checkout, checkout.root, checkout.files_to_commit(), "main", parent, lambda: None)

    assert (merge.unmerged, merge.warnings) == (None, ())

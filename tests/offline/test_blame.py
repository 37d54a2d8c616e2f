"""The commit that last changed a line."""

import pytest

from kubectl_fluxdiff.adapters.git_history import blame
from kubectl_fluxdiff.adapters.runtime import Runtime


@pytest.fixture
def file(repo):
    path = repo.write("apps/-odd [name].yaml", "a: 1\nb: 1\nc: 1\n")
    repo.commit("First")
    path.write_text("a: 1\nb: 2\nc: 1\n")
    repo.commit("Second")
    path.write_text("new: 1\na: 1\nb: 2\nc: 1\n")
    return path


def test_lines_are_those_of_the_working_tree(file):
    found = [blame(Runtime(60), file, line) for line in (1, 2, 3)]

    assert [entry and entry.subject for entry in found] == [None, "First", "Second"]


def test_an_untracked_file_is_not_committed(repo, file):
    assert blame(Runtime(60), repo.write("new.yaml", "a: 1\n"), 1) is None


def test_only_a_shallow_clone_leaves_doubt(repo, file):
    repo.git("clone", "--quiet", "--depth=1", repo.root.as_uri(), "../shallow")
    copy = repo.folder / "shallow" / file.relative_to(repo.root)

    assert [blame(Runtime(60), *place).may_be_older for place in ((file, 2), (copy, 1))] == [False, True]

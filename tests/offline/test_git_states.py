"""A checkout in the middle of something: a submodule at another commit, or an unfinished merge or rebase."""

import pytest

from scripts.testbed.checkout import Checkout
from scripts.testbed.manifests import config_map
from tests.support.review import BASE, branch_off, messages


@pytest.fixture
def versions(repo):
    """Three commits of a submodule, of which each adds a ConfigMap. `main` records the second."""
    library, commits = Checkout(repo.folder / "library", "https://git.example.test/library"), []
    for name in ("first", "second", "third"):
        library.write(f"{name}.yaml", config_map(name, "shop"))
        commits.append(library.commit().rpartition(":")[2])
    repo.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", str(library.root), "apps/sub")
    repo.source["spec"]["recurseSubmodules"] = True
    move(repo, commits[0])
    repo.commit()
    move(repo, commits[1])
    branch_off(repo)
    return commits


def move(repo, commit):
    repo.git("-C", "apps/sub", "checkout", "--quiet", commit)


MOVES = pytest.mark.parametrize(
    ("version", "expected"), [(2, {"ConfigMap/third": "created"}), (0, {"ConfigMap/second": "deleted"})]
)


@MOVES
@pytest.mark.parametrize("command", ["switch topic", "merge topic", "merge --no-ff --no-commit topic"])
def test_the_record_wins_over_a_submodule_that_was_left_behind(repo, versions, version, expected, command):
    move(repo, versions[version])
    repo.commit()
    repo.git("switch", "--quiet", "--create", "work", "main")
    repo.git("submodule", "--quiet", "update")
    repo.git(*command.split())
    result = repo.diff(*BASE)
    assert result.actions == expected and "git submodule update" in result.stderr
    assert "git ignores" not in result.stderr


@MOVES
def test_a_submodule_that_the_user_has_moved_is_read_as_it_is(repo, versions, version, expected):
    move(repo, versions[version])
    result = repo.diff(*BASE)
    assert (result.actions, result.problems) == (expected, [])


def test_a_recorded_commit_that_the_submodule_lacks_is_not_no_changes(repo, versions):
    repo.git("update-index", "--cacheinfo", f"160000,{'1' * 40},apps/sub")
    repo.git("commit", "--quiet", "--message=Bump")
    result = repo.diff(*BASE)
    assert set(result.actions.values()) == {"skipped"} and "git submodule update" in result.output
    assert "git ignores" not in result.stderr


@pytest.fixture
def diverged(repo):
    """`topic` edits `a` and then adds `c`, while `main` deletes `b`."""
    for name in "ab":
        repo.write(f"apps/{name}.yaml", config_map(name, "shop"))
    branch_off(repo)
    repo.edit("apps/a.yaml", "blue", "red")
    repo.commit()
    repo.write("apps/c.yaml", config_map("c", "shop"))
    repo.commit()
    repo.git("switch", "--quiet", "main")
    repo.remove("apps/b.yaml")
    repo.commit()
    repo.git("switch", "--quiet", "topic")


@pytest.mark.parametrize("cwd", [".", "../linked"])
def test_an_unfinished_merge_is_reviewed_as_its_commit_will_be(repo, diverged, cwd):
    repo.git("worktree", "add", "--quiet", "../linked")
    repo.git("-C", cwd, "merge", "--no-commit", "main")
    assert repo.diff(*BASE, cwd=cwd).actions == {"ConfigMap/a": "configured", "ConfigMap/c": "created"}


def test_an_unfinished_rebase_says_that_commits_are_to_come(repo, diverged):
    repo.git("-c", "sequence.editor=sed -i.old 1s/pick/edit/", "rebase", "--interactive", "main")
    result = repo.diff(*BASE)
    assert result.actions == {"ConfigMap/a": "configured"} and "rebase is unfinished" in result.stderr


@pytest.mark.parametrize("command", ["merge main", "rebase main", "cherry-pick main", "revert HEAD~1"])
def test_a_conflict_is_an_error_even_in_a_file_that_would_build(repo, command):
    repo.write("apps/kustomization.yaml", {"configMapGenerator": [{"name": "c", "files": ["app.conf"]}]})
    repo.write("apps/app.conf", "one\n")
    branch_off(repo, repo.kustomization(targetNamespace="shop"))
    for branch, text in (("main", "two\n"), ("topic", "three\n"), ("topic", "four\n")):
        repo.git("switch", "--quiet", branch)
        repo.write("apps/app.conf", text)
        repo.commit()
    with pytest.raises(RuntimeError):
        repo.git(*command.split())
    result = repo.diff(*BASE)
    assert (result.code, result.actions) == (2, {}) and "merge conflict" in messages(result, "error")[0]
    repo.write("apps/app.conf", "resolved\n")
    assert repo.diff(*BASE).code == 1


@pytest.mark.parametrize(("version", "said"), [("2.25.1", "install git 2.30 or later"), ("2.30.0", "unknown option")])
def test_an_old_git_is_told_which_version_is_needed(repo, diverged, version, said):
    repo.wrap("git", f'[ "$1" = --version ] && exec echo git version {version}\necho unknown option >&2; exit 129')
    result = repo.diff(*BASE)
    assert result.code == 2 and result.stderr.count(said) == 1


def test_a_git_that_works_is_not_asked_for_its_version(repo, diverged):
    calls = repo.spy_on("git")
    assert repo.diff(*BASE).code == 1 and "--version" not in calls()


@pytest.mark.parametrize("flags", [(), ("--offline",)])
def test_a_partial_clone_downloads_nothing_into_its_git_folder(repo, flags):
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    branch_off(repo)
    repo.edit("apps/conf.yaml", "blue", "red")
    repo.commit()
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--quiet", "--filter=blob:none", f"file://{repo.root}", "../partial")
    repo.git("-C", "../partial", "remote", "add", "forge", repo.url)

    # The harness fails any run that changes `.git`.
    result = repo.run("diff", "--base", "HEAD~1", "--cluster-path", "cluster", *flags, cwd="../partial")

    assert (result.code, "-  colour: blue" in result.stdout, "not compared" in result.stderr) == (
        1,
        not flags,
        bool(flags),
    )

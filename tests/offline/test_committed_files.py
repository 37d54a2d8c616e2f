"""Flux gets what `git add --all` would commit, and not what lies on disk."""

import shutil

import pytest

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.sources.checkout import Checkout
from scripts.testbed.manifests import config_map, overlay
from tests.support.review import BASE, branch_off

COMMAND = ("build", "ks", "apps", "--dry-run", "--kustomization-file=ks.yaml")


def build(repo, *flags, **spec):
    repo.write("ks.yaml", repo.kustomization(**spec))
    return repo.run(*COMMAND, *(flags or ["--path=apps"]))


def check_out_again(repo, folder):
    shutil.rmtree(repo.root / folder)
    repo.git("checkout", folder)


@pytest.fixture
def checkout(repo, monkeypatch):
    for name in ("HOME", "GIT_CONFIG_NOSYSTEM"):
        monkeypatch.setenv(name, repo.env[name])
    return Checkout(Runtime(60), repo.root)


def contents(tree):
    return {path: tree.read(path) for path in tree.walk()}


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
@pytest.mark.parametrize("autocrlf", ["true", "input", "false"])
def test_the_files_are_those_that_git_then_commits(repo, checkout, autocrlf, object_format):
    shutil.rmtree(repo.root / ".git")
    repo.git("init", "--quiet", f"--object-format={object_format}")
    attributes = {"plain": "", "text": "text", "auto": "text=auto", "eol": "eol=crlf", "binary": "-text"}
    attributes |= {"old": "crlf", "both": "text=auto eol=crlf"}
    before = {"lf": b"a\n", "crlf": b"a\r\n", "converted": b"a\nb\n", "gone": b"a\n"}
    after = dict.fromkeys(("lf", "crlf", "converted", "new"), b"a\r\nb\r\n")
    after |= {"nul": b"\0\r\n", "lone": b"a\rb\r\n", "controls": b"\1\2\r\n"}
    for folder in attributes:
        for name, content in before.items():
            repo.write(f"{folder}/{name}", "").write_bytes(content)
    repo.commit()
    repo.git("config", "core.autocrlf", autocrlf)
    repo.write(".gitattributes", "".join(f"{folder}/* {words}\n" for folder, words in attributes.items()))
    for folder in attributes:
        repo.remove(f"{folder}/gone")
        for name, content in after.items():
            (repo.root / folder / name).write_bytes(content)
    predicted = contents(checkout.files_to_commit())
    repo.commit()
    listing = checkout.git.listing("HEAD")
    blobs = checkout.git.blobs(id for _, id in listing.values())
    assert predicted == {path: blobs[id] for path, (_, id) in listing.items()}


@pytest.mark.parametrize("attribute", ["eol=crlf", "filter=upper", "ident"])
def test_what_a_checkout_does_to_a_file_is_undone_on_both_sides(repo, checkout, attribute):
    repo.git("config", "filter.upper.smudge", "tr a-z A-Z")
    repo.git("config", "filter.upper.clean", "tr A-Z a-z")
    repo.write(".gitattributes", f"apps/* {attribute}\n")
    text = b"$Id$\n" if attribute == "ident" else b"text\n"
    repo.write("apps/file", text.decode())
    repo.commit()
    check_out_again(repo, "apps")
    assert checkout.files().read("apps/file") != text
    assert checkout.files_to_commit().read("apps/file") == text
    assert checkout.files_at("HEAD", repo.root).read("apps/file") == text


def test_an_edit_that_a_filter_will_change_gets_a_warning_until_it_is_staged(repo):
    repo.git("config", "filter.rename.clean", "sed s/draft/final/")
    repo.write(".gitattributes", "apps/filtered.yaml filter=rename\n")
    repo.write("apps/filtered.yaml", config_map("draft", "shop"))
    repo.write("apps/plain.yaml", config_map("plain", "shop"))
    unstaged = build(repo)
    repo.git("add", "apps")
    staged = build(repo)
    assert "apps/filtered.yaml was read as it lies on disk" in unstaged.stderr
    assert "plain.yaml" not in unstaged.stderr
    assert (list(staged.objects), staged.stderr) == (["ConfigMap/final", "ConfigMap/plain"], "")


@pytest.mark.parametrize("link", [".sourceignore", "apps/.sourceignore"])
def test_a_sourceignore_that_is_a_link_gets_a_warning(repo, link):
    repo.write("apps/a.yaml", config_map("a", "shop"))
    branch_off(repo)
    repo.write(f"{link}-rules", "a.yaml\n")
    (repo.root / link).symlink_to(".sourceignore-rules")
    assert f"Warning: {link} is a symbolic link and was not read" in repo.diff(*BASE).stderr


def test_a_link_that_is_checked_out_as_a_file_is_still_left_out(repo):
    repo.write("apps/a.yaml", config_map("a", "shop"))
    (repo.root / "apps/link.yaml").symlink_to("a.yaml")
    repo.commit()
    repo.git("config", "core.symlinks", "false")
    check_out_again(repo, "apps")
    assert list(build(repo).objects) == ["ConfigMap/a"]


def test_an_emptied_folder_is_an_error_that_deletes_nothing(repo):
    repo.write("apps/sub/a.yaml", config_map("a", "shop"))
    branch_off(repo)
    repo.remove("apps/sub/a.yaml")
    result = repo.diff(*BASE)
    assert (result.code, result.actions) == (2, {})
    assert "git commits no empty folder" in result.stderr


def test_the_scan_names_each_manifest_that_git_ignores(repo):
    for path in ("kept", "forced", "local", "tmp/deep", "hidden"):
        repo.write(f"apps/{path}.yaml", config_map(path.replace("/", "-"), "shop"))
    repo.write("apps/notes.txt", "")
    repo.write(".gitignore", "forced.yaml\nlocal.yaml\ntmp/\nhidden.yaml\n*.txt\n")
    repo.write(".sourceignore", "hidden.yaml\n")
    repo.git("add", "--force", "apps/forced.yaml")
    result = build(repo)
    assert set(result.objects) == {"ConfigMap/kept", "ConfigMap/forced"}
    named = [line.partition("git ignores ")[2].partition(",")[0] for line in result.stderr.splitlines()]
    assert named == ["apps/local.yaml", "apps/tmp/deep.yaml"]


def test_listing_a_file_that_git_ignores_is_an_error(repo):
    repo.write("apps/kustomization.yaml", overlay("local.yaml"))
    repo.write("apps/local.yaml", config_map("local", "shop"))
    repo.write(".gitignore", "local.yaml\n")
    result = build(repo)
    assert result.code == 2 and "git ignores apps/local.yaml" in result.stderr
    assert list(repo.run("build", "--dry-run", "--path=apps").objects) == ["ConfigMap/local"]


def test_a_nested_repository_is_left_out(repo):
    repo.write("apps/a.yaml", config_map("a", "shop"))
    repo.write("apps/clone/b.yaml", config_map("b", "shop"))
    repo.git("init", "--quiet", "apps/clone")
    result = build(repo)
    assert list(result.objects) == ["ConfigMap/a"] and "apps/clone is a git repository of its own" in result.stderr


@pytest.mark.parametrize(
    ("kind", "ignored"), [("GitRepository", "/out/"), ("OCIRepository", "a.yaml"), ("Bucket", "a.yaml")]
)
def test_a_source_that_git_does_not_deliver_is_read_from_the_disk(repo, kind, ignored):
    repo.write("out/apps/a.yaml", config_map("a", "shop"))
    repo.write("out/README", "")
    repo.write(".gitignore", ignored)
    result = build(repo, f"--local-sources={kind}/flux-system/x=out", sourceRef={"kind": kind, "name": "x"})
    assert list(result.objects) == ["ConfigMap/a"]


@pytest.mark.parametrize("kind", ["GitRepository", "OCIRepository"])
def test_autocrlf_makes_no_difference_against_a_base(repo, kind):
    repo.write("apps/kustomization.yaml", overlay(configMapGenerator=[{"name": "c", "files": ["app.conf"]}]))
    repo.write("apps/app.conf", "a=1\n")
    branch_off(repo, repo.kustomization(targetNamespace="shop", sourceRef={"kind": kind, "name": "x"}))
    repo.git("config", "core.autocrlf", "true")
    check_out_again(repo, "apps")
    result = repo.diff(*BASE, f"--local-sources={kind}/flux-system/x=.")
    assert (result.code, result.actions) == (0, {})


def test_a_clean_checkout_is_listed_by_one_git_process(repo):
    for name in "abc":
        repo.write(f"apps/{name}.yaml", config_map(name, "shop"))
    repo.commit()
    calls = repo.spy_on("git")
    assert len(build(repo).objects) == 3
    assert len([call for call in calls() if call.startswith(("ls-files", "cat-file", "check-attr"))]) == 1

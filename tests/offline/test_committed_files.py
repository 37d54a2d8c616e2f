"""Flux gets what `git add --all` would commit, and not what lies on disk."""

import os
import shutil

import pytest

from kubectl_fluxdiff.adapters.runtime import Runtime
from kubectl_fluxdiff.sources.checkout import Checkout
from scripts.testbed.manifests import config_map, manifest, overlay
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


@pytest.mark.parametrize("tracked", [True, False])
@pytest.mark.parametrize("cwd", [".", "../linked"])
@pytest.mark.parametrize("attributes", [".gitattributes", "apps/.gitattributes", ".git/info/attributes"])
def test_an_edit_is_read_through_its_clean_filter_which_writes_nothing(repo, attributes, cwd, tracked):
    # As git-crypt does, the filter reads its key from the git folder. As LFS does, it writes there.
    repo.write(".git/key/script", "s/draft/final/\n")
    folder = "$(git rev-parse --git-common-dir)"
    repo.git("config", "filter.f.clean", f'echo >> "{folder}/log"; touch .git/mark; sed -f "{folder}/key/script"')
    repo.write(attributes, "a.yaml filter=f\n")
    repo.write("apps/a.yaml" if tracked else "apps/.keep", config_map("early", "shop"))
    branch_off(repo, repo.kustomization(prune=False))
    repo.git("worktree", "add", "--quiet", "../linked")
    repo.write(f"{cwd}/apps/a.yaml", config_map("draft", "shop"))
    result = repo.diff(*BASE, cwd=cwd)
    assert result.actions["ConfigMap/final"] == "created" and "draft" not in result.output


@pytest.mark.parametrize("command", ["base64", "cat >&2; false"])
def test_the_plaintext_of_an_encrypting_filter_is_not_printed(repo, command):
    repo.write(".gitattributes", "apps/a.yaml filter=crypt\n")
    repo.write("apps/b.yaml", config_map("b", "shop"))
    branch_off(repo)
    repo.git("config", "filter.crypt.clean", command)
    repo.write("apps/a.yaml", config_map("canary-plaintext", "shop"))
    result = repo.diff(*BASE)
    assert result.code == 2 and "apps/a.yaml" in result.stderr and "canary-plaintext" not in result.output


@pytest.mark.parametrize("kind", ["GitRepository", "OCIRepository"])
def test_a_filtered_file_that_was_only_touched_is_no_change(repo, kind):
    repo.git("config", "filter.f.clean", "echo >> .git/log; sed s/draft/final/")
    repo.write(".gitattributes", "apps/* filter=f\n")
    file = repo.write("apps/a.yaml", config_map("draft", "shop"))
    branch_off(repo, repo.kustomization(sourceRef={"kind": kind, "name": "x"}))
    os.utime(file, (1, 1))
    result = repo.diff(*BASE, f"--local-sources={kind}/flux-system/x=.")
    assert (result.code, result.actions) == (0, {})


@pytest.mark.parametrize("flags", [[*BASE[2:], "--local-sources=Bucket/flux-system/x=."], ["--path=apps"]])
def test_a_review_from_the_disk_shows_an_encrypted_files_change_without_its_plaintext(repo, flags):
    repo.git("config", "filter.crypt.clean", "sha256sum")
    repo.write(".gitattributes", "app.conf filter=crypt\n")
    repo.write("apps/kustomization.yaml", overlay(configMapGenerator=[{"name": "c", "files": ["app.conf"]}]))
    repo.write("apps/app.conf", "canary-one\n")
    branch_off(repo, repo.kustomization(targetNamespace="shop", sourceRef={"kind": "Bucket", "name": "x"}))
    repo.write("apps/app.conf", "canary-two\n")
    result = repo.run("diff", "--base=main", *flags)
    assert result.code == 1 and "canary" not in result.output


def test_an_edit_is_read_in_the_encoding_that_git_stores(repo, checkout):
    repo.write(".gitattributes", "a.conf working-tree-encoding=UTF-16\n")
    (repo.root / "a.conf").write_bytes("größe\n".encode("utf-16"))
    assert checkout.files_to_commit().read("a.conf") == "größe\n".encode()


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize(
    ("link", "target", "hides"),
    [
        (".sourceignore", "rules/list", True),
        ("apps/.sourceignore", "../rules/list", True),
        ("apps/.sourceignore", "../linked/list", True),
        ("apps/.sourceignore", "../../outside", False),
        ("apps/.sourceignore", "gone", False),
    ],
)
def test_a_sourceignore_that_is_a_link_is_followed_inside_the_source(repo, link, target, hides, committed):
    for name in "ab":
        repo.write(f"apps/{name}.yaml", config_map(name, "shop"))
    for path in ("rules/list", "../outside"):
        repo.write(path, "a.yaml\n")
    (repo.root / "linked").symlink_to("rules")
    if committed:
        (repo.root / link).symlink_to(target)
    branch_off(repo)
    if committed:
        repo.remove(link)
    else:
        (repo.root / link).symlink_to(target)
    result = repo.diff(*BASE)
    assert result.actions == ({"ConfigMap/a": "created" if committed else "deleted"} if hides else {})
    assert "symbolic link" not in result.stderr


def test_a_sourceignore_that_links_to_itself_is_an_error(repo):
    repo.write("apps/a.yaml", config_map("a", "shop"))
    branch_off(repo)
    (repo.root / "apps/.sourceignore").symlink_to(".sourceignore")
    result = repo.diff(*BASE)
    assert result.code == 2 and "loop" in result.stderr


@pytest.mark.parametrize("pattern", ["apps/**", "apps/*.yaml", "apps/"])
def test_a_generators_pattern_names_each_manifest_that_git_ignores(repo, pattern):
    for name in ("kept", "local", "excluded"):
        repo.write(f"apps/{name}.yaml", config_map(name, "shop"))
    repo.write(".gitignore", "local.yaml\nexcluded.yaml\n")
    spec = {
        "sources": [{"alias": "repo", "kind": "GitRepository", "name": "fleet"}],
        "artifacts": [
            {"name": "made", "copy": [{"from": f"@repo/{pattern}", "to": "@artifact/", "exclude": ["excluded.yaml"]}]}
        ],
    }
    generator = manifest("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "g", "flux-system", spec=spec)
    branch_off(repo, generator, repo.kustomization(path="./", sourceRef={"kind": "ExternalArtifact", "name": "made"}))
    result = repo.run("build", "ks", "apps", "--dry-run", "--cluster-path=cluster")
    assert list(result.objects) == ["ConfigMap/kept"]
    assert "git ignores apps/local.yaml" in result.stderr and "excluded" not in result.stderr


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

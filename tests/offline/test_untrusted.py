"""A checkout cannot make us read outside it, run anything, exhaust the machine or steer the terminal."""

import json

import pytest

from kubectl_fluxdiff.support import limits
from scripts.testbed import manifests
from scripts.testbed.manifests import config_map, deployment, overlay, resource_set, secret
from tests.canary.leaks import DiskWatch
from tests.support.review import BASE, SOPS, branch_off

GENERATOR = {"apiVersion": "builtin", "kind": "ConfigMapGenerator", "metadata": {"name": "c"}}
BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{c}: &{c} [{', '.join([f'*{p}'] * 9)}]\n" for p, c in zip("abcdefghij", "bcdefghijk", strict=True)
)
HEADER = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\n"
SETTINGS = "apiVersion: fluxdiff/v1\nkind: Settings\n"


def build(repo, **spec):
    """Under caps of 1 GiB of data and 20 s of processor time."""
    repo.write("clusters/prod/apps.yaml", manifests.flux_kustomization("apps", "flux-system", "flux-system", **spec))
    repo.program = ["sh", "-c", 'ulimit -d 1048576; ulimit -t 20; exec "$@"', "capped", repo.program[-1]]
    return repo.run("build", "--dry-run")


@pytest.fixture
def outside(repo):
    return repo.write("../outside/file.yaml", config_map("canary", "shop", {"key": "canary"}))


@pytest.mark.parametrize(
    "field",
    [
        lambda path: {"resources": [path]},
        lambda path: {"ReSources": [path]},
        lambda path: {"configMapGenerator": [{"name": "c", "files": [f"key={path}"]}]},
        lambda path: {"secretGenerator": [{"name": "c", "envs": [path]}]},
        lambda path: {"patches": [{"path": path}]},
        lambda path: {"patchesStrategicMerge": [f"a: b/../{path}"]},
        lambda path: {"generators": [json.dumps(GENERATOR | {"Files": [path]})]},
    ],
)
@pytest.mark.parametrize("absolute", [False, True])
def test_no_reference_leads_outside(repo, outside, field, absolute):
    repo.write("apps/kustomization.yaml", overlay("../base"))
    repo.write("base/kustomization.yaml", field(str(outside) if absolute else "../" * 12 + str(outside)[1:]))
    result = build(repo)
    assert result.code == 2 and not result.shows("canary")
    assert "outside its source" in result.stderr or (absolute and "patchesStrategicMerge" in field(""))


def test_a_patch_cannot_point_a_built_in_generator_outside(repo, outside):
    patch = {
        "target": {"kind": "ConfigMapGenerator"},
        "patch": json.dumps([{"op": "add", "path": "/files", "value": [str(outside)]}]),
    }
    local = {"name": "c", "annotations": {"config.kubernetes.io/local-config": "true"}}
    repo.write("apps/config/generator.yaml", GENERATOR | {"metadata": local})
    repo.write("apps/config/kustomization.yaml", overlay("generator.yaml", patches=[patch]))
    repo.write("apps/kustomization.yaml", overlay(generators=["config"]))
    assert "outside its source" in build(repo).stderr


def test_links_are_not_followed_and_spec_path_stops_at_the_root(repo, outside):
    repo.write("apps/own.yaml", config_map("own", "shop"))
    (repo.root / "apps/file.yaml").symlink_to(outside)
    (repo.root / "apps/folder").symlink_to(outside.parent)
    assert list(build(repo, path="../../apps").objects) == ["Kustomization/apps", "ConfigMap/own"]
    assert "symbolic link" in build(repo, path="apps/folder").stderr
    repo.write("apps/kustomization.yaml", overlay("folder/file.yaml"))
    assert "apps/folder is a symbolic link" in build(repo).stderr


@pytest.mark.parametrize(
    "base", ["file:///tmp/repository", "ssh://127.0.0.1/a/b?ref=--upload-pack=id", "ssh://-oProxyCommand=id/a/b"]
)
def test_a_remote_base_cannot_read_this_machine_or_pass_an_option(repo, base):
    repo.write("apps/kustomization.yaml", overlay(base))
    calls = repo.spy_on("kustomize")
    assert "safe to fetch" in build(repo).stderr and not any(call.endswith("/apps") for call in calls())


def test_a_path_that_looks_like_an_option_is_a_path(repo):
    repo.write("--enable-alpha-plugins/conf.yaml", config_map("conf", "shop"))
    assert "ConfigMap/conf" in build(repo, path="--enable-alpha-plugins").objects


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("bomb.yaml", HEADER + BOMB, "aliases expand past the limit"),
        ("kustomization.yaml", json.dumps(overlay(patches=[{"patch": BOMB}])), "aliases expand past the limit"),
        ("deep.yaml", HEADER + "a: " + "[" * 50_000, "deeper than the limit"),
        ("nested.yaml", HEADER + "a: " + "${a:=" * 5000 + "}" * 5000, "nest deeper than the limit"),
        ("growing.yaml", HEADER + "a: " + "${a//x/" * 30 + "y" + "}" * 30, "grows past the limit"),
        ("kustomization.yaml", "resources: [.]", "cycle"),
    ],
    ids=["aliases", "aliases in a patch", "nesting", "expressions", "growth", "cycle"],
)
def test_input_past_a_limit_is_refused(repo, name, text, complaint):
    repo.write(f"apps/{name}", text)
    result = build(repo, postBuild={"substitute": {"a": "x" * 9}})
    assert result.code == 2 and complaint in result.stderr and f"apps/{name}" in result.stderr


def test_a_file_past_the_size_limit_is_refused_only_if_the_build_needs_it(repo):
    for path in ("apps/large.yaml", "elsewhere/large.yaml"):
        with repo.write(path, "").open("wb") as file:
            file.truncate(limits.FILE_BYTES + 1)
    assert "apps/large.yaml: larger than the limit" in build(repo).stderr
    repo.remove("apps/large.yaml")
    repo.write("apps/.keep", "")
    assert build(repo).code == 0


def test_kustomizations_that_breed_or_nest_without_end_are_refused(repo):
    breeding = manifests.flux_kustomization(
        "${n}x", "flux-system", "flux-system", path="apps", postBuild={"substitute": {"n": "${n}x"}}
    )
    repo.write("apps/child.yaml", breeding)
    assert "keeps creating Kustomizations" in build(repo, postBuild={"substitute": {"n": "a"}}).stderr
    for depth in range(limits.KUSTOMIZATION_DEPTH + 1):
        repo.write(
            f"level{depth}/next.yaml", manifests.flux_kustomization(f"level{depth + 1}", "flux-system", "flux-system")
        )
    assert "nest deeper than the limit" in build(repo, path="level0").stderr


def test_odd_ignore_rules_neither_crash_nor_hang(repo):
    repo.write(f"apps/{'a' * 80}.yaml", config_map("conf", "shop"))
    repo.write(".sourceignore", "[z-a]\n[[:alpha:]].yaml\n" + "*a" * 20 + "*b\n")
    result = build(repo)
    assert "ConfigMap/conf" in result.objects and not result.stderr


def test_settings_whose_aliases_explode_are_refused(repo):
    repo.write(".fluxdiff.yaml", SETTINGS + BOMB)
    assert ".fluxdiff.yaml:9: YAML aliases expand past the limit" in build(repo).stderr


def test_settings_that_are_a_link_are_not_read(repo):
    (repo.root / ".fluxdiff.yaml").symlink_to(repo.write("../outside/settings.yaml", f"{SETTINGS}canary: 1\n"))
    result = build(repo)
    assert (result.code, "not a link" in result.stderr, result.shows("canary")) == (2, True, False)


def test_a_template_that_writes_exploding_aliases_is_refused(repo):
    repo.write("apps/set.yaml", resource_set("set", "shop", inputs=[{"a": "b"}], resourcesTemplate=HEADER + BOMB))
    result = build(repo)
    assert result.code == 2 and "aliases expand past the limit" in result.stderr and "apps/set.yaml" in result.stderr


@pytest.mark.parametrize(
    "command",
    [
        ("get", "images", "--dry-run"),
        ("get", "ks", "--dry-run", "-o", "tree"),
        ("split", "ks", "apps", "--dry-run"),
        ("validate", "--markdown-file", "../comment.md", "--markdown-plain"),
        ("validate", "-o", "github"),
        ("build", *BASE),
        ("diff", *BASE, "-o", "github", "--markdown-file", "../comment.md"),
    ],
    ids=lambda command: " ".join(command[:2]),
)
def test_a_name_cannot_steer_the_terminal_or_forge_a_line(repo, command):
    hostile = "x\x1b[2J\r\n::error::forged"
    repo.write("apps/web/all.yaml", deployment("web", "shop", image=hostile))
    repo.write(f"apps/{hostile}/all.yaml", config_map("conf", "shop"))
    branch_off(repo, repo.kustomization(), repo.kustomization("other", path=f"./{hostile}"))
    repo.write(f"{hostile}/broken.yaml", "kind: [\n")
    comment = repo.write("../comment.md", "")
    printed = repo.run(*command).output + comment.read_text()
    assert "forged" in printed and "\x1b" not in printed and "\n::error::forged" not in printed, printed


def test_split_shows_and_writes_no_secret_although_the_key_is_at_hand(repo):
    for name in ("web", "db"):
        repo.write(f"apps/{name}/all.yaml", deployment(name, "shop", env={"TOKEN": "${token}"}))
        repo.encrypt(f"apps/{name}/secret.yaml", secret(name, "shop", {"token": "canary-sops"}))
    repo.write("cluster/values.yaml", secret("values", repo.namespace, {"token": "canary-variable"}))
    variables = {"substituteFrom": [{"kind": "Secret", "name": "values"}]}
    branch_off(repo, repo.kustomization(decryption=SOPS, postBuild=variables))
    repo.use_key()
    watch = DiskWatch(repo)
    result = repo.run("split", "ks", "apps", "--dry-run", "-v")
    assert (len(result.documents), result.shows("canary"), "canary-sops" in watch.take()) == (2, False, False)

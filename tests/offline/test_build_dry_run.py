"""`build --dry-run`: a cluster's Kustomizations from the checkout alone."""

import io
import tarfile

import pytest

from scripts.testbed import manifests
from scripts.testbed.manifests import config_map, manifest, secret
from tests.support.sops import SOPS

FROM_MAP = {"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]}


def child(name="apps", **spec):
    return manifests.flux_kustomization(name, "flux-system", "flux-system", **spec)


def data(result, name="conf"):
    return result.objects[f"ConfigMap/{name}"]["data"]


def test_a_single_cluster_folder_is_found_and_several_are_listed(repo):
    assert "--cluster-path" in repo.run("build", "--dry-run").stderr
    repo.write("clusters/prod/apps.yaml", child())
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    assert list(repo.run("build", "--dry-run", cwd="apps").objects) == ["Kustomization/apps", "ConfigMap/conf"]
    repo.write("clusters/test/apps.yaml", child())
    several = repo.run("build", "--dry-run")
    assert (
        several.code == 2 and "--cluster-path clusters/prod\n" in several.stderr and "clusters/test" in several.stderr
    )
    assert list(repo.run("build", "apps", "--dry-run", "--cluster-path=clusters/test").objects) == ["ConfigMap/conf"]


def test_the_bootstrap_source_is_another_repository_if_the_checkout_says_so(repo):
    repo.write(
        "clusters/prod/all.yaml",
        child(),
        manifests.git_repository("flux-system", "flux-system", "https://git.example.test/other"),
    )
    repo.write("apps/conf.yaml", config_map("conf", "shop"))
    result = repo.run("build", "--dry-run")
    assert (
        "ConfigMap/conf" not in result.objects
        and "--local-sources GitRepository/flux-system/flux-system" in result.stderr
    )


def test_variables_come_from_the_checkout_a_file_and_flags_in_rising_order(repo):
    repo.write(
        "clusters/prod/all.yaml",
        child(postBuild=FROM_MAP),
        config_map("vars", "flux-system", dict.fromkeys("abc", "map")),
    )
    repo.write("apps/conf.yaml", config_map("conf", "shop", {name: f"${{{name}}}" for name in "abc"}))
    repo.write("vars.env", '\ufeff# a comment\r\nexport b="file"\r\n\r\nc=file\r\n')
    result = repo.run("build", "apps", "--dry-run", "--substitute-file=vars.env", "--substitute=c=flag,=")
    assert data(result) == {"a": "map", "b": "file", "c": "flag,="}


def test_a_variable_that_cannot_be_known_stays_as_written(repo):
    sources = {
        "substituteFrom": [{"kind": "ConfigMap", "name": "only-in-cluster"}, {"kind": "Secret", "name": "sealed"}]
    }
    repo.write("clusters/prod/all.yaml", child("infra", decryption=SOPS), child(postBuild=sources))
    repo.encrypt("infra/sealed.yaml", secret("sealed", "flux-system", {"token": "canary"}))
    values = {"a": "x-${zone}", "b": "${tier:=gold}", "c": "${token}", "d": "$${kept}"}
    repo.write("apps/conf.yaml", config_map("conf", "shop", values))
    result = repo.run("build", "apps", "--dry-run", "--strict-substitute")
    assert result.code == 0 and data(result) == values | {"d": "${kept}"}
    assert all(f"${{{name}}} stays as written" in result.stderr for name in ("zone", "tier", "token"))


def generated(repo, *rules, name="parts", **spec):
    sources = [{"alias": "repo", "kind": "GitRepository", "name": "flux-system"}]
    generator = {"sources": sources, "artifacts": [{"name": spec.pop("template", name), "copy": list(rules)}], **spec}
    repo.write(
        "clusters/prod/all.yaml",
        manifest("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "split", "flux-system", spec=generator),
        child(path="./", sourceRef={"kind": "ExternalArtifact", "name": name}),
    )
    return repo.run("build", "apps", "--dry-run")


@pytest.mark.parametrize(
    ("rule", "listed"),
    [
        ({"from": "@repo/src/**", "to": "@artifact/x/", "exclude": ["*.txt"]}, "x/deep/conf.yaml"),
        ({"from": "@repo/src/deep/", "to": "@artifact/x"}, "x/deep/conf.yaml"),
        ({"from": "@repo/src/deep/conf.yaml", "to": "@artifact/x/"}, "x/conf.yaml"),
        ({"from": "@repo/src/deep/conf.yaml", "to": "@artifact/renamed.yaml"}, "renamed.yaml"),
        ({"from": "@repo/src/*/c*.y?ml", "to": "@artifact/x/"}, "x/src/deep/conf.yaml"),
    ],
)
def test_copy_rules_put_files_where_the_generator_does(repo, rule, listed):
    repo.write("src/deep/conf.yaml", config_map("conf", "shop"))
    repo.write("top/kustomization.yaml", manifests.overlay(listed))
    assert data(generated(repo, rule, {"from": "@repo/top/**", "to": "@artifact/"})) == {"colour": "blue"}


def test_exclusions_merging_archives_and_path_patterns(repo):
    repo.write(".sourceignore", "nothing\n")
    repo.write("teams/Shop/conf.yaml", config_map("conf", "shop", {"a": "base", "b": "base"}))
    repo.write("teams/Shop/drafts/draft.yaml", config_map("draft", "shop"))
    repo.write("override.yaml", {"data": {"b": "merged"}})
    packed = repo.write("packed.yaml", config_map("packed", "shop")).read_bytes()
    with tarfile.open(repo.root / "packed.tgz", "w:gz") as archive:
        member = tarfile.TarInfo("./packed.yaml")
        member.size = len(packed)
        archive.addfile(member, io.BytesIO(packed))
    result = generated(
        repo,
        {"from": "@repo/teams/{team}/**", "to": "@artifact/", "exclude": ["drafts/**"]},
        {"from": "@repo/override.yaml", "to": "@artifact/conf.yaml", "strategy": "Merge"},
        {"from": "@repo/packed.tgz", "to": "@artifact/", "strategy": "Extract"},
        name="shop-app",
        template="{team}-app",
        pathPattern="@repo/teams/{team}",
    )
    assert list(result.objects) == ["ConfigMap/conf", "ConfigMap/packed"] and data(result) == {
        "a": "base",
        "b": "merged",
    }


@pytest.mark.parametrize(
    ("source", "destination", "complaint"),
    [
        ("@repo/../**", "@artifact/", "outside"),
        ("@repo/clusters/**", "@artifact/../x", "outside"),
        ("@repo/absent/**", "@artifact/", "no file"),
    ],
)
def test_a_rule_that_leads_nowhere_or_outside_is_an_error(repo, source, destination, complaint):
    result = generated(repo, {"from": source, "to": destination})
    assert result.code == 2 and complaint in result.stderr


def test_a_root_of_any_name_is_built_once(repo):
    root = repo.kustomization("cluster", path="./clusters/prod")
    repo.write("clusters/prod/all.yaml", repo.source, root)
    built = repo.run("build", "--dry-run").objects
    assert [m["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] for m in built.values()] == ["cluster"] * 2

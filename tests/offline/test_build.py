"""`build` of one Kustomization: the files that Flux picks, and the objects that `flux build` prints."""

import json

import pytest

from scripts.testbed import manifests
from scripts.testbed.manifests import config_map, deployment, overlay, secret
from tests.support.result import load_documents

COMMAND = ("build", "ks", "apps", "--path=apps", "--dry-run", "--kustomization-file=ks.yaml")


def build(repo, *flags, **spec):
    repo.write("ks.yaml", repo.kustomization(**spec))
    return repo.run(*COMMAND, *flags)


def assert_equals_flux(repo, *flags, **spec):
    ours = build(repo, *flags, **spec)
    assert ours.code == 0 and ours.documents, ours
    assert ours.documents == load_documents(repo.call("flux", *COMMAND, *flags))
    return ours


def test_every_spec_field_acts_as_in_flux(repo):
    repo.write(
        "base/web.yaml", deployment("web", env={"ZONE": "${zone}", "KEPT": "$${zone}"}), manifests.namespace("ns")
    )
    repo.write("base/kustomization.yaml", overlay("web.yaml", configMapGenerator=[{"name": "c", "literals": ["a=b"]}]))
    repo.write("addon/kustomization.yaml", {"kind": "Component", "resources": ["service.yaml"]})
    repo.write(
        "addon/service.yaml",
        manifests.service("web", annotations={"kustomize.toolkit.fluxcd.io/substitute": "disabled", "a": "${zone}"}),
    )
    repo.write("apps/kustomization.yml", overlay("../base", namePrefix="own-", namespace="own"))
    patch = json.dumps([{"op": "replace", "path": "/spec/replicas", "value": 3}])
    assert_equals_flux(
        repo,
        targetNamespace="shop",
        namePrefix="a-",
        nameSuffix="-z",
        components=["../addon", "../absent"],
        ignoreMissingComponents=True,
        patches=[{"target": {"kind": "Deployment"}, "patch": patch}],
        images=[{"name": "example.test/app", "newName": "example.test/other", "newTag": "7"}],
        commonMetadata={"labels": {"team": "${zone}"}, "annotations": {"note": "x"}},
        postBuild={"substitute": {"zone": "north"}},
    )


def test_a_folder_without_a_kustomization_file_is_scanned_as_in_flux(repo):
    for name in (
        "z.yaml",
        "a/b.yml",
        "a.yaml",
        ".hidden/c.yaml",
        "own/listed.yaml",
        "own/unlisted.yaml",
        "skipped.json",
        "upper.YAML",
    ):
        repo.write(f"apps/{name}", config_map(name.replace("/", "-").strip(".").lower(), "shop"))
    repo.write("apps/own/kustomization.yaml", overlay("listed.yaml"))
    repo.write("apps/empty.yaml", "# nothing yet\n")
    repo.write("apps/list.yaml", {"apiVersion": "v1", "kind": "List", "items": [config_map("item", "shop")]})
    assert len(assert_equals_flux(repo).documents) == 6
    assert len(assert_equals_flux(repo, "--ignore-paths=z.yaml,/a/*.yml").documents) == 4


def test_the_top_file_is_read_as_leniently_as_in_flux(repo):
    repo.write("apps/web.yaml", deployment("web", "shop"))
    repo.write(
        "apps/kustomization.yaml",
        "Resources: [web.yaml]\nimages:\n- {name: example.test/app, newTag: 1.10}\nnamespce: x\n",
    )
    assert "unknown field namespce" in assert_equals_flux(repo).stderr


def test_a_file_with_only_generators_gains_origin_annotations_as_in_flux(repo):
    repo.write("apps/kustomization.yaml", {"configMapGenerator": [{"name": "c", "literals": ["a=😀"]}]})
    assert "config.kubernetes.io/origin" in assert_equals_flux(repo).stdout


def test_a_plain_secret_is_printed_as_in_flux_when_that_is_asked_for(repo):
    repo.write("apps/plain.yaml", secret("plain", "shop", {"a": "as written"}))
    assert build(repo, "--show-secrets").documents == load_documents(repo.call("flux", *COMMAND))


def test_encrypted_secrets_are_printed_as_in_flux(repo):
    repo.encrypt("apps/opaque.yaml", secret("opaque", "shop", {"a": "x", "empty": ""}, data={"b": "y"}))
    repo.encrypt(
        "apps/pull.yaml",
        secret("pull", "shop", data={".dockerconfigjson": "{}"}, type="kubernetes.io/dockerconfigjson"),
    )
    repo.encrypt("apps/conf.yaml", config_map("conf", "shop"))
    assert "do not apply this output" in assert_equals_flux(repo, decryption={"provider": "sops"}).stderr
    undecrypted = assert_equals_flux(repo)
    assert undecrypted.stderr.count("no spec.decryption") == 3


def test_an_image_override_keeps_the_fields_that_it_does_not_set(repo):
    repo.write("apps/web.yaml", deployment("web", "shop"))
    repo.write(
        "apps/kustomization.yaml",
        overlay("web.yaml", images=[{"name": "example.test/app", "newName": "example.test/b"}]),
    )
    assert "image: example.test/b:5" in build(repo, images=[{"name": "example.test/app", "newTag": "5"}]).stdout


def test_kubectl_builds_when_there_is_no_kustomize(repo):
    repo.write("apps/conf.yaml", config_map("b", "shop"), manifests.namespace("shop"))
    with_kustomize = build(repo)
    repo.keep_on_path("kubectl", "git")
    assert build(repo).stdout == with_kustomize.stdout != ""


def test_every_faulty_manifest_is_named_with_its_line(repo):
    repo.write("apps/good.yaml", config_map("good", "shop"))
    repo.write("apps/values.yaml", "# chart values\nreplicas: 2\n")
    repo.write("apps/twice.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  name: b\n")
    repo.write("apps/tabs.yaml", "kind: ConfigMap\ndata:\n\ta: b\n")
    result = build(repo)
    assert result.code == 2
    for complaint in (
        "values.yaml:2: not a Kubernetes object",
        "twice.yaml:5: invalid YAML: duplicate key",
        "tabs.yaml:3: invalid YAML",
    ):
        assert f"apps/{complaint}" in result.stderr
    assert "indent with spaces, not tabs" in result.stderr


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, {"a", "deep", "draft"}),
        ({".sourceignore": "drafts/\n"}, {"a", "deep", "ci"}),
        ({"far/away/.sourceignore": "x\n"}, {"a", "deep", "draft", "ci"}),
        ({".sourceignore": "/*\n!/apps/drafts/more/deep.yaml\n"}, {"deep"}),
        ({".sourceignore": "*.yaml\n", "apps/drafts/.sourceignore": "!draft.yaml\n"}, {"draft"}),
        ({".sourceignore": "# only a comment\r\n\r\n"}, {"a", "deep", "draft"}),
    ],
)
def test_ignore_rules_are_the_source_controllers(repo, files, expected):
    deep = "drafts/more/deep" if "deep.yaml" in str(files) else "more/deep"
    for path in ("a", "drafts/draft", deep):
        repo.write(f"apps/{path}.yaml", config_map(path.rpartition("/")[2], "shop"))
    repo.write("apps/cloudbuild.yaml", config_map("ci", "shop"))
    for path, text in files.items():
        repo.write(path, text)
    assert {document["metadata"]["name"] for document in build(repo).documents} == expected


def test_a_build_that_needs_an_ignored_file_says_which_rule_hid_it(repo):
    repo.write("apps/kustomization.yaml", overlay("../base", configMapGenerator=[{"name": "c", "files": ["logo.png"]}]))
    repo.write("apps/logo.png", "picture")
    repo.write("base/kustomization.yaml", overlay())
    assert "the rule `*.png` that Flux applies by default hides it" in build(repo).stderr
    repo.write(".sourceignore", "# not for Flux\n/base/\n")
    assert "the rule `/base/` at .sourceignore:2 hides it" in build(repo).stderr

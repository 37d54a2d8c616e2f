"""What Flux makes of the top kustomization file: --ignore-paths, unquoted numbers and `openapi`."""

import json

import pytest

from scripts.testbed.manifests import config_map, deployment, manifest, overlay
from tests.conformance.git_server import GitServer
from tests.support.result import load_documents
from tests.support.sources import Upstream

COMMAND = ("build", "ks", "apps", "--path=apps", "--dry-run", "--kustomization-file=ks.yaml")


@pytest.fixture(autouse=True)
def spec(repo):
    repo.write("ks.yaml", repo.kustomization())


def flux_build(repo, *flags):
    return load_documents(repo.call("flux", *COMMAND, *flags))


@pytest.mark.parametrize("has_top_file", [False, True])
@pytest.mark.parametrize(
    ("patterns", "names"),
    [("!a.yaml", "ak"), ("!*.yaml,a.yaml", "bk"), ("!base", "ck"), ("!sub/,k.yaml", "b")],
)
def test_ignore_paths_bring_back_what_a_sourceignore_hides(repo, patterns, names, has_top_file):
    for path in ("a", "sub/b", "base/c", "k"):
        repo.write(f"apps/{path}.yaml", config_map(path[-1], "shop"))
    repo.write("apps/base/kustomization.yaml", overlay("c.yaml"))
    repo.write("apps/.sourceignore", "a.yaml\nsub/\nbase/\n")
    if has_top_file:
        # Flux cannot build a file that lists something hidden, so it lists only what each case ends up with.
        listed = {"a": "a.yaml", "b": "sub/b.yaml", "c": "base", "k": "k.yaml"}
        repo.write("apps/kustomization.yaml", overlay(*(listed[name] for name in dict.fromkeys(names + "k"))))
    built = repo.run(*COMMAND, f"--ignore-paths={patterns}").documents
    assert sorted(document["metadata"]["name"] for document in built) == list(names)
    assert built == flux_build(repo, f"--ignore-paths={patterns}")


def test_numbers_and_booleans_are_respelled_as_in_flux(repo):
    changed = ["20240101.1", "20240101.0", "1.10", "1.0", "1e3", "1000000.0", "0.00001", "3.14159265358", "1234e56"]
    changed += ["0123", "089", "0x1F", "1_000", "+1", "yes", "Off", "-0.0", "99999999999999999999999", ".5", "1e-50"]
    kept = ["1.5", "20240101", "0.0001", "123456.7", "true", "18446744073709551615", "'1.10'", "2024-01-01"]
    pairs = "".join(f"  k{index}: {text}\n" for index, text in enumerate(changed + kept))
    repo.write("apps/web.yaml", deployment("web", "shop"))
    top = "resources: [web.yaml]\nmetadata: {name: 1}\nreplicas: [{name: web, count: 2.0}]\ncommonAnnotations:\n"
    repo.write("apps/kustomization.yaml", top + pairs)
    result = repo.run(*COMMAND)
    assert result.documents == flux_build(repo)
    assert [line.rpartition("quote it: ")[2] for line in result.stderr.splitlines()] == [f'"{t}"' for t in changed]
    assert "kustomization.yaml:6: Flux reads commonAnnotations.k1 as 2.02401e+07" in result.stderr


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("configMapGenerator: [{name: 1}]", "configMapGenerator[0].name"),
        ("configMapGenerator: [{name: a, options: {labels: {v: 1}}}]", "configMapGenerator[0].options.labels.v"),
        ("patches: [{patch: '[]', target: {name: 1}}]", "patches[0].target.name"),
    ],
)
def test_a_number_that_flux_does_not_turn_into_text_is_an_error(repo, text, field):
    repo.write("apps/kustomization.yaml", text)
    with pytest.raises(RuntimeError, match="cannot unmarshal number"):
        flux_build(repo)
    result = repo.run(*COMMAND)
    assert result.code == 2 and f"apps/kustomization.yaml:1: {field} must be text; quote it" in result.stderr


def write_schema_and_patches(repo, folder):
    parts = {"type": "array", "x-kubernetes-patch-merge-key": "id", "x-kubernetes-patch-strategy": "merge"}
    widget = {
        "properties": {"parts": parts | {"items": {"type": "object"}}},
        "x-kubernetes-group-version-kind": [{"group": "example.test", "version": "v1", "kind": "Widget"}],
    }
    repo.write(f"{folder}/schema.json", json.dumps({"definitions": {"Widget": widget}}))
    repo.write(
        "base/all.yaml", deployment("web", "shop"), manifest("example.test/v1", "Widget", "w", parts=[{"id": "a"}])
    )
    containers = {"template": {"spec": {"containers": [{"name": "app", "args": ["x"]}]}}}
    patches = [
        manifest("apps/v1", "Deployment", "web", "shop", spec=containers),
        manifest("example.test/v1", "Widget", "w", parts=[{"id": "b"}]),
    ]
    fields = {
        "base": overlay("all.yaml"),
        "apps": overlay("../base", patches=[{"patch": json.dumps(patch)} for patch in patches]),
    }
    fields[folder]["openapi"] = {"path": "schema.json"}
    for name, document in fields.items():
        repo.write(f"{name}/kustomization.yaml", document)


@pytest.mark.parametrize("folder", ["apps", "base"])
def test_a_custom_schema_adds_to_the_built_in_one(repo, folder):
    write_schema_and_patches(repo, folder)
    assert_both_schemas_merge(repo)


def test_so_does_the_schema_of_a_remote_base(repo, tmp_path):
    with GitServer(tmp_path / "served") as server:
        upstream = Upstream(server, "addon")
        write_schema_and_patches(upstream, "base")
        upstream.release("v1")
        repo.write("apps/kustomization.yaml", overlay(f"{upstream.url}//apps?ref=v1"))
        assert_both_schemas_merge(repo)


def assert_both_schemas_merge(repo):
    web, widget = repo.run(*COMMAND).documents
    (container,) = web["spec"]["template"]["spec"]["containers"]
    assert {"image", "args"} <= container.keys()
    assert widget["parts"] == [{"id": "b"}, {"id": "a"}]


def test_a_plain_overlay_takes_its_schema_as_kustomize_does(repo):
    write_schema_and_patches(repo, "apps")
    assert repo.run("build", "--dry-run", "--path=apps").documents == load_documents(
        repo.call("kustomize", "build", "apps")
    )

"""--fetch must not hide an edit behind the registry's copy of an artifact that is built from this repository."""

import json

import pytest

from scripts.testbed.manifests import config_map
from tests.support.charts import flux_source
from tests.support.review import BASE, branch_off
from tests.support.servers import Canned
from tests.support.sources import FLUX_LAYER, digest, oci_manifest, packed


@pytest.fixture
def push(repo):
    """Branches off with a Kustomization of the artifact's tag `one`, and gives a function that pushes a tag."""
    with Canned() as server:

        def push(files, tag="one", origin=repo.url):
            layer = packed(files)
            annotations = {
                "org.opencontainers.image.source": origin,
                "org.opencontainers.image.revision": f"main@sha1:{repo.git('rev-parse', 'HEAD')}",
            }
            manifest = json.dumps(json.loads(oci_manifest({FLUX_LAYER: layer})) | {"annotations": annotations}).encode()
            for name in (tag, digest(manifest)):
                server.answers[f"/v2/app/manifests/{name}"] = (200, {}, manifest)
            server.answers[f"/v2/app/blobs/{digest(layer)}"] = (200, {}, layer)

        url = f"oci://{server.address}/app"
        source = flux_source(repo, "OCIRepository", "app", url=url, insecure=True, ref={"tag": "one"})
        repo.write("cluster/artifact.yaml", source)
        repo.write("deploy/prod/a.yaml", config_map("a", "shop"))
        repo.write("deploy/prod/.gitignore", "*.tmp\n")
        repo.write("deploy/test/a.yaml", config_map("test", "shop"))
        branch_off(repo, repo.kustomization(path="./", sourceRef={"kind": "OCIRepository", "name": "app"}))
        yield push


def copy_of_folder(repo):
    return {"a.yaml": repo.read("deploy/prod/a.yaml")}


def rendered(repo):
    return {"all.yaml": repo.read("deploy/prod/a.yaml")}


def test_an_edit_to_the_folder_that_was_pushed_is_shown(repo, push):
    push(copy_of_folder(repo), origin="git@git.example.test:flux-system/fleet.git")
    assert repo.diff(*BASE, "--fetch").code == 0
    repo.edit("deploy/prod/a.yaml", "blue", "red")
    repo.write("deploy/prod/b.yaml", config_map("b", "shop"))
    assert repo.diff(*BASE, "--fetch").actions == {"ConfigMap/a": "configured", "ConfigMap/b": "created"}
    built = repo.run("build", "ks", "apps", "--dry-run", "--cluster-path=cluster", "--fetch")
    assert list(built.objects) == ["ConfigMap/a", "ConfigMap/b"]


@pytest.mark.parametrize("case", ["rendered", "outdated", "ambiguous"])
def test_an_edit_is_not_judged_where_no_folder_is_proved(repo, push, case):
    push(rendered(repo) if case == "rendered" else copy_of_folder(repo))
    if case == "outdated":
        repo.write("deploy/prod/b.yaml", config_map("b", "shop"))
    elif case == "ambiguous":
        repo.write("deploy/test/a.yaml", repo.read("deploy/prod/a.yaml"))
    repo.commit()
    repo.git("branch", "--force", "main")
    if case == "ambiguous":
        push(copy_of_folder(repo))
    repo.edit("deploy/prod/a.yaml", "blue", "red")
    result = repo.run("diff", *BASE, "--fetch")
    assert "not judged" in result.output and "--local-sources" in result.output
    assert "no changes" not in result.output and "deleted" not in result.output


@pytest.mark.parametrize("files", [copy_of_folder, rendered])
def test_a_new_tag_still_shows_what_it_changes(repo, push, files):
    push(files(repo))
    push({name: text.replace("blue", "red") for name, text in files(repo).items()}, tag="two")
    repo.edit("cluster/artifact.yaml", "tag: one", "tag: two")
    assert repo.diff(*BASE, "--fetch").actions == {"OCIRepository/app": "configured", "ConfigMap/a": "configured"}


def test_an_artifact_from_another_repository_takes_no_edit(repo, push):
    push(copy_of_folder(repo), origin="https://git.example.test/other")
    repo.edit("deploy/prod/a.yaml", "blue", "red")
    assert repo.diff(*BASE, "--fetch").actions == {}

"""`--check-images`, against a real registry."""

import json

import pytest
import requests

from kubectl_fluxdiff.adapters.images import Image, Registries
from scripts.testbed.manifests import deployment, encoded, manifest
from tests.offline.test_helm_registry import LOGIN, Registry
from tests.support.charts import helm_release, oci_registry
from tests.support.review import BASE, branch_off, messages
from tests.support.servers import Canned
from tests.support.sources import FLUX_LAYER, MANIFEST, digest, oci_manifest

CHECK = (*BASE, "--check-images", "--fail-on", "dangling")
IMAGE = oci_manifest({FLUX_LAYER: b"{}"})
INDEX = "application/vnd.oci.image.index.v1+json"


@pytest.fixture(scope="module")
def host(registry_program, tmp_path_factory):
    """A registry in which `library/app` has the tags `1`, and `multi` for an index."""
    with oci_registry(registry_program, tmp_path_factory.mktemp("registry")) as url:
        host = url.split("/")[2]
        api = f"http://{host}/v2/library/app"
        upload = requests.post(f"{api}/blobs/uploads/").headers["Location"]
        requests.put(upload, params={"digest": digest(b"{}")}, data=b"{}").raise_for_status()
        platform = {"os": "linux", "architecture": "arm64"}
        entry = {"mediaType": MANIFEST, "digest": digest(IMAGE), "size": len(IMAGE), "platform": platform}
        index = json.dumps({"schemaVersion": 2, "mediaType": INDEX, "manifests": [entry]})
        for tag, kind, content in (("1", MANIFEST, IMAGE), ("multi", INDEX, index)):
            requests.put(f"{api}/manifests/{tag}", data=content, headers={"Content-Type": kind}).raise_for_status()
        yield host


def write(repo, **images):
    for name, image in images.items():
        repo.write(f"apps/{name}.yaml", deployment(name, "shop", image=image))


def dangling(result):
    return {label for label, entry in result.entries.items() if "dangling" in entry.get("risks", ())}


def test_only_a_new_image_that_is_absent_dangles(repo, host):
    app = f"{host}/library/app"
    write(repo, old=f"{app}:gone")
    branch_off(repo)
    repo.edit("apps/old.yaml", "name: old", "name: old\n  annotations: {a: b}")
    write(repo, tag=f"{app}:1", multi=f"{app}:multi", pinned=f"{app}:gone@{digest(IMAGE)}", short="app:1")
    write(repo, notag=f"{app}:2", nodigest=f"{app}:1@{digest(b'')}", nolatest="app")
    repo.write("apps/release.yaml", helm_release(repo, values={"image": {"repository": app, "tag": "3"}}))
    flags = (*CHECK, "--no-helm", "--mirror", f"oci://docker.io=oci://{host}")

    result = repo.diff(*flags)

    absent = {"Deployment/notag", "Deployment/nodigest", "Deployment/nolatest", "HelmRelease/web"}
    assert dangling(result) == absent
    offline = repo.diff(*flags, "--offline")
    (warning,) = (text for text in messages(offline, "warning") if "--offline" in text)
    assert not dangling(offline) and "app:2" in warning and "app:multi" not in warning


def test_an_image_that_a_chart_completes_is_judged_as_it_is_rendered(repo, host):
    repo.write("charts/web/Chart.yaml", {"apiVersion": "v2", "name": "web", "version": "1.0.0"})
    repo.write("charts/web/templates/web.yaml", deployment("web", "shop", image="{{ .Values.image }}ti"))
    repo.write("apps/release.yaml", helm_release(repo, values={"image": f"{host}/library/app:x"}))
    branch_off(repo)
    for old, new, absent in (("x", "mul", set()), ("mul", "y", {"Deployment/web"})):
        repo.edit("apps/release.yaml", f"app:{old}", f"app:{new}")
        result = repo.diff(*CHECK, "--helm")
        assert (result.code, dangling(result)) == (len(absent), absent), result


def test_registries_that_do_not_say_are_one_warning(repo):
    with Canned() as closed:
        pass
    with Canned() as refusing:
        refusing.answers["/v2/app/manifests/1"] = (403, {}, b"canary-body")
        write(repo, a=f"{closed.address}/app:0")
        branch_off(repo)
        write(repo, a=f"{closed.address}/app:1", b=f"{refusing.address}/app:1")
        result = repo.diff(*CHECK)
    (warning,) = messages(result, "warning")
    assert result.code == 0 and "403" in warning and closed.address in warning and not result.shows("canary-body")


def test_an_image_with_a_secret_or_an_unknown_part_is_not_sent(repo):
    with Registry() as registry:
        repo.write("cluster/vars.yaml", manifest("v1", "Secret", "vars", repo.namespace, data={"TAG": encoded("s3")}))
        sources = [{"kind": "Secret", "name": "vars"}, {"kind": "ConfigMap", "name": "elsewhere"}]
        write(repo, a=f"{registry.address}/web:0")
        branch_off(repo, repo.kustomization(postBuild={"substituteFrom": sources}))
        write(repo, a=f"{registry.address}/web:${{TAG}}", b=f"{registry.address}/web:${{OTHER}}")
        result = repo.diff(*CHECK)
    assert set(result.actions) == {"Deployment/a", "Deployment/b"} and not registry.authorizations


def test_the_users_login_is_exchanged_for_a_token(repo, runtime):
    with Registry() as registry:
        registry.publish(b"", "1")
        registry.challenge = f'Bearer realm="http://{registry.address}/token"'
        (repo.home / ".docker").mkdir()
        (repo.home / ".docker/config.json").write_text(json.dumps({"auths": {registry.address: {"auth": LOGIN}}}))
        assert [Registries(runtime).has(Image(registry.address, "web", tag)) for tag in "12"] == [True, False]


@pytest.mark.parametrize(
    ("text", "image"),
    [
        ("nginx:1.27", ("docker.io", "library/nginx", "1.27")),
        ("index.docker.io/org/app", ("docker.io", "org/app", "")),
        ("registry:5000/app:1", ("registry:5000", "app", "1")),
        ("localhost/app", ("localhost", "app", "")),
        ("app:${TAG}", None),
    ],
)
def test_names_are_completed_as_a_runtime_does(text, image):
    assert Image.parse(text) == image

"""--fetch for OCIRepositories: from a real registry, and from one that misbehaves."""

import base64
import json

import pytest
import requests

from kubectl_fluxdiff.adapters.caches import cache_folder
from kubectl_fluxdiff.adapters.registry import OciRepository
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.sources.checkout import Checkout
from kubectl_fluxdiff.sources.fetcher import Fetcher
from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.errors import FluxdiffError
from tests.support.charts import flux_source, oci_registry
from tests.support.servers import Canned
from tests.support.sources import (
    FLUX_LAYER,
    MANIFEST,
    contents,
    digest,
    oci_manifest,
    packed,
    resolver,
)

AUTH = base64.b64encode(b"reader:canary-password").decode()
TAGS = ("latest", "1.0.0", "1.2.0", "1.3.0-rc.1", "1.3.0-beta.1", "2.0.0")
LAYER = packed({"version": "1"})


@pytest.fixture(scope="module")
def published(registry_program, tmp_path_factory):
    """The URL of a repository with TAGS, and each tag's digest."""
    with oci_registry(registry_program, tmp_path_factory.mktemp("registry")) as url:
        api, digests = f"{url.replace('oci://', 'http://')}/v2/addon", {}
        for tag in TAGS:
            layers = {FLUX_LAYER: packed({"version": tag}), "application/x-extra": packed({"extra": tag})}
            for blob in (b"{}", *layers.values()):
                upload = requests.post(f"{api}/blobs/uploads/").headers["Location"]
                requests.put(upload, params={"digest": digest(blob)}, data=blob).raise_for_status()
            manifest = oci_manifest(layers)
            requests.put(f"{api}/manifests/{tag}", data=manifest, headers={"Content-Type": MANIFEST}).raise_for_status()
            digests[tag] = digest(manifest)
        yield f"{url}/addon", digests


@pytest.fixture
def pull(repo, runtime):
    """Reads an OCIRepository's files, each time as a new run would."""

    def files(url, **spec):
        checkout = Checkout(runtime, repo.root)
        source = flux_source(repo, "OCIRepository", "addon", url=url, insecure=True, **spec)
        return contents(resolver(checkout, source, fetcher=Fetcher(runtime)).tree(ObjectId.of(source)))

    return files


@pytest.fixture
def faulty():
    with Canned() as server:
        server.url = f"oci://{server.address}/addon"
        yield server


def serve(server, layer=LAYER):
    """Publish `layer` as `latest`, and return the paths of the manifest and of the layer."""
    manifest = oci_manifest({FLUX_LAYER: layer})
    paths = f"/v2/addon/manifests/{digest(manifest)}", f"/v2/addon/blobs/{digest(layer)}"
    server.answers["/v2/addon/manifests/latest"] = server.answers[paths[0]] = (200, {}, manifest)
    server.answers[paths[1]] = (200, {}, layer)
    return paths


def log_in(repo, host):
    (repo.home / ".docker").mkdir()
    (repo.home / ".docker/config.json").write_text(json.dumps({"auths": {host: {"auth": AUTH}}}))


@pytest.mark.parametrize(
    ("ref", "expected"),
    [
        ({}, "latest"),
        ({"tag": "1.0.0"}, "1.0.0"),
        ({"semver": "1.x", "tag": "2.0.0"}, "1.2.0"),
        ({"semver": ">=0.0.0-0", "semverFilter": ".*-beta.*"}, "1.3.0-beta.1"),
    ],
)
def test_each_kind_of_ref(published, pull, ref, expected):
    assert pull(published[0], ref=ref) == {"version": expected}


def test_a_digest_beats_the_other_fields(published, pull):
    url, digests = published

    assert pull(url, ref={"digest": digests["1.0.0"], "semver": "*"}) == {"version": "1.0.0"}


@pytest.mark.parametrize("operation", ["extract", "copy"])
def test_a_layer_is_selected_by_its_media_type(published, pull, operation):
    selector = {"mediaType": "application/x-extra", "operation": operation}

    assert pull(published[0], layerSelector=selector) == {"extra": "latest"}


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"ref": {"tag": "9"}}, "HTTP status 404"),
        ({"ref": {"tag": ".."}}, "is not a tag"),
        ({"ref": {"semver": "9.x"}}, "no tag of"),
        ({"ref": {"digest": "../../tags/list"}}, "is not a digest"),
        ({"layerSelector": {"mediaType": "other"}}, "no layer of the type other"),
    ],
)
def test_a_spec_that_leads_nowhere(published, pull, spec, complaint):
    with pytest.raises(FluxdiffError, match=complaint):
        pull(published[0], **spec)


@pytest.mark.parametrize("part", [0, 1], ids=["manifest", "layer"])
def test_content_with_another_digest_is_refused(faulty, pull, part):
    faulty.answers[serve(faulty)[part]] = (200, {}, packed({"version": "forged"}))

    with pytest.raises(FluxdiffError, match="does not have the digest"):
        pull(faulty.url)


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"../out": ""}, "plain, relative paths"),
        ({"/out": ""}, "plain, relative paths"),
        ({"a": "", "a/b": ""}, "both as"),
    ],
)
def test_a_layer_with_a_bad_path_is_refused(faulty, pull, files, complaint):
    serve(faulty, packed(files))

    with pytest.raises(FluxdiffError, match=complaint):
        pull(faulty.url)


def test_a_link_is_skipped(repo, faulty, pull):
    serve(faulty, packed({"version": "1"}, links=[("link", str(repo.home / ".gitconfig"))]))

    assert pull(faulty.url) == {"version": "1"}


@pytest.mark.parametrize(
    ("way", "complaint"), [("unpacked", "unpacks past the limit"), ("sent", "more than the limit")]
)
def test_a_huge_layer_meets_the_limit(faulty, pull, monkeypatch, way, complaint):
    monkeypatch.setattr(limits, "EXTRACTED_BYTES", 1 << 20)
    _, layer = serve(faulty, packed({"zeros": "0" * (2 << 20)}))
    if way == "sent":
        faulty.answers[layer] = (200, {}, bytes(2 << 20))

    with pytest.raises(FluxdiffError, match=complaint):
        pull(faulty.url)


def test_a_digest_is_downloaded_once(faulty, pull):
    ref = {"digest": serve(faulty)[0].rpartition("/")[2]}
    pull(faulty.url, ref=ref)
    faulty.answers.clear()

    assert pull(faulty.url, ref=ref) == {"version": "1"}


def test_a_damaged_cache_is_fetched_again(faulty, pull):
    serve(faulty)
    pull(faulty.url)
    for entry in list(cache_folder("sources").iterdir()):
        entry.write_bytes(packed({"version": "damaged"}))

    assert pull(faulty.url) == {"version": "1"}


def test_the_login_does_not_follow_a_redirect_to_the_layer(repo, faulty, pull):
    _, layer = serve(faulty)
    log_in(repo, faulty.address)
    with Canned() as storage:
        storage.answers["/layer"] = (200, {}, LAYER)
        redirect, challenge = (
            (307, {"Location": f"http://{storage.address}/layer"}, b""),
            (401, {"WWW-Authenticate": "Basic"}, b""),
        )
        faulty.answers[layer] = lambda request: (
            redirect if request.headers["Authorization"] == f"Basic {AUTH}" else challenge
        )

        assert pull(faulty.url) == {"version": "1"}
    assert storage.authorizations == [None]


def test_insecure_does_not_send_the_login_of_an_https_registry_in_the_clear(repo, runtime, faulty, monkeypatch):
    log_in(repo, "registry.example.test")
    monkeypatch.setenv("http_proxy", f"http://{faulty.address}")
    monkeypatch.setenv("https_proxy", f"http://{faulty.address}")
    faulty.answers["http://registry.example.test/v2/addon/tags/list"] = (401, {"WWW-Authenticate": "Basic"}, b"")

    with pytest.raises(FluxdiffError, match="HTTP status 401"):
        OciRepository(runtime, "oci://registry.example.test/addon", repo.home / "none", plain_http=True).tags()
    assert faulty.authorizations == [None, None]

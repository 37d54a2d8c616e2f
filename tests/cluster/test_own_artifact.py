"""--fetch against a cluster whose OCI artifact is built from this repository."""

import json

import pytest

from scripts.testbed import flux_records
from scripts.testbed.manifests import config_map
from tests.support.charts import flux_source
from tests.support.servers import Canned
from tests.support.sources import FLUX_LAYER, digest, oci_manifest, packed


@pytest.mark.parametrize("has_commit", [True, False])
def test_a_lagging_branch_shows_its_edit_and_deletes_nothing(site, has_commit):
    objects = {f"{name}.yaml": config_map(name, site.namespace) for name in ("conf", "landed")}
    site.write("deploy/conf.yaml", objects["conf.yaml"])
    site.commit()
    site.git("branch", "topic")
    site.write("deploy/landed.yaml", objects["landed.yaml"])
    origin = site.commit() if has_commit else f"main@sha1:{'1' * 40}"
    layer = packed({name: site.read(f"deploy/{name}") for name in objects})
    site.git("switch", "--quiet", "topic")
    site.edit("deploy/conf.yaml", "blue", "red")
    annotations = {"org.opencontainers.image.source": site.url, "org.opencontainers.image.revision": origin}
    manifest = json.dumps(json.loads(oci_manifest({FLUX_LAYER: layer})) | {"annotations": annotations}).encode()
    with Canned() as registry:
        registry.answers[f"/v2/app/manifests/{digest(manifest)}"] = (200, {}, manifest)
        registry.answers[f"/v2/app/blobs/{digest(layer)}"] = (200, {}, layer)
        source = flux_source(site, "OCIRepository", "app", url=f"oci://{registry.address}/app", insecure=True)
        site.cluster.apply(source)
        site.cluster.set_status(source, flux_records.source_status(revision := f"latest@{digest(manifest)}"))
        owner = site.kustomization(path="./", sourceRef={"kind": "OCIRepository", "name": "app"})
        site.cluster.record_applied(owner, list(objects.values()), revision)

        result = site.diff("ks", "apps", "--fetch")

    if has_commit:
        assert (result.code, result.actions) == (1, {"ConfigMap/conf": "configured"})
    else:
        assert result.code != 0 and "a commit that this clone lacks" in result.output

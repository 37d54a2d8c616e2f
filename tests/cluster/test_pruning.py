"""What is shown as deleted: only what the controller would delete."""

from scripts.testbed import manifests
from scripts.testbed.manifests import config_map, manifest

K = "kustomize.toolkit.fluxcd.io/"


def test_protected_foreign_and_absent_objects_are_not_deleted(site):
    ns = site.namespace
    marks = {
        "plain": {},
        "protected": {K + "prune": "disabled"},
        "seed": {K + "ssa": "IfNotPresent"},
    }
    site.applied(
        *(
            config_map(name, ns, annotations=marks.get(name))
            for name in (*marks, "off", "foreign", "unlabelled", "gone")
        )
    )
    site.cluster.patch(config_map("foreign", ns), {"metadata": {"labels": {K + "name": "other"}}})
    site.cluster.patch(config_map("unlabelled", ns), {"metadata": {"labels": {K + "namespace": None}}})
    site.cluster.patch(config_map("off", ns), {"metadata": {"annotations": {K + "reconcile": "disabled"}}})
    site.cluster.delete(config_map("gone", ns))
    site.write("apps/.keep", "")
    kept = {f"ConfigMap/{name}": "skipped" for name in ("protected", "off", "foreign", "unlabelled")}
    assert site.diff("apps").actions == kept | {"ConfigMap/plain": "deleted", "ConfigMap/seed": "deleted"}


def test_nothing_is_deleted_without_prune(site):
    site.deploy(config_map("conf", site.namespace), by=site.kustomization(prune=False))
    site.remove("apps/configmap-conf.yaml")
    site.write("apps/.keep", "")
    result = site.diff("apps")
    assert (result.code, result.actions) == (0, {"ConfigMap/conf": "skipped"})


def test_a_new_version_and_an_odd_name_keep_their_identity(site):
    ns = site.namespace
    target = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}, "maxReplicas": 2}
    role = manifest("rbac.authorization.k8s.io/v1", "Role", "system:odd_name", ns, rules=[])
    site.applied(manifest("autoscaling/v1", "HorizontalPodAutoscaler", "web", ns, spec=target), role)
    site.write("apps/all.yaml", manifest("autoscaling/v2", "HorizontalPodAutoscaler", "web", ns, spec=target), role)
    result = site.diff("apps")
    assert len(result.entries) == 2 and not {"created", "deleted", "failed"} & set(result.actions.values())


def test_a_build_that_fails_or_a_folder_that_is_gone_deletes_nothing(site):
    site.deploy(config_map("conf", site.namespace))
    site.write("apps/configmap-conf.yaml", "kind: [\n")
    broken = site.diff("apps")
    assert (broken.code, broken.entries) == (2, {}) and broken.problems[0]["file"] == "apps/configmap-conf.yaml"
    site.write(".sourceignore", "/apps/\n")
    hidden = site.diff("apps")
    assert (hidden.code, hidden.entries) == (2, {}) and "`/apps/`" in hidden.stderr


def test_files_that_only_flux_can_see_are_not_deleted(site):
    site.write("apps/own.yaml", config_map("own", site.namespace))
    site.applied(config_map("own", site.namespace), config_map("included", site.namespace))
    site.cluster.patch(site.source, {"spec": {"include": [{"repository": {"name": "other"}, "toPath": "apps/other"}]}})
    entry = site.diff("apps").entries["ConfigMap/included"]
    assert entry["action"] == "skipped" and "includes files from elsewhere" in entry["message"]


def test_deleting_what_takes_more_along_is_a_warning(site):
    ns = site.namespace
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = manifest("v1", "PersistentVolumeClaim", "data", ns, spec=storage)
    site.applied(
        manifests.namespace(f"{ns}-old"), manifests.custom_resource_definition("Old", f"{ns}.example.test"), claim
    )
    site.write("apps/.keep", "")
    result = site.diff("apps")
    assert list(result.actions.values()) == ["deleted"] * 3
    assert all(words in result.stderr for words in ("everything in it", "every resource of its kind", "volume's data"))

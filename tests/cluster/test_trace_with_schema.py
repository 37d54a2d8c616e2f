"""The folders that we stage for a custom `openapi` schema stay out of a trace."""

from scripts.testbed.manifests import config_map, overlay


def test_trace_names_the_users_files(site):
    ns = site.namespace
    site.write("apps/conf.yaml", config_map("conf", ns))
    site.write("apps/patch.yaml", config_map("conf", ns, {"colour": "red"}))
    site.write("apps/schema.json", '{"definitions": {}}')
    site.write(
        "apps/kustomization.yaml",
        overlay("conf.yaml", openapi={"path": "schema.json"}, patches=[{"path": "patch.yaml"}]),
    )
    site.applied(config_map("conf", ns, {"colour": "red"}))
    said = site.run("trace", "configmap/conf").stdout
    assert "apps/conf.yaml:1" in said and "apps/patch.yaml" in said and ".fluxdiff" not in said

"""The ignore rules of a source that the cluster holds."""

from scripts.testbed.manifests import config_map


def test_the_sources_own_rules_beat_every_file(site):
    site.write("apps/.sourceignore", "!draft.yaml\n")
    site.deploy(config_map("kept", site.namespace))
    site.write("apps/draft.yaml", config_map("draft", site.namespace))
    site.cluster.patch(site.source, {"spec": {"ignore": "draft.yaml"}})
    assert set(site.run("build", "apps").objects) == {"ConfigMap/kept"}

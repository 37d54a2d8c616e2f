"""Against a cluster, Helm's record tells which values are new and what the deployed chart read."""

from scripts.testbed.manifests import config_map
from tests.support.charts import helm_install, helm_release, settings, write_chart
from tests.support.review import changes

RELEASE_FILE = "apps/helmrelease-web.yaml"


def test_a_new_key_and_a_dropped_one_are_named(site):
    values = {"colour": "blue", "old": 1}
    helm_install(site, "web", write_chart(site, settings(colour=".Values.colour")), values)
    site.deploy(helm_release(site, values=values))
    write_chart(site, settings(colour=".Values.color", size=".Values.size"), version="1.1.0")
    site.write(RELEASE_FILE, helm_release(site, values=values | {"sizes": 2}))

    problems = site.diff("--helm").problems

    assert {(problem["message"].partition(": ")[2], problem["file"]) for problem in problems} == {
        ("the chart no longer reads the value colour; did you mean color?", RELEASE_FILE),
        ("the chart never reads the value sizes; did you mean size?", RELEASE_FILE),
    }


def test_what_lookup_finds_is_not_taken_from_the_cache(site):
    helm_install(site, "web", write_chart(site, settings(zone='"none"')), {})
    site.deploy(helm_release(site))
    write_chart(site, settings(zone='(lookup "v1" "ConfigMap" .Release.Namespace "facts").data.zone'), version="1.1.0")
    for zone in ("east", "west"):
        site.cluster.apply(config_map("facts", site.namespace, {"zone": zone}))
        assert changes(site.diff("--helm").entries["ConfigMap/web"]) == {"/data/zone": ("none", zone)}

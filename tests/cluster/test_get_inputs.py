"""`get values`, `get vars` and a chart's defaults, with the specs and values that the cluster has."""

from scripts.testbed.manifests import config_map, secret
from tests.support.charts import helm_install, helm_release, settings, write_chart

CANARY = "Zx9-canary-41"
SOURCES = [{"kind": kind, "name": "more"} for kind in ("ConfigMap", "Secret")]


def rows(result):
    assert result.code == 0 and not result.shows(CANARY), result
    return {item["name"]: (item["value"], item["key"], item["file"]) for item in result.report["items"]}


def test_values_are_the_clusters_and_an_edit_in_the_checkout_is_pointed_out(site):
    release = helm_release(site, values={"size": "large"}, valuesFrom=SOURCES)
    more = config_map("more", site.namespace, {"values.yaml": "size: small\nzone: east\n"})
    site.write("apps/all.yaml", release, more)
    site.applied(release, more)
    site.cluster.apply(secret("more", site.namespace, {"values.yaml": f"login: {CANARY}\n"}))
    site.edit("apps/all.yaml", "large", "huge")

    result = site.run("get", "values", "web", "-o", "json")

    assert rows(result) == {
        "login": ("***", "values.yaml", None),
        "size": ("large", None, "apps/all.yaml"),
        "zone": ("east", "values.yaml", "apps/all.yaml"),
    }
    assert [problem["message"].split()[0] for problem in result.problems] == ["spec.values.size"]


def test_a_secret_that_may_not_be_read_is_not_taken_for_absent(site):
    site.cluster.apply(config_map("more", site.namespace, {"zone": "east"}))
    site.cluster.apply(secret("more", site.namespace, {"login": CANARY}))
    site.cluster.apply(site.kustomization(postBuild={"substituteFrom": SOURCES}))
    site.grant(["get", "list"], ["configmaps", "kustomizations", "gitrepositories"])

    admin, viewer = (site.run("get", "vars", "apps", "-o", "json", *flags) for flags in ((), ("--context", "viewer")))

    assert rows(admin) == {"login": ("***", "login", None), "zone": ("east", "zone", None)}
    assert list(rows(viewer)) == ["zone"] and "you may not read Secret" in viewer.stderr


def test_with_helm_a_default_has_its_line_while_the_checkout_has_the_deployed_value(site):
    chart = write_chart(site, settings(mode=".Values.mode", size=".Values.size"), values={"mode": "calm", "size": "s"})
    site.write("apps/release.yaml", release := helm_release(site))
    site.applied(release)
    helm_install(site, "web", chart, {})
    labels = {"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": site.namespace}
    site.cluster.patch(config_map("web", site.namespace), {"metadata": {"labels": labels}})
    site.edit("charts/web/values.yaml", "size: s", "size: xl")

    result = site.run("trace", "cm/web", "--helm", "--field=data.mode", "--field=data.size", "-o", "json")

    mode, size = (trace["field"]["steps"][0] for trace in result.report["traces"])
    assert site.read(mode["file"]).splitlines()[mode["line"] - 1] == "mode: calm"
    assert size["value"] == "s" and "file" not in size

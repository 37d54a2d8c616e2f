"""The table of charts and the risk `major`, against a cluster."""

from tests.support.charts import flux_source, helm_release


def test_a_source_that_goes_back_is_marked_and_its_release_is_listed(site):
    source = flux_source(site, "OCIRepository", "web", url="oci://charts.example.test/web", ref={"tag": "2.0.0"})
    site.deploy(source, helm_release(site, chartRef={"kind": "OCIRepository", "name": "web"}))
    site.edit("apps/ocirepository-web.yaml", "2.0.0", "1.9.0")
    result = site.diff("apps", "--no-helm")
    assert [(chart["from"], chart["to"]) for chart in result.report["charts"]] == [("2.0.0", "1.9.0")]
    assert result.entries["OCIRepository/web"]["risks"] == ["major"]
    assert "charts" not in site.diff("apps", "--no-helm", "--cause", "drift").report

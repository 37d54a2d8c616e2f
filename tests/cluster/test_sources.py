"""Against a cluster: a branch that lags, and sources that stay at the revision in their status."""

from scripts.testbed import flux_records
from scripts.testbed.manifests import config_map, flux_kustomization, git_repository, secret
from tests.conformance.git_server import GitServer
from tests.support.charts import flux_source, helm_release
from tests.support.review import messages
from tests.support.servers import Canned
from tests.support.sources import FLUX_LAYER, Upstream, digest, oci_manifest, packed

CANARY = "canary-of-a-lagging-branch"


def lag(site):
    """Main gains `theirs` and is applied. The branch `topic`, which began before, removes `dropped`."""
    ns = site.namespace
    old = [config_map("mine", ns), config_map("dropped", ns)]
    site.deploy(*old)
    site.git("branch", "topic")
    site.deploy(*old, secret("theirs", ns, {"key": CANARY}))
    site.git("switch", "--quiet", "topic")
    site.remove("apps/configmap-dropped.yaml")
    site.commit("Drop a ConfigMap")


def test_a_branch_that_lags_is_diffed_as_merged(site):
    lag(site)

    result = site.diff("ks", "apps", "--path", "apps")

    assert result.actions == {"ConfigMap/dropped": "deleted"}
    assert "1 commit behind main" in messages(result, "warning")[0]


def test_no_merge_serves_a_roll_back(site):
    lag(site)

    assert site.diff("ks", "apps", "--no-merge").actions == {"ConfigMap/dropped": "deleted", "Secret/theirs": "deleted"}


def test_a_conflict_deletes_only_what_the_branch_removed(site):
    lag(site)
    site.write("apps/secret-theirs.yaml", config_map("ours", site.namespace))

    result = site.diff("ks", "apps")

    assert result.actions == {"ConfigMap/dropped": "deleted", "ConfigMap/ours": "created", "Secret/theirs": "skipped"}
    assert "conflict in apps/secret-theirs.yaml" in messages(result, "warning")[0]
    assert not result.shows(CANARY)


def test_without_the_commit_only_what_the_branch_removed_is_deleted(site):
    lag(site)
    site.cluster.record_applied(
        site.kustomization("newer"), [config_map("newer", site.namespace)], "main@sha1:" + "1" * 40
    )
    site.cluster.set_status(site.source, flux_records.source_status("main@sha1:" + "1" * 40))
    site.git("update-ref", "refs/remotes/origin/main", "main~1")

    result = site.diff("-n", site.namespace)

    assert result.actions == {"ConfigMap/dropped": "deleted", "Secret/theirs": "skipped"}
    assert "git lacks the source's commit 111111111111" in messages(result, "warning")[0]
    assert result.code == 1


def test_another_branch_stays_at_the_revision_in_its_status(site):
    source = git_repository("tenant", site.namespace, site.url, ref={"branch": "tenant"})
    site.cluster.apply(source)
    tenant = flux_kustomization("tenant", site.namespace, "tenant")
    site.cluster.set_status(
        source, flux_records.source_status(site.deploy(config_map("conf", site.namespace), by=tenant))
    )
    site.write("tenant/configmap-conf.yaml", config_map("not-fetched-yet", site.namespace))
    site.commit()
    site.git("branch", "tenant")

    result = site.diff("ks", "tenant")

    assert (result.code, result.actions) == (0, {})


def test_a_source_that_points_itself_at_another_branch_is_not_followed_there(site):
    site.deploy(site.source)
    site.git("branch", "next")
    site.edit("apps/gitrepository-fleet.yaml", "branch: main", "branch: next")

    result = site.diff("ks", "apps")

    assert result.actions == {"GitRepository/fleet": "configured"}
    assert "will follow the branch next" in messages(result, "warning")[0]


def test_a_fetched_branch_stays_at_its_status_until_the_checkout_changes_its_ref(site, tmp_path):
    ns = site.namespace
    with GitServer(tmp_path / "served") as server:
        upstream = Upstream(server, "addon")
        upstream.write("addon/conf.yaml", config_map("old", ns))
        revision = upstream.commit()
        upstream.write("addon/conf.yaml", config_map("new", ns))
        upstream.release("v2")
        source = git_repository("addon", ns, upstream.url)
        site.deploy(source)
        site.cluster.set_status(source, flux_records.source_status(revision))
        site.cluster.record_applied(flux_kustomization("addon", ns, "addon"), [config_map("old", ns)], revision)
        untouched = site.diff("ks", "addon", "--fetch")
        site.edit("apps/gitrepository-addon.yaml", "branch: main", "tag: v2")
        bumped = site.diff("ks", "addon", "--fetch")

    assert (untouched.code, untouched.actions) == (0, {})
    assert (bumped.actions, bumped.problems) == ({"ConfigMap/new": "created", "ConfigMap/old": "deleted"}, [])


def test_an_oci_tag_stays_at_the_digest_in_its_status(site):
    conf = config_map("conf", site.namespace)
    layer = packed({"addon/conf.yaml": site.write("conf.yaml", conf).read_text()})
    manifest = oci_manifest({FLUX_LAYER: layer})
    with Canned() as registry:
        registry.answers[f"/v2/addon/manifests/{digest(manifest)}"] = (200, {}, manifest)
        registry.answers[f"/v2/addon/blobs/{digest(layer)}"] = (200, {}, layer)
        source = flux_source(site, "OCIRepository", "addon", url=f"oci://{registry.address}/addon", insecure=True)
        site.cluster.apply(source)
        site.cluster.set_status(source, flux_records.source_status(revision := f"latest@{digest(manifest)}"))
        addon = site.kustomization("addon", sourceRef={"kind": "OCIRepository", "name": "addon"})
        site.cluster.record_applied(addon, [conf], revision)

        result = site.diff("ks", "addon", "--fetch")

    assert (result.code, result.entries["ConfigMap/conf"]["action"]) == (0, "unchanged")


def test_without_the_commit_a_chart_in_the_checkout_is_not_rendered(site):
    site.write("chart/Chart.yaml", {"apiVersion": "v2", "name": "web", "version": "1.0.0"})
    site.write("chart/templates/conf.yaml", config_map("of-the-chart", site.namespace))
    site.deploy(helm_release(site, "web", chart="./chart"))
    site.cluster.set_status(site.source, flux_records.source_status("main@sha1:" + "1" * 40))

    result = site.diff("ks", "apps", "--helm")

    assert result.actions == {}
    assert "its files may be older than the cluster's" in " ".join(messages(result, "warning"))

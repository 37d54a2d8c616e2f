"""Against a cluster, a remote base that cannot be reached deletes nothing and passes no gate."""

from scripts.testbed.manifests import config_map, overlay
from tests.support.servers import Canned


def test_an_edit_beside_a_base_that_cannot_be_reached_is_not_judged(site):
    with Canned() as closed:
        pass
    site.write("apps/conf.yaml", own := config_map("conf", site.namespace))
    site.write("apps/kustomization.yaml", overlay("conf.yaml", f"http://{closed.address}/remote.yaml"))
    site.applied(own, config_map("remote", site.namespace))
    site.edit("apps/conf.yaml", "blue", "red")

    result = site.diff("apps", "--fail-on", "data-loss")

    assert (result.code, result.actions, result.report.get("unjudged")) == (1, {}, ["apps/conf.yaml"]), result


def test_an_object_that_moves_beside_such_a_base_is_not_deleted(site):
    with Canned() as closed:
        pass
    kept, moved, stays = (config_map(name, site.namespace) for name in ("kept", "moved", "stays"))
    site.deploy(kept, moved)
    site.deploy(stays, by=site.kustomization("other"))
    site.git("mv", "apps/configmap-moved.yaml", "other")
    listed = ("configmap-stays.yaml", "configmap-moved.yaml", f"http://{closed.address}/remote.yaml")
    site.write("other/kustomization.yaml", overlay(*listed))

    result = site.diff()

    assert (result.code, result.actions) == (1, {"ConfigMap/moved": "skipped"}), result

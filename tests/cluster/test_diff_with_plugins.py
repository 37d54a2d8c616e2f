"""A kustomize plugin in a diff against the cluster."""

from scripts.testbed.manifests import encoded, manifest
from tests.offline.test_plugins import ENABLE, PATCHED, with_example


def test_a_diff_runs_the_plugin_and_shows_no_value(site):
    with_example(site)
    live = manifest("v1", "Secret", "app-secrets", site.namespace, data={"password": encoded("an-older-password")})
    site.applied(live, by=site.kustomization(path="./overlays/dev", targetNamespace=site.namespace))

    refused, result = site.diff("apps"), site.diff("apps", ENABLE)

    assert (refused.code, refused.actions) == (2, {})
    assert (result.code, result.actions) == (1, {"Secret/app-secrets": "configured"})
    assert not any(map(result.shows, ["an-older-password", *PATCHED.values()]))

"""What a diff says of the cluster's own state: failures, suspensions, other managers and the server's warnings."""

import pytest

from scripts.testbed.manifests import (
    config_map,
    custom_resource_definition,
    deployment,
    manifest,
    namespace,
    secret,
    volume_claim,
)
from tests.support.proxy import FaultProxy, answer
from tests.support.review import changes, messages


def diff(site, *arguments):
    return site.diff("-n", site.namespace, *arguments)


def not_ready(message):
    condition = {"type": "Ready", "status": "False", "reason": "Failed", "message": message}
    return {"conditions": [condition | {"lastTransitionTime": "2026-01-02T03:04:05Z"}]}


@pytest.mark.parametrize("failing", ["owner", "source"])
def test_what_is_not_ready_now_is_named_with_its_message(site, failing):
    site.deploy(config_map("conf", site.namespace))
    site.cluster.set_status(site.source if failing == "source" else site.kustomization(), not_ready("no such thing"))
    assert [m for m in messages(diff(site), "warning") if m.endswith("is not Ready now: no such thing")]


def test_a_failure_does_not_show_a_secret_that_the_run_cannot_know(site):
    apps = site.kustomization(postBuild={"substituteFrom": [{"kind": "Secret", "name": "variables"}]})
    site.cluster.apply(secret("variables", site.namespace, {"TOKEN": "rotated-since"}))
    site.deploy(config_map("conf", site.namespace), by=apps)
    site.cluster.set_status(apps, not_ready("dry-run failed for host Zx9-canary-41"))
    result = diff(site)
    assert "is not Ready now" in result.output and not result.shows("Zx9-canary-41")


def test_a_suspended_parent_leaves_a_hotfix_of_its_child(site):
    child, root = site.kustomization(), site.kustomization("cluster")
    site.write("apps/web.yaml", deployment("web", site.namespace, image="example.test/app:1"))
    site.deploy(root, child, by=root)
    site.cluster.patch(root, {"spec": {"suspend": True}}, "flux")
    site.applied(deployment("web", site.namespace, image="example.test/app:hotfix"))
    images = [{"name": "example.test/app", "newTag": "hotfix"}]
    site.cluster.patch(child, {"spec": {"images": images}}, "kubectl-patch")
    result = diff(site, "ks", "apps")
    assert (result.code, result.actions) == (0, {})
    assert "cluster is suspended: a new spec waits" in messages(result, "warning")[0]


def test_the_change_that_starts_a_fight_shows_both_contents(site):
    site.deploy(config_map("settings", site.namespace))
    site.deploy(config_map("other", site.namespace), by=site.kustomization("tenants"))
    site.write("tenants/settings.yaml", config_map("settings", site.namespace, {"colour": "red"}))
    result = diff(site)
    assert (result.code, changes(result.entries["ConfigMap/settings"])["/data/colour"]) == (1, ("blue", "red"))


def test_a_fight_over_labels_alone_is_no_change_until_one_owner_drops_the_object(site):
    site.deploy(config_map("shared", site.namespace), config_map("other", site.namespace))
    site.deploy(config_map("shared", site.namespace), by=site.kustomization("tenants"))
    assert diff(site).actions == {}
    site.remove("apps/configmap-shared.yaml")
    assert diff(site).actions == diff(site, "ks", "apps").actions == {"ConfigMap/shared": "moved"}


def test_data_loss_follows_owner_references_down_to_claims(site):
    group = f"{site.namespace}.example.test"
    site.cluster.apply(custom_resource_definition("Database", group))
    database = manifest(f"{group}/v1", "Database", "orders", site.namespace, spec={})
    site.deploy(database, config_map("conf", site.namespace), config_map("stays", site.namespace))
    owner = site.cluster.get(database)
    for obj in (config_map("between", site.namespace), volume_claim("data", site.namespace)):
        reference = {key: owner[key] for key in ("apiVersion", "kind")}
        obj["metadata"]["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
        owner = site.cluster.apply(obj, "database-operator")
    site.remove("apps/database-orders.yaml")
    site.remove("apps/configmap-conf.yaml")
    entries = diff(site).entries
    assert entries["Database/orders"]["riskReasons"]["data-loss"].endswith(f"{site.namespace}/data")
    assert "risks" not in entries["ConfigMap/conf"]


def test_what_flux_bootstrap_applied_too_is_not_drift(site):
    site.cluster.apply(conf := config_map("conf", site.namespace), "flux")
    site.deploy(conf)
    site.edit("apps/configmap-conf.yaml", "blue", "red")
    assert diff(site).entries["ConfigMap/conf"]["cause"] == "checkout"


def test_the_servers_warnings_are_shown_for_what_changes(site):
    site.cluster.apply(namespace(site.namespace, labels={"pod-security.kubernetes.io/enforce": "restricted"}))
    site.deploy(deployment("old", site.namespace))
    site.write("apps/new.yaml", deployment("new", site.namespace))
    (warning,) = messages(diff(site, "--exhaustive"), "warning")
    assert warning.startswith(f'Deployment/{site.namespace}/new: the server warns: would violate PodSecurity "restr')


def test_a_variable_is_a_stall_only_if_the_applied_revision_had_it_set(site):
    apps = site.kustomization(postBuild={"substitute": {"OTHER": "x"}})
    site.write("apps/conf.yaml", config_map("conf", site.namespace, {"colour": "blue", "old": "a${NEVER}"}))
    site.applied(config_map("conf", site.namespace, {"colour": "blue", "old": "a"}), by=apps)
    site.edit("apps/conf.yaml", "blue", "red")
    assert diff(site).code == 1
    site.edit("apps/conf.yaml", "red", "a${NEW}")
    assert messages(diff(site), "error") == ["the variable ${NEW} is not set; set it or give it a default"]


def test_what_is_forbidden_is_counted_in_one_line(site):
    site.deploy(config_map("conf", site.namespace), *(secret(name, site.namespace, {"a": "b"}) for name in "ab"))
    site.grant(["get", "list"], groups=["kustomize.toolkit.fluxcd.io", "source.toolkit.fluxcd.io"])
    site.grant(["get", "list"], ["configmaps"])
    result = site.run("diff", "ks", "apps", "--context", "viewer")
    (line,) = (line for line in result.output.splitlines() if "Secret" in line or "secret" in line)
    assert result.code == 2 and "you may not read 2 Secrets" in line


@pytest.mark.parametrize("status", [429, 500])
def test_a_server_in_trouble_says_nothing_of_flux(site, status):
    site.deploy(*(config_map(name, site.namespace) for name in ("unlucky", "edited", "dropped")))
    for name in ("unlucky", "edited"):
        site.edit(f"apps/configmap-{name}.yaml", "blue", "red")
    site.remove("apps/configmap-dropped.yaml")
    with FaultProxy(site.cluster) as proxy:
        proxy.kubeconfig(site.kubeconfig, like=site.kubeconfig)
        proxy.on("PATCH", "unlucky", answer(status))
        proxy.on("DELETE", "dropped", answer(status))
        result = diff(site)
    expected = {"ConfigMap/unlucky": "failed", "ConfigMap/edited": "configured", "ConfigMap/dropped": "deleted"}
    assert (result.code, result.actions) == (2, expected)
    assert "held up" not in result.output and "Flux stops" not in result.output


def test_an_instance_with_the_default_interval_is_unchanged(site):
    sync = {"kind": "GitRepository", "url": site.url, "ref": "refs/heads/main", "path": "apps", "name": "synced"}
    spec = {"distribution": {"version": "2.x", "registry": "example.test"}, "sync": sync}
    instance = manifest("fluxcd.controlplane.io/v1", "FluxInstance", "flux", site.namespace, spec=spec)
    site.deploy(instance)
    site.cluster.patch(instance, {"spec": {"sync": {"interval": "1m"}}}, "defaults")
    entries = [{"id": f"{site.namespace}_synced_source.toolkit.fluxcd.io_GitRepository", "v": "v1"}]
    site.cluster.set_status(instance, {"inventory": {"entries": entries}})
    try:
        assert diff(site).entries["GitRepository/synced"]["action"] == "unchanged"
    finally:
        site.cluster.delete(instance)

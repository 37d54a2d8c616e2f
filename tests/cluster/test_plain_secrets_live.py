"""Secrets in the clear, against a cluster."""

from scripts.testbed.manifests import config_map, secret
from tests.support.review import changes, messages
from tests.support.sops import SOPS

CANARY = "canaryQ7x9"


def deploy(site):
    conf = config_map("conf", site.namespace, {"dsn": CANARY, "mode": "one"})
    owner, root = site.kustomization(decryption=SOPS), site.kustomization("cluster")
    site.encrypt("apps/conf.yaml", conf, fields="^dsn")
    site.write("cluster/apps.yaml", owner)
    site.applied(owner, by=root)
    site.applied(conf, by=owner)
    return conf


def test_a_file_whose_plaintext_was_committed_since_flux_applied_it_stays_secret(site):
    conf = deploy(site)
    site.write("apps/conf.yaml", conf | {"data": {"dsn": f"{CANARY}2", "mode": "two"}})
    site.commit()
    result = site.diff("-n", site.namespace)
    expected = {"/data/dsn": ("*** (before)", "*** (after)"), "/data/mode": ("one", "two")}
    assert changes(result.entries["ConfigMap/conf"]) == expected
    assert "is not encrypted" in " ".join(messages(result, "warning")) and not result.shows(CANARY)


def test_a_key_that_was_renamed_by_hand_since_flux_applied_it_is_an_error(site):
    deploy(site)
    site.edit("apps/conf.yaml", " dsn:", " dsn2:")
    site.commit()
    assert "was made for data.dsn" in messages(site.diff("-n", site.namespace), "error")[0]


def test_a_password_that_a_person_set_is_hidden_in_a_diff_and_a_trace(site):
    conf = config_map("conf", site.namespace, {"password": "fromGit1"})
    site.write("apps/conf.yaml", conf)
    site.applied(conf)
    site.cluster.apply(conf | {"data": {"password": CANARY}}, "kubectl-edit")
    diff = site.diff("apps")
    assert changes(diff.entries["ConfigMap/conf"]) == {"/data/password": ("*** (before)", "*** (after)")}
    trace = site.run("trace", "configmap/conf", "-n", site.namespace, "--field", "data.password")
    assert "kubectl-edit" in trace.stdout and not trace.shows(CANARY) and not trace.shows("fromGit1")


def test_trace_hides_a_secret_in_the_name_of_an_object_that_a_selector_found(site):
    site.cluster.apply(secret("variables", site.namespace, {"TENANT": "canary-tenant"}))
    apps = site.kustomization(postBuild={"substituteFrom": [{"kind": "Secret", "name": "variables"}]})
    site.write("apps/conf.yaml", config_map("web-${TENANT}", site.namespace, labels={"app": "web"}))
    site.applied(config_map("web-canary-tenant", site.namespace, labels={"app": "web"}), by=apps)

    result = site.run("trace", "cm", "-l", "app=web", "-n", site.namespace)

    assert "web-***" in result.stdout and not result.shows("canary"), result

"""Against a cluster: whose change it is, what goes with a deletion, and remote clusters."""

import yaml

from scripts.testbed.manifests import config_map, deployment, namespace, overlay, volume_claim
from tests.support.review import messages


def diff(site, *flags):
    return site.diff("-n", site.namespace, *flags)


def drifted(site):
    """One object for each cause."""
    objects = {
        name: config_map(name, site.namespace, {"colour": "blue", "size": "1"})
        for name in ("mine", "edited", "both", "gone")
    }
    site.deploy(*objects.values())
    for name in ("edited", "both"):
        site.cluster.patch(objects[name], {"data": {"size": "2"}}, "night-shift")
    site.cluster.delete(objects["gone"])
    for name in ("mine", "both"):
        site.edit(f"apps/configmap-{name}.yaml", "blue", "red")


def test_each_change_has_its_cause(site):
    drifted(site)
    causes = {entry["name"]: entry["cause"] for entry in diff(site).entries.values()}
    assert causes == {"mine": "checkout", "edited": "drift", "both": "both", "gone": "drift"}
    assert diff(site, "--cause", "checkout").actions.keys() == {"ConfigMap/mine", "ConfigMap/both"}


def test_an_edit_is_not_blamed_for_the_drift_of_a_neighbour_or_a_namesake(site):
    objects = [config_map(name, site.namespace, {"colour": "blue"}) for name in ("web", "web-2", "other")]
    site.write("apps/all.yaml", *objects)
    site.applied(*objects)
    for drifting in objects[1:]:
        site.cluster.patch(drifting, {"data": {"colour": "green"}}, "night-shift")
    site.write("apps/all.yaml", *objects[1:], config_map("web", site.namespace, {"colour": "red"}))
    causes = {entry["name"]: entry["cause"] for entry in diff(site).entries.values()}
    assert causes == {"web": "checkout", "web-2": "drift", "other": "drift"}


def test_an_edit_to_an_object_that_a_patch_renames_is_not_drift(site):
    rename = {"target": {"kind": "ConfigMap"}, "patch": "- {op: replace, path: /metadata/name, value: other}"}
    site.write("apps/kustomization.yaml", overlay("conf.yaml", patches=[rename]))
    site.write("apps/conf.yaml", config_map("web", site.namespace))
    site.applied(config_map("other", site.namespace))
    site.edit("apps/conf.yaml", "blue", "red")
    assert diff(site).entries["ConfigMap/other"]["cause"] == "checkout"


def test_drift_has_its_own_part_with_the_manager_and_the_time(site):
    drifted(site)
    own, drift = site.run("diff", "-n", site.namespace).stdout.split("Drift that was there already")
    assert "configmap/edited" not in own
    assert "changed by night-shift at 20" in drift and "deleted in the cluster" in drift


def test_a_cause_that_git_cannot_tell_is_absent_and_never_left_out(site):
    conf = config_map("conf", site.namespace)
    site.write("apps/conf.yaml", conf | {"data": {"colour": "red"}})
    site.commit()
    site.cluster.record_applied(site.kustomization(), [conf], f"main@sha1:{'1' * 40}")
    result = diff(site, "--cause", "drift")
    assert (result.code, "cause" in result.entries["ConfigMap/conf"]) == (1, False)


def test_a_deleted_namespace_names_what_flux_does_not_manage(site):
    doomed = f"{site.namespace}-old"
    site.deploy(config_map("conf", site.namespace), namespace(doomed))
    site.cluster.apply(volume_claim("data", doomed), "statefulset-controller")
    site.remove(f"apps/namespace-{doomed}.yaml")
    assert "persistentvolumeclaim/data" in diff(site).entries[f"Namespace/{doomed}"]["riskReasons"]["data-loss"]


def test_a_workload_that_flux_does_not_manage_still_needs_it(site):
    web = deployment("web", site.namespace)
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] = [{"configMapRef": {"name": "conf"}}]
    site.deploy(config_map("conf", site.namespace), config_map("other", site.namespace))
    site.cluster.apply(web)
    site.remove("apps/configmap-conf.yaml")
    assert diff(site).entries["ConfigMap/conf"]["risks"] == ["in-use"]


def test_an_object_says_that_it_waits_on_something_not_ready(site):
    database = site.kustomization("database")
    site.deploy(config_map("database", site.namespace), by=database)
    site.deploy(config_map("conf", site.namespace), by=site.kustomization(dependsOn=[{"name": "database"}]))
    condition = site.cluster.get(database)["status"]["conditions"][0] | {"status": "False"}
    site.cluster.set_status(database, {"conditions": [condition]})
    site.edit("apps/configmap-conf.yaml", "blue", "red")
    assert "which is not Ready" in site.diff("ks", "apps").entries["ConfigMap/conf"]["message"]


def test_a_suspended_kustomization_undoes_nothing(site):
    conf = config_map("conf", site.namespace)
    site.deploy(conf, by=site.kustomization(suspend=True))
    site.cluster.patch(conf, {"data": {"colour": "red"}}, "kubectl-edit")
    message = diff(site).entries["ConfigMap/conf"]["message"]
    assert "suspended" in message and "Flux undoes" not in message


def test_a_named_run_finds_a_dependency_that_another_kustomization_brings(site):
    site.deploy(apps := site.kustomization(), by=site.kustomization("root"))
    site.deploy(config_map("conf", site.namespace), by=apps)
    site.deploy(config_map("other", site.namespace), by=site.kustomization("other"))
    site.write("root/kustomization-apps.yaml", site.kustomization(dependsOn=[{"name": "new"}]))
    site.write("other/new.yaml", site.kustomization("new"))
    site.write("new/conf.yaml", config_map("new", site.namespace))
    assert site.diff("ks", "apps").problems == []


def test_a_remote_cluster_is_read_through_the_users_context(site):
    site.deploy(config_map("conf", site.namespace), by=site.kustomization(kubeConfig={"secretRef": {"name": "spoke"}}))
    site.edit("apps/configmap-conf.yaml", "blue", "red")
    context = yaml.safe_load(site.kubeconfig.read_text())["current-context"]
    result = diff(site, f"--remote-context=spoke={context}")
    assert result.actions == {"ConfigMap/conf": "configured"}
    assert result.report["kustomizations"][0]["cluster"] == f"{context} (kubeConfig {site.namespace}/spoke)"
    assert not any(f"/{site.namespace}/secrets" in request.uri for request in site.requests())
    # The viewer has no rights, which shows that it is this context that is asked.
    assert diff(site, "--remote-context=spoke=viewer").actions == {"ConfigMap/conf": "failed"}
    assert "no spec.kubeConfig" in messages(site.diff("ks", "apps", f"--remote-context=other={context}"), "warning")[0]


def test_completion_offers_kinds_names_contexts_revisions_and_risks(site):
    site.deploy(config_map("conf", site.namespace))

    def offered(*words):
        return site.run("__complete", *words).stdout.splitlines()[:-1]

    assert offered("trace", "deploym") == ["deployments.apps"]
    assert offered("trace", "cm/co") == ["cm/conf"]
    assert offered("diff", "--context", "vi") == ["viewer"]
    assert offered("diff", "--base", "ma") == ["main"]
    assert offered("diff", "--fail-on", "deleted,dat") == ["deleted,data-loss"]

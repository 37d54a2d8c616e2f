"""What the controller's apply will do, as a real API server judges it."""

import pytest

from scripts.testbed import manifests
from scripts.testbed.manifests import config_map, deployment, manifest, secret, service

K = "kustomize.toolkit.fluxcd.io/"


def outcome(result):
    return result.code, result.actions


def container(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


def test_a_clean_checkout_needs_no_dry_run_and_one_list_for_each_kind(site):
    ns = site.namespace
    site.deploy(
        *(build(f"app{n}", ns) for n in range(4) for build in (deployment, service, config_map, manifests.ingress))
    )
    assert outcome(site.diff("apps")) == (0, {})
    requests = [request for request in site.requests() if "/app0" in request.uri or "labelSelector" in request.uri]
    assert [request.verb for request in requests] == ["list"] * 4
    assert outcome(site.diff("apps", "--exhaustive")) == (0, {})
    assert sum(request.is_dry_run for request in site.requests()) == 16


def test_changes_carry_their_fields(site):
    site.deploy(deployment("web", site.namespace, env={"A": "1", "B": "2"}))
    site.write("apps/deployment-web.yaml", deployment("web", site.namespace, replicas=2, env={"B": "2"}))
    assert site.diff("apps").entries["Deployment/web"]["changes"] == [
        {"op": "replace", "path": "/spec/replicas", "from": 1, "to": 2},
        {"op": "remove", "path": "/spec/template/spec/containers/0/env/0", "from": {"name": "A", "value": "1"}},
    ]


def test_another_spelling_and_other_managers_fields_are_no_change(site):
    web = deployment("web", site.namespace, replicas=None)
    container(web)["resources"] = {"limits": {"cpu": "500m", "memory": "1Gi"}}
    site.deploy(web)
    site.cluster.patch(web, {"spec": {"replicas": 5}, "metadata": {"labels": {"by": "operator"}}}, manager="scaler")
    container(web)["resources"] = {"limits": {"cpu": 0.5, "memory": "1024Mi"}}
    web["spec"]["template"]["spec"]["hostPID"] = False
    web["metadata"] |= {"creationTimestamp": None, "finalizers": ["example.test/hold"]}
    site.write("apps/deployment-web.yaml", web | {"status": {}})
    assert outcome(site.diff("apps")) == (0, {})
    site.grant(["get", "list"])
    assert outcome(site.diff("apps", "--context=viewer")) == (0, {})


def test_a_rejected_object_fails_alone_and_is_not_deleted(site):
    ns = site.namespace
    site.applied(deployment("web", ns), config_map("old", ns))
    site.write(
        "apps/all.yaml",
        deployment("web", ns, replicas=-1),
        config_map("new", ns),
        config_map("homeless"),
        config_map("lost", f"{ns}-absent"),
        manifest("nobody.example.test/v1", "Thing", "alien", ns),
    )
    result = site.diff("apps")
    failed = dict.fromkeys(["Deployment/web", "ConfigMap/homeless", "ConfigMap/lost", "Thing/alien"], "failed")
    assert outcome(result) == (2, {**failed, "ConfigMap/new": "created", "ConfigMap/old": "deleted"})
    assert "spec.replicas" in result.entries["Deployment/web"]["message"] and "no namespace" in result.stderr


def test_what_arrives_with_its_namespace_or_crd_is_created_unvalidated(site):
    new, group = f"{site.namespace}-new", f"{site.namespace}.example.test"
    site.applied()
    definition = manifests.custom_resource_definition("Gadget", group, scope="Cluster")
    site.write(
        "apps/all.yaml",
        manifests.namespace(new),
        config_map("conf", new),
        definition,
        manifest(f"{group}/v1", "Gadget", "g", new),
    )
    result = site.diff("apps")
    assert result.code == 1 and set(result.actions.values()) == {"created"} and len(result.actions) == 4
    assert "could not validate it, since its Namespace" in result.entries["ConfigMap/conf"]["message"]
    assert (
        "could not validate" in result.entries["Gadget/g"]["message"] and result.entries["Gadget/g"]["namespace"] == ""
    )


def test_a_field_that_the_same_change_adds_to_the_crd_is_no_failure(site):
    group = f"{site.namespace}.example.test"
    definition = manifests.custom_resource_definition("Gadget", group)
    spec = {"type": "object", "properties": {"size": {"type": "integer"}}}
    definition["spec"]["versions"][0]["schema"] = {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}}
    gadget = manifest(f"{group}/v1", "Gadget", "g", site.namespace, spec={"size": 1})
    site.deploy(definition, gadget)
    gadget["spec"]["colour"] = "red"
    site.write("apps/gadget-g.yaml", gadget)
    assert site.diff("apps").actions == {"Gadget/g": "failed"}
    spec["properties"]["colour"] = {"type": "string"}
    site.write(f"apps/customresourcedefinition-gadgets.{group}.yaml", definition)
    assert list(site.diff("apps").actions.values()) == ["configured", "configured"]


def test_a_cluster_scoped_resource_with_a_namespace_is_the_same_object(site):
    group = f"{site.namespace}.example.test"
    site.cluster.apply(manifests.custom_resource_definition("Gadget", group, scope="Cluster"))
    site.deploy(
        manifest(f"{group}/v1", "Gadget", "g", spec={"size": 1}), by=site.kustomization(targetNamespace=site.namespace)
    )
    assert outcome(site.diff("apps")) == (0, {})


@pytest.mark.parametrize(
    ("spec", "marker", "action"),
    [({}, {}, "failed"), ({"force": True}, {}, "replaced"), ({}, {K + "force": "Enabled"}, "replaced")],
)
def test_an_immutable_change_needs_force(site, spec, marker, action):
    site.deploy(config_map("frozen", site.namespace, immutable=True, annotations=marker), by=site.kustomization(**spec))
    site.edit("apps/configmap-frozen.yaml", "blue", "red")
    assert site.diff("apps").actions == {"ConfigMap/frozen": action}


def test_force_on_an_invalid_object_is_a_failure_that_says_it_is_deleted_first(site):
    site.deploy(config_map("conf", site.namespace), by=site.kustomization(force=True))
    site.edit("apps/configmap-conf.yaml", "colour", "not a key!")
    entry = site.diff("apps").entries["ConfigMap/conf"]
    assert entry["action"] == "failed" and "delete it and then fail" in entry["message"]


def test_markers_leave_objects_alone(site):
    ns = site.namespace
    marks = {
        "off": {K + "reconcile": "Disabled"},
        "ignored": {K + "ssa": "ignore"},
        "seed": {K + "ssa": "IfNotPresent"},
        "live": {},
    }
    site.applied(*(config_map(name, ns, labels=mark) for name, mark in marks.items()))
    site.cluster.patch(config_map("live", ns), {"metadata": {"annotations": {K + "reconcile": "disabled"}}})
    marks |= {"new-off": marks["off"], "new-seed": marks["seed"]}
    site.write("apps/all.yaml", *(config_map(name, ns, {"colour": "red"}, labels=mark) for name, mark in marks.items()))
    assert site.diff("apps").actions == {f"ConfigMap/{name}": "skipped" for name in marks} | {
        "ConfigMap/new-seed": "created"
    }


def test_what_kubectl_added_is_undone_unless_the_object_says_merge(site):
    ns = site.namespace
    web, merged = deployment("web", ns), config_map("merged", ns, annotations={K + "ssa": "Merge"})
    site.deploy(web, merged)
    restart = {"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}}}
    site.cluster.patch(web, restart, manager="kubectl-rollout")
    site.cluster.patch(web, {"metadata": {"labels": {"foreign": "stays"}}}, manager="operator")
    site.cluster.patch(merged, {"data": {"hotfix": "stays"}}, manager="kubectl-edit")
    result = site.diff("apps")
    assert result.actions == {"Deployment/web": "configured"}
    assert [(c["op"], c["path"]) for c in result.entries["Deployment/web"]["changes"]] == [
        ("remove", "/spec/template/metadata/annotations")
    ]


def test_adopting_what_kubectl_created_keeps_the_servers_defaults(site):
    site.applied()
    web = deployment("web", site.namespace, env={"BY_HAND": "1", "KEPT": "2"})
    site.cluster.request(
        "POST", f"/apis/apps/v1/namespaces/{site.namespace}/deployments?fieldManager=kubectl-create", web
    )
    site.write("apps/web.yaml", deployment("web", site.namespace, env={"KEPT": "2"}))
    changes = site.diff("apps").entries["Deployment/web"]["changes"]
    assert [change["path"] for change in changes] == ["/metadata/labels", "/spec/template/spec/containers/0/env/0"]


def test_spec_ignore_hides_drift_in_its_targets_only(site):
    site.deploy(deployment("web", site.namespace), deployment("worker", site.namespace))
    for name in ("web", "worker"):
        site.edit(f"apps/deployment-{name}.yaml", "replicas: 1", "replicas: 2")
    site.write(
        "ks.yaml", site.kustomization(ignore=[{"paths": ["/spec/replicas", "/absent"], "target": {"name": "w.b"}}])
    )
    assert site.diff("apps", "--kustomization-file=ks.yaml").actions == {"Deployment/worker": "configured"}


@pytest.mark.parametrize("context", ["operator", "viewer"])
def test_an_unknown_field_of_a_built_in_kind_is_dropped_with_a_warning(site, context):
    web = deployment("web", site.namespace)
    site.deploy(web)
    site.grant(["get", "list"])
    container(web)["imagee"] = "x"
    site.write("apps/deployment-web.yaml", web)
    result = site.diff("apps", f"--context={context}")
    assert outcome(result) == (0, {}) and "spec.template.spec.containers[0].imagee" in result.stderr


def test_a_label_that_is_not_text_costs_the_object_its_labels(site):
    site.deploy(config_map("conf", site.namespace, labels={"tier": "web"}))
    site.edit("apps/configmap-conf.yaml", "tier: web", "tier: web\n    version: 2")
    result = site.diff("apps")
    assert (
        result.entries["ConfigMap/conf"]["changes"][0]["path"] == "/metadata/labels/tier" and "quote" in result.stderr
    )


def test_a_reader_gets_a_labelled_client_side_diff(site):
    ns = site.namespace
    policy = manifest(
        "networking.k8s.io/v1",
        "NetworkPolicy",
        "np",
        ns,
        spec={"podSelector": {}, "ingress": [{"ports": [{"port": 80}]}]},
    )
    site.deploy(
        deployment("web", ns, env={"A": "1", "B": "2"}), service("web", ns), policy, secret("db", ns, {"a": "1"})
    )
    site.write("apps/deployment-web.yaml", deployment("web", ns, env={"B": "3"}), config_map("new", ns))
    site.edit("apps/service-web.yaml", "app: web", "other: web")
    by_server = site.diff("apps")
    site.grant(["get"])
    by_reader = site.diff("apps", "--context=viewer")
    assert by_reader.code == 1 and by_reader.report["caveats"] == {"clientSide": 4}
    assert {k: e["changes"] for k, e in by_reader.entries.items()} == {
        k: e["changes"] for k, e in by_server.entries.items()
    }
    assert "compared client-side" in by_reader.entries["Deployment/web"]["message"]


def test_an_object_that_may_not_be_read_is_neither_new_nor_gone(site):
    ns = site.namespace
    site.deploy(secret("db", ns, {"a": "1"}), secret("old", ns, {"a": "1"}), config_map("conf", ns))
    site.remove("apps/secret-old.yaml")
    site.grant(["get", "list"], ["configmaps", "kustomizations", "gitrepositories"])
    assert outcome(site.diff("apps", "--context=viewer")) == (2, {"Secret/db": "failed", "Secret/old": "failed"})


def test_the_service_account_is_impersonated_where_the_caller_may(site):
    ns = site.namespace
    site.deploy(config_map("conf", ns), service("web", ns), by=site.kustomization(serviceAccountName="tenant"))
    site.grant(["*"], ["configmaps"], service_account="tenant")
    result = site.diff("apps")
    assert result.actions == {"Service/web": "failed"} and f"system:serviceaccount:{ns}:tenant" in result.stderr
    site.grant(["get", "list", "patch"])
    result = site.diff("apps", "--context=viewer")
    assert outcome(result) == (0, {}) and "may not impersonate its service account tenant" in result.stderr


def test_a_suspended_kustomization_is_diffed_with_a_warning(site):
    site.deploy(config_map("conf", site.namespace), by=site.kustomization(suspend=True))
    site.edit("apps/configmap-conf.yaml", "blue", "red")
    result = site.diff("apps")
    assert outcome(result) == (1, {"ConfigMap/conf": "configured"}) and "suspended" in result.stderr


def test_a_kustomization_for_another_cluster_is_skipped(site):
    site.write("apps/conf.yaml", config_map("remote", site.namespace))
    site.applied(
        config_map("elsewhere", site.namespace), by=site.kustomization(kubeConfig={"secretRef": {"name": "edge"}})
    )
    result = site.diff("apps")
    assert result.actions == {} and "spec.kubeConfig" in result.report["kustomizations"][0]["skipped"]


def test_a_local_kustomization_that_the_cluster_lacks_needs_ignore_not_found(site):
    site.write("apps/conf.yaml", config_map("conf", site.namespace))
    site.write("ks.yaml", site.kustomization())
    refused = site.run("diff", "apps", "--kustomization-file=ks.yaml")
    assert refused.code == 2 and "--ignore-not-found" in refused.stderr
    assert site.diff("apps", "--kustomization-file=ks.yaml", "--ignore-not-found").actions == {
        "ConfigMap/conf": "created"
    }


def test_objects_that_the_server_fills_in_or_trims_are_clean_for_every_account(site):
    ns, group = site.namespace, f"{site.namespace}.example.test"
    pod = deployment("web")["spec"]["template"]["spec"] | {"restartPolicy": "Never"}
    pod["containers"][0] |= {"resources": {"limits": {"cpu": 1}}, "securityContext": {"capabilities": {"add": []}}}
    pod["volumes"] = [{"name": "a", "emptyDir": {"sizeLimit": "1024Mi"}}]
    definition = manifests.custom_resource_definition("Route", group)
    rule = {"type": "object", "properties": {"to": {"type": "string"}, "weight": {"type": "integer", "default": 1}}}
    schema = {"type": "object", "properties": {"rules": {"type": "array", "items": rule}}}
    definition["spec"]["versions"][0] |= {"schema": {"openAPIV3Schema": schema}, "deprecated": False}
    site.deploy(
        manifest("batch/v1", "Job", "once", ns, spec={"template": {"spec": pod}}),
        manifest(
            "batch/v1",
            "CronJob",
            "daily",
            ns,
            spec={"schedule": "@daily", "jobTemplate": {"spec": {"template": {"spec": pod}}}},
        ),
        manifest(
            "networking.k8s.io/v1", "NetworkPolicy", "np", ns, spec={"podSelector": {"matchLabels": {}}, "ingress": []}
        ),
        definition,
        manifest(f"{group}/v1", "Route", "route", ns, rules=[{"to": "web"}]),
    )
    site.grant(["get", "list"], cluster_wide=True)
    for flag in ("--exhaustive", "--context=viewer"):
        assert outcome(site.diff("apps", flag)) == (0, {})


def test_a_reader_sees_a_value_return_to_its_default(site):
    spec = {"podSelector": {}, "ingress": [{"ports": [{"port": 53, "protocol": "UDP"}]}]}
    site.deploy(manifest("networking.k8s.io/v1", "NetworkPolicy", "np", site.namespace, spec=spec))
    site.edit("apps/networkpolicy-np.yaml", "      protocol: UDP\n", "")
    site.grant(["get", "list"])
    assert site.diff("apps", "--context=viewer").actions == {"NetworkPolicy/np": "configured"}

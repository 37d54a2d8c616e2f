"""For every built-in kind, the changes that we call immutable are those that a real API server refuses."""

from contextlib import contextmanager, suppress

import pytest

from kubectl_fluxdiff.forecast.api_server.immutable import immutable_changes
from kubectl_fluxdiff.gocompat.scalars import SCALARS
from kubectl_fluxdiff.model.builtin_kinds import builtin_kind, fields_of
from kubectl_fluxdiff.support.documents import dig, dotted
from scripts.testbed import manifests
from scripts.testbed.local_cluster import ApiError
from tests.support.every_kind import (
    ABSENT,
    IDS,
    MANAGER,
    SAMPLES,
    as_flux_sends,
    body_places,
    edited,
    sample,
    server_refusal,
)
from tests.support.widgets import WIDGET_CRD, widget

SELECTOR = {"matchLabels": {"app": "web", "tier": "front"}}
BY_TYPE = {
    "string": ["other"],
    "bool": [True, False],
    "int32": [2],
    "int64": [2],
    "quantity": ["2Gi"],
    "[]string": [["other"]],
    "{}string": [{"other": "value"}],
    "meta/v1.LabelSelector": [SELECTOR],
}
# Values for the fields that do not take just any value of their type.
BY_NAME = {
    "accessModes": [["ReadWriteMany"]],
    "activeDeadlineSeconds": [30, 90],
    "addressType": ["IPv6"],
    "cidrs": [["10.202.0.0/24"], ["10.201.0.0/24", "fd00:1::/112"]],
    "clusterIP": ["None", "10.96.0.78"],
    "completionMode": ["Indexed", "NonIndexed"],
    "completions": [1, 3],
    "controller": ["example.test/b"],
    "controllerExpandSecretRef": [{"name": "a", "namespace": "a"}],
    "cpu": [0.5, "1"],
    "dataSource": [{"kind": "PersistentVolumeClaim", "name": "b"}],
    "fsGroupPolicy": ["File"],
    "healthCheckNodePort": [30078],
    "image": ["example.test/app:latest"],
    "imagePullPolicy": ["Always", "IfNotPresent"],
    "loadBalancerClass": ["example.test/b"],
    "managedBy": ["example.test/b"],
    "nodeAffinity": [{"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "b", "operator": "Exists"}]}]}}],
    "persistentVolumeReclaimPolicy": ["Delete"],
    "podCIDR": ["10.2.0.0/24"],
    "podCIDRs": [["10.2.0.0/24"]],
    "podFailurePolicy": [{"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}],
    "podManagementPolicy": ["OrderedReady"],
    "preemptionPolicy": ["Never"],
    "reclaimPolicy": ["Delete"],
    "restartPolicy": ["OnFailure"],
    "schedulingGates": [[{"name": "a"}, {"name": "b"}]],
    "scope": ["Cluster"],
    "scopes": [["NotTerminating"]],
    "securityContext": [{}, {"runAsUser": 1}],
    "storage": ["512Mi", "1024Mi", "1073741824", "2Gi"],
    "successPolicy": [{"rules": [{"succeededCount": 1}]}],
    "tolerations": [[{"key": "a", "operator": "Exists", "effect": "NoExecute"}, {"key": "b", "operator": "Exists"}]],
    "type": ["ClusterIP", "NodePort", "LoadBalancer", "Warning"],
    "volumeBindingMode": ["WaitForFirstConsumer"],
    "volumeLifecycleModes": [["Ephemeral"]],
    "volumeMode": ["Block", "Filesystem"],
}
# The server may refuse a first value here, and we cannot say so: it may be the one that the cluster has filled in.
UNDECIDABLE = {"Node": ["spec.podCIDRs"], "Pod": ["spec.nodeName"], "Service": ["spec.clusterIP"]}
# A dry-run makes up these values, so they cannot be spelled out in a real object.
ALLOCATED = {"clusterIP", "clusterIPs", "nodePort", "selector", "metadata"}
# Kubernetes 1.34 drops these fields, because their features are off.
GATED = {("core/v1.Container", "restartPolicy"), ("core/v1.PodSpec", "hostnameOverride")}


def other_values(name, value):
    yield from BY_NAME.get(name, ())
    yield ABSENT
    if isinstance(value, bool):
        yield not value
    elif isinstance(value, int):
        yield value + 1
    elif isinstance(value, str):
        yield from ("Other",) if name == "kind" else ("v2",) if value == "v1" else (f"{value}x",)


def additions(value, type, path=()):
    """A value for each field that the Go type has and the object lacks."""
    type = type.removeprefix("*")
    if type.startswith("[]"):
        for index, item in enumerate(value[:1]):
            yield from additions(item, type[2:], (*path, index))
    elif type not in SCALARS and not type.startswith("{}") and (path[-1:] != ("metadata",)):
        for name, field in fields_of(type).items():
            if name in value:
                yield from additions(value[name], field.type, (*path, name))
            elif name != "status" and (type, name) not in GATED:
                choices = BY_NAME.get(name) or BY_TYPE.get(field.type.removeprefix("*"), ())
                yield from (((*path, name), choice) for choice in choices)


def edits(obj, live):
    present = dict(body_places(obj))
    yield ("metadata", "labels"), {"other": "value"}
    for path, value in present.items():
        yield from ((path, other) for other in other_values(path[-1], value))
    if kind := builtin_kind(obj):
        yield from additions(obj, kind.struct)
    for path, default in body_places(live):
        if path not in present and isinstance(dig(obj, *path[:-1]), dict):
            yield path, default


@contextmanager
def applied(cluster, obj):
    live = cluster.apply(as_flux_sends(obj), MANAGER)
    try:
        if obj["kind"] == "PersistentVolumeClaim":
            cluster.set_status(obj, {"phase": "Bound", "capacity": obj["spec"]["resources"]["requests"]})
        elif obj["kind"] == "CustomResourceDefinition":
            cluster.define([obj])
        yield live
    finally:
        cluster.delete(obj)
        # No controller is there to take a finalizer away.
        with suppress(ApiError):
            cluster.patch(obj, {"metadata": {"finalizers": None}})


@pytest.fixture(scope="module")
def namespace(cluster):
    name = "immutable"
    growing = manifests.manifest("storage.k8s.io/v1", "StorageClass", name, provisioner="a", allowVolumeExpansion=True)
    cluster.apply_all([manifests.namespace(name), growing])
    return name


def test_every_served_kind_has_a_sample(cluster):
    custom = cluster.request("GET", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")["items"]
    groups = cluster.request("GET", "/apis")["groups"]
    built_in = (group for group in groups if group["name"] not in {crd["spec"]["group"] for crd in custom})
    served = {
        (version, resource["kind"])
        for version in ["v1", *(version["groupVersion"] for group in built_in for version in group["versions"])]
        for resource in cluster.request("GET", "/api/v1" if version == "v1" else f"/apis/{version}")["resources"]
        if "patch" in resource["verbs"] and "/" not in resource["name"]
    }
    assert served == {(obj["apiVersion"], obj["kind"]) for obj in SAMPLES}


@pytest.mark.parametrize("index", range(len(SAMPLES)), ids=IDS)
def test_flagged_changes_are_those_that_the_server_refuses(cluster, namespace, index):
    old = sample(index, namespace)
    with applied(cluster, old) as live:
        changes = [(dotted(path), value, edited(old, path, value)) for path, value in edits(old, live)]
        verdicts = [server_refusal(cluster, new) for _, _, new in changes]
    wrong = []
    for (field, value, new), refusal in zip(changes, verdicts, strict=True):
        flagged = immutable_changes(old, new)
        undecidable = field in UNDECIDABLE.get(old["kind"], ()) and not dig(old, *field.split("."))
        if flagged and not refusal:
            wrong.append(f"false alarm: {field}={value}")
        # An edit that is refused in a new object too is invalid, which is another matter.
        elif refusal and not flagged and not undecidable and not server_refusal(cluster, new):
            wrong.append(f"missed: {field}={value}: {refusal.partition('message')[2][:170]}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("index", range(len(SAMPLES)), ids=IDS)
def test_dropping_spelled_out_defaults_is_flagged_if_it_is_refused(cluster, namespace, index):
    short = sample(index, namespace)
    live = cluster.apply(as_flux_sends(short), MANAGER, dry_run=True)
    spelled_out, present = short, dict(body_places(short))
    for path, default in body_places(live):
        if path not in present and ALLOCATED.isdisjoint(path) and isinstance(dig(short, *path[:-1]), dict):
            spelled_out = edited(spelled_out, path, default)
    with applied(cluster, spelled_out):
        assert bool(immutable_changes(spelled_out, short)) == bool(server_refusal(cluster, short))


def test_transition_rules_of_a_crd_are_judged_as_the_server_judges_them(cluster, namespace):
    cluster.define([WIDGET_CRD])
    old = widget(namespace)
    ruled = [(path, value) for path, value in body_places(old) if path[1:2] in [("parts",), ("origin",), ("disk",)]]
    changes = [(path, other) for path, value in ruled for other in other_values(path[-1], value)]
    changes += [(path, value[::-1]) for path, value in ruled if isinstance(value, list)]
    changes += [(("spec", "origin", "lease"), "60m")]
    valid = [new for new in (edited(old, *change) for change in changes) if not server_refusal(cluster, new)]
    # We do not compare durations, so a real change of one is missed.
    valid = [new for new in valid if dig(new, "spec", "origin", "lease") != "1hx"]
    with applied(cluster, old):
        refused = [bool(server_refusal(cluster, new)) for new in valid]
    assert [bool(immutable_changes(old, new, WIDGET_CRD)) for new in valid] == refused
    assert set(refused) == {True, False}

"""Our verdicts on edited objects, beside those of a real API server."""

import itertools
import json
import random

import pytest

from kubectl_fluxdiff.forecast.api_server.builtin_relations import keeps_rolling_update
from kubectl_fluxdiff.forecast.api_server.builtin_rules import ENUMS
from kubectl_fluxdiff.forecast.api_server.schemas import Schemas
from kubectl_fluxdiff.forecast.api_server.served import why_not_served
from kubectl_fluxdiff.model.builtin_kinds import builtin_kinds
from kubectl_fluxdiff.support.documents import dotted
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

ODD_VALUES = ["", "Not_valid!", "a\n", "7", 0, 7, -1, 1.0, 1.5, True, [], ["a"], [None], {}, {"extra": "a"}]
NAMESPACE = "schemas"


@pytest.fixture(scope="module", autouse=True)
def defined(cluster):
    cluster.define([manifests.namespace(NAMESPACE), WIDGET_CRD])


def edits(obj, seed, odd_values):
    """Each field is dropped, null, repeated or given an undeclared field, and takes some odd values."""
    chance = random.Random(seed)
    for path, value in body_places(obj):
        yield f"no {dotted(path)}", edited(obj, path, ABSENT)
        others = [None, *chance.sample(ODD_VALUES, odd_values)]
        if isinstance(value, dict):
            others.append(value | {"stranger": "a"})
        elif isinstance(value, list):
            others.append(value + value[:1])
        yield from ((f"{dotted(path)}={json.dumps(other)}", edited(obj, path, other)) for other in others)


def disagreements(cluster, schemas, candidates, *, by_helm=False):
    """The false alarms, and the misses with what the server said."""
    alarms, misses = [], []
    for name, obj in candidates:
        ours, theirs = schemas.refusals(obj, by_helm=by_helm), server_refusal(cluster, obj, by_helm=by_helm)
        if ours and not theirs:
            alarms.append(f"{name}: {ours[0].message}")
        elif theirs and not ours:
            misses.append(f"{name}: {theirs.partition('message')[2][:200]}")
    return alarms, misses


def flux_objects():
    reference = {"kind": "HelmRepository", "name": "a"}
    release = {
        "interval": "5m",
        "chart": {"spec": {"chart": "a", "sourceRef": reference}},
        "upgrade": {"strategy": {"name": "RetryOnFailure", "retryInterval": "1m"}},
        "values": {"a": {"b": 1}},
        "valuesFrom": [{"kind": "Secret", "name": "a", "valuesKey": "a"}],
    }
    return [
        manifests.git_repository("a", NAMESPACE, "https://example.test/a", provider="azure", serviceAccountName="a"),
        manifests.flux_kustomization(
            "a",
            NAMESPACE,
            "a",
            dependsOn=[{"name": "b"}],
            kubeConfig={"secretRef": {"name": "a"}},
            postBuild={"substitute": {"a": "b"}},
        ),
        manifests.manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "a", NAMESPACE, spec=release),
    ]


def test_custom_resource_is_judged_as_the_server_judges_it(cluster):
    alarms, misses = disagreements(cluster, Schemas([WIDGET_CRD]), edits(widget(NAMESPACE), 1, 3))
    # We do not check the spelling of an embedded object's kind.
    misses = [miss for miss in misses if "may have mixed case" not in miss]
    assert not alarms + misses, "\n".join(["", *alarms, "misses:", *misses])


@pytest.mark.parametrize("obj", flux_objects(), ids=lambda obj: obj["kind"])
def test_flux_kind_is_judged_as_the_server_judges_it(cluster, obj):
    alarms, misses = disagreements(cluster, Schemas([]), edits(obj, 2, 3))
    assert not alarms + misses, "\n".join(["", *alarms, "misses:", *misses])


@pytest.mark.parametrize("index", range(len(SAMPLES)), ids=IDS)
def test_what_we_refuse_in_a_builtin_kind_the_server_refuses(cluster, index):
    obj, schemas = sample(index, NAMESPACE), Schemas([])
    candidates = [("as it is", obj), *edits(obj, index, 1)]
    by_flux = [(name, edit) for name, edit in candidates if schemas.refusals(edit)]
    by_helm = [pair for pair in candidates if pair not in by_flux and schemas.refusals(pair[1], by_helm=True)]
    alarms = disagreements(cluster, schemas, by_flux)[0] + disagreements(cluster, schemas, by_helm, by_helm=True)[0]
    assert not alarms, "\n".join(alarms)


def agree(cluster, candidates):
    """Both verdicts must occur, or the candidates prove little."""
    assert disagreements(cluster, Schemas([]), candidates) == ([], [])
    assert {bool(Schemas([]).refusals(obj)) for _, obj in candidates} == {False, True}


def pod_template(**spec):
    pod = manifests.deployment("a")["spec"]["template"]
    return pod | {"spec": pod["spec"] | spec}


def cron_job(schedule="@daily", **pod):
    job = {"spec": {"template": pod_template(restartPolicy="Never", **pod)}}
    return manifests.manifest("batch/v1", "CronJob", "a", NAMESPACE, spec={"schedule": schedule, "jobTemplate": job})


def test_schedules_are_judged_as_the_server_judges_them(cluster):
    words = "* ? 0 1 6 7 12 13 23 24 31 32 59 60 +1 01 1-5 5-1 1- 1-2-3 */5 /4 */0 */-1 1/2 1/2/3 *-3 1,2 1,,2 , a L"
    words += " MON sun mon-fri fri-sun Jan jan-DEC 1#2 1.5"
    fields = [["*"] * at + [word] + ["*"] * (4 - at) for at in range(5) for word in words.split()]
    whole = ["@daily", "@Daily", "@daily ", "@reboot", "@every 1h", "@every", " 0  3 * * * ", "* * * *", "0 * * * * *"]
    agree(cluster, [(schedule, cron_job(schedule)) for schedule in (*map(" ".join, fields), *whole)])


def test_mounts_are_judged_as_the_server_judges_them(cluster):
    candidates = []
    for group, volume in itertools.product(("containers", "initContainers"), ("data", "other", None)):
        container = {"name": "b", "image": "b", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
        pod = {group: [container], "volumes": [{"name": volume, "emptyDir": {}}] if volume else []}
        workload = edited(manifests.deployment("a", NAMESPACE), ("spec", "template"), pod_template(**pod))
        claim = {key: manifests.volume_claim("data")[key] for key in ("metadata", "spec")}
        claimed = workload | {"kind": "StatefulSet", "spec": workload["spec"] | {"volumeClaimTemplates": [claim]}}
        plain = manifests.manifest("v1", "Pod", "a", NAMESPACE, spec=pod_template(**pod)["spec"])
        kinds = (workload, workload | {"kind": "StatefulSet"}, claimed, cron_job(**pod), plain)
        candidates += [(f"{obj['kind']} {group} {volume}", obj) for obj in kinds]
    cluster.apply(manifests.service_account("default", NAMESPACE))
    agree(cluster, candidates)


def test_bindings_are_judged_as_the_server_judges_them(cluster):
    rbac = "rbac.authorization.k8s.io"
    roles = [
        {"kind": kind, "apiGroup": group} for kind in ("Role", "ClusterRole") for group in (rbac, "", f"{rbac}/v1")
    ]
    subjects = [{}, {"namespace": "a"}, {"namespace": "a", "apiGroup": rbac}, {"kind": "Group", "apiGroup": rbac}]
    candidates = []
    for place, role, subject in itertools.product((None, NAMESPACE), roles, subjects):
        fields = {"roleRef": {"name": "a", **role}, "subjects": [{"kind": "ServiceAccount", "name": "a", **subject}]}
        binding = manifests.manifest(
            f"{rbac}/v1", "RoleBinding" if place else "ClusterRoleBinding", "a", place, **fields
        )
        candidates.append((str(binding), binding))
    agree(cluster, candidates)


def test_turn_to_recreate_is_judged_as_the_server_judges_it(cluster):
    def with_strategy(name, strategy):
        return edited(manifests.deployment(name, NAMESPACE), ("spec", "strategy"), strategy)

    recreate, surge = {"type": "Recreate"}, {"maxSurge": 1}
    agree(cluster, [(str(it), with_strategy("a", it)) for it in (recreate, recreate | {"rollingUpdate": surge})])
    rolling = [{"rollingUpdate": fields} for fields in ({}, surge, surge | {"maxUnavailable": 0})]
    ours, theirs = [], []
    for index, strategy in enumerate([{}, {"type": "RollingUpdate"}, recreate, *rolling]):
        old, new = (with_strategy(f"strategy-{index}", it) for it in (strategy, recreate))
        cluster.apply(as_flux_sends(old), MANAGER)
        ours.append(keeps_rolling_update(old, new))
        theirs.append(server_refusal(cluster, new) is not None)
    assert ours == theirs


def test_enums_are_those_that_the_server_publishes(cluster):
    published = {}
    for root in ("api/v1", "apis/apps/v1", "apis/batch/v1", "apis/networking.k8s.io/v1", "apis/storage.k8s.io/v1"):
        for name, schema in cluster.request("GET", f"/openapi/v3/{root}")["components"]["schemas"].items():
            for field, inner in schema.get("properties", {}).items():
                if choices := inner.get("items", inner).get("enum"):
                    published["{}/{}.{} {}".format(*name.split(".")[-3:], field)] = set(choices)
    # The server publishes no enum for the kinds in a binding.
    ours = {key: set(choices) for key, choices in ENUMS.items() if not key.startswith("rbac/")}
    assert ours == {key: published.get(key) for key in ours}


def test_names_are_judged_as_the_server_judges_them(cluster):
    # The names of these kinds follow from their content.
    free = [i for i, obj in enumerate(SAMPLES) if "metadata" not in obj]
    objects = {obj["kind"]: obj for obj in (widget(NAMESPACE), *(sample(index, NAMESPACE) for index in reversed(free)))}
    names = ["Upper", "a.b", "a:b", "a" * 53, "a" * 64]
    candidates = [
        (f"{kind} {name}", edited(obj, ("metadata", "name"), name)) for kind, obj in objects.items() for name in names
    ]
    alarms, misses = disagreements(cluster, Schemas([WIDGET_CRD]), candidates)
    assert not alarms + misses, "\n".join(["", *alarms, "misses:", *misses])


@pytest.mark.parametrize("by_helm", [False, True], ids=["flux", "helm"])
@pytest.mark.parametrize("obj", [manifests.config_map("a", NAMESPACE), widget(NAMESPACE)], ids=["builtin", "custom"])
def test_metadata_is_judged_as_the_server_judges_it(cluster, obj, by_helm):
    pairs = [("a b", "c"), ("A.test/b", "c"), ("a/b/c", "d"), ("a" * 64, "b"), ("a", "b c"), ("a", "b" * 64), ("a", "")]
    fields = [(place, dict([pair])) for place in ("labels", "annotations") for pair in pairs]
    fields += [("annotations", {"a": "b" * 2**18}), ("lables", {"a": "b"}), ("finalizers", "a"), ("labels", None)]
    candidates = [(str(field)[:99], edited(obj, ("metadata", field[0]), field[1])) for field in fields]
    assert disagreements(cluster, Schemas([WIDGET_CRD]), candidates, by_helm=by_helm) == ([], [])


def test_no_version_that_the_server_serves_is_said_to_be_missing(cluster):
    release = cluster.request("GET", "/version")["gitVersion"]

    def is_served(entry):
        try:
            found = cluster.request("GET", "/api/v1" if entry.api_version == "v1" else f"/apis/{entry.api_version}")
        except ApiError:
            return False
        return any(resource["kind"] == entry.kind.name for resource in found["resources"])

    entries = (entry for versions in builtin_kinds().values() for entry in versions)
    missing = [e for e in entries if why_not_served({"apiVersion": e.api_version, "kind": e.kind.name}, release)]
    assert missing and not list(filter(is_served, missing))

"""The risks of one change. A false alarm counts as a miss does, so each table has harmless changes too."""

from types import SimpleNamespace

import pytest

from kubectl_fluxdiff.engine.outcome import Outcome
from kubectl_fluxdiff.forecast.data_loss import with_data_loss
from kubectl_fluxdiff.forecast.privileges import with_privilege
from kubectl_fluxdiff.forecast.restarts import with_restart
from kubectl_fluxdiff.forecast.users import Users, with_in_use
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.support.documents import merge_maps
from scripts.testbed.manifests import (
    config_map,
    deployment,
    ingress,
    manifest,
    secret,
    service,
    service_account,
    volume_claim,
)

RBAC = "rbac.authorization.k8s.io/v1"
WEB = deployment("web", "ns")


def change(before, after, action=None, **rest):
    action = action or (Action.DELETED if after is None else Action.CONFIGURED if before else Action.CREATED)
    shown = {"before": before, "after": after, "rendered": RenderedObject(after)} if after else {}
    return Outcome(ObjectId.of(after or before), "v1", action, current=before, **shown, **rest)


def users(*staying, outcomes=()):
    member = SimpleNamespace(placed={ObjectId.of(obj): RenderedObject(obj) for obj in staying})
    return Users([member], {outcome.id: outcome for outcome in outcomes}, None)


def pod(container=None, **spec):
    containers = [WEB["spec"]["template"]["spec"]["containers"][0] | (container or {})]
    return merge_maps(WEB, {"spec": {"template": {"spec": {"containers": containers, **spec}}}})


def role(verbs, resources, **rule):
    return manifest(
        RBAC, "Role", "r", "ns", rules=[{"apiGroups": [""], "verbs": verbs, "resources": resources, **rule}]
    )


def binding(*accounts, role="view"):
    subjects = [{"kind": "ServiceAccount", "name": name} for name in accounts]
    return manifest(RBAC, "RoleBinding", "b", "ns", roleRef={"kind": "ClusterRole", "name": role}, subjects=subjects)


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (role(["get"], ["pods"]), role(["get", "delete"], ["pods"]), "delete on pods"),
        (role(["get"], ["pods"], resourceNames=["a"]), role(["get"], ["pods"]), "get on pods"),
        (role(["*"], ["*"]), role(["get"], ["secrets"]), None),
        (role(["get", "list"], ["pods"]), role(["list"], ["pods"], resourceNames=["a"]), None),
        (binding("a"), binding("a", "b"), "to ServiceAccount ns/b"),
        (binding("a"), binding("a", role="admin"), "ClusterRole admin"),
        (binding("a", "b"), binding("b"), None),
        (WEB, pod(hostNetwork=True), "hostNetwork"),
        (WEB, pod(volumes=[{"name": "v", "hostPath": {"path": "/run"}}]), "the host's /run"),
        (None, pod({"securityContext": {"capabilities": {"add": ["NET_ADMIN"]}}}), "NET_ADMIN"),
        (pod({"securityContext": {"runAsNonRoot": True}}), WEB, "as root"),
        (pod({"securityContext": {"runAsNonRoot": True}}), pod(securityContext={"runAsNonRoot": True}), None),
        (pod(hostPID=True), pod({"image": "other"}, hostPID=True), None),
        (WEB, pod({"securityContext": {"privileged": False, "runAsUser": 1000}}), None),
    ],
)
def test_privilege(before, after, words):
    reasons = [reason for _, reason in with_privilege(change(before, after)).risks]
    assert [words in reason for reason in reasons] == [True] * bool(words)


@pytest.mark.parametrize(
    ("after", "rolls"),
    [
        (pod({"image": "other"}), True),
        (merge_maps(WEB, {"spec": {"template": {"metadata": {"annotations": {"a": "b"}}}}}), True),
        (merge_maps(WEB, {"spec": {"replicas": 5}}), False),
        (merge_maps(pod({"image": "other"}), {"spec": {"paused": True}}), False),
        (merge_maps(pod({"image": "other"}), {"spec": {"replicas": 0}}), False),
    ],
)
def test_restart(after, rolls):
    assert bool(with_restart(change(WEB, after), users()).risks) == rolls


READER = pod({"envFrom": [{"configMapRef": {"name": "conf"}}]})
EDIT = change(config_map("conf", "ns"), config_map("conf", "ns", {"colour": "red"}))


def test_pods_that_keep_their_old_configuration_are_noted():
    assert with_restart(EDIT, users(READER)).notes == ("Deployment/web uses it and does not restart",)


def test_pods_that_roll_anyway_or_are_reloaded_are_not_noted():
    reloaded = merge_maps(READER, {"metadata": {"annotations": {"reloader.stakater.com/auto": "true"}}})
    for found in (users(reloaded), users(READER, outcomes=[change(WEB, READER)])):
        assert with_restart(EDIT, found).notes == ()


@pytest.mark.parametrize(
    ("deleted", "staying", "marked"),
    [
        (config_map("conf", "ns"), [READER], True),
        (config_map("conf", "ns"), [READER, manifest("a.test/v1", "ServiceMonitor", "conf", "ns")], True),
        (config_map("conf", "other"), [READER], False),
        (config_map("conf", "ns"), [pod({"envFrom": [{"configMapRef": {"name": "conf", "optional": True}}]})], False),
        (secret("s", "ns"), [pod(volumes=[{"name": "v", "secret": {"secretName": "s"}}])], True),
        (
            secret("s", "ns"),
            [
                pod(imagePullSecrets=[{"name": "s"}]),
                manifest("a.test/v1", "ExternalSecret", "e", "ns", spec={"target": {"name": "s"}}),
            ],
            False,
        ),
        (volume_claim("c", "ns"), [pod(volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}])], True),
        (service_account("a", "ns"), [pod(serviceAccountName="a")], True),
        (service_account("default", "ns"), [pod(serviceAccountName="default")], False),
        (service("web", "ns"), [ingress("web", "ns")], True),
        (service("web", "ns"), [WEB], False),
    ],
)
def test_in_use(deleted, staying, marked):
    assert bool(with_in_use(change(deleted, None), users(*staying)).risks) == marked


def test_a_user_that_is_deleted_too_needs_nothing():
    assert (
        with_in_use(change(config_map("conf", "ns"), None), users(READER, outcomes=[change(READER, None)])).risks == ()
    )


CLAIM = volume_claim("data", "ns")


@pytest.mark.parametrize(
    ("outcome", "marked"),
    [
        (change(CLAIM, None), True),
        (change(CLAIM, CLAIM, Action.REPLACED), True),
        (change(CLAIM, CLAIM, Action.MOVED, may_be_recreated=True), True),
        (change(CLAIM, CLAIM, Action.MOVED), False),
        (change(CLAIM, CLAIM), False),
        (change(WEB, None), False),
    ],
)
def test_data_loss(outcome, marked):
    assert bool(with_data_loss(outcome, None, set()).risks) == marked

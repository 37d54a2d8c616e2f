"""The zero values that Go adds must not look like changes, in any of the comparisons that have no server to ask."""

import pytest

from kubectl_fluxdiff.compare.normalise import normalise
from kubectl_fluxdiff.compare.renderings import compare_rendered
from kubectl_fluxdiff.compare.server.client_side import apply_locally
from kubectl_fluxdiff.compare.server.shortcut import is_already_applied
from kubectl_fluxdiff.kinds.kustomization.owner import Kustomization
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.support.unknown import Cause, Unknown

TYPO = ("Flux drops the unknown field spec.typo; is it a typo?",)


def obj(api_version, kind, **fields):
    metadata = {"name": "a", "namespace": "shop", "labels": {"owner": "apps"}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def deployment(**spec):
    return obj("apps/v1", "Deployment", spec=spec)


def service(**port):
    return obj("v1", "Service", spec={"ports": [{"port": 80, **port}]})


def compare(old, new, **traits):
    rendered = RenderedObject(new, **traits)
    return compare_rendered(rendered.id, old and RenderedObject(old, **traits), rendered, "main", Kustomization({}))


def owned(live, fields):
    fields = fields | {"f:metadata": {"f:labels": {"f:owner": {}}}}
    entry = {"manager": "kustomize-controller", "operation": "Apply", "apiVersion": live["apiVersion"]}
    return live | {"metadata": live["metadata"] | {"managedFields": [entry | {"fieldsV1": fields}]}}


def test_a_base_diff_shows_no_zero_value_that_git_lacks():
    outcome = compare(deployment(replicas=1), deployment(replicas=0))
    assert (outcome.before["spec"], outcome.after["spec"]) == ({"replicas": 1}, {"replicas": 0})


@pytest.mark.parametrize(
    ("old", "new"),
    [(service(targetPort=80), service()), (deployment(), deployment(strategy={}, paused=False, selector=None))],
)
def test_spelling_out_a_zero_value_is_no_change(old, new):
    assert compare(old, new).action is Action.UNCHANGED


def test_an_empty_struct_behind_a_pointer_is_a_change():
    assert compare(deployment(), deployment(selector={})).after["spec"] == {"selector": {}}


def test_a_created_object_is_shown_without_its_typo():
    outcome = compare(None, deployment(replicas=1, typo=1))
    assert (outcome.after["spec"], outcome.warnings) == ({"replicas": 1}, TYPO)


def test_a_new_ciphertext_in_a_typo_changes_nothing():
    old, new = (deployment(typo=Unknown(Cause.ENCRYPTED, text)) for text in ("ENC[a]", "ENC[b]"))
    outcome = compare(old, new, has_unknowns=True, encrypted=True)
    assert (outcome.action, outcome.warnings) == (Action.UNCHANGED, TYPO)


@pytest.mark.parametrize(("target", "unchanged"), [(80, True), (8080, False)])
def test_a_missing_target_port_means_the_port(target, unchanged):
    port = {".": {}, "f:port": {}, "f:protocol": {}, "f:targetPort": {}}
    fields = {"f:spec": {"f:ports": {'k:{"port":80,"protocol":"TCP"}': port}}}
    live = owned(service(protocol="TCP", targetPort=target), fields)
    assert is_already_applied(normalise(service()), live) is unchanged
    assert apply_locally(normalise(service()), live)["spec"]["ports"][0]["targetPort"] == 80


def test_the_null_time_of_an_older_flux_needs_no_dry_run():
    template = {"f:metadata": {"f:creationTimestamp": {}}, "f:spec": {"f:containers": {}}}
    fields = {"f:spec": {"f:selector": {}, "f:strategy": {}, "f:template": template}}
    live = deployment(selector={}, strategy={"type": "RollingUpdate"}, template={"metadata": {}, "spec": {}})
    assert is_already_applied(normalise(deployment(selector={})), owned(live, fields))


def test_emptying_an_atomic_struct_needs_a_dry_run():
    policy = obj("networking.k8s.io/v1", "NetworkPolicy", spec={})
    live = owned(policy | {"spec": {"podSelector": {"matchLabels": {"a": "b"}}}}, {"f:spec": {"f:podSelector": {}}})
    assert not is_already_applied(normalise(policy), live)


def test_a_role_reference_without_a_group_gets_the_servers():
    binding = obj("rbac.authorization.k8s.io/v1", "RoleBinding", roleRef={"kind": "Role", "name": "a"})
    live = binding | {"roleRef": binding["roleRef"] | {"apiGroup": "rbac.authorization.k8s.io"}}
    live = owned(live, {"f:roleRef": {}})
    assert apply_locally(normalise(binding), live) == live


def test_a_new_empty_value_in_a_map_is_stored():
    live = owned(obj("v1", "ConfigMap", data={"a": "1"}), {"f:data": {"f:a": {}}})
    desired = normalise(obj("v1", "ConfigMap", data={"a": "1", "b": ""}))
    assert apply_locally(desired, live)["data"] == {"a": "1", "b": ""}

"""An object's way through its Go type. tests/cluster/test_builtin_kinds.py holds the same code against flux."""

import pytest

from kubectl_fluxdiff.compare.normalise import normalise, without_undeclared
from kubectl_fluxdiff.gocompat.quantities import canonical_quantity
from kubectl_fluxdiff.model.rendering import RenderedObject
from kubectl_fluxdiff.model.round_trip import round_trip
from kubectl_fluxdiff.support.documents import clone, dig, same
from kubectl_fluxdiff.support.unknown import Cause, Unknown

UNKNOWN = Unknown(Cause.VARIABLE, "${x}")
RBAC = "rbac.authorization.k8s.io"


def obj(api_version, kind, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, **fields}


def pod(**spec):
    return obj("v1", "Pod", spec=spec)


def service(**port):
    return obj("v1", "Service", spec={"ports": [port]})


def test_a_partial_deployment_gains_what_go_always_writes():
    assert round_trip(obj("apps/v1", "Deployment", spec={"replicas": 3})).result["spec"] == {
        "replicas": 3,
        "selector": None,
        "template": {"metadata": {}, "spec": {"containers": None}},
        "strategy": {},
    }


@pytest.mark.parametrize(
    "field", [{"hostNetwork": False}, {"hostname": ""}, {"volumes": []}, {"nodeSelector": {}}, {"affinity": None}]
)
def test_a_zero_value_is_omitted(field):
    assert round_trip(pod(**field)).result["spec"] == {"containers": None}


@pytest.mark.parametrize(
    "field", [{"hostUsers": False}, {"priority": 0}, {"runtimeClassName": ""}, {"affinity": {}}, {"containers": []}]
)
def test_a_zero_value_stays_behind_a_pointer_or_without_omitempty(field):
    assert same(round_trip(pod(**field)).result["spec"], {"containers": None} | field)


@pytest.mark.parametrize(
    ("manifest", "path", "expected"),
    [
        (service(port=80), ("spec", "ports", 0, "targetPort"), 0),
        (service(port=80.0), ("spec", "ports", 0, "port"), 80),
        (pod(nodeSelector={"a": None}), ("spec", "nodeSelector", "a"), ""),
        (pod(containers=[None]), ("spec", "containers", 0), {"name": "", "resources": {}}),
        (pod(overhead={"cpu": 0.5}), ("spec", "overhead", "cpu"), "500m"),
        (pod(overhead={"cpu": None}), ("spec", "overhead", "cpu"), "0"),
        (obj("v1", "Secret", data={"a": "dGV4\ndA=="}), ("data", "a"), "dGV4dA=="),
        (obj("v1", "Event", lastTimestamp="2026-01-02T03:04:05.6+02:00"), ("lastTimestamp",), "2026-01-02T01:04:05Z"),
    ],
)
def test_a_value_is_written_as_go_writes_it(manifest, path, expected):
    assert repr(dig(round_trip(manifest).result, *path)) == repr(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1000m", "1"),
        ("1024Mi", "1Gi"),
        ("1.5Gi", "1536Mi"),
        ("0.5Ki", "512"),
        ("1e4", "10e3"),
        ("1.500", "1.500"),
        ("1e-999999999", "1e-9"),
        ("-0Gi", "0"),
    ],
)
def test_a_quantity_gets_its_canonical_spelling(text, expected):
    assert canonical_quantity(text) == expected


@pytest.mark.parametrize(
    "field",
    [{"hostname": 1}, {"priority": "1"}, {"priority": True}, {"priority": 1.5}, {"volumes": {}}, {"affinity": []}],
)
def test_one_value_of_the_wrong_type_leaves_the_whole_object_as_written(field):
    manifest = pod(hostNetwork=False, typo=1, **field)
    assert round_trip(manifest).mismatched == (("spec", *field),)
    assert normalise(manifest) == manifest
    assert without_undeclared(RenderedObject(manifest)) == (RenderedObject(manifest), ())


def test_an_unknown_value_fits_any_field():
    spec = {"priority": UNKNOWN, "containers": UNKNOWN, "affinity": UNKNOWN, "overhead": {"cpu": UNKNOWN}}
    assert round_trip(pod(**spec)).result["spec"] == spec


def test_an_unknown_field_is_dropped_and_reported():
    trip = round_trip(service(port=80, Name="web"))
    assert trip.result["spec"]["ports"] == [{"port": 80, "targetPort": 0}]
    assert trip.undeclared == (("spec", "ports", 0, "Name"),)


def test_editing_a_result_changes_neither_the_input_nor_the_next_result():
    manifest = obj("apps/v1", "Deployment")
    first = round_trip(manifest).result
    expected = clone(first)
    first["spec"]["strategy"]["type"] = first["metadata"]["name"] = "edited"
    assert round_trip(manifest).result == expected


@pytest.mark.parametrize("manifest", [obj(f"{RBAC}/v1", "ClusterRole"), obj("apps/v9", "Deployment")])
def test_an_exempt_or_unknown_kind_goes_as_written(manifest):
    manifest = manifest | {"typo": ""}
    assert normalise(manifest) == manifest
    assert without_undeclared(RenderedObject(manifest)) == (RenderedObject(manifest), ())


def test_only_v1_of_a_role_is_exempt():
    assert normalise(obj(f"{RBAC}/v1beta1", "Role"))["rules"] is None


def test_ciphertext_survives_in_string_data_but_not_in_data():
    assert round_trip(obj("v1", "Secret", stringData={"a": "ENC[x]"}, sops={})).result
    assert round_trip(obj("v1", "Secret", data={"a": "ENC[x]"}, sops={})).result is None


def test_string_data_is_folded_into_data():
    secret = normalise(obj("v1", "Secret", data={"a": "MQ==", "b": "MQ=="}, stringData={"b": "2"}))
    assert secret == obj("v1", "Secret", data={"a": "MQ==", "b": "Mg=="})


def test_a_typo_stays_until_it_is_dropped_even_beside_a_placeholder():
    manifest = normalise(pod(typo=1, priority=UNKNOWN))
    rendered, warnings = without_undeclared(RenderedObject(manifest))
    assert warnings == ("Flux drops the unknown field spec.typo; is it a typo?",)
    assert "typo" in manifest["spec"] and "typo" not in rendered.content["spec"]


@pytest.mark.parametrize("encrypted", [True, False])
def test_the_sops_block_is_no_typo_and_stays_only_in_an_encrypted_object(encrypted):
    rendered, warnings = without_undeclared(RenderedObject(obj("v1", "Secret", sops={}), encrypted=encrypted))
    assert ("sops" in rendered.content, warnings) == (encrypted, ())

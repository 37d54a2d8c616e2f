"""When a dry-run may be spared. tests/cluster/test_shortcut.py holds the same code against the server."""

import pytest

from kubectl_fluxdiff.compare.server.shortcut import is_already_applied

A, B = {"name": "a", "size": 1}, {"name": "b", "size": 2}
SPEC = {"colour": "blue", "parts": [A, B]}
PART = {".": {}, "f:name": {}, "f:size": {}}
OWNED = {"f:colour": {}, "f:parts": {'k:{"name":"a"}': PART, 'k:{"name":"b"}': PART}}


def widget(spec):
    metadata = {"name": "one", "namespace": "shop", "labels": {"owner": "apps"}}
    return {"apiVersion": "example.test/v1", "kind": "Widget", "metadata": metadata, "spec": spec}


def live(spec=SPEC, owned=OWNED, **entry):
    fields = {"f:metadata": {"f:labels": {"f:owner": {}}}, "f:spec": owned}
    usual = {"manager": "kustomize-controller", "operation": "Apply", "apiVersion": "example.test/v1"}
    obj = widget(spec)
    obj["metadata"]["managedFields"] = [usual | {"fieldsV1": fields} | entry]
    return obj


def test_the_same_fields_with_the_same_values_need_no_dry_run():
    assert is_already_applied(widget(SPEC), live())


def test_a_field_that_flux_does_not_own_makes_no_difference():
    assert is_already_applied(widget(SPEC), live(SPEC | {"added": "by a webhook"}))


EDITS = {
    "another value": SPEC | {"colour": "red"},
    "true for 1": SPEC | {"parts": [A | {"size": True}, B]},
    "a new field": SPEC | {"shape": "round"},
    "a removed field": {"parts": [A, B]},
    "a null": SPEC | {"colour": None},
    "a removed item": SPEC | {"parts": [A]},
    "another order": SPEC | {"parts": [B, A]},
}


@pytest.mark.parametrize("edit", EDITS)
def test_any_edit_goes_to_the_server(edit):
    assert not is_already_applied(widget(EDITS[edit]), live())


DOUBTS = {
    "drift": live(SPEC | {"colour": "red"}),
    "the right value, which another manager owns": live(owned={"f:parts": OWNED["f:parts"]}),
    "another manager's item": live(SPEC | {"parts": [A, B, {"name": "c"}]}),
    "another manager": live(manager="kubectl"),
    "an update": live(operation="Update"),
    "a subresource": live(subresource="status"),
    "another version": live(apiVersion="example.test/v1beta1"),
    "no record of managers": widget(SPEC),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_any_doubt_about_the_live_object_goes_to_the_server(doubt):
    assert not is_already_applied(widget(SPEC), DOUBTS[doubt])

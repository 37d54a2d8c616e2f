"""How an apply that is worked out without the server merges a keyed list."""

import json

from kubectl_fluxdiff.compare.server.client_side import apply_locally


def widget(items):
    return {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}, "spec": {"items": items}}


def manager(name, *keys):
    steps = {f"k:{json.dumps(key)}": {".": {}, **{f"f:{field}": {} for field in key}} for key in keys}
    return {"manager": name, "operation": "Apply", "fieldsV1": {"f:spec": {"f:items": steps}}}


def merged(desired, live, *managers):
    current = widget(live)
    current["metadata"]["managedFields"] = list(managers)
    return apply_locally(widget(desired), current)["spec"]["items"]


def test_items_are_matched_by_their_keys_in_any_order():
    flux = manager("kustomize-controller", {"port": 80}, {"port": 443})
    live = [{"port": 80, "nodePort": 1}, {"port": 443, "nodePort": 2}]
    assert merged([{"port": 443}, {"port": 80}], live, flux) == live[::-1]


def test_an_item_of_another_manager_keeps_its_place():
    managers = manager("kustomize-controller", {"name": "a"}, {"name": "c"}), manager("injector", {"name": "b"})
    live = [{"name": "a"}, {"name": "b"}, {"name": "c"}]
    assert merged([{"name": "a"}, {"name": "c"}, {"name": "d"}], live, *managers) == [*live, {"name": "d"}]


def test_an_item_that_nobody_owns_is_matched_by_its_name():
    flux = manager("kustomize-controller", {"name": "a"})
    live = [{"name": "a"}, {"name": "b", "size": 1}]
    assert merged([{"name": "a"}, {"name": "b"}], live, flux) == live

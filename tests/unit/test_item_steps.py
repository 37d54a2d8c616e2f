import json
import random

from kubectl_fluxdiff.compare.server.shortcut import is_already_applied
from kubectl_fluxdiff.model import managed_fields


def test_the_index_finds_the_steps_that_trying_each_would():
    values = [1, 1.0, True, "1", None, "a", [1], {"name": "a"}, {"name": "a", "port": 1}, {"port": True}, {}]
    tree = {".": {}, **{f"v:{json.dumps(value)}": {} for value in values}}
    tree |= {f"k:{json.dumps(value)}": {} for value in values if isinstance(value, dict)}
    steps = managed_fields.ItemSteps(tree)

    for item in values:
        assert steps.selecting(item) == [step for step in tree if managed_fields.selects(step, item)]


def test_the_shortcut_tries_one_step_for_each_item_of_an_unsorted_list(monkeypatch):
    items = [{"name": f"VAR_{number}"} for number in range(500)]
    tree = {f"k:{json.dumps(item)}": {".": {}, "f:name": {}} for item in items}
    random.Random(0).shuffle(items)
    desired = {"apiVersion": "example.test/v1", "kind": "App", "metadata": {"name": "a"}, "env": items}
    entry = {"manager": "kustomize-controller", "operation": "Apply", "apiVersion": "example.test/v1"}
    entry["fieldsV1"] = {"f:env": tree, "f:metadata": {"f:labels": {}}}
    desired["metadata"]["labels"] = {"a": "b"}
    live = desired | {"metadata": desired["metadata"] | {"managedFields": [entry]}}
    tried, selects = [], managed_fields.selects
    monkeypatch.setattr(managed_fields, "selects", lambda step, item: tried.append(step) or selects(step, item))

    assert is_already_applied(desired, live)
    assert len(tried) == len(items)

"""The fields in which two versions of an object differ."""

import copy
import random

import pytest

from kubectl_fluxdiff.compare.changes import field_changes
from kubectl_fluxdiff.model.report import FieldChange
from kubectl_fluxdiff.support.documents import dig

A, B = {"name": "a", "value": "1"}, {"name": "b", "value": "2"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"a": {"b": 1}}, {"a": {"b": 1}}, []),
        ({"a": {"b": 1}}, {"a": {"b": 2}}, [FieldChange("replace", ("a", "b"), 1, 2)]),
        ({"a": 1}, {"b": 1}, [FieldChange("remove", ("a",), old=1), FieldChange("add", ("b",), new=1)]),
        ({"a": 1}, {"a": True}, [FieldChange("replace", ("a",), 1, True)]),
        ({"a": None}, {}, [FieldChange("remove", ("a",))]),
        ([B], [A, B], [FieldChange("add", (0,), new=A)]),
        (
            [A, B],
            [B | {"value": "3"}],
            [FieldChange("remove", (0,), old=A), FieldChange("replace", (0, "value"), "2", "3")],
        ),
    ],
    ids=["equal", "nested", "keys", "1 is not true", "null is a value", "insertion", "items go by name"],
)
def test_a_change_is_as_small_as_it_can_be(old, new, expected):
    assert list(field_changes(old, new)) == expected


def document(chance, depth):
    shape = chance.choice(["map", "list", "named", "leaf"]) if depth else "leaf"
    if shape == "leaf":
        return chance.choice(["x", "y", 2, None])
    children = {key: document(chance, depth - 1) for key in chance.sample("abcd", chance.randint(0, 4))}
    named = [{"name": key, "value": child} for key, child in children.items()]
    return {"map": children, "list": list(children.values()), "named": named}[shape]


def patched(old, changes):
    result = copy.deepcopy(old)
    for change in changes:
        parent, step = dig(result, *change.path[:-1]), change.path[-1]
        if change.op != "add":
            assert parent.pop(step) == change.old
        if change.op != "remove" and isinstance(parent, list):
            parent.insert(step, change.new)
        elif change.op != "remove":
            parent[step] = change.new
    return result


def test_applying_the_changes_in_order_gives_the_new_version():
    for seed in range(1000):
        chance = random.Random(seed)
        old, new = ({"spec": document(chance, 3)} for _ in range(2))
        assert patched(old, field_changes(old, new)) == new, seed

"""The parts of `trace --field` that need no program."""

import pytest

from kubectl_fluxdiff.kinds.helm.likely_values import likely_values
from kubectl_fluxdiff.kinds.kustomization.tracing.steps import changes
from kubectl_fluxdiff.model.field_report import NoValue
from kubectl_fluxdiff.trace.field_values import holds, managers_of, shown_at
from kubectl_fluxdiff.trace.written import Written
from scripts.testbed.manifests import config_map, secret


def search(values, suspects=()):
    """`values` starts with the one before the first operation. Gives the result, and how many values it read."""
    read = set()

    def value_after(index):
        read.add(index)
        return values[index + 1]

    return list(changes(len(values) - 1, set(suspects), value_after)), len(read)


def test_each_change_is_found_in_order():
    assert search("aabbbcd")[0] == [(1, True), (4, True), (5, True)]


def test_a_suspect_that_changes_nothing_is_told_apart():
    assert search("aaab", suspects=[1])[0] == [(1, False), (2, True)]


def test_a_change_that_a_suspect_undoes_is_found():
    assert search("abba", suspects=[2])[0] == [(0, True), (2, True)]


def test_one_change_among_a_thousand_operations_takes_a_dozen_builds():
    assert search("a" * 700 + "b" * 301) == ([(699, True)], 12)


def test_true_is_a_change_from_one():
    assert search([1, True])[0] == [(0, True)]


def test_a_line_inside_a_patch_inside_a_file():
    (file,) = Written.in_file(b"# comment\npatches:\n- patch: |\n    kind: X\n    spec:\n      replicas: 2\n", "k.yaml")

    (patch,) = file.at("patches", 0, "patch").documents()

    assert str(patch.at("spec", "replicas").position) == "k.yaml:6"


def test_quoted_text_is_placed_at_its_key():
    (file,) = Written.in_file(b'a: 1\npatch: "kind: X\\nspec:\\n  replicas: 2"\n', "k.yaml")

    assert str(file.at("patch").documents()[0].at("spec", "replicas").position) == "k.yaml:2"


@pytest.mark.parametrize(
    ("live", "desired", "key", "expected"),
    [
        ("500m", 0.5, "cpu", True),
        ("500m", "0.5", "value", False),
        ({"port": 80, "protocol": "TCP"}, {"port": 80}, "", True),
        (["a", "b"], ["a"], "", False),
        (NoValue.UNSET, {}, "", True),
        (NoValue.UNSET, 3, "", False),
        (1, NoValue.UNSET, "", False),
    ],
)
def test_defaults_and_spellings_are_no_difference(live, desired, key, expected):
    assert holds(live, desired, key) is expected


@pytest.mark.parametrize(
    ("manifest", "selector"),
    [
        (secret("s", data={"key": "value"}), ("data", "key")),
        (config_map("c", data={"key": "ENC[AES256_GCM,data:abc]"}), ("data", "key")),
        (
            config_map("c", annotations={"kubectl.kubernetes.io/last-applied-configuration": "{}"}),
            ("metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"),
        ),
    ],
)
def test_what_is_always_hidden(manifest, selector):
    assert shown_at(manifest, selector) == "***"


VALUES = {
    "replicaCount": 1,
    "redis": {"replicaCount": 1, "enabled": True, "tag": "8.6"},
    "image": {"repository": "example.test/web", "tag": "1.2"},
    "resources": {"limits": {"cpu": "1"}, "requests": {"cpu": "1"}},
    "size": 7,
}


@pytest.mark.parametrize(
    ("selector", "field", "templates", "found"),
    [
        (("spec", "replicas"), 1, [], [("replicaCount",)]),
        (("containers", "app", "image"), "example.test/web:1.2", [], [("image", "repository"), ("image", "tag")]),
        (("containers", "app", "image"), "other.test/web:1.25", [], []),
        (("resources", "requests", "cpu"), "1", [], [("resources", "requests", "cpu")]),
        (("spec", "replicas"), 7, [], []),
        (("spec", "replicas"), 7, ["spec:\n  replicas: {{ .Values.size }}"], [("size",)]),
        (("spec", "paused"), True, [], []),
    ],
)
def test_a_helm_value_needs_the_same_text_and_another_sign(selector, field, templates, found):
    assert likely_values(VALUES, selector, field, "web", templates) == found


def test_a_tag_is_a_sign_for_the_image_of_its_own_workload():
    found = [likely_values(VALUES, ("image",), "redis:8.6", name, []) for name in ("web-redis", "web")]

    assert found == [[("redis", "tag")], []]


@pytest.mark.parametrize(
    ("path", "names"),
    [(("items", 0, "image"), ["flux"]), (("items", 1, "image"), ["edit"]), (("items", 0, "args", 0), ["flux"])],
)
def test_managers_are_found_through_keyed_and_atomic_lists(path, names):
    trees = {
        "flux": {"f:items": {'k:{"name":"a"}': {"f:image": {}, "f:args": {}}}},
        "edit": {"f:items": {'k:{"name":"b"}': {"f:image": {}}}},
    }
    manifest = {
        "metadata": {"managedFields": [{"manager": name, "fieldsV1": tree} for name, tree in trees.items()]},
        "items": [{"name": "a", "image": "x", "args": ["-v"]}, {"name": "b", "image": "y"}],
    }

    assert [manager.name for manager in managers_of(manifest, path)] == names

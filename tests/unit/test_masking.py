"""Hiding an object's content: twins, and the two sides of a diff together."""

import pytest

from kubectl_fluxdiff.sanitizer.content import Evidence, lines_of, mask_pair
from kubectl_fluxdiff.sanitizer.patches import hide_patch_values
from kubectl_fluxdiff.sanitizer.text import KnownSecrets
from kubectl_fluxdiff.sanitizer.twins import align, hidden_values
from kubectl_fluxdiff.support.unknown import STAND_IN
from scripts.testbed.manifests import config_map, encoded, secret


def conf(**data):
    return config_map("conf", "shop", data)


def masked(before, after, *twins, known=(), unproven=False):
    """The `data` of both sides. With `unproven`, a controller wrote the old side and nothing vouches for it."""
    doubted = frozenset(lines_of(before)) if unproven else frozenset()
    sides = mask_pair(before, after, Evidence(twins or [(after, after)], KnownSecrets(known), unproven=doubted))
    return tuple(side["data"] for side in sides)


def test_a_secrets_values_are_hidden_and_a_change_still_shows():
    before, after = (secret("db", "shop", data={"user": "admin", "pin": pin}) for pin in "12")
    assert masked(before, after) == ({"user": "***", "pin": "*** (before)"}, {"user": "***", "pin": "*** (after)"})


def test_a_field_that_a_secret_fills_now_hides_its_old_value_too():
    after = conf(url="pg://u:new@db")
    found = masked(conf(url="pg://u:old@db"), after, (after, conf(url="pg://u:***@db")))
    assert found == ({"url": "*** (before)"}, {"url": "pg://u:***@db (after)"})


def test_the_rest_of_an_embedded_file_stays_readable():
    before, after = conf(ini="mode = a\npass = one"), conf(ini="mode = b\npass = one")
    twins = [(side, conf(ini=side["data"]["ini"].replace("one", "***"))) for side in (before, after)]
    assert masked(before, after, *twins) == ({"ini": "mode = a\npass = ***"}, {"ini": "mode = b\npass = ***"})


def test_a_short_secret_hides_no_other_field_with_that_value():
    both = conf(pin="1", replicas="1")
    assert masked(both, both, (both, conf(pin="***", replicas="1")))[1] == {"pin": "***", "replicas": "1"}


def test_a_key_that_a_secret_makes_is_hidden_on_both_sides():
    after = conf(new="a", kept="b")
    found = masked(conf(old="a", kept="b"), after, (after, align(after, conf(**{STAND_IN: "a"}, kept="b"))))
    assert found == ({"kept": "b", "***": "*** (before)"}, {"kept": "b", "***": "*** (after)"})


def test_a_secret_key_stays_hidden_when_helms_record_has_it_too():
    both = conf(made="a", kept="b")
    twins = [(both, align(both, conf(**{STAND_IN: "a"}, kept="b"))), (both, both)]
    assert masked(both, both, *twins) == ({"kept": "b", "***": "***"},) * 2


@pytest.mark.parametrize(
    ("old", "shown"),
    [({"dsn": "anything"}, {"dsn": "*** (before)"}), ({"size": 3}, {"size": 3}), ({"image": "a:1"}, {"image": "a:1"})],
    ids=["text", "number", "image"],
)
def test_of_what_nothing_explains_only_numbers_and_images_show(old, shown):
    assert masked(conf(**old), conf(), unproven=True)[0] == shown


def test_an_earlier_rendering_proves_an_old_value_public():
    before, after = conf(dsn="old"), conf(dsn="new")
    assert masked(before, after, (before, before), (after, after), unproven=True)[0] == {"dsn": "old"}


@pytest.mark.parametrize(("text", "shown"), [("by-hand", "by-hand"), (encoded("u:hunter22"), "*** (before)")])
def test_what_a_person_set_shows_unless_it_holds_a_known_secret(text, shown):
    assert masked(conf(a=text), conf(), known=["hunter22"])[0] == {"a": shown}


def test_kubectls_copy_of_the_manifest_is_always_hidden():
    key = "kubectl.kubernetes.io/last-applied-configuration"
    before, _ = mask_pair(config_map("conf", annotations={key: "{}"}), None, Evidence([], KnownSecrets()))
    assert before["metadata"]["annotations"] == {key: "***"}


@pytest.mark.parametrize(
    ("real", "twin", "shown"),
    [
        ("a-x", f"a-{STAND_IN}", "a-***"),
        ("eA==", "Zmx1eA==", "***"),
        (8080, STAND_IN, "***"),
        (["a", "b"], [STAND_IN], "***"),
        ("one\ntwo", STAND_IN, "***"),
    ],
    ids=["in text", "transformed", "number", "list", "lines"],
)
def test_whatever_differs_from_the_twin_is_hidden(real, twin, shown):
    assert align({"a": real, "b": "same"}, {"a": twin, "b": "same"}) == {"a": shown, "b": "same"}


def test_the_hidden_parts_of_a_value_can_be_recovered():
    assert list(hidden_values({"a": "u:one@two"}, {"a": "u:***@***"}, whole=False)) == ["one", "two"]


@pytest.mark.parametrize(
    ("patch", "shown"),
    [
        (
            "kind: A\nmetadata: {name: a}\ndata: {é: 'one', b: two}",
            "kind: A\nmetadata: {name: a}\ndata: {é: '***', b: ***}",
        ),
        ('[{"op": "add", "path": "/a", "value": "one"}]', '[{"op": "add", "path": "/a", "value": "***"}]'),
        ("replicas: 3\nimage: a:1\nargs: [one, two]", "replicas: 3\nimage: a:1\nargs: [***, ***]"),
        ("args: [{name: a}, one]", "args: [{name: a}, ***]"),
        ("a: 'one", "***"),
    ],
    ids=["merge patch", "JSON patch", "numbers and images", "after a name", "broken"],
)
def test_a_patch_of_unknown_origin_keeps_only_what_it_selects(patch, shown):
    assert hide_patch_values(patch) == shown


def test_a_patch_keeps_a_value_that_is_part_of_an_objects_name():
    assert hide_patch_values("account: shop\ndsn: one", ["shop-web"]) == "account: shop\ndsn: ***"

"""A record behaves as a frozen dataclass does."""

from dataclasses import FrozenInstanceError, dataclass, field, replace

import pytest

from kubectl_fluxdiff.records import record

pytestmark = pytest.mark.parametrize("decorate", [record, dataclass(frozen=True)], ids=["record", "dataclass"])


def classes(decorate):
    @decorate
    class Login:
        user: str
        token: str = field(default="", repr=False)
        note: str = field(default="", compare=False)

    @decorate
    class Admin(Login):
        level: int = 0

    return Login, Admin


def test_equality_and_hash_go_by_the_class_and_the_compared_fields(decorate):
    login, admin = classes(decorate)
    assert {login("a", note="one"), login("a", note="two")} == {login("a")}
    assert len({login("a"), login("a", "token"), admin("a"), admin("a", level=1)}) == 4


def test_repr_leaves_out_what_a_field_hides(decorate):
    assert repr(classes(decorate)[1]("a", "secret")).endswith(".Admin(user='a', note='', level=0)")


def test_only_a_copy_can_differ(decorate):
    login = classes(decorate)[0]("a")
    assert replace(login, user="b").user == "b"
    with pytest.raises(FrozenInstanceError):
        login.user = "b"

"""A record behaves as a frozen dataclass does."""

from dataclasses import FrozenInstanceError, dataclass, field, replace
from inspect import signature

import pytest

from kubectl_fluxdiff.support.records import record, secret_record


@pytest.fixture(params=[record, dataclass(frozen=True)], ids=["record", "dataclass"])
def decorate(request):
    return request.param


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


@pytest.mark.parametrize(
    ("given", "named"),
    [((), {}), (("a", "b", "c", "d"), {}), (("a",), {"user": "b"}), ((), {"name": "a"})],
    ids=["too few", "too many", "twice", "unknown"],
)
def test_wrong_arguments_are_refused(decorate, given, named):
    with pytest.raises(TypeError):
        classes(decorate)[0](*given, **named)


def test_the_signature_has_the_fields(decorate):
    assert str(signature(classes(decorate)[0])).startswith("(user: str, token: str = '', note: str = '')")


def test_a_dataclass_can_extend_it_and_a_factory_runs_for_each_instance(decorate):
    @decorate
    class Group:
        users: list = field(default_factory=list)

    @dataclass(frozen=True)
    class Team(Group):
        name: str = ""

    assert Group().users is not Group().users
    assert replace(Team(), name="a") == Team([], "a")


def test_a_secret_record_shows_no_field():
    login = classes(secret_record)[1]("hunter2")
    assert login.user == "hunter2" and "hunter2" not in f"{login} {login!r}"

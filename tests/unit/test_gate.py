"""The gate that every message, name and problem passes."""

import pytest

from kubectl_fluxdiff.model.objects import CONFIG_MAP
from kubectl_fluxdiff.model.problems import Problem
from kubectl_fluxdiff.model.rendering import RenderedObject, Rendering
from kubectl_fluxdiff.sanitizer.gate import Gate, learn_from
from kubectl_fluxdiff.sanitizer.text import KnownSecrets, hide_in_failure, keep_only_prose
from scripts.testbed.manifests import config_map, encoded, secret


def gate(*values):
    return Gate(KnownSecrets(values))


def gate_of(*objects, secret_inputs=()):
    secrets, rendering = KnownSecrets(), Rendering(objects, secret_inputs=frozenset(secret_inputs))
    learn_from(rendering, secrets)
    return Gate(secrets, [rendering])


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        ("hunter22", "hunter22"),
        ("hunter22", "HUNTER22"),
        ("hunter22", encoded("hunter22")),
        ('a"b&c<d', r"a\"b\u0026c\u003cd"),
        ("first line\nsecond line", "second line"),
    ],
    ids=["plain", "upper case", "base64", "Go's JSON", "one line"],
)
def test_a_secret_is_hidden_in_any_spelling(value, spelling):
    assert gate(value).message(f"got {spelling} here") == "got *** here"


def test_a_secret_that_holds_another_is_hidden_whole():
    assert gate("hunter22", "hunter22-and-more").message("hunter22-and-more") == "***"


def test_a_short_secret_is_hidden_only_where_it_is_quoted():
    assert gate("7").message('line 7: bad value "7"') == 'line 7: bad value "***"'


def test_a_quotation_that_is_cut_off_is_hidden():
    assert gate("hunter22-and-more").message("cannot read `hunter2...`") == "cannot read `***`"


def test_credentials_in_a_url_are_hidden_without_being_known():
    assert (
        gate().message("cannot clone https://me:pw@git.example.test/a") == "cannot clone https://***@git.example.test/a"
    )


def test_the_servers_dump_of_a_struct_is_left_out():
    said = 'spec.template: Invalid value: core.PodSpec{Env:"unknown"}: field is immutable'
    assert gate().server_message(said) == "spec.template: Invalid value: {…}: field is immutable"


def test_a_problem_is_hidden_in_its_message_and_its_owner():
    problem = Problem("error", "bad hunter22", "apps/a.yaml", 3, "shop/of-hunter22")
    assert gate("hunter22").problem(problem) == Problem("error", "bad ***", "apps/a.yaml", 3, "shop/of-***")


def test_a_name_made_from_a_secret_is_hidden_however_short_the_secret():
    found = gate_of(RenderedObject(config_map("of-7", "shop"), config_map("of-***", "shop")))
    assert found.name(CONFIG_MAP.id("shop", "of-7")).name == "of-***"
    assert found.message("of-7 and of-77") == "of-*** and of-77"


def test_a_public_name_stays_readable_when_a_secret_is_the_same_word():
    found = gate_of(RenderedObject(config_map("postgres", "shop")), secret_inputs=["postgres"])
    assert found.message("ConfigMap postgres failed") == "ConfigMap postgres failed"
    assert found.server_message("the password postgres is weak") == "the password *** is weak"


def test_the_values_of_a_decrypted_secret_are_learned():
    decrypted = RenderedObject(
        secret("db", data={"a": "hunter22"}), secret("db") | {"data": {"a": "***"}}, encrypted=True
    )
    assert gate_of(decrypted).message("got hunter22") == "got ***"


def test_kustomizes_dump_of_its_input_is_left_out():
    assert hide_in_failure('no match for patch: "a: unknown"', []) == "no match for patch: ***"


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("cannot reach the vault", "cannot reach the vault"),
        ("refused hvs.CAESIJ7x9 twice", "refused *** twice"),
        ("bad password: plain words", "bad password: ***"),
    ],
)
def test_of_a_plugins_words_only_prose_is_kept(said, shown):
    assert keep_only_prose(said) == shown

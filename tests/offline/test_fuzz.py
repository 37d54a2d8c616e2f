"""The parsers that we wrote give a value or their own error, whatever they are fed."""

import contextlib

from hypothesis import example, given, settings
from hypothesis import strategies as st

from kubectl_fluxdiff.gocompat import envsubst, yamlio
from kubectl_fluxdiff.model.objects import ObjectId
from kubectl_fluxdiff.printers.unified import yaml_lines
from kubectl_fluxdiff.sops.checks import check_file
from kubectl_fluxdiff.sops.files import Format
from kubectl_fluxdiff.sops.values import parse_value

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=400)


def made_of(*pieces, size=14):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=size).map("".join)


@seeded
@given(
    made_of("${", "${V", "}", "$$", ":", ":=", "/", "//", "#", "%%", "^", "*", "[", "]", "[^", "-", "\\", "1", "-9"),
    st.text(max_size=6),
)
@example("${V#[b-a]}", "ab")
@example("${V:1:1}", "é")
def test_substitution_gives_text_or_its_own_error(text, value):
    with contextlib.suppress(envsubst.SubstitutionError):
        parts = envsubst.parse(text)
        assert all(isinstance(part if isinstance(part, str) else part.evaluate(lambda _: value), str) for part in parts)
        assert "${" in text or "".join(parts) == text.replace("$$", "$")


@seeded
@given(st.tuples(*[made_of("AAAA", "=", "A" * 43 + "=", "A" * 22 + "==", "str", ",", size=2)] * 4))
@example(("AAAA", "A" * 43 + "=", "A" * 22 + "==", "str"))
def test_a_sops_value_is_measured_or_refused_without_being_quoted(parts):
    try:
        assert parse_value("ENC[AES256_GCM,data:{},iv:{},tag:{},type:{}]".format(*parts)).size <= len(parts[0])
    except ValueError as error:
        assert "AAAA" not in str(error)


@seeded
@given(
    made_of(
        "sops:",
        "sops_",
        "[sops]",
        "\n",
        "  ",
        "mac",
        ": ",
        "=",
        "- ",
        "age__list_0__map_",
        "ENC[AES256_GCM,",
        "{",
        "}",
        "&a ",
        "*a",
        "<<",
        size=20,
    ),
    st.sampled_from(list(Format)),
)
@example("sops_a=1\nsops_a__map_b=2\n", Format.DOTENV)
def test_any_file_can_be_checked(text, format):
    assert all(problem.file == "file" for problem in check_file(text.encode(), format, "file"))


@seeded
@given(
    st.text("ab-.", max_size=3),
    st.from_regex(r"[a-z]+([_:.][a-z]+)*", fullmatch=True),
    st.text("ab.", max_size=3),
    st.text(max_size=9),
)
def test_an_inventory_id_is_read_back_and_noise_is_no_crash(namespace, name, group, noise):
    assert ObjectId.from_inventory(f"{namespace}_{name.replace(':', '__')}_{group}_Kind") == (
        group,
        "Kind",
        namespace,
        name,
    )
    assert noise.count("_") >= 3 or ObjectId.from_inventory(noise) is None


texts = made_of("y", "1", "0x", ": ", " #", "-", "\n", " ", "<<", "~", "e", ".", size=4)
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=6,
)


@seeded
@given(st.dictionaries(texts, values, min_size=1, max_size=3))
def test_yaml_that_we_write_is_read_back_and_can_be_shown(document):
    assert yamlio.load(yamlio.dump(document)) == document
    assert len(list(yaml_lines(document))) >= len(document)

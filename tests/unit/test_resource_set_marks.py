"""Secret and unknown values on their way through a ResourceSet's templates."""

import pytest

from kubectl_fluxdiff.support.documents import leaves, map_leaves
from kubectl_fluxdiff.support.unknown import Cause, Unknown, as_written
from tests.support.resource_sets import (
    GROUP,
    HEAD,
    Hidden,
    World,
    config_map,
    error_of,
    manifest,
    names,
    only_object,
    rendering,
    variable,
)
from tests.support.templates import INPUTS, Generator

TOKEN = "canary-token"


def with_value(text, token, **inputs):
    template = f"{HEAD}data:\n  before: é\n  v: {text}\n  z: after\n"
    return rendering(inputs=[{"token": token, "team": "blue", **inputs}], resourcesTemplate=template)


def shown(rendered):
    return as_written(rendered.masked or rendered.content)


@pytest.mark.parametrize(
    "text",
    [
        "<< inputs.token | upper | b64enc >>",
        "<< inputs.token | sha256sum | trunc 0 >>",
        "<< len inputs.token >>",
        "<< inputs.token | int >>",
        '<< inputs.token | hasPrefix "zzz" >>',
        '<< printf "%.1s" inputs.token >>',
        '<< printf "%T" inputs.token >>',
        '<< ternary "a" "b" (eq inputs.token "guess") >>',
        '<< if eq inputs.token "guess" >>a<< else >>b<< end >>',
        '<< if eq inputs.token "guess" >>a<< end >>',
        '<< and inputs.token "a" >>',
        '<< range splitList "-" inputs.token >>x<< end >>',
        '<< $a := "a" >><< if eq inputs.token "guess" >><< $a = "b" >><< end >><< $a >>',
        "<< range 20 >><< if eq . (len inputs.token) >><< break >><< end >><< . >><< end >>",
        "<< $n := 0 >><< range 9 >><< if not inputs.token >><< break >><< end >><< $n = . >><< end >><< $n >>",
        '<< $d := dict >><< if not inputs.token >><< $_ := set $d "k" 1 >><< end >><< len $d >>',
        "<< $d := dict >><< $_ := set $d inputs.token 1 >><< keys $d | first >>",
        "<< $a := 1 >><< $_ := or inputs.token ($a = 2) >><< $a >>",
        '<< get (dict "guess" "a") inputs.token >>',
        '<< list inputs.token "a" | uniq | len >>',
        '<< define "t" >><< . >><< end >><< template "t" inputs.token >>',
    ],
)
def test_what_a_secret_decides_is_hidden_and_its_neighbours_are_not(text):
    made = only_object(with_value(text, Hidden(TOKEN)))
    assert made.masked["data"] == {"before": "é", "v": "***", "z": "after"}


@pytest.mark.parametrize(
    ("text", "twin"),
    [
        ("https://<< inputs.token >>@<< inputs.team >>", "https://***@blue"),
        ('<< printf "%s:%s" inputs.team inputs.token | quote >>', "blue:***"),
        ('<< dict "a" inputs.token "b" 1 | toYaml | nindent 4 >>', {"a": "***", "b": 1}),
        ("|\n    a=1\n    b=<< inputs.token >>\n    c=2", "a=1\nb=***\nc=2\n"),
        ("\n    a: 1\n    << inputs.token >>: 2", {"a": 1, "***": "***"}),
        ("\n    a: 1\n    <<- if inputs.token >>\n    b: 2\n    <<- end >>", {"a": 1, "***": "***"}),
        ('<< splitList "-" inputs.token | toYaml | nindent 4 >>', "***"),
        ("[&a << inputs.token >>, *a]", ["***", "***"]),
    ],
)
def test_only_the_secret_part_of_a_value_is_hidden(text, twin):
    assert only_object(with_value(text, Hidden(TOKEN))).masked["data"]["v"] == twin


@pytest.mark.parametrize(
    "text",
    [
        '<< get inputs "team" >>',
        "<< default inputs.token inputs.team >>",
        "<< list inputs.team inputs.token | first >>",
    ],
)
def test_a_secret_that_is_only_carried_hides_nothing(text):
    assert only_object(with_value(text, Hidden(TOKEN))).masked is None


def test_a_secret_that_writes_yaml_of_its_own_is_hidden_whole():
    made = only_object(with_value("<< inputs.token >>", Hidden("a\n  canary: b")))
    assert made.masked["data"] == {"before": "é", "v": "***", "z": "after", "***": "***"}


def test_an_object_that_a_secret_chose_shows_only_its_type():
    result = rendering(inputs=[{"on": Hidden(True)}], resourcesTemplate=f"<< if inputs.on >>\n{HEAD}<< end >>")
    twin = only_object(result).masked
    assert (twin["kind"], twin["metadata"]["name"]) == ("ConfigMap", "***")


def test_a_secret_and_what_is_made_of_it_are_among_the_secret_inputs():
    assert with_value("<< upper inputs.token >>", Hidden(TOKEN)).secret_inputs == {TOKEN, TOKEN.upper()}


@pytest.mark.parametrize(
    ("value", "twin"),
    [
        (Hidden(f"<< inputs.team >>:{TOKEN}", "<< inputs.team >>:***"), "blue:***"),
        (Hidden(f'<< "{TOKEN}" | b64enc >>', '<< "***" | b64enc >>'), "***"),
        (Hidden(f"a\n{TOKEN}\nb", "a\n***\nb"), "a\n***\nb"),
        (Hidden(f"it's {TOKEN} " * 9 + ": x", "it's *** " * 9 + ": x"), "***"),
        (Hidden({TOKEN: 1}), "***"),
    ],
)
def test_a_secret_in_the_text_of_an_item_is_hidden(value, twin):
    result = rendering(inputs=[{"team": "blue"}], resources=[config_map(a="é", v=value)])
    assert only_object(result).masked["data"] == {"a": "é", "v": twin}


def test_a_secret_in_a_resources_template_hides_only_its_place():
    text = HEAD + "data:\n  a: b\n  v: %s\n"
    result = rendering(resourcesTemplate=Hidden(text % TOKEN, text % "***"))
    assert only_object(result).masked["data"] == {"a": "b", "v": "***"}


@pytest.mark.parametrize("text", ["<< inputs.%s >>", "<< %s >>", "<< $%s >>", '<< template "%s" >>'])
def test_an_error_does_not_name_what_is_secret_in_a_template(text):
    message = error_of(rendering(inputs=[{}], resourcesTemplate=Hidden(text % "canary", text % "***")))
    assert "***" in message and "canary" not in message


def test_a_providers_secret_default_is_hidden_among_its_exported_inputs():
    def forge(token, **fields):
        spec = {"type": "GitHubBranch", "defaultValues": {"token": token}}
        return manifest("ResourceSetInputProvider", "p", f"{GROUP}/v1", spec=spec, **fields)

    world = World([forge(Hidden(TOKEN))], [forge(TOKEN, status={"exportedInputs": [{"id": "a", "token": TOKEN}]})])
    made = config_map(a="<< inputs.id >>", v="<< inputs.token >>")
    result = rendering(world, inputsFrom=[{"name": "p"}], resources=[made])
    assert only_object(result).masked["data"] == {"a": "a", "v": "***"}


def test_what_random_templates_show_does_not_depend_on_a_secrets_value():
    """How many lines are hidden may differ, so the texts are compared by what they show on each line."""

    def public_lines(step, **secrets):
        result = rendering(inputs=[INPUTS | map_leaves(secrets, lambda _, leaf: Hidden(leaf))], steps=[step])
        lines = [line for made in result.objects for _, leaf in leaves(shown(made)) for line in str(leaf).split("\n")]
        return set("***".join(lines).split("***")) - {""}

    compared = 0
    for step in (Generator(seed).step("conf") for seed in range(600)):
        if "if " in str(step) or "with " in str(step) or "range " in str(step):
            continue
        one = public_lines(step, name="Team Blue", count=3, on=True, ratio=1.5, digits="12", empty="")
        other = public_lines(step, name="fluxdiff", count=0, on=False, ratio=-7.25, digits="x", empty="full")
        if one and other:
            compared += 1
            assert one == other, step
    assert compared > 200


def value_of(text, token=None, **inputs):
    result = with_value(text, token or variable(), **inputs)
    made = only_object(result)
    assert (result.gap, made.skip_reason, made.has_unknowns) == (None, None, True)
    return made.content["data"]["v"]


def test_an_unknown_input_is_an_unknown_leaf_with_the_text_around_it():
    expected = Unknown(Cause.VARIABLE, "blue:v${VAR}!", literals=("blue:v", "!"))
    partly = Unknown(Cause.VARIABLE, "v${VAR}", literals=("v", ""))
    assert value_of('<< printf "%s:%s!" inputs.team inputs.token | quote >>', partly) == expected


def test_an_unknown_member_leaves_the_rest_of_a_map_known():
    value = value_of('<< dict "a" inputs.token "b" 1 | toYaml | nindent 4 >>')
    assert value == {"a": Unknown(Cause.VARIABLE, "${VAR}"), "b": 1}


@pytest.mark.parametrize(
    "text",
    [
        "<< print inputs.token inputs.team | sha256sum >>",
        "<< join inputs.team inputs.token >>",
        "<< index inputs.token.a inputs.team >>",
        '<< if eq inputs.token "a" >><< inputs.team >><< else >><< fail "no" >><< end >>',
        "<< or inputs.token inputs.team >>",
        "<< default inputs.team inputs.token >>",
        "<< range inputs.token >><< . >><< inputs.team >><< end >>",
        "<< $a := 1 >><< if inputs.token >><< $a = inputs.team >><< end >><< $a >>",
    ],
)
def test_what_is_made_of_an_unknown_has_the_same_text_only_for_the_same_ingredients(text):
    assert isinstance(value_of(text), Unknown)
    assert value_of(text) == value_of(text)
    assert value_of(text) != value_of(text, team="red")
    assert value_of(text) != value_of(text, variable("OTHER"))


def test_an_unknown_member_of_json_need_not_be_a_string():
    assert value_of("<< list 1 inputs.token | toJson | quote >>").literals == ("[1,", "]")


def test_an_unknown_made_with_a_secret_is_hidden():
    made = only_object(with_value("<< replace inputs.key `` inputs.token >>", variable(), key=Hidden(TOKEN)))
    assert made.masked["data"]["v"] == "***"


def test_ciphertext_stays_ciphertext():
    made = only_object(with_value("<< b64enc inputs.token >>", Unknown(Cause.ENCRYPTED, "ENC[a]")))
    assert made.encrypted and made.content["data"]["v"].cause is Cause.ENCRYPTED


@pytest.mark.parametrize("text", ["<< randInt 1 9 >>", "<< ago 1 >>", '<< keys inputs | join "," >>'])
def test_what_differs_on_each_run_is_generated(text):
    assert value_of(text, "known").cause is Cause.GENERATED


def test_a_loop_over_keys_in_no_order_is_a_warning():
    assert "sortAlpha" in with_value("<< range keys inputs >><< . >><< end >>", "known").problems[0].message


def test_an_unknown_in_a_templates_text_leaves_the_rest_to_be_rendered():
    before, after = f"{HEAD}data:\n  a: << inputs.team >>\n  v: << upper `", "` >>\n"
    text = Unknown(Cause.VARIABLE, before + "${VAR}" + after, literals=(before, after))
    data = only_object(rendering(inputs=[{"team": "blue"}], resourcesTemplate=text)).content["data"]
    assert data == {"a": "blue", "v": Unknown(Cause.VARIABLE, "<< upper ${VAR} >>")}


OTHER = HEAD.replace("conf", "other")


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        (HEAD.replace("conf", "a-<< inputs.token >>"), ["a-${VAR}"]),
        (f"{OTHER}  annotations:\n    {GROUP}/reconcile: << inputs.token >>\n", ["other"]),
        (f"{OTHER}<<- if inputs.token >>\ndata: {{}}\n<<- end >>\n", ["other"]),
        (f"<< if inputs.token >>\n{OTHER}<< end >>", []),
        (f"<< range inputs.token >>\n---\n{OTHER}<< end >>", []),
        ("<< inputs.token >>", []),
        (f"{OTHER}<< inputs.token >>\ndata: {{}}\n", []),
    ],
)
def test_an_unknown_that_decides_a_name_or_an_object_leaves_a_gap(text, skipped):
    result = rendering(inputs=[{"token": variable()}], resourcesTemplate=f"{HEAD}---\n{text}")
    assert result.gap
    assert names(result) == ["conf", *skipped]
    assert [made.id.name for made in result.objects if made.skip_reason] == skipped


def test_unknown_documents_leave_the_one_before_them_complete():
    text = f"{HEAD}<<- range inputs.token >>\n---\n{OTHER}<<- end >>\n"
    assert only_object(rendering(inputs=[{"token": variable()}], resourcesTemplate=text)).skip_reason is None


@pytest.mark.parametrize(
    "spec",
    [
        {"inputs": variable(), "resources": [config_map()]},
        {"inputsFrom": [{"name": variable()}], "resources": [config_map()]},
        {"resources": variable()},
        {"resources": [variable()]},
        {"resourcesTemplate": Unknown(Cause.ENCRYPTED, "ENC[a]")},
        {"inputs": [{"a": variable()}], "resources": [config_map(v="<< $_ := set inputs inputs.a 1 >>")]},
    ],
)
def test_an_unknown_part_of_the_spec_is_a_gap_and_no_error(spec):
    result = rendering(**spec)
    assert names(result) == []
    assert result.gap

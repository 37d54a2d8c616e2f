"""Which objects a ResourceSet makes. Ids and checksums are those of runs of Flux Operator 0.58."""

import pytest

from kubectl_fluxdiff.kinds.resourceset.renderer import origin_of, render
from kubectl_fluxdiff.model.objects import CONFIG_MAP
from kubectl_fluxdiff.support.documents import to_base64
from kubectl_fluxdiff.support.errors import ApiError
from tests.support.resource_sets import (
    GROUP,
    HEAD,
    Hidden,
    World,
    config_map,
    error_of,
    gathered,
    manifest,
    names,
    only_object,
    rendering,
    variable,
)
from tests.support.templates import INPUTS, Generator

TEAMS = [{"team": "a"}, {"team": "b"}]
BY_TEAM = [config_map("<< inputs.team >>")]
FORGE = {"type": "GitHubPullRequest", "url": "https://git.example.test/a/b", "filter": {"labels": ["preview"]}}
READY = {"conditions": [{"type": "Ready", "status": "True"}]}


def provider(name, spec, metadata=None, **fields):
    return manifest("ResourceSetInputProvider", name, f"{GROUP}/v1", metadata, spec=spec, **fields)


def static(name, metadata=None, **values):
    return provider(name, {"type": "Static", "defaultValues": values or {"team": name}}, metadata)


def annotated(key, value, kind="ConfigMap", name="conf", **fields):
    return manifest(kind, name, metadata={"annotations": {f"{GROUP}/{key}": value}}, **fields)


def test_each_template_runs_with_each_input_and_the_first_duplicate_wins():
    result = rendering(
        inputs=TEAMS,
        resources=[config_map("conf", v="<< inputs.team >>"), *BY_TEAM],
        resourcesTemplate=f"{HEAD}data: {{v: text}}\n---\n{HEAD.replace('conf', 'more-<< inputs.team >>')}",
    )
    assert names(result) == ["conf", "a", "b", "more-a", "more-b"]
    assert result.objects[0].content["data"] == {"v": "a"}


def test_an_item_is_yaml_before_it_is_a_template():
    made = config_map(n="<< inputs.n >>", m="<< inputs.m | toYaml | nindent 4 >>")
    result = rendering(inputs=[{"n": "12", "m": {"a": [1]}}], resources=[made])
    assert only_object(result).content["data"] == {"n": 12, "m": {"a": [1]}}


def test_a_quoted_string_in_a_long_item_is_folded_and_fails_as_in_the_operator():
    result = rendering(resources=[config_map(v=f'<< "{"a " * 50}" >>')])
    assert "spec.resources[0].data.v, line 1: a quoted string does not end" in error_of(result)


def test_a_block_of_text_on_the_last_line_ends_in_a_line_break():
    assert only_object(rendering(resourcesTemplate=f"{HEAD}data:\n  v: |\n    a")).content["data"] == {"v": "a\n"}


def test_an_item_with_a_delete_character_fails_as_in_the_operator():
    assert "control character" in error_of(rendering(resources=[config_map(v="\x7f")]))


def test_a_later_template_sees_what_an_earlier_one_set():
    made = [config_map("a", v='<< $_ := set inputs "k" "x" >>'), config_map("b", v="<< inputs.k >>")]
    assert rendering(inputs=TEAMS[:1], resources=made).objects[1].content["data"] == {"v": "x"}


def test_common_metadata_beats_the_templates_and_owner_labels_are_added():
    made = manifest("ConfigMap", "conf", metadata={"labels": {"a": "own", "b": "own"}})
    result = rendering(resources=[made], commonMetadata={"labels": {"a": "<< common >>"}})
    owner = {f"resourceset.{GROUP}/name": "my-set", f"resourceset.{GROUP}/namespace": "ns"}
    assert only_object(result).content["metadata"]["labels"] == {"a": "<< common >>", "b": "own", **owner}


@pytest.mark.parametrize(
    ("inputs", "value", "made"), [(TEAMS, "disabled", []), (TEAMS, "Disabled", ["conf"]), ([], "disabled", ["conf"])]
)
def test_the_reconcile_annotation_leaves_an_item_out_only_with_inputs(inputs, value, made):
    assert names(rendering(inputs=inputs, resources=[annotated("reconcile", value)])) == made


def test_a_list_is_unpacked_and_an_object_without_a_name_is_dropped():
    text = "apiVersion: v1\nkind: List\nitems: [{apiVersion: v1, kind: Pod, metadata: {name: a}}]\n---\nkind: Pod\n"
    result = rendering(resourcesTemplate=text)
    assert names(result) == ["a"]
    assert "line 5: the operator drops" in result.problems[0].message


def test_an_object_may_be_in_one_step_only():
    steps = [{"name": name, "resources": [config_map()]} for name in ("first", "second")]
    assert error_of(rendering(steps=steps)) == 'ConfigMap/ns/conf is made by both step "first" and step "second"'


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"resourcesTemplate": f"{HEAD}data:\n  v: << inputs.taem >>"}, "spec.resourcesTemplate, line 7: there is no"),
        ({"resources": [config_map(v="a\n<< inputs.taem >>\n")]}, "spec.resources[0].data.v, line 2: there is no"),
        ({"resourcesTemplate": f"{HEAD}data: a: << inputs.team >>\n"}, "line 6: the result is invalid YAML"),
        ({"resources": [config_map("<< inputs.id >>")]}, 'there is no key "id"'),
        ({"resource": BY_TEAM}, "needs a list of resources"),
        ({"resources": BY_TEAM, "steps": []}, "cannot stand beside"),
    ],
)
def test_an_error_says_where_it_is_and_leaves_a_gap(spec, message):
    result = rendering(inputs=TEAMS, **spec)
    assert message in error_of(result)
    assert result.gap


def test_origin_gives_the_template_its_line_and_the_masked_input():
    text = f"# one\n<<- range list 1 >>\n---\n{HEAD}<<- end >>\n"
    found = gathered(inputs=[{"token": Hidden("canary")}], steps=[{"name": "go", "resourcesTemplate": text}])
    origin = origin_of(found, CONFIG_MAP.id("ns", "conf"))
    assert (origin.template, origin.line, origin.step) == (("spec", "steps", 0, "resourcesTemplate"), 4, "go")
    assert origin.input["token"] == "***"


def test_providers_follow_inline_inputs_in_order_of_name_and_count_once():
    world = World([static("zz", {"labels": {"k": "v"}}), static("mm"), static("other", {"labels": {"k": "w"}})])
    selector = {"matchExpressions": [{"key": "k", "operator": "In", "values": ["v"]}]}
    references = [{"selector": selector}, {"name": "zz"}, {"name": "mm"}]
    assert names(rendering(world, inputs=TEAMS[:1], inputsFrom=references, resources=BY_TEAM)) == ["a", "mm", "zz"]


def test_a_static_provider_has_the_checkouts_values_and_the_id_of_its_live_uid():
    live = static("zz", {"uid": "628e8a8e-b7e9-4b64-90fb-66ef9d92ece5"}, team="old")
    made = config_map("<< inputs.team >>-<< inputs.id >>-<< inputs.provider.name >>")
    result = rendering(World([static("zz", team="new")], [live]), inputsFrom=[{"name": "zz"}], resources=[made])
    assert names(result) == ["new-3002665465-zz"]


def test_permute_nests_each_provider_and_gives_the_operators_ids():
    made = [config_map("x<< inputs.id >>-<< inputs.my_set.team >>")]
    result = rendering(inputStrategy={"name": "Permute"}, inputs=TEAMS, resources=made)
    assert names(result) == ["x248644351-a", "x248709888-b"]


@pytest.mark.parametrize(("include_empty", "made"), [(False, ["x251396824"]), (True, [])])
def test_permute_may_count_a_set_without_inline_inputs_as_empty(include_empty, made):
    result = rendering(
        World([static("zz"), static("mm")]),
        inputStrategy={"name": "Permute", "includeEmptyProviders": include_empty},
        inputsFrom=[{"name": "zz"}, {"name": "mm"}],
        resources=[config_map("x<< inputs.id >>")],
    )
    assert names(result) == made


def test_too_many_permutations_fail():
    result = rendering(inputStrategy={"name": "Permute"}, inputs=[{}] * 10_001, resources=BY_TEAM)
    assert "10,000" in error_of(result)


@pytest.mark.parametrize(("exported", "made"), [({"exportedInputs": [{"team": "pr"}]}, ["pr"]), ({}, [])])
def test_a_forges_inputs_come_from_the_cluster_whose_defaults_are_no_difference(exported, made):
    live = provider("prs", FORGE | {"filter": {"labels": ["preview"], "limit": 100}}, status=READY | exported)
    result = rendering(World([provider("prs", FORGE)], [live]), inputsFrom=[{"name": "prs"}], resources=BY_TEAM)
    assert (names(result), result.gap) == (made, None)


class Forbidden(World):
    def live(self, id):
        raise ApiError(403, "Forbidden", "no")


@pytest.mark.parametrize(
    ("world", "reason"),
    [
        (World([provider("prs", FORGE)]), "no cluster"),
        (World(), "not in the checkout"),
        (World([provider("prs", FORGE)], []), "not in the cluster yet"),
        (World([provider("prs", FORGE)], [provider("prs", FORGE)]), "not fetched them yet"),
        (World([provider("prs", FORGE)], [provider("prs", FORGE | {"url": "x"}, status=READY)]), "spec differs"),
        (World([provider("prs", FORGE | {"url": variable()})], [provider("prs", FORGE, status=READY)]), "may differ"),
        (Forbidden([provider("prs", FORGE)], []), "Forbidden"),
    ],
)
def test_inputs_that_cannot_be_known_leave_a_gap_and_the_rest_is_rendered(world, reason):
    result = rendering(world, inputs=TEAMS[:1], inputsFrom=[{"name": "prs"}], resources=BY_TEAM)
    assert names(result) == ["a"]
    assert result.gap
    assert reason in result.problems[0].message


@pytest.mark.parametrize(("cluster", "has_gap"), [(None, True), ([], False)])
def test_a_selector_that_finds_nothing_is_empty_only_with_a_cluster(cluster, has_gap):
    result = rendering(World([], cluster), inputsFrom=[{"selector": {"matchLabels": {"a": "b"}}}], resources=BY_TEAM)
    assert (names(result), bool(result.gap)) == ([], has_gap)


def test_a_provider_that_exists_nowhere_is_an_error():
    assert "neither" in error_of(rendering(World([], []), inputsFrom=[{"name": "prs"}], resources=BY_TEAM))


def test_gathered_values_are_equal_until_something_that_was_read_changes():
    def read(value=1, source="a", unrelated="a"):
        world = World([static("p", n=value), config_map("src", v=source), config_map("other", v=unrelated)])
        return gathered(world, inputsFrom=[{"name": "p"}], resources=[annotated("copyFrom", "ns/src")])

    assert read() == read(unrelated="b")
    assert read() != read(value=True)
    assert read() != read(source="b")


SOURCES = [
    manifest("ConfigMap", "src", data={"b": "2", "a": "1"}, binaryData={"bin": to_base64("x")}),
    config_map("one", a="1"),
    manifest("Secret", "src", type="kubernetes.io/basic-auth", data={"username": to_base64("u")}),
]


def test_a_copied_config_map_has_the_sources_data_alone():
    made = only_object(rendering(World(SOURCES), resources=[annotated("copyFrom", "ns/src", data={"own": "x"})]))
    assert (made.content["data"], made.content["binaryData"]) == ({"a": "1", "b": "2"}, {"bin": "eA=="})
    assert made.masked is None


def test_a_copied_secret_takes_the_type_and_is_hidden():
    template = annotated("copyFrom", "ns/src", "Secret", stringData={"own": "x"})
    result = rendering(World([], SOURCES), resources=[template])
    made = only_object(result)
    assert (made.content["type"], made.content["data"]) == ("kubernetes.io/basic-auth", {"username": "dQ=="})
    assert "stringData" not in made.content
    assert made.masked["data"] == {"username": "***"}
    assert "u" in result.secret_inputs


def test_a_copy_of_what_only_a_cluster_has_is_skipped_but_not_missing():
    result = rendering(resources=[annotated("copyFrom", "ns/src", "Secret")])
    assert "Secret/ns/src" in only_object(result).skip_reason
    assert result.gap is None


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("copyFrom", "ns/absent", "ConfigMap/ns/absent is in neither"),
        ("copyFrom", "src", "must be namespace/name"),
        ("checksumFrom", "configmap/ns/one", "must be a list of"),
        ("convertKubeConfigFrom", "ns/src", "has no entry with the kubeconfig"),
    ],
)
def test_a_reference_that_the_operator_refuses_is_an_error(key, value, message):
    assert message in error_of(rendering(World([], SOURCES), resources=[annotated(key, value)]))


@pytest.mark.parametrize(
    ("value", "digest", "is_hidden"),
    [
        ("ConfigMap/ns/one", "7949942b9bb8", False),
        ("ConfigMap/ns/src", "b7450eb61cac", False),
        ("ConfigMap/ns/one,ConfigMap/ns/one,", "1df4a007e2f8", False),
        ("Secret/ns/src,\n ConfigMap/ns/one\n", "19f86c3771a4", True),
        ("ConfigMap/ns/one,Secret/ns/src", "65eccf376284", True),
        ("ConfigMap/ns/c1", "6bed2a8c0729", False),
        ("Secret/ns/s1", "465bfe02146d", True),
        ("Secret/ns/sd", "293c183c46ca", True),
    ],
)
def test_a_checksum_is_the_operators_and_is_hidden_if_it_covers_a_secret(value, digest, is_hidden):
    pod = {"metadata": {"annotations": {f"{GROUP}/checksumFrom": value}}}
    made = [
        manifest("Deployment", "app", "apps/v1", spec={"template": pod}),
        annotated("copyFrom", "ns/src", name="c1", data={"own": "x"}, binaryData={"ob": "eQ=="}),
        annotated("copyFrom", "ns/src", "Secret", "s1", stringData={"own": "x"}, data={"d": "ZA=="}),
        manifest("Secret", "sd", stringData={"a": "1"}),
    ]
    app = rendering(World(SOURCES), resources=made).objects[0]
    real, shown = (
        side["spec"]["template"]["metadata"]["annotations"][f"{GROUP}/checksum"]
        for side in (app.content, app.masked or app.content)
    )
    assert real.startswith(f"sha256:{digest}")
    assert shown == ("***" if is_hidden else real)


def test_a_kubeconfig_gives_its_first_cluster_and_keeps_the_templates_fields():
    cluster = "{cluster: {server: 'https://%s.example.test', certificate-authority-data: Q0EK}}"
    source = manifest("Secret", "kc", stringData={"value": f"clusters: [{cluster % 'z'}, {cluster % 'a'}]"})
    template = annotated("convertKubeConfigFrom", "ns/kc", data={"ca.crt": "mine"})
    made = only_object(rendering(World([source]), resources=[template]))
    assert made.content["data"] == {"address": "https://z.example.test", "ca.crt": "mine"}
    assert made.masked["data"] == {"address": "***", "ca.crt": "mine"}


def test_rendering_twice_gives_the_same():
    found = gathered(
        World(SOURCES), resources=[annotated("copyFrom", "ns/src"), config_map("n", v="<< randInt 1 99 >>")]
    )
    assert render(found) == render(found)


def test_random_templates_give_objects_or_a_located_error():
    results = [rendering(inputs=[INPUTS], steps=[Generator(seed).step("conf")]) for seed in range(300)]
    assert all(error_of(result).startswith("spec.steps[0].") for result in results if result.failed)
    assert 150 < sum(not result.failed for result in results) < 300

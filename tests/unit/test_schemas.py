"""What we say about an object that its schema refuses. tests/cluster/test_schemas.py checks the verdicts."""

import random
import subprocess
import sys

import pytest

from kubectl_fluxdiff.forecast.api_server import builtin_rules
from kubectl_fluxdiff.forecast.api_server.immutable import immutable_changes
from kubectl_fluxdiff.forecast.api_server.schemas import Schemas
from kubectl_fluxdiff.forecast.api_server.served import why_not_served
from kubectl_fluxdiff.gocompat.scalars import SCALARS
from kubectl_fluxdiff.model.builtin_kinds import builtin_kind, fields_of
from kubectl_fluxdiff.support.documents import map_leaves
from kubectl_fluxdiff.support.unknown import Cause, Unknown
from scripts.testbed.manifests import config_map, custom_resource_definition, deployment, flux_kustomization, manifest
from tests.support.every_kind import ABSENT, SAMPLES, body_places, edited, places, sample
from tests.support.widgets import WIDGET_CRD, widget

UNKNOWN = Unknown(Cause.VARIABLE, "${value}")
CONTAINER = ("spec", "template", "spec", "containers", 0)
APPS = flux_kustomization("apps", "flux-system", "fleet")
RELEASE = manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "a", spec={"interval": "5m"})
EVERY_KIND = [widget(), APPS, *(sample(index, "apps") for index in range(len(SAMPLES)))]


def messages(obj, *crds, by_helm=False):
    return [refusal.message for refusal in Schemas(crds).refusals(obj, by_helm=by_helm)]


def certainties(obj, *crds, by_helm=False):
    return [refusal.certain for refusal in Schemas(crds).refusals(obj, by_helm=by_helm)]


def with_spec(obj, **fields):
    return obj | {"spec": obj["spec"] | fields}


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (
            with_spec(APPS, targetNamespce="a"),
            "spec.targetNamespce is not a known field; did you mean targetNamespace?",
        ),
        (
            with_spec(edited(APPS, ("spec", "prune"), ABSENT), prun=True),
            "spec.prune is required, and spec.prun is not a known field",
        ),
        (with_spec(APPS, prune="true"), "spec.prune must be true or false"),
        (with_spec(APPS, dependsOn=None), "spec.dependsOn must have a value, or be left out"),
        (
            with_spec(APPS, postBuild={"substitute": {"port": 80}}),
            "spec.postBuild.substitute.port must be text; put it in quotes",
        ),
        (RELEASE, "spec must have either chart or chartRef"),
        (widget(size=9), "spec.size must be less than 9"),
        (widget(size=2, tags=["a", "a"]), "spec.tags[1] repeats an earlier item"),
        (widget(source={}), "spec.source must have exactly one of file, url"),
        (
            edited(deployment("web"), (*CONTAINER, "resources"), {"limits": {"memory": "1GB"}}),
            "spec.template.spec.containers[0].resources.limits.memory must be a quantity, such as 500m or 1Gi",
        ),
        (
            edited(deployment("web"), (*CONTAINER, "env"), [{"name": "A"}, {"name": "A"}]),
            "spec.template.spec.containers[0].env[1] repeats the name of an earlier item",
        ),
        (
            edited(deployment("web"), ("spec", "selector", "matchLabels", "app"), "other"),
            "spec.template.metadata.labels.app must have the value that the selector asks for",
        ),
        (
            manifest("rbac.authorization.k8s.io/v1", "Role", "a", rule=[]),
            "rule is not a known field; did you mean rules?",
        ),
    ],
)
def test_message_names_the_field_and_what_is_expected(obj, message):
    assert messages(obj, WIDGET_CRD) == [message]


def test_no_message_quotes_a_value():
    def spoiled(path, leaf):
        return leaf if path[0] in ("apiVersion", "kind") else "Hunter2 !"

    said = [message for obj in EVERY_KIND for message in messages(map_leaves(obj, spoiled), WIDGET_CRD)]
    assert len(said) > len(EVERY_KIND) and "hunter2" not in " ".join(said).lower()


def test_unknown_value_passes_anywhere():
    schemas = Schemas([WIDGET_CRD])
    edits = (edited(obj, path, UNKNOWN) for obj in EVERY_KIND for path, _ in body_places(obj))
    assert [refusal for obj in edits for refusal in schemas.refusals(obj)] == []


def test_name_and_keys_with_a_variable_pass():
    assert messages(config_map("${NAME}", data={"${KEY}": "a"}, labels={"${KEY}": "a"})) == []


def test_sops_block_and_status_are_not_sent():
    assert messages(APPS | {"sops": {"mac": UNKNOWN}, "status": {"anything": 1}}) == []


def test_flux_drops_an_undeclared_field_of_a_builtin_kind():
    assert messages(with_spec(deployment("web"), replica=2)) == []


def test_undeclared_field_of_a_chart_depends_on_how_helm_applies():
    assert certainties(with_spec(deployment("web"), replica=2), by_helm=True) == [False]


def test_mistyped_value_of_a_chart_is_refused_however_helm_applies():
    assert certainties(with_spec(deployment("web"), replicas="2"), by_helm=True) == [True]


@pytest.mark.parametrize("spec", [{"telepathy": True}, {"deletionPolicy": "Recycle"}])
def test_what_a_newer_flux_may_know_is_not_certain(spec):
    assert certainties(with_spec(APPS, **spec)) == [False]


def test_undeclared_field_of_a_given_crd_is_certain():
    assert certainties(widget(telepathy=True), WIDGET_CRD) == [True]


def test_field_that_a_patch_lacks_is_not_certain():
    patch = manifest("apps/v1", "Deployment", "dns", annotations={"kustomize.toolkit.fluxcd.io/ssa": "Merge"}, spec={})
    assert set(certainties(patch)) == {False}


def test_given_crd_beats_the_shipped_schema():
    crd = custom_resource_definition("Kustomization", "kustomize.toolkit.fluxcd.io")
    assert messages(with_spec(APPS, targetNamespce="a"), crd) == []


def test_rule_stated_by_hand_needs_its_cel_rule_in_a_given_crd():
    crd = edited(
        custom_resource_definition("HelmRelease", "helm.toolkit.fluxcd.io"), ("spec", "versions", 0, "name"), "v2"
    )
    assert messages(RELEASE, crd) == []


def test_object_passes_if_one_of_two_crds_takes_it():
    assert messages(widget(size="big"), WIDGET_CRD, custom_resource_definition("Widget", "schemas.test")) == []


def test_alert_may_name_the_kinds_of_flux_operator():
    spec = {"providerRef": {"name": "a"}, "eventSources": [{"kind": "FluxInstance", "name": "*"}]}
    assert messages(manifest("notification.toolkit.fluxcd.io/v1beta3", "Alert", "a", spec=spec)) == []


def test_kind_without_a_schema_passes_but_not_a_version_that_flux_has_removed():
    assert messages(widget(size="big")) == []
    assert "does not serve" in messages(RELEASE | {"apiVersion": "helm.toolkit.fluxcd.io/v2beta1"})[0]


def test_malformed_crd_or_object_raises_nothing():
    chance, odd = random.Random(1), [None, "(", 5, True, [], [None], [[]], {}, {"a": []}, UNKNOWN]
    found = []
    for path, _ in places(WIDGET_CRD):
        crd = edited(WIDGET_CRD, path, chance.choice(odd))
        found += [messages(widget(), crd), immutable_changes(widget(), widget(size=3), crd)]
        found += [why_not_served(widget(), None, crd), immutable_changes(WIDGET_CRD, crd)]
    for obj in EVERY_KIND:
        for path, _ in places(obj):
            broken = edited(obj, path, chance.choice(odd))
            found += [messages(broken, WIDGET_CRD), immutable_changes(obj, broken), immutable_changes(broken, obj)]
    assert any(found)


def test_samples_reach_every_struct_that_has_a_rule():
    def structs(value, type):
        type = type.removeprefix("*")
        if type.startswith("[]"):
            return {struct for item in value for struct in structs(item, type[2:])}
        if type in SCALARS or type.startswith("{}"):
            return set()
        return {type}.union(*(structs(child, fields_of(type)[name].type) for name, child in value.items()))

    reached = set().union(*(structs(obj, kind.struct) for obj in EVERY_KIND if (kind := builtin_kind(obj))))
    ruled = [*builtin_rules.REQUIRED, *builtin_rules.ENUMS, *builtin_rules.LIST_KEYS, *builtin_rules.NAMES]
    assert {key.split()[0] for key in ruled} - reached == set()


def test_validator_is_not_loaded_for_a_builtin_kind():
    code = (
        "import sys; from kubectl_fluxdiff.forecast.api_server.schemas import Schemas; "
        f"Schemas([]).refusals({deployment('web')}); print('jsonschema' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("original", [widget(), with_spec(RELEASE, values={"a": {"b": 1}})], ids=["CRD", "Flux"])
def test_versions_that_are_judged_alike_have_the_same_refusals(original):
    schemas = Schemas([WIDGET_CRD])
    edits = [(path, value) for path, _ in places(original) for value in (ABSENT, None, 7, "X!", [], {"x": None})]
    versions = [edited(original, path, value) for path, value in edits if path[0] != "metadata" or len(path) > 1]
    alike = [version for version in versions if schemas.judges_alike(original, version)]
    assert any(version != original for version in alike)
    assert [version for version in alike if schemas.refusals(version) != schemas.refusals(original)] == []


def test_an_edit_to_the_values_of_a_release_needs_no_check():
    old, new = (with_spec(RELEASE, values=values) for values in ({"a": 1}, {"b": [None]}))
    assert Schemas([]).judges_alike(old, new)
    assert not Schemas([]).judges_alike(old, with_spec(new, interval="soon"))


def test_a_new_version_of_a_chart_needs_no_check_unless_it_is_a_number():
    old, new, number = (with_spec(RELEASE, chart={"spec": {"version": v}}) for v in ("1.0.0", "1.1.0", 1.1))
    assert Schemas([]).judges_alike(old, new)
    assert not Schemas([]).judges_alike(old, number)

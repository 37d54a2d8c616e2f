"""Claims, moves and pruning, between two snapshots of toy owners."""

import pytest

from kubectl_fluxdiff.compare.comparison import compare
from kubectl_fluxdiff.model.report import Action
from kubectl_fluxdiff.states.commit.predictor import RenderingPredictor
from scripts.testbed.manifests import config_map, custom_resource_definition, manifest, namespace
from tests.support.toy import NS, snapshots, toy

CONF = config_map("conf", NS)
PROTECTED = config_map("conf", NS, annotations={"kustomize.toolkit.fluxcd.io/prune": "disabled"})


def outcomes(before, after):
    """{"owner/object": outcome} for the objects of the root's children, without the unchanged ones."""
    base, merge = snapshots(toy("root", *before), toy("root", *after))
    found = compare(merge, RenderingPredictor(base, merge, "base"))
    listed = [(f"{owner.name}/{o.id.name}", o) for owner, own in found.items() for o in own if owner.name != "root"]
    assert len(dict(listed)) == len(listed), "an object is listed twice"
    return {key: outcome for key, outcome in listed if outcome.action is not Action.UNCHANGED}


def actions(before, after):
    return {key: outcome.action for key, outcome in outcomes(before, after).items()}


def test_the_same_fleet_has_no_changes():
    assert actions([toy("a", CONF)], [toy("a", CONF)]) == {}


def test_an_object_that_leaves_its_owner_is_deleted():
    assert actions([toy("a", CONF)], [toy("a")]) == {"a/conf": "deleted"}


@pytest.mark.parametrize(
    ("obj", "spec", "reason"),
    [
        (CONF, {"prune": False}, "spec.prune is false"),
        (PROTECTED, {}, "prune: disabled"),
        (CONF, {"gap": "a file is missing"}, "a file is missing"),
    ],
)
def test_an_object_that_may_stay_is_skipped_with_the_reason(obj, spec, reason):
    outcome = outcomes([toy("a", obj)], [toy("a", **spec)])["a/conf"]
    assert outcome.action is Action.SKIPPED
    assert reason in outcome.notes[0]


def test_an_owner_that_fails_deletes_nothing():
    assert actions([toy("a", CONF)], [toy("a", broken=True)]) == {}


def test_a_deleted_owner_takes_its_descendants_objects_along():
    assert actions([toy("a", toy("b", CONF))], []) == {"a/b": "deleted", "b/conf": "deleted"}


@pytest.mark.parametrize("spec", [{"deletionPolicy": "Orphan"}, {"prune": False}, {"suspend": True}], ids=str)
def test_a_deleted_owner_may_leave_its_objects_behind(spec):
    assert actions([toy("a", CONF, **spec)], []) == {"a/conf": "skipped"}


def test_an_object_that_changes_owner_is_one_move():
    assert actions([toy("a", CONF), toy("b")], [toy("a"), toy("b", CONF)]) == {"b/conf": "moved"}


def test_a_renamed_owner_hands_its_objects_over():
    assert actions([toy("a", CONF)], [toy("b", CONF)]) == {"b/conf": "moved"}


@pytest.mark.parametrize(("obj", "races"), [(CONF, True), (PROTECTED, False)])
def test_a_move_warns_of_the_race_unless_the_object_is_protected(obj, races):
    outcome = outcomes([toy("a", obj), toy("b")], [toy("a"), toy("b", obj)])["b/conf"]
    assert any("deleted and recreated" in warning for warning in outcome.warnings) is races


def test_a_move_to_a_suspended_owner_is_a_deletion():
    assert actions([toy("a", CONF), toy("b")], [toy("a"), toy("b", CONF, suspend=True)]) == {"b/conf": "deleted"}


def test_an_object_that_two_owners_claim_is_listed_once_with_a_warning():
    (outcome,) = outcomes([toy("a"), toy("b")], [toy("a", CONF), toy("b", CONF)]).values()
    assert "both claim it" in outcome.warnings[0]


def test_the_same_name_in_another_cluster_is_another_object():
    remote = {"kubeConfig": {"secretRef": {"name": "far"}}}
    found = actions([toy("a", CONF), toy("b", **remote)], [toy("a"), toy("b", CONF, **remote)])
    assert found == {"a/conf": "deleted", "b/conf": "created"}


def test_the_same_kind_in_another_group_is_another_object():
    other = manifest("example.test/v1", "ConfigMap", "conf", NS)
    assert actions([toy("a", CONF), toy("b")], [toy("a"), toy("b", other)])["a/conf"] is Action.DELETED


@pytest.mark.parametrize(("name", "action"), [("co${REST}", "skipped"), ("other-${REST}", "deleted")])
def test_a_name_with_an_unknown_variable_may_be_the_object_that_left(name, action):
    assert actions([toy("a", CONF)], [toy("a", config_map(name, NS))])["a/conf"] == action


@pytest.mark.parametrize(
    ("holder", "held"),
    [
        (namespace(NS), CONF),
        (custom_resource_definition("Widget", "example.test"), manifest("example.test/v1", "Widget", "conf", NS)),
    ],
    ids=["Namespace", "CRD"],
)
def test_a_deleted_holder_takes_along_what_another_owner_still_declares(holder, held):
    outcome = outcomes([toy("a", holder), toy("b", held)], [toy("a"), toy("b", held)])["b/conf"]
    assert outcome.action is Action.DELETED
    assert "will fail to apply it" in outcome.errors[0]


def test_a_suspended_owners_deletion_is_held_up():
    assert outcomes([toy("a", CONF)], [toy("a", suspend=True)])["a/conf"].held_up

"""Owners declare each other's specs and values, and the work list renders them until all is settled."""

from itertools import permutations

import pytest

from kubectl_fluxdiff.support import limits
from kubectl_fluxdiff.support.errors import FluxdiffError
from scripts.testbed.manifests import config_map
from tests.support.toy import NS, ToyProducer, evaluate, toy, toy_id

PAINTED = config_map("painted", NS, {"colour": "COLOUR"})


def paint(name, colour):
    return config_map(name, NS, {"colour": colour})


def colour_of(work, owner):
    return work.evaluations[toy_id(owner)].objects[0].content["data"]["colour"]


def test_an_owner_that_another_renders_is_evaluated_in_turn():
    work = evaluate(toy("root", toy("child", toy("grandchild"))))
    parents = {id.name: evaluation.parent for id, evaluation in work.evaluations.items()}
    assert parents == {"root": None, "child": toy_id("root"), "grandchild": toy_id("child")}


def test_the_spec_that_a_parent_renders_beats_a_roots_own():
    work = evaluate(toy("child", paint("a", "old")), toy("root", toy("child", paint("a", "new"))))
    assert colour_of(work, "child") == "new"


@pytest.mark.parametrize("names", list(permutations("abc")), ids="".join)
def test_a_value_passes_along_a_chain_of_readers_whatever_their_order(names):
    first, second, last = names
    work = evaluate(
        toy(first, paint("one", "red")),
        toy(second, paint("two", "COLOUR"), reads="one"),
        toy(last, PAINTED, reads="two"),
    )
    assert colour_of(work, last) == "red"


def test_only_the_reader_of_a_changed_value_is_rendered_again():
    producer = ToyProducer()
    evaluate(toy("giver", paint("one", "red")), toy("reader", PAINTED, reads="one"), toy("other"), producer=producer)
    assert sorted(producer.rendered) == ["giver", "other", "reader", "reader"]


def test_a_child_that_its_parent_stops_declaring_leaves_with_its_objects():
    work = evaluate(
        toy("root", toy("child-COLOUR", paint("of-COLOUR", "a")), reads="late"),
        toy("giver", toy("slow", toy("slower", paint("late", "red")))),
    )
    names = {id.name for id in (*work.evaluations, *work.world.declarations.all())}
    assert {"child-red", "of-red"} <= names
    assert not {"child-none", "of-none"} & names


def test_an_owner_that_fails_does_not_stop_the_others():
    work = evaluate(toy("root", toy("bad", broken=True), toy("good", PAINTED)))
    assert [id.name for id, evaluation in work.evaluations.items() if evaluation.failed] == ["bad"]
    assert work.evaluations[toy_id("good")].is_complete


def test_owners_that_never_settle_are_an_error():
    with pytest.raises(FluxdiffError, match="never settle"):
        evaluate(toy("a", paint("one", "COLOUR+"), reads="two"), toy("b", paint("two", "COLOUR+"), reads="one"))


def test_nesting_past_the_limit_fails_the_deepest_owner():
    owner = toy("last")
    for depth in reversed(range(limits.KUSTOMIZATION_DEPTH)):
        owner = toy(f"level-{depth}", owner, path=f"./{depth}")
    (problem,) = evaluate(owner).evaluations[toy_id("last")].problems
    assert "deeper than the limit" in problem.message


def test_what_goes_to_another_cluster_gives_no_values_to_this_one():
    remote = toy("remote", paint("one", "red"), kubeConfig={"secretRef": {"name": "far"}})
    assert colour_of(evaluate(remote, toy("reader", PAINTED, reads="one")), "reader") == "none"

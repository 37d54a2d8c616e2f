"""The order in which owners are visited."""

from kubectl_fluxdiff.support.graphs import needs_first


def test_a_chain_longer_than_the_stack_is_walked_from_its_far_end():
    assert list(needs_first([5000], lambda number: [number - 1] * (number > 0))) == list(range(5001))


def test_each_node_of_a_cycle_comes_once():
    needs = {"a": "bc", "b": "c", "c": "a", "d": "a"}
    assert "".join(needs_first("ad", needs.get)) == "cbad"

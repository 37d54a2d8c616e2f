"""`parallel_map` sends workers away while items are quick. That must never strand an item that waits."""

import threading

import pytest

from kubectl_fluxdiff.support.concurrency import map_when_idle, parallel_map


def test_results_keep_the_order_of_the_items():
    assert parallel_map(lambda number: -number, range(5000), 8) == [-number for number in range(5000)]


def test_all_workers_come_back_when_items_wait_after_many_quick_ones():
    together = threading.Barrier(8, timeout=60)
    results = parallel_map(lambda number: number < 5000 or together.wait(), range(5008), 8)
    assert sorted(results[5000:]) == list(range(8))


def test_the_error_of_the_earliest_item_is_raised():
    def fail_from_100(number):
        if number >= 100:
            raise ValueError(number)

    with pytest.raises(ValueError, match=r"^100$"):
        parallel_map(fail_from_100, range(5000), 8)


def test_a_long_item_starts_beside_another_that_waits():
    both = threading.Barrier(2, timeout=30)
    assert sorted(map_when_idle(lambda _: both.wait(), "ab")) == [0, 1]

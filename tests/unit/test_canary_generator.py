"""The generator behind tests/cluster/test_canary.py covers what it claims, and recognises a leak."""

import base64
import random

import pytest

from tests.canary.fleet import PLANTS_IN_A_FLEET, QUICK_SEEDS, cases_of
from tests.canary.histories import HISTORIES
from tests.canary.leaks import lines_with, traces
from tests.canary.outputs import OTHERS, outputs_of
from tests.canary.routes import ROUTES

SECRET = "ghjkqv-wxzghjkqv"


def pairs(seeds):
    return {(case.route.name, case.history) for seed in seeds for case in cases_of(seed, "shop")}


def test_a_seed_always_gives_the_same_fleet():
    assert list(cases_of(7, "shop")) == list(cases_of(7, "shop"))


def test_the_quick_seeds_use_every_route_and_every_history():
    routes, histories = map(set, zip(*pairs(QUICK_SEEDS), strict=True))
    assert (len(routes), len(histories)) == (len(ROUTES), len(HISTORIES))


def test_the_quick_seeds_run_every_command():
    run = [output.words for seed in QUICK_SEEDS for output in outputs_of(seed, random.Random(seed))]
    assert {tuple(word for word in words if word not in ("-v", "--decrypt")) for words in run} >= {
        output.words for output in OTHERS
    }


def test_enough_seeds_pair_every_route_with_every_history():
    count = len(ROUTES) * len(HISTORIES)
    assert len(pairs(range(count // PLANTS_IN_A_FLEET + 1))) == count


@pytest.mark.parametrize(
    "text",
    [
        SECRET,
        SECRET.upper(),
        SECRET[3:12],
        *(base64.b64encode(f"{'u' * n}{SECRET}!".encode()).decode() for n in range(3)),
    ],
)
def test_a_leak_is_found_in_any_spelling(text):
    assert lines_with(traces(SECRET), f"clean\na {text} b\n") == [f"a {text} b"]

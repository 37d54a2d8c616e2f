import difflib
import random

import pytest

from kubectl_fluxdiff.compare.changes import field_changes
from kubectl_fluxdiff.printers.unified import around_changes, shortened
from kubectl_fluxdiff.support.alignment import Alignment


class Counted(str):
    """Text that counts how often it is hashed or compared, which stands in for time."""

    uses = 0

    def __hash__(self):
        Counted.uses += 1
        return super().__hash__()

    def __eq__(self, other):
        Counted.uses += 1
        return super().__eq__(other)


def edited(chance, old, alphabet):
    new = list(old)
    for _ in range(chance.randint(0, 40)):
        at = chance.randrange(len(new) + 1)
        new[at : at + chance.randint(0, 5)] = chance.choices(range(alphabet), k=chance.randint(0, 5))
    return new


def changed_items(old, new):
    opcodes = Alignment(old, new).get_opcodes()
    return sum(i2 - i1 + j2 - j1 for operation, i1, i2, j1, j2 in opcodes if operation != "equal")


@pytest.mark.parametrize("alphabet", [2, 30, 100_000])
@pytest.mark.parametrize("seed", range(4))
def test_the_opcodes_turn_the_old_side_into_the_new(seed, alphabet):
    chance = random.Random(seed)
    old = chance.choices(range(alphabet), k=1500)
    new = edited(chance, old, alphabet)
    opcodes = Alignment(old, new).get_opcodes()

    assert [item for _, i1, i2, _, _ in opcodes for item in old[i1:i2]] == old
    assert [item for op, i1, i2, j1, j2 in opcodes for item in (old[i1:i2] if op == "equal" else new[j1:j2])] == new


@pytest.mark.parametrize("seed", range(10))
def test_short_sequences_are_aligned_as_difflib_aligns_them(seed):
    chance = random.Random(seed)
    old = chance.choices(range(20), k=100)
    new = edited(chance, old, 20)
    assert Alignment(old, new).get_opcodes() == difflib.SequenceMatcher(None, old, new, False).get_opcodes()


@pytest.mark.parametrize("name", ["host{}", "same"], ids=["unique lines", "repeated lines"])
def test_ten_times_the_changed_lines_take_at_most_twelve_times_the_work(name):
    def work(count):
        old, new = (
            [Counted(line) for at in range(count) for line in (name.format(at), f"10.{net}.{at}")] for net in (1, 2)
        )
        Counted.uses = 0
        assert changed_items(old, new) == 2 * count
        return Counted.uses

    assert work(4000) <= 12 * work(400)


def test_a_few_edits_of_a_long_list_are_its_only_changes():
    old = [{"name": f"host{number}"} for number in range(2000)]
    new = [*old[:5], *old[6:1900], {"name": "added"}, *old[1900:]]
    assert [(change.op, change.path) for change in field_changes(old, new)] == [("remove", (5,)), ("add", (1899,))]


def test_every_change_of_a_long_line_is_shown_and_little_else():
    old = ",".join(f'"key{number}":"value{number}"' for number in range(20_000))
    new = old.replace('"value70"', '"first edit"').replace('"value15000"', '"second edit"')

    (before,), (after,) = around_changes([old], [new])

    assert '"value70"' in before and '"value15000"' in before
    assert '"key70":"first edit"' in after and '"key15000":"second edit"' in after
    assert len(before + after) < 1500


def test_a_long_line_that_is_only_added_is_shown_whole():
    assert around_changes([], ["x" * 5000]) == ([], ["x" * 5000])


def test_a_long_line_of_context_says_how_much_is_left_out():
    assert shortened("x" * 5000) == f"{'x' * 60}[… 4,880 unchanged characters …]{'x' * 60}"

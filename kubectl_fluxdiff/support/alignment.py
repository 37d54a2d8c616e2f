"""Which items of two sequences correspond, in time that grows little faster than their length.

difflib is quadratic or worse, so it sees only short stretches. A long one is first cut at items that occur once on each
side, as in git's patience diff.
"""

import bisect
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import Match, SequenceMatcher

_MOST_PAIRS_FOR_DIFFLIB = 300 * 300
_MOST_ROUNDS = 8

_Items = Sequence[Hashable]


class Alignment(SequenceMatcher[Hashable]):
    """A SequenceMatcher, for its `get_opcodes` and `get_grouped_opcodes`."""

    def __init__(self, old: _Items, new: _Items, *, autojunk: bool = False) -> None:
        super().__init__(None, (), ())
        self._blocks: list[Match] = []
        for old_at, new_at, size in _matches(old, new, 0, 0, autojunk, _MOST_ROUNDS):
            last = self._blocks[-1] if self._blocks else None
            if last and (last.a + last.size, last.b + last.size) == (old_at, new_at):
                self._blocks[-1] = Match(last.a, last.b, last.size + size)
            elif size:
                self._blocks.append(Match(old_at, new_at, size))
        self._blocks.append(Match(len(old), len(new), 0))

    def get_matching_blocks(self) -> list[Match]:
        return self._blocks


def _matches(
    old: _Items, new: _Items, old_at: int, new_at: int, autojunk: bool, rounds: int
) -> Iterator[tuple[int, int, int]]:
    """Each equal stretch, in order: where it starts on each side, and its length."""
    if set(old).isdisjoint(new):
        return
    if len(old) * len(new) <= _MOST_PAIRS_FOR_DIFFLIB:
        blocks = SequenceMatcher(None, old, new, autojunk).get_matching_blocks()
        yield from ((old_at + block.a, new_at + block.b, block.size) for block in blocks)
        return
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    yield old_at, new_at, head
    if rounds:
        anchors = [] if head or tail else _anchors(old, new)
        i = j = head
        for next_i, next_j in anchors:
            yield from _matches(old[i:next_i], new[j:next_j], old_at + i, new_at + j, False, rounds - 1)
            yield old_at + next_i, new_at + next_j, 1
            i, j = next_i + 1, next_j + 1
        yield from _matches(old[i:old_end], new[j:new_end], old_at + i, new_at + j, False, rounds - 1)
    yield old_at + old_end, new_at + new_end, tail


def _common_start(old: _Items, new: _Items) -> int:
    return next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _anchors(old: _Items, new: _Items) -> list[tuple[int, int]]:
    """Positions to match. If no item is unique, an item's first occurrence goes with its first, and so on."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {key: j for j, key in enumerate(_numbered(new))}
    pairs = [(i, places[key]) for i, key in enumerate(_numbered(old)) if key in places]
    unique = [(i, j) for i, j in pairs if old_counts[old[i]] == new_counts[old[i]] == 1]
    return _longest_rising(unique or pairs)


def _numbered(items: _Items) -> Iterator[tuple[Hashable, int]]:
    seen: Counter[Hashable] = Counter()
    for item in items:
        seen[item] += 1
        yield item, seen[item]


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The most pairs that are in order on the second side too, by patience sorting."""
    tops: list[int] = []
    lengths = []
    for _, j in pairs:
        length = bisect.bisect(tops, j)
        tops[length : length + 1] = [j]
        lengths.append(length)
    chosen: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(tops) - 1 - len(chosen):
            chosen.append(pair)
    return chosen[::-1]

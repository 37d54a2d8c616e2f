"""Walking what depends on what, without recursion, since a chain may be longer than Python's stack."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def needs_first(starts: Iterable[T], needs: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """Yield each node that `starts` lead to once, after those that it needs. In a cycle, one of them must go first."""
    seen: set[T] = set()
    for start in starts:
        if start in seen:
            continue
        seen.add(start)
        path = [(start, iter(needs(start)))]
        while path:
            node, rest = path[-1]
            if unseen := [*islice((other for other in rest if other not in seen), 1)]:
                seen.update(unseen)
                path.append((unseen[0], iter(needs(unseen[0]))))
            else:
                path.pop()
                yield node

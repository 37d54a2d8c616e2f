"""A template's text, and the parts of any text that are secret."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from kubectl_fluxdiff.gotemplate.marks import between
from kubectl_fluxdiff.gotemplate.nodes import Tree
from kubectl_fluxdiff.gotemplate.parser import parse
from kubectl_fluxdiff.records import record


@record
class Source:
    text: str
    secret: tuple[range, ...] = ()
    """In order, and not overlapping."""

    @cached_property
    def tree(self) -> Tree:
        return parse(self.text)

    def is_secret(self, start: int, end: int) -> bool:
        return any(True for _ in touching(self.secret, start, end))

    def line_of(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


def touching(parts: tuple[range, ...], start: int, end: int) -> Iterator[range]:
    """What `parts` hold of the text from `start` to `end`. An empty part counts at either end too."""
    for index in range(bisect_left(parts, start, key=lambda part: part.stop), len(parts)):
        part = parts[index]
        if part.start > end:
            return
        if (common := range(max(part.start, start), min(part.stop, end))) or not part:
            yield common


def secret_parts(text: str, twin: str, stand_in: str) -> list[range]:
    """Where `text` has something else than its twin. If the two cannot be lined up, that is all of it."""
    if text == twin:
        return []
    return (stand_in in twin and between(text, twin.split(stand_in))) or [range(len(text))]

"""A template's text, and the parts of any text that are secret."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from kubectl_fluxdiff.gocompat.template.marks import between
from kubectl_fluxdiff.gocompat.template.nodes import Tree
from kubectl_fluxdiff.gocompat.template.parser import parse
from kubectl_fluxdiff.support.records import record


@record
class Source:
    text: str
    secret: tuple[range, ...] = ()
    """The secret parts of the text. They are in order, and do not overlap."""

    @cached_property
    def tree(self) -> Tree:
        return parse(self.text)

    def is_secret(self, start: int, end: int) -> bool:
        return any(True for _ in touching(self.secret, start, end))

    def line_of(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


def touching(parts: tuple[range, ...], start: int, end: int) -> Iterator[range]:
    """Yield the overlap of each part with the span from `start` to `end`. An empty part at either end counts too."""
    for index in range(bisect_left(parts, start, key=lambda part: part.stop), len(parts)):
        part = parts[index]
        if part.start > end:
            return
        if (common := range(max(part.start, start), min(part.stop, end))) or not part:
            yield common


def secret_parts(text: str, twin: str, stand_in: str) -> list[range]:
    """Find where `text` differs from its twin. If the two cannot be lined up, the whole text counts."""
    if text == twin:
        return []
    return (stand_in in twin and between(text, twin.split(stand_in))) or [range(len(text))]

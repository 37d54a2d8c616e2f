"""What a template writes, with where each piece came from."""

from bisect import bisect_right
from dataclasses import field
from enum import Enum, auto
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from kubectl_fluxdiff.support.records import record


class Secrecy(Enum):
    PUBLIC = auto()
    CHOSEN = auto()
    """The text is public, but a secret decided that it is written."""
    SECRET = auto()


class Piece(NamedTuple):
    text: str
    secrecy: Secrecy
    origin: int
    """The offset in the template of the text or action that wrote it."""
    is_literal: bool = False
    is_hole: bool = False
    """Lines may stand here that an unknown value decides."""


@record
class Output:
    pieces: list[Piece] = field(default_factory=list)
    shuffled: list[int] = field(default_factory=list)
    """The offset of each `range` whose lines the operator writes in another order on each run."""

    @cached_property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    @cached_property
    def secret(self) -> tuple[range, ...]:
        """An empty part marks where a secret made the template write nothing."""
        return tuple(span for span, piece in self._spans if piece.secrecy is not Secrecy.PUBLIC)

    @cached_property
    def holes(self) -> list[int]:
        return [span.start for span, piece in self._spans if piece.is_hole]

    def piece_at(self, offset: int) -> tuple[range, Piece]:
        return self._spans[bisect_right(self._spans, offset, key=lambda entry: entry[0].start) - 1]

    def origin_of(self, offset: int) -> int:
        span, piece = self.piece_at(offset)
        return piece.origin + (offset - span.start if piece.is_literal else 0)

    @cached_property
    def _spans(self) -> list[tuple[range, Piece]]:
        ends = accumulate(len(piece.text) for piece in self.pieces)
        return [(range(end - len(piece.text), end), piece) for end, piece in zip(ends, self.pieces, strict=True)]

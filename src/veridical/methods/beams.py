"""The bookkeeping of beam search, with transformers' default rules for length and for stopping."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from veridical.engine.cache import shared_length
from veridical.engine.row import Row


@dataclass(frozen=True, eq=False)
class Beam:
    tokens: list[int]
    score: float = 0.0  # the sum of their log-probabilities, and the end token's
    ended: bool = False

    @property
    def mean_score(self) -> float:
        return self.score / (len(self.tokens) + self.ended)


B = TypeVar("B", bound=Beam)


@dataclass(frozen=True)
class Search(Generic[B]):
    """The state at one length. It never changes, so to back up is to take an earlier one."""

    width: int
    live: list[B]  # best first
    ended: list[B] = field(default_factory=list)

    def advance(self, children: Sequence[B]) -> "Search[B]":
        ranked = sorted(children, key=lambda beam: -beam.score)
        ended = [*self.ended, *(beam for beam in ranked[: self.width] if beam.ended)]
        ended.sort(key=lambda beam: -beam.mean_score)
        return Search(self.width, [beam for beam in ranked if not beam.ended][: self.width], ended[: self.width])

    @property
    def settled(self) -> bool:
        return not self.live or (len(self.ended) == self.width and self.ended[-1].mean_score >= self.live[0].mean_score)

    def best(self) -> B:
        return max([*self.ended, *self.live], key=lambda beam: beam.mean_score)


def seat(beams: Sequence[Beam], rows: Sequence[Row]) -> list[Row]:
    """A row for each beam, holding its tokens. A cache is copied only where two beams descend from one row."""
    sources = [_closest(beam, rows) for beam in beams]
    spare = [row for row in rows if row not in sources]
    seats: list[Row] = []
    for beam, source in zip(beams, sources, strict=True):
        row = spare.pop(0) if source in seats else source
        if row is not source:
            row.context.copy_from(source.context)
        row.rewind(shared_length(row.tokens, beam.tokens))
        row.extend(beam.tokens[len(row.tokens) :])
        seats.append(row)
    return seats


def _closest(beam: Beam, rows: Sequence[Row]) -> Row:
    return max(rows, key=lambda row: shared_length(row.tokens, beam.tokens))

"""Cuts a text into pieces at the edges of its marked spans, which may overlap."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from veridical.records import Answer, Claim

Status = Literal["supported", "unchecked", "doubted"]
_GRAVITY = ("supported", "unchecked", "doubted")


@dataclass(frozen=True)
class Mark:
    start: int
    end: int
    status: Status
    hint: str = ""


@dataclass(frozen=True)
class Piece:
    text: str
    status: Status | None
    hint: str


def status_of(claim: Claim) -> Status:
    return "unchecked" if claim.supported is None else "supported" if claim.supported else "doubted"


def pieces(text: str, marks: Iterable[Mark]) -> list[Piece]:
    """Pieces that join up to `text`. Where marks overlap, the gravest shows."""
    ordered = sorted(marks, key=lambda mark: _GRAVITY.index(mark.status), reverse=True)
    edges = {min(max(edge, 0), len(text)) for mark in ordered for edge in (mark.start, mark.end)}
    cuts = sorted(edges | {0, len(text)})
    covering: list[list[Mark]] = [[] for _ in cuts[1:]]
    for mark in ordered:
        for over in covering[bisect_left(cuts, mark.start) : bisect_left(cuts, mark.end)]:
            over.append(mark)
    return [
        Piece(text[start:end], over[0].status if over else None, "; ".join(mark.hint for mark in over))
        for (start, end), over in zip(pairwise(cuts), covering, strict=True)
    ]


def claim_pieces(answer: Answer) -> list[Piece]:
    return pieces(answer.text, (Mark(c.start, c.end, status_of(c), _hint(c)) for c in answer.claims))


def _hint(claim: Claim) -> str:
    return f"{claim.text} ({claim.kind}): " + ("not checked" if claim.risk is None else f"risk {claim.risk:.0%}")

"""The phases of training: the paper's, its ablations, and their form for small data."""

import math
from dataclasses import dataclass, replace

from veridical.errors import VeridicalError
from veridical.scaffold.targets import Style

PAPER_QUESTIONS = 11_894
_SMALL = 3_000  # questions; at this size and below, the paper's rates leave a model almost as it was


@dataclass(frozen=True)
class Phase:
    fields: int  # how many of the four carry loss; the last brings the end of the turn
    epochs: float
    rate: float
    curve: str
    warmup: float  # steps, or below 1 a share of them
    replay: bool = False


@dataclass(frozen=True)
class Schedule:
    phases: tuple[Phase, ...]
    style: Style = "scaffold"
    rank: int = 16
    dropout: float = 0.2


_PAPER = (
    Phase(1, 0.5, 5e-5, "cosine", 0.1),
    Phase(2, 1.0, 4e-5, "constant_with_warmup", 20),
    Phase(3, 1.0, 3e-5, "constant_with_warmup", 30),
    Phase(4, 1.0, 3e-6, "cosine", 0.05, replay=True),
)
# Epochs and rates. The first phase holds the decision whether a thing is there, and its steps cost least.
_FOR_SMALL_DATA = ((1.5, 1e-3), (0.15, 8e-4), (0.25, 6e-4), (1.0, 6e-4))
_ORDERS = {"s4": "4", "s34": "34", "s234": "234", "s134": "134", "reverse": "4321"}
_ORDERS |= {f"random_{order}": order for order in ("1324", "3412", "4123")}
# These keep the default's steps and rates, so that only the supervision differs.
_UNMASKED: dict[str, Style] = {
    "all-at-once": "scaffold",
    "answer-only": "answer",
    "flat-cot": "flat",
    "tagged-cot": "tagged",
}
PRESETS = ("auto", "paper", *_UNMASKED, *_ORDERS)


def plan(preset: str, questions: int, epochs: float | None = None, rate: float | None = None) -> Schedule:
    """`epochs` is shared out in proportion. `rate` is the highest; the others keep their ratio to it."""
    if preset not in PRESETS:
        raise VeridicalError(f"Unknown preset '{preset}'; use {', '.join(PRESETS)}.")
    smallness = (
        0 if preset == "paper" else min(1, max(0, math.log(PAPER_QUESTIONS / questions, PAPER_QUESTIONS / _SMALL)))
    )
    usual = [
        replace(phase, epochs=_between(phase.epochs, few, smallness), rate=_between(phase.rate, fast, smallness))
        for phase, (few, fast) in zip(_PAPER, _FOR_SMALL_DATA, strict=True)
    ]
    chosen = [usual[int(number) - 1] for number in _ORDERS.get(preset, "1234")]
    longer = (epochs or sum(phase.epochs for phase in usual)) / sum(phase.epochs for phase in chosen)
    faster = rate / max(phase.rate for phase in chosen) if rate else 1
    phases = [
        replace(
            phase,
            fields=4 if preset in _UNMASKED else phase.fields,
            epochs=phase.epochs * longer,
            rate=phase.rate * faster,
        )
        for phase in chosen
    ]
    return Schedule(tuple(phases), _UNMASKED.get(preset, "scaffold"), dropout=Schedule.dropout * (1 - smallness))


def _between(first: float, second: float, share: float) -> float:
    return first * (second / first) ** share
